"""What the monitor publishes, and what it keeps of each frame."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import BaseModel, Field
from pydantic.json_schema import SkipJsonSchema

from corruption_injector.counting import counted
from corruption_injector.messages.versioned import VersionedJson

from ..scoring.calibration import ScoreCalibration
from ..scoring.precision_recall import Accuracy, ClassAccuracy
from ..scoring.robustness import Difference, Pair, Robustness, summarise_pairs
from ..scoring.trajectory import TrajectoryScores, with_trajectory_options

Phase = Literal["clean", "faulted", "recovered"]
Delivery = Literal["answered", "injected", "late", "lost"]
UNKNOWN = "unknown"
MOST_UNPAIRED = 0.1  # the share of a condition's frames that a cost may leave out


def is_nearly_all(paired: int, unpaired: int) -> bool:
    """Whether the frames that have a clean partner can stand for them all."""
    return unpaired <= round(MOST_UNPAIRED * (paired + unpaired))


def under(condition: str) -> str:
    """Return a condition's name as a phrase: "under fog", "after fog" or "when clean"."""
    if condition.startswith("after "):
        return condition
    return "when clean" if condition == "clean" else f"under {condition}"


class Latency(BaseModel):
    """The median, 95th percentile and maximum of a detector's latency."""

    median: int
    p95: int
    max: int


class Figures(Accuracy):
    """A detector's accuracy, availability and latency over some frames."""

    frames: int
    availability: float  # the share of frames answered in time
    unanswered: dict[Delivery, int]  # injected: by a fault. late: past the deadline. lost: neither
    latency_ms: Latency | None
    streaming_ap: float | None  # of what had arrived by each frame's own moment
    synchronised: float | None


class Details(Figures):
    """A detector's figures, broken down by class and range."""

    classes: dict[str, ClassAccuracy]
    ranges: dict[str, Accuracy]
    calibration: ScoreCalibration | None
    against_clean: Difference | None
    protocol: dict[str, object] | None  # what `score --json` prints


class Condition(BaseModel):
    """A detector's figures under one set of faults, or after it, or with none."""

    name: str
    phase: Phase
    faults: tuple[str, ...]  # in force, or for "recovered", the last that were
    run: Details
    window: Figures | None
    no_cost: str | None = None  # why its cost is withheld

    def paired(self, *, is_labelled: bool) -> Pair | None:
        """Return its AP beside that of the same frames clean, if they were heard."""
        if not is_labelled:  # the clean detections are the labels, and find all of themselves
            return None if self.run.ap is None else Pair(1.0, self.run.ap)
        own = self.run.against_clean
        return Pair(own.clean, own.faulted) if own else None


def robustness_of(conditions: Iterable[Condition], *, is_labelled: bool) -> Robustness | None:
    """Return the summaries, with each faulted condition as one fault. All need their own frames clean."""
    faulted = [each for each in conditions if each.phase == "faulted" and each.run.ap is not None]
    pairs = {each.name: [pair] for each in faulted if (pair := each.paired(is_labelled=is_labelled))}
    return summarise_pairs(pairs) if pairs and len(pairs) == len(faulted) else None


class Episode(BaseModel):
    """One span of a fault, and how soon a detector degraded and recovered.

    Times are in seconds. One that has not come, or cannot be told, is None.
    """

    fault: str
    type: str
    severity: float  # the highest that it reached
    # Its parameters at that severity, for the dashboard. They are not stored again, as the ledger has them.
    params: SkipJsonSchema[dict[str, Any]] = Field(default={}, exclude=True)
    start: float
    end: float | None = None
    time_to_degrade: float | None = None
    time_to_recover: float | None = None  # from its end
    time_to_notice: float | None = None  # until the health node's first alarm
    # The frames that were compared with the same frames clean. Without any, a missing time is unknown.
    frames_compared: int = 0
    frames_compared_after: int = 0  # from its end until it recovered


class DetectorReport(BaseModel):
    """One detector's entry in the monitor's report."""

    topic: str
    run: Details | None
    window: Figures | None
    conditions: list[Condition]
    scenes: dict[str, Figures]
    episodes: list[Episode]
    robustness: Robustness | None
    left_out: dict[str, int]  # frames not scored, by cause
    unknown: dict[str, int] = {}  # those of them whose condition cannot be told, by cause
    current: str | None = None  # the name of its latest frame's condition
    unreached: list[str] = []  # faults that touched only topics which it does not read
    clean_window_ap: float | None = None  # of the frames of `window`, clean
    unpaired: dict[str, int] = {}  # frames that have no clean answer, by condition
    no_cost: str | None = None  # why `robustness` is withheld


