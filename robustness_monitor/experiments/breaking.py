"""Where a score first crosses a threshold."""

from collections.abc import Sequence

from .results import BreakingPoint, Point


def breaking_point(clean: Point, points: Sequence[Point], threshold: float | None) -> BreakingPoint:
    """A fault that changed nothing broke nothing. One that failed to run may have."""
    ranked = [
        point for point in sorted(points, key=lambda point: point.severity) if point.status != "unapplied"
    ]
    if threshold is None or not clean.ap or clean.ap < threshold or not ranked:
        return BreakingPoint(kind="unknown", threshold=threshold)
    holds_at = 0.0
    for index, point in enumerate(ranked):
        if point.ap is None:
            return BreakingPoint(kind="unknown", threshold=threshold, holds_at=holds_at)
        if point.ap < threshold:
            comes_back = any(later.ap is not None and later.ap >= threshold for later in ranked[index:])
            return BreakingPoint(
                kind="not_monotone" if comes_back else "found",
                threshold=threshold,
                holds_at=holds_at,
                breaks_at=point.severity,
                strength=point.strength,
            )
        holds_at = point.severity
    return BreakingPoint(kind="none", threshold=threshold, holds_at=holds_at)


def next_severity(found: BreakingPoint) -> float | None:
    return None if found.holds_at is None or found.breaks_at is None else (found.holds_at + found.breaks_at) / 2


def describe(found: BreakingPoint) -> str:
    if found.breaks_at is None:
        return found.kind
    place = f"{found.breaks_at:.3g}" + (f" ({found.strength})" if found.strength else "")
    return place if found.kind == "found" else f"not monotone: first at {place}"
