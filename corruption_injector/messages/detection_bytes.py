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
    """A detection array as columns, with each detection's best hypothesis."""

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
        words, numbers = self._words, self._numbers
        at = self._after_bytes(2)
        count, at = words[at], at + 1
        places: list[int] = []  # of each detection's best class, its score, its box and its id
        for _ in range(count):
            at += 4 + (words[at + 2] + 3) // 4  # its own header, and the number of results
            best_class = best = -_HYPOTHESIS_NUMBERS
            for _ in range(words[at - 1]):
                score = (at + 2 + (words[at] + 3) // 4) // 2
                if best < 0 or numbers[score] > numbers[best]:
                    best_class, best = at, score
                at = 2 * (score + _HYPOTHESIS_NUMBERS)
            box = (at + 1) // 2
            at = (
                self._after_source(2 * (box + box_numbers), box_numbers) if is_foxy else 2 * (box + box_numbers)
            )
            places += best_class, best, box, at
            at += 1 + (words[at] + 3) // 4
        if abs(4 * at - len(self._bytes)) > 3:
            raise ValueError("it does not end where its last detection does")
        scores, boxes = np.array(places[1::4], np.intp), np.array(places[2::4], np.intp)
        seconds = words[0] - (words[0] >> 31 << 32)  # signed
        return DetectionTable(
            Header(seconds * SECOND + words[1], *self._texts([2])),
            numbers[boxes[:, None] + np.arange(box_numbers)],
            self._texts(places[::4]),
            numbers[scores],
            self._texts(places[3::4]),
            numbers[scores[:, None] + np.arange(1 + _POSE_NUMBERS, _HYPOTHESIS_NUMBERS)].reshape(-1, 6, 6),
        )

    def _texts(self, places: list[int]) -> tuple[str, ...]:
        """Each ends with a zero, by which they are told apart again after one decoding."""
        data, words = self._bytes, self._words
        pieces = [data[4 * at + 4 : 4 * at + 4 + words[at]] if at >= 0 else b"\0" for at in places]
        *texts, rest = b"".join(pieces).decode().split("\0")
        if rest or len(texts) != len(places):
            raise ValueError("a string has one zero, at its end")
        return tuple(texts)

    def _after_bytes(self, at: int, flags: int = 0) -> int:
        return at + 1 + (self._words[at] + flags + 3) // 4

    def _after_source(self, at: int, box_numbers: int) -> int:
        """Foxy's detections carry an Image or a PointCloud2, and then `is_tracking`."""
        at = self._after_bytes(at + 2) + 2  # its header, height and width
        if box_numbers == _BOX_NUMBERS[types.DETECTIONS_2D]:
            return self._after_bytes(self._after_bytes(at, flags=1) + 1, flags=1)
        fields, at = self._words[at], at + 1
        for _ in range(fields):
            at = self._after_bytes(at) + 3
        return self._after_bytes(at + 3, flags=2)
