from __future__ import annotations

import os
import time
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import InputError
from ..long_lived import long_lived
from ..ownership import check_output_file
from ..writable import state_folder
from .nodes import NodeCommand, has_parameter, live_node, node_options, ros_arguments
from .options import PATH, force_option, jobs_option, read_rig_file, read_scenario, rig_option, scenario_options
from .terminal import note, print_tally, warn

if TYPE_CHECKING:
    from ..ros.relay_plan import RelayPlan
    from ..scenario.model import Scenario

MAX_DOMAIN_ID = 232


@click.command(cls=NodeCommand, node="injector", live_parameters=("scenario", "set", "clear"))
@scenario_options
@rig_option
@click.option(
    "--topic",
    "topic_flags",
    multiple=True,
    metavar="IN[:=OUT]",
    help="Relay this topic, by default to /faulted/IN. Without any, every topic that a fault targets.",
)
@click.option("--ledger", "ledger_path", type=PATH, metavar="FILE", help="Where to write the ledger.")
@force_option
@node_options
@click.option(
    "--sensor-domain",
    type=click.IntRange(0, MAX_DOMAIN_ID),
    metavar="ID",
    help="Bridge: read topics on this domain, and publish them under the same names on ROS_DOMAIN_ID.",
)
@click.option(
    "--qos",
    "qos_flags",
    multiple=True,
    metavar="TOPIC=POLICY,...",
    help="For an input or output: reliable, best_effort, transient_local, volatile, or a depth.",
)
@click.option(
    "--observer",
    "observers",
    multiple=True,
    metavar="NODE",
    help="A node (or glob) that may subscribe to clean topics without a warning.",
)
@click.option("--exclusive", is_flag=True, help="Stop if another node publishes on an output other than tf.")
@jobs_option
def inject(
    scenario_path: Path | None,
    fault_flags: tuple[str, ...],
    seed: int | None,
    rig_path: Path | None,
    topic_flags: tuple[str, ...],
    ledger_path: Path | None,
    force: bool,
    use_sim_time: bool,
    wait: bool,
    sensor_domain: int | None,
    qos_flags: tuple[str, ...],
    observers: tuple[str, ...],
    exclusive: bool,
    jobs: int | None,
) -> None:
    """Relay live topics with faults in them, until Ctrl-C.

    With --sensor-domain it is a one-way bridge. It carries each topic that the stack subscribes to or that a
    fault targets, or with --topic just those and their companions. tf, /clock and a carried topic's /meta
    always cross; services, actions and /diagnostics never do. Our own nodes subscribe only once a topic has a
    publisher, so name their sensors and labels with --topic. The bridge's parameters, services and ledger are
    on the stack's domain, and its clock is the sensors'.
    """
    with long_lived():
        from ..engine.ledger import LedgerFile, is_ledger
        from ..engine.workers import fault_workers
        from ..faults.compiler import Compiler
        from ..rig.rig import Rig
        from ..ros.injector.scenario_check import check_scenario_fits
        from ..ros.relay_plan import READY, make_plan
        from ..ros.runtime import prepare_node

    plan = make_plan(topic_flags, qos_flags, is_bridge=sensor_domain is not None, is_patient=wait)
    if not (scenario_path or fault_flags or topic_flags or plan.is_bridge or has_parameter("scenario")):
        raise InputError("There is nothing to do. Add --scenario FILE, a --fault such as fog:3, or a --topic.")
    if sensor_domain is not None and str(sensor_domain) == (os.environ.get("ROS_DOMAIN_ID") or "0").strip():
        raise InputError(
            f"--sensor-domain {sensor_domain} is the stack's own ROS_DOMAIN_ID. A bridge needs two."
        )
    scenario = read_scenario(scenario_path, fault_flags, seed)
    check_scenario_fits(scenario, plan)
    rig = Rig(read_rig_file(rig_path))
    ledger = LedgerFile(ledger_path or _new_ledger_path())
    check_output_file(
        ledger.path, "ledger", force=force, is_ours=is_ledger, inputs=[*filter(None, (scenario_path, rig_path))]
    )
    prepare_node()
    from ..ros.injector.node import Checks, InjectorNode

    _load_types(scenario, plan)
    checks = Checks(observers, exclusive)
    with (
        ledger,
        Compiler([spec.type for spec in scenario.faults]) as jit,
        # After the kernels are loaded, and before DDS starts its threads. No fork survives a running compiler.
        fault_workers(1 if jit.pending else jobs, is_live=True) as workers,
        _sensor_context(sensor_domain) as sensors,
        live_node(
            lambda own: InjectorNode(own, scenario, rig, workers, plan, ledger, checks, jit, sensors)
        ) as node,
    ):
        try:
            if node.engine.compiling:
                note("Relaying already, but faults on clouds and images are compiling. That happens once.")
                node.spin_until_compiled()
            if not node.engine.compiling:
                note(f"{READY} Ledger: {ledger.path}")
            node.spin()
        finally:
            node.finish()
        if ledger_path and not ledger.lines.lost:
            ledger.open()  # an empty ledger is an answer too
    print_tally(node.engine.tally, node.engine.fault_progress())
    for loss in node.table.inputs.losses():
        warn(loss)
    if ledger.lines.lost:
        raise InputError(f"The ledger '{ledger.path}' lacks {ledger.lines.describe_loss()}.")


def _load_types(scenario: Scenario, plan: RelayPlan) -> None:
    """These may need generating, which must not hold up other topics later."""
    from ..messages.types import DETECTIONS_3D, TF_MESSAGE
    from ..ros.runtime import message_class

    message_class(TF_MESSAGE)
    if scenario.needs_labels or not plan.routes:
        message_class(DETECTIONS_3D)


def _sensor_context(domain: int | None) -> AbstractContextManager[Any]:
    from ..ros.node import ros_context

    return nullcontext() if domain is None else ros_context(ros_arguments(), domain)


def _new_ledger_path() -> Path:
    name = f"{time.strftime('%Y-%m-%d-%H%M%S')}-{os.getpid()}.jsonl"
    return state_folder() / "ledgers" / name
