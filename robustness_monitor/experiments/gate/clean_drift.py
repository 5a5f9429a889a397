"""Without labels, each sweep is scored against its own clean run, so a loss in that run is checked apart."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from corruption_injector.messages.message import Message
from corruption_injector.messages.topic_names import CLEAN_PREFIX

from ...scoring.object_table import NOTHING_SEEN, ObjectTable
from ..claim import CELLS
from ..metrics.change import partners
from ..metrics.distances import read_objects, shared_objects
from ..outcome import Cell
from ..results import DetectorResult, MetricChange, SweepResult
from ..store import read_cell

KEPT = "kept_objects"
LEAST_LOSS = 0.02


def lost_objects(
    folder: Path, now: SweepResult, earlier_folder: Path, earlier: SweepResult
) -> Iterator[MetricChange]:
    """Yield, for each list of objects, the share of the earlier clean run's that this one still finds."""
    for detector, old in _unlabelled_pairs(now, earlier):
        change = MetricChange(
            detector=detector.producer.name,
            fault="",
            severity=0,
            metric=KEPT,
            earlier=1,
            now=None,
            outcome="unmeasured",
        )
        ours, theirs = _clean_outputs(folder, now, detector), _clean_outputs(earlier_folder, earlier, old)
        if ours is None or theirs is None:
            change.cause = "without labels, it takes both sweeps' clean cells, and one cannot be read"
        elif (kept := _kept_share(theirs, ours)) is not None:
            recalls = [each.get("recall") for side in (detector, old) for each in side.clean.repeats]
            noise = 1 - min((each for each in recalls if each is not None), default=1)
            change.now, change.size = kept, 1 - kept
            change.outcome = "worse" if 1 - kept >= LEAST_LOSS + 2 * noise else "same" if kept == 1 else "noise"
        else:
            continue
        yield change


def _unlabelled_pairs(
    now: SweepResult, earlier: SweepResult
) -> Iterator[tuple[DetectorResult, DetectorResult]]:
    before = {each.producer.name: each for each in earlier.detectors}
    for detector in () if now.plan.setup.labels else now.detectors:
        if detector.producer.is_detector and (old := before.get(detector.producer.name)):
            yield detector, old


def _clean_outputs(
    folder: Path, result: SweepResult, detector: DetectorResult
) -> dict[str, list[Message]] | None:
    """By the recording's fingerprint."""
    outputs, topic = defaultdict[str, list[Message]](list), CLEAN_PREFIX + detector.producer.topic
    for name in detector.clean.cells:
        cell: Cell | None = read_cell(folder / CELLS / name.folder)
        if cell is None:
            return None
        own = (each.message() for each in cell.outputs if each.topic == topic)
        outputs[result.plan.recordings[name.recording].fingerprint] += own
    return outputs


def _kept_share(earlier: dict[str, list[Message]], now: dict[str, list[Message]]) -> float | None:
    count = kept = 0
    for recording, messages in earlier.items():
        for message, answer in zip(messages, partners(messages, now[recording]), strict=True):
            found: ObjectTable = read_objects(answer) if answer else NOTHING_SEEN
            count += len(wanted := read_objects(message))
            kept += shared_objects(wanted, found)
    return kept / count if count else None


def changed_cleans(folder: Path, now: SweepResult, earlier_folder: Path, earlier: SweepResult) -> Iterator[str]:
    """Yield a warning for each output that is measured against a clean run which is not the earlier one."""
    measures = now.plan.setup.measures
    topics = [
        *measures.outputs,
        *(each.producer.topic for each in now.detectors if each.producer.is_trajectory and not measures.truth),
    ]
    yield from _new_objects(folder, now, earlier_folder, earlier)
    ours, theirs = (_clean_digests(*each) for each in ((folder, now), (earlier_folder, earlier)))
    for topic in dict.fromkeys(topics):
        if now.is_repeatable and ours[topic] and theirs[topic] and ours[topic] != theirs[topic]:
            yield (
                f"The clean output on {topic} is not what it was in the earlier sweep. Each sweep is measured "
                "against its own, so nothing shows whether it is better or worse."
            )


def _new_objects(folder: Path, now: SweepResult, earlier_folder: Path, earlier: SweepResult) -> Iterator[str]:
    for detector, old in _unlabelled_pairs(now, earlier):
        ours, theirs = _clean_outputs(folder, now, detector), _clean_outputs(earlier_folder, earlier, old)
        if ours and theirs and (known := _kept_share(ours, theirs)) is not None and 1 - known >= LEAST_LOSS:
            yield (
                f"{1 - known:.0%} of the clean objects on {detector.producer.name} are new since the earlier "
                "sweep. Without labels, nothing shows whether they are finds or phantoms."
            )


def _clean_digests(folder: Path, result: SweepResult) -> defaultdict[str, set[str]]:
    digests = defaultdict(set)
    for name in result.detectors[0].clean.cells:
        cell = read_cell(folder / CELLS / name.folder)
        for topic, digest in cell.digests.items() if cell else ():
            digests[topic].add(digest)
    return digests
