"""How often each fault arrived, so that one which never did is not missed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # the control client imports this, and must start quickly
    from .ledger import Record


class Tally:
    """The count of each fault's outcomes in a ledger."""

    def __init__(self) -> None:
        self.by_fault: defaultdict[str, defaultdict[str, int]] = defaultdict(partial(defaultdict, int))

    def add(self, record: Record) -> None:
        """A delayed message that is never released counts as dropped or shed, and no longer as applied."""
        for entry in record.faults:
            counts = self.by_fault[entry.id]
            is_unreleased = entry.outcome == "applied" and record.reason is not None
            if record.amends is not None:
                if is_unreleased and counts.get("applied"):
                    counts["applied"] -= 1
                    counts[record.outcome] += 1
            elif is_unreleased:  # in a rebuilt ledger, which has only the amendment
                counts[record.outcome] += 1
            else:
                is_unchanged = not (entry.was_in_force or record.is_trouble)
                counts["unchanged" if is_unchanged else "spared" if entry.spared else entry.outcome] += 1

    def include(self, other: Tally) -> None:
        for fault_id, counts in other.by_fault.items():
            for outcome, count in counts.items():
                self.by_fault[fault_id][outcome] += count

    def counts(self, fault_id: str) -> dict[str, int]:
        return {outcome: count for outcome, count in sorted(self.by_fault.get(fault_id, {}).items()) if count}

    def has_applied(self, fault_id: str) -> bool:
        return hits(self.counts(fault_id)) > 0

    def describe(self, fault_id: str) -> str:
        return describe(self.counts(fault_id))


def hits(counts: Mapping[str, int]) -> int:
    return counts.get("applied", 0) + counts.get("dropped", 0)


def describe(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {outcome}" for outcome, count in counts.items()) or "no messages"
