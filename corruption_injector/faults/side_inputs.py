"""What a fault may need to know beyond its own message."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from ..geometry.lens import Lens
from ..geometry.transform import Transform
from ..messages.content import UnsupportedContentError
from ..messages.objects import Objects
from ..messages.picture import Picture

# In place of a frame's name, which never has a space: the nearest above the sensor that stands still.
WORLD = "the world"


@dataclass(frozen=True)
class Anchor:
    """The frame that something is to be placed in."""

    frame: str | None  # None: the first LiDAR's level frame
    fixed_in: str | None  # a frame in which it then stands still
    needs_ground: bool = False


class Anchorage(NamedTuple):
    """Where an anchor is, for one message."""

    to_sensor: Transform
    ground: float | None  # its z in the anchor's frame. None: not needed, or a laser scanner of unknown height


@dataclass(frozen=True)
class Needs:
    """The side inputs that a fault asks for."""

    boxes: str | None = None  # a Detection3DArray topic
    camera: bool = False
    anchor: Anchor | None = None
    mounts: bool = False
    upright: bool = False  # which side of the image is up, and which way the camera looks
    rate: bool = False  # an IMU's sample rate
    max_wait: float = 0.2

    def __bool__(self) -> bool:
        return bool(self.boxes or self.camera or self.anchor or self.mounts or self.upright or self.rate)


@dataclass(frozen=True, eq=False)
class SideInputs:
    """The side inputs of one message, in the frame that its faults work in."""

    objects: Objects | None = None
    lens: Lens | None = None
    anchorage: Anchorage | None = None
    mounts: frozenset[str] = frozenset()  # the child frames of the cameras' mounts
    quarter_turns: int = 0  # clockwise, from the top of the image to where up is
    slide: Literal["", "rows", "columns"] = ""  # along which the scene slides past. Empty: it comes nearer
    rate: float | None = None  # in Hz
    odometry_errors: Mapping[str, Any] = field(default_factory=dict)  # by child frame, as the ledger has them
    missing: str | None = None  # why the needs were not met

    def boxes(self) -> Objects:
        if self.objects is None:
            raise UnsupportedContentError(self.missing or "it needs boxes")
        return self.objects

    def lens_of(self, picture: Picture) -> Lens:
        if self.lens is None:
            raise UnsupportedContentError(self.missing or "it needs the camera's projection")
        return self.lens.for_image(picture.size)

    def sample_rate(self) -> float:
        if self.rate is None:
            raise UnsupportedContentError(self.missing or "it needs the parameter rate")
        return self.rate

    def anchored(self) -> Anchorage:
        if self.anchorage is None:
            raise UnsupportedContentError(self.missing or "it needs tf")
        return self.anchorage


NOTHING = Needs()
NO_SIDE_INPUTS = SideInputs()
