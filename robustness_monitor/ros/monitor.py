"""The monitor as a node."""

import time
from collections.abc import Callable
from functools import partial

from rclpy.context import Context

from corruption_injector.messages import types
from corruption_injector.messages.cdr import DecodeError
from corruption_injector.ros.inputs import DISCOVERY_TIME, Input, Inputs
from corruption_injector.ros.node import POLL_PERIOD, PolledNode
from corruption_injector.ros.qos import RELIABLE
from corruption_injector.ros.runtime import message_class

from ..pipeline.monitor import Monitor
from ..pipeline.report import Report
from ..pipeline.settings import Role, Settings

REPORT_PERIOD = 0.5
SILENT_AFTER = 2.0
_ESSENTIAL = (Role.LABELS, Role.DETECTIONS)


class MonitorNode(PolledNode):
    def __init__(
        self, context: Context, settings: Settings, on_report: Callable[[Report], None], *, wait: bool
    ) -> None:
        for _, msgtype in settings.inputs().values():
            message_class(msgtype)  # some may need generating, which must not happen mid-run
        super().__init__("monitor", context=context)
        self._monitor, self._on_report = Monitor(settings), on_report
        self._publisher = self.create_publisher(message_class(types.STRING), "~/metrics", RELIABLE.profile(10))
        self._inputs = Inputs(self, is_patient=wait)
        self._by_role = {
            role: self._inputs.add(
                Input(topic, partial(self._feed, role), msgtype=msgtype, is_optional=role not in _ESSENTIAL)
            )
            for role, (topic, msgtype) in settings.inputs().items()
        }
        self._unreadable: dict[Role, str] = {}
        self._reported = time.monotonic()

    def poll(self) -> float:
        if self._inputs.refresh_if_due():
            self._inputs.warn()
        self._monitor.advance(self.reading())
        if time.monotonic() - self._reported >= REPORT_PERIOD:
            self._reported = time.monotonic()
            if self._is_silent(Role.LABELS):
                self._monitor.forget_window()
            report = self._monitor.report([*self._silences(), *self._lasting_warnings()])
            self._publisher.publish(report.encode())
            self._on_report(report)
        return POLL_PERIOD

    def finish(self) -> Report:
        self._monitor.finish(is_complete=False)
        never_heard = [self._by_role[role].topic for role in _ESSENTIAL if self._by_role[role].heard_at is None]
        return self._monitor.report(
            [*(f"Nothing was heard on {topic}." for topic in never_heard), *self._lasting_warnings()]
        )

    def _feed(self, role: Role, data: bytes) -> None:
        try:
            self._monitor.feed(role, data, self.reading())
        except DecodeError as error:
            self._unreadable[role] = f"A message on {self._by_role[role].topic} was unreadable: {error}."

    def _is_silent(self, role: Role) -> bool:
        source = self._by_role[role]
        return time.monotonic() - (source.heard_at or source.created) > SILENT_AFTER

    def _silences(self) -> list[str]:
        silent = [self._by_role[role].topic for role in _ESSENTIAL if self._is_silent(role)]
        return [f"Nothing heard on {topic} for over {SILENT_AFTER:g}s." for topic in silent]

    def _lasting_warnings(self) -> list[str]:
        warnings = [*self._unreadable.values(), *self._inputs.losses()]
        ledger = self._by_role[Role.LEDGER]
        if ledger.connected_at is None and time.monotonic() - ledger.created > DISCOVERY_TIME:
            warnings.append(f"Nothing publishes {ledger.topic}, so every frame counts as clean.")
        if warning := self.clock_warning():
            warnings.append(warning)
        return warnings
