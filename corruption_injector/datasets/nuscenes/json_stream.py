"""Reads JSON files that are too large to load, a part at a time."""

import codecs
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import ijson

from ...errors import InputError
from ...files import require_path

_NAN = re.compile(rb"(?<![\w\"])NaN(?![\w\"])")


def items(path: Path, what: str) -> Iterator[Any]:
    """Those of the list that the file is."""
    return _stream(path, what, b"[", lambda file: ijson.items(file, "item", use_float=True))


def entries(path: Path, key: str, what: str) -> Iterator[tuple[str, Any]]:
    """Those of the mapping under one of the file's keys. A NaN, which Python writes and JSON lacks, is None."""
    return _stream(path, what, b"{", lambda file: ijson.kvitems(_WithoutNan(file), key, use_float=True))


class _WithoutNan:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def read(self, size: int) -> bytes:
        chunk = self._file.read(size)
        while chunk.endswith((b"N", b"Na")) and (more := self._file.read(1)):
            chunk += more
        return _NAN.sub(b"null", chunk) if b"NaN" in chunk else chunk


def _stream(path: Path, what: str, opening: bytes, parse: Callable[[Any], Iterator[Any]]) -> Iterator[Any]:
    require_path(path, what)
    with path.open("rb") as raw:
        file: Any = codecs.EncodedFile(raw, "utf-8", "utf-8-sig")
        form = "list" if opening == b"[" else "object"
        try:
            if not file.read(4096).lstrip().startswith(opening):
                raise InputError(f"{path}: a {what} is a JSON {form}, and this is not.")
            file.seek(0)
            yield from parse(SimpleNamespace(read=file.read))  # ijson would take the raw file's readinto
        except UnicodeDecodeError as error:
            raise InputError(f"{path}: a {what} is a JSON {form} in UTF-8, and this is not.") from error
        except ijson.JSONError as error:
            cause = str(error).splitlines()[0].strip().rstrip(".")
            raise InputError(f"{path}: not valid JSON ({cause}). Is it cut short, or has it a NaN?") from error
