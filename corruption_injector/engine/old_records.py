"""Migrates a ledger record that has no `sensor`: says what its run took the sensor to be.

That was a sensor at its frame's origin, an upright pinhole with CameraInfo's P, and +inf for an empty beam.
"""

import math
from dataclasses import replace
from typing import Any

from ..faults.params import Content
from ..geometry.lens import Lens
from ..messages.message import Message
from ..messages.points import PlanarPoints
from ..rig.rig import Rig
from ..rig.sensor import Sensor
from .ledger import Record
from .planning import Job, PlannedFault

LIDAR_HEIGHT = 1.73


def assumed_sensor(record: Record, message: Message, rig: Rig) -> Sensor:
    return Sensor(
        intensity_max=record.intensity_max or rig.scales_of(message).intensity_max, no_return=math.inf
    )


def with_assumed_place(params: dict[str, Any], content: Content | None, topic: str, rig: Rig) -> dict[str, Any]:
    """Return an obstacle's parameters with the frame and the height that it had."""
    if "fixed_in" not in params:
        return params
    lidar = next(iter(rig.lidars(topic)), None)
    z = -LIDAR_HEIGHT if params["z"] is None and content is not PlanarPoints else params["z"]
    return {**params, "frame": params["frame"] or (lidar and rig.frame_of(lidar)) or None, "z": z}


def with_assumed_lens(job: Job, rig: Rig) -> Job:
    def pinhole(step: PlannedFault) -> PlannedFault:
        step = replace(step, side_inputs=replace(step.side_inputs, quarter_turns=0))
        info = rig.camera_info(job.message.topic, job.message.stamp) if step.side_inputs.lens else None
        if info is None or info.best_projection is None:
            return step
        lens = Lens.from_matrix(info.best_projection, (0, 0))
        return replace(step, side_inputs=replace(step.side_inputs, lens=lens))

    return replace(job, steps=tuple(map(pinhole, job.steps)))
