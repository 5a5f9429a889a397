"""The live driver: clean topics in, faulted topics and the ledger out."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any

from rcl_interfaces.msg import ParameterDescriptor, SetParametersResult

from ..durations import SECOND
from ..engine.engine import Engine, Output
from ..engine.ledger import LedgerFile, Record
from ..errors import InputError, RosUnavailableError
from ..faults.warm_up import warm_up
from ..messages import types
from ..messages.label_meta import META_SUFFIX
from ..messages.packet import Stream
from ..scenario.loading import parse_scenario
from ..scenario.model import Scenario
from .inputs import Input, Inputs
from .node import PolledNode, check_topic_name
from .qos import LATCHED
from .relay import Relay
from .routes import OUTPUT_PREFIX, check_scenario_fits, default_output
from .runtime import message_class, stream_for

LEDGER_DEPTH = 1000
# Workers queue delayed messages without waking the executor, so it looks this often.
IDLE_PERIOD = 0.02
NOT_APPLIED_AFTER = 5.0


class InjectorNode(PolledNode):
    """With `routes`, relays just those topics. Without, every topic that the scenario targets."""

    def __init__(
        self, scenario: Scenario, routes: Mapping[str, str], ledger: LedgerFile, *, wait: bool
    ) -> None:
        warm_up()
        super().__init__("injector")
        self._routes, self._ledger = routes, ledger
        self._ledger_publisher = self.create_publisher(
            message_class(types.STRING), "~/ledger", LATCHED.profile(LEDGER_DEPTH)
        )
        self._inputs = Inputs(self, allow_lookalikes=wait)
        self._relays: dict[str, Relay] = {}
        self._side_inputs: set[str] = set()
        self._followed: tuple[Scenario, list[Stream]] | None = None

        about = ParameterDescriptor(
            description="The scenario, as YAML. A bad one is refused and the old one stays."
        )
        at_launch = self.declare_parameter("scenario", scenario.to_yaml(), about).value
        self.engine = Engine(self._checked(at_launch), self._keep)
        self.add_on_set_parameters_callback(self._change_scenario)
        for source, target in routes.items():
            self._add_relay(source, target)

    def poll(self) -> float:
        if self._inputs.refresh_if_due():
            if not self._routes:
                self._discover()
            self._follow_needs()
            self._check_health()
        self._dispatch()
        release, now = self.engine.delayed.next_release, self.reading()
        if release is None or now is None or self.get_parameter("use_sim_time").value:
            return IDLE_PERIOD
        return min(max((release - now) / SECOND, 0), IDLE_PERIOD)

    def finish(self) -> None:
        for relay in self._relays.values():
            relay.stop_work()
        restored = self.engine.stop()
        self._publish(restored)
        for output in restored:
            self._relays[output.stream.topic].flush()

    def losses(self) -> list[str]:
        return self._inputs.losses()

    def _add_relay(self, source: str, target: str) -> None:
        self._relays[source] = Relay(
            self, self.engine, source, target, self._dispatch, is_optional=source.endswith(META_SUFFIX)
        )
        self._inputs.add(self._relays[source].input)

    def _discover(self) -> None:
        scenario = self.engine.scenario
        wanted = {spec.exact_topic for spec in scenario.faults if spec.exact_topic}
        if any(spec.exact_topic is None for spec in scenario.faults):
            for topic, msgtype in self._inputs.published_topics().items():
                is_own_or_hidden = topic.startswith(f"{OUTPUT_PREFIX}/") or "/_" in topic
                if topic not in self._relays and not is_own_or_hidden and self._is_target(topic, msgtype):
                    wanted.add(topic)
        for topic in sorted(wanted - self._relays.keys()):
            self._add_relay(topic, default_output(topic))

    def _follow_needs(self) -> None:
        """Relay the labels that a fault adds to, and listen to the boxes, tf and cameras that it reads."""
        scenario, streams = (
            self.engine.scenario,
            [relay.stream for relay in self._relays.values() if relay.stream],
        )
        if self._followed == (scenario, streams):
            return
        self._followed = scenario, streams
        for spec in scenario.faults:
            for topic in set(spec.at_full_strength.companions()) - self._relays.keys():
                self._add_relay(topic, default_output(topic))
            for topic, msgtype in (pair for stream in streams for pair in spec.side_inputs(stream).items()):
                if topic not in self._side_inputs:
                    self._side_inputs.add(topic)
                    hear = partial(self.engine.observe, Stream.of(topic, msgtype))
                    self._inputs.add(
                        Input(topic, hear, msgtype=msgtype, is_optional=msgtype == types.TF_MESSAGE)
                    )

    def _is_target(self, topic: str, msgtype: str) -> bool:
        targets = self.engine.scenario.targets
        try:
            # Asked twice, so that only types which might be targets have to be installed.
            return targets(Stream(topic, msgtype, has_header=True)) and targets(stream_for(topic, msgtype))
        except RosUnavailableError as error:
            self.warn(f"{topic} gets no faults. {error}", period=math.inf)
            return False

    def _check_health(self) -> None:
        for relay in self._relays.values():
            relay.raise_any_failure()
        if warning := self.clock_warning():
            self.warn(warning)
        for spec in self.engine.never_applied():
            if self.engine.has_started(spec, seconds_ago=NOT_APPLIED_AFTER):
                self.warn(f"So far, {self.engine.why_not_applied(spec)}.", spec.id)

    def _dispatch(self) -> None:
        self._publish(self.engine.tick(self.reading()))
        for job in self.engine.ready_jobs():
            self._relays[job.packet.stream.topic].start(job)

    def _publish(self, outputs: Iterable[Output]) -> None:
        for output in outputs:
            self._relays[output.stream.topic].publish(output.data)

    def _keep(self, record: Record) -> None:
        self._ledger.append(record)
        self._ledger_publisher.publish(record.encode())
        if record.is_trouble:
            fate = "" if record.outcome == "shed" else " It was forwarded untouched."
            self.warn(f"{record.reason}.{fate}", (record.topic, record.outcome))

    def _checked(self, text: str) -> Scenario:
        scenario = parse_scenario(text)
        check_scenario_fits(scenario, self._routes)
        for spec in scenario.faults:
            for topic in filter(None, (spec.exact_topic, spec.params.get("boxes"), spec.params.get("labels"))):
                check_topic_name(topic)
        return scenario

    def _change_scenario(self, parameters: Sequence[Any]) -> SetParametersResult:
        for parameter in parameters:
            if parameter.name == "scenario":
                try:
                    self.engine.replace_scenario(self._checked(str(parameter.value)))
                except InputError as error:
                    self.warn(f"Refused a scenario change, and kept the old one. {error}", "refused", period=0)
                    return SetParametersResult(successful=False, reason=str(error))
                # Someone who adds a topic to a running test must not be able to stop it with a typo.
                self._inputs.allow_lookalikes = True
        return SetParametersResult(successful=True)
