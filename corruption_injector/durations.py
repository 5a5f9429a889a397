"""Durations as people write them, and the integer nanoseconds used inside."""

import math
import re

from .errors import InputError

SECOND = 1_000_000_000
MILLISECOND = 1_000_000
MAX_SECONDS = 1e9

_SECONDS_PER_UNIT = {
    "": 1.0,
    "ns": 1e-9,
    "us": 1e-6,
    "ms": 1e-3,
    "s": 1.0,
    "sec": 1.0,
    "min": 60.0,
    "h": 3600.0,
}
_NUMBER_AND_UNIT = re.compile(r"(.*?)\s*([a-z]*)", re.DOTALL)


def parse_seconds(value: object, *, signed: bool = False) -> float:
    """Read `0.1`, `"100ms"` or `"2 min"` as seconds."""
    match = _NUMBER_AND_UNIT.fullmatch(str(value).strip().lower())
    assert match
    try:
        seconds = float(match[1]) * _SECONDS_PER_UNIT[match[2]]
    except (KeyError, ValueError):
        seconds = math.nan
    if not -MAX_SECONDS * signed <= seconds <= MAX_SECONDS:
        raise InputError(
            f"'{value}' is not a duration. Write zero or more seconds, such as 0.5, 500ms or 2min."
        )
    return round(seconds, 9)


def to_nanoseconds(seconds: float) -> int:
    return round(seconds * SECOND)
