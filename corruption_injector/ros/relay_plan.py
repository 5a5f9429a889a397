"""Which topics an injector was told to relay, and how."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ..errors import InputError, suggest
from ..messages.topic_names import META_SUFFIX, TF_TOPICS
from .qos_overrides import QosOverrides, parse_qos
from .routes import companions, default_output, parse_routes

# Printed once the injector relays. A launch file starts the stack on it.
READY = "The injector is ready."
_ALWAYS_BRIDGED = ("/clock", *TF_TOPICS)


@dataclass(frozen=True)
class RelayPlan:
    """The choice of which topics the injector relays, and under which names.

    With `routes`, just those topics and their companions are relayed. Without, any that is wanted.
    """

    routes: Mapping[str, str]
    qos: QosOverrides
    is_bridge: bool
    is_patient: bool

    def output_for(self, topic: str) -> str:
        return topic if self.is_bridge else default_output(topic)

    def on_demand(self, routes: Mapping[str, str]) -> dict[str, str]:
        """Relayed only once someone wants them, since a subscriber makes image_transport start compressing."""
        implied = companions(routes).items()
        return {source: target for source, target in implied if self.is_bridge or source != target}

    def unasked(self, routes: Mapping[str, str]) -> dict[str, str]:
        """What a bridge carries anyway. Our nodes, like recorders, subscribe only once there is a publisher."""
        if not self.is_bridge:
            return {}
        metas = {source + META_SUFFIX: target + META_SUFFIX for source, target in routes.items()}
        return {topic: topic for topic in _ALWAYS_BRIDGED} | metas

    def implied(self, routes: Mapping[str, str]) -> dict[str, str]:
        return self.on_demand(routes) | self.unasked(routes)

    def offered(self) -> Collection[str]:
        """The inputs that a fault may be aimed at. Empty: any."""
        return {*self.routes, *self.implied(self.routes)} if self.routes else ()


def make_plan(
    topic_flags: Sequence[str], qos_flags: Sequence[str], *, is_bridge: bool, is_patient: bool
) -> RelayPlan:
    plan = RelayPlan(
        parse_routes(topic_flags, is_bridge=is_bridge), parse_qos(qos_flags), is_bridge, is_patient
    )
    listed, implied = {*plan.routes, *plan.routes.values()}, plan.implied(plan.routes)
    for topic in plan.qos:
        if listed and topic not in {*listed, *implied, *implied.values()}:
            raise InputError(f"--qos is for '{topic}', which is no input or output. {suggest(topic, listed)}")
    return plan
