"""The demo, from a bag to the summary."""

import os
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Generator
from contextlib import closing
from functools import partial
from pathlib import Path

from corruption_injector.bags.reader import Bag
from corruption_injector.cli.terminal import note, progress_bar, reading_bag, warn
from corruption_injector.datasets.convert import write_recording
from corruption_injector.engine.ledger import LEDGER_FILE, read_ledger
from corruption_injector.engine.tally import Tally
from corruption_injector.errors import RosUnavailableError
from corruption_injector.ros.dds import private_domain
from corruption_injector.simulator.drive import SyntheticDrive

from ..dashboard.address import Address
from ..monitor.monitor import Monitor
from ..monitor.monitor_report import Report
from ..monitor.run_folder import check_run_folder, create_run, read_frames, read_summary
from ..pictures.playback import Programme
from ..ros.live_demo import prepare_ros, run_live
from ..stack.demo_script import DemoPlan, plan_demo, play_clean, play_offline
from ..telemetry.number_log import NumberLog
from .demo_tables import print_summary
from .monitor import TOKEN_VARIABLE
from .tables import live_table

# A longer demo loops the drive, which takes 28 MB of scratch space a second.
LONGEST_DRIVE = 12.0

Reports = Generator[Report, None, None]


def run_demo(
    seconds: float,
    *,
    offline: bool,
    bag_path: Path | None,
    out: Path | None,
    rig_path: Path | None,
    force: bool,
    port: int,
) -> None:
    if out is not None:
        check_run_folder(out, force=force, recordings=[bag_path] if bag_path else [])
    with closing(Address(port)) as address, tempfile.TemporaryDirectory(prefix="sensor-faults-") as name:
        scratch = Path(name)
        with reading_bag(bag_path or _generate_drive(scratch / "drive", seconds)) as bag:
            plan, results = plan_demo(bag, seconds, rig_path), (out or scratch / "results").resolve()
            note("Playing the drive with no faults first, to compare with.")
            with progress_bar("Playing") as progress:
                plan = play_clean(bag, plan, scratch / "clean", progress)
            is_live = not offline and _can_run_live()
            title = f"the bag '{bag.path.resolve().name}'" if bag_path else "a synthetic drive"
            programme = Programme(title=title, seconds=seconds)
            if is_live:
                reports = _live(plan, programme, results, scratch, address)
            else:
                reports = _offline(bag, plan, programme, results, address)
            with closing(reports), live_table() as show:
                for report in reports:
                    show(report)
        _summarise(plan, results, scratch / "clean")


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


def _live(plan: DemoPlan, programme: Programme, results: Path, scratch: Path, address: Address) -> Reports:
    address.close()  # the monitor's process takes the port over
    with private_domain(os.environ) as environment:
        note(
            "Running live: player, injector, detectors, health, fusion and monitor, "
            f"over DDS on loopback (ROS_DOMAIN_ID={environment['ROS_DOMAIN_ID']}). "
            "The drive slows down while the cores are busy."
        )
        tokenless = {name: value for name, value in environment.items() if name != TOKEN_VARIABLE}
        on_serving = partial(show_page, address.url)
        yield from run_live(plan, programme, results, scratch, tokenless, address.port, on_serving)


def _offline(bag: Bag, plan: DemoPlan, programme: Programme, results: Path, address: Address) -> Reports:
    from ..dashboard.in_process import OfflineFeed

    note("Running offline: the same pipeline in one process, without DDS.")
    with create_run(results, plan.settings, [plan.bag]) as run:
        run.keep_scenario(plan.scenario.to_yaml())
        monitor = Monitor(plan.settings, run.keep, rig=plan.clean_rig(bag))
        sensors = {each.name: each.msgtype for each in bag.topics if each.name in plan.stack.sensors}
        feed = OfflineFeed(monitor, sensors, programme, plan.scenario, plan.clean_rig(bag))
        with feed.served(address):
            if show_page(address.url):
                feed.wait_for_browser()
            with closing(NumberLog(results, monitor.pairing.timeline)) as numbers:
                for report in play_offline(bag, plan, monitor, feed, numbers):
                    run.update(report)
                    numbers.add_report(report)
                    feed.board.add_report(report)
                    yield report


def show_page(url: str) -> bool:
    """Whether a browser was asked to open. Without a screen, `webbrowser` would take the terminal for one."""
    note(f"Dashboard: {url}")
    has_screen = sys.platform != "linux" or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if not (has_screen and sys.stdout.isatty()) or os.environ.get("CI"):
        return False
    threading.Thread(
        target=webbrowser.open, args=[url], daemon=True
    ).start()  # some wait for the window to close
    return True


def _summarise(plan: DemoPlan, results: Path, clean_run: Path) -> None:
    tally = Tally()
    for record in read_ledger(results / LEDGER_FILE):
        tally.add(record)
    print_summary(read_summary(results), plan, tally, list(read_frames(results)), list(read_frames(clean_run)))
    for spec in plan.scenario.faults:
        if not tally.has_applied(spec.id):
            warn(f"'{spec.id}' never applied. Try more --seconds.")
