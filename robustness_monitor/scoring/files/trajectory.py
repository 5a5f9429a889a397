"""Trajectories from TUM and KITTI pose files, and from messages."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from corruption_injector.errors import InputError, suggest
from corruption_injector.files import read_text
from corruption_injector.geometry.transform import Floats
from corruption_injector.messages import cdr, types
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.message import Message
from corruption_injector.messages.topic_names import absolute_topic

from ..pose_pairs import TimedPoses
from ..trajectory import Trajectory
from .pose_text import TUM_COLUMNS, pose_numbers, pose_rows, pose_stamps

ODOMETRY = "nav_msgs/msg/Odometry"
POSE = "geometry_msgs/msg/PoseStamped"
POSE_WITH_COVARIANCE = "geometry_msgs/msg/PoseWithCovarianceStamped"
TRANSFORM = "geometry_msgs/msg/TransformStamped"
PATH = "nav_msgs/msg/Path"
FIX = "sensor_msgs/msg/NavSatFix"
POSE_TYPES = (ODOMETRY, POSE, POSE_WITH_COVARIANCE, TRANSFORM, PATH, FIX, types.TF_MESSAGE)

_EQUATOR_RADIUS, _FLATTENING = 6_378_137.0, 1 / 298.257223563  # WGS 84
_NO_FIX = -1

FramePair = tuple[str, str]  # parent and child


class _Sample(NamedTuple):
    edge: FramePair
    stamp: int
    numbers: tuple[float, ...]  # x, y, z, qx, qy, qz, qw
    is_static: bool = False


def split_source(source: str) -> tuple[str, FramePair | None]:
    """Return the topic and the tf edge of a name such as /tf@odom:base_link. A plain topic has no edge."""
    topic, at, edge = (part.strip() for part in source.partition("@"))
    frames = [frame.strip().lstrip("/") for frame in edge.split(":")]
    if not topic or (at and (len(frames) != 2 or not all(frames) or frames[0] == frames[1])):
        raise InputError(f"'{source}' should be a topic, or a tf edge such as /tf@odom:base_link.")
    return absolute_topic(topic), (frames[0], frames[1]) if at else None


def read_trajectory(path: Path) -> Trajectory:
    """Return the poses of a TUM or a KITTI file, which the number of columns tells apart."""
    if not (rows := pose_rows(path)):
        if any(line.strip()[:1] not in ("", "#") for line in read_text(path, "trajectory file").split("\n")):
            raise InputError(f"'{path}' has no row of numbers. Name a TUM or KITTI pose file, or a bag.")
        return _from_samples([])
    table = pose_numbers(rows)
    if table.shape[1] == TUM_COLUMNS:
        return Trajectory(pose_stamps(rows), *_poses(table[:, 1:]))
    poses = np.tile(np.eye(4), (len(rows), 1, 1))
    poses[:, :3] = table.reshape(-1, 3, 4)
    poses[~(np.isfinite(table).all(axis=1) & table.any(axis=1))] = np.nan
    turns = np.where(np.isnan(poses), np.eye(4), poses)[:, :3, :3].clip(-2, 2)
    is_bent = (np.abs(turns @ turns.transpose(0, 2, 1) - np.eye(3)) > 0.02).any(axis=(1, 2))
    if (is_bad := is_bent | (np.linalg.det(turns) < 0)).any():
        raise rows[is_bad.argmax()].error("these are not the top three rows of a pose: it has no rotation.")
    return Trajectory(None, poses)


def trajectory_of(messages: Iterable[Message], edge: FramePair | None = None) -> Trajectory:
    """Return the poses in one topic's messages. tf needs `edge`, and may come with its static topic."""
    remaining = iter(messages)
    if (first := next(remaining, None)) is None:
        return _from_samples([])
    if first.msgtype not in POSE_TYPES:
        names = ", ".join(name.rpartition("/")[2] for name in POSE_TYPES)
        raise InputError(f"{first.topic} is {first.msgtype}, which holds no poses. These do: {names}.")
    if edge and first.msgtype not in (types.TF_MESSAGE, TRANSFORM, ODOMETRY):
        raise InputError(f"{first.topic} is {first.msgtype}, which has no tf edges. Name the topic alone.")
    everything = chain([first], remaining)
    if first.msgtype == FIX:
        return _from_fixes([_decoded(message) for message in everything])
    if first.msgtype == PATH:
        return _from_path(_decoded(max(enumerate(everything))[1]))
    by_edge = defaultdict(list)
    for sample in chain.from_iterable(map(_samples, everything)):
        by_edge[sample.edge].append(sample)
    if edge is None and len(by_edge) == 1 and not first.stream.is_tf:
        return _from_samples(*by_edge.values())
    topic = first.topic.removesuffix("_static") if first.stream.is_static_tf else first.topic
    moving = sorted(each for each, samples in by_edge.items() if not samples[0].is_static)
    names = ", ".join(f"{topic}@{parent}:{child}" for parent, child in moving)
    if edge is None and not all(child for _, child in by_edge):
        raise InputError(f"{first.topic} has poses in several frames: {', '.join(p for p, _ in by_edge)}.")
    if edge is None:
        raise InputError(f"Name the edge of {topic} to follow. These move: {names or 'none'}.")
    return _along_tf(by_edge, (edge[0].lstrip("/"), edge[1].lstrip("/")), topic)


