"""What the injector keeps for one topic."""

from collections.abc import Callable

from ...engine.planning import Job
from ...messages.message import Stream
from ..inputs import Input
from ..node import PolledNode
from ..qos import HEAVY_TYPES, Delivery
from ..runtime import stream_for
from .meter import Meter
from .outlet import Outlet
from .worker import Worker

HEAVY_QUEUE, LIGHT_QUEUE = 8, 200
LIGHT_QUEUE_SECONDS = 4.0  # for fast topics: at 1 kHz, 200 messages are one slow turn of the scheduler


class Relay:
    """One topic's subscription, worker, publisher and meter."""

    def __init__(self, sensors: PolledNode, make_input: Callable[..., Input], outlet: Outlet) -> None:
        self.input = make_input(on_connect=self._connect)
        self.outlet, self.meter = outlet, Meter()
        self.stream: Stream | None = None
        self._sensors = sensors
        self._worker: Worker[Job] | None = None

    @property
    def is_idle(self) -> bool:
        return self._worker is None or self._worker.is_idle

    def submit(self, job: Job, work: Callable[[Job], None]) -> Job | None:
        """Queue a job for the worker, which starts on first use. Returns a job that had to make way."""
        if self._worker is None:
            is_heavy = job.message.msgtype in HEAVY_TYPES
            length, seconds = (HEAVY_QUEUE, 0.0) if is_heavy else (LIGHT_QUEUE, LIGHT_QUEUE_SECONDS)
            self._worker = Worker(self.input.topic, work, length, seconds)
        return self._worker.submit(job)

    def raise_any_failure(self) -> None:
        if self._worker and self._worker.failure:
            raise self._worker.failure

    def stop_work(self) -> list[Job]:
        """Finish the job in hand, and return those not begun."""
        return self._worker.close() if self._worker else []

    def _connect(self, msgtype: str, offer: Delivery) -> None:
        self.stream = stream_for(self.input.topic, msgtype)
        if self.outlet.open(self.stream, offer):
            self._sensors.get_logger().info(
                f"Relaying {self.input.topic} to {self.outlet.topic} ({msgtype}, {self.outlet.offer})"
            )
