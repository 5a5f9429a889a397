"""What a search found: the content of search.json."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from corruption_injector.faults.params import MAX_SEVERITY
from corruption_injector.messages.versioned import VersionedJson

from ..claim import SEARCH_FILE
from ..plan import SweepPlan
from ..results import CellName, RequirementResult
from ..sensor_list import ListedSensor
from ..stored_faults import StoredFault

Stage = Literal["clean", "explore", "shrink", "confirm", "replay"]
# unscored: a requirement got no figure. unreached: its faults changed nothing that a requirement is about.
TrialOutcome = Literal["broken", "held", "crashed", "unscored", "unreached"]
SearchOutcome = Literal["found", "broken_clean", "held", "inconclusive", "pending"]


class SearchSettings(BaseModel):
    """How far and how long a search looks."""

    trials: int = 100  # of exploring. Shrinking and confirming come on top
    most_faults: int = 3
    most_severity: float = MAX_SEVERITY
    most_total: float | None = None
    time_step: float | None = None
    keeps_timing: bool = False
    confirmations: int = 5
    sampler: Literal["optuna", "random"] = "optuna"
    at_once: int = 8
    stops_at_first: bool = False


class CheckedFigure(RequirementResult):
    """One requirement's verdict on one output in one trial, with its numbers."""

    number: int  # the requirement's place in its file, from 0
    metric: str
    limit: float
    value: float | None = None  # None too for an infinity, and an alarm that never came
    clean: float | None = None  # of the same frames
    # The share of the way from the clean figure to the limit that is left. None: there is no figure to judge.
    margin: float | None = None
    # It has no figure only because the search cut the faults down to frames that cannot give one.
    is_excused: bool = Field(default=False, exclude=True)

    @property
    def is_broken(self) -> bool:
        return self.margin is not None and not self.passed


class SearchTrial(BaseModel):
    """One combination of faults, pooled over the recordings and its seeds."""

    stage: Stage
    faults: list[StoredFault]
    seeds: list[int]
    outcome: TrialOutcome
    cause: str | None = None  # why it crashed or is unscored
    margin: float | None = None  # the least of its checks'
    checks: list[CheckedFigure] = []
    shortened_to: float | None = None  # the seconds of the briefest fault whose time the search cut short
    applied: list[str] = []  # the ids of the faults that changed a message
    touched: list[str] = []  # the topics that they changed
    strengths: dict[str, str] = {}  # by id, in the fault's own units
    cells: list[CellName] = []


class Minimal(BaseModel):
    """The mildest failure that was found. The numbers are places among the search's trials."""

    trial: int
    strengths: dict[str, str]  # by id, in the fault's own units
    milder: list[int]  # each with one fault less, or one step weaker or shorter
    again: int  # the same once more
    confirmations: list[int]  # on seeds that played no part in finding or shrinking it
    is_confirmed: bool | None  # whether most of those broke. None: none were asked for
    # The further seeds on which it was shrunk, as a milder one broke too few of them.
    shrunk_on: list[int] = []


class SearchResult(VersionedJson):
    """The content of search.json."""

    finished: bool
    outcome: SearchOutcome
    plan: SweepPlan
    settings: SearchSettings
    faults: list[StoredFault]
    trials: list[SearchTrial]  # in the order asked. The first is the clean run
    caps: dict[str, float] = Field(default_factory=dict)  # the highest severity open to each searched fault
    minimal: Minimal | None = None
    shrunk: list[int] = Field(default_factory=list)  # each failure once shrunk, in the order found
    replay: list[str] = Field(default_factory=list)  # the command that fails on minimal.yaml
    gaps: list[str] = Field(default_factory=list)  # why finding nothing is no pass
    verdicts: list[RequirementResult] = Field(default_factory=list)
    failures: dict[str, str] = Field(default_factory=dict)  # the cause, by the cell's folder
    seconds: dict[str, float] = Field(default_factory=dict)
    warnings: list[str] = Field(default_factory=list)
    is_repeatable: bool | None = None
    sensors: list[ListedSensor] = Field(default_factory=list)
    known_read: list[str] | None = None  # of a batch program only: the topics that it is shown to read


def read_search(folder: Path) -> SearchResult:
    return SearchResult.from_file(folder / SEARCH_FILE, "search's result", max_bytes=1 << 31)
