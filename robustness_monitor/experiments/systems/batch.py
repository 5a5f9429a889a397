"""Any program, run on a faulted bag."""

import heapq
import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from corruption_injector.bags.corrupt import CorruptOptions, corrupt_bag
from corruption_injector.bags.reader import Bag, open_bag
from corruption_injector.bags.recorded_clock import SimTime, at_sim_pace
from corruption_injector.bags.recorded_ledger import RecordedLedger
from corruption_injector.bags.writer import Destination
from corruption_injector.keeper import Keeper, describe_status
from corruption_injector.messages import types
from corruption_injector.messages.message import Message
from corruption_injector.rig.rig import Rig
from corruption_injector.ros.dds import private_domain
from corruption_injector.scenario.model import Scenario

from ...stack.bag_source import bag_source
from ..outcome import Cell
from ..plan import Command, Setup
from . import outside
from .leavings import Leavings
from .system import ArrivalLog, SystemRun, check_applied, topics_to_read

# Without --timeout, a faulted run may take this many times as long as the clean one, and this much more.
SLOWER, SLACK = 10, 60.0
# The clean run is known to hang only once none of its processes has worked for this long.
LONGEST_IDLE = 60.0
_TRUTH = (types.TF_MESSAGE, types.CAMERA_INFO)


class BatchProgram:
    """The system of a command with {bag} and {out} in it. Both paths are removed once it has been measured."""

    def __init__(self, setup: Setup, command: Command, clean: Cell | None) -> None:
        self._setup, self._command, self._clean = setup, command, clean

    @contextmanager
    def run(self, bag: Bag, rig: Rig, scenario: Scenario) -> Iterator[SystemRun]:
        measures, labels = self._setup.measures, self._setup.labels
        given = bag.without({topic for topic in measures.topics if not topic.endswith("/tf")})
        topics_to_read(given, scenario, rig, [each.stream for each in given.topics], labels)
        with Keeper() as keeper, ExitStack() as stack:
            started, path = time.perf_counter(), keeper.folder / ("bag.mcap" if bag.path.is_file() else "bag")
            is_mcap = any(each.path.suffix == ".mcap" for each in bag.storages)
            options = CorruptOptions(keep_going=True, jobs=1, rig=rig.stated)
            engine = corrupt_bag(
                given, Destination(path, storage="mcap" if is_mcap else None), scenario, options
            )
            check_applied(scenario, engine)
            seconds = {"faults": time.perf_counter() - started}
            (out := keeper.folder / "out").mkdir()
            seconds["program"] = self._execute(keeper, path, out)

            faulted = stack.enter_context(open_bag(path))
            pace = at_sim_pace(bag)  # the faults ran on a recorded /clock, so the deadline does too
            arrivals = _arrivals(given, rig, scenario, pace or int)
            cell, answers = Leavings(out, faulted, self._setup, rig, keeper).read(self._clean, arrivals)
            cell.seconds, ledger = seconds, RecordedLedger(faulted)
            side = _beside_outputs(bag, faulted, ledger, labels)
            if pace:
                answers = {topic: [each.at(pace(each.time)) for each in own] for topic, own in answers.items()}
                side = ledger.paced(side, pace)
            scored = [answers[each.topic] for each in cell.producers if each.is_detector]
            start = (pace or int)(bag.start)
            messages = outside.merged(cell, self._clean, ledger.topics, side, scored, start)
            yield SystemRun(cell, messages, arrivals, answers, arrivals.ages, folder=out, log=keeper.log())

    def _execute(self, keeper: Keeper, bag: Path, out: Path) -> float:
        """It may well play the bag to nodes of its own, so it too is kept from any real robot."""
        words = [each.replace("{bag}", str(bag)).replace("{out}", str(out)) for each in self._command.words]
        limit = self._command.timeout or (self._clean and SLOWER * self._clean.seconds["program"] + SLACK)
        with private_domain(os.environ) as environment:
            keeper.start(words, {"PYTHONUNBUFFERED": "1", **environment}, self._command.folder)
            started = time.perf_counter()
            status = keeper.wait(limit or None, idle=None if self._command.timeout else LONGEST_IDLE)
            seconds = time.perf_counter() - started
            keeper.stop()
        if status is None:
            raise keeper.failure(
                f"The program hangs: it had not ended after {seconds:.0f} s. To wait longer, give --timeout."
            )
        if status:
            raise keeper.failure(f"The program ended {describe_status(status)}.")
        return seconds


def _arrivals(bag: Bag, rig: Rig, scenario: Scenario, pace: SimTime) -> ArrivalLog:
    topics = [
        each for each in bag.topics if rig.kind(each.stream).is_sensor or scenario.targets(each.stream, rig)
    ]
    arrivals = ArrivalLog()
    for message in bag.messages(topics):
        arrivals.add(message, pace(message.time))
    return arrivals


def _beside_outputs(clean: Bag, faulted: Bag, ledger: RecordedLedger, labels: str | None) -> Iterator[Message]:
    """The labels are the faulted bag's, as an inserted obstacle is a label too. tf is the clean one's."""
    own = [
        each
        for each in faulted.topics
        if outside.is_for_monitor(each.stream, labels) or each.name in ledger.topics
    ]
    from_faulted = (
        each
        for each in ledger.merged(faulted.messages(own))
        if outside.is_for_monitor(each.stream, labels) and each.msgtype not in _TRUTH
    )
    truths = [each for each in clean.topics if each.msgtype in _TRUTH and clean.count([each])]
    ticks = bag_source(clean, truths) if truths else ()
    from_clean = (each.message.at(clean.start + each.elapsed) for each in ticks if each.message)
    return heapq.merge(from_clean, from_faulted, key=lambda each: each.time)
