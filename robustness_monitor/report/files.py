"""The page, and the CSV and JSON beside it."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from corruption_injector.errors import InputError
from corruption_injector.files import replace_text
from corruption_injector.ownership import check_output_file

from ..experiments.claim import CELLS, RESULT_FILE
from ..monitor.report_files import PAGE_FILE, SIGNS, is_report
from ..monitor.run_folder import SUMMARY_FILE
from .findings import ConditionRow, Findings
from .page import page

_APART = (
    "is_faulted",
    "clean_ap",
    "threshold",
    "against_clean",
    "curves",
    "clean_curves",
    "metrics",
    "clean_metrics",
    "withheld",
)
_OWN = [name for name in ConditionRow.model_fields if name not in _APART]
_COLUMNS = [
    *_OWN,
    *("difference", "difference_low", "difference_high"),
    *("earlier_ap", "change", "change_low", "change_high", "outcome"),
    "clean_ap",
]
_FORMULA_STARTS = ("=", "+", "-", "@")


def check_outputs(out: Path | None, folders: Sequence[Path], *, force: bool) -> Path:
    """The page's path. In the first folder, an earlier report is replaced without asking."""
    path = out or folders[0] / PAGE_FILE
    if path.suffix != ".html":
        raise InputError(f"--out {path} should end in .html. The .csv and .json go beside it.")
    inputs = [folder / name for folder in folders for name in (RESULT_FILE, SUMMARY_FILE, CELLS)]
    for file in map(path.with_suffix, SIGNS):
        check_output_file(file, "report", force=force or out is None, is_ours=is_report, inputs=inputs)
    return path


def write_outputs(findings: Findings, path: Path) -> None:
    texts = {".csv": _table(findings), ".json": findings.model_dump_json() + "\n", ".html": page(findings)}
    for suffix, text in texts.items():
        replace_text(path.with_suffix(suffix), text)


def _table(findings: Findings) -> str:
    """With a byte order mark, without which Excel misreads names that are not ASCII."""
    changes = {each.key: each for each in findings.comparison.changes} if findings.comparison else {}
    writer = csv.writer(text := io.StringIO())
    metrics = [
        *dict.fromkeys(
            name
            for row in findings.rows
            for name in row.metrics
            if name not in _OWN or row.metrics[name] != getattr(row, name)
        )
    ]
    writer.writerow(
        [*_COLUMNS, *(_as_text(f"metric_{name}" if name in _COLUMNS else name) for name in metrics)]
    )
    for row in findings.rows:
        own, change = row.against_clean, changes.get(row.key)
        cells = [getattr(row, name) for name in _OWN]
        cells += [own.difference, *(own.interval or (None, None))] if own else [None] * 3
        if change:
            cells += [change.earlier_ap, change.difference, *(change.interval or (None, None)), change.outcome]
        cells += [*[None] * (len(_COLUMNS) - len(cells) - 1), row.clean_ap, *map(row.metrics.get, metrics)]
        writer.writerow(map(_as_text, cells))
    return "\N{BYTE ORDER MARK}" + text.getvalue()


def _as_text(value: object) -> object:
    """A spreadsheet would run a name that looks like a formula."""
    if not isinstance(value, str):
        return value
    return "'" * value.lstrip().startswith(_FORMULA_STARTS) + value.replace("\0", "?")
