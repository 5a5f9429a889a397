"""Versioned JSON, as stored in files and sent in std_msgs/String."""

from collections.abc import Iterator
from pathlib import Path
from typing import Literal, TypeVar

from pydantic import BaseModel, ValidationError

from ..errors import InputError
from ..files import require_path
from ..ownership import starts_like
from . import cdr

Self = TypeVar("Self", bound="VersionedJson")


class VersionedJson(BaseModel):
    """Unknown keys are ignored, so that a version can gain keys without breaking its readers."""

    version: Literal[1] = 1

    @classmethod
    def from_json(cls: type[Self], text: str) -> Self:
        try:
            return cls.model_validate_json(text)
        except ValidationError as error:
            problem = error.errors()[0]
            if problem["loc"] == ("version",):
                cause = f"this release reads version 1, not {problem['input']!r}. Upgrade sensor_faults"
            else:
                cause = " ".join([*map(str, problem["loc"]), problem["msg"]])
            raise cdr.DecodeError(f"not a valid {cls.__name__}: {cause}") from error

    @classmethod
    def is_in(cls, path: Path, *, as_lines: bool = False) -> bool:
        """Whether a file, or with `as_lines` its first line, holds one as we write it: version first."""
        if not starts_like(path, rb'\{\s*"version":'):
            return False
        with path.open(encoding="utf-8", errors="replace") as file:
            text = file.readline() if as_lines else file.read()
        try:
            cls.from_json(text)
        except InputError:
            return False
        return True

    @classmethod
    def decode(cls: type[Self], data: bytes) -> Self:
        return cls.from_json(cdr.decode_string(data))

    def encode(self) -> bytes:
        return cdr.encode_string(self.model_dump_json())


def read_lines(path: Path, kind: type[Self], what: str) -> Iterator[Self]:
    """One on each line. A last line that a kill cut short is passed over."""
    require_path(path, what)
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, start=1):
            try:
                if line.strip():
                    yield kind.from_json(line)
            except InputError as error:
                if line.endswith("\n"):
                    raise InputError(f"{path}, line {number}: {error}.") from error
