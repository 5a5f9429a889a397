"""Live tests use real rclpy, on a DDS domain of their own that stays on loopback."""

import os
import signal
import subprocess
import sys
import time

import pytest

from corruption_injector.errors import RosUnavailableError
from corruption_injector.ros.dds import private_domain
from corruption_injector.ros.runtime import message_class
from robustness_monitor.ros.live_demo import prepare_ros

# Only ever reached when a test is about to fail.
PATIENCE = 90


@pytest.fixture(scope="session", autouse=True)
def ros(tmp_path_factory):
    try:
        prepare_ros()
    except RosUnavailableError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    import rclpy

    with private_domain(os.environ) as environment, pytest.MonkeyPatch.context() as patch:
        for name in os.environ.keys() - environment.keys():
            patch.delenv(name)
        for name, value in {**environment, "XDG_STATE_HOME": str(tmp_path_factory.mktemp("state"))}.items():
            patch.setenv(name, value)
        rclpy.init()
        yield rclpy
        rclpy.shutdown()


class Peer:
    """A third party's node."""

    def __init__(self, rclpy):
        self.node = rclpy.create_node("peer")
        self._executor = rclpy.executors.SingleThreadedExecutor()
        self._executor.add_node(self.node)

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

    def close(self):
        self._executor.shutdown()
        self.node.destroy_node()


@pytest.fixture
def peer(ros):
    peer = Peer(ros)
    yield peer
    peer.close()


class Command:
    def __init__(self, folder, arguments, environment):
        folder.mkdir()
        self._out, self._err = folder / "out", folder / "err"
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "robustness_monitor", *map(str, arguments)],
                stdout=out,
                stderr=err,
                env={**os.environ, **environment},
            )

    @property
    def out(self):
        return self._out.read_text()

    @property
    def err(self):
        return self._err.read_text()

    def wait(self):
        status = self.process.wait(PATIENCE)
        assert "Traceback" not in self.err, self.err
        return status

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.wait()


@pytest.fixture
def start(tmp_path):
    started = []

    def launch(*arguments, **environment):
        started.append(Command(tmp_path / f"process{len(started)}", arguments, environment))
        return started[-1]

    yield launch
    for command in started:
        command.process.terminate()
    for command in started:
        try:
            command.process.wait(20)
        except subprocess.TimeoutExpired:
            command.process.kill()
        print(command.err)
