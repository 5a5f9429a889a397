"""Notices when a part of a hosted stack has ended."""

import re
import time
from contextlib import suppress
from pathlib import Path

import psutil

from ...errors import StackError
from ...keeper import LOG_FILE, describe_status, read_status

# `ros2 launch` goes on when a node ends, and only its log tells how that was.
_DIED = re.compile(rb"\[([^\]\s]+)\]: process has died \[pid \d+, exit code (-?\d+)")
_FINISHED = re.compile(rb"process has finished cleanly \[pid (\d+)\]")
LOG_LAG = 1.0


class Casualties:
    """A watch over the processes under one keeper."""

    def __init__(self, keeper: int, folder: Path) -> None:
        self._keeper, self._folder = psutil.Process(keeper), folder
        self._log_read, self._finished = 0, set[int]()
        self._nodes: dict[psutil.Process, str] = {}

    def processes(self) -> list[int]:
        try:
            return [each.pid for each in self._keeper.children(recursive=True)]
        except psutil.NoSuchProcess as error:
            raise StackError("The process that kept the stack was killed.") from error

    def count_on(self, pids: list[int]) -> None:
        """From now on, it is a failure if one of these ends."""
        for pid in pids:
            with suppress(psutil.Error):
                words = (process := psutil.Process(pid)).cmdline()
                self._nodes[process] = " ".join(Path(each).name for each in words[:2])

    def check(self) -> None:
        self._read_log()
        status = read_status(self._folder)
        if status or (status == 0 and not self.processes()):
            raise StackError(f"The stack's command ended {describe_status(status)} before the recording did.")
        for process in [each for each in self._nodes if _has_ended(each)]:
            name, give_up = self._nodes.pop(process), time.monotonic() + LOG_LAG
            while process.pid not in self._finished:
                if time.monotonic() > give_up:
                    raise StackError(f"The stack's process '{name}' ended before the recording did.")
                time.sleep(LOG_LAG / 20)
                self._read_log()
                if status := read_status(self._folder):
                    raise StackError(f"The stack's command ended {describe_status(status)}.")

    def _read_log(self) -> None:
        with (self._folder / LOG_FILE).open("rb") as log:
            log.seek(self._log_read)
            lines = log.read().rpartition(b"\n")[0]
        self._log_read += len(lines)
        self._finished.update(map(int, _FINISHED.findall(lines)))
        if died := _DIED.search(lines):
            name = died[1].decode(errors="replace")
            raise StackError(f"The stack's process '{name}' died {describe_status(int(died[2]))}.")


def _has_ended(process: psutil.Process) -> bool:
    try:
        return not process.is_running() or bool(process.status() == psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return True
