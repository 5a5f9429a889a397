"""The launch action: the injector first, then the stack around it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from launch.actions import OpaqueFunction, RegisterEventHandler, Shutdown
from launch.event_handlers import OnProcessExit, OnProcessIO
from launch_ros.actions import Node

from launch import Action, LaunchContext, Substitution

from ...errors import InputError
from ...messages.topic_names import TF_TOPICS
from ..relay_plan import READY
from ..routes import companions, default_output, parse_routes
from .arguments import include, rig_arguments, text, texts, words
from .fault_list import fault_option, named_topic, split_faults
from .remaps import Splice
from .spliced import Spliced

PACKAGE = "sensor_faults"


class InjectFaults(Action):
    """The launch action that starts the injector, and remaps a stack's nodes to its outputs."""

    def __init__(
        self,
        stack: Any,
        topics: Any,
        faults: Any,
        scenario: Any,
        drivers: Any,
        tf: bool,
        parameters: Sequence[Any],
        rig: Any,
    ) -> None:
        super().__init__()
        self._stack, self._topics, self._faults, self._scenario = stack, topics, faults, scenario
        self._drivers, self._tf, self._parameters, self._rig = drivers, tf, parameters, rig

    def execute(self, context: LaunchContext) -> list[Any]:
        faults, scenario = split_faults(texts(context, self._faults)), text(context, self._scenario)
        routes = self._routes(words(context, self._topics), faults)
        splice = Splice.of(companions(routes) | routes, words(context, self._drivers))
        injector = Node(
            package=PACKAGE,
            executable="injector",
            arguments=[
                "--exclusive",
                *(f"--topic={source}:={target}" for source, target in routes.items()),
                *map(fault_option, faults),
                *([f"--scenario={Path(scenario).expanduser()}"] if scenario else []),
                *rig_arguments(text(context, self._rig)),
            ],
            parameters=list(self._parameters),
            output="screen",
        )
        stack = [Spliced(entity, splice) for entity in self._entities(context)]
        return [_once_ready(injector, stack, context), ends_the_launch(injector), injector]

    def _routes(self, topics: Sequence[str], faults: Sequence[list[str]]) -> dict[str, str]:
        if any(set("*?[") & set(topic) for topic in topics):
            raise InputError("Remaps need each topic's exact name. List them in topics; faults may use globs.")
        routes = parse_routes(topics)
        named = [topic for fault in faults if (topic := named_topic(fault))]
        routes = parse_routes(named) | routes
        if not routes:
            raise InputError("Name the topics to splice, as in topics:=/lidar/points,/camera/image_raw")
        return ({topic: default_output(topic) for topic in TF_TOPICS} if self._tf else {}) | routes

    def _entities(self, context: LaunchContext) -> list[Any]:
        if isinstance(self._stack, (str, Path, Substitution)):
            return [include(text(context, self._stack))]
        return list(self._stack) if isinstance(self._stack, (list, tuple)) else [self._stack]


def ends_the_launch(node: Node) -> RegisterEventHandler:
    """A stack that ran on without it would be blind, or a test would pass that tested nothing."""

    def on_exit(event: Any, context: LaunchContext) -> Any:
        if context.is_shutdown:
            return None
        _check_exit(event)
        return Shutdown(reason=f"{event.process_name} has finished")

    return RegisterEventHandler(OnProcessExit(target_action=node, on_exit=on_exit))


def fails_with_any_process(spared: Sequence[Any]) -> RegisterEventHandler:
    """A replay would else wait for ever for a node that has died, or pass without it."""

    def on_exit(event: Any, context: LaunchContext) -> None:
        if not (context.is_shutdown or event.action in spared):
            _check_exit(event)

    return RegisterEventHandler(OnProcessExit(on_exit=on_exit))


def _check_exit(event: Any) -> None:
    if event.returncode:
        raise InputError(f"{event.process_name} stopped with status {event.returncode}; its error is above.")


def _once_ready(injector: Node, stack: list[Any], context: LaunchContext) -> RegisterEventHandler:
    """Started together, the stack would starve while the injector warms up."""
    configurations, environment = dict(context.launch_configurations), dict(context.environment)
    heard: bytes | None = b""

    def restore_scope(context: LaunchContext) -> None:
        # An event handler runs outside any group that this action is in. Like an include, this does not
        # undo what the stack sets, since its own timers and handlers may read that later.
        context.launch_configurations.update(configurations)
        context.environment.update(environment)

    def on_stderr(event: Any) -> list[Any]:
        nonlocal heard
        if heard is None or READY.encode() not in (heard := heard[-len(READY) :] + event.text):
            return []
        heard = None
        return [OpaqueFunction(function=restore_scope), *stack]

    return RegisterEventHandler(OnProcessIO(target_action=injector, on_stderr=on_stderr))