class PoseFigures(BaseModel):
    """A trajectory's errors over some stretch, as RMSE in metres. They need most of it to be covered."""

    seconds: float
    coverage: float
    position_error: float | None
    rpe: float | None


class PoseCondition(PoseFigures):
    """A trajectory's figures under one set of faults, or after it, or before any."""

    name: str
    phase: Phase
    faults: tuple[str, ...]


class TrajectoryReport(BaseModel):
    """The trajectory's entry in the monitor's report."""

    topic: str
    truth: str
    run: TrajectoryScores | None = None
    window: PoseFigures | None = None
    current: str | None = None
    anchor: Literal["world", "first pose"] = "world"  # what the two share, for a position error
    conditions: list[PoseCondition] = []
    unknown: dict[str, float] = {}  # the seconds whose condition cannot be told, by cause
    unreached: list[str] = []
    notes: list[str] = []

    def caveats(self) -> list[str]:
        caveats = self.notes + [
            f"The condition of {seconds:.1f} s of the trajectory is unknown, as {cause}."
            for cause, seconds in self.unknown.items()
        ]
        causes = self.run.withheld if self.run else {}
        if name := next((each for each in ("ate", "rpe") if each in causes), None):
            cause = with_trajectory_options(causes[name].partition(". --partial")[0])
            caveats.append(f"The trajectory has no {name.upper()}: {cause.rstrip('.')}.")
        return caveats


class SyncReport(BaseModel):
    """The counts of messages and of synchronised pairs."""

    messages: dict[str, int]  # by topic
    pairs: int


class Report(VersionedJson):
    """The message that the monitor publishes."""

    elapsed: float
    finished: bool
    reference: Literal["labels", "clean"]
    classes: tuple[str, ...]
    protocol: str | None
    current: str | None  # the name of the latest frame's condition
    detectors: list[DetectorReport]
    sync: SyncReport | None
    ledger_gaps: int
    warnings: list[str]
    trajectory: TrajectoryReport | None = None
    has_health: bool | None = None  # whether any health report was heard. None: it was not recorded

    def spared(self) -> list[str]:
        """Return the detectors whose latest frame is clean, while a fault is on another's."""
        phases = {
            each.topic: next((own.phase for own in each.conditions if own.name == each.current), None)
            for each in self.detectors
        }
        is_on = "faulted" in phases.values()
        return [topic for topic, phase in phases.items() if is_on and phase in ("clean", "recovered")]

    def caveats(self) -> list[str]:
        """Its warnings, and whatever else its figures leave out."""
        caveats = list(self.warnings)
        if self.ledger_gaps:
            records = counted(self.ledger_gaps, "ledger records")
            caveats.append(f"{records} never arrived.")
        for cause in dict.fromkeys(cause for each in self.detectors for cause in each.left_out):
            counts = {each.topic: each.left_out[cause] for each in self.detectors if cause in each.left_out}
            where = f" on {', '.join(counts)}" if len(counts) < len(self.detectors) else ""
            caveats.append(f"{counted(max(counts.values()), 'frames', 'were')} not scored{where}: {cause}.")
        for each in self.detectors:
            if each.unpaired:
                parts = ", ".join(f"{count} {under(name)}" for name, count in each.unpaired.items())
                frames = counted(sum(each.unpaired.values()), "frames")
                caveats.append(f"{frames} of {each.topic} had no clean partner: {parts}.")
            causes = dict.fromkeys(filter(None, (*(own.no_cost for own in each.conditions), each.no_cost)))
            caveats += [f"No cost is given, as {cause}." for cause in causes]
        return caveats + (self.trajectory.caveats() if self.trajectory else [])


class ClassRecord(BaseModel):
    """One class's label count and detections in a frame record."""

    labels: int
    scores: list[float]
    true: list[bool]


class AnswerRecord(BaseModel):
    """One detector's entry in a frame record."""

    delivery: Delivery
    latency_ms: float | None
    left_out: str | None = None
    condition: str | None = None  # its name, or `unknown`
    faults: dict[str, float] = {}  # the severity of each that reached this detector
    classes: dict[str, ClassRecord] = {}


class FrameRecord(VersionedJson):
    """The stored result of one scored frame."""

    time: float
    stamp: int
    scene: str | None
    source_frame: str | None
    labels_checksum: str | None = None
    faults: dict[str, float]  # the severity of each
    detectors: dict[str, AnswerRecord]
