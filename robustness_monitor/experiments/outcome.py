"""What a worker is given for one cell, and what it gives back."""

from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import ConfigDict, Field

from corruption_injector.engine.ledger import Record
from corruption_injector.messages.versioned import VersionedJson
from corruption_injector.ros.lock_step.habits import Habits
from corruption_injector.scenario.model import Scenario

from ..driving.record import EpisodeRecord
from ..health.baseline import Baseline
from ..health.history import Alarm
from ..monitor.monitor_report import FrameRecord, Report
from ..monitor.settings import MonitorSettings
from ..stack.description import Producer
from . import dependencies
from .metrics.kept import KeptAnswers, KeptTopic
from .metrics.part import StoredParts
from .metrics.paths import StoredPaths
from .metrics.reference import StoredMessage
from .plan import Setup, SweptBag


class Cell(VersionedJson):
    """The stored result of one recording under one scenario.

    `unapplied`: the fault changed no message that anything reads.
    """

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    status: Literal["done", "unapplied", "failed"]
    cause: str | None = None
    producers: tuple[Producer, ...] = ()
    touched: tuple[str, ...] = ()  # the topics that the fault changed, and the LiDARs whose mounts it did
    applied: tuple[str, ...] = ()  # the ids of the faults that changed a message
    seconds: dict[str, float] = Field(default_factory=dict)
    notes: tuple[str, ...] = ()
    # Of a command: a checksum of each output, and the outputs in which that is not the clean run's.
    digests: dict[str, str] = Field(default_factory=dict)
    moved: tuple[str, ...] = ()
    # Of a batch program: a checksum of each output without its times, and the inputs that it names.
    contents: dict[str, str] = Field(default_factory=dict)
    stated_inputs: tuple[str, ...] = ()
    episode: EpisodeRecord | None = None  # of a route
    # Of a clean cell, for the faulted ones.
    baseline: Baseline | None = None  # what health learnt
    health_alarms: tuple[Alarm, ...] = ()  # those that it raises by that baseline without any fault
    outputs: tuple[StoredMessage, ...] = ()  # the detections that stand in for labels
    kept: dict[str, KeptTopic] = Field(default_factory=dict)  # the outputs that other metrics compare with
    habits: Habits | None = None
    paced_by: dict[str, tuple[str, ...]] = Field(default_factory=dict)  # whose stamps each output keeps
    has_metrics_file: bool = False
    is_repeatable: bool = Field(default=False, exclude=True)  # the sweep sets it, once it has run it again
    # What its name's checksum cannot cover: the files that were read, and why there may be more.
    files: dict[str, str] = Field(default_factory=dict)
    doubt: str | None = None
    attempt: str = ""  # the run of a sweep that it may be reused in, if not in any

    def is_reusable(self, attempt: str) -> bool:
        """One that failed is tried again, as the cause may have been the machine's."""
        if self.status == "failed" or self.attempt != attempt:
            return False
        return (self.doubt is None or bool(attempt)) and dependencies.are_unchanged(self.files)


class Task(NamedTuple):
    """The input of one sweep cell: a recording, a setup and a scenario."""

    recording: SweptBag
    setup: Setup
    code: str  # the setup's fingerprint
    scenario: Scenario
    clean: Cell | None  # None: this is the clean one
    repeat: int = 0  # how often the same has been run before, to learn the noise
    bag: Path | None = None  # where to save a route's episode


class Outcome(NamedTuple):
    """The result of running one sweep cell, with all that its folder holds."""

    cell: Cell
    settings: MonitorSettings | None = None
    report: Report | None = None
    records: tuple[FrameRecord | Record, ...] = ()
    parts: StoredParts | None = None
    answers: KeptAnswers | None = None
    log: str = ""
    paths: StoredPaths | None = None
    needs_new_process: bool = False  # it failed, as its worker could not import the user's code a second time


def failure(cause: str, log: str = "") -> Outcome:
    return Outcome(Cell(status="failed", cause=cause), log=log)
