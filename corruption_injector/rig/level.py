"""Moves a message's content into the form that faults and detectors work on, and back."""

from dataclasses import dataclass, replace

import numpy as np

from ..geometry.boxes import Boxes
from ..geometry.transform import IDENTITY, Floats, Transform
from ..kernels import kernel, kernel_input
from ..messages import codecs
from ..messages.codecs import Decoded
from ..messages.content import DepthImageError, NoDepthError
from ..messages.depth_images import decode_depth
from ..messages.message import Message
from ..messages.object_list import ObjectList
from ..messages.picture import Picture
from ..messages.points import Beams, Indices, Points
from .bit_depth import bits_used
from .sensor import Kind, Sensor, rig_file_advice


def decode_level(message: Message, sensor: Sensor) -> Decoded:
    """Decode a message into the sensor's level frame, or an image into the whole range of its sample type."""
    if sensor.kind is Kind.DEPTH and codecs.content_of(message.stream) is Picture:
        raise DepthImageError(f"it is a depth image, by {sensor.why.get('kind', 'the rig')}")
    return levelled(codecs.decode(message, sensor.conventions), sensor)


def decode_metres(message: Message, sensor: Sensor) -> Decoded:
    """Decode a depth camera's image into metres."""
    if sensor.kind is not Kind.DEPTH:
        advice = rig_file_advice(message.topic, "kind: depth")
        why = sensor.why.get("kind", "the rig")
        raise NoDepthError(f"it is no depth image, by {why} (if it is one, {advice})")
    return decode_depth(message, sensor.conventions)


def levelled(decoded: Decoded, sensor: Sensor) -> Decoded:
    """As `decode_level`, for content that is decoded already. What a fault leaves alone comes back exactly."""
    content = decoded.content
    if isinstance(content, Picture):
        return _at_full_scale(decoded, sensor.bit_depth)
    if sensor.level is IDENTITY:
        return decoded
    if isinstance(content, Points):
        return _level_points(decoded, sensor.level)
    if isinstance(content, ObjectList) and not content.is_in_image:
        return _level_objects(decoded, sensor.level)
    return decoded


def upright(boxes: Boxes, up: Floats) -> Boxes:
    """Return the same boxes with their z towards `up`. Labels in an inverted frame often give only a yaw."""
    if not (is_inverted := boxes.rotations[:, :, 2] @ up < -0.5).any():
        return boxes
    return replace(boxes, rotations=boxes.rotations * np.where(is_inverted[:, None, None], (1, -1, -1), 1))


@dataclass(frozen=True)
class _LevelBeams:
    beams: Beams
    level: Transform

    @property
    def rings(self) -> Indices:
        return self.beams.rings

    @property
    def ring_ranks(self) -> Indices:
        return self.beams.ring_ranks

    def empty_rays(self, corners: Floats) -> tuple[Floats, Indices]:
        directions, entries = self.beams.empty_rays(self.level.apply(corners))
        return (directions @ self.level.rotation).astype(np.float32), entries


def _level_points(decoded: Decoded, level: Transform) -> Decoded:
    sent: Points = decoded.content
    beams = sent.beams and _LevelBeams(sent.beams, level)
    before = replace(sent.transformed(level.inverse()), beams=beams)

    def encode(after: Points) -> bytes:
        if after.xyz is before.xyz:
            return decoded.encode(replace(after, xyz=sent.xyz))
        sources = kernel_input(after.source), kernel_input(sent.source)
        xyz = _moved_back(after.xyz, level.matrix, *sources, before.xyz, sent.xyz)
        return decoded.encode(replace(after, xyz=xyz))

    return Decoded(before, encode)


def _level_objects(decoded: Decoded, level: Transform) -> Decoded:
    sent: ObjectList = decoded.content
    before = replace(sent, positions=level.inverse().apply(sent.positions))

    def encode(after: ObjectList) -> bytes:
        shifts = (after.positions - before.positions[after.source]) @ level.rotation.T
        appended = tuple(replace(each, boxes=each.boxes.transformed(level)) for each in after.appended)
        positions, up = sent.positions[after.source] + shifts, tuple(level.rotation[:, 2].tolist())
        return decoded.encode(replace(after, positions=positions, appended=appended, up=up))

    return Decoded(before, encode)


def _at_full_scale(decoded: Decoded, bit_depth: int | None) -> Decoded:
    sent: Picture = decoded.content
    if sent.pixels.itemsize == 1 or bit_depth in (None, 16):
        return decoded
    assert bit_depth is not None
    bits = bit_depth if int(sent.pixels.max()) >> bit_depth == 0 else bits_used(sent.pixels)
    gain = sent.white / ((1 << bits) - 1)
    before = sent.with_pixels(sent.pixels * np.float32(gain))
    return Decoded(before, lambda after: decoded.encode(sent.with_pixels(after.pixels / np.float32(gain))))


@kernel
def _moved_back(
    xyz: Floats, matrix: Floats, source: Indices, sent_source: Indices, before: Floats, sent: Floats
) -> Floats:
    """Rounding would change every point, so one that no fault moved gets its old coordinates again."""
    result, row = np.empty(xyz.shape, np.float32), 0
    for point in range(len(xyz)):
        while row + 1 < len(sent) and sent_source[row] < source[point]:
            row += 1
        x, y, z = xyz[point, 0], xyz[point, 1], xyz[point, 2]
        is_unmoved = row < len(sent) and x == before[row, 0] and y == before[row, 1] and z == before[row, 2]
        for axis in range(3):
            if is_unmoved:
                result[point, axis] = sent[row, axis]
            else:
                linear = matrix[axis, 0] * x + matrix[axis, 1] * y + matrix[axis, 2] * z
                result[point, axis] = linear + matrix[axis, 3]
    return result
