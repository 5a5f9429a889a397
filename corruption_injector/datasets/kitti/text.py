"""KITTI's text files, as rows of words that know their file and line."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...files import read_text
from ...geometry.transform import Floats


class TextRow(NamedTuple):
    """One line of a KITTI text file, split into words."""

    path: Path
    line: int
    words: list[str]

    def error(self, message: str) -> InputError:
        return InputError(f"{self.path}, line {self.line}: {message}")

    def expect_length(self, *lengths: int) -> None:
        if len(self.words) not in lengths:
            raise self.error(f"expected {lengths[0]} values separated by spaces, but found {len(self.words)}.")

    def numbers(self, start: int = 0, stop: int | None = None) -> list[float]:
        return [self._number(word) for word in self.words[start:stop]]

    def whole_number(self, index: int) -> int:
        number = self._number(self.words[index])
        if number != int(number):
            raise self.error(f"'{self.words[index]}' should be a whole number.")
        return int(number)

    def _number(self, word: str) -> float:
        try:
            number = float(word)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            hint = " Use a point for decimals." if re.fullmatch(r"-?\d+,\d\S*", word) else ""
            raise self.error(f"'{word}' is not a number.{hint}")
        return number


def number_table(rows: Sequence[TextRow], start: int, stop: int) -> Floats:
    with suppress(ValueError):  # going word by word names the line of a bad number
        numbers = np.fromiter(map(float, chain.from_iterable(row.words[start:stop] for row in rows)), float)
        if np.isfinite(numbers).all():
            return numbers.reshape(-1, stop - start)
    return np.array([row.numbers(start, stop) for row in rows])


def read_rows(path: Path, what: str, *, keep_blank: bool = False) -> list[TextRow]:
    lines = read_text(path, what).split("\n")
    rows = [TextRow(path, number, line.split()) for number, line in enumerate(lines, start=1)]
    return [row for row in rows if (not row.words[0].startswith("#") if row.words else keep_blank)]
