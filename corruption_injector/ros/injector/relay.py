"""One topic's way through the injector."""

import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from ...engine.engine import Engine
from ...engine.planning import Job
from ...messages.packet import Packet, Stream
from ..inputs import Input
from ..node import PolledNode
from ..qos import HEAVY_TYPES, Delivery
from ..runtime import stream_for
from .meter import Meter
from .outlet import Outlet
from .worker import Worker

HEAVY_QUEUE, LIGHT_QUEUE = 8, 200


class _Errand(NamedTuple):
    job: Job
    arrived_ns: int


class Relay:
    def __init__(
        self,
        sensors: PolledNode,
        engine: Engine,
        make_input: Callable[..., Input],
        outlet: Outlet,
        dispatch: Callable[[], None],
    ) -> None:
        """`dispatch` sends on whatever the engine has ready, on any topic."""
        self.input = make_input(self._receive, on_connect=self._connect)
        self.outlet, self.meter = outlet, Meter()
        self.stream: Stream | None = None
        self._sensors, self._engine, self._dispatch = sensors, engine, dispatch
        self._worker: Worker[_Errand] | None = None
        self._arrivals: deque[int] = deque()  # of the messages that the engine has yet to hand back

    def start(self, job: Job) -> None:
        errand = _Errand(job, self._arrivals.popleft())
        # Static tf stays on this thread, which also sends it again.
        if job.packet.stream.is_static_tf or (not job.steps and self._is_worker_idle):
            self._run(errand)
            return
        if self._worker is None:
            is_heavy = job.packet.stream.msgtype in HEAVY_TYPES
            self._worker = Worker(self.input.topic, self._run, HEAVY_QUEUE if is_heavy else LIGHT_QUEUE)
        if displaced := self._worker.submit(errand):
            self._engine.shed(displaced.job, "its faults cannot keep up with the sensor")

    def raise_any_failure(self) -> None:
        if self._worker and self._worker.failure:
            raise self._worker.failure

    def stop_work(self) -> None:
        for errand in self._worker.close() if self._worker else ():
            self._engine.shed(errand.job, "the injector stopped")

    @property
    def _is_worker_idle(self) -> bool:
        return self._worker is None or self._worker.is_idle

    def _connect(self, msgtype: str, offer: Delivery) -> None:
        self.stream = stream_for(self.input.topic, msgtype)
        if self.outlet.open(self.stream, offer):
            self._sensors.get_logger().info(
                f"Relaying {self.input.topic} to {self.outlet.topic} ({msgtype}, {self.outlet.offer})"
            )

    def _receive(self, data: bytes) -> None:
        assert self.stream
        arrived_ns = self.input.arrived_ns
        is_sent = self._engine.leaves_alone(self.stream) and self._is_worker_idle
        if is_sent:
            self.outlet.publish(data)
            self.meter.count_latency(time.time_ns() - arrived_ns)
        else:
            self._arrivals.append(arrived_ns)
        if self.stream.is_static_tf:
            self._dispatch()  # so that a fault which has just ended is recorded as such
        now = self._sensors.reading()
        self._engine.admit(self.stream, data, now, was_sent=is_sent)
        if not is_sent:
            self._dispatch()
        self.meter.count_arrival(Packet(self.stream, data).stamp, now)

    def _run(self, errand: _Errand) -> None:
        release = self._engine.delayed.next_release
        outputs = self._engine.run(errand.job)
        for output in outputs:
            self.outlet.publish(output.data)
        if outputs:
            self.meter.count_latency(time.time_ns() - errand.arrived_ns)
        elif self._engine.delayed.next_release != release:
            self._sensors.wake()
