"""What the health node publishes."""

from typing import Literal

from pydantic import BaseModel

from corruption_injector.messages.versioned import VersionedJson


class SensorHealth(BaseModel):
    """One sensor's entry in a health report."""

    topic: str
    state: Literal["learning", "ok", "alarm"]
    reliability: float  # from 0 to 1
    reasons: list[str]
    checks: list[str] = []  # the check behind each reason


class HealthReport(VersionedJson):
    """The message that the health node publishes."""

    time: int  # on the driver's clock
    sensors: list[SensorHealth]
