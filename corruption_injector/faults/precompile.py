"""Runs a fault once on small samples, so that no live frame waits for compilation."""

import logging
from functools import cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..geometry.ground import ground_below
from ..geometry.pinhole import BODY_FROM_OPTICAL
from ..kernels import kernel_input
from ..messages.image import Image
from ..messages.motion import MOTION_NAMES
from ..messages.points import Points
from ..messages.rvl import decode_rvl, encode_rvl
from ..messages.types import typestore
from ..rig.merging import has_several_origins, is_merged_array
from .arrays import corrupt
from .context import NO_HEADER
from .lidar.surfaces import first_crossings
from .params import KERNEL_CONTENTS, MAX_SEVERITY
from .registry import Fault, find_fault

SIDE = 96
# One for each kernel that writes pixels back, with its bytes to a pixel.
PACKED_ENCODINGS = {"yuyv": 2, "nv24": 3, "bgra8": 4, "bgra16": 8, "bayer_rggb8": 1, "bayer_rggb16": 2}
_INTRINSICS = np.array([[SIDE, 0, SIDE / 2, 0], [0, SIDE, SIDE / 2, 0], [0, 0, 1, 0]])
_CAMERA = _INTRINSICS @ BODY_FROM_OPTICAL.inverse().matrix


def uses_kernels(fault: Fault) -> bool:
    return any(content in KERNEL_CONTENTS for content in fault.handlers)


def precompile_shared() -> None:
    """Compile what decodes and places clouds and images, whatever their faults."""
    for msgtype in MOTION_NAMES:
        typestore().get_msgdef(msgtype)
    for encoding, size in PACKED_ENCODINGS.items():
        packed = Image.from_pixels(NO_HEADER, np.zeros((2, 2, size), np.uint8), encoding)
        packed.encode_with(packed.picture(), packed.picture(), encoding)
    decode_rvl(encode_rvl(_samples()["depth"][0]))
    first_crossings(*[kernel_input(np.zeros((2, 2)))] * 4)
    corrupt(_samples()["cloud"][0], "rain", origin=(0, 0, 1), up="-z")  # moving a cloud to its level frame
    ring = np.linspace(0, 2 * np.pi, 4000, dtype=np.float32)
    ordered = Points.returns_among(np.column_stack([np.cos(ring), np.sin(ring), ring]), ring)
    is_merged_array(ordered, np.zeros(3))  # and finding where its beams start
    has_several_origins(ordered)
    ground_below(_samples()["cloud"][0])  # and the height of a sensor without tf
    ordered.with_invented(ordered.xyz[:1], np.ones(1, np.float32), ordered.source[:1])


def precompile_fault(name: str) -> None:
    fault = find_fault(name)
    variants = [{}, {"view": "side"}] if "view" in fault.params.model_fields else [{}]
    try:
        for params, sample in product(variants, _samples_for(fault)):
            corrupt(
                sample,
                name,
                MAX_SEVERITY,
                params=params,
                boxes=[(15, 0, -1, 4, 2, 1.5, 0.3)],
                camera=_CAMERA,
                bit_depth=10 if sample.dtype == np.uint16 else None,
            )
    except Exception as error:  # a plugin's defect is reported again, on each message that it meets
        logging.getLogger(__name__).warning("The fault '%s' failed on a sample: %s", name, error)


def _samples_for(fault: Fault) -> list[NDArray[Any]]:
    return [sample for kind, samples in _samples().items() if kind in fault.applies_to for sample in samples]


@cache
def _samples() -> dict[str, list[NDArray[Any]]]:
    rng = np.random.default_rng(0)
    return {
        "cloud": [rng.uniform((14, -2, -2, 0.1), (16, 2, 0, 1), (300, 4)).astype(np.float32)],
        "image": [rng.integers(256, size=(SIDE, SIDE, 3)).astype(dtype) for dtype in (np.uint8, np.uint16)],
        "depth": [rng.integers(5000, size=(SIDE, SIDE), dtype=np.uint16)],
    }
