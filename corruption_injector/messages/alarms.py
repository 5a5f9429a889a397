"""What a stack's own alarm says."""

from ..errors import InputError
from . import cdr
from .message import Message

BOOL, DIAGNOSTICS = "std_msgs/msg/Bool", "diagnostic_msgs/msg/DiagnosticArray"

Sounding = dict[str, bool]  # by the status's name


def check_alarm_type(topic: str, msgtype: str) -> None:
    if msgtype not in (BOOL, DIAGNOSTICS):
        raise InputError(f"{topic} is {msgtype}, but an alarm is a {BOOL} or a {DIAGNOSTICS}.")


def sounding(message: Message, name: str = "") -> Sounding:
    """Return whether each status that has `name` in its own is other than OK. A Bool is one status."""
    check_alarm_type(message.topic, message.msgtype)
    with message.naming_errors():
        wire = cdr.deserialize(message.data, message.msgtype)
    if message.msgtype == BOOL:
        return {"": bool(wire.data)}
    levels: Sounding = {}
    for status in (each for each in wire.status if name in each.name):
        key = f"{status.name} {status.hardware_id}"
        levels[key] = levels.get(key, False) or status.level != 0
    return levels
