"""The demo over DDS: player, injector, detectors, health, fusion and monitor, each a process of its own."""

import time
from collections.abc import Callable, Generator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from corruption_injector.engine.ledger import LEDGER_FILE
from corruption_injector.errors import InputError
from corruption_injector.files import replace_text
from corruption_injector.messages import types
from corruption_injector.messages.topic_names import TF_TOPICS
from corruption_injector.ros.routes import Awaited
from corruption_injector.ros.runtime import message_class, require_rclpy
from corruption_injector.scenario.model import SCENARIO_FILE

from ..monitor.monitor_report import Report
from ..pictures.playback import PROGRAMME_VARIABLE, Programme
from ..stack.commands import ON_SIM_TIME, Deployment, deploy, options
from ..stack.demo_script import DemoPlan
from ..topics import HEALTH_TOPIC
from .processes import Child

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
    programme: Programme,
    results: Path,
    scratch: Path,
    environment: Mapping[str, str],
    port: int,
    on_serving: Callable[[], object],
) -> Generator[Report, None, None]:
    """Yields the monitor's reports; the last is final. `results` becomes its run folder."""
    environment = {**environment, PROGRAMME_VARIABLE: programme.model_dump_json()}
    replace_text(scratch / SCENARIO_FILE, plan.scenario.to_yaml())
    with ExitStack() as stack:

        def start(name: str, *command: str) -> Child:
            child = Child(scratch, environment, name, *command)
            stack.callback(child.stop)
            return child

        deployment = deploy(plan.stack, plan.rig_path)
        commands = _commands(plan, deployment, results, port)
        nodes = {name: start(name, *command) for name, command in commands.items()}
        monitor, awaited = nodes["monitor"], options("wait-for", _awaited(plan, deployment))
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


def _commands(plan: DemoPlan, deployment: Deployment, results: Path, port: int) -> dict[str, list[str]]:
    """The command of each node, by its name."""
    shared = [*ON_SIM_TIME, *([f"--rig={plan.rig_path}"] if plan.rig_path else [])]
    files = f"--scenario={SCENARIO_FILE}", f"--ledger={LEDGER_FILE}"
    relayed = options("topic", dict.fromkeys([*deployment.relayed, *TF_TOPICS]))
    scored = [*options("detections", deployment.scored), f"--clean-run={plan.clean_run}"]
    outputs = f"--out={results}", "--force", "--json", f"--port={port}"
    return {
        "injector": ["inject", *files, *relayed, *shared],
        **{
            each.name: [each.verb, *each.arguments, *_remaps({"__node": each.name})]
            for each in deployment.nodes
        },
        "monitor": ["monitor", *scored, *outputs, *shared, *_remaps(deployment.radars)],
    }


def _remaps(names: Mapping[str, str]) -> list[str]:
    """They go last, as ROS gets all that follows."""
    return ["--ros-args", *(word for old, new in names.items() for word in ("-r", f"{old}:={new}"))]


def _awaited(plan: DemoPlan, deployment: Deployment) -> list[str]:
    """Nodes find each other up to seconds apart, so none can stand in for another."""
    scored = [deployment.radars.get(topic, topic) for topic in deployment.scored]
    reads = {each.name: each.reads for each in deployment.nodes}
    reads["monitor"] = [*scored, plan.settings.reference, plan.settings.ledger, HEALTH_TOPIC]
    named = (str(Awaited(topic, name)) for name, topics in reads.items() for topic in topics)
    return [*deployment.relayed, *named]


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
