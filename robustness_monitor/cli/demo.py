from pathlib import Path

import click

from corruption_injector.cli.options import PATH, Seconds, force_option, rig_option

from .monitor import PORT


@click.command()
@click.option("--seconds", type=Seconds(2), default=27.0, help="Seconds of the drive to play (default 27).")
@click.option("--offline", is_flag=True, help="Run the same pipeline in one process, without DDS.")
@click.option("--bag", type=PATH, metavar="BAG", help="Loop this converted bag instead of the synthetic drive.")
@click.option("--out", type=PATH, metavar="DIR", help="Keep the scenario, the ledger and the summary here.")
@rig_option
@force_option
@click.option(
    "--port", type=PORT, default=0, metavar="PORT", help="The dashboard's port (default: a free one)."
)
def demo(
    seconds: float,
    offline: bool,
    bag: Path | None,
    out: Path | None,
    rig_path: Path | None,
    force: bool,
    port: int,
) -> None:
    """Watch a detector's score fall under four faults, and recover."""
    from .demo_run import run_demo

    run_demo(seconds, offline=offline, bag_path=bag, out=out, rig_path=rig_path, force=force, port=port)
