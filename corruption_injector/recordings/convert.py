"""Writes a data set's frames as a bag."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

from .bag_writer import create_bag
from .progress import Progress, no_progress
from .topic import Message


class Recording(Protocol):
    def __len__(self) -> int:
        """The number of frames."""

    def describe(self) -> str: ...

    def frames(self) -> Iterable[list[Message]]: ...


def write_recording(
    recording: Recording,
    target: Path,
    *,
    force: bool = False,
    inputs: Sequence[Path] = (),
    progress: Progress = no_progress,
) -> None:
    with create_bag(target, force=force, inputs=inputs) as bag:
        for messages in progress(recording.frames(), len(recording)):
            for message in sorted(messages, key=lambda message: message.time):
                bag.write(message)
