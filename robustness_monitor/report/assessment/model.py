"""The content of an assessment, in report.json and on its page."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

from corruption_injector.messages.versioned import VersionedJson

from ...experiments.results import SweepResult
from ...experiments.sensor_list import ListedSensor

State = Literal["failed", "inconclusive", "partial", "unknown", "unjudged", "unreached", "untried", "passed"]
FolderKind = Literal["sweep", "search", "drive", "run"]
STATE_WORDS: dict[State, str] = {
    "passed": "passed",
    "failed": "failed",
    "inconclusive": "no result",
    "partial": "incomplete",
    "unknown": "not known",
    "unjudged": "not judged",
    "unreached": "not reached",
    "untried": "never tried",
}
STATE_MEANINGS: dict[State, str] = {
    "passed": "Every trial met the requirements that apply to it.",
    "failed": "A trial missed a requirement.",
    "inconclusive": "A trial crashed, did not finish, or gave no figure to judge.",
    "partial": "Some trials passed, and the others were not judged, not reached or not known.",
    "unknown": "The trials met their requirements, but nothing shows that the program reads this sensor.",
    "unjudged": "It ran, but no requirement applies to it.",
    "unreached": "The fault changed nothing that the system reads from this sensor.",
    "untried": "The fault suits this sensor, but no trial had it.",
}
# The columns for faults that change no sensor's own messages, and for folders that do not say which they do.
CALIBRATION, UNRECORDED = "tf and other topics", "sensor not recorded"


def overall(states: Iterable[State]) -> State:
    """Return the state of several trials. It is `passed` only if every one of them is."""
    found = set(states)
    for state in ("failed", "inconclusive"):
        if state in found:
            return state
    if found & {"passed", "partial"}:
        return "passed" if found == {"passed"} else "partial"
    others: tuple[State, ...] = "unknown", "unjudged", "unreached"
    return next((state for state in others if state in found), "untried")


class RecordingUsed(BaseModel):
    """A recording, and its checksum at the time of the run."""

    path: str
    checksum: str | None  # None: it is a simulated route, or none was recorded
    is_route: bool = False


class TriedFault(NamedTuple):
    """A fault that was on during a check."""

    fault: str  # its id
    severity: float
    strength: str


class RequirementCheck(BaseModel):
    """One limit of a requirement, on one output under one condition."""

    folder: str = ""  # its name in this report
    id: str | None = None
    text: str | None = None
    limit: str
    output: str = ""
    condition: str = ""
    state: State
    finding: str
    faults: list[TriedFault] = Field(default=[], exclude=True)  # of all the trials that it stands for


class TrialState(BaseModel):
    """What one fault at one severity showed about one sensor."""

    type: str
    fault: str  # its id
    sensor: str
    severity: float
    strength: str
    state: State
    note: str = ""


class Evidence(BaseModel):
    """One folder's part in an assessment. None stands for what the folder does not record."""

    kind: FolderKind
    folder: str
    name: str = ""  # the shortest end of its path that tells it from the others
    finished: bool
    started: datetime | None = None
    tool_version: str | None = None
    tool_checksum: str | None = None
    stack_version: str | None = None
    working_folder: str | None = None
    system: str
    recordings: list[RecordingUsed]
    problems: list[str] = []  # crashes and gaps, any of which rules out a pass
    warnings: list[str] = []
    caveats: list[str] = Field(default=[], exclude=True)  # what a pass here does not show
    limits: list[str] = Field(default=[], exclude=True)  # those that were checked, as the verdicts name them
    sweep: SweepResult | None = Field(default=None, exclude=True)
    checks: list[RequirementCheck] = Field(default=[], exclude=True)
    trials: list[TrialState] = Field(default=[], exclude=True)
    sensors: list[ListedSensor] = Field(default=[], exclude=True)


class RequirementVerdict(BaseModel):
    """One requirement, with its checks from every folder, the worst first."""

    id: str | None
    text: str | None
    limits: list[str]
    outputs: list[str]  # on which it was checked
    conditions: list[str]  # under which it was: each fault, with its severities and highest strength
    state: State
    checks: list[RequirementCheck]


class CoverageCell(BaseModel):
    """One type of fault on one sensor."""

    fault: str
    sensor: str
    state: State
    details: list[str]


class Assessment(VersionedJson):
    """The verdict on one or more folders."""

    kind: Literal["assessment"] = "assessment"
    written: datetime
    tool_version: str
    state: State
    headline: str
    cautions: list[str]
    folders: list[Evidence]
    requirements: list[RequirementVerdict]
    sensors: dict[str, str]  # each one's kind, by topic
    coverage: list[CoverageCell]  # a fault that does not suit a sensor has no cell
