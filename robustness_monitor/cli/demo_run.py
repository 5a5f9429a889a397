"""The demo, from a bag to the summary."""

import os
import tempfile
from collections.abc import Generator
from contextlib import closing
from pathlib import Path

from corruption_injector.cli.terminal import note, progress_bar, reading_bag, warn
from corruption_injector.durations import to_nanoseconds
from corruption_injector.engine.ledger import LEDGER_FILE, LedgerFile, read_ledger
from corruption_injector.engine.tally import Tally
from corruption_injector.errors import RosUnavailableError
from corruption_injector.files import check_output_folder, replace_text
from corruption_injector.recordings.bag_reader import Bag
from corruption_injector.recordings.convert import write_recording
from corruption_injector.recordings.synthetic.drive import SyntheticDrive
from corruption_injector.ros.dds import private_domain
from corruption_injector.scenario.model import SCENARIO_FILE

from ..pipeline.demo_script import DemoPlan, plan_demo
from ..pipeline.offline import run_chain
from ..pipeline.report import Report
from ..ros.live_demo import prepare_ros, run_live
from .tables import live_table, print_fault_summary, print_report

SUMMARY_FILE = "summary.json"
# A longer demo loops the drive, which takes 28 MB of scratch space a second.
LONGEST_DRIVE = 12.0

Reports = Generator[Report, None, None]


def run_demo(seconds: float, *, offline: bool, bag_path: Path | None, out: Path | None, force: bool) -> None:
    if out is not None:
        check_output_folder(out, marker=SUMMARY_FILE, force=force, inputs=[bag_path] if bag_path else [])
    with tempfile.TemporaryDirectory(prefix="sensor-faults-") as name:
        scratch = Path(name)
        with reading_bag(bag_path or _generate_drive(scratch / "drive", seconds)) as bag:
            plan = plan_demo(bag, seconds)
            is_live = not offline and _can_run_live()
            results = _start_results((out or scratch / "results").resolve(), plan)
            reports = _live(plan, results, scratch) if is_live else _offline(bag, plan, results)
            with closing(reports), live_table() as show:
                for report in reports:
                    replace_text(results / SUMMARY_FILE, report.model_dump_json(indent=2) + "\n")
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


def _start_results(folder: Path, plan: DemoPlan) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    for name in (SUMMARY_FILE, LEDGER_FILE):
        (folder / name).unlink(missing_ok=True)
    replace_text(folder / SCENARIO_FILE, plan.scenario.to_yaml())
    return folder


def _live(plan: DemoPlan, results: Path, scratch: Path) -> Reports:
    with private_domain(os.environ) as environment:
        note(
            "Running live: player, injector, detector and monitor, "
            f"over DDS on loopback (ROS_DOMAIN_ID={environment['ROS_DOMAIN_ID']})."
        )
        yield from run_live(plan, results, scratch, environment)


def _offline(bag: Bag, plan: DemoPlan, results: Path) -> Reports:
    note("Running offline: the same pipeline in one process, without DDS.")
    with LedgerFile(results / LEDGER_FILE) as ledger:
        ledger.open()
        length = to_nanoseconds(plan.seconds)
        yield from run_chain(bag, plan.scenario, plan.scans, plan.relayed, plan.settings, length, ledger.append)


def _summarise(report: Report, plan: DemoPlan, results: Path) -> None:
    tally = Tally()
    for record in read_ledger(results / LEDGER_FILE):
        tally.add(record)
    print_report(report)
    print_fault_summary(report, plan.scenario, tally)
    for spec in plan.scenario.faults:
        if not tally.has_applied(spec.id):
            warn(f"'{spec.id}' never applied. Try more --seconds.")
