"""A sweep's folder. Each cell is a run folder in it, under a name that changes with any of its inputs."""

import fcntl
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from corruption_injector.engine.ledger import LEDGER_FILE
from corruption_injector.errors import InputError
from corruption_injector.files import PARTIAL_PREFIX, read_text, staged_folder
from corruption_injector.ownership import check_free, is_blank, not_ours, starts_like
from corruption_injector.scenario.model import SCENARIO_FILE

from ..runs.folder import FRAMES_FILE, SUMMARY_FILE, create_run
from ..runs.reports import is_report
from . import fingerprints
from .cell import Cell, Outcome, Task

RESULT_FILE, CELLS, CELL_FILE = "sweep.json", "cells", "cell.json"
JUNIT_FILE = "junit.xml"
_LOCK_FILE = ".lock"
_SIGNS = {
    RESULT_FILE: rb'\{\s*"version": ?\d+,\s*"finished":',
    JUNIT_FILE: rb'<\?xml[^>]*>\s*<testsuites>\s*<testsuite name="sensor_faults"',
}
_CELL_FILES = (CELL_FILE, FRAMES_FILE, LEDGER_FILE, SCENARIO_FILE, SUMMARY_FILE)


@contextmanager
def claimed(folder: Path, inputs: list[Path], *, force: bool) -> Iterator[None]:
    """An earlier sweep's folder is gone on with. With `force`, its cells are thrown away first."""
    if folder.is_dir() and any(folder.iterdir()) and not (folder / CELLS).is_dir():
        raise InputError(f"'{folder}' is not empty, and is not a sweep's folder. Choose another path.")
    check_free(folder, force=True, inputs=inputs)
    for name, sign in _SIGNS.items():
        if not (is_blank(folder / name) or starts_like(folder / name, sign)):
            raise not_ours(folder / name, "is not an earlier sweep's")
    (folder / CELLS).mkdir(parents=True, exist_ok=True)
    with (folder / _LOCK_FILE).open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(
                f"Another sweep is writing to '{folder}'. Wait for it, or choose another path."
            ) from error
        cells = [cell for cell in (folder / CELLS).iterdir() if force and _is_cell(cell)]
        for cell in cells:
            check_replaceable(cell)
        for cell in (*cells, *(folder / CELLS).glob(f"{PARTIAL_PREFIX}*")):
            shutil.rmtree(cell)
        yield


def _is_cell(path: Path) -> bool:
    return not path.name.startswith(PARTIAL_PREFIX) and starts_like(
        path / CELL_FILE, rb'\{"version":\d+,"status":'
    )


def check_replaceable(cell: Path) -> None:
    for file in cell.iterdir() if cell.is_dir() else ():
        if not (file.name in _CELL_FILES or is_report(file)):
            raise not_ours(cell, f"holds '{file.name}', which sensor-faults did not write")


def cell_name(task: Task) -> str:
    scenario = task.scenario
    parts = [task.recording.fingerprint, task.setup.model_dump_json(), task.code, scenario.to_yaml()]
    key = fingerprints.of_text(*parts, *map(fingerprints.of_fault, scenario.faults))
    words = [f"{spec.id}-{spec.severity:g}-seed{scenario.seed}" for spec in scenario.faults] or ["clean"]
    return f"{re.sub(r'[^A-Za-z0-9_.-]+', '_', words[0]).lstrip('.')[-60:]}-{key[:16]}"


def read_cell(path: Path) -> Cell | None:
    """None if it is not there, or not whole."""
    try:
        return Cell.from_json(read_text(path / CELL_FILE, "cell", max_bytes=1 << 31))
    except InputError:
        return None


def write_cell(path: Path, task: Task, outcome: Outcome) -> None:
    check_replaceable(path)
    with staged_folder(path, "cell") as folder:
        folder.mkdir()
        if outcome.settings and outcome.report:
            with create_run(folder, outcome.settings, [task.recording.path]) as run:
                run.keep_scenario(task.scenario.to_yaml())
                for record in outcome.records:
                    run.keep(record)
                run.update(outcome.report)
        else:
            (folder / SCENARIO_FILE).write_text(task.scenario.to_yaml(), encoding="utf-8")
        (folder / CELL_FILE).write_text(outcome.cell.model_dump_json() + "\n", encoding="utf-8")
