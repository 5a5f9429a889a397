"""A corrupted copy of a KITTI or nuScenes folder, for evaluation code that reads that layout."""

import os
import shutil
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from ..bags.corrupt import CorruptOptions
from ..engine.engine import Engine
from ..engine.ledger import LEDGER_FILE, LedgerFile, is_ledger
from ..engine.tally import Tally
from ..engine.workers import fault_workers
from ..errors import InputError, suggest
from ..messages import types
from ..messages.message import Message, Stream
from ..ownership import check_output_folder, output_folder
from ..parallel import ordered_map
from ..rig.rig import Rig
from ..runtime.injector import FileInjector
from ..scenario.model import SCENARIO_FILE, FaultSpec, Scenario
from .other_files import Layout, files_in, matches, named

# They put an earlier frame's content under this frame's name, which a folder can hold.
FRAME_SWAPS = ("stuck_frame", "temporal_misalignment")

# By their names in the data set. None: the file cannot be made to fit.
NewFiles = Mapping[Path, bytes | None]


class FolderItem(NamedTuple):
    """A message for the engine. One that stands for a file says how a changed message becomes files again."""

    message: Message
    write: Callable[[bytes], NewFiles] | None = None


class FolderRun(NamedTuple):
    """Messages in time order, on a schedule of their own: a scene, or a whole split."""

    items: Iterable[FolderItem]
    streams: Collection[Stream]  # those with files
    has_labels: bool


@dataclass
class DatasetFolder:
    """A data set as `corrupt` reads it. Paths but the root are relative to it."""

    root: Path
    runs: Iterable[FolderRun]
    layout: Layout
    is_sequence: bool  # whether a frame follows from the one before
    unwanted: Callable[[Path], bool] = lambda path: False  # parts that were not chosen
    sensor_files: set[Path] = field(default_factory=set)  # those that the faults were offered
    point_counts: Path | None = None  # a file that says how many points each label has
    notes: list[str] = field(default_factory=list)


def corrupt_folder(
    dataset: DatasetFolder, target: Path, scenario: Scenario, options: CorruptOptions, *, force: bool
) -> Tally:
    if (dataset.root / LEDGER_FILE).exists():
        raise InputError(f"'{dataset.root}' already holds injected faults. Start from the clean data set.")
    proof = partial(_copied_files, dataset)
    check_output_folder(target, force=force, proof=proof, inputs=[dataset.root])
    tally, sequence = Tally(), 0
    written: set[Path] = set()
    unfit: set[Path] = set()
    with (
        fault_workers(options.jobs) as workers,
        output_folder(target, "folder", force=force, proof=proof) as out,
    ):
        with LedgerFile(out / LEDGER_FILE) as ledger:
            ledger.open()
            for part in dataset.runs:
                engine = Engine(scenario, Rig(options.rig), sequence, workers=workers)
                engine.rig.stated.check_topics([stream.topic for stream in part.streams])
                engine.rig.announce(part.streams)
                for spec in scenario.faults:
                    _check_fits(spec, part, dataset, engine.rig)
                injector = FileInjector(engine, keep_going=options.keep_going, only=part.streams)
                changed = _changed_files(injector, part, ledger)
                for files in ordered_map(lambda change: change(), changed, options.jobs):
                    for path, data in files.items():
                        (unfit if data is None else written).add(path)
                        if data is not None:
                            (out / path).parent.mkdir(parents=True, exist_ok=True)
                            (out / path).write_bytes(data)
                sequence = engine.next_sequence
                tally.include(engine.tally)
        (out / SCENARIO_FILE).write_text(scenario.to_yaml(), encoding="utf-8")
        _copy_the_rest(dataset, out, written, unfit, options)
    return tally


