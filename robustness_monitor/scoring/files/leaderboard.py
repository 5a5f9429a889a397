"""The result files of CARLA's leaderboard, as Fail2Drive names them."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from corruption_injector.errors import InputError
from corruption_injector.files import read_text, require_path
from corruption_injector.validation import explain_error

from ..driving import Drive

_NAME = re.compile(r"(?:(?:base|generalization)_\w+_(\d+)|(\d+)_res)\.json", re.IGNORECASE)
_ROUTE_ID = re.compile(r"RouteScenario_(\d+)(?:_rep\d+)?")
# The software stopped, not the car. Its score so far leaves out whatever lay ahead.
_CUT_SHORT = re.compile(r"^Started|crashed|couldn't be set up|sensors were invalid", re.IGNORECASE)
_FINISHED = ("Completed", "Perfect")
# They lower the Driving Score, but a drive with only these still succeeds.
_MINOR_INFRACTIONS = ("min_speed_infractions", "outside_route_lanes")


class _Scores(BaseModel):
    score_composed: Annotated[float, Field(ge=0, le=100)]


class _Record(BaseModel):
    route_id: str | None = None
    status: str
    infractions: dict[str, list[Any]]
    scores: _Scores


class _Checkpoint(BaseModel):
    records: list[Any]
    progress: list[Annotated[int, Field(le=10_000)]] = []  # the drives that are done, and those planned


class _File(BaseModel):
    checkpoint: _Checkpoint = Field(alias="_checkpoint")
    entry_status: str | None = None


def read_drives(path: Path, notes: list[str]) -> list[Drive]:
    """Of every seed under `path`. One with no result scores 0: to skip it would reward a crash."""
    require_path(path, "results folder")
    drives = [
        drive
        for file in (_files_under(path, set(path.resolve().parents)) if path.is_dir() else [path])
        if (name := _NAME.fullmatch(file.name))
        for drive in _read_file(file, int(name[1] or name[2]), notes)
    ]
    if not drives:
        raise InputError(
            f"'{path}' has no result. Name a folder with files such as Base_Wall_0095.json or 95_res.json."
        )
    return drives


def _files_under(folder: Path, seen: set[Path]) -> Iterator[Path]:
    """Links are followed. A folder with two names, such as a seed's and `latest`, counts once."""
    seen.add(folder.resolve())
    for path in sorted(folder.iterdir()):
        if path.is_dir():
            if path.resolve() not in seen:
                yield from _files_under(path, seen)
        elif path.exists() or path.suffix:
            yield path
        else:
            raise InputError(
                f"'{path}' is a broken link, and may stand for a seed's drives. Mend or remove it."
            )


def _read_file(file: Path, route: int, notes: list[str]) -> list[Drive]:
    """A drive for each repetition that the run had planned."""
    try:
        run = _File.model_validate_json(read_text(file, "result"))
    except ValidationError as error:
        notes.append(f"{file} scores 0: {explain_error(error)}")
        return [Drive.without_result(route)]
    records = run.checkpoint.records
    drives = [
        _read_record(each, route, f"Record {number} of {file}" if len(records) > 1 else str(file), notes)
        for number, each in enumerate(records, 1)
    ]
    planned = max([1, len(drives), *run.checkpoint.progress])
    if lacking := planned - len(drives):
        notes.append(f"{file} lacks {lacking} of its run's {planned} drives. Each scores 0.")
    elif run.entry_status not in (None, "", "Finished") and all(drive.has_result for drive in drives):
        notes.append(f"{file} is of a run marked '{run.entry_status}'. Its drives all ended, so they count.")
    return drives + [Drive.without_result(route)] * lacking


def _read_record(content: Any, route: int, place: str, notes: list[str]) -> Drive:
    try:
        record = _Record.model_validate(content)
    except ValidationError as error:
        notes.append(f"{place} scores 0: {explain_error(error)}")
        return Drive.without_result(route)
    if (driven := _ROUTE_ID.fullmatch(record.route_id or "")) and int(driven[1]) != route:
        raise InputError(
            f"{place} is a drive of route {int(driven[1])}, but the file's name says {route}. "
            "Give each route a file of its own, named by its id."
        )
    if _CUT_SHORT.search(record.status):
        notes.append(f"{place} scores 0: its status is '{record.status}'.")
        return Drive.without_result(route)
    is_clean = not any(events for kind, events in record.infractions.items() if kind not in _MINOR_INFRACTIONS)
    return Drive(route, record.scores.score_composed, is_clean and record.status in _FINISHED)
