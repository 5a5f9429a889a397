from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, closing, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from corruption_injector.cli.nodes import NodeCommand, live_node, node_options
from corruption_injector.cli.options import (
    PATH,
    Number,
    Seconds,
    force_option,
    read_rig_file,
    rig_option,
    split_words,
)
from corruption_injector.cli.terminal import note, progress_bar, reading_bag
from corruption_injector.durations import to_nanoseconds
from corruption_injector.errors import InputError

from .score_options import BOX_PROTOCOLS, class_map_option, class_option, to_class_map
from .tables import live_table, print_report

if TYPE_CHECKING:
    from corruption_injector.rig.rig_file import RigFile

    from ..dashboard.address import Address
    from ..monitor.calibrating import CalibrationFit
    from ..monitor.monitor_report import Report
    from ..monitor.run_folder import RunWriter
    from ..monitor.settings import MonitorSettings

POSITIVE = Number(min=0, min_open=True)
PORT = click.IntRange(0, 65535)
TOKEN_VARIABLE = "SENSOR_FAULTS_TOKEN"


class _MonitorCommand(NodeCommand):
    @property
    def settings(self) -> dict[str, click.Parameter]:
        """Anyone on the DDS domain can read a parameter."""
        return {name: each for name, each in super().settings.items() if name != "token"}


def _topics(flag: str, name: str, about: str) -> Any:
    return click.option(flag, name, multiple=True, metavar="TOPIC", callback=split_words, help=about)


@click.command(cls=_MonitorCommand, node="monitor")
@click.argument("paths", metavar="[BAG... | RUN]", type=PATH, nargs=-1)
@click.option(
    "--labels",
    metavar="TOPIC",
    help="The ground-truth boxes (default /labels). With --clean they are optional.",
)
@_topics(
    "--detections",
    "detections",
    "The detections to score (default /detector/detections). Repeat it for several detectors.",
)
@click.option(
    "--clean",
    metavar="TOPIC",
    help="The output of a second copy of the detector or estimator that reads the clean sensors.",
)
@click.option(
    "--clean-run",
    type=PATH,
    metavar="DIR",
    help="A run of the same recording without faults, from --out. It gives costs and times for every detector.",
)
@click.option(
    "--trajectory",
    metavar="TOPIC",
    help="The estimated poses to score: a topic, or a tf edge such as /tf@map:base_link.",
)
@click.option("--truth", metavar="TOPIC", help="The ground-truth poses. If you have none, use --clean instead.")
@click.option(
    "--trajectory-frame", metavar="FRAME", help="The tf frame on the robot whose pose --trajectory gives."
)
@click.option("--truth-frame", metavar="FRAME", help="The tf frame on the robot whose pose --truth gives.")
@click.option(
    "--ledger",
    metavar="TOPIC",
    help="The injector's log of the faults that it applied (default /injector/ledger).",
)
@_topics(
    "--sensor",
    "sensors",
    "A sensor that the detector reads, by its name before the injector. Repeat it for each. "
    "Faults on other topics are not counted against the detector.",
)
@class_option("A class to score (default car).")
@class_map_option
@click.option(
    "--protocol",
    type=click.Choice(BOX_PROTOCOLS, case_sensitive=False),
    help="Also score by this benchmark's rules.",
)
@_topics(
    "--camera-info",
    "camera_infos",
    "The CameraInfo for 2D detections (default: the one with the same frame_id).",
)
@click.option(
    "--frame", metavar="FRAME", help="The tf frame that ranges are measured from (default: the LiDAR's)."
)
@rig_option
@click.option(
    "--scan", metavar="TOPIC", help="A clean LiDAR topic. Labels that contain none of its points are ignored."
)
@click.option(
    "--match-distance",
    type=POSITIVE,
    help="The largest distance in metres between a detection's centre and its label's (default 2).",
)
@click.option("--max-range", type=POSITIVE, help="Score objects within this many metres (default 40).")
@click.option(
    "--min-score",
    type=Number(),
    metavar="NUMBER",
    help="The lowest detection score that counts for precision and recall (default 0.5).",
)
@click.option(
    "--deadline",
    type=Seconds(),
    help="How long detections may take after their sensor's message or labels (default 300ms).",
)
@click.option(
    "--tolerance",
    type=Seconds(0),
    help="The largest difference between the stamps of labels and their detections (default 25ms).",
)
@click.option("--window", type=Seconds(), help="The length of the rolling window (default 2s).")
@_topics("--sync", "sync", "Live: count how often message_filters pairs these topics. Name two or more.")
@click.option("--slop", type=Seconds(), help="The slop of the synchroniser that --sync runs (default 25ms).")
@click.option(
    "--out", type=PATH, metavar="DIR", help="Write the results to this folder, with numbers.mcap for plotting."
)
@click.option(
    "--save-calibration",
    type=PATH,
    metavar="FILE",
    help="Bags: fit fusion's scores and covariances to the labels, for `fuse --calibration`.",
)
@force_option
@click.option("--json", "as_json", is_flag=True, help="Print each report as one line of JSON.")
@click.option(
    "--port",
    type=PORT,
    metavar="PORT",
    help="Live: serve the dashboard and Prometheus's /metrics on this port. 0 picks a free one.",
)
@click.option(
    "--host",
    metavar="HOST",
    help="The address to serve on (default 127.0.0.1). Any but a loopback address needs --token.",
)
@click.option(
    "--token",
    metavar="TOKEN",
    envvar=TOKEN_VARIABLE,
    help=f"The password for the dashboard and /metrics. Set {TOKEN_VARIABLE} instead to hide it from `ps`.",
)
@node_options
def monitor(
    paths: tuple[Path, ...],
    out: Path | None,
    save_calibration: Path | None,
    force: bool,
    as_json: bool,
    port: int | None,
    host: str | None,
    token: str | None,
    use_sim_time: bool,
    wait: bool,
    **given: Any,
) -> None:
    """Score detections, per fault, against labels or against the same detector on clean data.

    With --trajectory it scores poses. Without a BAG it runs live, and publishes /monitor/metrics and
    /monitor/numbers. Given a RUN folder that --out wrote, it prints that run's results.
    """
    from ..monitor.clean_run import check_clean_run
    from ..monitor.run_folder import check_run_folder, is_run, read_summary

    given = {name: value for name, value in given.items() if value not in (None, ())}
    _check_dashboard(port, host, is_live=not paths)
    report: Report
    if any(map(is_run, paths)):
        if given or out or save_calibration or len(paths) > 1:
            raise InputError("A run folder cannot be scored again. Give it alone, with no option but --json.")
        report = read_summary(paths[0])
    else:
        rig = read_rig_file(given.pop("rig_path", None))
        clean_run = given.pop("clean_run", None)
        settings = _settings({**given, "clean_run": clean_run and str(clean_run)})
        if clean_run:
            check_clean_run(clean_run, settings)
        if out is not None:
            check_run_folder(out, force=force, recordings=[*paths, *filter(None, [clean_run])])
        if save_calibration:
            report = _calibrate(paths, settings, rig, out, save_calibration, force)
        elif paths:
            report = _monitor_bags(paths, settings, rig, out)
        else:
            with _listening(port, host, token) as address:
                report = _monitor_live(settings, rig, out, as_json, wait, address)
    (_print_json if as_json else print_report)(report)


