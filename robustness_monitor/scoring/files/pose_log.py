"""The poses in one topic's messages, kept as plain numbers."""

import math
from array import array
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from corruption_injector.durations import SECOND
from corruption_injector.errors import InputError, suggest
from corruption_injector.geometry.geodesy import earth_centred
from corruption_injector.geometry.transform import Floats
from corruption_injector.messages import cdr, motion, types
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.message import Message

from ..pose_pairs import Stamps, TimedPoses
from ..trajectory import Trajectory

_LONGEST_LINK_PERIOD = 10 * SECOND

FramePair = tuple[str, str]  # parent and child


class _Track:
    """Stamped rows: x, y, z, qx, qy, qz, qw, or a fix's latitude, longitude, altitude and status."""

    def __init__(self) -> None:
        self.stamps, self.numbers, self.is_static = array("q"), array("d"), False

    def add(self, stamp: int, *numbers: float) -> None:
        self.stamps.append(stamp)
        self.numbers.extend(numbers)

    def rows(self, since: float = -math.inf) -> tuple[Stamps, Floats]:
        stamps = np.frombuffer(self.stamps, np.int64)
        is_kept = stamps >= since
        return stamps[is_kept], np.frombuffer(self.numbers).reshape(len(stamps), -1)[is_kept]

    def trajectory(self, edge: FramePair, since: float = -math.inf) -> Trajectory:
        stamps, table = self.rows(since)
        return Trajectory(stamps, *poses_of(table), frame=edge[1], world=edge[0])


class PoseLog:
    """The collector of one trajectory. tf needs `edge`, and may come with its static topic."""

    def __init__(self, edge: FramePair | None = None) -> None:
        self._edge = edge and (edge[0].lstrip("/"), edge[1].lstrip("/"))
        self._tracks: defaultdict[FramePair, _Track] = defaultdict(_Track)
        self._first: Message | None = None
        self._path: Message | None = None
        self._chain: list[FramePair] = []  # from the child up, once all its edges have been heard

    def __len__(self) -> int:
        return sum(len(each.stamps) for each in self._tracks.values())

    def add(self, message: Message, after: float = -math.inf) -> int | None:
        """Take a message, and return the stamp of the trajectory's pose in it. One not `after` is left out."""
        if self._first is None:
            _check_type(message, self._edge)
            self._first = message
        if message.msgtype == motion.PATH:
            self._path = message
            return message.stamp
        wire = _decoded(message)
        if message.msgtype == motion.FIX:
            header = Header.from_wire(wire.header)
            track = next(iter(self._tracks.values()), None) or self._tracks["", header.frame_id.lstrip("/")]
            if header.stamp > after or not track.stamps:
                track.add(header.stamp, wire.latitude, wire.longitude, wire.altitude, wire.status.status)
            return header.stamp
        stamps = [
            self._add_pose(each, message, after)
            for each in (wire.transforms if message.stream.is_tf else [wire])
        ]
        return max((each for each in stamps if each is not None), default=None)

    def forget_moving(self) -> None:
        """Start again. Static transforms stay, since they are sent once."""
        self._path, self._chain = None, []
        for edge in [edge for edge, track in self._tracks.items() if not track.is_static]:
            del self._tracks[edge]

    def trajectory(self, since: float = -math.inf) -> Trajectory:
        """Return the poses that are stamped `since` or later."""
        if self._path:
            return _from_path(_decoded(self._path)).between(since, math.inf)
        if self._first is None or not (self._tracks or self._first.stream.is_tf):
            return no_poses()
        if self._first.msgtype == motion.FIX:
            ((edge, track),) = self._tracks.items()
            return _from_fixes(*track.rows(since), edge[1])
        if self._edge:
            return self._along_tf(self._edge, since)
        if len(self._tracks) == 1 and not self._first.stream.is_tf:
            ((edge, track),) = self._tracks.items()
            return track.trajectory(edge, since)
        if not all(child for _, child in self._tracks):
            worlds = ", ".join(parent for parent, _ in self._tracks)
            raise InputError(f"{self._topic} has poses in several frames: {worlds}.")
        moving = sorted(edge for edge, track in self._tracks.items() if not track.is_static)
        names = ", ".join(f"{self._topic}@{parent}:{child}" for parent, child in moving)
        raise InputError(f"Name the edge of {self._topic} to follow. These move: {names or 'none'}.")

    @property
    def _topic(self) -> str:
        assert self._first
        topic = self._first.topic
        return topic.removesuffix("_static") if self._first.stream.is_static_tf else topic

    def _add_pose(self, wire: Any, message: Message, after: float) -> int | None:
        edge, stamp, numbers = _pose(wire)
        if self._chain and all(edge[1] != child for _, child in self._chain):
            return None
        if is_new := edge not in self._tracks:
            self._tracks[edge].is_static = message.stream.is_static_tf
            self._chain = self._links(self._edge) if self._edge else []
        lowest = next((each for each in self._chain if not self._tracks[each].is_static), None)
        is_own = edge == lowest or not self._edge
        if is_new or stamp > after or not is_own:
            self._tracks[edge].add(stamp, *numbers)
        return stamp if is_own else None

    def _links(self, edge: FramePair) -> list[FramePair]:
        """Return the edges from a child up to a parent, or none unless there is just one way."""
        if edge in self._tracks:
            return [edge]
        links: list[FramePair] = []
        top = edge[1]
        while top != edge[0]:
            above = [each for each in self._tracks if each[1] == top and each not in links]
            if len(above) != 1:
                return []
            links, top = [*links, above[0]], above[0][0]
        return links

    def _along_tf(self, edge: FramePair, since: float) -> Trajectory:
        """Down a chain such as map, odom, base_link, at the stamps of its lowest edge that moves."""
        if not self._chain:
            hint = suggest(":".join(edge), map(":".join, self._tracks))
            raise InputError(f"{self._topic} has no one way down from '{edge[0]}' to '{edge[1]}'. {hint}")
        moving = [each for each in self._chain if not self._tracks[each].is_static]
        if not moving:
            raise InputError(f"'{edge[1]}' is fixed to '{edge[0]}', so it has no trajectory there.")
        if self._chain == [edge]:
            return self._tracks[edge].trajectory(edge, since)
        stamps = np.unique(self._tracks[moving[0]].rows(since)[0])
        poses = np.tile(np.eye(4), (len(stamps), 1, 1))
        for link in self._chain:
            track = self._tracks[link]
            own = track.trajectory(link, -math.inf if track.is_static else since - _LONGEST_LINK_PERIOD)
            poses = _link_at(own, stamps, is_static=track.is_static) @ poses
        return Trajectory(stamps, poses, frame=edge[1], world=edge[0])


