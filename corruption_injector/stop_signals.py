"""The signals that ask a process to stop."""

import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from types import FrameType

# A stop this soon after another is the same one: a key pressed twice, or a parent passing it on.
REPEAT_SECONDS = 1.0


@contextmanager
def on_stop_signals(handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """Ctrl-C, SIGTERM, and a closed terminal unless `nohup` has asked to outlive it."""
    numbers = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


class _Interrupter:
    """The handler that raises KeyboardInterrupt, except into the clean-up that the last one began."""

    def __init__(self) -> None:
        self.holds, self.is_pending, self.raised_at = 0, False, -math.inf

    def __call__(self, *_: object) -> None:
        if time.monotonic() - self.raised_at < REPEAT_SECONDS:
            return
        self.is_pending = bool(self.holds)
        if not self.holds:
            self.raised_at = time.monotonic()
            raise KeyboardInterrupt


_interrupter = _Interrupter()


def interrupted_by_stop_signals() -> AbstractContextManager[None]:
    """Every way of stopping unwinds as Ctrl-C does, which removes partial outputs and stops child processes."""
    _interrupter.raised_at = -math.inf
    return on_stop_signals(_interrupter)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Put off a stop until the block has ended.

    A process that is started in it inherits a blocked SIGINT, so Ctrl-C cannot catch that half started.
    """
    is_main = threading.current_thread() is threading.main_thread()  # no other is ever interrupted
    _interrupter.holds += is_main
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        _interrupter.holds -= is_main
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        if is_main and _interrupter.is_pending:
            _interrupter()
