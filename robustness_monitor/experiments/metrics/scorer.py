"""The monitors of one cell."""

from collections.abc import Callable, Sequence

from corruption_injector.engine.ledger import Record
from corruption_injector.errors import InputError
from corruption_injector.messages.message import Message, Stream
from corruption_injector.rig.rig import Rig
from corruption_injector.runtime.component import Component

from ...monitor.monitor import Monitor
from ...monitor.monitor_report import FrameRecord, Report
from ...monitor.settings import MonitorSettings
from .decode_cache import CachingDecoder, Memory

# Between two scans, scoring finds the CPU's caches cold, and takes twice as long as in a batch.
BATCH = 500
_MEMORY = Memory()


class Scorer(Component):
    """Feeds a cell's monitors in batches, and gives one report for them all."""

    def __init__(
        self, settings: Sequence[MonitorSettings], rig: Callable[[], Rig] = Rig, *, is_clean: bool
    ) -> None:
        self.frames: list[FrameRecord] = []
        self.monitors = [
            Monitor(each, self._keep, CachingDecoder(each, _MEMORY, is_clean=is_clean), rig())
            for each in settings
        ]
        self._topics = {topic for each in settings for topic in each.sources()}
        self._describes_rig = settings[0].describes_rig
        self._is_clean = is_clean
        self._waiting: list[Message] = []

    def wants(self, stream: Stream) -> bool:
        return stream.topic in self._topics or self._describes_rig(stream.topic, stream.msgtype)

    def feed(self, message: Message) -> list[Message]:
        self._waiting.append(message)
        if len(self._waiting) >= BATCH:
            self._catch_up()
        return []

    def finish(self) -> list[Message]:
        self._catch_up()
        for monitor in self.monitors:
            monitor.finish()
        return []

    def report(self, obstacles: Sequence[str]) -> Report:
        """One for all the detectors. Raises if any of them has nothing to be judged by."""
        reports = [monitor.report(obstacles) for monitor in self.monitors]
        detectors = [detector for report in reports for detector in report.detectors]
        warnings = [*dict.fromkeys(warning for report in reports for warning in report.warnings)]
        for each in detectors:
            if each.run is None or (self._is_clean and not each.run.availability):
                is_late = bool(each.run and each.run.unanswered["late"])
                causes = [
                    *["every answer came after the --deadline"] * is_late,
                    *each.left_out,
                    *obstacles,
                    *warnings,
                    "it gave no answer",
                ]
                raise InputError(f"No frame of {each.topic} could be scored: {causes[0]}")
        return reports[0].model_copy(update={"detectors": detectors, "warnings": warnings})

    def _catch_up(self) -> None:
        for monitor in self.monitors:
            for message in self._waiting:
                if monitor.wants(message.stream):
                    monitor.advance(message.time)
                    try:
                        monitor.feed(message)
                    except InputError as error:
                        raise message.blamed_for(error) from error
        self._waiting.clear()

    def _keep(self, record: FrameRecord | Record) -> None:
        if isinstance(record, FrameRecord):
            self.frames.append(record)
