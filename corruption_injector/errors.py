"""The errors that users see."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_CHOICES_SHOWN = 12
MAX_GUESSES = 3


class InputError(ValueError):
    """Bad input or usage. The message names the cause and, where there is one, the likely fix."""


class LocatedError(InputError):
    """Bad input whose message already says which topic and time it is about."""


class RosUnavailableError(InputError):
    """The error for live work without rclpy or a message package that it needs."""


class StackError(InputError):
    """The error for a user's stack or program that did not start, died or hangs. `log` has what it printed."""

    def __init__(self, cause: str, log: str = "") -> None:
        super().__init__(cause)
        self.log = log


class FaultNotDeliveredError(AssertionError):
    """The error for a fault that was set and never reached a subscriber."""


def did_you_mean(name: str, choices: Iterable[str]) -> str | None:
    """A question that offers the likeliest choices, if any is close."""
    known = sorted(set(choices))
    scrambled = [choice for choice in known if sorted(choice) == sorted(name)]
    completed = [choice for choice in known if len(name) > 3 and choice.startswith(name)]
    close = (scrambled or completed or get_close_matches(name, known, n=1, cutoff=0.7))[:MAX_GUESSES]
    return f"Did you mean {' or '.join(map(repr, close))}?" if close else None


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choices, or else lists them."""
    known = sorted(set(choices))
    if not known:
        return "There are none to choose from."
    more = ", ..." if len(known) > MAX_CHOICES_SHOWN else "."
    return did_you_mean(name, known) or f"Choose from: {', '.join(known[:MAX_CHOICES_SHOWN])}{more}"
