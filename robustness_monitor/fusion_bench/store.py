"""Samples in a SQLite table. Each sensor is a pair of columns, NAME_score and NAME_uncertainty."""

import math
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from corruption_injector.errors import InputError, suggest
from corruption_injector.files import require_path, staged_folder

from .samples import MOST_SAMPLES, SCORE_SIGMAS, Samples

TABLE = "samples"
_CREATE = f"CREATE TABLE {TABLE} (sample_id INTEGER PRIMARY KEY, timestamp INTEGER, label INTEGER NOT NULL, "
PARTS = ("_score", "_uncertainty")


def read_samples(path: Path, table: str, limit: int | None) -> Samples:
    require_path(path, "database")
    with _opened(path, "ro", "Cannot read") as database:
        source = _quoted(_table_named(database, table, path))
        present = [each[0].lower() for each in database.execute(f"SELECT * FROM {source} LIMIT 0").description]
        sensors = _sensors(present, f"The table '{table}' in '{path}'")
        columns = ["sample_id", "label", *_reading_columns(sensors)]
        # Adding 0 makes ids that were imported as text sort as numbers.
        query = f"SELECT {', '.join(map(_quoted, columns))} FROM {source} ORDER BY sample_id + 0 LIMIT ?"
        rows = database.execute(query, [MOST_SAMPLES + 1 if limit in (None, -1) else limit]).fetchall()
    if len(rows) > MOST_SAMPLES:
        raise InputError(f"'{table}' in '{path}' has over {MOST_SAMPLES} rows. Set dataset.limit.")
    values = np.array([_checked(row, columns, path) for row in rows], float).reshape(-1, len(columns) - 1)
    return Samples(sensors, values[:, 0] == 1, values[:, 1::2], values[:, 2::2])


def may_take_samples(path: Path) -> bool:
    """Whether a database is no bag, and its table of samples, if it has one, is one that we made."""
    with _opened(path, "ro", "Cannot write") as database:
        tables = dict(database.execute("SELECT lower(name), sql FROM sqlite_master"))
    return not {"topics", "messages"} <= tables.keys() and bool(tables.get(TABLE, _CREATE).startswith(_CREATE))


def write_samples(path: Path, samples: Samples, timestamps: Sequence[int]) -> None:
    """Replaces the one table, in one transaction. Any others in the database stay."""
    if path.exists():
        _replace_table(path, samples, timestamps)
        return
    with staged_folder(path, "new") as staged:
        _replace_table(staged, samples, timestamps)


def _replace_table(path: Path, samples: Samples, timestamps: Sequence[int]) -> None:
    columns = _reading_columns(samples.sensors)
    readings = np.stack([samples.scores, samples.uncertainties], axis=2).reshape(-1, len(columns))
    rows = zip(range(len(readings)), timestamps, samples.labels.tolist(), *readings.T.tolist(), strict=True)
    with _opened(path, "rwc", "Cannot write") as database, database:
        database.execute("BEGIN")
        database.execute(f"DROP TABLE IF EXISTS {TABLE}")
        database.execute(f"{_CREATE}{', '.join(f'{_quoted(column)} REAL NOT NULL' for column in columns)})")
        database.executemany(f"INSERT INTO {TABLE} VALUES (?, ?, ?{', ?' * len(columns)})", rows)


@contextmanager
def _opened(path: Path, mode: str, failure: str) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode={mode}", uri=True)) as database:
            yield database
    except sqlite3.Error as error:
        raise InputError(f"{failure} '{path}' as a SQLite database: {error}. Check the path.") from error


def _table_named(database: sqlite3.Connection, table: str, path: Path) -> str:
    """Only a name that the database itself lists goes into a query."""
    names = [
        name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type IN ('table', 'view')")
    ]
    for name in names:
        if name.lower() == table.lower():
            return str(name)
    raise InputError(f"'{path}' has no table '{table}'. {suggest(table, names)}")


def _sensors(columns: Sequence[str], table: str) -> tuple[str, ...]:
    """The reference's three come first and in its order, which decides the order of the draws."""
    named = [column.removesuffix(PARTS[0]) for column in columns if column.endswith(PARTS[0])]
    usual = [name for name in SCORE_SIGMAS if any(name + part in columns for part in PARTS)]
    sensors = tuple(dict.fromkeys([*usual, *(name for name in named if name + PARTS[1] in columns)]))
    for column in ("sample_id", "label", *_reading_columns(sensors or ["camera"])):
        if column not in columns:
            raise InputError(f"{table} has no column '{column}'. See what make-demo-db writes.")
    return sensors


def _checked(row: Sequence[Any], columns: Sequence[str], path: Path) -> list[float]:
    """A table that was imported from CSV holds its numbers as text, and an empty cell for NULL."""
    numbers = []
    for column, value in zip(columns[1:], row[1:], strict=True):
        try:
            number = math.nan if value in (None, "") else float(value)
        except ValueError:
            number = math.inf
        if number not in (0, 1) if column == "label" else number < 0 or number > 1:
            wish = "0 or 1" if column == "label" else "from 0 to 1, or NULL for no reading"
            raise InputError(f"'{path}', sample {row[0]}: {column} is {value!r:.40}, but should be {wish}.")
        numbers.append(number)
    return numbers


def _reading_columns(sensors: Sequence[str]) -> list[str]:
    return [sensor + part for sensor in sensors for part in PARTS]


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
