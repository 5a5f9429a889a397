"""The definitions of installed message types, so that a fault can read any type's fields."""

from functools import cache
from importlib.util import find_spec
from pathlib import Path

from ..errors import InputError
from ..messages import types
from ..messages.definitions import Library


@cache
def installed_definition(msgtype: str) -> str:
    """Return a type's .msg file with those that it nests. Empty for a standard type, or if there is none."""
    if msgtype in types.typestore().fielddefs:
        return ""
    try:
        return Library(package_folder=_share_folder).definition(msgtype)
    except InputError:
        return ""


def _share_folder(package: str) -> Path | None:
    """A package's .msg files are installed under the prefix that holds its Python module."""
    spec = find_spec(package)
    prefixes = Path(spec.origin).parents if spec and spec.origin else ()
    return next((folder for prefix in prefixes if (folder := prefix / "share" / package).is_dir()), None)
