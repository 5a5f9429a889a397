"""The synthetic drive's messages."""

from collections.abc import Collection, Sequence

import numpy as np

from ..counting import counted
from ..datasets import standard_rig
from ..durations import SECOND
from ..errors import InputError
from ..geometry.boxes import Boxes
from ..geometry.pinhole import BODY_FROM_OPTICAL
from ..geometry.transform import Transform
from ..messages.cdr import Header
from ..messages.label_meta import LabelMeta, ObjectMeta
from ..messages.message import Message
from ..messages.objects import Objects
from . import radar, sensors
from .motion_sensors import MotionSensor, SyntheticGnss, SyntheticImu, SyntheticTruth, SyntheticWheels
from .street import Actor, Street, ego_pose

FRAME_RATE = 10
START = 1_700_000_000 * SECOND
LABEL_RANGE = 80.0
PERCEPTION = ("lidar", "camera", "radar")
_MOTION_SENSORS: dict[str, type[MotionSensor]] = {
    "imu": SyntheticImu,
    "gnss": SyntheticGnss,
    "wheels": SyntheticWheels,
}
NAVIGATION = tuple(_MOTION_SENSORS)
ALL_SENSORS = (*PERCEPTION, *NAVIGATION)


class SyntheticDrive:
    """A simulated drive along a generated street, as a source of messages.

    Only the sensors in `fitted` are simulated, and each gives the same bytes whichever others there are. The
    labels come with any of `PERCEPTION`, and the true pose with any of `NAVIGATION`.
    """

    name, notes = "synthetic", ()

    def __init__(self, seed: int, seconds: float, fitted: Collection[str] = PERCEPTION) -> None:
        if unknown := [name for name in fitted if name not in ALL_SENSORS]:
            raise InputError(f"The synthetic drive has no '{unknown[0]}'. It has {', '.join(ALL_SENSORS)}.")
        self._seed, self._fitted = seed, fitted
        self._length = max(1, round(seconds * FRAME_RATE))
        self._street = Street(seed, seconds) if any(name in fitted for name in PERCEPTION) else None
        kinds = [kind for name, kind in _MOTION_SENSORS.items() if name in fitted]
        if kinds:
            kinds.insert(0, SyntheticTruth)
        self._motion_sensors = [kind(seed, _readings_by(self._length - 1, kind.rate)) for kind in kinds]

    def __len__(self) -> int:
        return self._length

    def describe(self) -> str:
        return f"synthetic drive {self._seed}, {counted(len(self), 'frames')}"

    def frame(self, index: int) -> list[Message]:
        """Return what is captured at this frame, and the motion sensors' readings since the one before."""
        stamp = START + index * SECOND // FRAME_RATE
        x, y, yaw = ego_pose(index / FRAME_RATE)
        vehicle = Transform.from_yaw(yaw, (x, y, 0))
        messages = self._mounts(stamp) if index == 0 else []
        messages.append(
            standard_rig.tf_message(stamp, [(standard_rig.MAP_FRAME, standard_rig.BASE_FRAME, vehicle)])
        )
        if self._street:
            messages += self._perceived(self._street, index, stamp, vehicle)
        for sensor in self._motion_sensors:
            for number in range(_readings_by(index - 1, sensor.rate), _readings_by(index, sensor.rate)):
                time = START + number * SECOND // sensor.rate
                messages.append(standard_rig.wire_message(sensor.topic, time, sensor.reading(number, time)))
        return messages

    def _perceived(self, street: Street, index: int, stamp: int, vehicle: Transform) -> list[Message]:
        seconds, x = index / FRAME_RATE, float(vehicle.translation[0])
        actors = street.actors_near(x, seconds)
        groups = [*(actor.solids(seconds) for actor in actors), street.scenery_near(x)]
        solids = np.concatenate(groups)

        # Even without a LiDAR, the scan tells which objects are hidden.
        points, sources = sensors.scan(
            solids, vehicle @ sensors.LIDAR_MOUNT, np.random.default_rng([self._seed, index])
        )
        owners = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
        point_counts = np.bincount(owners[sources], minlength=len(groups))[:-1].tolist()

        labels, meta = _labels(index, stamp, vehicle, actors, point_counts)
        messages = standard_rig.label_messages(labels, meta)
        if "lidar" in self._fitted:
            messages.append(standard_rig.cloud_message(stamp, points))
        if "camera" in self._fitted:
            for side, mount in sensors.CAMERA_MOUNTS.items():
                messages += standard_rig.camera_messages(
                    side, stamp, sensors.photograph(solids, vehicle @ mount), sensors.INTRINSICS
                )
        if "radar" in self._fitted:
            messages.append(_radar_objects(labels, meta, np.random.default_rng([self._seed, index, 1])))
        return messages

    def _mounts(self, stamp: int) -> list[Message]:
        """Return one message for the perception sensors and one for the motion sensors, as from two drivers."""
        frames = {
            "lidar": [(standard_rig.LIDAR_FRAME, sensors.LIDAR_MOUNT)],
            "camera": [
                (standard_rig.camera_frame(side), mount @ BODY_FROM_OPTICAL)
                for side, mount in sensors.CAMERA_MOUNTS.items()
            ],
            "radar": [(standard_rig.RADAR_FRAME, radar.MOUNT)],
        }
        groups = (
            [mount for name in PERCEPTION if name in self._fitted for mount in frames[name]],
            [sensor.mount for sensor in self._motion_sensors if sensor.mount],
        )
        return [
            standard_rig.tf_message(
                stamp, [(standard_rig.BASE_FRAME, frame, at) for frame, at in group], static=True
            )
            for group in groups
            if group
        ]


def _readings_by(frame: int, rate: int) -> int:
    """Return how many readings a sensor has made up to and at this frame."""
    return max(0, frame * rate // FRAME_RATE + 1)


def _radar_objects(labels: Objects, meta: LabelMeta, rng: np.random.Generator) -> Message:
    is_hidden = [entry.points == 0 for entry in meta.objects]
    found = radar.detect(Header(meta.stamp, standard_rig.RADAR_FRAME), labels, is_hidden, rng)
    return standard_rig.boxes_message(found, standard_rig.RADAR_TOPIC)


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
