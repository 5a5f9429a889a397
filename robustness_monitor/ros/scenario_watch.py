"""Asks the injector for its scenario, for the run folder."""

import time
from collections.abc import Callable
from typing import Any

from rcl_interfaces.srv import GetParameters

from corruption_injector.ros.node import PolledNode

ASK_PERIOD = 1.0


class ScenarioWatch:
    """Follows the scenario of the injector that publishes a ledger."""

    def __init__(self, node: PolledNode, ledger_topic: str, on_scenario: Callable[[str], None]) -> None:
        injector = ledger_topic.rpartition("/")[0] or "/injector"
        self._client = node.create_client(GetParameters, f"{injector}/get_parameters")
        self._on_scenario, self._asked = on_scenario, -ASK_PERIOD
        self._request: Any = None

    def poll(self) -> None:
        if self._request is not None and self._request.done():
            values, self._request = self._request.result().values, None
            if values and values[0].string_value:
                self._on_scenario(values[0].string_value)
        if time.monotonic() - self._asked >= ASK_PERIOD and self._client.service_is_ready():
            if self._request is not None:  # DDS can lose the reply to a new client
                self._client.remove_pending_request(self._request)
            self._asked = time.monotonic()
            self._request = self._client.call_async(GetParameters.Request(names=["scenario"]))
