"""Options that several verbs share."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from ..durations import parse_seconds
from ..errors import InputError

if TYPE_CHECKING:
    from ..rig.rig_file import RigFile
    from ..scenario.model import Scenario

Verb = TypeVar("Verb", bound=Callable[..., Any])

PATH = click.Path(path_type=Path, readable=False)
BENCHMARKS = ("kitti-c", "nuscenes-c", "waymo-c")
FAULT_OPTION = "--fault"
_SETTING = re.compile(r"\w+=")


class Seconds(click.ParamType):
    """A command-line type for a duration."""

    name = "duration"

    def __init__(self, least: float = 0.001) -> None:
        self._least = least

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        try:
            seconds = parse_seconds(value)
        except InputError as error:
            self.fail(str(error), param, ctx)
        if seconds < self._least:
            self.fail(f"{value} is too short. The least is {self._least:g}s.", param, ctx)
        return seconds


class Number(click.FloatRange):
    """A command-line type for a finite number in a range."""

    name = "number"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        number = super().convert(value, param, ctx)
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number

    def _describe_range(self) -> str:
        """Without any bound, click's help would show x<=None."""
        return "" if self.min is None and self.max is None else super()._describe_range()


def options(*decorators: Callable[[Verb], Verb]) -> Callable[[Verb], Verb]:
    def decorate(verb: Verb) -> Verb:
        for decorator in reversed(decorators):
            verb = decorator(verb)
        return verb

    return decorate


force_option = click.option("--force", is_flag=True, help="Replace an earlier output.")


def split_words(context: click.Context, option: click.Parameter, values: Sequence[str]) -> tuple[str, ...]:
    """For an option that may be repeated, or given a list with commas."""
    return tuple(word for value in values for word in value.replace(",", " ").split())


output_options = options(
    click.option(
        "--storage",
        type=click.Choice(["sqlite3", "mcap"], case_sensitive=False),
        help="The bag's format. Default: sqlite3, which Humble and Jazzy both play. "
        "An OUT that ends in .mcap is one MCAP file.",
    ),
    force_option,
)
jobs_option = click.option(
    "--jobs", type=click.IntRange(1, 256), metavar="N", help="Cores to use (default: all, up to 8)."
)
msg_path_option = click.option(
    "--msg-path",
    "msg_paths",
    type=PATH,
    multiple=True,
    metavar="DIR",
    help="A folder with PACKAGE/msg/NAME.msg, for message types that the bag does not define.",
)
rig_option = click.option(
    "--rig",
    "rig_path",
    type=PATH,
    metavar="FILE",
    help="A YAML file that corrects what was inferred about the sensors. `info --save-rig` writes one.",
)
scene_option = click.option(
    "--scene",
    "scenes",
    multiple=True,
    metavar="NAME",
    callback=split_words,
    help="nuScenes: a scene's name or number, or a glob. Default: all.",
)


def join_fault_settings(arguments: Sequence[str]) -> list[str]:
    """Make the KEY=VALUE words that follow a --fault part of its value, as click's options have one length."""
    joined: list[str] = []
    in_fault = False
    for word in arguments:
        if in_fault and _SETTING.match(word):
            joined[-1] += f" {shlex.quote(word)}"
        else:
            in_fault = joined[-1:] == [FAULT_OPTION] or word.startswith(f"{FAULT_OPTION}=")
            joined.append(word)
    return joined


scenario_options = options(
    click.option(
        "--scenario",
        "scenario_path",
        type=PATH,
        metavar="FILE",
        help="A YAML file of faults and their schedules.",
    ),
    click.option(
        FAULT_OPTION,
        "fault_flags",
        multiple=True,
        metavar="NAME[:SEVERITY][@TOPIC] [KEY=VALUE]...",
        help="A fault to inject, as in fog:3 start=2s. Repeat it for several. `list NAME` shows its keys.",
    ),
    click.option("--seed", type=int, help="Use this seed instead of the scenario's (default 0)."),
)


def read_scenario(path: Path | None, fault_flags: Sequence[str], seed: int | None) -> Scenario:
    from ..scenario.loading import load_scenario, scenario_from_flags

    if path is not None and fault_flags:
        raise InputError("Use --scenario or --fault, not both. Add the fault to the scenario file.")
    scenario = scenario_from_flags(fault_flags) if path is None else load_scenario(path)
    return scenario if seed is None else scenario.model_copy(update={"seed": seed})


def read_rig_file(path: Path | None) -> RigFile:
    from ..rig.rig_file import load_rig_file

    return load_rig_file(path)
