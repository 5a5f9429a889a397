"""How long work reports its progress."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

Item = TypeVar("Item")


class Progress(Protocol):
    """A function that passes items through while it reports how many are done."""

    def __call__(self, items: Iterable[Item], total: int) -> Iterable[Item]: ...


def no_progress(items: Iterable[Item], total: int) -> Iterable[Item]:
    return items
