"""Places one sensor: its frame, its level frame and its height, from the rig file, tf and its data."""

import math
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ..errors import InputError, suggest
from ..geometry.ground import SAMPLES, ground_below
from ..geometry.tf_tree import NoTransformError, TfTree
from ..geometry.transform import IDENTITY, Floats, Transform
from ..messages.cdr import Header
from ..messages.codecs import content_of, decode
from ..messages.conventions import Conventions
from ..messages.laser_scan import LaserScan
from ..messages.message import Message
from ..messages.picture import Picture
from ..messages.points import PlanarPoints, Points
from .attitude import Attitude, X, Z
from .frames import body_frame, ground_frame, is_named_body, is_named_optical, is_world, looks_along_z
from .hanging import WorldTilt, world_above
from .locating import Location, locate
from .origin import BeamRuns
from .origin_search import OriginSearch
from .rig_file import SensorEntry
from .sensor import Fact, Kind, Sensor, UnknownFactError, rig_file_advice

STATED = "the rig file"


@dataclass
class Placement:
    """What one message and the shape of the tf tree say of where a sensor is, until that shape changes."""

    sample: Message
    kind: Kind
    entry: SensorEntry
    tree: TfTree
    base_frame: str | None
    sensor_frames: Collection[str]  # of the other sensors of this kind
    camera_frames: Collection[str]
    search: OriginSearch

    def __post_init__(self) -> None:
        self._header = Header(self.sample.stamp or 0, (self.sample.frame_id or "").lstrip("/"))
        self._content = content_of(self.sample.stream)
        self._height: Fact | None = None if self.entry.height is None else Fact(self.entry.height, STATED)
        self._spins_about_z: bool | None = None
        self._location: Location | str | None = None  # a text says why it is not known

    def place(self, sensor: Sensor, message: Message, stamp: int, slack: float) -> Sensor:
        """Return a message's sensor as placed at `stamp`. Raises NoTransformError until tf reaches that."""
        location = self.location
        to_message = self._lookup(self._header.frame_id, location.frame, stamp, slack)
        # An old attitude is good enough once waiting is over. An old position is not.
        robots = self._attitude(message, stamp, math.inf if slack else 0)
        attitude = robots if self.entry.forward else self._facing_its_view(robots)
        mount = _transform(attitude.rotation, location.offset)
        own = _transform(np.eye(3), location.offset) if self._has_frames_axes(attitude) else mount
        unknown = dict(sensor.unknown)
        if not (location.is_lasting or location.has_frames_axes or self.entry.forward):
            advice = f"record its tf, or {rig_file_advice(sensor.topic, 'forward: x')}"
            unknown["forward"] = f"the cloud is in '{location.frame}', and nothing shows its heading ({advice})"
        level = to_message @ mount
        why = {"frame": location.why, "up": attitude.why_up, "forward": attitude.why_forward}
        if self._height is None and self._content in (Points, PlanarPoints):
            self._height = self._measure_height(message if self._tilt else self.sample, mount, stamp)
        height = self._height or Fact(None, "")
        return replace(
            sensor,
            frame=location.frame,
            pose=to_message @ own,
            level=level,
            mount=mount,
            ahead=mount if attitude is robots else _transform(robots.rotation, location.offset),
            height=height.value,
            why={**sensor.why, **why, "height": height.why},
            unknown=unknown,
        )

    @property
    def is_telling(self) -> bool:
        """Whether what the sample shows also holds for later messages."""
        return self.location.is_lasting and (self._content is not Points or len(self._points) > 0)

    @property
    def is_fixed(self) -> bool:
        """Whether `place` gives the same for every stamp."""
        frame = self.location.frame
        is_stated = self.entry.up is not None and self.entry.forward is not None
        is_mount_fixed = is_stated or self.tree.is_rigid(frame, self._body)
        if self._tilt and not self._tilt.is_fixed:
            return False
        return self.is_telling and is_mount_fixed and self.tree.is_rigid(frame, self._header.frame_id)

    @property
    def location(self) -> Location:
        if self._location is None:
            try:
                self._location = self._locate()
            except UnknownFactError as error:
                self._location = str(error)
        if isinstance(self._location, str):
            raise UnknownFactError(self._location)
        return self._location

    def _locate(self) -> Location:
        entry, frame = self.entry, self._header.frame_id
        if entry.frame and entry.frame != frame and entry.frame not in self.tree.frames:
            hint = suggest(entry.frame, self.tree.frames).rstrip(".")
            raise UnknownFactError(f"the rig file gives it the frame '{entry.frame}', which tf lacks. {hint}")
        if entry.frame or entry.origin:
            has_axes = bool(entry.frame) or not any(entry.origin or ())
            return Location(entry.frame or frame, STATED, entry.origin or (0, 0, 0), has_axes)
        if self._content is not Points or self.kind not in (Kind.LIDAR, Kind.DEPTH, Kind.SEMANTIC, Kind.RADAR):
            return Location(frame, "its messages' frame")
        find = partial(self.search.find, self.sample.data)
        return locate(
            self.sample.topic, self._header, lambda: self._points, self.tree, self.sensor_frames, find
        )

    @cached_property
    def is_optical(self) -> bool:
        """Whether the sensor looks along its frame's z."""
        frame = self.location.frame
        if self.entry.optical is not None:
            return self.entry.optical
        if is_named_optical(frame):
            return True
        if self._content is Picture:
            return not self._is_upright_on_robot(frame)
        return self.kind is Kind.DEPTH and self.location.has_frames_axes and looks_along_z(self._own_xyz)

    @cached_property
    def _body(self) -> str:
        frame = self.location.frame
        return frame if is_world(self.tree, frame) else body_frame(self.tree, frame, self.base_frame)

    @cached_property
    def _tilt(self) -> WorldTilt | None:
        """For a sensor that is on no robot's body."""
        frame, body = self.location.frame, self._body
        is_sensor = body == frame and self._content is Points and self.location.has_frames_axes
        if self.entry.up or not (world := world_above(self.tree, body, self.base_frame, is_sensor=is_sensor)):
            return None
        return WorldTilt(world, self.tree, frame, self._on_body(self._header.stamp, math.inf))

    @cached_property
    def _points(self) -> Points:
        return self._points_of(self.sample)

    def _points_of(self, message: Message) -> Points:
        with suppress(InputError):  # whoever uses the message will report the damage
            return decode(message, Conventions(no_return=self.entry.no_return)).content
        return Points.returns_among(np.zeros((0, 3), np.float32), None)

    @cached_property
    def _own_xyz(self) -> Floats:
        return self._xyz_of(self.sample)

    def _xyz_of(self, message: Message) -> Floats:
        """A sample of the returns, in the sensor's frame."""
        if self._content is not Points:
            return np.zeros((0, 3))
        points = self._points if message is self.sample else self._points_of(message)
        to_own = self._lookup(self.location.frame, self._header.frame_id, message.stamp or 0, math.inf)
        return to_own.apply(points.xyz[:: len(points) // SAMPLES + 1]) - self.location.offset

    def _attitude(self, message: Message, stamp: int, slack: float) -> Attitude:
        entry = self.entry
        if self._tilt and self.tree.is_rigid(self.location.frame, self._body):
            attitude = self._tilt.at(stamp, partial(self._xyz_of, message))
        else:
            attitude = self._on_body(stamp, slack)
        if entry.up:
            attitude = attitude._replace(up=np.array(entry.up), why_up=STATED)
        if entry.forward:
            return attitude._replace(forward=np.array(entry.forward), why_forward=STATED)
        return attitude

    def _on_body(self, stamp: int, slack: float) -> Attitude:
        entry, frame, body = self.entry, self.location.frame, self._body
        attitude = Attitude.of_axes(self.is_optical)
        if body != frame and not (entry.up and entry.forward):
            is_body_optical = not is_named_body(body) and (is_named_optical(body) or body in self.camera_frames)
            turn = self.tree.lookup(frame, body, stamp, slack).rotation
            attitude = Attitude.of_axes(is_body_optical).turned(turn, f"tf, from {body}")
        elif is_named_body(frame) or is_world(self.tree, frame):
            attitude = attitude._replace(why_up=f"the z of {frame}", why_forward=f"the x of {frame}")
        return attitude

    def _facing_its_view(self, attitude: Attitude) -> Attitude:
        if self.is_optical or self._content is Picture:
            return attitude.facing(Z if self.is_optical else X, "the camera's axis")
        if attitude.forward[0] < 0.5 and (middle := self._middle_of_view(attitude.forward)) is not None:
            return attitude.facing(middle, "the middle of its view, which leaves out the robot's front")
        return attitude

    def _middle_of_view(self, front: Floats) -> Floats | None:
        """For a sensor that cannot see the robot's front. None for one that can."""
        if self._content is PlanarPoints:
            with suppress(InputError):
                beams = LaserScan(self.sample.data).directions
                return beams[len(beams) // 2] if len(beams) and (beams @ front).max() < 0.98 else None
        if self._content is not Points or len(xyz := self._own_xyz) < 100:
            return None
        is_ahead = xyz @ front > 0.9 * np.linalg.norm(xyz, axis=1)
        return X if (xyz[:, 0] > 0).mean() > 0.99 and not is_ahead.any() else None

    def _has_frames_axes(self, attitude: Attitude) -> bool:
        """A cloud that was turned into a tilted frame still has its rings about the level axis."""
        if not self.location.has_frames_axes or (self._content is Points and self.is_optical):
            return False
        if self._spins_about_z is None:
            self._spins_about_z = True
            if self._content is Points and self.kind is Kind.LIDAR and abs(attitude.up[2]) < 0.999:
                pose = self._lookup(self._header.frame_id, self.location.frame, self._header.stamp, math.inf)
                runs, origin = BeamRuns.of(self._points), pose.apply(np.array(self.location.offset))
                own, level = pose.rotation @ Z, pose.rotation @ attitude.up
                self._spins_about_z = runs.spin_about(origin, own, rather_than=level)
        return self._spins_about_z

    def _is_upright_on_robot(self, frame: str) -> bool:
        """Some drivers stamp images with the camera's body frame, whose z is up, instead of its optical one."""
        if self._body == frame or not is_named_body(self._body):
            return False
        turn = self.tree.lookup(self._body, frame, self._header.stamp, math.inf).rotation
        return bool(turn[2, 2] > math.cos(math.radians(40)))

    def _measure_height(self, message: Message, mount: Transform, stamp: int) -> Fact:
        def above(frame: str) -> float:
            return float(
                self.tree.lookup(frame, self.location.frame, stamp, math.inf).apply(mount.translation)[2]
            )

        if footprint := ground_frame(self.tree, self._body):
            with suppress(NoTransformError):
                return Fact(round(above(footprint), 2), f"tf, from {footprint}")
        fit, is_clear = (
            _fitted_height(self._xyz_of(message) @ mount.rotation) if self._content is Points else (None, False)
        )
        if not is_clear and is_named_body(self._body) and (height := above(self._body)) > 0:
            return Fact(round(height, 2), f"tf, taking {self._body} to be on the ground")
        return Fact(fit, "the ground in its cloud" if is_clear else "its lowest returns" if fit else "")

    def _lookup(self, target: str, source: str, stamp: int, slack: float) -> Transform:
        return IDENTITY if target == source else self.tree.lookup(target, source, stamp, slack)


def _fitted_height(xyz: Floats) -> tuple[float | None, bool]:
    """Return the height above the fitted ground, and whether that ground is plainly a surface."""
    if (plane := ground_below(xyz)) is None or plane.clearance <= 0:
        return None, False
    return round(plane.clearance, 2), plane.is_surface_in(xyz)


def _transform(rotation: Floats, offset: tuple[float, ...]) -> Transform:
    is_identity = not any(offset) and np.array_equal(rotation, np.eye(3))
    return IDENTITY if is_identity else Transform(rotation, np.array(offset, np.float64))
