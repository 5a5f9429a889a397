"""ROS 1 messages, as ROS 2 ones."""

import struct
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from rosbags.convert.converter import is_same_wireformat, migrate_bytes
from rosbags.interfaces.typing import Typesdict
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, TypesysError, get_typestore
from rosbags.typesys.store import Typestore

from ..messages import types
from ..messages.cdr import DecodeError
from ..messages.definitions import parse
from ..messages.livox import LivoxScan

_RENAMED = {"tf/msg/tfMessage": types.TF_MESSAGE}
# Its layout changed too much to carry over, so its messages keep theirs, under another name.
_KEPT_APART = "vision_msgs/"
_TIMES = ("builtin_interfaces/msg/Time", "builtin_interfaces/msg/Duration")


class Conversion(NamedTuple):
    """The ROS 2 type that a ROS 1 type becomes, and the function that converts its bytes."""

    msgtype: str
    definition: str
    convert: Callable[[bytes], bytes]


def conversion(msgtype: str, definition: str) -> Conversion | None:
    """None if the definition is unusable."""
    standard = types.typestore()
    times = {name: standard.fielddefs[name] for name in _TIMES}
    if msgtype not in (fields := parse(msgtype, definition)):
        return None
    source, name = _store({**times, **fields}), _RENAMED.get(msgtype, msgtype)
    target = standard
    if name not in standard.fielddefs or name.startswith(_KEPT_APART):
        name = f"ros1_{name}" if name.startswith(_KEPT_APART) else name
        target = _store(
            {**times, **fields, name: fields[msgtype], types.HEADER: standard.fielddefs[types.HEADER]}
        )
    try:
        text = target.generate_msgdef(name, ros_version=2)[0]
        is_same = is_same_wireformat(source, target, msgtype, name)
    except (KeyError, TypesysError):
        return None
    if name in types.LIVOX_TYPES:  # rosbags would take each point in turn
        return Conversion(name, text, lambda data: LivoxScan.from_ros1(data).encode())
    if is_same:
        convert = partial(target.ros1_to_cdr, typename=name)
    else:
        convert = partial(migrate_bytes, source, target, msgtype, name, {}, src_is2=False, dst_is2=True)
    return Conversion(name, text, partial(_checked, convert, msgtype))


def _checked(convert: Callable[[bytes], memoryview], msgtype: str, data: bytes) -> bytes:
    try:
        return bytes(convert(data))
    except (SerdeError, AssertionError, IndexError, ValueError, struct.error) as error:
        raise DecodeError(f"a ROS 1 message is cut short or is not a {msgtype}") from error


def _store(fields: Typesdict) -> Typestore:
    store = get_typestore(Stores.EMPTY)
    store.register(fields)
    return store
