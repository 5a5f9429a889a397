"""Results go to stdout; progress and warnings to stderr. Users' text is never read as markup."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

from rich import progress
from rich.console import Console

from ..recordings.progress import Progress, no_progress

if TYPE_CHECKING:
    from ..engine.standing import Standing
    from ..engine.tally import Tally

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


def print_tally(tally: Tally, standings: Sequence[Standing] = ()) -> None:
    """What each fault did, including those that were cleared on the way."""
    for fault_id in dict.fromkeys([*(standing.spec.id for standing in standings), *tally.by_fault]):
        say(f"{fault_id}: {tally.describe(fault_id)}")
    for standing in standings:
        if standing.never_applied:
            warn(f"{standing.why_not_applied}.")
