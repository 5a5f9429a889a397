"""The injector's status, as /diagnostics has it."""

from collections.abc import Mapping, Sequence
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from ...engine.tally import describe
from ..status import Problem, Status

DIAGNOSTICS_TOPIC = "/diagnostics"


def as_diagnostics(status: Status, stamp: Any) -> DiagnosticArray:
    """One entry for the faults, and one for each topic."""
    node = status.node.lstrip("/")
    armed = [fault.id for fault in status.faults if fault.state in ("on", "waiting")]
    values = {f"fault {fault.id}": f"{fault.state}: {describe(fault.counts)}" for fault in status.faults}
    values |= {"armed": str(status.armed), "clock": f"{status.clock.source}, {status.clock.state}"}
    general = [problem for problem in status.problems if problem.topic is None]
    entries = [_entry(f"{node}: faults", f"Armed: {', '.join(armed)}" if armed else "Idle", general, values)]
    for topic in status.topics:
        own = [problem for problem in status.problems if problem.topic == topic.input]
        fine = f"Relayed to {topic.output}" if topic.type else "No publisher"
        entries.append(_entry(f"{node}: {topic.input}", fine, own, topic.model_dump(exclude_none=True)))
    array = DiagnosticArray(status=entries)
    array.header.stamp = stamp
    return array


def _entry(name: str, fine: str, problems: Sequence[Problem], values: Mapping[str, Any]) -> DiagnosticStatus:
    levels = {"warning": DiagnosticStatus.WARN, "error": DiagnosticStatus.ERROR}
    return DiagnosticStatus(
        name=name,
        hardware_id="sensor_faults",
        level=max((levels[problem.level] for problem in problems), default=DiagnosticStatus.OK),
        message=" ".join(problem.text for problem in problems) or fine,
        values=[KeyValue(key=key, value=_text(value)) for key, value in values.items()],
    )


def _text(value: Any) -> str:
    if isinstance(value, list):
        return ", ".join(value)
    return f"{value:.3g}" if isinstance(value, float) else str(value)
