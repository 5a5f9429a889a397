"""Static transforms are sent once, so a fault that comes, changes or goes has to send them again."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from ..durations import MILLISECOND
from ..messages.cdr import DecodeError
from ..messages.message import Message, Stream
from ..messages.transforms import Edge, Transforms
from ..rig.rig import Rig
from .planning import PlannedFault

RAMP_INTERVAL = 100 * MILLISECOND
MOTION_INTERVAL = 20 * MILLISECOND


class StaticTf:
    """The clean edges of every publisher on one topic, and the faults that they were last sent with."""

    def __init__(self, stream: Stream, rig: Rig) -> None:
        self.stream, self._rig = stream, rig
        self.is_faulted = False
        self._edges: dict[str, Edge] = {}
        self._sent_with: tuple[list[Any], list[Any]] | None = None
        self._sent_at = 0

    def remember(self, data: bytes, steps: Sequence[PlannedFault], elapsed: int) -> None:
        with suppress(DecodeError):  # forwarded as it is; a fault on it reports the damage
            arriving = {edge.child: edge for edge in Transforms.decode(data).edges}
            if self._edges.keys() <= arriving.keys():
                self.mark_sent(steps, elapsed)
            self._edges.update(arriving)

    def merged(self, now: int) -> Message | None:
        """Return one message with all the clean edges."""
        return (
            Message(self.stream, now, Transforms(tuple(self._edges.values())).encode()) if self._edges else None
        )

    def is_out_of_date(self, steps: Sequence[PlannedFault], elapsed: int) -> bool:
        if self._sent_with is None:
            return False
        episodes, strengths = self._state(steps)
        if elapsed - self._sent_at >= MOTION_INTERVAL and any(params.varies_with_time for params in strengths):
            return True
        is_ramp_step_due = elapsed - self._sent_at >= RAMP_INTERVAL
        return episodes != self._sent_with[0] or (strengths != self._sent_with[1] and is_ramp_step_due)

    def mark_sent(self, steps: Sequence[PlannedFault], elapsed: int) -> None:
        self._sent_with, self._sent_at = self._state(steps), elapsed

    def _state(self, steps: Sequence[PlannedFault]) -> tuple[list[Any], list[Any]]:
        """A camera that is heard later can add a mount."""
        lasting = lasting_steps(steps)
        mounts = any(step.needs.mounts for step in lasting) and self._rig.camera_mounts(self.stream.topic)
        return [(step.spec, step.episode_key, mounts) for step in lasting], [step.params for step in lasting]


def lasting_steps(steps: Sequence[PlannedFault]) -> tuple[PlannedFault, ...]:
    """Those that change the transforms. Timing faults act only on messages that really arrive."""
    return tuple(step for step in steps if step.content is Transforms)
