"""Boxes as a visualization_msgs/MarkerArray, whose layout is the same from Humble on."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from ..durations import SECOND
from ..geometry.boxes import NO_TURN, Boxes
from ..geometry.transform import Floats
from . import cdr, types
from .cdr import Header

MARKER_ARRAY = "visualization_msgs/msg/MarkerArray"
_MARKER = "visualization_msgs/msg/Marker"
_CUBE, _TEXT, _ADD, _DELETE_ALL = 1, 9, 0, 3

OPACITY, TEXT_HEIGHT, LEAST_SIZE = 0.6, 0.6, 0.1


@dataclass(frozen=True, eq=False)
class Layer:
    """A group of box markers in one colour, which RViz can hide together.

    Their texts are a layer of their own.
    """

    name: str
    boxes: Boxes
    colour: tuple[float, float, float]  # red, green and blue, from 0 to 1
    texts: Sequence[str] = ()  # none, or one above each box
    strengths: Floats | None = None  # from 0 to 1: a weak box is faint


def encode_markers(header: Header, layers: Iterable[Layer], lifetime: int = SECOND) -> bytes:
    """They replace all earlier markers on the topic, and fade by themselves if no more come."""
    duration = cdr.build("builtin_interfaces/msg/Duration", *divmod(lifetime, SECOND))
    blank = replace(_blank(), header=header.to_wire(), lifetime=duration)
    markers = [
        replace(blank, action=_DELETE_ALL),
        *(each for layer in layers for each in _markers(layer, blank)),
    ]
    return cdr.serialize(cdr.build(MARKER_ARRAY, markers))


def _markers(layer: Layer, blank: Any) -> Iterator[Any]:
    boxes = layer.boxes
    strengths = np.ones(len(boxes)) if layer.strengths is None else layer.strengths.clip(0, 1)
    sizes = np.maximum(boxes.sizes, LEAST_SIZE)  # RViz refuses a scale of 0
    columns = (boxes.centers, boxes.quaternions, sizes, strengths)
    for index, (centre, turn, size, strength) in enumerate(
        zip(*(each.tolist() for each in columns), strict=True)
    ):
        look = _look(centre, turn, size, (*layer.colour, OPACITY * strength))
        yield replace(blank, ns=layer.name, id=index, type=_CUBE, **look)
        if layer.texts:
            above = (*centre[:2], centre[2] + size[2] / 2 + TEXT_HEIGHT)
            look = _look(above, NO_TURN, (TEXT_HEIGHT,) * 3, (1, 1, 1, strength))
            yield replace(blank, ns=f"{layer.name} text", id=index, type=_TEXT, text=layer.texts[index], **look)


def _look(
    position: Sequence[float], turn: Sequence[float], size: Sequence[float], colour: Sequence[float]
) -> dict[str, Any]:
    point, quaternion = (
        cdr.build("geometry_msgs/msg/Point", *position),
        cdr.build("geometry_msgs/msg/Quaternion", *turn),
    )
    return {
        "pose": cdr.build("geometry_msgs/msg/Pose", point, quaternion),
        "scale": cdr.build("geometry_msgs/msg/Vector3", *size),
        "color": cdr.build("std_msgs/msg/ColorRGBA", *colour),
    }


@cache
def _blank() -> Any:
    nowhere = Header(0, "").to_wire()
    return cdr.build(
        _MARKER,
        header=nowhere,
        ns="",
        id=0,
        type=_CUBE,
        action=_ADD,
        **_look((0, 0, 0), NO_TURN, (1, 1, 1), (0, 0, 0, 0)),
        lifetime=None,
        frame_locked=False,
        points=[],
        colors=[],
        texture_resource="",
        texture=cdr.build(types.COMPRESSED_IMAGE, nowhere, "", cdr.NO_BYTES),
        uv_coordinates=[],
        text="",
        mesh_resource="",
        mesh_file=cdr.build("visualization_msgs/msg/MeshFile", "", cdr.NO_BYTES),
        mesh_use_embedded_materials=False,
    )
