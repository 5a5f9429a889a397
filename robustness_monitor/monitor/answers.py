"""One detector's recent answers, which may come long before their frame, twice, or for no frame at all."""

from collections import deque
from typing import NamedTuple

from corruption_injector.durations import SECOND

from ..inbox import MAX_ARRIVALS, Arrival, Inbox, Slot
from .object_message import ObjectMessage

# An answer waits this long for its frame's labels.
LONGEST_WAIT = 3 * SECOND


class HeardAnswer(NamedTuple):
    """An object list, and when it came."""

    objects: ObjectMessage
    age: int  # on arrival, since its stamp
    moment: int  # its arrival in schedule time, as finely as it is known
    lap: int  # how often the clock had jumped back

    @property
    def own_lap(self) -> int:
        """The pass that it is about. One that is ahead of the clock is left over from the last."""
        return max(self.lap - (self.age < 0), 0)


class Answers(Inbox[HeardAnswer]):
    """The inbox of one detector's answers."""

    def __init__(self, tolerance: int) -> None:
        super().__init__(tolerance)
        self._claims: deque[tuple[Arrival[HeardAnswer], int]] = deque(maxlen=100)  # each with its frame's stamp
        self._frames: deque[tuple[int, int, int]] = deque(maxlen=MAX_ARRIVALS)  # time, stamp and pass
        self._is_looping = False  # stamps go back, and no jump of the clock tells the passes apart
        self._first: int | None = None  # the stamp of the first answer that was given up
        self._given_up: Arrival[HeardAnswer] | None = None  # the last that was forgotten, if it had no frame

    def hear_frame(self, time: int, stamp: int, labels: HeardAnswer) -> None:
        if self._frames:
            _, last, lap = self._frames[-1]
            self._is_looping |= stamp < last and lap == labels.own_lap
        self._frames.append((time, stamp, labels.own_lap))

    def belonging_to(self, slot: Slot) -> list[Arrival[HeardAnswer]]:
        """Where frames are closer together than the tolerance, a neighbour's answer is not this frame's."""
        before, after = (slot.reach * gap for gap in slot.gaps)
        return [each for each in super().belonging_to(slot) if -before <= each.stamp - slot.stamp <= after]

    def claim(self, slot: Slot, deadline: float, frame: int) -> Arrival[HeardAnswer] | None:
        """Take the best answer for the frame with this stamp. A copy of another frame's answer is none."""
        for arrival in self.belonging_to(slot):
            if arrival.is_taken or arrival.time - slot.time > deadline:
                continue
            if not any(
                each.stamp == arrival.stamp and owner != frame and each.value.own_lap == arrival.value.own_lap
                for each, owner in self._claims
            ):
                arrival.is_taken = True
                self._claims.append((arrival, frame))
                return arrival
        return None

    def opened_early(self, slot: Slot, labels: HeardAnswer) -> Slot:
        """Return the slot, opened for an answer of the same pass that came before it."""
        early = self.belonging_to(slot._replace(opens=slot.time - LONGEST_WAIT, closes=slot.opens))
        for arrival in early:
            if not arrival.is_taken and arrival.value.own_lap == labels.own_lap and self._is_new(arrival, slot):
                return slot._replace(opens=arrival.time)
        return slot

    def has_given_up(self, slot: Slot, labels: HeardAnswer) -> bool:
        """Whether a frame comes so late that its answer, if it had one, has waited too long."""
        overdue = (each for each in reversed(self) if each.time < slot.time - LONGEST_WAIT)
        last = next(overdue, self._given_up)
        if last is None or self._is_looping or last.is_taken or last.value.own_lap != labels.own_lap:
            return False
        first = self._arrivals[0].stamp if self._first is None else self._first
        return first - self._tolerance <= slot.stamp <= last.stamp + self._tolerance

    def has_frame(self, arrival: Arrival[HeardAnswer], stamp: int) -> bool:
        """Whether an answer's frame was heard. `stamp` is the one that it had before any fault."""
        return arrival.is_taken or any(
            abs(own - stamp) <= self._tolerance
            and (abs(time - arrival.time) <= LONGEST_WAIT if self._is_looping else lap == arrival.value.own_lap)
            for time, own, lap in reversed(self._frames)
        )

    def forget_before(self, time: int) -> list[Arrival[HeardAnswer]]:
        if forgotten := super().forget_before(time):
            self._given_up = forgotten[-1]
            self._first = min(forgotten[0].stamp, self._first or forgotten[0].stamp)
        return forgotten

    def _is_new(self, arrival: Arrival[HeardAnswer], slot: Slot) -> bool:
        """Whether it cannot be a late answer, or a copy of one, to the last frame with this stamp."""
        before = (
            time
            for time, stamp, lap in reversed(self._frames)
            if time < slot.time and stamp == slot.stamp and lap == arrival.value.own_lap
        )
        if (last := next(before, None)) is None:
            return True
        was_answered = any(each.is_taken and each.stamp == arrival.stamp for each in self._arrivals)
        return arrival.time > (last + slot.time) / 2 and (was_answered or last < arrival.time - LONGEST_WAIT)
