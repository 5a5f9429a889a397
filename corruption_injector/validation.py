"""pydantic's errors, as sentences."""

from collections.abc import Mapping
from typing import Any

from .errors import InputError


def explain(problem: Mapping[str, Any]) -> str:
    """One of pydantic's error entries, as a sentence."""
    name = next((part for part in reversed(problem["loc"]) if isinstance(part, str)), "")
    if isinstance(cause := problem.get("ctx", {}).get("error"), InputError):
        return f"{name}: {cause}" if name else str(cause)
    return f"{name} is {problem['input']!r}, but {problem['msg'].replace('Input should', 'should')}."
