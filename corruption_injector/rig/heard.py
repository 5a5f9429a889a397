"""What the rig has of one topic, and what it has worked out from that."""

from collections.abc import Callable
from contextlib import suppress

from ..messages.message import Message
from . import kinds
from .bit_depth import why_unknown
from .merging import MergeCheck
from .origin_search import OriginSearch
from .placement import STATED, Placement
from .rig_file import SensorEntry
from .scales import Scales
from .sensor import Fact, Sensor, UnknownFactError, rig_file_advice

SCALES = ("intensity_max", "no_return", "bit_depth")
FRAMES_KEPT = 16


class Heard:
    """One topic's first and latest message. They stay undecoded until someone asks about them."""

    def __init__(self, first: Message) -> None:
        self.first = self.latest = first
        self.sensor: tuple[object, Sensor] | None = None  # with what it depends on
        self.merging = MergeCheck()
        self._kind: Fact | None = None
        self._scales = Scales()
        self._measured: Message | None = None
        self._searches: dict[str | None, OriginSearch] = {}
        self.forget()

    def forget(self) -> None:
        """Drop what depends on the rig file."""
        self._unplaced: tuple[object, Sensor] | None = None
        self._placement: tuple[object, Placement] | None = None

    @property
    def kind(self) -> Fact | None:
        """What its content shows it to be."""
        if self._kind is None and kinds.has_telling_content(self.first.stream):
            self._kind = kinds.kind_by_content(self.first) or kinds.kind_by_content(self.latest)
        return self._kind

    def preview(self, message: Message) -> None:
        """Learn the scales from a message that is still to come. A cloud then outranks the first."""
        self._scales.measure(message)

    def unplaced(
        self, message: Message, kind: Fact, entry: SensorEntry, binning: float, base_frame: str | None
    ) -> Sensor:
        """Describe the sensor, less its place."""
        scales = self._scales
        if not (scales.is_settled or entry.bit_depth) and self._measured is not message:
            for each in (message,) if self._measured or self.first is message else (self.first, message):
                scales.measure(each)
            self._measured = message
        frame = (message.frame_id or "").lstrip("/")
        key = kind, frame, scales.revision, binning
        if self._unplaced is None or self._unplaced[0] != key:
            given = {name: getattr(entry, name) for name in SCALES}
            facts = scales.facts | {
                name: Fact(each, STATED) for name, each in given.items() if each is not None
            }
            why = {"kind": kind.why, **{name: fact.why for name, fact in facts.items()}}
            values = {name: fact.value for name, fact in facts.items()}
            stated = entry.model_dump(mode="json", exclude={"kind", *SCALES}, exclude_none=True)
            stated |= {"base_frame": base_frame} if base_frame else {}
            if scales.is_depth_open and not entry.bit_depth:
                advice = rig_file_advice(message.topic, "bit_depth: BITS")
                values["unknown"] = {"bit_depth": f"{why_unknown(values['bit_depth'])} ({advice})"}
            sensor = Sensor(message.topic, kind.value, frame, binning=binning, why=why, stated=stated, **values)
            self._unplaced = key, sensor
        return self._unplaced[1]

    def placement(
        self, message: Message, key: object, place: Callable[[Message, OriginSearch], Placement]
    ) -> Placement:
        """Return it by the first message that tells where the sensor is, and else by this one.

        `key` is all else that it depends on.
        """
        last = self._placement[1] if self._placement and self._placement[0] == key else None
        if last is None and self.first.frame_id == message.frame_id:
            last = place(self.first, self._search_in(message.frame_id))
        if last is None or not (last.sample.data == message.data or _is_telling(last)):
            last = place(message, self._search_in(message.frame_id))
        self._placement = key, last
        return last

    def _search_in(self, frame: str | None) -> OriginSearch:
        if frame not in self._searches and len(self._searches) == FRAMES_KEPT:
            self._searches.popitem()
        return self._searches.setdefault(frame, OriginSearch())


def _is_telling(placement: Placement) -> bool:
    with suppress(UnknownFactError):
        return placement.is_telling
    return False
