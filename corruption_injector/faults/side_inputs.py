"""What a fault may need to know beyond its own message."""

from dataclasses import dataclass

from ..geometry.transform import Floats, Transform
from ..messages.content import UnsupportedContentError
from ..messages.objects import Objects


@dataclass(frozen=True)
class Anchor:
    """The frame that something is placed in."""

    frame: str | None  # None: the first LiDAR's
    fixed_in: str | None  # a frame in which it then stands still


@dataclass(frozen=True)
class Needs:
    boxes: str | None = None  # a Detection3DArray topic
    camera: bool = False
    anchor: Anchor | None = None
    max_wait: float = 0.2

    def __bool__(self) -> bool:
        return bool(self.boxes or self.camera or self.anchor)


@dataclass(frozen=True, eq=False)
class SideInputs:
    """A snapshot, in the frame of the message that it was taken for."""

    objects: Objects | None = None
    projection: Floats | None = None
    from_anchor: Transform | None = None
    missing: str | None = None  # why the needs were not met

    def boxes(self) -> Objects:
        if self.objects is None:
            raise UnsupportedContentError(self.missing or "it needs boxes")
        return self.objects

    def camera(self) -> Floats:
        if self.projection is None:
            raise UnsupportedContentError(self.missing or "it needs the camera's projection")
        return self.projection

    def anchor(self) -> Transform:
        if self.from_anchor is None:
            raise UnsupportedContentError(self.missing or "it needs tf")
        return self.from_anchor


NOTHING = Needs()
NO_SIDE_INPUTS = SideInputs()
