import os
import time
from pathlib import Path

import click

from ..errors import InputError
from ..files import check_output_file, user_folder
from .options import PATH, force_option, node_options, read_scenario, ros_arguments, scenario_options
from .terminal import note, print_tally, warn


@click.command()
@scenario_options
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
def inject(
    scenario_path: Path | None,
    fault_flags: tuple[str, ...],
    seed: int | None,
    topic_flags: tuple[str, ...],
    ledger_path: Path | None,
    force: bool,
    use_sim_time: bool,
    wait: bool,
) -> None:
    """Relay live topics with faults in them, until Ctrl-C."""
    from ..engine.ledger import LedgerFile
    from ..messages.types import DETECTIONS_3D, TF_MESSAGE
    from ..ros.routes import check_scenario_fits, parse_routes
    from ..ros.runtime import message_class, require_rclpy

    if scenario_path is None and not fault_flags and not topic_flags:
        raise InputError("There is nothing to do. Add --scenario FILE, a --fault such as fog:3, or a --topic.")
    scenario, routes = read_scenario(scenario_path, fault_flags, seed), parse_routes(topic_flags)
    check_scenario_fits(scenario, routes)
    ledger = LedgerFile(ledger_path or _new_ledger_path())
    check_output_file(ledger.path, "ledger", force=force, inputs=[scenario_path] if scenario_path else [])
    require_rclpy()
    from ..ros.injector import InjectorNode
    from ..ros.node import running

    note("Preparing the faults. The first run compiles their kernels, which takes a while.")

    # These may need generating, which must not hold up other topics later.
    if scenario.needs_world or not routes or any("tf" in topic for topic in routes):
        message_class(TF_MESSAGE)
    if scenario.needs_world or not routes:
        message_class(DETECTIONS_3D)

    with (
        ledger,
        running(lambda: InjectorNode(scenario, routes, ledger, wait=wait), ros_arguments(use_sim_time)) as node,
    ):
        note(f"Ledger: {ledger.path}")
        try:
            node.spin()
        finally:
            node.finish()
        if ledger_path:
            ledger.open()  # an empty ledger is an answer too
    print_tally(node.engine)
    for loss in node.losses():
        warn(loss)


def _new_ledger_path() -> Path:
    name = f"{time.strftime('%Y-%m-%d-%H%M%S')}-{os.getpid()}.jsonl"
    return user_folder("XDG_STATE_HOME", ".local/state") / "ledgers" / name
