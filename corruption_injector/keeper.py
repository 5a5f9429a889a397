"""Runs a user's command so that none of its processes outlives us, however we end.

A small process stands between us and the command. It adopts whatever the command leaves behind, and ends it
all when its input closes, which the kernel does for us even after `kill -9`.
"""

import ctypes
import json
import os
import select
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from .errors import InputError, StackError

LOG_FILE, _STATUS_FILE = "stack.log", "status"
LINES_SHOWN, LONGEST_LINE, MOST_LOG_BYTES = 8, 300, 1 << 20
GRACE, LOOK_PERIOD = 1.0, 0.01
IDLE_SHARE = 0.015  # of a core
_MARK = "SENSOR_FAULTS_TRIAL"
_SHELL_WORDS = {"&&", "||", "|", "&", ";", ">", ">>", "<", "2>", "2>&1"}
_PR_SET_PDEATHSIG, _PR_SET_CHILD_SUBREAPER = 1, 36
_NOT_STARTED = 127


def split_command(text: str, flag: str) -> list[str]:
    """Return a command's words. Quotes work as in a shell, and nothing else does."""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"{flag}: {error}.") from error
    if not words:
        raise InputError(f"{flag} needs a command.")
    if _SHELL_WORDS & set(words) or words[0] in ("source", ".", "cd") or "=" in words[0].partition("/")[0]:
        raise InputError(
            f"{flag} runs one program, and no shell. Put the commands in a script, or use `env` or `bash -c`."
        )
    return [os.path.expanduser(word) for word in words]  # noqa: PTH111


def search_path(environment: Mapping[str, str]) -> str:
    """Our own environment's programs are found even if it is not activated."""
    return os.pathsep.join([environment.get("PATH", os.defpath), str(Path(sys.executable).parent)])


def read_status(folder: Path) -> int | None:
    """Return the exit status of a keeper's command, or None while it runs."""
    with suppress(FileNotFoundError, ValueError):
        return int((folder / _STATUS_FILE).read_text())
    return None


def describe_status(status: int) -> str:
    return f"by {signal.Signals(-status).name}" if -status in set(signal.Signals) else f"with status {status}"


def last_lines(log: Path, count: int = LINES_SHOWN) -> str:
    lines = [line[:LONGEST_LINE] for line in _tail(log).splitlines() if line.strip()]
    return "\n".join(lines[-count:])


