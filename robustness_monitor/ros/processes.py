"""Child processes that never outlive their parent."""

import ctypes
import signal
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from corruption_injector.errors import InputError

STOP_SECONDS = 10.0
_PR_SET_PDEATHSIG = 1
_LIBC = ctypes.CDLL(None)


class Child:
    """One `sensor-faults` verb. Its stdout and stderr go to files in `folder`."""

    def __init__(
        self, folder: Path, environment: Mapping[str, str], name: str, verb: str, *arguments: str
    ) -> None:
        self.verb = verb
        self.output, self._log = folder / f"{name}.out", folder / f"{name}.log"
        with self.output.open("wb") as output, self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [sys.executable, "-m", "robustness_monitor", verb, *arguments],
                env=environment,
                cwd=folder,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=log,
                # Ctrl-C then reaches only the parent, which stops its children in order.
                start_new_session=True,
                preexec_fn=_end_with_parent if sys.platform == "linux" else None,
            )

    def has_finished(self) -> bool:
        """Raises if it failed."""
        if self._process.poll():
            raise self.failure()
        return self._process.returncode == 0

    def failure(self) -> InputError:
        last_words = " ".join(self._log.read_text(errors="replace").strip().splitlines()[-1:]).removeprefix(
            "Error: "
        )
        return InputError(
            f"`sensor-faults {self.verb}` stopped with status {self._process.returncode}: {last_words}"
        )

    def stop(self) -> None:
        try:
            self._process.terminate()
            self._process.wait(STOP_SECONDS)
        except (subprocess.TimeoutExpired, KeyboardInterrupt):
            self._process.kill()
            self._process.wait()


def _end_with_parent() -> None:
    _LIBC.prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
