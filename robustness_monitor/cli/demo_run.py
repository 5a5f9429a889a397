"""The demo, from a bag to the summary."""

import os
import tempfile
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from corruption_injector.cli.terminal import note, progress_bar, reading_bag, warn
from corruption_injector.engine.ledger import LEDGER_FILE, read_ledger
from corruption_injector.engine.tally import Tally
from corruption_injector.errors import RosUnavailableError
from corruption_injector.recordings.bag_reader import Bag
from corruption_injector.recordings.convert import write_recording
from corruption_injector.recordings.synthetic.drive import SyntheticDrive
from corruption_injector.ros.dds import private_domain

from ..pipeline.demo_script import DemoPlan, plan_demo, play_offline
from ..pipeline.monitor import Monitor
from ..pipeline.report import Report
from ..ros.live_demo import prepare_ros, run_live
from ..runs.folder import check_run_folder, create_run
from .demo_tables import print_summary
from .tables import live_table

# A longer demo loops the drive, which takes 28 MB of scratch space a second.
LONGEST_DRIVE = 12.0

Reports = Generator[Report, None, None]


def run_demo(seconds: float, *, offline: bool, bag_path: Path | None, out: Path | None, force: bool) -> None:
    if out is not None:
        check_run_folder(out, force=force, recordings=[bag_path] if bag_path else [])
    with tempfile.TemporaryDirectory(prefix="sensor-faults-") as name:
        scratch = Path(name)
        with reading_bag(bag_path or _generate_drive(scratch / "drive", seconds)) as bag:
            plan, results = plan_demo(bag, seconds), (out or scratch / "results").resolve()
            is_live = not offline and _can_run_live()
            reports = _live(plan, results, scratch) if is_live else _offline(bag, plan, results)
            with closing(reports), live_table() as show:
                for report in reports:
                    show(report)
        _summarise(report, plan, results)


def _generate_drive(path: Path, seconds: float) -> Path:
    note("Generating the synthetic drive. The first run also compiles its kernels.")
    with progress_bar("Generating") as progress:
        write_recording(SyntheticDrive(0, min(seconds, LONGEST_DRIVE)), path, progress=progress)
    return path


def _can_run_live() -> bool:
    try:
        prepare_ros()
    except RosUnavailableError as error:
        warn(f"Running offline instead of over DDS. {error}")
        return False
    return True


def _live(plan: DemoPlan, results: Path, scratch: Path) -> Reports:
    with private_domain(os.environ) as environment:
        note(
            "Running live: player, injector, detectors, health, fusion and monitor, "
            f"over DDS on loopback (ROS_DOMAIN_ID={environment['ROS_DOMAIN_ID']})."
        )
        yield from run_live(plan, results, scratch, environment)


def _offline(bag: Bag, plan: DemoPlan, results: Path) -> Reports:
    note("Running offline: the same pipeline in one process, without DDS.")
    with create_run(results, plan.settings, [plan.bag]) as run:
        run.keep_scenario(plan.scenario.to_yaml())
        for report in play_offline(bag, plan, Monitor(plan.settings, run.keep)):
            run.update(report)
            yield report


def _summarise(report: Report, plan: DemoPlan, results: Path) -> None:
    tally = Tally()
    for record in read_ledger(results / LEDGER_FILE):
        tally.add(record)
    print_summary(report, plan, tally)
    for spec in plan.scenario.faults:
        if not tally.has_applied(spec.id):
            warn(f"'{spec.id}' never applied. Try more --seconds.")
