"""The roles of tf frames: the world, the robot's body, and sensors' own."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from ..geometry.tf_tree import NoTransformError, TfTree
from ..geometry.transform import Floats

BASE_FRAME = "base_link"
GROUND_FRAME = "base_footprint"
_WORLD_NAME = re.compile(r"(^|[/_])(map|odom|world|earth|utm|odom_combined|camera_init)$", re.IGNORECASE)
_BODY_NAME = re.compile(rf"(^|/)({BASE_FRAME}|{GROUND_FRAME})$")
_LIDAR_NAME = re.compile(r"lidar|velo|laser|ouster|os\d?_sensor|livox|hesai|pandar", re.IGNORECASE)


def is_named_body(frame: str) -> bool:
    return bool(_BODY_NAME.search(frame))


def is_named_world(frame: str) -> bool:
    return bool(_WORLD_NAME.search(frame))


def is_named_lidar(frame: str) -> bool:
    return bool(_LIDAR_NAME.search(frame)) and not (is_named_optical(frame) or _WORLD_NAME.search(frame))


def is_named_optical(frame: str) -> bool:
    return "optical" in frame.lower()


def is_world(tree: TfTree, frame: str) -> bool:
    """Whether a frame stands still while the robot moves: by its name, or as it is fixed to the tree's root."""
    frame = frame.lstrip("/")
    if _WORLD_NAME.search(frame):
        return True
    fixed_to = tree.lineage(frame, only_static=True)
    root = tree.root(frame)
    if (fixed_to[-1] != root and not any(map(_WORLD_NAME.search, fixed_to))) or any(
        map(_is_on_robot, fixed_to)
    ):
        return False
    related = [child for child in tree.children if tree.root(child) == root]
    if frame != root and any(
        _is_on_robot(child) and frame in tree.lineage(child, only_static=True) for child in related
    ):
        return False
    return any(not tree.is_rigid(child, frame) for child in related)


def body_frame(
    tree: TfTree, frame: str, stated: str | None = None, clues: Sequence[Collection[str]] = ()
) -> str:
    """Return the frame of the robot that `frame` belongs to, whose x is forward and whose z is up.

    With no better name, it is the top of the static mounts. For a world frame, see `_robot_in`.
    """
    lineage = tree.lineage(frame)
    if is_world(tree, lineage[0]):
        return _robot_in(tree, lineage[0], stated, clues)
    related = sorted(other for other in tree.frames if tree.root(other) == lineage[-1])
    as_stated = [other for other in related if stated and f"/{other}".endswith(f"/{stated}")]
    for named in filter(None, (as_stated, list(filter(is_named_body, related)))):
        closest = _closest(tree, lineage, named)
        # Another robot's body shares nothing with this frame but the world.
        if not is_world(tree, _meeting(tree, lineage, closest)):
            return closest
    named_world = next((index for index, other in enumerate(lineage) if _WORLD_NAME.search(other)), None)
    return lineage[named_world - 1] if named_world else tree.static_root(frame)


def robots_in(tree: TfTree, world: str, stated: str | None = None) -> dict[str, set[str]]:
    """Return the body of each robot or vehicle in a world frame, with all its frames."""
    robots: dict[str, set[str]] = {}
    for other in sorted(tree.frames):
        if tree.root(other) == tree.root(world) and not is_world(tree, other):
            robots.setdefault(body_frame(tree, other, stated), set()).add(other)
    return robots


def _robot_in(tree: TfTree, world: str, stated: str | None, clues: Sequence[Collection[str]]) -> str:
    """The stated one, else the one that carries a set of `clues` frames, else the only one with parts."""
    robots = robots_in(tree, world, stated)
    if stated in robots:
        return stated
    left = list(robots)
    for is_likely in (
        lambda body: bool(stated) and body.endswith(f"/{stated}"),
        *(lambda body, clue=clue: not robots[body].isdisjoint(clue) for clue in clues),
        lambda body: any(map(is_named_lidar, robots[body])),
        lambda body: any(not is_named_body(each) for each in robots[body] - {body}),
        lambda body: body in (BASE_FRAME, GROUND_FRAME),
    ):
        left = list(filter(is_likely, left)) or left
    if len(left) > 1:
        choice = f"{left[0]} and {left[1]} both move in it; add `base_frame: NAME` to a --rig file"
        raise NoTransformError(f"no transform from '{world}' to one robot ({choice})")
    return left[0] if left else world


def _is_on_robot(frame: str) -> bool:
    return is_named_body(frame) or is_named_lidar(frame)


def ground_frame(tree: TfTree, body: str) -> str | None:
    """Return the body's base_footprint, which REP 120 puts on the ground."""
    name = _BODY_NAME.sub(rf"\g<1>{GROUND_FRAME}", body)
    return name if name.endswith(GROUND_FRAME) and name in tree.frames else None


def camera_mounts(
    tree: TfTree, camera_frames: Collection[str], lidar_frames: Collection[str] = ()
) -> frozenset[str]:
    """Return each camera's topmost frame: the first that is named after a camera, or else its images' own.

    A bracket that carries a LiDAR too is no camera's, as moving it would leave the two aligned.
    """
    lineages = {child: tree.lineage(child) for child in tree.children if not is_named_body(child)}
    named = {
        child
        for child, (_, *above) in lineages.items()
        if above and child.lower().count("cam") > above[0].lower().count("cam") and not is_world(tree, child)
    }
    lidars = {*lidar_frames, *filter(is_named_lidar, lineages)} - named - {*camera_frames}
    named -= {frame for lidar in lidars for frame in lineages.get(lidar, ())}
    chosen = named | {frame for frame in camera_frames if frame in lineages and not is_world(tree, frame)}
    return frozenset(frame for frame in chosen if not named & set(lineages[frame][1:]))


def looks_along_z(xyz: Floats) -> bool:
    """Whether all points lie in a cone about z, as a camera's do in its optical frame."""
    sample = xyz[:: len(xyz) // 1000 + 1]
    return bool(len(sample) >= 10 and (sample[:, 2] > 0.4 * np.hypot(sample[:, 0], sample[:, 1])).all())


def _meeting(tree: TfTree, lineage: list[str], other: str) -> str:
    return next((frame for frame in tree.lineage(other) if frame in lineage), lineage[-1])


def _closest(tree: TfTree, lineage: list[str], frames: list[str]) -> str:
    return min(
        frames, key=lambda other: (lineage.index(_meeting(tree, lineage, other)), other.endswith(GROUND_FRAME))
    )
