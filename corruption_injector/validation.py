"""pydantic's errors, as sentences."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, get_args, get_origin

from pydantic import AfterValidator, BaseModel, ValidationError

from .errors import InputError, did_you_mean, suggest

LONGEST_VALUE_SHOWN = 80
VERSION = 1  # of the files that users write

KeyPath = tuple[str | int, ...]
Problem = Mapping[str, Any]  # one entry of ValidationError.errors()


def _known_version(version: int) -> int:
    if version != VERSION:
        raise InputError(_upgrade_advice(version))
    return version


Version = Annotated[int, AfterValidator(_known_version)]


def explain_error(error: ValidationError, model: type[BaseModel] | None = None) -> str:
    """A sentence on the error's cause that names the key by its whole path, as in `scenarios[0].name`."""
    return explain(first_cause(error), model, whole_path=True)


def first_cause(error: ValidationError) -> Problem:
    """The problem to report. Another version explains unknown keys, and a misspelt key a missing one."""
    return min(
        error.errors(), key=lambda each: (not _is_other_version(each), each["type"] != "extra_forbidden")
    )


def explain(problem: Problem, model: type[BaseModel] | None = None, *, whole_path: bool = False) -> str:
    """One problem as a sentence. With the `model` that was validated, an unknown key gets a suggestion."""
    kind, location, value = problem["type"], problem["loc"], problem["input"]
    last_key = next((part for part in reversed(location) if isinstance(part, str)), "")
    name = spell_path(location) if whole_path else last_key
    if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
        names_its_subject = not whole_path and (isinstance(value, Mapping) or str(cause)[:1].isupper())
        return str(cause) if names_its_subject or not name else f"{name}: {cause}"
    if _is_other_version(problem):
        return _upgrade_advice(value)
    if kind == "json_invalid":
        return f"{problem['msg']}."
    if kind == "extra_forbidden":
        return f"Unknown key '{name}'. {_hint(last_key, _keys_at(model, location[:-1]))}".strip()
    if kind == "missing" and isinstance(location[-1], str):
        return f"The key '{name}' is missing."
    if kind == "missing":
        return f"{last_key} is {_shown(value)}, but should have more values."
    if location and isinstance(location[-1], int) and not whole_path:
        name = f"An entry of {name}"
    wish = "should be a mapping of keys to values" if kind in ("model_type", "dict_type") else problem["msg"]
    return f"{name or 'It'} is {_shown(value)}, but {re.sub(r'^[A-Z][a-z]+ (?=should)', '', wish)}."


def spell_path(location: KeyPath) -> str:
    """A path of keys and indices, written as `scenarios[0].name`."""
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in location).removeprefix(".")


def _is_other_version(problem: Problem) -> bool:
    if problem["loc"] != ("version",) or problem["type"] in ("missing", "extra_forbidden"):
        return False
    return str(problem["input"]) != str(VERSION)  # a 1 in quotes is the wrong type, which no upgrade mends


def _upgrade_advice(version: Any) -> str:
    return f"This release reads version {VERSION}, not {_shown(version)}. Upgrade sensor_faults."


def _shown(value: Any) -> str:
    text = repr(value)
    return text if len(text) <= LONGEST_VALUE_SHOWN else f"{text[:LONGEST_VALUE_SHOWN]}..."


def _hint(key: str, known: Sequence[str]) -> str:
    if not known:
        return ""
    where = " Parameters go under 'params'." if "params" in known else ""
    return did_you_mean(key, known) or suggest("", known) + where


def _keys_at(kind: Any, location: KeyPath) -> list[str]:
    """The keys that the mapping at `location` may have, in a value of the type `kind`."""
    if origin := get_origin(kind):
        is_indexed = isinstance(origin, type) and issubclass(origin, Collection)
        return [key for inner in get_args(kind) for key in _keys_at(inner, location[is_indexed:])]
    if not (isinstance(kind, type) and issubclass(kind, BaseModel)):
        return []
    fields: dict[str | int, Any] = {
        each.alias or name: each.annotation for name, each in kind.model_fields.items()
    }
    # A part that is no field is the tag of a union's member.
    return _keys_at(fields.get(location[0], kind), location[1:]) if location else list(map(str, fields))
