"""Fail2Drive's summary of CARLA leaderboard drives, and the same for clean drives against faulted ones."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import NamedTuple

from pydantic import BaseModel

from corruption_injector.messages.versioned import VersionedJson

GENERALIZATION_OFFSET = 1000
# By category and scenario, the ids of its Base routes.
SCENARIOS = {
    "Visual-lon": {
        "HardBrake": range(35, 40),
        "ObscuredStop": range(45, 50),
        "RightOfWay": range(55, 60),
        "PedestrianOtherBlocker": range(70, 75),
        "Animals": range(75, 85),
    },
    "Visual-lat": {
        "BadParking": range(10),
        "ConstructionPermutations": range(15, 20),
        "CustomObstacles": range(20, 30),
    },
    "Behavior": {
        "ConstructionPedestrian": range(10, 15),
        "FullyBlocked": range(30, 35),
        "PedestriansOnRoad": range(85, 90),
        "Wall": range(95, 100),
    },
    "Robustness": {
        "ImageOnObject": range(40, 45),
        "OppositeConstruction": range(50, 55),
        "PassableObstacles": range(60, 65),
        "PedestrianCrowd": range(65, 70),
        "RightConstruction": range(90, 95),
    },
}
_PLACES = {
    base + offset: (category, scenario)
    for category, scenarios in SCENARIOS.items()
    for scenario, ids in scenarios.items()
    for base in ids
    for offset in (0, GENERALIZATION_OFFSET)
}


class Drive(NamedTuple):
    route: int
    score: float
    is_success: bool


class Scores(BaseModel):
    """In percent. In a change, None means that the figure was 0 to begin with."""

    DS: float | None
    SR: float | None
    HM: float | None


class DrivingComparison(BaseModel):
    """None where a side has no drives."""

    drives: tuple[int, int]
    before: Scores | None
    after: Scores | None
    change: Scores | None


class DrivingResult(VersionedJson):
    sides: tuple[str, str]  # what `before` and `after` are
    overall: DrivingComparison
    categories: dict[str, DrivingComparison]
    scenarios: dict[str, DrivingComparison]
    pairs: dict[str, DrivingComparison]


def is_known_route(route: int) -> bool:
    return route in _PLACES


def generalisation_gap(drives: Sequence[Drive]) -> DrivingResult:
    base = [drive for drive in drives if drive.route < GENERALIZATION_OFFSET]
    shifted = [drive._replace(route=drive.route - GENERALIZATION_OFFSET) for drive in drives]
    return compare(base, [drive for drive in shifted if drive.route >= 0], ("Base", "Generalization"))


def compare(before: Sequence[Drive], after: Sequence[Drive], sides: tuple[str, str]) -> DrivingResult:
    """Drives of one route are a pair. Figures are taken over each group's pooled drives, not pair by pair."""

    def grouped(group_of: Callable[[int], str]) -> dict[str, DrivingComparison]:
        groups: defaultdict[str, tuple[list[Drive], list[Drive]]] = defaultdict(lambda: ([], []))
        for side, drives in enumerate((before, after)):
            for drive in drives:
                groups[group_of(drive.route)][side].append(drive)
        return {group: _comparison(*groups[group]) for group in sorted(groups)}

    return DrivingResult(
        sides=sides,
        overall=_comparison(before, after, decimals=1),
        categories=grouped(lambda route: _PLACES.get(route, ("other", "other"))[0]),
        scenarios=grouped(lambda route: _PLACES.get(route, ("other", "other"))[1]),
        pairs=grouped(lambda route: f"{route:04d}"),
    )


def harmonic_mean(score: float, success: float) -> float:
    return 2 * score * success / (score + success) if score and success else 0.0


def _comparison(before: Sequence[Drive], after: Sequence[Drive], decimals: int = 6) -> DrivingComparison:
    """The benchmark rounds its overall figures before it goes on from them."""
    first, second, change = _scores(before, decimals), _scores(after, decimals), None
    if first and second:
        pairs = {name: (value, getattr(second, name)) for name, value in first}
        change = Scores(
            **{
                name: round(100 * (new / old - 1), decimals) if old else None
                for name, (old, new) in pairs.items()
            }
        )
    return DrivingComparison(drives=(len(before), len(after)), before=first, after=second, change=change)


def _scores(drives: Sequence[Drive], decimals: int) -> Scores | None:
    if not drives:
        return None
    score = round(fmean(drive.score for drive in drives), decimals)
    success = round(100 * fmean(drive.is_success for drive in drives), decimals)
    return Scores(DS=score, SR=success, HM=round(harmonic_mean(score, success), decimals))
