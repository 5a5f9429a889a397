"""What every detector is to its drivers: serialised messages in, serialised detections out."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Sequence

from corruption_injector.durations import MILLISECOND
from corruption_injector.messages import types
from corruption_injector.messages.cdr import DecodeError
from corruption_injector.messages.message import Message, Stream

from .calibration import Calibration, UncalibratedError
from .sensors import DetectorInput, choose_sensors, companions, copy_prefix

# How many of one sensor's messages may wait for the other's.
BACKLOG = 10


class Detector(ABC):
    """Call `connect` or `start`, and then `feed`. Either call begins a new run, and keeps a loaded model."""

    sensors: tuple[DetectorInput, ...]
    output_type = types.DETECTIONS_3D
    needs_calibration = False  # each camera's CameraInfo, and tf
    max_skew = 10 * MILLISECOND  # between the stamps of one frame

    def connect(self, available: Sequence[Stream], topics: Sequence[str] = ()) -> list[Stream]:
        """Start on `topics`, or else on the obvious ones. Returns all to feed, sensors first."""
        chosen = choose_sensors(self.sensors, available, topics)
        names = [stream.topic for stream in chosen]
        prefix = copy_prefix(topics or names)
        infos, tf = companions(chosen, available, prefix) if self.needs_calibration else ([], [])
        self.start(names, [stream.topic for stream in infos])
        return [*chosen, *infos, *tf]

    def start(self, topics: Sequence[str], info_topics: Sequence[str] = ()) -> None:
        """One topic for each sensor, and one of CameraInfo for each camera."""
        self._backlogs: dict[str, deque[Message]] = {topic: deque(maxlen=BACKLOG) for topic in topics}
        self._calibration = Calibration(info_topics)
        self._frame: list[Message] = []
        self._since_frame = 0  # sensor messages
        self.missing_calibration: str | None = None  # what the latest frame is waiting for

    def feed(self, stream: Stream, data: bytes) -> bytes | None:
        """The detections, if this message completes a frame. InputError, if it or its frame is unusable."""
        if stream.topic in self._backlogs:
            self._frame = self._frame_with(Message(stream, 0, data)) or self._frame
        else:
            self._calibration.observe(stream, data)
        frame, self._frame = self._frame, []
        if not frame:
            return None
        try:
            answer = self.detect(frame, self._calibration)
        except UncalibratedError as error:
            # Calibration often comes just after the first images.
            self._frame, self.missing_calibration = frame, str(error)
            return None
        self.missing_calibration = None
        return answer

    @property
    def obstacle(self) -> str | None:
        """What keeps the latest messages from getting an answer, if anything does."""
        if self._since_frame > 2 * BACKLOG:
            limit = self.max_skew // MILLISECOND
            return f"{' and '.join(self._backlogs)} have no messages stamped within {limit} ms of each other"
        return self.missing_calibration

    @abstractmethod
    def detect(self, frame: Sequence[Message], calibration: Calibration) -> bytes:
        """`frame` has one message for each sensor. The answer takes the stamp of the first."""

    def warm_up(self) -> None:  # noqa: B027
        """Do whatever would stall the first live frame."""

    def _frame_with(self, packet: Message) -> list[Message] | None:
        if packet.stamp is None:
            raise DecodeError(f"the message is cut short ({len(packet.data)} bytes)")

        def skew(other: Message) -> int:
            return abs((other.stamp or 0) - (packet.stamp or 0))

        self._backlogs[packet.stream.topic].append(packet)
        self._since_frame += 1
        if not all(self._backlogs.values()):
            return None
        # Newest first, since a looping bag repeats its stamps.
        frame = [min(reversed(backlog), key=skew) for backlog in self._backlogs.values()]
        if max(map(skew, frame)) >= self.max_skew:
            return None
        for backlog, used in zip(self._backlogs.values(), frame, strict=True):
            backlog.remove(used)
        self._since_frame = 0
        return frame
