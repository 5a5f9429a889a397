"""The tracker: scans go in as they come, and tracks come out for any moment."""

import math
from collections.abc import Iterator

import numpy as np

from corruption_injector.geometry.transform import Floats, Transform

from ..fuser import WORTH_SAYING, Fusion, SourceError, SourceTrust, Tracking
from ..readings import PinholeView, Reading
from ..rules import shares
from ..views import MAX_CLASSES
from .existence import SAY, presence
from .identities import Identities
from .kalman import Tracks
from .landmarks import AHEAD, DELAY, TURN
from .replay import ScanHistory
from .scans import SourceScan
from .state import TrackerState

HEARD_LATELY = 1.1  # seconds: until then, a source's last scan still counts
# The filter takes errors for independent, but a detector repeats its own, and two share some. So this much
# of the best box's covariance is added to the filter's. By benchmarks/tracking_fit.py.
LASTING_ERROR = 1.0
NOISY = 2.5  # times its usual variance
WORTH_NAMING = (0.04, math.radians(0.4), 0.2)  # a delay, a turn and a shift


class Tracker:
    """The algorithm that fuses several sources' scans into tracks."""

    def __init__(self, count: int) -> None:
        self._count, self._history, self._identities = count, ScanHistory(count), Identities()
        self._class_names = {0: ""}

    def restart(self) -> None:
        """After time jumps back. No id is used again."""
        self._history = ScanHistory(self._count)
        self._identities.forget()

    def add(self, scan: SourceScan) -> bool:
        """In any order. False if it is too late to be used."""
        if len(self._class_names) < MAX_CLASSES:
            self._class_names.update(zip(scan.classes.tolist(), scan.reading.classes, strict=True))
        return self._history.add(scan)

    def state_at(self, stamp: int, pose: Transform | None = None) -> TrackerState:
        state, time = self._history.state_at(stamp), self._history.seconds(stamp)
        return state if state.time == time else state.predicted(time, pose)

    def fuse(self, stamp: int, pose: Transform | None = None) -> Fusion:
        """The tracks predicted to `stamp`, in the axes that the vehicle has at `pose`."""
        state = self.state_at(stamp, pose)
        scores = state.tracks["score"] * presence(state.tracks)
        order = np.argsort(-scores, kind="stable")
        tracks = state.tracks[order]
        boxes = tracks["box"].copy()
        boxes[:, 3:6] += tracks["stretch"]
        boxes[:, 6] = (boxes[:, 6] + math.pi) % math.tau - math.pi
        velocities = np.column_stack([tracks["velocity"], np.zeros(len(tracks))])
        return Fusion(
            [self._class_names.get(kind, "") for kind in tracks["kind"].tolist()],
            scores[order],
            boxes,
            _covariances(tracks),
            shares(state.votes[order, :, SAY]),
            list(_standings(state)),
            Tracking(
                self._identities.of(tracks, state.time),
                velocities,
                tracks["outline"],
                bool(state.poses),
                list(_errors(state)),
            ),
        )


def precompile() -> None:
    """Compile the kernels, so that the first live moment does not wait for them."""
    tracker, camera = Tracker(3), PinholeView(np.eye(3, 4), 2, 2)
    for source in (0, 1):  # two that have an object in common, so that their error is searched for
        tracker.add(SourceScan(source, Reading(0, ["car"], np.ones(1), np.ones((1, 7)), 0)))
    tracker.add(SourceScan(2, Reading(0, ["car"], np.ones(1), np.array([[0.0, 0, 1, 1]]), 0, camera)))
    tracker.fuse(0)


def _covariances(tracks: Tracks) -> Floats:
    covariances = np.zeros((len(tracks), 4, 4))
    covariances[:, :2, :2] = (
        tracks["covariance"][:, :2, :2] + LASTING_ERROR * tracks["noise"][:, ((0, 1), (1, 2))]
    )
    covariances[:, (2, 3), (2, 3)] = (1 + LASTING_ERROR) * tracks["variances"][:, ::2]
    return covariances


def _standings(state: TrackerState) -> Iterator[SourceTrust]:
    records, alignment, credits = state.records, state.alignment, state.records.credits
    misfits = [_misfits(error) for error in alignment.errors.tolist()]
    is_heard = state.time - records.heard <= HEARD_LATELY
    rivals = [each for each in alignment.rivals if is_heard[each] and any(misfits[each].values())]
    for source, misfit in enumerate(misfits):
        if not is_heard[source]:
            yield SourceTrust(0.0, [])
            continue
        doubts = {
            "frozen": records.is_frozen[source],
            **misfit,
            "ghosts": 1 - credits[source] > WORTH_SAYING,
            "noisy": records.scatter(source, state.time) > NOISY,
            "unhealthy": 1 - records.reliabilities[source] > WORTH_SAYING,
            "blind": state.is_blind(source),
            "disputed": state.is_disputed(source) or bool(rivals and source in (alignment.anchor, *rivals)),
        }
        yield SourceTrust(float(state.trusts[source]), [name for name, holds in doubts.items() if holds])


def _misfits(error: list[float]) -> dict[str, bool]:
    return {
        "late": error[DELAY] > WORTH_NAMING[0],
        "early": error[DELAY] < -WORTH_NAMING[0],
        "displaced": abs(error[TURN]) > WORTH_NAMING[1] or math.hypot(*error[AHEAD:]) > WORTH_NAMING[2],
    }


def _errors(state: TrackerState) -> Iterator[SourceError | None]:
    alignment = state.alignment
    for source, error in enumerate(alignment.errors.tolist()):
        is_known = alignment.has_measured(source) and state.time - state.records.heard[source] <= HEARD_LATELY
        estimate = SourceError(error[DELAY], error[TURN], error[AHEAD:], bool(alignment.are_clear[source]))
        yield estimate if is_known else None
