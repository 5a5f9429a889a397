"""Where ranges count from, and which way is up, whatever frame the boxes come in."""

import math
from contextlib import suppress

from corruption_injector.geometry.tf_tree import NoTransformError
from corruption_injector.geometry.transform import Transform
from corruption_injector.messages import types
from corruption_injector.rig.frames import is_named_lidar, is_named_optical
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.sensor import Kind

# Data sets draw their boxes upright in a LiDAR's frame that is this near to level.
LEVEL_ENOUGH = math.cos(math.radians(2))


def ego_frame(rig: Rig, frame: str, topic: str) -> str:
    """Return the frame of the robot's one LiDAR. Without one it is `frame`, or for a world frame, the body."""
    tree, own = rig.tf(topic, frame), frame.lstrip("/")
    if not (frames := tree.frames):
        return frame
    scans = (each for each in rig.streams if each.msgtype in types.LIDAR_TYPES and rig.kind(each) is Kind.LIDAR)
    heard = {rig.frame_of(each.topic).lstrip("/") for each in scans} & frames
    lidars = {each for each in heard if not rig.is_world(each, topic)} or set(filter(is_named_lidar, frames))
    if own in lidars:
        return frame
    body = rig.body_frame(frame, topic)
    mounted = [each for each in lidars if tree.is_rigid(each, body)]
    return mounted[0] if len(mounted) == 1 else body if rig.is_world(frame, topic) else frame


def levelling(rig: Rig, frame: str, stamp: int, topic: str) -> Transform | None:
    """Return the turn from `frame` to axes whose z is up, or None if its own will do."""
    if not (rig.stated.sensors or is_named_optical(frame) or rig.tf(topic, frame).frames):
        return None
    level = rig.level_frame(frame, stamp, topic)
    return None if level.rotation[2, 2] > LEVEL_ENOUGH else level.inverse()


def from_above(rig: Rig, frame: str, stamp: int, topic: str) -> Transform:
    """Return the transform from `frame` to the level frame, whose x is forward, as far as tf tells."""
    with suppress(NoTransformError):
        ego = ego_frame(rig, frame, topic) if rig.is_world(frame, topic) else frame
        return rig.level_frame(ego, stamp, topic).inverse() @ rig.transform(ego, frame, stamp, topic)
    return Transform.identity()
