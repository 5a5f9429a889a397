from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from corruption_injector.cli.options import PATH, Number, rig_option, split_words
from corruption_injector.cli.terminal import note, progress_bar, warn
from corruption_injector.errors import InputError

from .score_options import class_map_option, class_option, to_class_map

if TYPE_CHECKING:
    from corruption_injector.scenario.model import Scenario

    from ..experiments.plan import SweepPlan, Threshold

SUITE_NAMES = ("quick", "timing", "kitti-c", "nuscenes-c")
REQUIREMENT_FAILED = 1


@click.command()
@click.argument("bags", metavar="BAG...", type=PATH, nargs=-1, required=True)
@click.option(
    "--out",
    type=PATH,
    metavar="DIR",
    required=True,
    help="The sweep's folder. An earlier sweep there is resumed.",
)
@click.option(
    "--suite", type=click.Choice(SUITE_NAMES, case_sensitive=False), help="Default, with no other fault: quick."
)
@click.option(
    "--fault",
    "fault_flags",
    multiple=True,
    metavar="NAME[@TOPIC]",
    help="A fault to sweep. Repeat it for more.",
)
@click.option(
    "--scenario",
    "scenario_path",
    type=PATH,
    metavar="FILE",
    help="Sweep each of its faults, with their params.",
)
@click.option(
    "--severity",
    "severities",
    multiple=True,
    metavar="S,...",
    callback=split_words,
    help="Default: 1 to 5, or the suite's.",
)
@click.option(
    "--seed",
    "seeds",
    multiple=True,
    metavar="N,...",
    callback=split_words,
    help="Default: 0, or the scenario's.",
)
@click.option(
    "--detector",
    "detectors",
    multiple=True,
    metavar="NAME[@TOPIC,...]",
    help="As for `detect`. Repeat it for several. Default: lidar and stereo, where the bags suit them.",
)
@click.option("--no-fusion", is_flag=True, help="Leave out the fusion of the detectors and radars.")
@click.option(
    "--labels", metavar="TOPIC", help="Default: /labels, or without it, each detector's clean output."
)
@rig_option
@class_option("A class to score (default car).")
@class_map_option
@click.option(
    "--max-range", type=Number(min=0, min_open=True), help="Score objects within this many metres (default 40)."
)
@click.option(
    "--break-at",
    default="80%",
    metavar="AP|PERCENT",
    help="Broken below this AP, or share of the clean AP (default 80%).",
)
@click.option(
    "--refine",
    type=click.IntRange(0, 10),
    default=3,
    metavar="N",
    help="How often to halve a breaking point's bracket (default 3).",
)
@click.option("--require", type=PATH, metavar="FILE", help="Requirements. If one fails, the exit status is 1.")
@click.option(
    "--jobs", type=click.IntRange(1, 256), metavar="N", help="Worker processes (default: the cores, up to 8)."
)
@click.option("--scheduler", metavar="ADDRESS", help="Run the cells on this Dask cluster.")
@click.option("--force", is_flag=True, help="Run again the cells that are already done.")
def sweep(
    bags: tuple[Path, ...],
    out: Path,
    fault_flags: tuple[str, ...],
    scenario_path: Path | None,
    require: Path | None,
    jobs: int | None,
    scheduler: str | None,
    force: bool,
    **given: Any,
) -> int:
    """Find which faults break a detector, and at what strength."""
    from corruption_injector.parallel import thread_count

    from ..experiments import claim, workers

    with claim.claimed(out, bags) as hold_folder, ExitStack() as stack:
        if jobs and scheduler:
            raise InputError("--jobs is for local processes. A cluster has its own workers.")
        pool = stack.enter_context(
            workers.cluster_workers(scheduler, warn) if scheduler else workers.local_workers(thread_count(jobs))
        )
        with workers.long_lived():
            from ..experiments import gate, store
            from ..experiments.sweep import Sweep
            from .sweep_tables import print_sweep
        own = _own_faults(scenario_path, fault_flags)
        requirements = gate.read_requirements(require) if require else []
        plan = _plan(bags, own, any(each.longest_time_to_notice is not None for each in requirements), **given)
        hold_folder()
        store.clear_cells(out, force=force)
        with progress_bar("Sweeping") as progress:
            result = Sweep(plan, own, out, pool, progress, note).run(requirements)
    print_sweep(result, out)
    return REQUIREMENT_FAILED if result.failures or not all(each.passed for each in result.verdicts) else 0


def _own_faults(path: Path | None, flags: Sequence[str]) -> Scenario:
    from corruption_injector.cli.options import read_scenario

    if flag := next((flag for flag in flags if ":" in flag.partition("@")[0]), None):
        raise InputError(f"--fault {flag}: a sweep takes its severities from --severity.")
    return read_scenario(path, flags, None)


def _plan(
    bags: Sequence[Path],
    own: Scenario,
    watches: bool,
    *,
    suite: str | None,
    severities: Sequence[str],
    seeds: Sequence[str],
    detectors: Sequence[str],
    no_fusion: bool,
    labels: str | None,
    rig_path: Path | None,
    classes: tuple[str, ...],
    class_map: Sequence[str],
    max_range: float | None,
    break_at: str,
    refine: int,
) -> SweepPlan:
    from corruption_injector.datasets.convert import listed_bags
    from corruption_injector.faults.params import MAX_SEVERITY
    from corruption_injector.messages.topic_names import absolute_topic
    from corruption_injector.rig.rig_file import rig_file_content

    from ..experiments.plan import Setup, SweepPlan, survey
    from ..experiments.suites import ALL_SEVERITIES, SUITES
    from ..scoring.matching import Rules
    from ..stack.description import DetectorChoice

    suite = suite or (None if own.faults else "quick")
    levels = _each("--severity", severities, Number(min=0, max=MAX_SEVERITY, min_open=True))
    chosen_seeds, threshold = _each("--seed", seeds, click.INT), _threshold(break_at)
    named = [
        DetectorChoice(name=name, topics=tuple(map(absolute_topic, topics.replace(",", " ").split())))
        for name, _, topics in (each.partition("@") for each in detectors)
    ]
    notes: list[str] = []
    paths = [path for bag in bags for path in listed_bags(bag)]
    rig = rig_file_content(rig_path)
    recordings, chosen, labels, can_fuse = survey(paths, named, labels and absolute_topic(labels), rig, notes)
    for text in notes:
        warn(text)
    setup = Setup(
        detectors=chosen,
        fuses=not no_fusion,
        watches=watches or (can_fuse and not no_fusion),  # so that adding a gate does not rename every cell
        labels=labels,
        classes=classes or Rules.classes,
        class_map=to_class_map(class_map),
        max_range=max_range or Rules.max_range,
        rig=rig,
    )
    return SweepPlan(
        recordings=recordings,
        setup=setup,
        suite=suite,
        severities=levels or list(SUITES[suite].severities if suite else ALL_SEVERITIES),
        seeds=chosen_seeds or [own.seed],
        threshold=threshold,
        refinements=refine,
    )


def _each(flag: str, words: Sequence[str], kind: click.ParamType) -> list[Any]:
    try:
        return sorted({kind.convert(word, None, None) for word in words})
    except click.BadParameter as error:
        raise InputError(f"{flag}: {error.message}") from error


def _threshold(text: str) -> Threshold:
    from ..experiments.plan import Threshold

    is_share = text.strip().endswith("%")
    (value,) = _each(
        "--break-at", [text.strip().removesuffix("%")], Number(min=0, max=100 if is_share else 1, min_open=True)
    )
    return Threshold(value=value / 100 if is_share else value, is_share=is_share)