class Keeper:
    """The keeper of one command's processes, and of a scratch folder that goes with them."""

    def __init__(self) -> None:
        if sys.platform != "linux":
            raise InputError("Running a command as a trial needs Linux.")
        self.folder = Path(tempfile.mkdtemp(prefix="sensor-faults-"))
        with (self.folder / LOG_FILE).open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", __name__, self.folder],
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                bufsize=0,
                start_new_session=True,  # Ctrl-C is ours to handle
            )
        self.pid = self._process.pid

    def start(self, command: Sequence[str], environment: Mapping[str, str], cwd: Path | None = None) -> None:
        marked = {**environment, "PATH": search_path(environment), _MARK: str(self.folder)}
        self._tell(json.dumps([list(command), marked, cwd and str(cwd)]))

    def wait(self, seconds: float | None, idle: float | None = None) -> int | None:
        """Return the command's exit status. None if it runs for `seconds`, or does no work for `idle`."""
        started = worked = looked = time.monotonic()
        cpu = 0.0
        while (status := read_status(self.folder)) is None:
            if self._process.poll() is not None:
                raise self.failure("The process that kept the command was killed.")
            if (now := time.monotonic()) > looked + 1:
                looked, before, cpu = now, cpu, self._cpu_seconds()
                worked = now if abs(cpu - before) > IDLE_SHARE else worked
            if (seconds and now - started > seconds) or (idle and now - worked > idle):
                return None
            time.sleep(LOOK_PERIOD)
        return status

    def stop(self) -> None:
        """End the command's processes and wait for that, so that none still writes to what it left."""
        self.stop_soon()
        give_up = time.monotonic() + 12 * GRACE
        while self._processes() and time.monotonic() < give_up:
            time.sleep(LOOK_PERIOD)

    def stop_soon(self) -> None:
        """End the command's processes, and keep the folder for now."""
        self._tell("stop")

    def log(self) -> str:
        return _tail(self.folder / LOG_FILE)

    def failure(self, cause: str) -> StackError:
        """Return the error for a cause, with the command's last words."""
        lines = last_lines(self.folder / LOG_FILE)
        shown = "".join(f"\n    {line}" for line in lines.splitlines())
        return StackError(cause + (f" Its last lines:{shown}" if lines else " It printed nothing."), self.log())

    def __enter__(self) -> "Keeper":
        return self

    def __exit__(self, *exception: object) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        if self._process.wait():  # it was killed itself, so its processes have other parents now
            for process in psutil.process_iter(["environ"]):
                if (process.info["environ"] or {}).get(_MARK) == str(self.folder):
                    with suppress(psutil.Error):
                        process.kill()
            shutil.rmtree(self.folder, ignore_errors=True)

    def _processes(self) -> list[psutil.Process]:
        with suppress(psutil.Error):
            return list(psutil.Process(self.pid).children(recursive=True))
        return []

    def _cpu_seconds(self) -> float:
        """Log lines count as work too, as a container's client only passes them on."""
        total = float((self.folder / LOG_FILE).stat().st_size)
        for process in self._processes():
            with suppress(psutil.Error):
                total += sum(process.cpu_times()[:4])
        return total

    def _tell(self, line: str) -> None:
        assert self._process.stdin
        with suppress(BrokenPipeError):
            self._process.stdin.write(line.encode() + b"\n")


def _tail(log: Path) -> str:
    with suppress(FileNotFoundError), log.open("rb") as file:
        file.seek(max(log.stat().st_size - MOST_LOG_BYTES, 0))
        return file.read().decode(errors="replace")
    return ""


def _keep(folder: Path) -> None:
    """The keeper process's whole life."""
    libc, orders = ctypes.CDLL(None), open(sys.stdin.fileno(), "rb", buffering=0)  # noqa: PTH123, SIM115
    libc.prctl(_PR_SET_CHILD_SUBREAPER, 1)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))

    def prepare() -> None:
        libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        signal.pthread_sigmask(signal.SIG_SETMASK, ())  # a sweep's workers block and ignore Ctrl-C
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    try:
        if not (line := orders.readline()).startswith(b"["):
            return
        command, environment, cwd = json.loads(line)
        try:
            child = subprocess.Popen(
                command,
                env=environment,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                start_new_session=True,
                preexec_fn=prepare,
            )
        except OSError as error:
            print(f"Cannot run {command[0]}: {error.strerror}.", flush=True)
            (folder / _STATUS_FILE).write_text(str(_NOT_STARTED))
        else:
            while not select.select([orders], [], [], LOOK_PERIOD)[0]:
                if (status := _reap().get(child.pid)) is not None:
                    (folder / _STATUS_FILE).write_text(str(status))
        _end_all()
        orders.read()
    finally:
        _end_all()
        shutil.rmtree(folder, ignore_errors=True)


def _reap() -> dict[int, int]:
    statuses = {}
    with suppress(ChildProcessError):
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            statuses[ended[0]] = os.waitstatus_to_exitcode(ended[1])
    return statuses


def _end_all() -> None:
    """Ctrl-C first, so that a container's client can pass it on."""
    give_up, asked = time.monotonic() + GRACE, set()
    while processes := psutil.Process().children(recursive=True):
        for process in processes:
            with suppress(psutil.Error):
                if time.monotonic() > give_up:
                    process.kill()
                elif process not in asked:
                    asked.add(process)
                    process.send_signal(signal.SIGINT)
        if time.monotonic() > give_up + 10 * GRACE:  # another user's, as under sudo
            return
        time.sleep(LOOK_PERIOD)
        _reap()


if __name__ == "__main__":
    _keep(Path(sys.argv[1]))
