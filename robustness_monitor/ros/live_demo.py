"""The demo over DDS: player, injector, detectors, health, fusion and monitor, each a process of its own."""

import time
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from corruption_injector.engine.ledger import LEDGER_FILE
from corruption_injector.errors import InputError
from corruption_injector.files import replace_text
from corruption_injector.messages import types
from corruption_injector.ros.routes import TF_TOPICS, default_output
from corruption_injector.ros.runtime import message_class, require_rclpy
from corruption_injector.scenario.model import SCENARIO_FILE

from ..health.report import HEALTH_TOPIC
from ..pipeline.demo_script import DemoPlan
from ..pipeline.perception import FUSION
from ..pipeline.report import Report
from .processes import Child

POLL_PERIOD = 0.1
# Kernels are compiled on the first run, which is slow on a small machine.
START_SECONDS = 300.0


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
        monitor, awaited = nodes["monitor"], (f"--wait-for={topic}" for topic in _awaited(plan))
        player = start("player", "play", str(plan.bag), "--loop", f"--seconds={plan.seconds}", *awaited)

        lines = stack.enter_context(monitor.output.open(encoding="utf-8"))
        give_up = time.monotonic() + START_SECONDS + plan.seconds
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
    """The command of each, by its name."""
    common, faulted = ["--use-sim-time", "--wait"], _faulted(plan)
    sources = [each for each in plan.producers if each.name != FUSION]
    files = f"--scenario={SCENARIO_FILE}", f"--ledger={LEDGER_FILE}"
    nodes = {"injector": ["inject", *files, *_each("topic", faulted), *common]}
    for source in (each for each in sources if each.topic not in each.sensors):
        topics, renamed = _each("topic", map(faulted.get, source.sensors)), f"__node:={source.name}"
        nodes[source.name] = [
            "detect",
            f"--detector={source.name}",
            *topics,
            "--wait",
            "--ros-args",
            "-r",
            renamed,
        ]
    needs = {each.name: [faulted.get(topic, topic) for topic in each.sensors] for each in sources}
    watched = _each("topic", (topic for topics in needs.values() for topic in topics))
    nodes["health"] = ["health", *watched, f"--warm-up={plan.warm_up:.2f}", *common]
    if len(sources) < len(plan.producers):
        depends = _each("depends", (f"{name}={','.join(topics)}" for name, topics in needs.items()))
        nodes[FUSION] = [
            "fuse",
            *_each("source", (f"{each.name}={each.topic}" for each in sources)),
            *depends,
            *common,
        ]
    scored = _each("detections", plan.settings.detections)
    outputs = f"--out={results}", "--force", "--json", f"--port={port}"
    return nodes | {"monitor": ["monitor", *scored, *outputs, *common]}


def _faulted(plan: DemoPlan) -> dict[str, str]:
    """Where the injector puts each topic that a detector reads."""
    detectors = (each for each in plan.producers if each.name != FUSION and each.topic not in each.sensors)
    return {
        topic: default_output(topic) for each in detectors for topic in each.inputs if topic not in TF_TOPICS
    }


def _awaited(plan: DemoPlan) -> list[str]:
    settings, faulted = plan.settings, _faulted(plan)
    return [
        *faulted,
        *faulted.values(),
        *settings.detections,
        settings.reference,
        settings.ledger,
        HEALTH_TOPIC,
    ]


def _each(option: str, values: Iterable[object]) -> list[str]:
    return [f"--{option}={value}" for value in values]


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
