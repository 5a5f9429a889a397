"""The JSON config, as fusionbench reads it."""

import json
from collections.abc import Iterator
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, BeforeValidator, Field, ValidationError, field_validator, model_validator

from corruption_injector.errors import InputError, did_you_mean, suggest
from corruption_injector.files import read_text
from corruption_injector.validation import KeyPath, explain_error, spell_path

from ..fusion.rules import Rule, rule_type
from .operators import (
    OPERATIONS,
    BiasDrift,
    Dropout,
    GaussianScoreNoise,
    Operation,
    Section,
    TemporalJitter,
    UncertaintyInflation,
)
from .samples import MOST_SAMPLES
from .store import TABLE

MAX_BYTES = 4 << 20

Model = TypeVar("Model", bound=BaseModel)
Word = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)
RuleParameter = Annotated[float | None, Field(ge=0, le=100)]  # None: the rule's default


def _operation(given: Any) -> Operation:
    if isinstance(given, Operation):
        return given
    if not isinstance(given, dict) or "type" not in given:
        raise InputError('an operation needs a type, as in {"type": "dropout"}.')
    name = str(given["type"]).strip().lower()
    if name not in OPERATIONS:
        raise InputError(f"there is no operation '{given['type']}'. {suggest(name, OPERATIONS)}")
    return OPERATIONS[name].model_validate({key: value for key, value in given.items() if key != "type"})


class BenchConfig(Section):
    """The `benchmark` section of a config: the fusion rule and its parameters."""

    name: str = "fusion_robustness_benchmark"
    seed: int = 42
    calibration_bins: int = Field(default=10, ge=1, le=MOST_SAMPLES)
    fusion_method: Annotated[str, Word] = "inverse_variance"
    uncertainty_power: RuleParameter = None
    disagreement_power: RuleParameter = None
    disagreement_gain: RuleParameter = None
    temperature_gain: RuleParameter = None
    evidence_power: RuleParameter = None
    agreement_gamma: RuleParameter = None
    counterfactual_beta: RuleParameter = None

    @field_validator("fusion_method")
    @classmethod
    def _is_known(cls, method: str) -> str:
        rule_type(method)
        return method

    def rule(self) -> Rule:
        kind: Any = rule_type(self.fusion_method)
        names = {field.name for field in fields(kind)} & BenchConfig.model_fields.keys()
        rule: Rule = kind(**self.model_dump(include=names, exclude_none=True))
        return rule


class BenchDataset(Section):
    """The `dataset` section of a config: where the samples come from."""

    source: Annotated[Literal["synthetic", "sqlite"], Word] = "synthetic"
    n_samples: int = Field(default=1500, ge=0, le=MOST_SAMPLES)
    seed: int = 42
    db_path: str | None = Field(default=None, pattern=r"^[^\x00]*$")
    table: str = TABLE
    limit: int | None = Field(default=None, ge=-1, le=MOST_SAMPLES)  # -1 is SQLite's "no limit"

    @model_validator(mode="after")
    def _has_database(self) -> "BenchDataset":
        if self.source == "sqlite" and not self.db_path:
            raise InputError("the source 'sqlite' needs a db_path. Make one with make-demo-db or make-db.")
        return self


class BenchScenario(Section):
    """A named list of operations that damage the samples."""

    name: str = "unnamed_scenario"
    description: str | None = None
    operations: list[Annotated[Operation, BeforeValidator(_operation)]] = Field(default_factory=list)


BUILT_IN_SCENARIOS = [
    BenchScenario(name="clear_weather_baseline"),
    BenchScenario(
        name="rain_camera_noise",
        operations=[
            GaussianScoreNoise(target="camera", std=0.08),
            UncertaintyInflation(target="camera", factor=1.4),
        ],
    ),
    BenchScenario(
        name="fog_lidar_dropout",
        operations=[Dropout(target="lidar", probability=0.2), UncertaintyInflation(target="lidar", factor=1.6)],
    ),
    BenchScenario(
        name="calibration_drift",
        operations=[
            BiasDrift(target="camera", offset=0.06),
            BiasDrift(target="lidar", offset=-0.04),
            TemporalJitter(window=4),
        ],
    ),
    BenchScenario(
        name="night_adverse_combo",
        operations=[
            GaussianScoreNoise(target="camera", std=0.1),
            Dropout(target="lidar", probability=0.15),
            BiasDrift(target="radar", offset=0.05),
            UncertaintyInflation(factor=1.25),
        ],
    ),
]


class Config(Section):
    """A whole config file of the fusion benchmark."""

    version: Literal[1] = 1
    benchmark: BenchConfig = Field(default_factory=BenchConfig)
    dataset: BenchDataset = Field(default_factory=BenchDataset)
    scenarios: list[BenchScenario] | None = None  # without any, the built-in ones


def load_config(path: Path, notes: list[str]) -> Config:
    config = validated(Config, read_json(path, "config"), path)
    notes += [f"{path}: {text}" for text in _unknown_keys(config, ())]
    return config


def read_json(path: Path, what: str) -> dict[str, Any]:
    text = read_text(path, what, MAX_BYTES)
    try:
        content = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{path}, line {error.lineno}: Not valid JSON ({error.msg}). Check the commas and the straight "
            "double quotes; JSON has no comments."
        ) from error
    except (RecursionError, ValueError) as error:
        raise InputError(f"{path}: It nests too deeply, or has an endless number. Is it the {what}?") from error
    if not isinstance(content, dict):
        raise InputError(f"{path}: A {what} is one JSON object, in braces. Is it the right file?")
    return content


def validated(model: type[Model], content: dict[str, Any], path: Path) -> Model:
    try:
        return model.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{path}: {explain_error(error, model)}") from error


def _unknown_keys(section: Section, location: KeyPath) -> Iterator[str]:
    """The reference ignores them in silence, so a misspelt parameter would pass for its default."""
    known = type(section).model_fields
    for key in section.model_extra or ():
        hint = did_you_mean(key, known) or ""
        yield f"{spell_path((*location, key))} is not a known key, and is ignored. {hint}".strip()
    for name in known:
        value = getattr(section, name)
        if isinstance(value, Section):
            yield from _unknown_keys(value, (*location, name))
        for index, item in enumerate(value) if isinstance(value, list) else ():
            yield from _unknown_keys(item, (*location, name, index))
