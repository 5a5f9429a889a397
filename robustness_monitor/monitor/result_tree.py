"""What each fault costs a detector, from a folder of its results: `clean`, and each `FAULT/SEVERITY`."""

from collections.abc import Hashable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from corruption_injector.errors import InputError
from corruption_injector.files import require_path
from corruption_injector.geometry.transform import Floats
from corruption_injector.messages.versioned import VersionedJson
from corruption_injector.progress import Progress, no_progress

from ..scoring.evaluation import Measure
from ..scoring.robustness import Blocks, Difference, Robustness, summarise
from .protocols import Official
from .result_coverage import check_coverage
from .result_sets import ScoringTask, pooled

CLEAN = "clean"
_LAYOUT = "It needs the clean results as 'clean', and the others as FAULT/SEVERITY, such as fog/3."
_RESULT_SUFFIXES = (".txt", ".json", ".mcap", ".db3", ".bag", ".bin")
# Where OpenPCDet and MMDetection3D put their results, below the folder that they are given.
_FRAMEWORK_RESULTS = ("final_result/data", "pred_instances_3d")
_NUSCENES_RESULTS = "results_nusc.json"


class RobustnessResult(Robustness, VersionedJson):
    """The output of `score --robustness`."""

    measure: str
    conditions: dict[str, dict[str, Difference]]  # by fault and severity


class _Figure(NamedTuple):
    value: float
    resampled: Floats | None


class _Shown(NamedTuple):
    """What one set of a baseline's results shows."""

    value: float
    undetected: set[str]


def score_tree(
    benchmark: ScoringTask,
    tree: Path,
    baseline: Path | None,
    classes: Sequence[str],
    notes: list[str],
    progress: Progress = no_progress,
) -> RobustnessResult:
    clean_path, paths = _entries(tree).get(CLEAN), _conditions(tree)
    if clean_path is None or not paths:
        raise InputError(f"'{tree}' is not a folder of results by fault. {_LAYOUT}")
    check_coverage(tree, paths, benchmark.labels)
    baseline_paths = {} if baseline is None else _conditions(baseline)
    if baseline is not None and (missing := paths.keys() - baseline_paths.keys()):
        raise InputError(f"The baseline '{baseline}' has no {'/'.join(min(missing))}, which '{tree}' has.")

    benchmark = replace(benchmark, needs_all=True)  # a run that stopped early would pass for a fault's cost
    clean_frames = dict(benchmark.frames([_results_in(clean_path)], notes))
    measure = pooled(iter(clean_frames.items())).measure(classes)
    clean = _figure(clean_frames, measure)

    def frames_of(path: Path) -> dict[Hashable, Official]:
        frames = dict(benchmark.frames([_results_in(path)], notes))
        if frames.keys() != clean_frames.keys():
            raise InputError(
                f"'{path}' has other frames than '{clean_path}' ({len(frames)} and {len(clean_frames)}), "
                "so they cannot be compared. Name the frames with --split or --scene."
            )
        if cause := measure.why_unfit(pooled(iter(frames.items()))):
            raise InputError(f"'{path}' cannot be scored by {measure.name}, as '{clean_path}' is: {cause}.")
        return frames

    conditions: dict[str, dict[str, Difference]] = {}
    theirs: dict[str, dict[str, float]] = {}
    shown: list[_Shown] = []
    for (fault, level), path in progress(paths.items(), len(paths)):
        value, resampled = _figure(frames_of(path), measure)
        changes = None if resampled is None or clean.resampled is None else resampled - clean.resampled
        conditions.setdefault(fault, {})[level] = Difference.of(clean.value, value, changes)
        if baseline is not None:
            shown.append(_shown(frames_of(baseline_paths[fault, level]), measure))
            theirs.setdefault(fault, {})[level] = shown[-1].value
    if baseline is not None and _why_no_baseline(shown) and (own_clean := _entries(baseline).get(CLEAN)):
        shown.append(_shown(frames_of(own_clean), measure))  # it may be the faults that blind it
    if shown and (cause := _why_no_baseline(shown)):
        theirs = {}
        notes.append(f"There is no mCE: the baseline '{baseline}' {cause}. Check its classes, and --class.")
    if idle := [
        fault for fault, levels in conditions.items() if not any(each.difference for each in levels.values())
    ]:
        notes.append(
            f"{', '.join(idle)} cost nothing at all, and count in the means. The published tables leave out "
            "a fault on a sensor that the detector does not read: to do so, remove its results."
        )
    ours = {
        fault: {level: each.faulted for level, each in levels.items()} for fault, levels in conditions.items()
    }
    return RobustnessResult(
        measure=measure.name, conditions=conditions, **dict(summarise(clean.value, ours, theirs or None))
    )


def _shown(frames: dict[Hashable, Official], measure: Measure) -> _Shown:
    evaluation = pooled(iter(frames.items()))
    return _Shown(measure.of(evaluation), measure.undetected(evaluation))


def _why_no_baseline(shown: Sequence[_Shown]) -> str | None:
    """Against a detector that is not made for a class, any other would look robust."""
    if never := set.intersection(*(each.undetected for each in shown)):
        return f"never detects {', '.join(sorted(never))}"
    return None if any(each.value for each in shown) else "scores 0 in all its results"


def _results_in(path: Path) -> Path:
    """The entry itself, or the one set of results that a framework left somewhere below it."""
    if not path.is_dir():
        return path
    found = sorted(each for name in _FRAMEWORK_RESULTS for each in path.rglob(name))
    if len(found) > 1:
        raise InputError(f"'{path}' holds several sets of results: '{found[0]}' and '{found[1]}'. Keep one.")
    folder = found[0] if found else path
    if not any(each.name[0] != "." for each in folder.iterdir()):
        raise InputError(
            f"'{folder}' is empty. Run the detector again. If it found nothing, give each frame an empty file."
        )
    files = [*folder.glob(_NUSCENES_RESULTS), *folder.glob("*.bin")]
    return files[0] if len(files) == 1 else folder


def _figure(frames: dict[Hashable, Official], measure: Measure) -> _Figure:
    blocks: Blocks[Official] = Blocks()
    for key in sorted(frames):  # type: ignore[type-var]
        blocks.add(frames[key])
    return _Figure(measure.of(pooled(iter(frames.items()))), blocks.resampled(measure.of))


def _conditions(tree: Path) -> dict[tuple[str, str], Path]:
    faults = {name: path for name, path in _entries(tree).items() if name != CLEAN and path.is_dir()}
    for folder in faults.values():
        if not (levels := _entries(folder)) or any(level.isdecimal() and len(level) == 6 for level in levels):
            raise InputError(f"'{folder}' has no results by severity. {_LAYOUT}")
    return {
        (fault, level): path for fault, folder in faults.items() for level, path in _entries(folder).items()
    }


def _check_links(folder: Path) -> None:
    for path in folder.iterdir() if folder.is_dir() else ():
        if path.name[0] not in "._" and not path.exists():
            raise InputError(f"'{path}' is a broken link, so results may be missing. Mend it, or remove it.")


def _entries(folder: Path) -> dict[str, Path]:
    require_path(folder, "folder of results")
    _check_links(folder)
    paths = (path for path in (sorted(folder.iterdir()) if folder.is_dir() else ()) if path.name[0] not in "._")
    return {
        path.name if path.is_dir() else path.stem: path
        for path in paths
        if path.is_dir() or path.suffix.lower() in _RESULT_SUFFIXES
    }
