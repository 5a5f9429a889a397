"""What a sweep found: the content of sweep.json."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from corruption_injector.messages.versioned import VersionedJson
from corruption_injector.scenario.model import FaultSpec

from ..stack.description import Producer
from .claim import RESULT_FILE
from .plan import SweepPlan

# unreached: it changed only what this detector does not read. unapplied: it changed nothing at all.
Status = Literal["done", "failed", "unreached", "unapplied", "pending"]


class CellName(BaseModel):
    """The folder, recording and seed of one stored cell."""

    folder: str  # under cells/
    recording: int  # its place in the plan
    seed: int | None  # None for a clean one


class Point(BaseModel):
    """A detector on the frames that a fault touched at one severity, pooled over recordings and seeds.

    Only `done` has figures.
    """

    severity: float
    strength: str = ""  # in the fault's own units
    status: Status
    cause: str | None = None
    cells: list[CellName] = []  # those that the figures are from
    frames: int | None = None
    unknown: int = 0  # frames whose condition cannot be told. They are in no figure, and fail every gate
    labels: int | None = None
    ap: float | None = None
    clean_ap: float | None = None  # of the same frames
    threshold: float | None = None  # the AP below which those frames count as broken
    rce: float | None = None
    recall: float | None = None
    availability: float | None = None
    time_to_notice: float | None = None  # the longest. None: health missed it at least once, or was not run


class BreakingPoint(BaseModel):
    """The severity at which a detector's AP falls below the threshold.

    `not_monotone`: it breaks, and is above the threshold again at a higher severity.
    """

    kind: Literal["found", "none", "not_monotone", "unknown"]
    threshold: float | None = None
    holds_at: float | None = None  # the severities on either side of the first crossing
    breaks_at: float | None = None
    strength: str = ""  # at `breaks_at`


class FaultResult(BaseModel):
    """One detector's figures under one fault, at every severity."""

    points: list[Point]  # at the plan's severities
    refinements: list[Point]
    ap_cor: float | None
    rce: float | None
    breaking_point: BreakingPoint


class DetectorResult(BaseModel):
    """One detector's figures over a whole sweep."""

    producer: Producer
    clean: Point
    faults: dict[str, FaultResult]  # by id
    # Over the faults that reach it. None while any of their cells has failed or is pending.
    ap_cor: float | None
    rce: float | None
    mrr: float | None
    clean_ap: float | None = None  # the same mean as `ap_cor`, of the same frames clean


class RequirementResult(BaseModel):
    """The result of checking one requirement against one detector and condition."""

    requirement: str
    detector: str
    condition: str
    passed: bool
    finding: str


class SweepResult(VersionedJson):
    """The content of sweep.json."""

    finished: bool
    plan: SweepPlan
    faults: list[FaultSpec]
    detectors: list[DetectorResult]
    failures: dict[str, str]  # the cause, by the cell's folder
    verdicts: list[RequirementResult]
    seconds: dict[str, float]  # summed over the cells: in faults, detectors, health and fusion, and in all
    warnings: list[str]


def read_sweep(folder: Path) -> SweepResult:
    return SweepResult.from_file(folder / RESULT_FILE, "sweep's result")
