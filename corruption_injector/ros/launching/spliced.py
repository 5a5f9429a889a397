"""Walks a launch description as it runs, and splices each process and component that it starts."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from launch.actions import ExecuteLocal, TimerAction
from launch.utilities import normalize_to_list_of_substitutions, perform_substitutions
from launch_ros.actions import LoadComposableNodes, Node

from launch import LaunchContext, LaunchDescriptionEntity

from ..dds import large_message_settings
from .remaps import Splice


class Spliced(LaunchDescriptionEntity):
    """A launch entity that wraps another, and remaps the nodes which that starts.

    Unlike SetRemap, no scoped group, timer or event handler gets out of it.
    """

    def __init__(self, entity: Any, splice: Splice) -> None:
        self._entity, self._splice = entity, splice

    def visit(self, context: LaunchContext) -> list["Spliced"]:
        entity = self._entity
        if isinstance(entity, LoadComposableNodes):
            self._splice_components(entity)
        if isinstance(entity, TimerAction):
            # All timers share one event handler, which must stay as it is.
            entity.handle = self._splicing(entity.handle)
            return self._wrap(entity.visit(context))
        with self._splicing_new_handlers(context):
            children = entity.visit(context)
        if isinstance(entity, ExecuteLocal) and entity.process_details:
            self._splice_process(entity, context)
        return self._wrap(children)

    def get_asyncio_future(self) -> Any:
        return self._entity.get_asyncio_future()

    def _wrap(self, entities: Any) -> list["Spliced"]:
        listed = entities if isinstance(entities, Iterable) else [entities]
        return [
            entity if isinstance(entity, Spliced) else Spliced(entity, self._splice)
            for entity in listed
            if entity is not None
        ]

    def _splicing(self, handle: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *arguments: self._wrap(handle(*arguments))

    @contextmanager
    def _splicing_new_handlers(self, context: LaunchContext) -> Iterator[None]:
        register = context.register_event_handler

        def register_spliced(handler: Any, *arguments: Any, **options: Any) -> None:
            handler.handle = self._splicing(handler.handle)
            register(handler, *arguments, **options)

        context.register_event_handler = register_spliced
        try:
            yield
        finally:
            context.register_event_handler = register

    def _splice_process(self, action: ExecuteLocal, context: LaunchContext) -> None:
        """By now its command line is complete, and it starts only on the event loop's next turn."""
        details = action.process_details
        environment = dict(os.environ if details["env"] is None else details["env"])
        details["env"] = environment | large_message_settings(environment, Path(details["cwd"] or "."))
        command = details["cmd"]
        if isinstance(action, Node):
            parts = [part for part in (action.node_package, action.node_executable) if part is not None]
            names = [perform_substitutions(context, normalize_to_list_of_substitutions(part)) for part in parts]
        elif Path(command[0]).name == "ros2" and command[1:2] == ["run"]:
            names = command[2:4]
        elif "--ros-args" in command:
            names = command[:1]
        else:
            return
        command[:] = self._splice.command(command, {Path(name).name for name in names})

    def _splice_components(self, action: LoadComposableNodes) -> None:
        """launch_ros has no public way to the request. Should this method go, the launch fails here."""
        load = action._load_node

        def load_spliced(request: Any, context: LaunchContext) -> None:
            placing = [f"__ns:={request.node_namespace}", f"__node:={request.node_name}"]
            added = self._splice.rules(
                [*placing, *request.remap_rules], (request.package_name, request.plugin_name)
            )
            request.remap_rules = [*added, *request.remap_rules]
            load(request, context)

        action._load_node = load_spliced
