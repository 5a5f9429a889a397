"""The result files of CARLA's leaderboard, as Fail2Drive names them."""

import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field, ValidationError

from corruption_injector.errors import InputError
from corruption_injector.files import read_text, require_path
from corruption_injector.validation import explain_error

from ..driving import Drive

_NAME = re.compile(r"(?:(?:base|generalization)_\w+_(\d+)|(\d+)_res)\.json", re.IGNORECASE)
# The software stopped, not the car. Its score so far leaves out whatever lay ahead.
_CUT_SHORT = re.compile(r"^Started|crashed|couldn't be set up|sensors were invalid", re.IGNORECASE)
_FINISHED = ("Completed", "Perfect")
# They lower the Driving Score, but a drive with only these still succeeds.
_MINOR_INFRACTIONS = ("min_speed_infractions", "outside_route_lanes")


class _Scores(BaseModel):
    score_composed: Annotated[float, Field(ge=0, le=100)]


class _Record(BaseModel):
    status: str
    infractions: dict[str, list[Any]]
    scores: _Scores


class _Checkpoint(BaseModel):
    records: Annotated[list[Any], Field(min_length=1)]


class _File(BaseModel):
    checkpoint: _Checkpoint = Field(alias="_checkpoint")


def read_drives(path: Path, notes: list[str]) -> list[Drive]:
    """Of every seed under `path`. One with no result scores 0: to skip it would reward a crash."""
    require_path(path, "results folder")
    drives = [
        _read_drive(file, int(name[1] or name[2]), notes)
        for file in (sorted(path.rglob("*")) if path.is_dir() else [path])
        if (name := _NAME.fullmatch(file.name))
    ]
    if not drives:
        raise InputError(
            f"'{path}' has no result. Name a folder with files such as Base_Wall_0095.json or 95_res.json."
        )
    return drives


def _read_drive(file: Path, route: int, notes: list[str]) -> Drive:
    try:
        record = _Record.model_validate(
            _File.model_validate_json(read_text(file, "result")).checkpoint.records[0]
        )
    except ValidationError as error:
        notes.append(f"{file} scores 0: {explain_error(error)}")
        return Drive.without_result(route)
    if _CUT_SHORT.search(record.status):
        notes.append(f"{file} scores 0: its status is '{record.status}'.")
        return Drive.without_result(route)
    is_clean = not any(events for kind, events in record.infractions.items() if kind not in _MINOR_INFRACTIONS)
    return Drive(route, record.scores.score_composed, is_clean and record.status in _FINISHED)