def _decoded(message: Message) -> Any:
    with message.naming_errors():
        return cdr.deserialize(message.data, message.msgtype)


def _samples(message: Message) -> Iterator[_Sample]:
    wire = _decoded(message)
    for each in wire.transforms if message.stream.is_tf else [wire]:
        yield _sample(each)._replace(is_static=message.stream.is_static_tf)


def _sample(wire: Any) -> _Sample:
    if wire.__msgtype__ == TRANSFORM:
        place, turn = wire.transform.translation, wire.transform.rotation
    else:
        pose = wire.pose if wire.__msgtype__ == POSE else wire.pose.pose
        place, turn = pose.position, pose.orientation
    header = Header.from_wire(wire.header)
    edge = header.frame_id.lstrip("/"), getattr(wire, "child_frame_id", "").lstrip("/")
    return _Sample(edge, header.stamp, (place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w))


def _from_samples(samples: Sequence[_Sample]) -> Trajectory:
    world, frame = samples[0].edge if samples else ("", "")
    poses, positions_only = _poses(np.array([each.numbers for each in samples]).reshape(-1, 7))
    return Trajectory(np.array([each.stamp for each in samples], np.int64), poses, positions_only, frame, world)


def _poses(table: Floats) -> tuple[Floats, bool]:
    """From positions and quaternions, and whether all of those are zero or NaN. Else such a pose is lost."""
    largest = np.abs(table[:, 3:]).max(axis=1)
    is_turn = np.isfinite(largest) & (largest > 0)
    poses = np.tile(np.eye(4), (len(table), 1, 1))
    poses[:, :3, 3] = table[:, :3]
    if is_turn.any():
        poses[is_turn, :3, :3] = Rotation.from_quat(table[is_turn, 3:] / largest[is_turn, None]).as_matrix()
        poses[~is_turn] = np.nan
    poses[~np.isfinite(table[:, :3]).all(axis=1)] = np.nan
    return poses, not is_turn.any()


def _from_path(wire: Any) -> Trajectory:
    """Some publishers give every pose the Path's own stamp, or none."""
    found = _from_samples([_sample(each) for each in wire.poses])
    assert found.stamps is not None
    stamps = None if len(found) > 1 and not np.ptp(found.stamps) else found.stamps
    world = wire.header.frame_id.lstrip("/") or found.world
    return Trajectory(stamps, found.poses, found.positions_only, world=world)


