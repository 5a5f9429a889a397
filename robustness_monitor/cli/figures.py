"""How figures look in a terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rich import box
from rich.table import Table
from rich.text import Text

if TYPE_CHECKING:
    from ..scoring.robustness import Difference


def figure_table(title: str, first: str, *numeric: str) -> Table:
    table = Table(
        title=Text(title, style="bold"),
        title_justify="left",
        box=box.SIMPLE_HEAD,
        padding=(0, 1, 0, 0),
        pad_edge=False,
    )
    table.add_column(first, overflow="fold")
    for name in numeric:
        table.add_column(name, justify="right", no_wrap=True)
    return table


def number(value: float | None, form: str = ".2f") -> str:
    text = "-" if value is None else format(value, form)
    return text if text == "-" or text.strip("-0.%") else text.lstrip("-")  # never -0%


def interval_text(difference: Difference, scale: float = 1) -> str:
    return " to ".join(f"{scale * end:.2f}" for end in difference.interval or ()) or "-"
