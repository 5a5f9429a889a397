"""The QoS that a bag says its publishers offered."""

from functools import lru_cache
from typing import Any

from rosbags.interfaces import Qos
from rosbags.rosbag2 import ReaderError
from rosbags.rosbag2.metadata import parse_qos


def read_qos(profiles: Any) -> tuple[Qos, ...]:
    """From YAML text, as up to metadata version 8, or from a list. Nothing, if it is unreadable."""
    try:
        return _from_text(profiles) if isinstance(profiles, str) else tuple(parse_qos(profiles))
    except (ReaderError, KeyError, TypeError, AttributeError):
        return ()


@lru_cache(maxsize=256)
def _from_text(text: str) -> tuple[Qos, ...]:
    return tuple(parse_qos(text))
