"""Schedule time."""


class Timeline:
    """Nanoseconds since a clock's first reading. They keep counting when the clock jumps back."""

    def __init__(self) -> None:
        self.elapsed = 0
        self.jumps = 0
        self.clock: int | None = None

    def advance(self, clock: int | None, passed: int | None = None) -> bool:
        """Take a reading (None while the clock has not started), and say whether it jumped back.

        `passed` is counted instead of the clock's own step.
        """
        if clock is None:
            return False
        step = 0 if self.clock is None else clock - self.clock
        self.clock = clock
        if (gain := step if passed is None else passed) > 0:
            self.elapsed += gain
        self.jumps += step < 0
        return step < 0
