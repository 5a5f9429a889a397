"""Waits until a stack has started, and works out what to play to it."""

import time
from collections.abc import Callable, Collection

from ...errors import StackError, suggest
from ..lock_step.activity import Activity
from ..lock_step.graph import CLOCK, Graph
from ..lock_step.habits import Habits
from .orders import FeedPlan

LOOK_PERIOD = 0.02
# How long the graph must stay as it is: if it is what an earlier start had, and if that is not known.
KNOWN_CALM, FIRST_CALM = 0.15, 1.5
RESTLESS_AFTER = 5.0
BUSY_LOOKS = 5
LONGEST_START = 8  # timeouts, for a stack that is busy all the while
UNNAMED = "_NODE_NAME_UNKNOWN_"  # until the node's own announcement has come
_SHARED = ("/tf", "/tf_static")  # any number of nodes publish these


def played_topics(plan: FeedPlan, graph: Graph) -> list[str]:
    """Return the recorded topics that the stack reads. What it makes itself is not played beside it."""
    return [
        topic
        for topic in (each.topic for each in plan.offered)
        if topic in graph.readers and (topic not in graph.writers or topic.endswith(_SHARED))
    ]


def inputs_of(output: str, played: Collection[str], graph: Graph) -> tuple[str, ...]:
    """tf counts for every output, since a C++ listener reads it in a node of its own."""
    upstream = graph.upstream(output)
    return tuple(topic for topic in played if topic in upstream or topic.endswith(_SHARED))


def wait_for_start(
    plan: FeedPlan,
    habits: Habits,
    activity: Activity,
    look: Callable[[], tuple[Graph, str | None]],
    show_clock: Callable[[], None],
) -> Graph:
    """Return the graph once it is whole and the stack is idle. `look` also says what is not yet connected."""
    started = changed = progressed = time.monotonic()
    last, busy_looks = None, 0
    while True:
        (graph, unconnected), now = look(), time.monotonic()
        busy_looks = 0 if activity.is_quiet() else busy_looks + 1
        if graph != last:
            last, changed = graph, now
        if changed == now or busy_looks >= BUSY_LOOKS:
            progressed = now
        lack = _lack(plan, habits, graph) or unconnected
        is_as_before = 0 < habits.endpoints <= graph.endpoints
        is_calm = now - changed > KNOWN_CALM if is_as_before else now - changed > FIRST_CALM
        if not lack and is_calm and (is_as_before or now - started > habits.start_seconds):
            if not busy_looks:
                return graph
            if habits.is_restless or now - changed > RESTLESS_AFTER:
                habits.is_restless = True
                activity.excuse_spinners()
                return graph
        if now - progressed > plan.timeout or now - started > LONGEST_START * plan.timeout:
            cause = lack or "Its nodes keep coming and going."
            raise StackError(
                f"The stack was not ready after {now - started:.0f} s. {cause} "
                "If it needs longer, raise --timeout."
            )
        # Some nodes subscribe only once time has begun. Timers made before that have the same phase each time.
        if not busy_looks or now - changed > FIRST_CALM:
            show_clock()
        time.sleep(LOOK_PERIOD)


def _lack(plan: FeedPlan, habits: Habits, graph: Graph) -> str | None:
    if not (graph.readers or graph.writers):
        return "No node of it appeared. It must keep the ROS_DOMAIN_ID that it is given."
    if any(
        UNNAMED in name for each in (graph.readers, graph.writers) for names in each.values() for name in names
    ):
        return "A node of it has not told its name."
    for topic in plan.sensors & graph.writers.keys() & graph.readers.keys():
        if not graph.upstream(topic) - set(_SHARED) and topic not in plan.outputs:
            return (
                f"Its node {graph.writers[topic][0]} publishes {topic} itself, so clean messages would mix "
                "with the faulted ones. Start the stack without its drivers."
            )
    played = played_topics(plan, graph)
    if all(topic.endswith(_SHARED) for topic in played) and (plan.sensors or not played):
        wanted = sorted(graph.readers.keys() - graph.writers.keys() - {CLOCK})
        return (
            f"It subscribes to no topic of the recording. It reads {', '.join(wanted) or 'nothing'}, "
            f"and the recording's sensors are {', '.join(sorted(plan.sensors)) or 'none'}."
        )
    for output in plan.outputs:
        if output not in graph.writers:
            return f"Nothing publishes {output}. {suggest(output, graph.writers)}"
    for topic, count in habits.subscriptions.items() if habits.is_known else ():
        if len(graph.readers.get(topic, ())) < count:
            return f"A node that subscribed to {topic} in the clean run has not done so."
    return None
