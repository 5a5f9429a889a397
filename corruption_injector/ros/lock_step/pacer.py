"""One step of a replay: send something, then wait until the stack has done all that follows from it."""

import time
from collections.abc import Callable, Collection
from typing import Any

from rclpy.duration import Duration
from rclpy.qos import ReliabilityPolicy

from ...durations import SECOND
from ...errors import StackError
from ...messages.message import Message
from .activity import Activity, domain_sockets
from .graph import Graph
from .habits import Habits
from .lateness import LateAnswers
from .outputs import Outputs
from .pings import Pings

SHORTEST_NAP, LONGEST_NAP = 50e-6, 0.01
NAP_SHARE = 0.03  # of the time waited so far, which bounds the time lost by looking too late
CHECK_PERIOD = PING_PERIOD = 0.1
PING_ROUNDS = 4
ONE_DATAGRAM = 60_000


class LockStep:
    """The pace of a replay in which the clock stands while the stack works.

    The stack is done when all its threads sleep and each node has answered a ping. So nothing is waited for
    when a fault withholds an input, a node skips a frame, or its timer is not yet due.
    """

    def __init__(
        self,
        node: Any,
        activity: Activity,
        outputs: Outputs,
        habits: Habits,
        timeout: float,
        check: Callable[[], None],
    ) -> None:
        """`node` must not be spun. `check` raises if the wait should end."""
        self.heard: list[Message] = []  # for the caller to empty
        self._node, self._activity, self._outputs, self._habits = node, activity, outputs, habits
        self._timeout, self._check, self._check_due = timeout, check, 0.0
        self._pings, self._late = Pings(node, ()), LateAnswers(habits, (), (), self._hold)
        self._domain, self._drops = node.context.get_domain_id(), 0
        self._skips_pings = self._has_missed = self._is_playing = False
        self._now, self._moved_at, self._is_real_time, self._has_timers = 0, 0.0, False, False

    @property
    def has_missed(self) -> bool:
        """Whether the clock has moved on without an answer. The habits then know better."""
        return self._has_missed or self._late.has_missed

    def begin(self, graph: Graph, now: int, alarms: Collection[str] = ()) -> None:
        """Wait until each node that reads a topic has reached its executor."""
        topics = [each.topic for each in self._outputs.streams]
        writers = (name for topic in topics for name in graph.writers.get(topic, ()))
        self._pings = Pings(self._node, {*graph.listeners, *writers} - set(self._habits.mute))
        self._pings.send()
        give_up, repeat_at = time.monotonic() + self._timeout, time.monotonic() + PING_PERIOD
        while (silent := self._pings.silent()) and time.monotonic() < give_up:
            self._check()
            time.sleep(LONGEST_NAP)
            if time.monotonic() > repeat_at:
                self._pings.repeat()
                repeat_at = time.monotonic() + PING_PERIOD
        if silent and self._habits.is_known:
            raise self._hung()
        self._pings.give_up_on(silent)  # helpers that are never spun
        self._habits.mute += silent
        self._now, self._drops, self._has_timers = now, self._count_drops(), "/clock" in graph.readers
        self._is_real_time = any(map(graph.on_wall_clock, alarms))
        self._settle()
        # Whether we hear what is said this early is a race, unless it is latched.
        self.heard += [each for each in self._outputs.take(now) if each.topic in self._outputs.latched]
        self._skips_pings = self._habits.is_known and not self._habits.blocks
        self._is_playing = True
        self._late, self._moved_at = LateAnswers(self._habits, topics, alarms, self._hold), time.monotonic()

    def tick(self, now: int, publish: Callable[[], None]) -> None:
        """Move the clock on, and let the timers that are due run before any message of this instant."""
        if self._is_real_time or self._late.needs_real_time:
            due = self._moved_at + (now - self._now) / SECOND
            self._wait(lambda: time.monotonic() >= due, is_bounded=False)
            self._take(None)
        self._now, self._moved_at = now, time.monotonic()
        if self._has_timers:
            publish()
            if (
                self._skips_pings
            ):  # they would cost most of a tick. The next message's will show if that was wrong
                self._wait(self._activity.is_quiet)
            else:
                self._settle()
            self._take(None)

    def send(self, message: Message, publisher: Any, *, is_sensor: bool) -> None:
        publisher.publish(message.data)
        self._settle()
        if len(message.data) > ONE_DATAGRAM and (drops := self._count_drops()) > self._drops:
            self._drops = drops
            self._make_up_for_loss(message, publisher)
        self._take(message, is_sensor=is_sensor)

    def finish(self) -> None:
        self._settle()
        self._take(None)
        self._late.finish()

    def check_alive(self) -> None:
        """Raise unless every node still answers. For the end of a replay that did not wait for them."""
        self._pings.send()
        self._wait(lambda: not self._pings.silent())

    def _take(self, sent: Message | None, *, is_sensor: bool = False) -> None:
        self.heard += (heard := self._outputs.take(self._now))
        self._late.after(sent, heard, is_sensor=is_sensor)

    def _settle(self) -> None:
        """A node whose ping is unanswered when all sleep is blocked in a callback, and may yet publish."""
        self._wait(self._activity.is_quiet)
        for _ in range(PING_ROUNDS):
            self._pings.send()
            self._wait(lambda: not self._pings.silent() or self._activity.is_quiet())
            was_blocked = bool(self._pings.silent())
            self._wait(lambda: not self._pings.silent() and self._activity.is_quiet())
            if not was_blocked:
                return
            self._habits.blocks |= self._is_playing
            self._has_missed |= self._skips_pings and self._has_timers

    def _hold(self, output: str, seconds: float) -> list[Message]:
        give_up, start = time.monotonic() + seconds, len(self.heard)

        def has_come() -> bool:
            self.heard += self._outputs.take(self._now)
            return any(each.topic == output for each in self.heard[start:])

        self._wait(lambda: has_come() or time.monotonic() >= give_up, is_bounded=False)
        self._settle()  # work that has surfaced meanwhile takes as long as it takes
        has_come()
        return [each for each in self.heard[start:] if each.topic == output]

    def _wait(self, is_over: Callable[[], bool], *, is_bounded: bool = True) -> None:
        started = time.monotonic()
        while True:
            if (now := time.monotonic()) >= self._check_due:
                self._check_due = now + CHECK_PERIOD
                self._check()
            if is_over():
                return
            if is_bounded and now - started > self._timeout:
                raise self._hung()
            time.sleep(min(max((now - started) * NAP_SHARE, SHORTEST_NAP), LONGEST_NAP))

    def _hung(self) -> StackError:
        silent = self._pings.silent()
        if not silent:
            self._pings.send()
            time.sleep(PING_PERIOD)
            silent = self._pings.silent()
        who = f"The node {' and '.join(silent)}" if silent else "A thread of the stack"
        return StackError(
            f"{who} hangs: it was still at one step after {self._timeout:g} s. "
            "If it needs that long, raise --timeout."
        )

    def _count_drops(self) -> int:
        return sum(each.drops for each in domain_sockets(self._domain))

    def _make_up_for_loss(self, message: Message, publisher: Any) -> None:
        readers = self._node.get_subscriptions_info_by_topic(message.topic)
        if any(each.qos_profile.reliability == ReliabilityPolicy.BEST_EFFORT for each in readers):
            raise StackError(
                f"The kernel dropped part of a message on {message.topic}, which the stack reads best effort. "
                "Give it room with: sysctl -w net.core.rmem_max=16777216"
            )
        publisher.wait_for_all_acked(Duration(seconds=self._timeout))
        self._settle()
