"""A sweep's folder. Each cell is a run folder in it, under a name that changes with any of its inputs."""

import fcntl
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from corruption_injector.errors import InputError
from corruption_injector.files import PARTIAL_PREFIX, check_output_folder, read_text, staged_folder
from corruption_injector.scenario.model import SCENARIO_FILE

from ..runs.folder import create_run
from . import fingerprints
from .cell import Cell, Outcome, Task

RESULT_FILE, CELLS, CELL_FILE = "sweep.json", "cells", "cell.json"
_LOCK_FILE = ".lock"


@contextmanager
def claimed(folder: Path, inputs: list[Path], *, force: bool) -> Iterator[None]:
    """An earlier sweep's folder is gone on with. With `force`, its cells are thrown away first."""
    if folder.is_dir() and any(folder.iterdir()) and not (folder / CELLS).is_dir():
        raise InputError(f"'{folder}' is not empty, and is not a sweep's folder. Choose another path.")
    check_output_folder(folder, marker=CELLS, force=True, inputs=inputs)
    (folder / CELLS).mkdir(parents=True, exist_ok=True)
    with (folder / _LOCK_FILE).open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError as error:
            raise InputError(
                f"Another sweep is writing to '{folder}'. Wait for it, or choose another path."
            ) from error
        for cell in (folder / CELLS).iterdir():
            if cell.name.startswith(PARTIAL_PREFIX) or (force and (cell / CELL_FILE).exists()):
                shutil.rmtree(cell)
        yield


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