def _check_dashboard(port: int | None, host: str | None, *, is_live: bool) -> None:
    source = click.get_current_context().get_parameter_source("token")
    if port is None and (host is not None or source is click.core.ParameterSource.COMMANDLINE):
        raise InputError("--host and --token are for the dashboard. Add --port to serve it.")
    if port is not None and not is_live:
        raise InputError(
            "The dashboard shows a live run only. Leave out the BAG, and play it with `sensor-faults play`."
        )


def _listening(port: int | None, host: str | None, token: str | None) -> AbstractContextManager[Address | None]:
    from ..dashboard.address import LOOPBACK, Address

    return nullcontext() if port is None else closing(Address(port, host or LOOPBACK, token))


def _settings(given: dict[str, Any]) -> MonitorSettings:
    from corruption_injector.messages.topic_names import absolute_topic

    from ..monitor.settings import MonitorSettings
    from ..scoring.matching import Rules

    given |= _pose_settings(given)
    rules = {
        name: given.pop(name) for name in given.keys() & {"classes", "match_distance", "max_range", "min_score"}
    }
    for name in given.keys() & {"labels", "clean", "ledger", "scan"}:
        given[name] = absolute_topic(given[name])
    for name in given.keys() & {"detections", "sensors", "camera_infos", "sync"}:
        given[name] = tuple(dict.fromkeys(map(absolute_topic, given[name])))
    for name in given.keys() & {"deadline", "tolerance", "window", "slop"}:
        given[name] = to_nanoseconds(given[name])
    if "clean" in given:
        given.setdefault("labels", None)
    given["class_map"] = to_class_map(given.get("class_map", ()))
    return MonitorSettings(**given, rules=Rules(**rules))


def _pose_settings(given: dict[str, Any]) -> dict[str, Any]:
    """Take the trajectory's options out of `given`. Detections are scored beside it only if some are named."""
    from ..monitor.settings import PoseSource
    from ..scoring.files.trajectory import split_source

    found: dict[str, Any] = {}
    if "trajectory" in given and not given.keys() & {"detections", "labels"}:
        found["detections"] = ()
        if "clean" in given and "truth" in given:
            raise InputError("Give either --truth or --clean as the trajectory's reference, not both.")
        if "clean" in given:
            given["truth"] = given.pop("clean")
    frames = {name: given.pop(f"{name}_frame", "") for name in ("trajectory", "truth")}
    if stray := next((name for name, frame in frames.items() if frame and name not in given), None):
        raise InputError(f"--{stray}-frame needs --trajectory, with --truth or --clean.")
    for name in given.keys() & frames.keys():
        found[name] = PoseSource(*split_source(given[name]), frames[name].lstrip("/") or None)
    return found


