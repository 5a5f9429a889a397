"""Reads a vision_msgs detection array into arrays. rosbags would first build a dozen objects for each box."""

from typing import NamedTuple

import numpy as np

from ..durations import SECOND
from ..geometry.transform import Floats
from . import types
from .cdr import DecodeError, Header

_BOX_NUMBERS = {types.DETECTIONS_2D: 5, types.DETECTIONS_3D: 10}
_POSE_NUMBERS, _COVARIANCE_NUMBERS = 7, 36
_HYPOTHESIS_NUMBERS = 1 + _POSE_NUMBERS + _COVARIANCE_NUMBERS


class DetectionTable(NamedTuple):
    """Of each detection's hypotheses, the best."""

    header: Header
    boxes: Floats  # each bbox's numbers, in the message's order
    classes: tuple[str, ...]
    scores: Floats
    ids: tuple[str, ...]
    covariances: Floats


def read_detections(data: bytes, msgtype: str) -> DetectionTable:
    """A message does not say which release of vision_msgs it follows, so Foxy's is tried second."""
    for is_foxy in (False, True):
        try:
            table = _Reader(data).table(_BOX_NUMBERS[msgtype], is_foxy)
        except (IndexError, ValueError):
            continue
        if not (np.isfinite(table.boxes).all() and np.isfinite(table.scores).all()):
            raise DecodeError("a detection has a NaN or an infinity in its box or score")
        return table
    raise DecodeError(f"the message is cut short or is not a {msgtype} ({len(data)} bytes)")


class _Reader:
    """Positions count 4-byte words. A float64 starts at an even one."""

    def __init__(self, data: bytes) -> None:
        if data[:2] not in (b"\0\0", b"\0\1"):
            raise ValueError("not CDR")
        order, self._bytes = "<" if data[1] else ">", bytes(data[4:])
        # The zeros after the end stand in for the hypothesis of a detection that has none.
        padded = self._bytes + bytes(-len(self._bytes) % 8 + 8 * _HYPOTHESIS_NUMBERS)
        self._words = np.frombuffer(padded, f"{order}u4").astype(np.uint32).data
        self._numbers = np.frombuffer(padded, f"{order}f8").astype(np.float64)

    def table(self, box_numbers: int, is_foxy: bool) -> DetectionTable:
        words, numbers, text = self._words, self._numbers, self._text
        frame_id, at = text(2)
        seconds = words[0] - (words[0] >> 31 << 32)  # signed
        header, count, at = Header(seconds * SECOND + words[1], frame_id), words[at], at + 1
        classes, ids, hypotheses, boxes = [], [], [], []
        for _ in range(count):
            at += 3 + (words[at + 2] + 3) // 4  # its own header
            results, at, best, best_class = words[at], at + 1, -_HYPOTHESIS_NUMBERS, ""
            for _ in range(results):
                name, at = text(at)
                score = (at + 1) // 2
                if best < 0 or numbers[score] > numbers[best]:
                    best, best_class = score, name
                at = 2 * (score + _HYPOTHESIS_NUMBERS)
            boxes.append((at + 1) // 2)
            at = 2 * (boxes[-1] + box_numbers)
            track, at = text(self._after_source(at, box_numbers) if is_foxy else at)
            classes.append(best_class)
            hypotheses.append(best)
            ids.append(track)
        if abs(4 * at - len(self._bytes)) > 3:
            raise ValueError("it does not end where its last detection does")
        scores = np.array(hypotheses, np.intp)
        return DetectionTable(
            header,
            numbers[np.array(boxes, np.intp)[:, None] + np.arange(box_numbers)],
            tuple(classes),
            numbers[scores],
            tuple(ids),
            numbers[scores[:, None] + np.arange(1 + _POSE_NUMBERS, _HYPOTHESIS_NUMBERS)].reshape(-1, 6, 6),
        )

    def _text(self, at: int) -> tuple[str, int]:
        start, length = 4 * at + 4, self._words[at]
        if not length or self._bytes[start + length - 1]:
            raise ValueError("a string ends with a zero")
        return self._bytes[start : start + length - 1].decode(), at + 1 + (length + 3) // 4

    def _after_bytes(self, at: int, flags: int = 0) -> int:
        return at + 1 + (self._words[at] + flags + 3) // 4

    def _after_source(self, at: int, box_numbers: int) -> int:
        """Foxy's detections carry an Image or a PointCloud2, and then `is_tracking`."""
        at = self._text(at + 2)[1] + 2  # its header, height and width
        if box_numbers == _BOX_NUMBERS[types.DETECTIONS_2D]:
            return self._after_bytes(self._after_bytes(at, flags=1) + 1, flags=1)
        fields, at = self._words[at], at + 1
        for _ in range(fields):
            at = self._text(at)[1] + 3
        return self._after_bytes(at + 3, flags=2)
