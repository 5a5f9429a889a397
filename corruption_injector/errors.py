"""The errors that users see."""

from collections.abc import Iterable
from difflib import get_close_matches

MAX_CHOICES_SHOWN = 12


class InputError(ValueError):
    """Bad input or usage. The message names the cause and, where there is one, the likely fix."""


class RosUnavailableError(InputError):
    """Live work was asked for, and rclpy or a message package cannot be had."""


def suggest(name: str, choices: Iterable[str]) -> str:
    """A sentence that offers the nearest choice, or else lists them."""
    known = sorted(set(choices))
    if close := get_close_matches(name, known, n=1, cutoff=0.7):
        return f"Did you mean '{close[0]}'?"
    if not known:
        return "There are none to choose from."
    more = ", ..." if len(known) > MAX_CHOICES_SHOWN else "."
    return f"Choose from: {', '.join(known[:MAX_CHOICES_SHOWN])}{more}"
