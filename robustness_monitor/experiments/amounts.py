"""A limit as people write it: 0.5, 95% or 500ms."""

import math
from typing import NamedTuple

from corruption_injector.durations import parse_seconds
from corruption_injector.errors import InputError

from .metrics.part import Meaning


class Amount(NamedTuple):
    """A number, and the unit that it was written with."""

    value: float
    unit: str = ""  # empty, % or s

    def __str__(self) -> str:
        return f"{self.value:g}{self.unit}"

    def of(self, metric: str, meaning: Meaning) -> float:
        """Return it in a metric's own unit. The user's own are taken to count time in seconds."""
        if self.unit in ("", meaning.unit) or (self.unit == "s" and meaning.is_own):
            return self.value
        if self.unit == "%" and meaning.is_share:
            return self.value / 100
        unit = f"in {meaning.unit}" if meaning.unit else "a plain number"
        raise InputError(f"{metric} is {unit}, so its limit cannot be {self}.")


def parse_amount(text: str) -> Amount:
    text = text.strip()
    try:
        amount = Amount(float(text.removesuffix("%")), "%" * text.endswith("%"))
    except ValueError:
        try:
            return Amount(parse_seconds(text), "s")
        except InputError:
            amount = Amount(math.nan)
    if not math.isfinite(amount.value):
        raise InputError(f"'{text}' should be a number, such as 0.5, 95% or 500ms.")
    return amount
