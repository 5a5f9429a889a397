"""The synthetic drive's messages."""

from collections.abc import Sequence

import numpy as np

from ..counting import counted
from ..datasets import standard_rig
from ..durations import SECOND
from ..geometry.boxes import Boxes
from ..geometry.pinhole import BODY_FROM_OPTICAL
from ..geometry.transform import Transform
from ..messages.cdr import Header
from ..messages.label_meta import LabelMeta, ObjectMeta
from ..messages.message import Message
from ..messages.objects import Objects
from . import radar, sensors
from .street import Actor, Street, ego_pose

FRAME_RATE = 10
START = 1_700_000_000 * SECOND
LABEL_RANGE = 80.0


class SyntheticDrive:
    """A simulated drive along a generated street, as a source of messages."""

    name, notes = "synthetic", ()

    def __init__(self, seed: int, seconds: float) -> None:
        self._seed = seed
        self._length = max(1, round(seconds * FRAME_RATE))
        self._street = Street(seed, seconds)

    def __len__(self) -> int:
        return self._length

    def describe(self) -> str:
        return f"synthetic drive {self._seed}, {counted(len(self), 'frames')}"

    def frame(self, index: int) -> list[Message]:
        seconds, stamp = index / FRAME_RATE, START + index * SECOND // FRAME_RATE
        x, y, yaw = ego_pose(seconds)
        vehicle = Transform.from_yaw(yaw, (x, y, 0))
        actors = self._street.actors_near(x, seconds)
        groups = [*(actor.solids(seconds) for actor in actors), self._street.scenery_near(x)]
        solids = np.concatenate(groups)

        points, sources = sensors.scan(
            solids, vehicle @ sensors.LIDAR_MOUNT, np.random.default_rng([self._seed, index])
        )
        owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        point_counts = np.bincount(owners[sources], minlength=len(groups))[:-1].tolist()

        messages = [_mounts(stamp)] if index == 0 else []
        messages.append(
            standard_rig.tf_message(stamp, [(standard_rig.MAP_FRAME, standard_rig.BASE_FRAME, vehicle)])
        )
        labels, meta = _labels(index, stamp, vehicle, actors, point_counts)
        messages += standard_rig.label_messages(labels, meta)
        messages.append(standard_rig.cloud_message(stamp, points))
        for side, mount in sensors.CAMERA_MOUNTS.items():
            messages += standard_rig.camera_messages(
                side, stamp, sensors.photograph(solids, vehicle @ mount), sensors.INTRINSICS
            )
        return [*messages, _radar_objects(labels, meta, np.random.default_rng([self._seed, index, 1]))]


def _radar_objects(labels: Objects, meta: LabelMeta, rng: np.random.Generator) -> Message:
    is_hidden = [entry.points == 0 for entry in meta.objects]
    found = radar.detect(Header(meta.stamp, standard_rig.RADAR_FRAME), labels, is_hidden, rng)
    return standard_rig.boxes_message(found, standard_rig.RADAR_TOPIC)


def _mounts(stamp: int) -> Message:
    links = [(standard_rig.BASE_FRAME, standard_rig.LIDAR_FRAME, sensors.LIDAR_MOUNT)]
    for side, mount in sensors.CAMERA_MOUNTS.items():
        links.append((standard_rig.BASE_FRAME, standard_rig.camera_frame(side), mount @ BODY_FROM_OPTICAL))
    links.append((standard_rig.BASE_FRAME, standard_rig.RADAR_FRAME, radar.MOUNT))
    return standard_rig.tf_message(stamp, links, static=True)


def _labels(
    index: int, stamp: int, vehicle: Transform, actors: Sequence[Actor], point_counts: Sequence[int]
) -> tuple[Objects, LabelMeta]:
    """All round the vehicle and in its frame, hidden objects included: they have no points."""
    from_map = vehicle.inverse()
    rows, names, metas = [], [], []
    for actor, count in zip(actors, point_counts, strict=True):
        x, y, bottom = actor.position(index / FRAME_RATE)
        if abs(x - vehicle.translation[0]) < LABEL_RANGE:
            rows.append((x, y, bottom + actor.prop.size[2] / 2, *actor.prop.size, actor.yaw))
            names.append(actor.name)
            velocity = (from_map.rotation[:, 0] * actor.speed).tolist()
            metas.append(ObjectMeta(id=actor.id, points=count, velocity=velocity))
    boxes = Boxes.upright(rows).transformed(from_map)
    labels = Objects.labels(Header(stamp, standard_rig.BASE_FRAME), boxes, names, [meta.id for meta in metas])
    return labels, LabelMeta(stamp=stamp, source_frame=str(index), objects=metas)
