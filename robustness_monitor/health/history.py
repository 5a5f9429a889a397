"""A run of reports, as the alarms in it."""

from collections.abc import Collection

from pydantic import BaseModel, Field

from corruption_injector.durations import SECOND
from corruption_injector.messages.versioned import VersionedJson

from .health_report import HealthReport, SensorHealth


class Alarm(BaseModel):
    """A span of time in which a sensor was reported unhealthy."""

    topic: str
    start: int  # on the driver's clock
    end: int | None = None  # None: it still holds
    reliability: float = 1.0  # the lowest
    reasons: dict[str, str] = {}  # by check

    def covers(self, topic: str, time: int) -> bool:
        """Whether it is about this topic and time, give or take what a slight change would move its ends by."""
        return (
            topic == self.topic
            and self.start - SECOND // 2 <= time
            and (self.end is None or time < self.end + SECOND // 2)
        )


class HealthHistory(VersionedJson):
    """The alarms of a whole run, gathered from its health reports."""

    sensors: list[SensorHealth] = Field(default_factory=list)  # at the end
    alarms: list[Alarm] = Field(default_factory=list)

    def add(self, report: HealthReport) -> None:
        was_alarmed = {sensor.topic for sensor in self.sensors if sensor.state == "alarm"}
        for sensor in report.sensors:
            if sensor.state == "alarm" and sensor.topic not in was_alarmed:
                self.alarms.append(Alarm(topic=sensor.topic, start=report.time))
            elif sensor.topic not in was_alarmed:
                continue
            alarm = next(each for each in reversed(self.alarms) if each.topic == sensor.topic)
            if sensor.state != "alarm":
                alarm.end = report.time
            reasons = dict(zip(sensor.checks, sensor.reasons, strict=True))
            # Each check keeps the words of the alarm's worst moment, not those of its fading.
            is_worst = sensor.reliability <= alarm.reliability
            alarm.reasons |= reasons if is_worst else reasons | alarm.reasons
            alarm.reliability = min(alarm.reliability, sensor.reliability)
        self.sensors = report.sensors

    def topics_in(self, state: str) -> list[str]:
        """Return the topics that ended in this state."""
        return [sensor.topic for sensor in self.sensors if sensor.state == state]

    def why_not_well(self, needed: Collection[str] = ()) -> str | None:
        """Return why the run must not pass a gate. The `needed` topics must have ended their warm-up."""
        if alarmed := sorted({alarm.topic for alarm in self.alarms}):
            return f"there are alarms on {', '.join(alarmed)}"
        if doubtful := self.topics_in("doubtful"):
            return f"{', '.join(doubtful)} may have been sick from the start"
        if unheard := [topic for topic in self.topics_in("learning") if topic in needed]:
            return f"{', '.join(unheard)} could not be judged"
        return None if self.topics_in("ok") else "no sensor's content could be judged"
