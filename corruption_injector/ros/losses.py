"""Messages that were sent to a subscription and never reached its callback."""

import math
import time
from pathlib import Path

from .dds import CYCLONE_BUFFER_BYTES

RECENT = 10.0
OVERLOAD_ADVICE = (
    "A queue overflowed, or the network dropped them. Free a core, or deepen the publisher's queue."
)
_NO_SEQUENCE_NUMBER = 2**64 - 1
_RECEIVE_LIMIT = Path("/proc/sys/net/core/rmem_max")


class Losses:
    """A count of the messages that one subscription lost.

    DDS reports what the network lost. Sequence numbers, where rclpy has them, also show an overflow.
    """

    def __init__(self) -> None:
        self._reported = self._skipped = self._unconfirmed = 0
        self._last_number: int | None = None
        self._lost_at = -math.inf

    @property
    def total(self) -> int:
        return max(self._reported, self._skipped)

    @property
    def is_recent(self) -> bool:
        return time.monotonic() - self._lost_at < RECENT

    def report(self, count: int) -> None:
        self._reported += count
        self._lost_at = time.monotonic()

    def see(self, number: int | None) -> None:
        if number is not None and number != _NO_SEQUENCE_NUMBER:
            if self._last_number is not None:
                self._unconfirmed += max(number - self._last_number - 1, 0)
            self._last_number = number

    def confirm(self, *, had_one_publisher: bool) -> None:
        """Each publisher counts for itself, so gaps mean nothing unless the same one sent them all."""
        if not had_one_publisher:
            self._last_number = None
        elif self._unconfirmed:
            self._skipped += self._unconfirmed
            self._lost_at = time.monotonic()
        self._unconfirmed = 0


def large_message_advice(rmw: str) -> str:
    if "cyclone" not in rmw:
        return "Large best-effort messages need config/fastdds.xml on their publisher; see docs/live.md."
    limit = int(_RECEIVE_LIMIT.read_text()) if _RECEIVE_LIMIT.exists() else CYCLONE_BUFFER_BYTES
    if limit < CYCLONE_BUFFER_BYTES:
        return f"Large best-effort messages may need more net.core.rmem_max than {limit}; see docs/live.md."
    return "If they are large and best effort, see docs/live.md."
