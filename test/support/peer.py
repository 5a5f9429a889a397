"""A third party's node, for the tests that use real rclpy."""

import threading
import time
from contextlib import ExitStack

from corruption_injector.ros.calls import call
from corruption_injector.ros.runtime import message_class

# Only ever reached when a test is about to fail. On busy cores, a first demo compiles for over a minute.
PATIENCE = 180


class Peer:
    def __init__(self, domain_id=None):
        from rclpy.executors import SingleThreadedExecutor
        from rclpy.node import Node

        from corruption_injector.ros.node import ros_context

        self._resources, self._clients = ExitStack(), {}
        context = self._resources.enter_context(ros_context(domain_id=domain_id))
        self.node = Node("peer", context=context)
        self._resources.callback(self.node.destroy_node)
        self._executor = SingleThreadedExecutor(context=context)
        self._executor.add_node(self.node)
        self._resources.callback(self._executor.shutdown)

    def until(self, condition):
        give_up = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < give_up, "the condition never came true"
            self._executor.spin_once(timeout_sec=0.02)

    def listen(self, topic, msgtype, qos=100, raw=True):
        heard = []
        self.node.create_subscription(
            message_class(msgtype), topic, lambda message: heard.append(message), qos, raw=raw
        )
        return heard

    def advertise(self, topic, msgtype, qos=10):
        return self.node.create_publisher(message_class(msgtype), topic, qos)

    def connect(self, publisher, heard, ping):
        """Send `ping` until it comes back, which is the only proof that every hop has matched."""
        last_sent = 0.0

        def answered():
            nonlocal last_sent
            if not heard and time.monotonic() - last_sent > 0.2:
                last_sent = time.monotonic()
                publisher.publish(ping)
            return heard

        heard.clear()
        self.until(answered)

    def repeat(self, publisher, message):
        """At 20 Hz from a thread of its own, as a sensor would, until this peer is closed."""
        is_closed = threading.Event()

        def send():
            while not is_closed.wait(0.05):
                publisher.publish(message)

        thread = threading.Thread(target=send, daemon=True)
        thread.start()
        self._resources.callback(thread.join)
        self._resources.callback(is_closed.set)

    def call(self, name, service, request=None):
        """The first call to a service may be repeated, since DDS can lose the reply to a new client."""
        is_first = name not in self._clients
        if is_first:
            self._clients[name] = self.node.create_client(service, name)
        reply = call(
            self._clients[name], request or service.Request(), self._serve, PATIENCE, may_repeat=is_first
        )
        assert reply, f"{name} did not answer"
        return reply

    def set_parameter(self, node, name, value):
        from rcl_interfaces.srv import SetParameters
        from rclpy.parameter import Parameter

        self.call(f"{node}/set_parameters", SetParameters)
        request = SetParameters.Request(parameters=[Parameter(name, value=value).to_parameter_msg()])
        return self.call(f"{node}/set_parameters", SetParameters, request).results[0]

    def get_parameter(self, node, name):
        from rcl_interfaces.srv import GetParameters

        (value,) = self.call(
            f"{node}/get_parameters", GetParameters, GetParameters.Request(names=[name])
        ).values
        return value.string_value or value.integer_value

    def close(self):
        self._resources.close()

    def _serve(self, seconds):
        self._executor.spin_once(timeout_sec=seconds)
