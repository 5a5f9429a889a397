"""How far apart two messages of one type are."""

import math
from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from corruption_injector.geometry.transform import Floats
from corruption_injector.messages import types
from corruption_injector.messages.codecs import read_fields
from corruption_injector.messages.message import Message

from ...monitor.object_message import ObjectMessage
from ...scoring.matching import Rules
from ...scoring.object_table import ObjectTable
from ...scoring.overlap import image_ious
from .part import BAD_SHARE, Meaning, error_in

OCCUPIED, LEAST_IOU, METRES_PER_DEGREE = 65, 0.5, 111_320.0  # a cell is occupied as map_server reads it
MOST_PAIRS = 250_000  # that are matched one to one
_OF_POINTS = (4, 5, 6, 7, 8, 11)  # marker types: lines, lists of shapes, points and triangles
_NOT_MEASURED = ("header", "layout", "stamp", "covariance")


class Distance(NamedTuple):
    """One kind of message's way of being compared. `between` gives a value for each of `meanings`."""

    read: Callable[[Message], Any]
    between: Callable[[Any, Any], tuple[float, ...]]
    meanings: dict[str, Meaning]


def read_objects(message: Message) -> ObjectTable:
    """Return the objects that a consumer would believe. Lists without scores have them all at 0."""
    found = ObjectMessage.decode(message.data, message.msgtype, {}).sightings
    return found[found.scores >= Rules.min_score] if found.scores.any() else found


def shared_objects(first: ObjectTable, second: ObjectTable) -> int:
    """Return how many objects the two have in common: of one class, and within the match distance."""
    if not (len(first) and len(second)):
        return 0
    if np.isfinite(first.boxes[:, 0]).any():
        is_near = _gaps(first.boxes[:, :3], second.boxes[:, :3]) < Rules.match_distance
    else:
        is_near = image_ious(first.image_boxes, second.image_boxes) >= LEAST_IOU
    return _matches(is_near & (first.classes[:, None] == second.classes))


def _gaps(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.linalg.norm(first[:, None] - second, axis=-1))


def _matches(is_near: Any) -> int:
    return int(is_near[linear_sum_assignment(is_near, maximize=True)].sum())


def _unshared(first: int, second: int, shared: int) -> tuple[float]:
    either = first + second - shared
    return (1 - shared / either if either else 0.0,)


def _between_objects(first: ObjectTable, second: ObjectTable) -> tuple[float]:
    return _unshared(len(first), len(second), shared_objects(first, second))


def _xyz(vector: Any) -> tuple[float, float, float]:
    return vector.x, vector.y, vector.z


def _inside(wire: Any, name: str) -> Any:
    """Return the pose or twist, less the stamp and covariance around it."""
    while hasattr(wire, name):
        wire = getattr(wire, name)
    return wire


def _places(message: Message) -> Floats:
    poses = (_inside(each, "pose") for each in read_fields(message).poses)
    return np.array([_xyz(each.position) for each in poses]).reshape(-1, 3)


def _marked_places(message: Message) -> Floats:
    """A marker of points, lines or many shapes is at each of its points."""
    places = [np.zeros((0, 3))]
    for marker in (each for each in read_fields(message).markers if not each.action):
        origin, turn = _place_and_turn(marker.pose)
        own = [_xyz(each) for each in marker.points] if marker.type in _OF_POINTS else [(0.0, 0.0, 0.0)]
        places.append(origin + np.reshape(own, (-1, 3)) @ Rotation.from_quat(turn).as_matrix().T)
    return np.concatenate(places)


def _between_places(first: Floats, second: Floats) -> tuple[float]:
    if not (np.isfinite(first).all() and np.isfinite(second).all()):
        return (math.nan,)
    if len(first) * len(second) <= MOST_PAIRS:
        return _unshared(len(first), len(second), _matches(_gaps(first, second) < Rules.match_distance))
    return _unshared(len(first), len(second), _with_neighbours(first, second, Rules.match_distance, 2))


def _with_neighbours(first: Floats, second: Floats, reach: float, norm: float) -> int:
    """Return how many points have one of the other side near them, on the side where those are fewer."""
    return min(
        int((KDTree(one).query(other, p=norm, distance_upper_bound=reach)[0] < np.inf).sum())
        for one, other in ((first, second), (second, first))
    )


def _between_paths(first: Floats, second: Floats) -> tuple[float]:
    """The furthest that either strays from the other."""
    if not (len(first) and len(second) and np.isfinite(first).all() and np.isfinite(second).all()):
        return (0.0 if np.array_equal(first, second, equal_nan=True) else math.nan,)
    return (float(max(KDTree(one).query(other)[0].max() for one, other in ((first, second), (second, first)))),)


def _pose(message: Message) -> tuple[Floats, Floats]:
    return _place_and_turn(_inside(_inside(read_fields(message), "pose"), "transform"))


def _place_and_turn(pose: Any) -> tuple[Floats, Floats]:
    place, turn = (
        (pose.position, pose.orientation) if hasattr(pose, "position") else (pose.translation, pose.rotation)
    )
    quaternion = np.array([*_xyz(turn), turn.w])
    length = np.linalg.norm(quaternion)
    return np.array(_xyz(place)), quaternion / length if length else np.array([0, 0, 0, 1.0])


def _between_poses(first: tuple[Floats, Floats], second: tuple[Floats, Floats]) -> tuple[float, float]:
    chord = np.minimum(np.linalg.norm(first[1] - second[1]), np.linalg.norm(first[1] + second[1]))
    return math.dist(first[0], second[0]), float(np.degrees(4 * np.arcsin(chord / 2)))


