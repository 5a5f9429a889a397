"""Sensor faults for arrays, bags and live ROS 2 topics."""

from typing import TYPE_CHECKING, Any

from .errors import InputError

if TYPE_CHECKING:
    from .faults.arrays import corrupt

__all__ = ["InputError", "corrupt"]


def __getattr__(name: str) -> Any:
    # Loaded on first use, so that commands without faults do not pay for importing Numba.
    if name == "corrupt":
        from .faults.arrays import corrupt

        return corrupt
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
