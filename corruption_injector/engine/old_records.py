"""Finds the records of release 0.1.0 that cannot be redone, because it read their sensor in another way."""

from contextlib import suppress

import numpy as np

from ..errors import InputError
from ..geometry.lens import Lens
from ..messages.codecs import decode
from ..messages.laser_scan import LaserScan
from ..messages.message import Message
from ..messages.points import PlanarPoints
from ..rig.rig import Rig
from .planning import Job


def former_reading(job: Job, rig: Rig) -> str | None:
    """Return how that release read the job's message, if that differs from today's reading."""
    message = job.message
    with suppress(InputError):  # a damaged message fails in its fault, as it did then
        if (
            any(step.content is PlanarPoints for step in job.steps)
            and LaserScan(message.data).has_empty_in_range
        ):
            return f"took the empty beams of {message.topic} for returns"
        lens = next((step.side_inputs.lens for step in job.steps if step.side_inputs.lens), None)
        if lens and not _is_plain_projection(lens, message, rig):
            return f"ignored the distortion, binning or cropping of {message.topic}"
    return None


def _is_plain_projection(lens: Lens, image: Message, rig: Rig) -> bool:
    info = rig.camera_info(image.topic, image.stamp)
    if info is None or info.best_projection is None or lens.distortion is not None:
        return False
    return np.allclose(lens.for_image(decode(image).content.size).matrix, info.best_projection, atol=1e-6)
