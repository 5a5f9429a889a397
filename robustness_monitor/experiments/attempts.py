"""A command may load anything, so its cells are reused only to finish the run of the sweep that made them."""

import uuid
from pathlib import Path

from corruption_injector.files import replace_text

from .plan import Setup

_UNFINISHED_FILE = ".unfinished"


class Attempt:
    """The name of one run of a sweep, which lasts over interruptions. Empty where any cell may be reused."""

    def __init__(self, folder: Path, setup: Setup) -> None:
        self._path = folder / _UNFINISHED_FILE
        is_needed = setup.command is not None and not setup.command.version
        self.is_resumed = is_needed and self._path.is_file()
        self.name = self._path.read_text(errors="replace") if self.is_resumed else ""
        if is_needed and not self.name:
            self.start_afresh()

    def start_afresh(self) -> None:
        self.name, self.is_resumed = uuid.uuid4().hex, False
        self.end()

    def keep(self) -> None:
        """From now on, an interruption leaves something worth resuming."""
        if self.name:
            replace_text(self._path, self.name)

    def end(self) -> None:
        self._path.unlink(missing_ok=True)
