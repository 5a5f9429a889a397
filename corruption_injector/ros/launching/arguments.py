"""Launch arguments, and the launch files that they name."""

import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ament_index_python.packages import PackageNotFoundError, get_package_share_path
from launch.actions import IncludeLaunchDescription
from launch.launch_description_sources import AnyLaunchDescriptionSource
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions

from launch import LaunchContext

from ...errors import InputError, suggest
from ...files import require_path

# Each argument's default, and what it is.
STACK_ARGUMENTS = {
    "launch_file": ("", "Your launch file: its path, or with package, its name"),
    "package": ("", "The package that has the launch file"),
    "launch_arguments": ("", "name:=value pairs for your launch file, for names that this one uses too"),
    "drivers": (
        "",
        "The nodes in your launch file that publish the topics, by node name, executable, plugin or package. "
        "NAME@TOPIC keeps only that topic clean for the node",
    ),
}
FAULT_ARGUMENTS = {
    "faults": ("", "Faults, each NAME[:SEVERITY][@TOPIC] and then any KEY=VALUE, with commas between"),
    "scenario": ("", "A scenario file, instead of faults"),
    "rig": ("", "A rig file, which states what the sensors are"),
    "ledger": ("", "Where to write the ledger"),
    "injector_params": ("", "A ROS parameters file for the injector"),
}

_TRUTH = {"true": True, "1": True, "false": False, "0": False}


def text(context: LaunchContext, value: Any) -> str:
    return str(perform_substitutions(context, normalize_to_list_of_substitutions(_plain(value)))).strip()


def texts(context: LaunchContext, value: Any) -> list[str]:
    return [text(context, item) for item in (value if isinstance(value, (list, tuple)) else [value])]


def words(context: LaunchContext, value: Any) -> list[str]:
    """From a list, or from one text with commas or spaces in it."""
    return [word for item in texts(context, value) for word in item.replace(",", " ").split()]


def is_true(name: str, value: str) -> bool:
    if value.lower() not in _TRUTH:
        raise InputError(f"{name} is '{value}', but should be true or false.")
    return _TRUTH[value.lower()]


def take_arguments(context: LaunchContext, names: Iterable[str]) -> dict[str, str]:
    """Ours are removed, or they would override those of the same name in the user's launch file."""
    return {name: str(context.launch_configurations.pop(name)).strip() for name in names}


def injector_parameters(given: Mapping[str, str]) -> list[Any]:
    files = [existing_file(given["injector_params"], "parameters file")] if given["injector_params"] else []
    return (
        [*files, {"ledger": str(Path(given["ledger"]).expanduser().absolute())}] if given["ledger"] else files
    )


def rig_arguments(path: str) -> list[str]:
    return [f"--rig={existing_file(path, 'rig file')}"] if path else []


def existing_file(name: str, what: str) -> str:
    """launch_ros only warns of a missing parameters file."""
    path = Path(name).expanduser()
    require_path(path, what)
    return str(path.resolve())


def include(launch_file: str, package: str = "", arguments: str = "") -> IncludeLaunchDescription:
    """By its path, or by its name in a package. `arguments` is `name:=value ...`."""
    pairs = [word.split(":=", 1) for word in shlex.split(arguments)]
    if any(len(pair) != 2 for pair in pairs):
        raise InputError(f"launch_arguments is '{arguments}', but should be pairs such as map:=lab.yaml")
    path = _find_in_package(package, launch_file) if package else existing_file(launch_file, "launch file")
    return IncludeLaunchDescription(AnyLaunchDescriptionSource(path), launch_arguments=pairs)


def _find_in_package(package: str, name: str) -> str:
    try:
        share = get_package_share_path(package)
    except (PackageNotFoundError, ValueError) as error:
        raise InputError(f"There is no package '{package}'. Source its workspace.") from error
    files = sorted(path for path in share.rglob("*") if path.is_file())
    found = [str(path) for path in files if str(path).endswith(f"/{name}")]
    if len(found) > 1:
        raise InputError(f"'{package}' has several files called '{name}'. Give one's path: {', '.join(found)}")
    if not found:
        names = [path.name for path in files if "launch" in path.name]
        raise InputError(f"'{package}' has no file '{name}'. {suggest(name, names)}")
    return found[0]


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else value
