"""The ids that are published. A replay may begin a track from another box, which must not rename it."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from .kalman import TRACK, Tracks

SAME_PLACE = 2.0  # metres


class Identities:
    """Numbers tracks from 1. A new track takes over the id of one that has just vanished from its place."""

    def __init__(self) -> None:
        self._ids: dict[int, int] = {}  # by key
        self._last: Tracks = np.zeros(0, TRACK)
        self._time, self._count = 0.0, 0

    def forget(self) -> None:
        self._ids, self._last = {}, self._last[:0]

    def of(self, tracks: Tracks, time: float) -> list[int]:
        keys, known = tracks["key"].tolist(), self._ids
        ids = {key: known[key] for key in keys if key in known}
        gone = self._last[np.array([key not in ids for key in known], bool)]
        if len(gone) and len(ids) < len(keys):
            new = tracks[np.array([key not in ids for key in keys], bool)]
            places = gone["box"][:, :2] + (time - self._time) * gone["passing"]
            gaps = np.linalg.norm(places[:, None] - new["box"][:, :2], axis=2)
            gains = np.maximum(SAME_PLACE - gaps, 0) * (gone["kind"][:, None] == new["kind"])
            for old, heir in zip(*linear_sum_assignment(gains, maximize=True), strict=True):
                if gains[old, heir] > 0:
                    ids[int(new["key"][heir])] = known[int(gone["key"][old])]
        for key in keys:
            if key not in ids:
                self._count += 1
                ids[key] = self._count
        self._ids, self._last, self._time = {key: ids[key] for key in keys}, tracks, time
        return list(self._ids.values())
