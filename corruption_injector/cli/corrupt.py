from pathlib import Path

import click

from ..errors import InputError
from .options import PATH, force_option, read_scenario, scenario_options
from .terminal import print_tally, progress_bar, say


@click.command()
@click.argument("source", metavar="IN", type=PATH)
@click.argument("out", type=PATH)
@scenario_options
@click.option("--keep-going", is_flag=True, help="Record a fault that fails or cannot apply, and go on.")
@force_option
def corrupt(
    source: Path,
    out: Path,
    scenario_path: Path | None,
    fault_flags: tuple[str, ...],
    seed: int | None,
    keep_going: bool,
    force: bool,
) -> None:
    """Write a copy of a bag with faults in it. Topics keep their names."""
    from ..recordings.rewrite import corrupt_bag

    if scenario_path is None and not fault_flags:
        raise InputError("No fault was given. Add --scenario FILE, or a --fault such as fog:3.")
    scenario = read_scenario(scenario_path, fault_flags, seed)
    with progress_bar("Corrupting") as progress:
        engine = corrupt_bag(source, out, scenario, force=force, keep_going=keep_going, progress=progress)
    say(f"Wrote {out}.")
    print_tally(engine)
