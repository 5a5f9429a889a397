"""Scenarios from files and from the command line, with errors that name the cause."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ..errors import InputError
from ..files import read_text
from ..validation import explain, first_cause
from ..yaml_document import MAX_BYTES, Document
from .model import FaultSpec, Scenario

_EXAMPLE = "faults: [{type: fog, severity: 3}]"


def load_scenario(path: Path) -> Scenario:
    return parse_scenario(read_text(path, "scenario file", MAX_BYTES), origin=str(path), folder=path.parent)


def parse_scenario(text: str, origin: str = "scenario", folder: Path | None = None) -> Scenario:
    document = Document(text, origin, named_by_user=("intensity_max",))
    if not isinstance(document.content, dict):
        raise document.error((), f"It needs a list under the key 'faults', such as {_EXAMPLE}")
    return document.validated(Scenario, _EXAMPLE, context={"folder": folder})


def scenario_from_flags(flags: Sequence[str]) -> Scenario:
    """From `NAME[:SEVERITY][@TOPIC]` strings."""
    faults = [parse_fault(flag, f"--fault {flag}") for flag in flags]
    try:
        return Scenario(faults=faults)
    except ValidationError as error:
        raise InputError("The same --fault is given twice. Remove one.") from error


def parse_fault(flag: str, origin: str, more: Mapping[str, Any] | None = None) -> FaultSpec:
    """From `NAME[:SEVERITY][@TOPIC]` and any `more` of a fault's keys."""
    head, at_sign, topic = flag.partition("@")
    name, colon, severity = head.partition(":")
    fields = {
        "type": name,
        **({"severity": severity} if colon else {}),
        **({"topic": topic} if at_sign else {}),
    }
    try:
        return FaultSpec.model_validate({**fields, **(more or {})})
    except ValidationError as error:
        raise InputError(f"{origin}: {explain(first_cause(error), FaultSpec)}") from error
