"""The one way that hot loops are compiled."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])

# glibc hands large freed blocks back to the system, and faulting them in again would double a frame's cost.
# Once it has seen a block this large freed, it keeps smaller ones for reuse.
np.empty(30 << 20, np.uint8)


def kernel(function: Function) -> Function:
    """Compile with Numba, cached on disk and free of the GIL, so that other topics keep moving."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def kernel_input(array: NDArray[Any]) -> NDArray[Any]:
    """A contiguous read-only view. Numba compiles anew for each layout, which would stall a live frame."""
    view = np.require(array, requirements=["C", "A"]).view()
    view.flags.writeable = False
    return view