def _along_tf(by_edge: dict[FramePair, list[_Sample]], edge: FramePair, topic: str) -> Trajectory:
    """Down a chain such as map, odom, base_link, at the stamps of its lowest edge that moves."""
    if edge in by_edge and not by_edge[edge][0].is_static:
        return _from_samples(by_edge[edge])
    links: list[FramePair] = []
    top = edge[1]
    while top != edge[0]:
        above = [each for each in by_edge if each[1] == top and each not in links]
        if len(above) != 1:
            hint = suggest(":".join(edge), map(":".join, by_edge))
            raise InputError(f"{topic} has no one way down from '{edge[0]}' to '{edge[1]}'. {hint}")
        links, top = [*links, above[0]], above[0][0]
    moving = [each for each in links if not by_edge[each][0].is_static]
    if not moving:
        raise InputError(f"'{edge[1]}' is fixed to '{edge[0]}', so it has no trajectory there.")
    stamps = np.unique([each.stamp for each in by_edge[moving[0]]])
    poses = np.tile(np.eye(4), (len(stamps), 1, 1))
    for link in links:
        poses = _link_at(_from_samples(by_edge[link]), stamps, is_static=link not in moving) @ poses
    return Trajectory(stamps, poses, frame=edge[1], world=edge[0])


def _link_at(link: Trajectory, stamps: Any, *, is_static: bool) -> Floats:
    """NaN where the edge is not published, as when a localiser has stopped and the odometry goes on."""
    assert link.stamps is not None
    if link.positions_only or not link.is_usable.any():
        return np.full((4, 4), np.nan)
    timed = TimedPoses.sorting(link.stamps[link.is_usable], link.poses[link.is_usable])
    if is_static:
        return np.asarray(timed.poses[-1])
    return np.where(timed.brackets(stamps, 3 * timed.period)[:, None, None], timed.at(stamps), np.nan)


def _from_fixes(wires: Sequence[Any]) -> Trajectory:
    """East, north and up from the first fix. Some drivers send zeros, and no status, until they have one."""
    stamps = np.array([Header.from_wire(each.header).stamp for each in wires], np.int64)
    places = np.array([(each.latitude, each.longitude, each.altitude) for each in wires])
    is_fix = np.array([each.status.status != _NO_FIX for each in wires]) & places[:, :2].any(axis=1)
    is_fix &= (np.abs(places[:, :2]) <= (90, 360)).all(axis=1)
    has_height = np.isfinite(places[:, 2])
    if has_heights := bool(2 * (is_fix & has_height).sum() >= is_fix.sum()):
        is_fix &= has_height
    else:
        places[:, 2] = 0
    poses, frame = np.full((len(wires), 4, 4), np.nan), wires[0].header.frame_id.lstrip("/")
    if not is_fix.any():
        return Trajectory(stamps, poses, positions_only=True, frame=frame)
    on_earth, earth_from_world = _on_earth(places[is_fix]), np.eye(4)
    latitude, longitude, _ = places[is_fix][0]
    axes = Rotation.from_euler("xz", [90 - latitude, 90 + longitude], degrees=True).as_matrix()
    earth_from_world[:3] = np.column_stack([axes, on_earth[0]])
    poses[is_fix] = np.eye(4)
    poses[is_fix, :3, 3] = (on_earth - on_earth[0]) @ axes
    return Trajectory(stamps, poses, True, frame, earth_from_world=earth_from_world, has_heights=has_heights)


def _on_earth(places: Floats) -> Floats:
    """From latitude, longitude and altitude to ECEF."""
    (latitude, longitude), altitude = np.radians(places[:, :2]).T, places[:, 2]
    squashing = (1 - _FLATTENING) ** 2
    to_axis = _EQUATOR_RADIUS / np.sqrt(np.cos(latitude) ** 2 + squashing * np.sin(latitude) ** 2)
    outwards, upwards = (to_axis + altitude) * np.cos(latitude), (squashing * to_axis + altitude)
    return np.column_stack(
        [outwards * np.cos(longitude), outwards * np.sin(longitude), upwards * np.sin(latitude)]
    )
