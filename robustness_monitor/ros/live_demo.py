"""The demo over DDS: player, injector, detector and monitor, each a process of its own."""

import time
from collections.abc import Generator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

from corruption_injector.engine.ledger import LEDGER_FILE
from corruption_injector.errors import InputError
from corruption_injector.files import replace_text
from corruption_injector.messages import types
from corruption_injector.ros.routes import default_output
from corruption_injector.ros.runtime import message_class, require_rclpy
from corruption_injector.scenario.model import SCENARIO_FILE

from ..pipeline.demo_script import DemoPlan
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
    plan: DemoPlan, results: Path, scratch: Path, environment: Mapping[str, str]
) -> Generator[Report, None, None]:
    """Yields the monitor's reports; the last is final. `results` becomes its run folder."""
    lidar, settings = plan.settings.sensors[0], plan.settings
    relayed = [f"--topic={topic.name}" for topic in plan.relayed]
    chain = (lidar, default_output(lidar), *settings.detections, settings.reference, settings.ledger)
    with ExitStack() as stack:

        def start(*command: str) -> Child:
            child = Child(scratch, environment, *command)
            stack.callback(child.stop)
            return child

        replace_text(scratch / SCENARIO_FILE, plan.scenario.to_yaml())
        files = f"--scenario={SCENARIO_FILE}", f"--ledger={LEDGER_FILE}"
        injector = start("inject", *files, *relayed, "--use-sim-time", "--wait")
        detector = start("detect", f"--topic={default_output(lidar)}", "--wait")
        monitor = start(
            "monitor", f"--sensor={lidar}", f"--out={results}", "--force", "--json", "--use-sim-time", "--wait"
        )
        player = start(
            "play",
            str(plan.bag),
            "--loop",
            f"--seconds={plan.seconds}",
            *(f"--wait-for={topic}" for topic in chain),
        )

        lines = stack.enter_context(monitor.output.open(encoding="utf-8"))
        give_up = time.monotonic() + START_SECONDS + plan.seconds
        while not player.has_finished():
            for node in (injector, detector, monitor):
                if node.has_finished():
                    raise node.failure()
            if time.monotonic() > give_up:
                raise InputError("The demo's nodes did not find each other over DDS. Try --offline.")
            yield from (report for report in _new_reports(lines) if report.elapsed)
            time.sleep(POLL_PERIOD)
        monitor.stop()
        monitor.has_finished()
        yield from _new_reports(lines)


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
