"""Whether a topic's subscribers would hear its first message."""

from collections.abc import Sequence
from typing import Any

from std_srvs.srv import Trigger

from ..messages.topic_names import FAULTED_PREFIX
from .calls import call
from .node import PolledNode
from .routes import Awaited
from .status import Status
from .wiring import full_name, is_consumer

ANSWER_SECONDS = 1.0


class Audience:
    """We can find a subscriber seconds before the injector that feeds it does, so the injector is asked."""

    def __init__(self, node: PolledNode) -> None:
        self._node = node
        self._clients: dict[str, Any] = {}

    def missing(self, required: Sequence[Awaited]) -> list[Awaited]:
        return [each for each in required if not self._is_heard(*each)]

    def _is_heard(self, topic: str, node: str) -> bool:
        readers = self._node.get_subscriptions_info_by_topic(topic)
        wanted = [each for each in readers if node in ("", each.node_name, full_name(each))]
        publishers = [full_name(each) for each in self._node.get_publishers_info_by_topic(topic)]
        if not wanted or (topic.startswith(f"{FAULTED_PREFIX}/") and not publishers):
            return False
        injectors = [name for name in publishers if self._node.count_publishers(f"{name}/ledger")]
        consumers = sum(map(is_consumer, readers))
        if injectors and not (node or consumers):
            return False
        return all(self._is_known_to(name, topic, consumers) for name in injectors)

    def _is_known_to(self, injector: str, topic: str, consumers: int) -> bool:
        if injector not in self._clients:
            self._clients[injector] = self._node.create_client(Trigger, f"{injector}/status")
        reply = call(
            self._clients[injector], Trigger.Request(), self._node.serve, ANSWER_SECONDS, may_repeat=True
        )
        if reply is None:
            return False
        outputs = [each for each in Status.from_json(reply.message).topics if each.output == topic]
        return all(len(each.consumers) >= consumers for each in outputs)
