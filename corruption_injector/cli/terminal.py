"""Results go to stdout; progress and warnings to stderr. Users' text is never read as markup."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from rich import progress
from rich.console import Console

from ..recordings.progress import Progress, no_progress

if TYPE_CHECKING:
    from ..engine.engine import Engine

Item = TypeVar("Item")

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
        yield no_progress
        return
    with progress.Progress(console=err, transient=True) as bar:

        def track(items: Iterable[Item], total: int) -> Iterator[Item]:
            task = bar.add_task(description, total=total)
            for item in items:
                yield item
                bar.advance(task)

        yield track


def print_tally(engine: Engine) -> None:
    for spec in engine.scenario.faults:
        say(f"{spec.id}: {engine.tally.describe(spec.id)}")
    for spec in engine.never_applied():
        warn(f"{engine.why_not_applied(spec)}.")
