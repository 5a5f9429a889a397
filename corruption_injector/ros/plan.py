"""Which topics an injector was told to relay, and how."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from ..errors import InputError, suggest
from ..messages.topic_names import TF_TOPICS
from .qos_overrides import QosOverrides, parse_qos
from .routes import companions, default_output, parse_routes

# Printed once the injector relays. A launch file starts the stack on it.
READY = "The injector is ready."


@dataclass(frozen=True)
class Plan:
    """With `routes`, just those topics and their companions are relayed. Without, any that is wanted."""

    routes: Mapping[str, str]
    qos: QosOverrides
    is_bridge: bool
    is_patient: bool

    def output_for(self, topic: str) -> str:
        return topic if self.is_bridge else default_output(topic)

    def on_demand(self, routes: Mapping[str, str]) -> dict[str, str]:
        """Relayed only once someone wants them, since a subscriber makes image_transport start compressing."""
        if self.is_bridge:
            return companions(routes) | {
                topic: topic for topic in ("/clock", *TF_TOPICS) if topic not in routes
            }
        return {source: target for source, target in companions(routes).items() if source != target}

    def offered(self) -> Collection[str]:
        """The inputs that a fault may be aimed at. Empty: any."""
        return {*self.routes, *self.on_demand(self.routes)} if self.routes else ()


def make_plan(
    topic_flags: Sequence[str], qos_flags: Sequence[str], *, is_bridge: bool, is_patient: bool
) -> Plan:
    plan = Plan(parse_routes(topic_flags, is_bridge=is_bridge), parse_qos(qos_flags), is_bridge, is_patient)
    listed, implied = {*plan.routes, *plan.routes.values()}, plan.on_demand(plan.routes)
    for topic in plan.qos:
        if listed and topic not in {*listed, *implied, *implied.values()}:
            raise InputError(f"--qos is for '{topic}', which is no input or output. {suggest(topic, listed)}")
    return plan
