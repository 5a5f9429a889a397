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
_NEVER_STARTED = "Failed - Agent couldn't be set up"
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
    """Of every seed under `path`. As in the benchmark, one with no usable result is skipped, not scored 0."""
    require_path(path, "results folder")
    drives = []
    for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
        if not (name := _NAME.fullmatch(file.name)):
            continue
        try:
            record = _Record.model_validate(
                _File.model_validate_json(read_text(file, "result")).checkpoint.records[0]
            )
        except ValidationError as error:
            notes.append(f"{file} is skipped: {explain_error(error)}")
            continue
        if record.status == _NEVER_STARTED:
            notes.append(f"{file} is skipped: its agent could not be set up.")
            continue
        is_success = not any(
            events for kind, events in record.infractions.items() if kind not in _MINOR_INFRACTIONS
        )
        drives.append(Drive(int(name[1] or name[2]), record.scores.score_composed, is_success))
    if not drives:
        cause = notes[-1] if notes else "Name a folder with files such as Base_Wall_0095.json or 95_res.json."
        raise InputError(f"'{path}' has no usable result. {cause}")
    return drives
