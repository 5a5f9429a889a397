"""Service calls that survive DDS discovery."""

import time
from collections.abc import Callable
from typing import Any

RETRY_PERIOD = 0.5
_STEP = 0.05


def call(client: Any, request: Any, serve: Callable[[float], None], seconds: float, *, may_repeat: bool) -> Any:
    """The reply, or None after `seconds`.

    A server loses its reply to a client that it has not discovered yet, so a first call must be repeatable.
    """
    give_up, next_try = time.monotonic() + seconds, 0.0
    futures: list[Any] = []
    try:
        while time.monotonic() < give_up:
            if (may_repeat or not futures) and time.monotonic() >= next_try and client.service_is_ready():
                futures.append(client.call_async(request))
                next_try = time.monotonic() + RETRY_PERIOD
            serve(_STEP)
            if answered := next((future for future in futures if future.done()), None):
                return answered.result()
        return None
    finally:
        for future in futures:
            future.cancel()
            client.remove_pending_request(future)