def _copy_the_rest(
    dataset: DatasetFolder, out: Path, written: set[Path], unfit: set[Path], options: CorruptOptions
) -> None:
    """Copies what is known to fit the corrupted files, and names what is left out."""
    scans_changed = any(path.suffix.lower() in (".bin", ".pcd") for path in written)
    spoilt, copied, left_out = dataset.layout.spoilt_with(unfit), [], []
    for path in filterfalse(dataset.unwanted, files_in(dataset.root)):
        is_known = path in dataset.sensor_files or dataset.layout.fits(path, scans_changed=scans_changed)
        if path in unfit or matches(path, spoilt) or (written and not is_known):
            left_out.append(path)
        elif not (out / path).exists():
            copied.append(path)
    for path in written.intersection(left_out):
        (out / path).unlink()
        with suppress(OSError):
            os.removedirs((out / path).parent)  # as far up as they are empty
    for path in options.progress(copied, len(copied)):
        (out / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(dataset.root / path, out / path)
    if left_out:
        dataset.notes.append(
            f"Left out, as they may hold clean sensor data or no longer fit it: {named(left_out)}. "
            "Make those that you need again from the corrupted set."
        )
    if scans_changed and dataset.point_counts:
        dataset.notes.append(
            f"num_lidar_pts and num_radar_pts in {dataset.point_counts} are those of the clean scans: "
            "the benchmark drops a box without points, and an object that a fault hides must count as missed."
        )


def _copied_files(dataset: DatasetFolder, folder: Path) -> list[str] | None:
    """Without a manifest: a ledger, a scenario, and what this data set has too."""
    if not is_ledger(folder / LEDGER_FILE):
        return None
    names = (path.relative_to(folder) for path in folder.rglob("*"))
    return [LEDGER_FILE, SCENARIO_FILE, *(str(name) for name in names if (dataset.root / name).is_file())]


def _changed_files(
    injector: FileInjector, part: FolderRun, ledger: LedgerFile
) -> Iterator[Callable[[], NewFiles]]:
    """Each file's message comes out exactly once, and in its topic's order."""
    waiting: dict[Stream, deque[FolderItem]] = {stream: deque() for stream in part.streams}

    def messages() -> Iterator[Message]:
        for item in part.items:
            if item.write:
                waiting[item.message.stream].append(item)
            yield item.message

    for _, line, sent in injector.inject(messages()):
        if line:
            ledger.lines.write(line.decode())
        for faulted in (each for each in sent if each.stream in waiting):
            message, write = waiting[faulted.stream].popleft()
            if write and faulted.data != message.data:
                yield partial(write, faulted.data)


def _check_fits(spec: FaultSpec, part: FolderRun, dataset: DatasetFolder, rig: Rig) -> None:
    if spec.is_off:
        return
    contents = {spec.content_for(stream) for stream in part.streams if spec.targets(stream, rig)} - {None}
    if Message in contents and not (dataset.is_sequence and spec.type in FRAME_SWAPS):
        raise InputError(
            f"'{spec.id}' changes when or whether a message comes, which this folder has no way to hold. "
            "Convert it to a bag, and corrupt that."
        )
    if (
        not contents
        and spec.params.get("apply_to", "tf") == "tf"
        and "apply_to" in spec.fault.params.model_fields
    ):
        raise InputError(
            f"'{spec.id}' would change tf, but evaluation code keeps calibration in files of its own. "
            "Give it `params: {apply_to: data}` to move the points or pixels instead."
        )
    if not contents:
        suitable = [stream.topic for stream in part.streams if spec.content_for(stream)]
        raise InputError(
            f"'{spec.id}' has no sensor to work on in '{dataset.root}'. {suggest(spec.topic or '', suitable)}"
        )
    needed = {msgtype for stream in part.streams for msgtype in spec.required_topics(stream, rig).values()}
    if types.DETECTIONS_3D in needed and not part.has_labels:
        raise InputError(f"'{spec.id}' needs boxes, and '{dataset.root}' has no labels.")
    if spec.at_full_strength.companions() and part.has_labels:
        raise InputError(
            f"'{spec.id}' adds to the labels, and this folder's label files would lack it. Convert the folder "
            "to a bag, or use ghost_obstacle, which is meant to have no label."
        )
