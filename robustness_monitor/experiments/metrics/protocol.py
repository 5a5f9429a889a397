"""A benchmark's official figures, from each frame's tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from ...monitor.protocols import Official
from ...scoring.kitti import KittiEvaluation
from ...scoring.nuscenes import NuScenesEvaluation
from ...scoring.waymo import WaymoEvaluation
from .part import Figure

FIGURES = {"kitti": ("kitti_ap",), "nuscenes": ("nuscenes_map", "nuscenes_nds"), "waymo": ("waymo_ap",)}


def stored(frame: Official) -> dict[str, Any]:
    """Return one frame's evaluation as JSON."""
    tables = [
        (key, np.asarray(table.totals).tolist(), table.ranked()[::-1].tolist())
        for key, table in frame.tables.items()
    ]
    return {"tables": tables, "classes": frame.possible if isinstance(frame, NuScenesEvaluation) else None}


def restored(name: str, frame: dict[str, Any]) -> Official:
    evaluation: Official
    if name in FIGURES["nuscenes"]:
        evaluation = NuScenesEvaluation(frame["classes"], has_all_errors=False)
    else:
        evaluation = KittiEvaluation() if name in FIGURES["kitti"] else WaymoEvaluation()
    for key, totals, rows in frame["tables"]:
        evaluation.table(key if isinstance(key, str) else tuple(key)).add(totals, np.array(rows, float))
    return evaluation


def official_figure(name: str, clean: Sequence[Official], classes: Sequence[str]) -> Figure:
    """Return the function that pools frames. The clean frames decide which classes it is of."""

    def pooled(frames: Sequence[Any]) -> Any:
        return frames[0].pooling(frames)

    if name == "nuscenes_nds":
        return lambda frames: pooled(frames).result().nd_score if frames else None
    measure = pooled(clean).measure(() if name == "nuscenes_map" else classes)
    return lambda frames: float(measure.of(pooled(frames))) if frames else None
