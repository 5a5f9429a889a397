from pathlib import Path

import click

from ..errors import InputError
from .options import PATH, force_option, read_scenario, scenario_options
from .terminal import print_tally, progress_bar, say, warn


@click.command()
@click.argument("source", metavar="IN", type=PATH)
@click.argument("out", type=PATH)
@scenario_options
@click.option("--ledger", type=PATH, metavar="FILE", help="Do what this ledger says a live run did.")
@click.option("--keep-going", is_flag=True, help="Record a fault that fails or cannot apply, and go on.")
@force_option
def corrupt(
    source: Path,
    out: Path,
    scenario_path: Path | None,
    fault_flags: tuple[str, ...],
    seed: int | None,
    ledger: Path | None,
    keep_going: bool,
    force: bool,
) -> None:
    """Write a copy of a bag with faults in it. Topics keep their names."""
    from ..recordings.rewrite import corrupt_bag

    if ledger is not None:
        if scenario_path is not None or fault_flags or seed is not None:
            raise InputError(
                "A ledger holds its own faults and draws. Leave out --scenario, --fault and --seed."
            )
        _rebuild(source, out, ledger, force=force, keep_going=keep_going)
        return
    if scenario_path is None and not fault_flags:
        raise InputError("No fault was given. Add --scenario FILE, or a --fault such as fog:3.")
    scenario = read_scenario(scenario_path, fault_flags, seed)
    with progress_bar("Corrupting") as progress:
        engine = corrupt_bag(source, out, scenario, force=force, keep_going=keep_going, progress=progress)
    say(f"Wrote {out}.")
    print_tally(engine.tally, engine.standings())


def _rebuild(source: Path, out: Path, ledger: Path, *, force: bool, keep_going: bool) -> None:
    from ..recordings.rebuild import rebuild_bag

    with progress_bar("Rebuilding") as progress:
        rebuilt = rebuild_bag(source, out, ledger, force=force, keep_going=keep_going, progress=progress)
    say(f"Wrote {out}" + (f", with {rebuilt.passes} passes through the bag." if rebuilt.passes > 1 else "."))
    print_tally(rebuilt.tally)
    if not rebuilt.tally.by_fault:
        warn("No fault was rebuilt, so the copy is clean.")
    if rebuilt.differences:
        warn(f"{len(rebuilt.differences)} records do not fit the bag. The first: {rebuilt.differences[0]}.")
