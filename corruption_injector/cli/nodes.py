"""What the verbs that run a node share. Each of their options is a ROS parameter too."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import did_you_mean
from .options import options
from .terminal import warn

if TYPE_CHECKING:
    from ..ros.node import SomeNode

# `scenario` is taken: it holds the YAML itself.
_RENAMED = {
    "scenario": "scenario_file",
    "fault": "faults",
    "topic": "topics",
    "sensor": "sensors",
    "class": "classes",
    "camera_info": "camera_infos",
    "source": "sources",
    "observer": "observers",
    "limit": "limits",
}
_GIVES_PARAMETERS = {"-p", "--param", "--params-file"}
_GIVEN = "sensor_faults.parameters"
_RCLPY_PARAMETERS = ("start_type_description_service", "use_sim_time")

node_options = options(
    click.option("--use-sim-time", is_flag=True, help="Follow /clock, as when a bag is played."),
    click.option("--wait", is_flag=True, help="Wait for a missing topic even if its name looks misspelt."),
)


class NodeCommand(click.Command):
    """A command that runs a node, and takes its options as ROS parameters too.

    A flag on the command line wins over a parameter.
    """

    def __init__(self, *args: Any, node: str, live_parameters: Sequence[str] = (), **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.node, self.live_parameters = node, live_parameters

    @property
    def settings(self) -> dict[str, click.Parameter]:
        """By the name of their ROS parameter. An optional argument is a bag to use instead of running live."""
        return {
            _ros_name(each): each for each in self.params if isinstance(each, click.Option) or each.required
        }

    def make_context(
        self, info_name: str | None, args: list[str], parent: click.Context | None = None, **extra: Any
    ) -> click.Context:
        given = self._given((parent and parent.obj) or [])
        context = super().make_context(info_name, args, parent, default_map=self._defaults(given), **extra)
        context.meta[_GIVEN] = given
        return context

    def _given(self, for_ros: Sequence[str]) -> dict[str, Any]:
        if not _GIVES_PARAMETERS & set(for_ros):
            return {}
        from ..ros.runtime import prepare_node

        prepare_node()
        from ..ros.node import given_parameters

        return given_parameters(self.node, for_ros)

    def _defaults(self, given: dict[str, Any]) -> dict[str | None, Any]:
        defaults: dict[str | None, Any] = {}
        for name, value in given.items():
            if setting := self.settings.get(name):
                values = [each for each in (value if isinstance(value, list) else [value]) if each != ""]
                if values:
                    defaults[setting.name] = list(map(str, values)) if setting.multiple else str(value)
            elif name not in (*self.live_parameters, *_RCLPY_PARAMETERS):
                # Not an error: a /** section may hold other nodes' parameters.
                hint = did_you_mean(name, [*self.settings, *self.live_parameters]) or ""
                warn(f"The {self.node} has no parameter '{name}', and ignores it. {hint}".strip())
        return defaults


def has_parameter(name: str) -> bool:
    return name in click.get_current_context().meta[_GIVEN]


def ros_arguments() -> list[str]:
    """Whatever followed --ros-args on the command line."""
    context = click.get_current_context()
    given = list(context.obj or [])
    return [*given, "--ros-args", "-p", "use_sim_time:=true"] if context.params.get("use_sim_time") else given


@contextmanager
def live_node(create: Callable[[Any], SomeNode]) -> Iterator[SomeNode]:
    """Call `prepare_node` first. `create` is given the ROS context."""
    from ..ros.node import running

    context = click.get_current_context()
    assert isinstance(context.command, NodeCommand)
    values = {name: context.params[str(setting.name)] for name, setting in context.command.settings.items()}
    with running(create, ros_arguments()) as node:
        node.declare_settings(
            {name: _plain(value) for name, value in values.items() if value not in (None, ())}
        )
        yield node


def _ros_name(setting: click.Parameter) -> str:
    name = setting.opts[0].removeprefix("--").replace("-", "_")
    return _RENAMED.get(name, name) if setting.multiple or name == "scenario" else name


def _plain(value: Any) -> Any:
    return str(value) if isinstance(value, Path) else list(value) if isinstance(value, tuple) else value
