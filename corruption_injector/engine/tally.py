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
        if record.amends is None:
            for entry in record.faults:
                is_unchanged = not (entry.was_in_force or record.is_trouble)
                self.by_fault[entry.id][
                    "unchanged" if is_unchanged else "spared" if entry.spared else entry.outcome
                ] += 1

    def include(self, other: Tally) -> None:
        for fault_id, counts in other.by_fault.items():
            for outcome, count in counts.items():
                self.by_fault[fault_id][outcome] += count

    def counts(self, fault_id: str) -> dict[str, int]:
        return dict(sorted(self.by_fault.get(fault_id, {}).items()))

    def has_applied(self, fault_id: str) -> bool:
        return hits(self.counts(fault_id)) > 0

    def describe(self, fault_id: str) -> str:
        return describe(self.counts(fault_id))


def hits(counts: Mapping[str, int]) -> int:
    return counts.get("applied", 0) + counts.get("dropped", 0)


def describe(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {outcome}" for outcome, count in counts.items()) or "no messages"
