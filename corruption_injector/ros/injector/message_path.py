"""A live message's way through the injector."""

import time

from ...engine.engine import Engine
from ...engine.planning import Job
from ...messages.message import Message
from ..node import PolledNode
from .ledger_outlet import LedgerOutlet
from .relay import Relay


class MessagePath:
    """The path of each live message: from its subscription, through the engine, to its publisher."""

    def __init__(self, sensors: PolledNode, engine: Engine, ledger: LedgerOutlet) -> None:
        self.relays: dict[str, Relay] = {}
        self._sensors, self._engine, self._ledger = sensors, engine, ledger

    def receive(self, topic: str, data: bytes) -> None:
        """On the node's thread: send a message on at once if no fault is aimed at it, or else queue its job."""
        engine, relay = self._engine, self.relays[topic]
        assert relay.stream
        arrived = relay.input.arrived_ns
        if is_sent := engine.leaves_alone(relay.stream) and relay.is_idle:
            relay.outlet.publish(data)
            relay.meter.count_latency(time.time_ns() - arrived)
        engine.advance(now := self._sensors.reading())
        message = Message(relay.stream, engine.now, data)
        engine.observe(message)
        engine.admit(message, was_sent=is_sent, arrived=arrived)
        self._start_ready_jobs()
        relay.meter.count_arrival(message.stamp, now, relay.input.sent_ns)

    def work(self, job: Job) -> None:
        """On the topic's worker: apply the faults, record them, and publish."""
        engine, relay, next_release = self._engine, self.relays[job.message.topic], self._engine.next_release
        faulted = engine.settle(job, engine.apply(job))
        self._ledger.write_new_records()
        for message in faulted:
            relay.outlet.publish(message.data)
        if faulted and not job.is_resent:
            relay.meter.count_latency(time.time_ns() - job.arrived)
        elif engine.next_release != next_release:
            self._sensors.wake()

    def catch_up(self) -> None:
        """Between messages: publish the delayed ones that are due, and start the jobs that waited."""
        self._engine.advance(self._sensors.reading())
        self._start_ready_jobs()
        self._ledger.write_watermark_if_due()

    def stop(self) -> list[str]:
        """Put static tf right and give up on all that waits. Returns the tf topics that were restored."""
        # First, since a slow fault may keep its worker until launch loses patience and kills us.
        restored = self._engine.restore_static_tf()
        self._ledger.write_new_records()
        for message in restored:
            self.relays[message.topic].outlet.publish(message.data)
            self.relays[message.topic].outlet.flush()
        for relay in self.relays.values():
            for job in relay.stop_work():
                self._engine.shed(job, "the injector stopped")
        self._engine.stop()
        self._ledger.write_new_records()
        self._ledger.write_watermark()
        return [message.topic for message in restored]

    def _start_ready_jobs(self) -> None:
        for message in self._engine.release(self._engine.now):
            self.relays[message.topic].outlet.publish(message.data)
        for job in self._engine.ready_jobs():
            relay = self.relays[job.message.topic]
            # Static tf stays on this thread, which also decides when to send it again.
            if job.message.stream.is_static_tf or (not job.steps and relay.is_idle):
                self.work(job)
            elif displaced := relay.submit(job, self.work):
                self._engine.shed(displaced, "its faults cannot keep up with the sensor")
        self._ledger.write_new_records()
