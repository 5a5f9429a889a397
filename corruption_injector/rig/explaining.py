"""What the rig takes a topic to be, and why, in the words of the rig file."""

import math
from dataclasses import replace

import numpy as np

from ..errors import InputError
from ..geometry.tf_tree import NoTransformError
from ..geometry.transform import Floats
from ..messages.codecs import content_of
from ..messages.message import Stream
from ..messages.picture import Picture
from ..messages.points import PlanarPoints, Points
from .cameras import is_named_rectified
from .heard import SCALES
from .placement import STATED
from .rig import Rig
from .sensor import Fact, Kind, Sensor


def facts_of(rig: Rig, stream: Stream) -> dict[str, Fact]:
    """Return a topic's facts by their keys in the rig file, and its lens. An unknown fact's value is None."""
    kind, why = rig.kind_fact(stream)
    if kind is Kind.OTHER and why != STATED:
        return {}
    facts, content = {"kind": Fact(kind.value, why)}, content_of(stream)
    if content not in (Points, PlanarPoints, Picture) or not rig.has_heard(stream.topic):
        return facts
    sensor = rig.sensor(stream.topic)
    if merged := rig.why_merged(rig.latest(stream.topic), sensor):
        sensor = replace(sensor, unknown={**sensor.unknown, "origin": merged})
    facts |= _lens(rig, sensor) if content is Picture else _place(sensor)
    scales = [name for name in SCALES if getattr(sensor, name) is not None]
    if kind is not Kind.CAMERA and "bit_depth" in scales:
        scales.remove("bit_depth")
    facts |= {name: Fact(_number(getattr(sensor, name)), sensor.why[name]) for name in scales}
    return facts | {name: Fact(None, sensor.unknown[name]) for name in scales if name in sensor.unknown}


def _place(sensor: Sensor) -> dict[str, Fact]:
    """`origin`, `up` and `forward` are in `frame`, as in the rig file."""
    if "origin" in sensor.unknown:
        return {"origin": Fact(None, sensor.unknown["origin"])}
    axes, why = sensor.mount.rotation, sensor.why
    facts = {"frame": Fact(sensor.frame, why["frame"])}
    if sensor.mount.translation.any():
        facts["origin"] = Fact(sensor.mount.translation.round(3).tolist(), why["frame"])
    facts["up"] = Fact(_direction(axes[:, 2]), why["up"])
    no_heading = sensor.unknown.get("forward")
    facts["forward"] = Fact(None, no_heading) if no_heading else Fact(_direction(axes[:, 0]), why["forward"])
    return facts | ({} if sensor.height is None else {"height": Fact(sensor.height, why["height"])})


def _lens(rig: Rig, sensor: Sensor) -> dict[str, Fact]:
    entry, info_topic = rig.stated.entry(sensor.topic), rig.camera_info_topic(sensor.topic)
    try:
        lens = rig.lens(sensor.topic)
    except (InputError, NoTransformError) as error:
        return {"lens": Fact(None, str(error))}
    model = "pinhole" if lens.distortion is None else "fisheye" if lens.distortion.is_fisheye else "distorted"
    binned = f", binned by {sensor.binning:g}" if sensor.binning > 1 else ""
    is_stated = entry.rectified is not None
    return {
        "camera_info": Fact(info_topic, STATED if entry.camera_info else "its name or its frame"),
        "rectified": Fact(entry.rectified, STATED)
        if is_stated
        else Fact(is_named_rectified(sensor.topic), "its name"),
        "lens": Fact(f"{model}, focal length {lens.intrinsics[0, 0]:.0f} px{binned}", "its CameraInfo"),
    }


def _direction(vector: Floats) -> str | list[float]:
    axis = int(np.abs(vector).argmax())
    return (
        "-" * int(vector[axis] < 0) + "xyz"[axis]
        if abs(vector[axis]) > 1 - 1e-6
        else (vector.round(4) + 0.0).tolist()
    )


def _number(value: float) -> float | str:
    return (
        str(value) if not math.isfinite(value) else int(value) if value == int(value) else float(f"{value:.7g}")
    )
