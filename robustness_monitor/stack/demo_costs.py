"""What the demo's faults cost: its frames beside the same frames of a clean run."""

from collections.abc import Sequence

from ..monitor.monitor_report import FrameRecord
from ..monitor.same_frames import ConditionScores, compare_conditions


def compare_detectors(
    faulted: Sequence[FrameRecord], clean: Sequence[FrameRecord], topics: Sequence[str]
) -> dict[str, dict[str, ConditionScores]]:
    """Return the scores by detector and condition, with the same frames for every detector.

    The last detector names each frame's condition, as fusion reads all that the others do.
    """
    faulted, clean = _shared(faulted), _shared(clean)
    return {topic: compare_conditions(faulted, clean, topic) for topic in topics}


def _shared(frames: Sequence[FrameRecord]) -> list[FrameRecord]:
    """Return copies in which a frame counts for all detectors or none. One that has no score has no say."""
    scored = {topic for frame in frames for topic, each in frame.detectors.items() if not each.left_out}
    copies = []
    for frame in frames:
        answers = {topic: each for topic, each in frame.detectors.items() if topic in scored}
        common = {
            "condition": next((each.condition for each in reversed(answers.values())), None),
            "left_out": next((each.left_out for each in answers.values() if each.left_out), None),
        }
        answers = {topic: each.model_copy(update=common) for topic, each in answers.items()}
        copies.append(frame.model_copy(update={"detectors": answers}))
    return copies
