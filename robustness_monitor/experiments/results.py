"""What a sweep found: the content of sweep.json."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, model_validator

from corruption_injector.messages.versioned import VersionedJson

from ..stack.description import Producer
from .claim import RESULT_FILE
from .metrics.part import OF_DETECTORS, Meaning
from .plan import SweepPlan
from .sensor_list import ListedSensor
from .stored_faults import StoredFault

# unreached: it changed only what this detector does not read. unapplied: it changed nothing at all.
Status = Literal["done", "failed", "unreached", "unapplied", "pending"]
# changed: beyond noise, and it is not known which way is better. unmeasured: the figure is gone.
Verdict = Literal["worse", "changed", "unmeasured", "noise", "better", "same"]
Figures = dict[str, float | None]  # by metric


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
    cause: str | None = None  # why it has no figures, or why those that it has pass no gate
    cells: list[CellName] = []  # those that the figures are from
    touched: list[str] = []  # the topics that the fault changed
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
    metrics: Figures = {}
    clean_metrics: Figures = {}  # of the same frames
    withheld: dict[str, str] = {}  # why a metric is None
    repeats: list[Figures] = []  # its metrics in further runs of the same cells

    @model_validator(mode="after")
    def _with_monitors_figures(self) -> "Point":
        if self.status == "done" and self.labels is not None:
            own = {name: getattr(self, name) for name in OF_DETECTORS}
            if self.time_to_notice is None:
                del own["time_to_notice"]
            # Not by assignment, which would count as set in a file that lacks it.
            vars(self)["metrics"] = own | {name: each for name, each in self.metrics.items() if name not in own}
        return self


class BreakingPoint(BaseModel):
    """The severity at which a figure passes its threshold.

    `not_monotone`: it breaks, and holds again at a higher severity.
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
    breaking_point: BreakingPoint  # by AP
    breaking_points: dict[str, BreakingPoint] = {}  # by each of the plan's limits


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
    metrics: dict[str, Meaning] = OF_DETECTORS  # all that are measured of it

    def planned_points(self) -> Iterator[tuple[str, Point]]:
        """Yield the clean point, whose fault is empty, and each fault's at the plan's severities."""
        yield "", self.clean
        yield from ((name, point) for name, fault in self.faults.items() for point in fault.points)


class RequirementResult(BaseModel):
    """The result of checking one requirement against one detector and condition."""

    requirement: str
    detector: str
    condition: str
    passed: bool
    finding: str
    id: str | None = None
    text: str | None = None


class MetricChange(BaseModel):
    """One figure in an earlier sweep and in this one."""

    detector: str
    fault: str  # empty when clean
    severity: float | None  # None: it is the mean over all faults
    metric: str
    earlier: float | None
    now: float | None
    outcome: Verdict
    cause: str | None = None  # why it is unmeasured
    size: float = Field(default=0, exclude=True)  # of the change: in a share, or relative to the earlier figure
    is_suspect: bool = Field(default=False, exclude=True)  # further runs could change the outcome

    @property
    def is_regression(self) -> bool:
        return self.outcome in ("worse", "changed", "unmeasured")

    @property
    def condition(self) -> str:
        return f"{self.fault} {self.severity:g}" if self.severity else self.fault or "clean"


class SweepResult(VersionedJson):
    """The content of sweep.json."""

    finished: bool
    plan: SweepPlan
    faults: list[StoredFault]
    detectors: list[DetectorResult]
    failures: dict[str, str]  # the cause, by the cell's folder
    verdicts: list[RequirementResult]
    seconds: dict[str, float]  # summed over the cells: in faults, detectors, health and fusion, and in all
    warnings: list[str]
    is_repeatable: bool | None = None  # whether repeated trials gave the same. None: it was not tried
    sensors: list[ListedSensor] = Field(default_factory=list)
    known_read: list[str] | None = None  # of a batch program only: the topics that it is shown to read


def read_sweep(folder: Path) -> SweepResult:
    return SweepResult.from_file(folder / RESULT_FILE, "sweep's result")


def shown_metrics(detector: DetectorResult, plan: SweepPlan) -> list[str]:
    """Return the metrics that get a table of their own. The monitor's are in the table of AP."""
    hidden = {*OF_DETECTORS} if detector.producer.is_detector else set()
    if detector.clean.metrics.get("latency") == 0:  # as it is in lock-step, unless a fault delays the input
        hidden.add("latency")
    return [name for name in detector.metrics if name not in hidden - {each.metric for each in plan.limits}]
