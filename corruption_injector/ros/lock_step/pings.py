"""Asks nodes whether their callbacks are done. An executor answers a service call only between them."""

from collections import Counter
from collections.abc import Collection
from typing import Any

from rcl_interfaces.srv import GetParameterTypes

from .graph import node_name

_SERVICE = "/get_parameter_types"


class Pings:
    """A round of empty calls to the parameter service that nodes have by default."""

    def __init__(self, node: Any, names: Collection[str]) -> None:
        """Of `names`, those without the service are left out. `node` must not be spun."""
        services = {name for name, _ in node.get_service_names_and_types()}
        counts = Counter(node_name(*each) for each in node.get_node_names_and_namespaces())
        self._counts = {name: counts[name] for name in sorted(names) if name + _SERVICE in services}
        self._clients = {name: node.create_client(GetParameterTypes, name + _SERVICE) for name in self._counts}
        self._request = GetParameterTypes.Request()
        self._first: dict[str, int] = {}  # the number of each client's first call in this round
        self._replies: dict[str, Counter[int]] = {}

    def send(self) -> None:
        """Begin a round."""
        self._first = {name: each.handle.send_request(self._request) for name, each in self._clients.items()}
        self._replies = {name: Counter() for name in self._clients}

    def repeat(self) -> None:
        """Ask again. A server loses its reply to a client that it has not discovered yet."""
        for name in self._replies:
            self._clients[name].handle.send_request(self._request)

    def silent(self) -> list[str]:
        """Return the nodes that have not answered in this round. Nodes that share a name must all answer."""
        for name, replies in list(self._replies.items()):
            while (reply := self._clients[name].handle.take_response(GetParameterTypes.Response))[0]:
                if (number := reply[0].request_id.sequence_number) >= self._first[name]:
                    replies[number] += 1
            if max(replies.values(), default=0) >= self._counts[name]:
                del self._replies[name]
        return list(self._replies)

    def give_up_on(self, names: Collection[str]) -> None:
        for name in names:
            self._clients.pop(name, None)
            self._replies.pop(name, None)
