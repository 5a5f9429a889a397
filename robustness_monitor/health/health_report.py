"""What the health node publishes."""

from typing import Literal

from pydantic import BaseModel

from corruption_injector.messages.versioned import VersionedJson

# `timing_only`: no check looks at its content. `doubtful`: it may have been sick in its warm-up.
State = Literal["learning", "ok", "timing_only", "doubtful", "alarm"]


class SensorHealth(BaseModel):
    """One sensor's entry in a health report."""

    topic: str
    state: State
    reliability: float  # from 0 to 1
    reasons: list[str]
    checks: list[str] = []  # the check behind each reason
    judged_by: list[str] = []  # the checks that look at its content now
    doubts: list[str] = []  # what was suspect in its warm-up


class HealthReport(VersionedJson):
    """The message that the health node publishes."""

    time: int  # on the driver's clock
    sensors: list[SensorHealth]
