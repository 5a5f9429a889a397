"""Where a score first crosses a threshold."""

from collections.abc import Sequence

from .results import BreakingPoint, Point


def breaking_point(clean: Point, points: Sequence[Point], threshold: float | None) -> BreakingPoint:
    """Return where AP first falls below a point's threshold.

    A fault that changed nothing broke nothing. One that failed to run may have, and so may unknown frames.
    `clean` and `threshold` are of the whole recordings, and stand in where no point has frames of its own.
    """
    ranked = [
        point for point in sorted(points, key=lambda point: point.severity) if point.status != "unapplied"
    ]
    whole = clean.model_copy(update={"clean_ap": clean.ap, "threshold": threshold})
    first = next((point for point in ranked if point.threshold is not None), whole)
    threshold = first.threshold
    if not (ranked and _can_break(first)):
        return BreakingPoint(kind="unknown", threshold=threshold)
    holds_at = 0.0
    for index, point in enumerate(ranked):
        if (holds := _holds(point)) is None:
            return BreakingPoint(kind="unknown", threshold=threshold, holds_at=holds_at)
        if not holds:
            return BreakingPoint(
                kind="not_monotone" if any(map(_holds, ranked[index:])) else "found",
                threshold=point.threshold,
                holds_at=holds_at,
                breaks_at=point.severity,
                strength=point.strength,
            )
        holds_at, threshold = point.severity, point.threshold
    return BreakingPoint(kind="none", threshold=threshold, holds_at=holds_at)


def _can_break(point: Point) -> bool:
    """Frames that are broken even when clean tell nothing about a fault."""
    return point.threshold is not None and bool(point.clean_ap) and (point.clean_ap or 0) >= point.threshold


def _holds(point: Point) -> bool | None:
    if point.ap is None or point.threshold is None or not _can_break(point):
        return None
    return False if point.ap < point.threshold else None if point.unknown else True


def next_severity(found: BreakingPoint) -> float | None:
    return None if found.holds_at is None or found.breaks_at is None else (found.holds_at + found.breaks_at) / 2


def describe(found: BreakingPoint) -> str:
    if found.breaks_at is None:
        return found.kind
    place = f"{found.breaks_at:.3g}" + (f" ({found.strength})" if found.strength else "")
    return place if found.kind == "found" else f"not monotone: first at {place}"
