"""From a detector's points to what each fault costs it, and all of them together."""

from collections.abc import Sequence

from ..scoring.robustness import Pair, summarise_pairs
from ..stack.description import Producer
from .breaking import breaking_point, breaking_point_of
from .metrics.part import Meaning
from .plan import SweepPlan
from .results import DetectorResult, FaultResult, Point


def fault_result(plan: SweepPlan, clean: Point, tried: Sequence[Point]) -> FaultResult:
    """Return one fault's cost and breaking point, from its points in order of severity."""
    tried = [
        point.model_copy(
            update={"threshold": None if point.clean_ap is None else plan.threshold.ap(point.clean_ap)}
        )
        for point in tried
    ]
    points = [point for point in tried if point.severity in plan.severities]
    pairs = _pairs(points)
    cost = summarise_pairs({"": pairs}) if pairs and _is_whole(points) else None
    return FaultResult(
        points=points,
        refinements=[point for point in tried if point.severity not in plan.severities],
        ap_cor=cost.ap_cor if cost else None,
        rce=cost.rce if cost else None,
        breaking_point=breaking_point(clean, tried, None if clean.ap is None else plan.threshold.ap(clean.ap)),
        breaking_points={each.metric: breaking_point_of(each, tried) for each in plan.limits},
    )


def detector_result(
    producer: Producer, clean: Point, faults: dict[str, FaultResult], metrics: dict[str, Meaning]
) -> DetectorResult:
    """Return the means over the faults that reach a detector."""
    pairs = {name: own for name, result in faults.items() if (own := _pairs(result.points))}
    is_whole = all(_is_whole(result.points) for result in faults.values())
    cost = summarise_pairs(pairs) if pairs and is_whole else None
    figures = {name: getattr(cost, name, None) for name in ("ap_cor", "rce", "mrr")}
    for result in faults.values():
        result.breaking_points = {
            name: each for name, each in result.breaking_points.items() if name in metrics
        }
    return DetectorResult(
        producer=producer,
        clean=clean,
        faults=faults,
        metrics=metrics,
        clean_ap=cost.clean if cost else None,
        **figures,
    )


def _pairs(points: Sequence[Point]) -> list[Pair]:
    return [
        Pair(each.clean_ap, each.ap) for each in points if each.clean_ap is not None and each.ap is not None
    ]


def _is_whole(points: Sequence[Point]) -> bool:
    """A mean that lacks a point, which may be the worst, would flatter."""
    return not any(
        point.status in ("failed", "pending")
        or point.frames == 0
        or (point.ap is not None and point.clean_ap is None)
        for point in points
    )
