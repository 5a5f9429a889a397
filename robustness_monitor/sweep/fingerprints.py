"""Checksums of all that a cell's result depends on."""

import hashlib
import sys
from collections.abc import Iterable
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

import corruption_injector
from corruption_injector.faults.registry import find_fault
from corruption_injector.recordings.storage.files import list_files
from corruption_injector.scenario.model import FaultSpec

from ..detectors.catalogue import HUB_PREFIX, installed_plugins

_LIBRARIES = ("numpy", "numba", "scipy", "opencv-python-headless", "rosbags")
_CODE_AND_WEIGHTS = {".py", ".so", ".pt", ".pth", ".ckpt", ".onnx", ".safetensors", ".npz", ".pkl"}
_SETTINGS = {".yaml", ".yml", ".json", ".toml"}
_CHUNK = 1 << 22


def of_text(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="surrogateescape")).hexdigest()


def of_files(paths: Iterable[Path]) -> str:
    digest = hashlib.sha256()
    for path in sorted(paths):
        digest.update(f"{path.name}\0{path.stat().st_size}\0".encode(errors="surrogateescape"))
        with path.open("rb") as file:
            while chunk := file.read(_CHUNK):
                digest.update(chunk)
    return digest.hexdigest()


def of_bag(path: Path) -> str:
    return of_files(list_files(path).files)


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
        folder = Path(name.removeprefix(HUB_PREFIX))
        return of_text(
            of_files(_within(folder) if folder.is_dir() else ()), *map(_version, ("torch", "transformers"))
        )
    reference = installed_plugins().get(name, name)
    return of_text(reference, _of_module(reference.partition(":")[0])) if ":" in reference else ""


def of_fault(spec: FaultSpec) -> str:
    """A plugin's code, and the files that its parameters name."""
    modules = {handler.__module__ for handler in find_fault(spec.type).handlers.values()}
    plugins = sorted(name for name in modules if not name.startswith(f"{corruption_injector.__name__}."))
    texts = (Path(value) for value in spec.params.values() if isinstance(value, str | Path))
    return of_text(*map(_of_module, plugins), of_files(path for path in texts if path.is_file()))


def _of_module(name: str) -> str:
    """Its whole package. For a lone module, the code and weights beside it, which it may well load."""
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    top = name.partition(".")[0]
    if not top.isidentifier() or (found := find_spec(top)) is None:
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
