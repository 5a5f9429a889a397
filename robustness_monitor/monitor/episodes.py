"""For each fault episode: how soon the score falls, how soon it is back, and how soon health notices."""

from collections import deque
from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from corruption_injector.durations import SECOND
from corruption_injector.messages.topic_names import TF_TOPICS

from .monitor_report import Episode
from .topic_history import Hit

POOLED_FRAMES = 5
DEGRADED_BELOW, RECOVERED_FROM = 0.8, 0.9  # shares of the same frames' clean F1
# An alarm this soon after an episode's last frame is still about it.
ALARM_LAG = SECOND // 2
MAX_EPISODES = 500
_INDIRECT = (*TF_TOPICS, "/camera_info")


class Quality(NamedTuple):
    """The counts behind an F1 score. F1 is the first over the second."""

    twice_found: float
    labels_and_detections: float


class HeardAlarm(NamedTuple):
    """The topics that a health report had in alarm, and its time."""

    time: int
    topics: tuple[str, ...]


class _Sample(NamedTuple):
    time: float
    quality: Quality
    clean: Quality | None


@dataclass
class _Watch:
    episode: Episode
    topics: set[str] = field(default_factory=set)
    alarms_until: int = 0


class Episodes:
    """A tracker of each fault episode's times to degrade, to recover and to be noticed."""

    def __init__(self) -> None:
        self._all: dict[Hashable, _Watch] = {}
        self._open: set[Hashable] = set()
        self._recent: deque[_Sample] = deque(maxlen=POOLED_FRAMES)

    def add(
        self,
        time: int,
        hits: Sequence[Hit],
        quality: Quality,
        clean: Quality | None,
        alarms: Collection[HeardAlarm],
    ) -> None:
        """`clean` is the same frame's without the fault. Without it, no fall can be put down to a fault."""
        now = time / SECOND
        for hit in hits:
            self._extend(hit, time)
        self._recent.append(_Sample(now, quality, clean))
        for key in list(self._open):
            watch = self._all[key]
            # Only as far as this frame: when a recording ends, every sensor falls silent, through no fault.
            _notice(watch, (alarm for alarm in alarms if alarm.time <= min(time, watch.alarms_until)))
            if watch.episode.end is None and not any(hit.episode == key for hit in hits):
                watch.episode.end = now
            if self._is_over(watch) and time >= watch.alarms_until:
                self._open.remove(key)

    def report(self) -> list[Episode]:
        return [watch.episode.model_copy() for watch in self._all.values()]

    def _extend(self, hit: Hit, time: int) -> None:
        if hit.episode not in self._all:
            if len(self._all) == MAX_EPISODES:
                self._open.discard(oldest := next(iter(self._all)))
                del self._all[oldest]
            episode = Episode(fault=hit.fault, type=hit.type, severity=hit.severity, start=time / SECOND)
            self._all[hit.episode] = _Watch(episode)
        watch = self._all[hit.episode]
        if hit.severity >= watch.episode.severity:
            watch.episode.severity, watch.episode.params = hit.severity, hit.params
        watch.episode.end = watch.episode.time_to_recover = None  # one with a probability comes and goes
        watch.episode.frames_compared_after = 0
        watch.topics.add(hit.topic)
        watch.alarms_until = time + ALARM_LAG
        self._open.add(hit.episode)

    def _is_over(self, watch: _Watch) -> bool:
        """A change counts from the first frame that shows it both alone and pooled with the next few."""
        episode, samples = watch.episode, list(self._recent)
        if len(samples) < POOLED_FRAMES or (first := samples[0].time) < episode.start:
            return False
        shares = [_share(samples[:1]), _share(samples)]
        known = [share for share in shares if share is not None] if shares[1] is not None else []
        if episode.end is None or first < episode.end:
            episode.frames_compared += bool(known)
            if episode.time_to_degrade is None and known and max(known) < DEGRADED_BELOW:
                episode.time_to_degrade = round(first - episode.start, 3)
            return False
        if episode.time_to_recover is not None:  # it stays open only for alarms
            return True
        episode.frames_compared_after += bool(known)
        if episode.time_to_degrade is not None and known and min(known) >= RECOVERED_FROM:
            episode.time_to_recover = round(first - episode.end, 3)
        return episode.time_to_degrade is None or episode.time_to_recover is not None


def _notice(watch: _Watch, alarms: Iterable[HeardAlarm]) -> None:
    """Health hears a topic under the injector's prefix. A fault on tf or a calibration may show on any."""
    episode, is_indirect = watch.episode, any(name.endswith(_INDIRECT) for name in watch.topics)
    for alarm in alarms if episode.time_to_notice is None else ():
        is_about_it = is_indirect or any(name.endswith(tuple(watch.topics)) for name in alarm.topics)
        if is_about_it and alarm.time / SECOND >= episode.start:
            episode.time_to_notice = round(alarm.time / SECOND - episode.start, 3)
            return


def _share(samples: Sequence[_Sample]) -> float | None:
    if samples[0].clean is None:
        return None
    baseline = _f1([sample.clean for sample in samples if sample.clean])
    score = _f1([sample.quality for sample in samples if sample.clean])
    return score / baseline if baseline and score is not None else None


def _f1(qualities: Sequence[Quality]) -> float | None:
    whole = sum(quality.labels_and_detections for quality in qualities)
    return sum(quality.twice_found for quality in qualities) / whole if whole else None
