"""How long after its sensor's message an output comes."""

from collections.abc import Mapping

from corruption_injector.durations import SECOND

from .observation import Observation
from .part import NO_ANSWER, Part, error_in


class AnswerLatency:
    """The measure of an output that keeps a sensor's stamps."""

    def __init__(self, topic: str, taken: Mapping[int | None, int]) -> None:
        """`taken` has the time of each of that sensor's clean messages, by its stamp."""
        self._topic, self._taken = topic, taken

    def measure(self, trial: Observation) -> dict[str, Part]:
        firsts = {
            each.stamp: each for each in reversed(trial.outputs[self._topic]) if each.stamp in self._taken
        }
        answers = list(reversed(firsts.values()))
        part = Part(
            meaning=error_in("s"),
            pooling="mean",
            values=[max(each.time - self._taken[each.stamp], 0) / SECOND for each in answers],
            frames=[each.stamp or 0 for each in answers],
            touched=list(map(trial.exposure.touches, answers)),
            withheld=None if answers else NO_ANSWER,
        )
        return {"latency": part}