def no_poses() -> Trajectory:
    return Trajectory(np.empty(0, np.int64), *poses_of(np.empty((0, 7))))


def poses_of(table: Floats) -> tuple[Floats, bool]:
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


def _check_type(message: Message, edge: FramePair | None) -> None:
    if message.msgtype not in motion.TRAJECTORY_TYPES:
        names = ", ".join(name.rpartition("/")[2] for name in motion.TRAJECTORY_TYPES)
        raise InputError(f"{message.topic} is {message.msgtype}, which holds no poses. These do: {names}.")
    if edge and message.msgtype not in (types.TF_MESSAGE, motion.TRANSFORM, motion.ODOMETRY):
        raise InputError(f"{message.topic} is {message.msgtype}, which has no tf edges. Name the topic alone.")


def _decoded(message: Message) -> Any:
    with message.naming_errors():
        return cdr.deserialize(message.data, message.msgtype)


def _pose(wire: Any) -> tuple[FramePair, int, tuple[float, ...]]:
    if wire.__msgtype__ == motion.TRANSFORM:
        place, turn = wire.transform.translation, wire.transform.rotation
    else:
        pose = wire.pose if wire.__msgtype__ == motion.BARE_POSE else wire.pose.pose
        place, turn = pose.position, pose.orientation
    header = Header.from_wire(wire.header)
    edge = header.frame_id.lstrip("/"), getattr(wire, "child_frame_id", "").lstrip("/")
    return edge, header.stamp, (place.x, place.y, place.z, turn.x, turn.y, turn.z, turn.w)


def _from_path(wire: Any) -> Trajectory:
    """Some publishers give every pose the Path's own stamp, or none."""
    if not wire.poses:
        return no_poses()
    edges, stamps, rows = zip(*map(_pose, wire.poses), strict=True)
    found = Trajectory(np.array(stamps, np.int64), *poses_of(np.array(rows)))
    found = replace(found, stamps=None) if len(stamps) > 1 and len(set(stamps)) == 1 else found
    return replace(found, world=wire.header.frame_id.lstrip("/") or edges[0][0])


def _link_at(link: Trajectory, stamps: Any, *, is_static: bool) -> Floats:
    """NaN where the edge is not published, as when a localiser has stopped and the odometry goes on."""
    assert link.stamps is not None
    if link.positions_only or not link.is_usable.any():
        return np.full((4, 4), np.nan)
    timed = TimedPoses.sorting(link.stamps[link.is_usable], link.poses[link.is_usable])
    if is_static:
        return np.asarray(timed.poses[-1])
    return np.where(timed.brackets(stamps, 3 * timed.period)[:, None, None], timed.at(stamps), np.nan)


def _from_fixes(stamps: Stamps, table: Floats, frame: str) -> Trajectory:
    """East, north and up from the first fix. Some drivers send zeros, and no status, until they have one."""
    places = table[:, :3]
    is_fix = (table[:, 3] != motion.NO_FIX) & places[:, :2].any(axis=1)
    is_fix &= (np.abs(places[:, :2]) <= (90, 360)).all(axis=1)
    has_height = np.isfinite(places[:, 2])
    if has_heights := bool(2 * (is_fix & has_height).sum() >= is_fix.sum()):
        is_fix &= has_height
    else:
        places[:, 2] = 0
    poses = np.full((len(stamps), 4, 4), np.nan)
    if not is_fix.any():
        return Trajectory(stamps, poses, positions_only=True, frame=frame)
    on_earth, earth_from_world = earth_centred(places[is_fix]), np.eye(4)
    latitude, longitude, _ = places[is_fix][0]
    axes = Rotation.from_euler("xz", [90 - latitude, 90 + longitude], degrees=True).as_matrix()
    earth_from_world[:3] = np.column_stack([axes, on_earth[0]])
    poses[is_fix] = np.eye(4)
    poses[is_fix, :3, 3] = (on_earth - on_earth[0]) @ axes
    return Trajectory(stamps, poses, True, frame, earth_from_world=earth_from_world, has_heights=has_heights)
