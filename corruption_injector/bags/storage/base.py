"""What every kind of bag file gives."""

import heapq
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from rosbags.interfaces import Qos

from ...errors import InputError

MAX_MESSAGE_BYTES = 128 << 20


@dataclass(frozen=True, eq=False)
class Channel:
    """A topic as one file declares it."""

    topic: str
    msgtype: str
    encoding: str  # "cdr" or "ros1"
    definition: str = ""
    type_hash: str = ""
    qos: tuple[Qos, ...] = ()
    is_latching: bool = False  # ROS 1 has this instead of QoS


# Log time, channel and bytes. A plain tuple, as a bag can hold many millions.
Entry = tuple[int, Channel, bytes]
# The channel of an entry that only tells when a piece's next one is due, so that no payload waits in memory.
NOT_YET = Channel("", "", "")


class Storage:
    """The base of readers for one bag file. A subclass sets the attributes as it opens the file."""

    kind: str

    def __init__(self, path: Path) -> None:
        self.path = path
        self.counts: dict[Channel, int] = {}
        self.start = self.end = 0  # the first and last log times
        self.damage: str | None = None  # set if the messages had to be salvaged

    def entries(self, channels: Collection[Channel], since: int = 0) -> Iterator[Entry]:
        """In the order of their log times. Those from before `since` may be left out."""
        raise NotImplementedError

    def last_time(self, channel: Channel) -> int:
        raise NotImplementedError


class TooLargeError(InputError):
    """The error for a message or chunk that is past the size limit."""

    def __init__(self, path: Path, size: int) -> None:
        super().__init__(
            f"'{path}' holds a message or chunk of {size >> 20} MiB or more, and the limit is "
            f"{MAX_MESSAGE_BYTES >> 20} MiB. Copy the bag without that topic first."
        )


def in_time_order(pieces: Iterable[tuple[int, Callable[[], Iterator[Entry]]]]) -> Iterator[Entry]:
    """Merges sorted pieces, opening each only when its start time comes. Ties keep the pieces' order."""
    heap: list[tuple[int, int, int, Entry | None, Iterator[Entry]]] = []
    turns = count()
    for number, (start, read) in enumerate(pieces):
        heap.append((start, number, next(turns), None, _later(read)))
    heapq.heapify(heap)
    while heap:
        _, number, _, entry, rest = heapq.heappop(heap)
        if entry is not None and entry[1] is not NOT_YET:
            yield entry
        for entry in rest:
            if heap and (entry[0], number) > heap[0][:2]:
                heapq.heappush(heap, (entry[0], number, next(turns), entry, rest))
                break
            if entry[1] is not NOT_YET:
                yield entry


def _later(read: Callable[[], Iterator[Entry]]) -> Iterator[Entry]:
    yield from read()
