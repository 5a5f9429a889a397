"""The demo over DDS: player, injector, detectors, health, fusion and monitor, each a process of its own."""

import time
from collections.abc import Callable, Collection, Generator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from corruption_injector.engine.ledger import LEDGER_FILE
from corruption_injector.errors import InputError
from corruption_injector.files import replace_text
from corruption_injector.messages import types
from corruption_injector.messages.topic_names import TF_TOPICS
from corruption_injector.ros.routes import default_output
from corruption_injector.ros.runtime import message_class, require_rclpy
from corruption_injector.scenario.model import SCENARIO_FILE

from ..monitor.monitor_report import Report
from ..stack.demo_script import DemoPlan
from ..stack.perception import FUSION
from ..topics import HEALTH_TOPIC
from .processes import Child
from .reference_stack import (
    ON_SIM_TIME,
    Source,
    each,
    fusion_arguments,
    fusion_inputs,
    health_arguments,
    health_inputs,
    read_by,
    remapping,
)

POLL_PERIOD = 0.1
# Kernels are compiled on the first run, which is slow on a small machine.
START_SECONDS = 300.0
# On two slow cores the nodes cannot keep up with real time, and would miss every deadline.
MIN_RATE = 0.25


def prepare_ros() -> None:
    """Raises RosUnavailableError if the demo cannot run live."""
    require_rclpy()
    for msgtype in (types.POINT_CLOUD, types.TF_MESSAGE, types.DETECTIONS_3D):
        message_class(msgtype)


def run_live(
    plan: DemoPlan,
    results: Path,
    scratch: Path,
    environment: Mapping[str, str],
    port: int,
    on_serving: Callable[[], object],
) -> Generator[Report, None, None]:
    """Yields the monitor's reports; the last is final. `results` becomes its run folder."""
    replace_text(scratch / SCENARIO_FILE, plan.scenario.to_yaml())
    with ExitStack() as stack:

        def start(name: str, *command: str) -> Child:
            child = Child(scratch, environment, name, *command)
            stack.callback(child.stop)
            return child

        nodes = {name: start(name, *command) for name, command in _nodes(plan, results, port).items()}
        monitor, awaited = nodes["monitor"], each("wait-for", _awaited(plan, nodes))
        timing = "--loop", f"--seconds={plan.seconds}", f"--min-rate={MIN_RATE}"
        player = start("player", "play", str(plan.bag), *timing, *awaited)

        lines = stack.enter_context(monitor.output.open(encoding="utf-8"))
        give_up = time.monotonic() + START_SECONDS + plan.seconds / MIN_RATE
        is_serving = False
        while not player.has_finished():
            for node in nodes.values():
                if node.has_finished():
                    raise node.failure()
            if time.monotonic() > give_up:
                raise InputError("The demo's nodes did not find each other over DDS. Try --offline.")
            if (reports := _new_reports(lines)) and not is_serving:
                is_serving = True
                on_serving()
            yield from (report for report in reports if report.elapsed)
            time.sleep(POLL_PERIOD)
        monitor.stop()
        monitor.has_finished()
        yield from _new_reports(lines)


def _nodes(plan: DemoPlan, results: Path, port: int) -> dict[str, list[str]]:
    """The command of each, by its name. All that they read is relayed, for the page's faults to reach."""
    files = f"--scenario={SCENARIO_FILE}", f"--ledger={LEDGER_FILE}"
    relayed = dict.fromkeys([*_inputs(plan), *TF_TOPICS])
    nodes = {"injector": ["inject", *files, *each("topic", relayed), *ON_SIM_TIME]}
    sources, radars = _sources(plan), _radars(plan)
    for name, source in sources.items():
        if source.topic not in radars.values():
            options = f"--detector={name}", *each("topic", source.sensors), "--wait"
            nodes[name] = ["detect", *options, *remapping({"__node": name})]
    nodes["health"] = ["health", f"--warm-up={plan.warm_up:.2f}", *health_arguments(sources)]
    if len(sources) < len(plan.producers):
        nodes[FUSION] = ["fuse", *fusion_arguments(sources)]
    scored = each("detections", plan.settings.detections)
    outputs = f"--out={results}", "--force", "--json", f"--port={port}"
    return nodes | {"monitor": ["monitor", *scored, *outputs, *ON_SIM_TIME, *remapping(radars)]}


def _inputs(plan: DemoPlan) -> list[str]:
    return [*dict.fromkeys(topic for producer in plan.producers for topic in producer.inputs)]


def _radars(plan: DemoPlan) -> dict[str, str]:
    """Each list of objects that the bag itself has, and its faulted copy."""
    return {one.topic: default_output(one.topic) for one in plan.producers if one.topic in one.sensors}


def _sources(plan: DemoPlan) -> dict[str, Source]:
    radars = _radars(plan)
    return {
        one.name: Source(radars.get(one.topic, one.topic), [*map(default_output, one.sensors)])
        for one in plan.producers
        if one.name != FUSION
    }


def _awaited(plan: DemoPlan, nodes: Collection[str]) -> list[str]:
    settings, inputs, sources, radars = plan.settings, _inputs(plan), _sources(plan), _radars(plan)
    scored = [radars.get(topic, topic) for topic in settings.detections]
    reads = {name: source.sensors for name, source in sources.items()} | {
        "health": health_inputs(sources),
        FUSION: fusion_inputs(sources, inputs),
        "monitor": [*scored, settings.reference, settings.ledger, HEALTH_TOPIC],
    }
    named = (one for name, topics in reads.items() if name in nodes for one in read_by(name, topics))
    return [*inputs, *map(default_output, inputs), *named]


def _new_reports(file: TextIO) -> list[Report]:
    """The whole lines written since the last call."""
    reports: list[Report] = []
    while True:
        position, line = file.tell(), file.readline()
        if not line.endswith("\n"):
            file.seek(position)
            return reports
        if line.startswith("{"):  # DDS libraries print to stdout too
            reports.append(Report.from_json(line))
