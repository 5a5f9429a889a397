"""Taking over a sweep's folder. It comes before anything that can fail, so it imports nothing that is slow."""

import fcntl
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from corruption_injector.errors import InputError
from corruption_injector.files import read_text, replace_bytes
from corruption_injector.ownership import check_free, is_blank, not_ours, starts_like

from ..monitor.report_files import remove_report

RESULT_FILE, JUNIT_FILE, CELLS = "sweep.json", "junit.xml", "cells"
SEARCH_FILE, MINIMAL_FILE, MINIMAL_HEAD = "search.json", "minimal.yaml", "# Found by sensor-faults search."
ORIGIN_FILE = "origin.json"
_LOCK_FILE, _FAILURE_FILE = ".lock", ".failure"
_RESULT_SIGN = rb'\{\s*"version": ?\d+,\s*"finished":'
JUNIT_SIGN = rb'<\?xml[^>]*>\s*<testsuites>\s*<testsuite name="sensor_faults"'
_SHARED_SIGNS = {JUNIT_FILE: JUNIT_SIGN, ORIGIN_FILE: rb'\{\s*"version": ?\d+,\s*"started":'}
_SIGNS = {  # by verb, how each of its files starts
    "sweep": {RESULT_FILE: _RESULT_SIGN, **_SHARED_SIGNS},
    "search": {SEARCH_FILE: _RESULT_SIGN, **_SHARED_SIGNS, MINIMAL_FILE: MINIMAL_HEAD.encode()},
}


@contextmanager
def claimed(folder: Path, inputs: Sequence[Path], verb: str = "sweep") -> Iterator[Callable[[], None]]:
    """An earlier sweep's verdicts go at once, and its cells stay. Call what is yielded to make a new folder."""
    if folder.is_dir() and any(folder.iterdir()) and not (folder / CELLS).is_dir():
        raise InputError(f"'{folder}' is not empty, and is not a {verb}'s folder. Choose another path.")
    for other, result in (("sweep", RESULT_FILE), ("search", SEARCH_FILE)):
        if other != verb and (folder / result).exists():
            raise InputError(f"'{folder}' holds a {other}'s result. Choose another path.")
    check_free(folder, force=True, inputs=inputs)
    with ExitStack() as stack:
        is_held = False

        def hold() -> None:
            nonlocal is_held
            if not is_held:
                stack.enter_context(_held(folder, verb))
                is_held = True

        if (folder / CELLS).is_dir():
            hold()
        yield hold


def read_failure(folder: Path) -> str | None:
    """Why the last sweep in a folder ended early, if it could say."""
    path = folder / _FAILURE_FILE
    return read_text(path, "sweep's failure").strip() if path.is_file() else None


@contextmanager
def _held(folder: Path, verb: str) -> Iterator[None]:
    (folder / CELLS).mkdir(parents=True, exist_ok=True)
    with (folder / _LOCK_FILE).open("a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(
                f"Another {verb} is writing to '{folder}'. Wait for it, or choose another path."
            ) from error
        try:
            _remove_verdicts(folder, verb)
            yield
        except BaseException as error:
            cause = (str(error) or repr(error)) if isinstance(error, Exception) else "It was interrupted."
            with suppress(OSError):  # a full disk may be the very cause
                replace_bytes(folder / _FAILURE_FILE, cause.encode(errors="replace"))
                has_result = any((folder / name).exists() for name in (RESULT_FILE, SEARCH_FILE))
                if not has_result and starts_like(folder / ORIGIN_FILE, _SHARED_SIGNS[ORIGIN_FILE]):
                    (folder / ORIGIN_FILE).unlink()
            raise


def _remove_verdicts(folder: Path, verb: str) -> None:
    (folder / _FAILURE_FILE).unlink(missing_ok=True)
    remove_report(folder)
    for name, sign in _SIGNS[verb].items():
        if starts_like(folder / name, sign):
            (folder / name).unlink()
    for name in _SIGNS[verb]:
        if not is_blank(folder / name):
            raise not_ours(folder / name, f"is not an earlier {verb}'s")
