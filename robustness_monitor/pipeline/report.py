"""What the monitor publishes."""

from typing import Literal

from pydantic import BaseModel

from corruption_injector.messages.versioned import VersionedJson

Phase = Literal["clean", "faulted", "recovered"]
Delivery = Literal["answered", "injected", "late", "lost"]


class Figures(BaseModel):
    """None marks a figure with no meaning, such as recall without labels."""

    frames: int
    labels: int
    availability: float  # the share of frames answered in time
    precision: float | None
    recall: float | None
    ap: float | None
    unanswered: dict[Delivery, int]  # injected: by a fault. late: past the deadline. lost: neither


class Condition(BaseModel):
    name: str
    phase: Phase
    faults: tuple[str, ...]  # in force, or for "recovered", the last that were
    run: Figures
    window: Figures | None


class Report(VersionedJson):
    elapsed: float
    classes: tuple[str, ...]
    current: str | None  # the name of the latest frame's condition
    window: Figures | None
    conditions: list[Condition]
    left_out: dict[str, int]  # frames not scored, by cause
    ledger_gaps: int
    warnings: list[str]
