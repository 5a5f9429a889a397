"""Waits for answers that come while the stack looks idle, and learns which those are."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence

from ...messages.message import Message
from .habits import Habits, Lateness

# A wait lasts a multiple of the longest that an answer has taken, and this much more.
MARGIN = 0.1
PROBES = 3  # waits in vain, after which an input is known not to bring an output on
MOST_SURPRISES = 3
LONGEST_GUESS = 1.0  # of the time that an answer took, where its stamp does not tell
TIMER_HOLD = 1.2  # longer than the period of a usual wall-clock timer, such as that of diagnostics
LAST_HOLD = 5.0
MOST_BACKLOG, STAMPS_KEPT = 50, 2000

# Keeps the clock still until an output has come, or for some seconds. Returns the output's messages.
Hold = Callable[[str, float], list[Message]]


class LateAnswers:
    """The part of lock-step for work that neither the scheduler nor a ping shows.

    An answer with the stamp of the message just sent is in time. Any other makes its output suspect, and so
    does a skipped message, since a wall-clock timer can fire during a step by chance. The clock is then held
    after each input, to see whether the output comes meanwhile.
    """

    def __init__(self, habits: Habits, outputs: Collection[str], alarms: Collection[str], hold: Hold) -> None:
        self.has_missed = False  # the clock has moved on without an answer that was on its way
        self._habits, self._outputs, self._alarms, self._hold = habits, outputs, alarms, hold
        self._started = self._step_ended = time.monotonic()
        self._first_suspects = set(habits.late)
        self._heard_count = Counter[str]()
        self._answered: defaultdict[str, set[str]] = defaultdict(set)  # by output, inputs answered in time
        self._heard_at: dict[str, float] = {}
        self._sent: dict[int | None, tuple[str, float]] = {}  # by stamp, the sensor and the moment
        self._sent_count = Counter[str]()
        self._unwaited: defaultdict[str, set[str]] = defaultdict(set)  # by output, inputs

    @property
    def needs_real_time(self) -> bool:
        """Whether an output follows the wall clock. An alarm may, unless it has shown that it does not."""
        is_unproven = self._habits.is_known and not set(self._alarms) <= set(self._habits.timely)
        return is_unproven or any(each.ticks for each in self._habits.late.values())

    def after(self, sent: Message | None, heard: Sequence[Message], *, is_sensor: bool) -> None:
        """Take what came of a step that sent a message, or only the clock, and wait for what may follow."""
        self._step_ended = time.monotonic()
        if sent and is_sensor:
            self._sent_count[sent.topic] += 1
            self._sent[sent.stamp or 0] = sent.topic, time.monotonic()
            if len(self._sent) > STAMPS_KEPT:
                del self._sent[next(iter(self._sent))]
        for output in self._outputs:
            own = [each for each in heard if each.topic == output]
            late = self._habits.late.get(output)
            if late and late.ticks:
                self._follow_timer(output, late, sent, own)
            elif own and not _answers(own, sent):
                self._came_unproven(output, sent, own[0])
            elif sent and not own:
                self._await(output, sent.topic)
            elif sent and is_sensor:
                self._answered[output].add(sent.topic)
            if own:
                self._heard_at[output] = time.monotonic()
                self._heard_count[output] += 1

    def finish(self) -> None:
        """Make sure that nothing was still on its way, and note the outputs that were never late."""
        habits = self._habits
        for output in () if habits.is_known else self._outputs:
            if output not in (*self._heard_at, *self._alarms) and self._hold(output, LAST_HOLD):
                habits.late[output] = Lateness(_patience(time.monotonic() - self._started))
                self.has_missed = True
            elif self._is_untested(output):
                habits.late.setdefault(output, Lateness(MARGIN))
                self.has_missed = True
        for output, late in () if self.has_missed else list(habits.late.items()):
            if not (late.triggers or late.ticks):
                del habits.late[output]
                habits.timely.append(output)

    def _is_untested(self, output: str) -> bool:
        """Whether an output began so near the end that none of the messages it skipped was waited for."""
        late = self._habits.late.get(output)
        if output in (*self._first_suspects, *self._alarms) or (late and (late.silences or late.triggers)):
            return False
        has_skipped = not self._unwaited[output].isdisjoint(self._sent_count)
        return has_skipped and 0 < self._heard_count[output] < PROBES

    def _came_unproven(self, output: str, sent: Message | None, answer: Message) -> None:
        late = self._habits.late.get(output)
        if output in self._habits.timely or (output in self._alarms and self._habits.is_known):
            return
        if output in self._alarms:
            self._test_alarm(output)
        elif late is None:
            self._habits.late[output] = Lateness(_patience(self._time_taken(answer)))
            self._drain(output)
        elif late.triggers and not (sent and sent.topic in late.triggers):
            late.patience, late.surprises, late.silences = 2 * late.patience, late.surprises + 1, {}
            late.ticks, self.has_missed = late.surprises >= MOST_SURPRISES, True
            self._drain(output)
        elif output not in self._heard_at:  # a node that is warming up has not answered the first probes
            late.silences = {}

    def _time_taken(self, answer: Message) -> float:
        now = time.monotonic()
        _, sent_at = self._sent.get(answer.stamp, ("", now - LONGEST_GUESS))
        return now - max(sent_at, self._heard_at.get(answer.topic, self._started))

    def _test_alarm(self, output: str) -> None:
        if self._hold(output, TIMER_HOLD):
            self._habits.late[output], self.has_missed = Lateness(0, ticks=True), True
        else:
            self._habits.timely.append(output)

    def _drain(self, output: str) -> None:
        """Let a worker finish its backlog. A timer shows itself by saying more than it was asked."""
        late, stamps = self._habits.late[output], Counter[int | None]()
        most = min(max(self._sent_count.values(), default=0), MOST_BACKLOG) + 1
        while not late.ticks and (heard := self._hold(output, late.patience)):
            stamps.update(each.stamp for each in heard)
            unasked = sum(count for stamp, count in stamps.items() if stamp not in self._sent)
            repeats = max((count for stamp, count in stamps.items() if stamp), default=0)
            late.ticks, self.has_missed = unasked > most or repeats > PROBES, True
        if late.ticks:
            late.triggers = [*{self._sent[each][0] for each in stamps if each in self._sent}]

    def _await(self, output: str, topic: str) -> None:
        is_learning = not self._habits.is_known and topic in self._sent_count
        if is_learning and topic in self._answered[output] and output not in self._alarms:
            self._habits.late.setdefault(output, Lateness(MARGIN))
        late = self._habits.late.get(output)
        if late is None or (topic not in late.triggers and late.silences.get(topic, 0) >= PROBES):
            self._unwaited[output].add(topic)
            return
        started = time.monotonic()
        # Until one wait has been in vain, each outlasts a timer. The outputs share that time.
        least = self._step_ended + TIMER_HOLD - started if is_learning and topic not in late.silences else 0
        if not self._hold(output, max(late.patience, least)):
            late.silences[topic] = late.silences.get(topic, 0) + 1
            return
        self._heard_at[output] = time.monotonic()
        late.patience = max(late.patience, _patience(self._heard_at[output] - started))
        if topic not in late.triggers:
            late.triggers.append(topic)
            self.has_missed |= topic in self._unwaited[output]
            self._drain(output)

    def _follow_timer(self, output: str, late: Lateness, sent: Message | None, heard: list[Message]) -> None:
        """A timer that passes on its input's stamp is given the time to do so."""
        give_up = time.monotonic() + late.patience
        while sent and sent.topic in late.triggers and not _answers(heard, sent):
            if not (heard := self._hold(output, give_up - time.monotonic())):
                return


def _answers(heard: Sequence[Message], sent: Message | None) -> bool:
    return sent is not None and sent.stamp is not None and any(each.stamp == sent.stamp for each in heard)


def _patience(taken: float) -> float:
    return 2 * taken + MARGIN
