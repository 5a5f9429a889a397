"""Results go to stdout; progress and warnings to stderr. Users' text is never read as markup."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from rich import progress
from rich.console import Console

from ..progress import Progress

if TYPE_CHECKING:
    from ..bags.reader import Bag
    from ..engine.fault_progress import FaultProgress
    from ..engine.tally import Tally

Item = TypeVar("Item")

LINE_PERIOD = 10.0
BAR_PERIOD = 0.05

out = Console(markup=False, highlight=False, emoji=False)
err = Console(markup=False, highlight=False, emoji=False, stderr=True)


def say(text: str) -> None:
    out.print(text, soft_wrap=True)


def note(text: str) -> None:
    err.print(text, soft_wrap=True)


def warn(text: str) -> None:
    err.print(f"Warning: {text}", style="yellow", soft_wrap=True)


@contextmanager
def progress_bar(description: str) -> Iterator[Progress]:
    if not err.is_terminal:
        yield partial(_progress_lines, description)
        return
    with progress.Progress(console=err, transient=True) as bar:
        task = bar.add_task(description, total=None)

        def track(items: Iterable[Item], total: int) -> Iterator[Item]:
            bar.reset(task, total=total)
            return _reporting(items, BAR_PERIOD, lambda done: bar.update(task, completed=done))

        yield track


def _progress_lines(description: str, items: Iterable[Item], total: int) -> Iterator[Item]:
    """For a log, where a bar cannot be drawn."""
    return _reporting(items, LINE_PERIOD, lambda done: note(f"{description}: {done} of {total}"))


def _reporting(items: Iterable[Item], period: float, report: Callable[[int], None]) -> Iterator[Item]:
    due = time.monotonic() + period
    for done, item in enumerate(items, 1):
        yield item
        if time.monotonic() > due:
            report(done)
            due = time.monotonic() + period


@contextmanager
def reading_bag(path: Path, msg_paths: Sequence[Path] = ()) -> Iterator[Bag]:
    """Opens it, and warns of anything that it lacks."""
    from ..bags.reader import open_bag

    with open_bag(path, msg_paths) as bag:
        for text in bag.notes:
            warn(text)
        yield bag


def print_tally(tally: Tally, faults: Sequence[FaultProgress] = ()) -> None:
    """What each fault did, including those that were cleared on the way."""
    for fault_id in dict.fromkeys([*(fault.spec.id for fault in faults), *tally.by_fault]):
        say(f"{fault_id}: {tally.describe(fault_id)}")
    for fault in faults:
        if fault.never_applied:
            warn(f"{fault.why_not_applied}.")
