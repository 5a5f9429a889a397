"""The roles of tf frames: the world, the robot's body, and sensors' own."""

import re
from collections.abc import Collection

import numpy as np

from ..geometry.tf_tree import TfTree
from ..geometry.transform import Floats

BASE_FRAME = "base_link"
GROUND_FRAME = "base_footprint"
_WORLD_NAME = re.compile(r"(^|[/_])(map|odom|world|earth|utm|odom_combined|camera_init)$", re.IGNORECASE)
_BODY_NAME = re.compile(rf"(^|/)({BASE_FRAME}|{GROUND_FRAME})$")
_LIDAR_NAME = re.compile(r"lidar|velo|laser|ouster|os\d?_sensor|livox|hesai|pandar", re.IGNORECASE)


def is_named_body(frame: str) -> bool:
    return bool(_BODY_NAME.search(frame))


def is_named_lidar(frame: str) -> bool:
    return bool(_LIDAR_NAME.search(frame)) and not (is_named_optical(frame) or _WORLD_NAME.search(frame))


def is_named_optical(frame: str) -> bool:
    return "optical" in frame.lower()


def is_world(tree: TfTree, frame: str) -> bool:
    """Whether a frame stands still while the robot moves: by its name, or as the root of a moving edge."""
    frame = frame.lstrip("/")
    if _WORLD_NAME.search(frame):
        return True
    if tree.root(frame) != frame or is_named_body(frame) or is_named_lidar(frame):
        return False
    return any(tree.root(child) == frame and not tree.is_rigid(child, frame) for child in tree.children)


def body_frame(tree: TfTree, frame: str, stated: str | None = None) -> str:
    """Return the frame of the robot that `frame` belongs to, whose x is forward and whose z is up.

    For a world frame that is the one robot in it. With nothing better, it is the top of the static mounts.
    """
    lineage = tree.lineage(frame)
    related = sorted(other for other in tree.frames if tree.root(other) == lineage[-1])
    if stated and (named := [other for other in related if f"/{other}".endswith(f"/{stated}")]):
        return _closest(tree, lineage, named)
    if named := [other for other in related if is_named_body(other)]:
        closest = _closest(tree, lineage, named)
        # Another robot's body shares nothing with this frame but the world.
        if is_world(tree, lineage[0]) or not is_world(tree, _meeting(tree, lineage, closest)):
            return closest
    if is_world(tree, lineage[0]):
        moving = {tree.static_root(other) for other in related if not is_world(tree, other)} - {lineage[-1]}
        # The robot carries its sensors, so the most frames hang from it.
        sizes = {root: sum(tree.static_root(other) == root for other in related) for root in sorted(moving)}
        return max(sizes, key=sizes.__getitem__, default=lineage[0])
    named_world = next((index for index, other in enumerate(lineage) if _WORLD_NAME.search(other)), None)
    return lineage[named_world - 1] if named_world else tree.static_root(frame)


def ground_frame(tree: TfTree, body: str) -> str | None:
    """Return the body's base_footprint, which REP 120 puts on the ground."""
    name = _BODY_NAME.sub(rf"\g<1>{GROUND_FRAME}", body)
    return name if name.endswith(GROUND_FRAME) and name in tree.frames else None


def camera_mounts(tree: TfTree, camera_frames: Collection[str]) -> frozenset[str]:
    """Return each camera's topmost frame: the first that is named after a camera, or else its images' own."""
    lineages = {child: tree.lineage(child) for child in tree.children if not is_named_body(child)}
    named = {
        child
        for child, (_, *above) in lineages.items()
        if above and child.lower().count("cam") > above[0].lower().count("cam") and not is_world(tree, child)
    }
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
