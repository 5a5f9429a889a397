"""Checksums of all that a cell's result depends on."""

import hashlib
import os
import sys
import time
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.machinery import ModuleSpec
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

import corruption_injector
from corruption_injector.faults.registry import find_fault
from corruption_injector.scenario.model import FaultSpec

from ..detectors.catalogue import BUILT_IN, HUB_PREFIX, installed_plugins
from ..detectors.learned.model_files import LEARNED_PREFIXES, ONNX_PREFIX, model_files
from ..monitor.checksums import of_files

_LIBRARIES = ("numpy", "numba", "scipy", "opencv-python-headless", "rosbags", "commonroad-vehicle-models")
_CODE_AND_WEIGHTS = {".py", ".so", ".pt", ".pth", ".ckpt", ".onnx", ".safetensors", ".npz", ".pkl"}
_SETTINGS = {".yaml", ".yml", ".json", ".toml"}
_COARSEST_FILE_TIME = 2_000_000_000  # nanoseconds within which two writes may get the same time


def of_text(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogateescape")).hexdigest()


def of_path(path: Path) -> str:
    """A file's content, or the names in a folder. Empty, if there is neither to be read."""
    try:
        if path.is_dir():
            return of_text(
                "folder", *sorted(each.name for each in path.iterdir() if each.name != "__pycache__")
            )
        about = path.stat()
        if not path.is_file():
            return ""
        if time.time_ns() - about.st_ctime_ns < _COARSEST_FILE_TIME:
            return of_files([path])
        return _of_settled_file(path, about.st_ino, about.st_size, about.st_ctime_ns)
    except (OSError, ValueError):
        return ""


@cache
def _of_settled_file(path: Path, *identity: int) -> str:
    return of_files([path])


@cache
def of_product() -> str:
    """Of the source, as a checkout's version number does not change with it."""
    folders = (Path(corruption_injector.__file__).parent, Path(__file__).parents[1])
    sources = (
        file for folder in folders for file in folder.rglob("*.py") if "dashboard" not in file.parts[-3:]
    )
    return of_text(of_files(sources), *map(_version, _LIBRARIES))


def of_detector(name: str) -> str:
    if name.startswith(HUB_PREFIX):
        folder = _model_folder(name)
        libraries = ("torch", "torchvision", "transformers", "timm", "pillow")
        return of_text(of_files(_all_files(folder) if folder else ()), *map(_version, libraries))
    if name.startswith(LEARNED_PREFIXES):
        runtime = _version("onnxruntime") if name.startswith(ONNX_PREFIX) else ""
        return of_text(of_files(model_files(name)), runtime)
    reference = installed_plugins().get(name, name)
    return of_text(reference, _of_module(reference.partition(":")[0])) if ":" in reference else ""


def of_fault(spec: FaultSpec) -> str:
    """A plugin's code, and the files that its parameters name."""
    texts = (Path(value) for value in spec.params.values() if isinstance(value, str | Path))
    return of_text(*map(_of_module, _plugin_modules(spec)), of_files(path for path in texts if path.is_file()))


def own_modules(detectors: Iterable[str]) -> list[str]:
    """The module of each detector that is a user's."""
    names = (
        name for name in detectors if not (name in BUILT_IN or name.startswith((HUB_PREFIX, *LEARNED_PREFIXES)))
    )
    references = (installed_plugins().get(name, name) for name in names)
    return [each.partition(":")[0] for each in references if ":" in each]


def doubt(detectors: Iterable[str], faults: Iterable[FaultSpec]) -> str | None:
    """Why no checksum can cover all that they depend on, where that is known beforehand."""
    for name in (each for each in detectors if each.startswith(HUB_PREFIX)):
        folder = _model_folder(name)
        if folder is None or (folder / "adapter_config.json").exists():
            return f"the weights of {name} are not all in a folder of its own, and may have changed"
    for spec in filter(_plugin_modules, faults):
        return f"{spec.type} is a plugin, whose reads are not watched"
    return None


def _plugin_modules(spec: FaultSpec) -> list[str]:
    modules = {handler.__module__ for handler in find_fault(spec.type).handlers.values()}
    return sorted(name for name in modules if not name.startswith(f"{corruption_injector.__name__}."))


def _model_folder(detector: str) -> Path | None:
    name = detector.removeprefix(HUB_PREFIX)
    return folder if name and (folder := Path(name).expanduser()).is_dir() else None


def _all_files(folder: Path) -> Iterator[Path]:
    """Links are followed, each to a folder that has not been seen."""
    seen = set()
    for here, subfolders, names in os.walk(folder, followlinks=True):
        seen.add(Path(here).resolve())
        subfolders[:] = [
            each for each in subfolders if each != ".git" and Path(here, each).resolve() not in seen
        ]
        yield from filter(Path.is_file, (Path(here, name) for name in names))


def import_folder(module: str) -> Path | None:
    """Return the folder that must be on Python's path for a module, unless it is installed."""
    found = _top_spec(module)
    if not (place := found and next(iter(found.submodule_search_locations or ()), found.origin)):
        return None
    folder = Path(place).absolute().parent
    return None if folder.name.endswith("-packages") else folder


def _top_spec(module: str) -> ModuleSpec | None:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    top = module.partition(".")[0]
    return find_spec(top) if top.isidentifier() else None


def _of_module(name: str) -> str:
    """Its whole package. For a lone module, the code and weights beside it, which it may well load."""
    if (found := _top_spec(name)) is None:
        return ""
    if found.submodule_search_locations:
        return of_files(file for folder in found.submodule_search_locations for file in _within(Path(folder)))
    module = Path(found.origin or "")
    beside = [module] if module.parent.name.endswith("-packages") else module.parent.iterdir()
    return of_files(file for file in beside if file.suffix in _CODE_AND_WEIGHTS and file.is_file())


def _within(folder: Path) -> list[Path]:
    return [
        file for file in folder.rglob("*") if file.suffix in _CODE_AND_WEIGHTS | _SETTINGS and file.is_file()
    ]


def _version(package: str) -> str:
    try:
        return version(package)
    except PackageNotFoundError:
        return ""


def of_command(words: Iterable[str], folder: Path) -> str:
    """The code and settings that a command names, as in `node.py` or `params:=fast.yaml`."""
    named = (folder / word.rpartition("=")[2] for word in words if "\0" not in word)
    kinds = _CODE_AND_WEIGHTS | _SETTINGS - {".json"} | {".sh", ".xml", ".launch"}  # JSON may be its output
    return of_text(*(of_path(path) for path in named if path.suffix in kinds))


def of_content(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
