"""A fault's parameters: declared once, with unit, bounds and the value at each severity."""

from collections.abc import Mapping
from functools import cache
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from ..durations import parse_seconds
from ..errors import InputError, suggest

MAX_SEVERITY = 5
DEFAULT_SEVERITY = 3

Seconds = Annotated[float, BeforeValidator(parse_seconds)]
Self = TypeVar("Self", bound="Params")


def graded(*levels: float, unit: str, about: str, most: float) -> Any:
    """A parameter that severity sets. `levels` are its values at severities 1 to 5; at 0 it is zero."""
    assert len(levels) == MAX_SEVERITY
    return Field(
        0.0, ge=0, le=most, description=about, json_schema_extra={"unit": unit, "levels": list(levels)}
    )


def setting(default: Any, *, about: str, unit: str = "", **bounds: Any) -> Any:
    """A parameter that severity leaves alone."""
    return Field(default, description=about, json_schema_extra={"unit": unit}, **bounds)


class Params(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, str_strip_whitespace=True)

    @classmethod
    def checked(cls, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """The user's values, parsed and within bounds."""
        for name in overrides:
            if name not in cls.model_fields:
                raise InputError(f"Unknown parameter '{name}'. {suggest(str(name), cls.model_fields)}")
        try:
            parsed = cls.model_validate(dict(overrides))
        except ValidationError as error:
            raise InputError(explain(error.errors()[0])) from error
        return parsed.model_dump(exclude_unset=True)

    @classmethod
    def at(cls: type[Self], severity: float, overrides: Mapping[str, Any], ramp: float = 1.0) -> Self:
        """The values at `severity` with checked `overrides` on top, both faded in by `ramp` (0 to 1)."""
        values = {**cls.implied_by(overrides), **overrides}
        for name, levels in _levels(cls).items():
            by_severity = np.interp(severity * ramp, range(MAX_SEVERITY + 1), [0, *levels])
            values[name] = values[name] * ramp if name in values else float(by_severity)
        return cls.model_construct(**values)

    @classmethod
    def implied_by(cls, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """Graded values that follow from a setting, for faults that offer a friendlier unit."""
        return {}

    @property
    def has_effect(self) -> bool:
        return any(getattr(self, name) for name in _levels(type(self)))


def explain(problem: Mapping[str, Any]) -> str:
    """One of pydantic's error entries, as a sentence."""
    name = next((part for part in reversed(problem["loc"]) if isinstance(part, str)), "")
    if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
        return f"{name}: {cause}" if name else str(cause)
    return f"{name} is {problem['input']!r}, but {problem['msg'].replace('Input should', 'should')}."


@cache
def _levels(params: type[Params]) -> dict[str, list[float]]:
    properties = params.model_json_schema()["properties"]
    return {name: schema["levels"] for name, schema in properties.items() if "levels" in schema}
