"""An earlier run of the same recording without faults, which gives every detector its frames clean."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import asdict
from itertools import islice
from pathlib import Path

from pydantic_core import to_jsonable_python

from corruption_injector.errors import InputError, suggest

from ..scoring.matching import Matches
from ..scoring.precision_recall import MatchLog
from .monitor_report import AnswerRecord
from .object_message import ObjectMessage
from .run_folder import is_run, read_frames, read_summary
from .same_frames import log_of
from .settings import MonitorSettings

# The settings that decide which detections are right, and the options behind them.
_SCORING = {
    "classes": "--class",
    "match_distance": "--match-distance",
    "max_range": "--max-range",
    "min_score": "--min-score",
    "class_map": "--class-map",
    "camera_infos": "--camera-info",
    "frame": "--frame",
    "scan": "--scan",
    "deadline": "--deadline",
    "tolerance": "--tolerance",
}

Place = tuple[str, int, str | None]  # a detector, and a frame's stamp and the checksum of its labels


class CleanRun:
    """The answers of `--clean-run`. A frame is the same only if its stamp and its labels are."""

    def __init__(self, path: Path, settings: MonitorSettings) -> None:
        check_clean_run(path, settings)
        self._min_score, self._passes = settings.rules.min_score, Counter[Place]()
        self._answers: defaultdict[Place, list[AnswerRecord]] = defaultdict(list)
        for frame in read_frames(path):
            for topic in frame.detectors.keys() & set(settings.detections):
                self._answers[topic, frame.stamp, frame.labels_checksum].append(frame.detectors[topic])

    def next_answer(self, topic: str, labels: ObjectMessage) -> AnswerRecord | None:
        """Return a detector's answer to a frame. Each call is one more pass through a bag that loops."""
        place = topic, labels.header.stamp, labels.checksum
        if not (answers := self._answers.get(place)):
            return None
        self._passes[place] += 1
        answer = answers[(self._passes[place] - 1) % len(answers)]
        is_usable = answer.condition == "clean" and answer.delivery == "answered" and not answer.left_out
        return answer if is_usable else None

    def log_beside(self, answer: AnswerRecord, faulted: Mapping[str, Matches]) -> MatchLog | None:
        """Return a clean answer's matches, unless other labels counted in it, as with another rig file."""
        ours = {name: len(each.label_ranges) for name, each in faulted.items()}
        theirs = {name: each.labels for name, each in answer.classes.items()}
        return log_of([answer], self._min_score) if Counter(ours) == Counter(theirs) else None


def check_clean_run(path: Path, settings: MonitorSettings) -> None:
    if not is_run(path):
        raise InputError(f"--clean-run needs a folder that `monitor --out` wrote, which '{path}' is not.")
    summary, ours = read_summary(path), to_jsonable_python(asdict(settings))
    if summary.reference != "labels":
        raise InputError(f"The run '{path}' was scored without labels, and --clean-run needs them.")
    theirs, ours = summary.settings | summary.settings.get("rules", {}), ours | ours["rules"]
    if differing := [option for name, option in _SCORING.items() if theirs.get(name) != ours[name]]:
        raise InputError(
            f"The run '{path}' was scored with another {', '.join(differing)}. Use the same in both."
        )
    phases = {each.topic: {own.phase for own in each.conditions} for each in summary.detectors}
    for topic in settings.detections:
        if topic not in phases:
            raise InputError(f"The run '{path}' did not score {topic}. {suggest(topic, phases)}")
        if phases[topic] != {"clean"}:
            cause = "faults reached" if phases[topic] else "no frame was scored on"
            raise InputError(f"'{path}' cannot be the clean run, as {cause} {topic} in it.")
    if any(frame.labels_checksum is None for frame in islice(read_frames(path), 1)):
        raise InputError(
            f"The run '{path}' is from a release that kept no checksum of its labels. Score it again."
        )
