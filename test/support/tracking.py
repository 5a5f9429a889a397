"""Tracks whose scores are known."""

import os
from importlib.util import find_spec

import pytest
from samples import LABELS, LIDAR, MS, SECOND, boxes_bytes, cloud_bytes, random_points, write_bag

from corruption_injector.messages import types
from corruption_injector.messages.message import Stream

TRACKS = Stream.of("/tracks", types.DETECTIONS_3D)


def need_trackeval():
    if find_spec("trackeval") is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("TrackEval is not installed")


def stamp_of(frame):
    return SECOND + frame * 100 * MS


def cars(stream, frame, *rows):
    """A message for `write_bag`. Each row is (id, x)."""
    boxes = [(x, 0, 0, 4, 2, 1.5, 0) for _, x in rows]
    return stream, stamp_of(frame), boxes_bytes(boxes, stamp_of(frame), ids=[name for name, _ in rows])


def write_drive(path, frames, label_id="a"):
    """Scans of 1,000 points, and one labelled car."""
    points, messages = random_points(shape=(1, 1000)), []
    for frame in range(frames):
        scan = LIDAR, stamp_of(frame), cloud_bytes(points, stamp_of(frame))
        messages += [cars(LABELS, frame, (label_id, 10)), scan]
    return write_bag(path, messages)
