"""Imports a user's code anew for each run, so that what it keeps in globals cannot reach the next one."""

import gc
import sys
import traceback
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

from .dependencies import is_known

_imported: set[str] = set()  # the top-level names that runs have added to this process
_has_forgotten = False


@contextmanager
def imported_anew(modules: Sequence[str], *, if_possible: bool = False) -> Iterator[None]:
    """Forget the packages of `modules`, and the helpers that they imported. Libraries stay loaded.

    With `if_possible`, code that cannot be imported twice is kept as it is.
    """
    if not modules:
        yield
        return
    forgotten = _forget({name.partition(".")[0] for name in modules})
    before = set(sys.modules)
    try:
        if if_possible and forgotten:
            _import_or_restore(modules, forgotten)
        del forgotten
        gc.collect()  # the last run's model must leave the GPU before the next is loaded
        yield
    finally:
        _imported.update(name for name in set(sys.modules) - before if "." not in name)


def failed_to_import_again(error: BaseException | None) -> bool:
    """Some code can be imported only once in a process, such as a model that adds itself to a registry."""
    seen = set()  # an error may be its own cause
    while error and _has_forgotten and id(error) not in seen:
        seen.add(id(error))
        if any(frame.f_code.co_name == "<module>" for frame, _ in traceback.walk_tb(error.__traceback__)):
            return True
        error = error.__cause__
    return False


def _import_or_restore(modules: Sequence[str], forgotten: dict[str, ModuleType]) -> None:
    try:
        for name in modules:
            import_module(name)
    except (Exception, SystemExit):
        sys.modules.update(forgotten)


def _forget(named: set[str]) -> dict[str, ModuleType]:
    global _has_forgotten
    forgotten: dict[str, ModuleType] = {}
    packages, wanted = defaultdict(list), (named | _imported) - {"__main__"}
    for name in list(sys.modules):
        if (top := name.partition(".")[0]) in wanted:
            packages[top].append(name)
    for top, names in packages.items():
        found = (getattr(sys.modules[name], "__dict__", {}).get("__file__") for name in names)
        files = [file for file in found if isinstance(file, str)]
        if files and not any(map(is_known, files)) and (top in named or not any(map(_is_of_library, files))):
            forgotten |= {name: sys.modules.pop(name) for name in names}
            _has_forgotten = True
    return forgotten


def _is_of_library(file: str) -> bool:
    return "/site-packages/" in file or "/dist-packages/" in file or not file.endswith(".py")
