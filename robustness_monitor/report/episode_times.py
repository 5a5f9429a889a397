"""A run's times to degrade, to be noticed and to recover, or why each is missing."""

from collections.abc import Sequence
from typing import NamedTuple

from ..monitor.monitor_report import DetectorReport, Episode
from ..monitor.run_folder import Summary

TIMES = ("time_to_degrade", "time_to_notice", "time_to_recover")
NEVER_DEGRADED, NEVER_RECOVERED, NOT_NOTICED = "never degraded", "never recovered", "not noticed"
NO_HEALTH, NO_CLEAN, STILL_ON, UNKNOWN = (
    "health did not run",
    "needs monitor --clean",
    "fault still on",
    "not known",
)

Time = float | str  # seconds, or the reason for having none


class EpisodeTimes(NamedTuple):
    """One episode as a page shows it."""

    episode: Episode
    strength: str
    times: dict[str, Time]


def times_of(episode: Episode, detector: DetectorReport, summary: Summary) -> dict[str, Time]:
    unpaired = {each.phase for each in detector.conditions if each.no_cost and episode.fault in each.faults}
    is_unpaired = "faulted" in unpaired or bool(detector.no_cost and not unpaired)
    degrade = UNKNOWN if is_unpaired or not episode.frames_compared else NEVER_DEGRADED
    if not summary.has_clean:
        degrade = NO_CLEAN
    if episode.time_to_degrade is None:
        recover = degrade
    elif episode.end is None:
        recover = STILL_ON
    else:
        recover = NEVER_RECOVERED if episode.frames_compared_after and not unpaired else UNKNOWN
    notice = {True: NOT_NOTICED, False: NO_HEALTH, None: UNKNOWN}[summary.has_health]
    if summary.has_health and is_unpaired and summary.reference != "labels":
        notice = UNKNOWN
    reasons = dict(zip(TIMES, (degrade, notice, recover), strict=True))
    return {name: reasons[name] if (value := getattr(episode, name)) is None else value for name in TIMES}


def longest(times: Sequence[Time]) -> Time:
    """Return the time that stands for several episodes. Only one that never degraded can be passed over."""
    reasons = [each for each in times if isinstance(each, str) and each != NEVER_DEGRADED]
    seconds = [each for each in times if not isinstance(each, str)]
    return reasons[0] if reasons else max(seconds) if seconds else NEVER_DEGRADED
