"""The rows of a TUM or KITTI pose file."""

import re
from decimal import Decimal
from pathlib import Path

import numpy as np

from corruption_injector.datasets.kitti.text import TextRow
from corruption_injector.durations import SECOND
from corruption_injector.files import read_text
from corruption_injector.geometry.transform import Floats

from ..pose_pairs import Stamps

TUM_COLUMNS, KITTI_COLUMNS = 8, 12
_TUM_NAMES = (r"t|.*(time|stamp).*", *(rf"(t|p|pos\w*)?[_.]?{axis}" for axis in "xyz"))
_TUM_NAMES += tuple(rf"(q|quat\w*|ori\w*|rot\w*)[_.]?{axis}" for axis in "xyzw")
_NUMBER = re.compile(r"[-+]?(\.?\d|nan\b|inf\b)", re.IGNORECASE)
_UNITS_PER_SECOND = (10**3, 10**6, 10**9)
_EARLIEST_DATE, _LATEST = 9e8, 4e9  # seconds from 1970: the years 1998 and 2096


def pose_rows(path: Path) -> list[TextRow]:
    """Return the rows of numbers, all of one length. A heading that names TUM's columns gives their order."""
    rows: list[TextRow] = []
    order = None
    for number, line in enumerate(read_text(path, "trajectory file").split("\n"), start=1):
        words = _words(line.partition("#")[0])
        if not rows and 2 * sum(bool(_NUMBER.match(word)) for word in words) <= len(words):
            order = _named_order(TextRow(path, number, _words(line.lstrip("#% ")))) or order
        elif words:
            rows.append(TextRow(path, number, words))
    if rows and len(rows[0].words) not in (TUM_COLUMNS, KITTI_COLUMNS):
        raise rows[0].error(
            f"expected {TUM_COLUMNS} values (TUM: t x y z qx qy qz qw) or {KITTI_COLUMNS} (KITTI: three rows "
            f"of a pose), but found {len(rows[0].words)}."
        )
    for row in rows:
        row.expect_length(len(rows[0].words))
    if order and rows and len(rows[0].words) == TUM_COLUMNS:
        return [row._replace(words=[row.words[index] for index in order]) for row in rows]
    return rows


def pose_numbers(rows: list[TextRow]) -> Floats:
    """Return the rows as a table. NaN and Inf stay, as a program writes them for a pose that it has lost."""
    table = np.empty((len(rows), len(rows[0].words)))
    for index, row in enumerate(rows):
        try:
            table[index] = list(map(float, row.words))
        except ValueError:
            row.numbers()  # names the word
    return table


def pose_stamps(rows: list[TextRow]) -> Stamps:
    """Return the first column in nanoseconds. It is in seconds, unless only a finer unit makes it a date."""
    values = np.array([row.numbers(0, 1)[0] for row in rows])
    unit = next(
        (each for each in _UNITS_PER_SECOND if values.min() / each > _EARLIEST_DATE and _fits(values / each)), 1
    )
    if np.abs(values).max() / unit > _LATEST:
        row = rows[np.abs(values).argmax()]
        raise row.error(f"the stamp {row.words[0]} is too large for seconds, and is no date. Write seconds.")
    # A float holds a date to only a quarter of a microsecond.
    return np.array([round(Decimal(row.words[0]) * SECOND / unit) for row in rows], np.int64)


def _fits(seconds: Floats) -> bool:
    """Nanoseconds since a start can look like a date in a coarser unit, but then poses are minutes apart."""
    return bool(seconds.max() < _LATEST and (len(seconds) < 2 or np.median(np.diff(np.sort(seconds))) < 10))


def _words(line: str) -> list[str]:
    """Commas separate the values only where nothing else does. Else they are decimal commas."""
    words = line.replace(";", " ").replace('"', " ").split()
    if len(words) in (TUM_COLUMNS, KITTI_COLUMNS) and not any(word.endswith(",") for word in words):
        return [word.replace(",", ".") for word in words]
    return " ".join(words).replace(",", " ").split()


def _named_order(heading: TextRow) -> list[int] | None:
    words = _words(re.sub(r"\[.*?\]|\(.*?\)", "", " ".join(heading.words).lower()))
    if len(words) != TUM_COLUMNS:
        return None
    found = [[index for index, word in enumerate(words) if re.fullmatch(name, word)] for name in _TUM_NAMES]
    if all(len(each) == 1 for each in found):
        return [each[0] for each in found]
    if "".join(word[-1] for word in words[4:]) == "wxyz":
        return [0, 1, 2, 3, 5, 6, 7, 4]
    return None
