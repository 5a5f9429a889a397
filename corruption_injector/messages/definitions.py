"""Message definitions: a bag's own, the standard ones, and those in the user's .msg files."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from pathlib import Path

from rosbags.interfaces import Nodetype
from rosbags.interfaces.typing import Typesdict
from rosbags.typesys import Stores, TypesysError, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from ..errors import InputError
from ..files import read_text, require_path
from . import types

SEPARATOR = "=" * 80 + "\n"
_FIRST_FIELD = re.compile(r"^[ \t]*([\w/]+)\S*[ \t]+\w+\b(?![ \t]*=)", re.MULTILINE)
_HEADER_NAMES = ("Header", "std_msgs/Header", types.HEADER)


def full_type_name(name: str) -> str:
    """ROS 1, and some writers of ROS 2 bags, leave out the `msg`."""
    return name.replace("/", "/msg/") if name.count("/") == 1 else name


def starts_with_header(msgtype: str, definition: str) -> bool:
    """Without parsing, where it can: that takes longer than opening the bag."""
    if not definition:
        return types.starts_with_header(msgtype)
    if "IDL: " in definition[: len(SEPARATOR) + 5]:
        return types.starts_with_header(msgtype, parse(msgtype, definition))
    first = _FIRST_FIELD.search(definition.partition(SEPARATOR)[0])
    return first is not None and first[1] in _HEADER_NAMES and "[" not in first[0]


@lru_cache(maxsize=1024)
def parse(msgtype: str, definition: str) -> Typesdict:
    """Nothing, if rosbags cannot make sense of it, as with a service's."""
    try:
        if not definition.startswith(SEPARATOR + "IDL: "):
            return get_types_from_msg(definition, msgtype) if "/msg/" in msgtype else {}
        parts = (part.split("\n", 1)[1] for part in definition.split(SEPARATOR) if part.startswith("IDL: "))
        return {name: fields for part in parts for name, fields in get_types_from_idl(part).items()}
    except TypesysError:
        return {}


@lru_cache(maxsize=1024)
def store_for(msgtype: str, definition: str) -> Typestore | None:
    """None unless the definition is whole."""
    store = get_typestore(Stores.EMPTY)
    try:
        store.register(parse(msgtype, definition))
        store.hash_rihs01(msgtype)
    except (TypesysError, KeyError):
        return None
    return store


class Library:
    """The .msg files that supply the definitions which a bag lacks."""

    def __init__(
        self, folders: Sequence[Path] = (), package_folder: Callable[[str], Path | None] | None = None
    ) -> None:
        """`package_folder` finds an installed package, for types that are in none of the `folders`."""
        self._files: dict[str, Path] = {}
        self._package_folder = package_folder
        for folder in reversed(folders):
            require_path(folder, "message folder")
            files = sorted(folder.resolve().rglob("*.msg"))
            if not (found := {f"{file.parents[1].name}/msg/{file.stem}": file for file in files}):
                raise InputError(f"'{folder}' has no .msg file. Name a folder that holds PACKAGE/msg/NAME.msg.")
            self._files |= found

    def definition(self, msgtype: str) -> str:
        """Empty if it is unknown."""
        if self._file(msgtype) is None:
            return _standard(msgtype)
        texts: dict[str, str] = {}
        self._collect(msgtype, texts)
        own = texts.pop(msgtype)
        return own + "".join(
            f"{SEPARATOR}MSG: {name.replace('/msg/', '/')}\n{text}" for name, text in texts.items()
        )

    def _file(self, msgtype: str) -> Path | None:
        package, _, name = msgtype.partition("/")
        if msgtype not in self._files and self._package_folder and (folder := self._package_folder(package)):
            return path if (path := folder / f"{name}.msg").is_file() else None
        return self._files.get(msgtype)

    def _collect(self, msgtype: str, texts: dict[str, str]) -> None:
        path = self._file(msgtype)
        text = read_text(path, "message file") + "\n" if path else _standard(msgtype).partition(SEPARATOR)[0]
        if not (fields := parse(msgtype, text)):
            raise InputError(f"{path}: not a valid message definition.")
        texts[msgtype] = text
        for needed in _nested(fields):
            if self._file(needed) is None and not _standard(needed):
                raise InputError(f"{path} needs {needed}. Add a --msg-path that holds it.")
            if needed not in texts:
                self._collect(needed, texts)


@cache
def _standard(msgtype: str) -> str:
    """Only Humble and older write bags without definitions, and a few standard types have changed since."""
    store = _humble() if msgtype in _humble().fielddefs else types.typestore()
    return store.generate_msgdef(msgtype, ros_version=2)[0] if msgtype in store.fielddefs else ""


@cache
def _humble() -> Typestore:
    return get_typestore(Stores.ROS2_HUMBLE)


def _nested(definitions: Typesdict) -> Iterator[str]:
    for _, fields in definitions.values():
        for _, (node, detail) in fields:
            inner = detail[0] if node in (Nodetype.ARRAY, Nodetype.SEQUENCE) else (node, detail)
            if inner[0] == Nodetype.NAME:
                yield str(inner[1])
