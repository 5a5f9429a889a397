"""A sweep's paths from above: for each fault, the whole drive and a close-up, both with equal axes."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import cv2
import numpy as np

from corruption_injector.errors import InputError
from corruption_injector.geometry.transform import Floats

from ..experiments.claim import CELLS
from ..experiments.metrics.paths import PATHS_FILE, Places, StoredPaths
from ..experiments.results import DetectorResult, Point
from .findings import PathChart, PathLine, PathView
from .sweep_source import SweepSource

# In a view's own units, which are about pixels.
WIDTH, LEAST_HEIGHT, MOST_HEIGHT, CLOSE_UP_HEIGHT = 320, 84, 280, 150
PADDING, FINEST, FAR_OUTSIDE = 18, 0.2, 1e5
LEAST_SPAN = 1.0  # metres


class _Run(NamedTuple):
    style: str
    title: str
    places: Floats  # NaN where it has no pose
    severity: float = 0


def path_charts(source: SweepSource, cautions: list[str]) -> list[PathChart]:
    """Return a chart for each fault that has paths, the furthest from the clean run first."""
    unread: set[str] = set()

    def read(folder: str) -> StoredPaths | None:
        with suppress(InputError, OSError):
            return StoredPaths.from_file(source.folder / CELLS / folder / PATHS_FILE, "cell's paths")
        unread.add(folder)
        return None

    charts = []
    for output in (each for each in source.result.detectors if each.producer.is_trajectory):
        cleans = {name.recording: read(name.folder) for name in output.clean.cells}
        for fault, result in output.faults.items():
            trials = defaultdict(list)
            for point in (each for each in result.points if each.status == "done"):
                for name in point.cells:
                    clean, own = cleans.get(name.recording), read(name.folder)
                    if clean and own and len(own.estimate) == len(clean.estimate):
                        trials[name.recording, name.seed].append(_faulted_run(point, own))
            drawn = [
                _chart(output, fault, _trial_name(source, *trial), clean, runs)
                for trial, runs in trials.items()
                if (clean := cleans[trial[0]])
            ]
            charts += [max(drawn, key=lambda each: each.distance)] if drawn else []
    if unread:
        cautions.append(f"Cells whose paths cannot be read: {len(unread)}. They are not drawn.")
    return sorted(charts, key=lambda each: -each.distance)


def _faulted_run(point: Point, paths: StoredPaths) -> _Run:
    title = f"severity {point.severity:g}: {point.strength}"
    return _Run(f"s{math.ceil(point.severity)}", title, _array(paths.estimate), point.severity)


def _trial_name(source: SweepSource, recording: int, seed: int | None) -> str:
    plan = source.result.plan
    names = [plan.recordings[recording].path.name] * (len(plan.recordings) > 1)
    return ", ".join([*names, *[f"seed {seed}"] * (len(plan.seeds) > 1)])


def _chart(
    output: DetectorResult, fault: str, trial: str, clean: StoredPaths, faulted: list[_Run]
) -> PathChart:
    usual = _Run("clean", "clean run", _array(clean.estimate))
    truth = [_Run("truth", "truth", _array(clean.truth))] if clean.truth else []
    runs = [usual, *reversed(faulted), *truth]
    gaps = np.nan_to_num([np.linalg.norm(each.places - usual.places, axis=1) for each in faulted], nan=-1)
    worst, moment = (int(each) for each in np.unravel_index(gaps.argmax(), gaps.shape))
    distance = float(gaps[worst, moment])

    # A run that has diverged leaves the view, which would else show nothing of the others.
    centre, size = _extent(np.vstack([each.places for each in (usual, *truth)]))
    reach = max(size.max(), LEAST_SPAN)
    everywhere = np.vstack([each.places for each in runs])
    centre, size = _extent(everywhere[(np.abs(everywhere - centre) <= size / 2 + reach).all(axis=1)])
    scale = min(
        (WIDTH - 2 * PADDING) / max(size[0], LEAST_SPAN), (MOST_HEIGHT - 2 * PADDING) / max(size[1], 1e-9)
    )
    height = max(LEAST_HEIGHT, round(size[1] * scale) + 2 * PADDING)
    views = [_view(runs, moment if distance > 0 else None, centre, scale, height)]

    # The close-up is of the runs that are too near the clean one for the whole view to tell them apart.
    if distance > 0 and any(0 <= each <= reach / 5 for each in gaps[:, moment]):
        spots = np.array([each.places[moment] for each in runs])
        centre, size = _extent(spots[np.linalg.norm(spots - usual.places[moment], axis=1) <= reach / 5])
        room = np.array([WIDTH, CLOSE_UP_HEIGHT]) - 3 * PADDING
        if (closer := float((room / np.maximum(size, (LEAST_SPAN, LEAST_SPAN / 4))).min())) > 2 * scale:
            views.append(_view(runs, moment, centre, closer, CLOSE_UP_HEIGHT))
    return PathChart(
        output=output.producer.name,
        fault=fault,
        trial=trial,
        axes=clean.axes,
        has_truth=bool(truth),
        is_fitted=clean.is_fitted,
        distance=distance,
        severity=faulted[worst].severity,
        moment=f"{clean.seconds[moment]:.1f}\N{NO-BREAK SPACE}s"
        if clean.seconds
        else f"{moment / len(usual.places):.0%}",
        views=views,
    )


def _array(places: Places) -> Floats:
    return np.array([each or (np.nan, np.nan) for each in places]).reshape(-1, 2)


def _extent(places: Floats) -> tuple[Floats, Floats]:
    """Return the centre and the size of the box around them."""
    low, high = np.nanmin(places, axis=0), np.nanmax(places, axis=0)
    return (low + high) / 2, high - low


def _view(runs: Sequence[_Run], moment: int | None, centre: Floats, scale: float, height: int) -> PathView:
    """One `scale`, in units a metre, serves both axes."""

    def drawn(run: _Run) -> Floats:
        offsets = (run.places - centre) * (scale, -scale)
        # Along the ray from the centre, so that a line to a far place still leaves in its direction.
        offsets /= np.maximum(np.abs(offsets).max(axis=1, keepdims=True) / FAR_OUTSIDE, 1)
        return np.asarray(offsets + np.array([WIDTH / 2, height / 2]))

    def spot(points: Floats) -> tuple[float, float] | None:
        x, y = points.round(1).tolist()
        return (x, y) if 0 <= x <= WIDTH and 0 <= y <= height else None

    lines = []
    for run, points in ((each, drawn(each)) for each in runs):
        mark = None if moment is None else spot(points[moment])
        lines.append(PathLine(run.style, run.title, "".join(_strokes(points, height)), mark))
    decade = 10 ** math.floor(math.log10(WIDTH / 5 / scale))
    metres = max(each * decade for each in (1, 2, 5) if each == 1 or each * decade * scale <= WIDTH / 5)
    return PathView(WIDTH, height, metres, round(metres * scale, 2), spot(_beside_start(drawn(runs[0]))), lines)


def _beside_start(points: Floats) -> Floats:
    """Return a place for a word: above a path that sets out level, and else to its side."""
    across, down = np.abs(points[len(points) // 10] - points[0])
    return np.asarray(points[0] + ((0, -7) if across >= 2 * down else (-24, 4)))


def _strokes(points: Floats, height: int) -> Iterator[str]:
    """Yield SVG for each stretch that has poses and may be in view, less the points that no eye could miss."""
    ends = np.stack([points[:-1], points[1:]])
    is_drawn = ((ends.max(axis=0) >= 0) & (ends.min(axis=0) <= (WIDTH, height))).all(axis=1)
    for first, last in np.flatnonzero(np.diff(is_drawn, prepend=False, append=False)).reshape(-1, 2):
        stretch = points[first : last + 1].astype(np.float32)
        kept = np.vstack([stretch[:1], cv2.approxPolyDP(stretch, FINEST, closed=False)[:, 0], stretch[-1:]])
        is_new = np.append(True, np.diff(kept, axis=0).any(axis=1))
        yield "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in kept[is_new].tolist())
