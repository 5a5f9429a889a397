"""A message on its way through a stack of faults."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..faults.params import Content
from ..faults.registry import CONTENT_NAMES
from ..messages.codecs import Decoded, decode_fields
from ..messages.depth import Depth
from ..messages.message import Message
from ..messages.object_list import ObjectList
from ..messages.picture import Picture
from ..messages.points import Points
from ..messages.transforms import Transforms
from ..rig.level import decode_level, decode_metres
from ..rig.sensor import Sensor

GLANCE_STRIDE = 997


class LazyMessage:
    """A message that is decoded when a fault first needs its content, and encoded only if that changed."""

    def __init__(self, message: Message, sensor: Sensor) -> None:
        self._message, self._sensor = message, sensor
        self._decoded: Decoded | None = None
        self._form: Content = Message
        self._changed: Any = None

    def take(self, form: Content) -> Any:
        """Return the message as it now stands, in the form that a handler takes."""
        if form != self._form:
            self._form, self._decoded, self._message = form, None, self.message()
        if form is Message:
            return self._message
        if self._decoded is None:
            decode = decode_metres if form is Depth else decode_level
            is_fields = isinstance(form, str)
            self._decoded = decode_fields(self._message) if is_fields else decode(self._message, self._sensor)
        return self._decoded.content if self._changed is None else self._changed

    def put(self, before: Any, after: Any) -> bool:
        """Keep what a handler made of the content that it took. Says whether that differs."""
        if type(after) is not type(before) and not isinstance(after, type(before)):
            raise TypeError(f"it returned {type(after).__name__}, not {type(before).__name__}")
        if self._form not in CONTENT_NAMES:  # it may have been changed in place, so only its bytes can tell
            assert self._decoded is not None
            data, self._decoded = self._decoded.encode(after), None
            return self._replace(self._message.with_data(data)) if data != self._as_encoded() else False
        if _is_unchanged(before, after):
            return False
        if self._form is Message:
            return self._replace(after)
        self._changed = after
        return True

    def message(self) -> Message:
        if self._decoded is not None and self._changed is not None:
            self._message = self._message.with_data(self._decoded.encode(self._changed))
            self._decoded = self._changed = None
        return self._message

    def _replace(self, message: Message) -> bool:
        self._message = message
        return True

    def _as_encoded(self) -> bytes:
        """The message with our padding and byte order, which a publisher's need not match."""
        fields, encode = decode_fields(self._message)
        return bytes(encode(fields))


def _is_unchanged(before: Any, after: Any) -> bool:
    """Whether a fault found nothing to do, as with no object in view."""
    if isinstance(before, Picture):
        return _is_equal(before.pixels, after.pixels)
    if isinstance(before, Depth):  # by their bits, since NaN equals nothing
        return _is_equal(before.metres.view(np.uint32), after.metres.view(np.uint32))
    if isinstance(before, Points):
        is_same_echo = before.intensity is after.intensity or _is_equal(before.intensity, after.intensity)
        return is_same_echo and _is_equal(before.xyz, after.xyz)
    if isinstance(before, ObjectList):
        is_same_rest = after.appended == before.appended and (
            after.variance_gain == before.variance_gain or not len(after)
        )
        return is_same_rest and all(
            _is_equal(getattr(before, name), getattr(after, name)) for name in ("positions", "scores", "turns")
        )
    return before is after or (isinstance(before, Transforms) and before == after)


def _is_equal(first: NDArray[Any] | None, second: NDArray[Any] | None) -> bool:
    if first is None or second is None or first.shape != second.shape:
        return False
    first, second = first.reshape(-1), second.reshape(-1)
    return np.array_equal(first[::GLANCE_STRIDE], second[::GLANCE_STRIDE]) and np.array_equal(first, second)
