"""Any ROS 2 stack, started afresh for each trial."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy

from corruption_injector.bags.playlist import playable_topics
from corruption_injector.bags.reader import Bag
from corruption_injector.bags.recorded_clock import sim_time_of
from corruption_injector.errors import StackError
from corruption_injector.messages.codecs import without_padding
from corruption_injector.messages.message import Message
from corruption_injector.rig.rig import Rig
from corruption_injector.ros.hosting.hosted_stack import MOST_ATTEMPTS, HostedStack, MissedAnswerError
from corruption_injector.ros.hosting.orders import DEFAULT_TIMEOUT, FeedPlan
from corruption_injector.ros.lock_step.habits import Habits
from corruption_injector.runtime.loop import run
from corruption_injector.scenario.model import Scenario

from ...stack.bag_source import bag_source
from ...stack.outlet import StackOutlet
from ...stack.trial import Trial
from ..metrics.kept import slimmed
from ..outcome import Cell
from ..plan import Command, Setup
from . import outside
from .system import ArrivalLog, SystemRun, Tap, check_applied, sensors_among, topics_to_read


class RosStack:
    """The system of a command that starts ROS 2 nodes. The faulted messages reach it under their own names."""

    def __init__(self, setup: Setup, command: Command, clean: Cell | None, *, keeps_all: bool = False) -> None:
        """With `keeps_all`, or a metric function, clouds and images among the outputs are kept whole."""
        self._keeps_all = keeps_all or bool(setup.measures.functions)
        self._setup, self._command, self._clean = setup, command, clean

    @contextmanager
    def run(self, bag: Bag, rig: Rig, scenario: Scenario) -> Iterator[SystemRun]:
        habits = deepcopy(self._clean.habits if self._clean else None) or Habits()
        if habits.is_known:  # before the stack is started for nothing
            inputs = [each for each in rig.streams if each.topic in habits.subscriptions]
            topics_to_read(bag, scenario, rig, inputs, None)
        plan = self._plan(bag, rig)
        for _ in range(MOST_ATTEMPTS):
            with HostedStack(self._command.words, plan, habits, self._command.folder) as stack:
                try:
                    result = self._replay(stack, plan, habits, bag, rig, scenario)
                except MissedAnswerError as missed:
                    habits = missed.habits
                    continue
                yield result  # it is scored while its processes end
                return
        raise StackError("The stack's answers come at times that cannot be foreseen. Play to it with --rate 1.")

    def _replay(
        self, stack: HostedStack, plan: FeedPlan, habits: Habits, bag: Bag, rig: Rig, scenario: Scenario
    ) -> SystemRun:
        setup, measures = self._setup, self._setup.measures
        tap, arrivals = Tap(lambda stream: outside.is_for_monitor(stream, setup.labels)), ArrivalLog()
        answers: dict[str, list[Message]] = {topic: [] for topic in plan.outputs}

        def hear(message: Message) -> None:
            message = without_padding(message)
            answers[message.topic].append(message if self._keeps_all else slimmed(message))

        # Once it is known what the stack reads, the first faults are made while it starts.
        played = list(habits.subscriptions if habits.is_known else stack.wiring().played)
        if not habits.is_known:
            outside.check_types(measures, stack.wiring().outputs)
        inputs = [each for each in rig.streams if each.topic in played]
        source = bag_source(bag, topics_to_read(bag, scenario, rig, inputs, setup.labels))
        trial = Trial(scenario, deepcopy(rig), StackOutlet(stack.send, played), tap)
        for _ in run(arrivals.watching(source), trial):
            pass
        check_applied(scenario, trial.engine)
        habits, wiring, log = stack.finish(hear), stack.wiring(), stack.keeper.log()

        if self._clean:
            producers, paced_by = self._clean.producers, self._clean.paced_by
        else:
            streams = sorted(wiring.outputs, key=lambda each: plan.outputs.index(each.topic))
            producers = outside.describe_outputs(
                measures, streams, wiring.inputs, played, rig, has_own_metrics=bool(measures.functions)
            )
            paced_by = {
                each.topic: outside.pacing_sensors(each, answers.get(each.topic, ()), arrivals, rig)
                for each in producers
            }
        cell = outside.outside_cell(producers, answers, paced_by)
        cell.habits, cell.notes, cell.seconds = habits, wiring.notes, trial.seconds
        faulted = [each.topic for each in inputs if scenario.targets(each, rig)]
        scored = (answers[topic] for topic in measures.detections)
        messages = outside.merged(cell, self._clean, faulted, tap.heard, scored, plan.start)
        read = {topic: arrivals[topic] for topic in played}
        return SystemRun(cell, messages, read, answers, log=log, ages=arrivals.ages)

    def _plan(self, bag: Bag, rig: Rig) -> FeedPlan:
        """A recorded copy of an output is not offered, or it would answer for a node that has failed."""
        measures = self._setup.measures
        offered = [
            each.stream
            for each in playable_topics(bag)
            if bag.count([each]) and (each.stream.is_tf or each.name not in measures.topics)
        ]
        return FeedPlan(
            offered=tuple(offered),
            sensors=frozenset(sensors_among([each.topic for each in offered], rig)),
            outputs=measures.topics,
            alarms=tuple(measures.alarms),
            start=sim_time_of(bag)(bag.start),
            rate=self._command.rate,
            timeout=self._command.timeout or DEFAULT_TIMEOUT,
        )
