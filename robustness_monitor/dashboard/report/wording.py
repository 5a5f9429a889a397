"""Findings as sentences, for the page and the terminal alike."""

from collections import Counter
from typing import NamedTuple

from .findings import Comparison, DetectorSummary, Findings, Row

_OUTCOMES = {
    "worse": "worse beyond noise",
    "lower": "lower, with no interval to tell",
    "unmeasured": "without a figure on one side",
    "noise": "within noise",
    "higher": "higher, with no interval to tell",
    "better": "better beyond noise",
    "same": "the same",
}


class Standing(NamedTuple):
    """A detector's faults, sorted. The broken ones come weakest first."""

    broken: list[str]
    unknown: list[str]
    held: list[str]
    untouched: list[str]  # they changed nothing that it reads

    @property
    def tried(self) -> list[str]:
        return [*self.broken, *self.unknown, *self.held]

    @property
    def headline(self) -> str:
        count, tried = len(self.broken), len(self.tried)
        faults = f"{tried} fault{'s' * (tried != 1)}"
        if not tried:
            return "No fault reached it"
        if len(self.unknown) == tried:
            return f"Unknown under {faults}"
        if count:
            return f"Breaks under {count} of {faults}" + f", and {len(self.unknown)} unknown" * bool(
                self.unknown
            )
        return f"Holds under {len(self.held)} of {faults}" + f", and {len(self.unknown)} unknown" * bool(
            self.unknown
        )


def standing(detector: DetectorSummary, rows: list[Row]) -> Standing:
    reached = {
        row.fault
        for row in rows
        if row.detector == detector.name and row.status not in ("unreached", "unapplied")
    }
    result, faults = Standing([], [], [], []), detector.faults
    for name in sorted(
        faults, key=lambda name: (faults[name].breaking_point.breaks_at or 0, -(faults[name].rce or 0))
    ):
        found = faults[name].breaking_point
        if name not in reached:
            result.untouched.append(name)
        elif found.breaks_at is not None:
            result.broken.append(name)
        else:
            (result.held if found.kind == "none" else result.unknown).append(name)
    return result


def outcome_text(outcome: str) -> str:
    return _OUTCOMES[outcome]


def comparison_text(comparison: Comparison) -> str:
    counts = Counter(change.outcome for change in comparison.changes)
    parts = [f"{count} {outcome_text(outcome)}" for outcome, count in counts.items()]
    return f"Conditions in both: {'; '.join(parts) or 'none'}."


def gate_text(findings: Findings) -> str:
    failed, count = sum(not each.passed for each in findings.verdicts), len(findings.verdicts)
    if failed:
        return f"Gate failed: {failed} of {count} checks"
    return (
        "Gate failed: its checks passed, but cells failed"
        if findings.failures
        else f"Gate passed: {count} of {count} checks"
    )
