"""From what the checks find to alarms that neither flicker nor linger."""

from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from corruption_injector.durations import MILLISECOND

VOTES = 5
# An alarm ends once its check has stayed under this share of its limit for this long.
RELEASE, HOLD = 0.8, 400 * MILLISECOND


class Finding(NamedTuple):
    """The result of one health check on one sensor."""

    check: str
    excess: float  # the departure from the baseline, where 1 is the limit. Infinite: the data is of no use
    reason: str = ""


class Vote:
    """Each check's median over the last few messages, so that one odd frame raises nothing."""

    def __init__(self) -> None:
        self._recent: deque[dict[str, Finding]] = deque([{}] * VOTES, VOTES)

    def cast(self, findings: Iterable[Finding]) -> list[Finding]:
        self._recent.append({each.check: each for each in sorted(findings, key=_excess)})
        return [
            sorted((frame.get(check, Finding(check, 0)) for frame in self._recent), key=_excess)[VOTES // 2]
            for check in {check for frame in self._recent for check in frame}
        ]


class Alarms:
    """One sensor's alarms, which findings raise and clear without flicker."""

    def __init__(self) -> None:
        self._by_source: dict[str, list[Finding]] = {}
        self._raised: dict[str, tuple[Finding, int]] = {}

    def update(self, source: str, findings: Iterable[Finding], now: int) -> None:
        """A source's findings stand until its next ones."""
        self._by_source[source] = list(findings)
        for finding in sorted(self._standing(), key=_excess):
            if finding.excess >= (RELEASE if finding.check in self._raised else 1):
                self._raised[finding.check] = finding, now
        self._raised = {check: held for check, held in self._raised.items() if now - held[1] < HOLD}

    @property
    def raised(self) -> list[Finding]:
        """The worst first."""
        return sorted((finding for finding, _ in self._raised.values()), key=lambda each: (-each.excess, each))

    def checks_of(self, *sources: str) -> list[str]:
        """Return the checks that these sources last made, whatever they found."""
        return sorted({each.check for source in sources for each in self._by_source.get(source, ())})

    @property
    def reliability(self) -> float:
        """Near 1 well inside every limit, a half at the nearest one, and towards 0 beyond it."""
        if raised := self.raised:
            return 0.5 / max(raised[0].excess, 1)
        return 1 / (1 + max([0.0, *map(_excess, self._standing())]) ** 4)

    def _standing(self) -> list[Finding]:
        return [finding for findings in self._by_source.values() for finding in findings]


def _excess(finding: Finding) -> float:
    return finding.excess
