"""QoS events. Each handler slows every turn of the executor, and mismatches are read from the graph instead."""

from collections.abc import Callable
from typing import Any

try:
    from rclpy.event_handler import PublisherEventCallbacks, SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import PublisherEventCallbacks, SubscriptionEventCallbacks


def no_events() -> Any:
    return PublisherEventCallbacks(use_default_callbacks=False)


def on_loss(count: Callable[[int], None]) -> Any:
    return SubscriptionEventCallbacks(
        message_lost=lambda loss: count(loss.total_count_change), use_default_callbacks=False
    )
