"""Which topics are relayed: those listed, those that faults are aimed at, and those that consumers ask for."""

from functools import partial

from ...engine.engine import Engine
from ...errors import InputError, RosUnavailableError
from ...messages.message import Message, Stream
from ...messages.topic_names import FAULTED_PREFIX, META_SUFFIX
from ..inputs import Input, Inputs
from ..node import PolledNode
from ..relay_plan import RelayPlan
from ..routes import is_tf
from ..runtime import needs_generating, stream_for
from .message_path import MessagePath
from .outlet import Outlet
from .relay import Relay

# Each domain has these for itself.
_NEVER_BRIDGED = ("/rosout", "/parameter_events", "/diagnostics")


class RelayTable:
    """The injector's relays, one for each topic, and the side inputs that its faults subscribe to."""

    def __init__(
        self,
        sensors: PolledNode,
        stack: PolledNode,
        engine: Engine,
        plan: RelayPlan,
        path: MessagePath,
    ) -> None:
        """`sensors` subscribes and `stack` publishes. They are one node, except in a bridge."""
        self.plan, self.relays = plan, path.relays
        self.inputs = Inputs(sensors, is_patient=plan.is_patient)
        self.side_inputs: dict[str, Input] = {}
        self.needed: list[str] = []  # the side inputs that a fault cannot do without
        self._sensors, self._stack, self._engine, self._path = sensors, stack, engine, path
        self._followed: object = None
        self._judged: tuple[object, dict[tuple[str, str], bool]] = None, {}
        for source, target in plan.routes.items():
            self._add(source, target, is_optional=is_tf(source))

    def streams(self) -> list[Stream]:
        return [relay.stream for relay in self.relays.values() if relay.stream]

    def possible_streams(self) -> list[Stream]:
        """Those that are relayed, or would be if a fault were aimed at them."""
        offered = self.plan.offered()
        return [
            stream
            for topic, msgtype in self._unrelayed(self.inputs.published_topics()).items()
            if (not offered or topic in offered) and (stream := self._stream(topic, msgtype))
        ] + self.streams()

    def update(self) -> None:
        published = self.inputs.published_topics()
        self._announce(published)
        routes = {topic: relay.outlet.topic for topic, relay in self.relays.items()}
        implied, unasked = self.plan.implied(routes), self.plan.unasked(routes)
        named = {spec.exact_topic for spec in self._engine.scenario.faults if spec.exact_topic}
        for topic in sorted(named - self.relays.keys()):
            self._add(topic, implied.get(topic) or self.plan.output_for(topic))
        for topic in self.relays.keys() - self.plan.routes.keys():
            self.relays[topic].input.is_optional = topic not in named
        for topic, msgtype in self._unrelayed(published).items():
            target = implied.get(topic) or self.plan.output_for(topic)
            is_offered = topic in implied or (self.plan.is_bridge and not self.plan.routes)
            is_wanted = topic in unasked or (is_offered and self._is_wanted(target))
            if is_wanted or (not self.plan.routes and self._is_target(topic, msgtype)):
                self._add(topic, target, is_optional=True)
        self.follow_needs()

    def _add(self, source: str, target: str, *, is_optional: bool = False) -> None:
        resolved = self._stack.resolve_topic_name(target)
        if not self.plan.is_bridge and self._sensors.resolve_topic_name(source) == resolved:
            raise InputError(
                f"Remaps make {source} and {target} the same topic, {resolved}, so the injector would hear "
                "itself. Remap the stack, not the injector."
            )
        make_input = partial(
            Input,
            source,
            partial(self._path.receive, source),
            qos=self.plan.qos.get(source),
            is_optional=is_optional or source.endswith(META_SUFFIX),
        )
        outlet = Outlet(self._stack, target, self.plan.qos.get(target, {}))
        self.relays[source] = Relay(self._sensors, make_input, outlet)
        self.inputs.add(self.relays[source].input)

    def _announce(self, published: dict[str, str]) -> None:
        """Tell the rig of the clean topics. Our own outputs are no part of it."""
        clean = self._unrelayed(published) | {
            topic: published[topic] for topic in published.keys() & self.relays
        }
        self._engine.rig.announce(Stream.of(topic, msgtype) for topic, msgtype in sorted(clean.items()))

    def _unrelayed(self, published: dict[str, str]) -> dict[str, str]:
        """Published topics that are not relayed yet, and could be."""
        outputs = () if self.plan.is_bridge else {relay.outlet.topic for relay in self.relays.values()}
        return {
            topic: msgtype
            for topic, msgtype in published.items()
            if not (topic in self.relays or topic in outputs or topic.startswith(f"{FAULTED_PREFIX}/"))
            and not ("/_" in topic or topic in _NEVER_BRIDGED)
        }

    def _is_wanted(self, output: str) -> bool:
        """Whether it has a subscriber that no other injector serves."""
        is_served = not self.plan.is_bridge and self._stack.count_publishers(output)
        return bool(self._stack.count_subscribers(output)) and not is_served

    def _is_target(self, topic: str, msgtype: str) -> bool:
        scenario, rig = self._engine.scenario, self._engine.rig
        if self._judged[0] != (state := (scenario, len(rig.streams))):
            self._judged = state, {}
        verdicts = self._judged[1]
        if (topic, msgtype) not in verdicts:
            # Asked twice, so that only types which might be targets have to be installed.
            might_be = scenario.targets(Stream(topic, msgtype, has_header=True), rig)
            stream = self._stream(topic, msgtype, must_warn=True) if might_be else None
            verdicts[topic, msgtype] = stream is not None and scenario.targets(stream, rig)
        return verdicts[topic, msgtype]

    def _stream(self, topic: str, msgtype: str, *, must_warn: bool = False) -> Stream | None:
        if needs_generating(msgtype):
            return Stream.of(topic, msgtype)
        try:
            return stream_for(topic, msgtype)
        except RosUnavailableError as error:
            if must_warn:
                self._stack.warn_once(f"{topic} gets no faults. {error}")
            return None

    def follow_needs(self) -> None:
        """Relay the labels that a fault adds to, and listen to the boxes, tf and cameras that it reads."""
        scenario, rig, streams = self._engine.scenario, self._engine.rig, self.streams()
        if self._followed == (state := (scenario, streams, [(each, rig.kind(each)) for each in rig.streams])):
            return
        self._followed, required, helpful = state, dict[str, str](), dict[str, str]()
        for spec in scenario.faults:
            for topic in set(spec.at_full_strength.companions()) - self.relays.keys():
                self._add(topic, self.plan.output_for(topic), is_optional=True)
            for stream in streams:
                required |= spec.required_topics(stream, rig)
                helpful |= {each.topic: each.msgtype for each in spec.helpful_streams(stream, rig)}
        unheard = {topic: msgtype for topic, msgtype in helpful.items() if topic not in self.relays}
        for topic, msgtype in (unheard | required).items():
            if topic not in self.side_inputs:
                observe = partial(self._observe, Stream.of(topic, msgtype))
                self.side_inputs[topic] = self.inputs.add(
                    Input(topic, observe, msgtype=msgtype, is_optional=True)
                )
        for topic, msgtype in helpful.items():
            if Stream.of(topic, msgtype).is_static_tf:
                rig.await_static_tf(topic)
        self.needed = list(required)

    def _observe(self, stream: Stream, data: bytes) -> None:
        self._engine.observe(Message(stream, self._engine.now, data))
