"""The one way that hot loops are compiled."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from .errors import InputError
from .writable import cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])

# glibc hands large freed blocks back to the system, and faulting them in again would double a frame's cost.
# Once it has seen a block this large freed, it keeps smaller ones for reuse.
np.empty(30 << 20, np.uint8)


def kernel(function: Function) -> Function:
    """Compile with Numba, cached on disk and free of the GIL, so that other topics keep moving."""
    jit = partial(numba.njit, function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):  # Numba can write neither beside the package nor in the home folder
        return cast(Function, jit(cache=True))
    settings: Any = numba.config
    users_choice = settings.CACHE_DIR
    try:
        settings.CACHE_DIR = str(cache_folder() / "numba")
        return cast(Function, jit(cache=True))
    except (InputError, RuntimeError):
        return cast(Function, jit())
    finally:
        settings.CACHE_DIR = users_choice


@kernel
def start_numba() -> None:
    """The first call of any kernel fills Numba's tables. Do that ahead, before a fork or in idle time."""


def kernel_input(array: NDArray[Any]) -> NDArray[Any]:
    """A contiguous read-only view. Numba compiles anew for each layout, which would stall a live frame."""
    flags = array.flags
    view = (array if flags.c_contiguous and flags.aligned else array.copy()).view()
    view.flags.writeable = False
    return view
