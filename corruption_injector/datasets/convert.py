"""Writes a data set's frames as a bag."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from ..bags.writer import Destination, create_bag
from ..errors import InputError
from ..messages.message import Message
from ..messages.versioned import VersionedJson
from ..ownership import check_output_folder, output_folder
from ..parallel import ordered_map
from ..progress import Progress, no_progress

INDEX_FILE = "bags.json"


class Index(VersionedJson):
    """The list of bags in a folder that `convert` wrote."""

    bags: list[str]


class FrameSource(Protocol):
    """A drive or scene that gives its messages frame by frame, to be written as a bag."""

    @property
    def name(self) -> str: ...

    @property
    def notes(self) -> Sequence[str]:
        """What the source should have had, and lacks."""

    def __len__(self) -> int:
        """The number of frames."""

    def describe(self) -> str: ...

    def frame(self, index: int) -> list[Message]:
        """May be called from any thread."""


def messages_of(
    recording: FrameSource, jobs: int | None = None, progress: Progress = no_progress
) -> Iterator[Message]:
    for messages in progress(ordered_map(recording.frame, range(len(recording)), jobs), len(recording)):
        yield from sorted(messages, key=lambda message: message.time)


def write_recording(
    recording: FrameSource,
    target: Destination | Path,
    inputs: Sequence[Path] = (),
    jobs: int | None = None,
    progress: Progress = no_progress,
) -> None:
    with create_bag(target, inputs) as bag:
        for message in messages_of(recording, jobs, progress):
            bag.write(message)


def write_several(
    recordings: Iterable[FrameSource],
    target: Destination,
    inputs: Sequence[Path],
    jobs: int | None,
    progress: Progress,
) -> list[str]:
    """A folder with a bag for each. Returns their names."""
    if target.is_single_file:
        raise InputError(
            f"Each scene needs a bag of its own, so '{target.path}' cannot be one file. Name a folder."
        )
    check_output_folder(target.path, force=target.force, inputs=inputs)
    names = []
    with output_folder(target.path, "bags", force=target.force) as folder:
        folder.mkdir()
        for recording in recordings:
            write_recording(recording, replace(target, path=folder / recording.name), (), jobs, progress)
            names.append(recording.name)
        (folder / INDEX_FILE).write_text(Index(bags=names).model_dump_json(indent=2) + "\n")
    return names


def listed_bags(path: Path) -> list[Path]:
    """The bags in a folder that `write_several` made. Any other path is taken for one bag."""
    if not (path / INDEX_FILE).is_file():
        return [path]
    return [path / name for name in Index.from_file(path / INDEX_FILE, "list of bags").bags]
