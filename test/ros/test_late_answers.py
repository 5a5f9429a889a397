"""What lock-step learns of a node that answers its latest scan on a wall-clock timer, on a made-up clock."""

import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest
from samples import LIDAR, MS, SECOND, scan_bytes

from corruption_injector.messages.message import Message, Stream
from corruption_injector.ros.hosting.hosted_stack import MOST_ATTEMPTS
from corruption_injector.ros.lock_step import lateness
from corruption_injector.ros.lock_step.habits import Habits

OUTPUT = Stream.of("/out", LIDAR.msgtype)
SCANS = [
    Message(LIDAR, now, scan_bytes(np.ones((1, 4), "<f4"), now))
    for now in range(SECOND, SECOND + 1200 * MS, 100 * MS)
]
UNSTAMPED = Message(Stream.of("/out", "std_msgs/msg/Float32"), 0, b"\0\1\0\0\0\0\0\0")


class TimerNode:
    def __init__(self, period, phase, step, is_stamped):
        self.now, self.latest, self.answers = 0.0, None, 0
        self.period, self.phase, self.step, self.is_stamped = period, phase, step, is_stamped

    def hear(self, scan):
        self.latest = scan
        return self.wait(self.step)

    def wait(self, seconds):
        due = (math.floor(self.now / self.period - self.phase + 1e-9) + 1 + self.phase) * self.period
        if self.latest is None or due > self.now + seconds:
            self.now += max(seconds, 0)
            return []
        answer = Message(OUTPUT, 0, self.latest.data) if self.is_stamped else UNSTAMPED
        self.now, self.latest, self.answers = due, None, self.answers + 1
        return [answer]


class SkippingNode(TimerNode):
    def hear(self, scan):
        self.now += self.step
        return [Message(OUTPUT, 0, scan.data)] * (SCANS.index(scan) % 2)


def replay(monkeypatch, make_node, habits):
    """Returns the node of the first replay that need not be repeated."""
    for _ in range(MOST_ATTEMPTS):
        node = make_node()
        monkeypatch.setattr(lateness, "time", SimpleNamespace(monotonic=lambda node=node: node.now))
        late = lateness.LateAnswers(habits, ["/out"], (), lambda _, seconds, node=node: node.wait(seconds))
        for scan in itertools.takewhile(lambda _, late=late: not late.has_missed, SCANS):
            late.after(scan, node.hear(scan), is_sensor=True)
        if not late.has_missed:
            late.finish()
        if not late.has_missed:
            habits.is_known = True
            return node
    raise AssertionError("it never settled")


@pytest.mark.parametrize("is_stamped", [True, False])
@pytest.mark.parametrize("period", [0.05, 0.1, 0.5, 1.0])
def test_a_wall_timer_gets_every_scan_whatever_its_phase_and_the_machines_speed(
    monkeypatch, period, is_stamped
):
    for phase, step in itertools.product(np.arange(0.01, 1, 0.02), (0.001, 0.004, 0.008, 0.03)):
        habits = Habits()
        for each in (phase, 1 - phase):  # the clean trial, and a later one
            node = replay(monkeypatch, lambda: TimerNode(period, each, step, is_stamped), habits)  # noqa: B023
            assert node.answers == len(SCANS), (phase, step)


def test_a_node_that_skips_scans_is_waited_for_in_the_clean_trial_only(monkeypatch):
    habits = Habits()
    first, later = (replay(monkeypatch, lambda: SkippingNode(1, 0, 0.001, True), habits) for _ in range(2))
    assert (first.now < 2, later.now) == (True, pytest.approx(0.012))
