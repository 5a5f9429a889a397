"""How often each fault arrived, so that one which never did is not missed."""

from collections import Counter, defaultdict

from .ledger import Record


class Tally:
    def __init__(self) -> None:
        self.by_fault: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, record: Record) -> None:
        if record.amends is None:
            for entry in record.faults:
                is_unchanged = not (entry.was_in_force or record.is_trouble)
                self.by_fault[entry.id][
                    "unchanged" if is_unchanged else "spared" if entry.spared else entry.outcome
                ] += 1

    def has_applied(self, fault_id: str) -> bool:
        counts = self.by_fault.get(fault_id, Counter())
        return bool(counts["applied"] or counts["dropped"])

    def describe(self, fault_id: str) -> str:
        counts = self.by_fault.get(fault_id, Counter())
        return ", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items())) or "no messages"
