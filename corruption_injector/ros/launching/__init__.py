"""For launch files. `ros2 launch` may run outside our virtual environment, so this needs only ROS itself."""

from collections.abc import Sequence
from typing import Any


def inject_faults(
    stack: Any,
    *,
    topics: Any = (),
    faults: Any = (),
    scenario: Any = "",
    drivers: Any = (),
    tf: bool = True,
    parameters: Sequence[Any] = (),
    rig: Any = "",
) -> Any:
    """A launch action that starts the injector, and then `stack` with its `topics` spliced through it.

    `stack` is a launch file's path, a launch action, or a list of actions. The nodes in it that publish
    those topics must be among `drivers`. `parameters` go to the injector, as they would to any Node.
    `rig` is the path of a rig file.
    """
    from .action import InjectFaults

    return InjectFaults(stack, topics, faults, scenario, drivers, tf, parameters, rig)