def _between_fixes(first: Any, second: Any) -> tuple[float]:
    east = ((second.longitude - first.longitude + 180) % 360 - 180) * math.cos(math.radians(first.latitude))
    return (METRES_PER_DEGREE * math.hypot(east, second.latitude - first.latitude),)


def _between_twists(first: Any, second: Any) -> tuple[float, ...]:
    first, second = _inside(first, "twist"), _inside(second, "twist")
    return tuple(
        math.dist(_xyz(getattr(first, name)), _xyz(getattr(second, name))) for name in ("linear", "angular")
    )


def _ranges(message: Message) -> Floats:
    """A beam without a return reads as far as the scan reaches."""
    scan = read_fields(message)
    ranges = np.asarray(scan.ranges, float)
    return np.where((ranges >= scan.range_min) & (ranges <= scan.range_max), ranges, scan.range_max)


def _between_scans(first: Floats, second: Floats) -> tuple[float]:
    if len(first) != len(second):
        return (math.nan,)
    gaps = np.abs(np.subtract(first, second, out=np.zeros(len(first)), where=first != second))
    return (float(gaps.mean()) if len(gaps) else 0.0,)


def _obstacles(message: Message) -> tuple[Floats, float]:
    """Where a grid's occupied cells are, in its frame, since a rolling window's origin moves."""
    grid = read_fields(message)
    rows, columns = np.divmod(np.flatnonzero(grid.data >= OCCUPIED), max(grid.info.width, 1))
    origin, size = grid.info.origin, float(grid.info.resolution)
    turn = np.exp(2j * math.atan2(origin.orientation.z, origin.orientation.w))
    places = complex(origin.position.x, origin.position.y) + (columns + 0.5 + 1j * (rows + 0.5)) * size * turn
    return np.column_stack([places.real, places.imag]), size


def _between_grids(first: tuple[Floats, float], second: tuple[Floats, float]) -> tuple[float]:
    (ours, size), (theirs, _) = first, second
    if not (len(ours) and len(theirs)):
        return _unshared(len(ours), len(theirs), 0)
    return _unshared(len(ours), len(theirs), _with_neighbours(ours, theirs, 0.51 * size, np.inf))


def _numbers(wire: Any) -> Iterator[Any]:
    if isinstance(wire, bool | int | float | np.ndarray | np.number):
        yield np.ravel(wire)
    elif isinstance(wire, list):
        for each in wire:
            yield from _numbers(each)
    elif is_dataclass(wire):
        for field in fields(wire):
            if not (field.name.endswith(_NOT_MEASURED) or field.name.isupper()):
                yield from _numbers(getattr(wire, field.name))


def _all_numbers(message: Message) -> Floats:
    return np.concatenate([np.zeros(0), *_numbers(read_fields(message))])


def _between_numbers(first: Floats, second: Floats) -> tuple[float]:
    """The largest difference in any field."""
    if len(first) != len(second):
        return (math.nan,)
    differs = (first != second) & ~(np.isnan(first) & np.isnan(second))
    return (float(np.abs(first[differs] - second[differs]).max(initial=0)),)


def _of(package: str, *names: str) -> tuple[str, ...]:
    return tuple(f"{package}_msgs/msg/{name}" for name in names)


_METRES, _SHARE = {"change": error_in("m")}, {"change": BAD_SHARE}
_POSES = _of(
    "geometry", "Pose", "PoseStamped", "PoseWithCovariance", "PoseWithCovarianceStamped", "TransformStamped"
)
_TWISTS = _of("geometry", "Twist", "TwistStamped", "TwistWithCovariance", "TwistWithCovarianceStamped")
_DISTANCES = {
    types.OBJECT_TYPES: Distance(read_objects, _between_objects, _SHARE),
    _of("geometry", "PoseArray"): Distance(_places, _between_places, _SHARE),
    _of("visualization", "MarkerArray"): Distance(_marked_places, _between_places, _SHARE),
    (*_POSES, *_of("nav", "Odometry")): Distance(
        _pose, _between_poses, {**_METRES, "change_angle": error_in("deg")}
    ),
    _TWISTS: Distance(
        read_fields, _between_twists, {"change": error_in("m/s"), "change_turn": error_in("rad/s")}
    ),
    _of("nav", "Path"): Distance(_places, _between_paths, _METRES),
    _of("nav", "OccupancyGrid"): Distance(_obstacles, _between_grids, _SHARE),
    _of("sensor", "NavSatFix"): Distance(read_fields, _between_fixes, _METRES),
    (types.LASER_SCAN,): Distance(_ranges, _between_scans, _METRES),
}
_NUMBERS = Distance(_all_numbers, _between_numbers, {"change": error_in("")})
# Only whether these are the same is told, so a checksum stands in for each.
BULK_TYPES = (types.POINT_CLOUD, types.IMAGE, types.COMPRESSED_IMAGE, *types.LIVOX_TYPES)


def distance_for(sample: Message) -> Distance | None:
    """Return how to compare messages like this one, or None if they can only be the same or not."""
    if found := next((each for msgtypes, each in _DISTANCES.items() if sample.msgtype in msgtypes), None):
        return found
    is_known = bool(sample.stream.definition) or sample.msgtype in types.typestore().fielddefs
    is_measurable = is_known and sample.msgtype not in (*BULK_TYPES, types.TF_MESSAGE)
    return _NUMBERS if is_measurable and len(_all_numbers(sample)) else None