def _calibrate(
    paths: Sequence[Path], settings: MonitorSettings, rig: RigFile, out: Path | None, file: Path, force: bool
) -> Report:
    from corruption_injector.files import replace_text
    from corruption_injector.ownership import check_output_file

    from ..fusion.calibration import FusionCalibration
    from ..monitor.calibrating import CalibrationFit

    if not paths:
        raise InputError("--save-calibration needs a BAG that has fusion's output and labels.")
    check_output_file(file, "calibration", force=force, is_ours=FusionCalibration.is_in, inputs=paths)
    report = _monitor_bags(paths, settings, rig, out, fit := CalibrationFit(settings))
    if (scored := report.detectors[0]).run is None:
        raise InputError(f"'{file}' was not written, as no frame was scored: {'; '.join(scored.left_out)}.")
    fitted = fit.result()
    replace_text(file, fitted.model_dump_json(indent=2) + "\n")
    note(
        f"Wrote {file}. On these {fitted.objects} objects, the scores' calibration error goes from "
        f"{fitted.before.ece:.3f} to {fitted.after.ece:.3f}, and the share inside their 95% ellipse from "
        f"{fitted.before.coverage:.1%} to {fitted.after.coverage:.1%}."
    )
    return report


def _monitor_bags(
    paths: Sequence[Path],
    settings: MonitorSettings,
    rig: RigFile,
    out: Path | None,
    fit: CalibrationFit | None = None,
) -> Report:
    from corruption_injector.bags.reader import open_bag
    from corruption_injector.datasets.convert import listed_bags
    from corruption_injector.files import read_text
    from corruption_injector.scenario.model import SCENARIO_FILE

    from ..monitor.bags import Recording, check_bag, score_bag
    from ..monitor.monitor import Monitor
    from ..telemetry.number_log import NumberLog

    if settings.sync:
        raise InputError("--sync works only live. Leave out the BAG, and play it with `sensor-faults play`.")
    bags = [bag for path in paths for bag in listed_bags(path)]
    if settings.trajectory and len(bags) > 1:
        raise InputError("--trajectory takes one bag. To combine several, use `sensor-faults sweep`.")
    for path in bags if out or fit else ():  # before an earlier run is replaced
        with open_bag(path) as bag:
            check_bag(bag, settings)
            Recording(bag, settings, rig).check()
            if fit:
                fit.check(bag)
    with _run_folder(out, settings, bags) as run, progress_bar("Scoring") as progress, ExitStack() as files:
        monitor = Monitor(settings, run.keep if run else None)
        monitor.on_scored = fit.add if fit else None
        keep_summary = run.update if run else lambda report: None
        plot = (
            files.enter_context(closing(NumberLog(run.path, monitor.pairing.timeline))).add_report
            if run
            else None
        )
        for path in bags:
            if run and (path / SCENARIO_FILE).is_file():
                run.keep_scenario(read_text(path / SCENARIO_FILE, "scenario file"))
            keep_summary(monitor.report())
            with reading_bag(path) as bag:
                scene = path.stem if len(bags) > 1 else None
                for report in score_bag(bag, monitor, progress, scene, rig, plot):
                    keep_summary(report)
        monitor.finish(is_complete=True)
        keep_summary(report := monitor.report())
        if plot:
            plot(report)
    return report


def _monitor_live(
    settings: MonitorSettings,
    rig: RigFile,
    out: Path | None,
    as_json: bool,
    wait: bool,
    address: Address | None,
) -> Report:
    from corruption_injector.ros.runtime import prepare_node

    prepare_node()
    from ..ros.monitor import MonitorNode

    with (
        _run_folder(out, settings) as run,
        nullcontext(_print_json) if as_json else live_table() as show,
        live_node(lambda context: MonitorNode(context, settings, show, run, wait=wait, rig=rig)) as node,
        node.onlookers.dashboard(address) if address else nullcontext(),
    ):
        if address:
            note(f"Dashboard: {address.url}")
        node.spin()
        return node.finish()


def _run_folder(
    out: Path | None, settings: MonitorSettings, bags: Sequence[Path] = ()
) -> AbstractContextManager[RunWriter | None]:
    from ..monitor.run_folder import create_run

    return nullcontext() if out is None else create_run(out, settings, bags)


def _print_json(report: Report) -> None:
    click.echo(report.model_dump_json())
