"""A corrupted copy of a KITTI object or nuScenes folder, for evaluation code that reads that layout."""

import os
import shutil
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from ..bags.corrupt import CorruptOptions
from ..engine.engine import Engine
from ..engine.ledger import LEDGER_FILE, LEDGER_STREAM, LedgerFile, Record, is_ledger
from ..engine.tally import Tally
from ..errors import InputError, suggest
from ..messages import types
from ..messages.message import Message, Stream
from ..ownership import check_output_folder, output_folder
from ..parallel import ordered_map, thread_pool
from ..rig.rig import Rig
from ..runtime.injector import FileInjector
from ..runtime.loop import as_recorded, run
from ..scenario.model import SCENARIO_FILE, FaultSpec, Scenario

# They put an earlier frame's content under this frame's name, which a folder can hold.
FRAME_SWAPS = ("stuck_frame", "temporal_misalignment")


class FolderItem(NamedTuple):
    """A message for the engine. One that stands for a file says how a changed message becomes files again."""

    message: Message
    write: Callable[[bytes], dict[Path, bytes]] | None = None


class FolderRun(NamedTuple):
    """Messages in time order, on a schedule of their own: a scene, or a whole split."""

    items: Iterable[FolderItem]
    streams: Collection[Stream]  # those with files
    has_labels: bool


@dataclass
class DatasetFolder:
    root: Path
    runs: Iterable[FolderRun]
    is_sequence: bool  # whether a frame follows from the one before
    # Relative to the root. Files in these folders are copied only if a run has them.
    sensor_folders: Sequence[Path]
    sensor_files: set[Path] = field(default_factory=set)
    notes: list[str] = field(default_factory=list)


def corrupt_folder(
    dataset: DatasetFolder, target: Path, scenario: Scenario, options: CorruptOptions, *, force: bool
) -> Tally:
    if (dataset.root / LEDGER_FILE).exists():
        raise InputError(f"'{dataset.root}' already holds injected faults. Start from the clean data set.")
    proof = partial(_copied_files, dataset)
    check_output_folder(target, force=force, proof=proof, inputs=[dataset.root])
    tally, sequence = Tally(), 0
    with output_folder(target, "folder", force=force, proof=proof) as out, thread_pool(options.jobs) as pool:
        with LedgerFile(out / LEDGER_FILE) as ledger:
            ledger.open()
            for part in dataset.runs:
                engine = Engine(scenario, Rig(options.rig), sequence)
                engine.rig.stated.check_topics([stream.topic for stream in part.streams])
                engine.rig.announce(part.streams)
                for spec in scenario.faults:
                    _check_fits(spec, part, dataset, engine.rig)
                injector = FileInjector(engine, pool, keep_going=options.keep_going, only=part.streams)
                changed = _changed_files(injector, part, ledger, tally)
                for files in ordered_map(lambda change: change(), changed, options.jobs):
                    for path, data in files.items():
                        (out / path).parent.mkdir(parents=True, exist_ok=True)
                        (out / path).write_bytes(data)
                sequence = engine.next_sequence
        (out / SCENARIO_FILE).write_text(scenario.to_yaml(), encoding="utf-8")
        rest = [path for path in _files(dataset) if not (out / path).exists()]
        for path in options.progress(rest, len(rest)):
            (out / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(dataset.root / path, out / path)
    return tally


def _copied_files(dataset: DatasetFolder, folder: Path) -> list[str] | None:
    """Without a manifest: a ledger, a scenario, and what this data set has too."""
    if not is_ledger(folder / LEDGER_FILE):
        return None
    names = (path.relative_to(folder) for path in folder.rglob("*"))
    return [LEDGER_FILE, SCENARIO_FILE, *(str(name) for name in names if (dataset.root / name).is_file())]


def _changed_files(
    injector: FileInjector, part: FolderRun, ledger: LedgerFile, tally: Tally
) -> Iterator[Callable[[], dict[Path, bytes]]]:
    """Each file's message comes out exactly once, and in its topic's order."""
    waiting: dict[Stream, deque[FolderItem]] = {stream: deque() for stream in part.streams}

    def messages() -> Iterator[Message]:
        for item in part.items:
            if item.write:
                waiting[item.message.stream].append(item)
            yield item.message

    for faulted in run(as_recorded(messages()), injector):
        if faulted.stream is LEDGER_STREAM:
            ledger.append_message(faulted)
            tally.add(Record.decode(faulted.data))
        elif faulted.stream in waiting:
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
    note = f"The label files are unchanged, so they lack what '{spec.id}' inserts."
    if spec.at_full_strength.companions() and note not in dataset.notes:
        dataset.notes.append(note)


def _files(dataset: DatasetFolder) -> Iterator[Path]:
    """Links are followed, as data sets are often put together from them."""
    for folder, subfolders, names in os.walk(dataset.root, followlinks=True):
        here = Path(folder)
        if here.resolve() in (parent.resolve() for parent in here.parents):
            subfolders.clear()  # a link back up the tree
            continue
        relative = here.relative_to(dataset.root)
        is_sensors = any(relative.is_relative_to(each) for each in dataset.sensor_folders)
        for name in sorted(names):
            if (here / name).exists() and (not is_sensors or relative / name in dataset.sensor_files):
                yield relative / name
