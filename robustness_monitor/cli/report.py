from __future__ import annotations

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from corruption_injector.cli.options import PATH
from corruption_injector.cli.terminal import progress_bar, say, warn
from corruption_injector.errors import InputError

from .sweep import REQUIREMENT_FAILED, comparison_options

if TYPE_CHECKING:
    from ..report.findings import Findings, RunComparison
    from ..report.sweep_source import SweepSource

_REPLACED = "The sweep failed its own --no-worse-than. This report has the new comparison, and junit.xml both."


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.argument("earlier", metavar="[SECOND_DIR]", type=PATH, required=False)
@click.argument("more", metavar="[DIR]...", type=PATH, nargs=-1)
@click.option(
    "--out", type=PATH, metavar="FILE", help="The page (default DIR/report.html, or ./report.html if combined)."
)
@click.option("--combine", is_flag=True, help="Put two sweeps in one report, instead of comparing them.")
@click.option(
    "--pictures",
    type=click.IntRange(min=1),
    default=24,
    metavar="N",
    help="The most frames to draw (default 24). Each takes a replay of its trial.",
)
@click.option("--no-pictures", is_flag=True, help="List the worst frames without drawing them.")
@click.option(
    "--run-detectors",
    is_flag=True,
    help="To draw the frames, also import and run your own detectors, which DIR names.",
)
@click.option("--force", is_flag=True, help="Replace an earlier report outside DIR.")
@comparison_options
def report(
    folder: Path,
    earlier: Path | None,
    more: tuple[Path, ...],
    out: Path | None,
    combine: bool,
    force: bool,
    **given: Any,
) -> int:
    """Write an HTML report on sweeps, searches, drives or a run, with CSV, JSON and Markdown beside it.

    Two sweeps or two runs are compared: give the newer first. Any other set of folders is combined into one
    report, with a verdict on each requirement.
    """
    from ..monitor.report_files import PAGE_FILE
    from ..report.files import check_outputs, remove_outputs
    from ..report.sources import kind_of

    folders = [folder, *filter(None, [earlier]), *more]
    if force and out:
        remove_outputs(out)
    is_combined = True  # as a folder of no known kind may be a search's or a drive's
    try:
        is_combined = combine or len(folders) > 2 or not {"search", "drive"}.isdisjoint(map(kind_of, folders))
    finally:
        if force and not out and is_combined and len(folders) > 1:
            remove_outputs(Path(PAGE_FILE))
    is_inside = out is None and not (is_combined and len(folders) > 1)
    path = out or (folder / PAGE_FILE if is_inside else Path(PAGE_FILE))
    if is_combined and (given["baseline"] or given["higher"] or given["lower"]):
        raise InputError(
            "--no-worse-than, --higher and --lower compare one sweep with another, and nothing else."
        )
    check_outputs(path, [*folders, *filter(None, [given["baseline"]])], force=force or is_inside)
    status = _combine(folders, path) if is_combined else _report_on_one(folders, path, given)
    say(f"Wrote {path}, with {path.stem}.csv, {path.stem}.json and {path.stem}.md beside it.")
    return status


def _combine(folders: Sequence[Path], path: Path) -> int:
    from ..report.assessment.combining import assess
    from ..report.combined import combined_page, read_chapters
    from ..report.files import write_assessment
    from ..report.junit_file import renew_junit

    chapters = read_chapters(folders)
    assessment = assess([each.evidence for each in chapters])
    for folder, chapter in zip(folders, chapters, strict=True):
        if chapter.evidence.sweep:
            assessment.cautions += renew_junit(folder, chapter.evidence.sweep)
    write_assessment(assessment, combined_page(assessment, chapters), path)
    for text in assessment.cautions:
        warn(text)
    say(f"{assessment.headline}.")
    return 0


def _report_on_one(folders: Sequence[Path], path: Path, given: dict[str, Any]) -> int:
    from ..experiments.gate.comparable import check_comparable, read_finished
    from ..experiments.gate.no_worse import StoredSweep, cautions
    from ..experiments.gate.verdicts import NO_WORSE, as_verdicts
    from ..report.assessment.combining import assess
    from ..report.assessment.comparing import name_both_gates
    from ..report.files import write_findings
    from ..report.junit_file import renew_junit
    from ..report.regressions import compare
    from ..report.sources import open_source
    from ..report.sweep_source import SweepSource
    from .sweep_plan import stated_directions
    from .sweep_tables import print_verdicts

    folder, earlier, baseline = folders[0], next(iter(folders[1:]), None), given["baseline"]
    if baseline and earlier and baseline.resolve() != earlier.resolve():
        raise InputError("Name the earlier sweep once: as the second folder, or with --no-worse-than.")
    if baseline and baseline.resolve() == folder.resolve():
        raise InputError("--no-worse-than names the sweep itself, so it could never fail.")
    earlier, gated = baseline or earlier, [folder, baseline] if baseline else []
    sweeps = [StoredSweep.at(each, read_finished(each)) for each in gated]
    if sweeps:
        check_comparable(*(each.result for each in sweeps))
    source = open_source(folder)
    if isinstance(source, SweepSource):
        source.state_directions(stated_directions(given["higher"], given["lower"]))
    findings = source.findings()
    if other := open_source(earlier) if earlier else None:
        findings.comparison = compare(source, findings, other)
    checks = list(as_verdicts(findings.comparison.metrics)) if gated and findings.comparison else []
    if gated:
        kept = [each for each in findings.verdicts if not each.requirement.endswith(NO_WORSE)]
        if any(not each.passed for each in findings.verdicts if each.requirement.endswith(NO_WORSE)):
            findings.cautions.append(_REPLACED)
        findings.verdicts = kept + checks
        findings.cautions = [*dict.fromkeys([*findings.cautions, *cautions(*sweeps)])]
    if isinstance(source, SweepSource):
        findings.cautions += renew_junit(folder, source.result, baseline, checks)
    findings.assessment = assess([source.evidence(findings.verdicts)])
    if isinstance(other, SweepSource) and findings.comparison:
        theirs = other.evidence(other.result.verdicts)
        for text in name_both_gates(findings.assessment, theirs, findings.comparison):
            warn(text)
    if isinstance(source, SweepSource):
        _illustrate(source, findings, given)
    mismatches = findings.comparison.mismatches if findings.comparison else []
    warnings = [*findings.cautions, *(f"The two are not comparable. {text}" for text in mismatches)]
    changes = list(_changes(findings.comparison)) if findings.comparison else []
    write_findings(findings, [*changes, *warnings], path)

    frames = (*findings.worst_frames, *findings.broken_frames)
    warnings += dict.fromkeys(
        f"A frame has no picture. {each.no_picture}" for each in frames if each.no_picture
    )
    for text in warnings:
        warn(text)
    for text in changes:
        say(text)
    print_verdicts(checks)
    return REQUIREMENT_FAILED if gated and (findings.failures or not all(each.passed for each in checks)) else 0


def _illustrate(source: SweepSource, findings: Findings, given: dict[str, Any]) -> None:
    from ..report.path_charts import path_charts
    from ..report.pictures import add_pictures
    from ..report.route_charts import sweep_pairs
    from ..report.worst import worst_frames

    findings.paths = path_charts(source, findings.cautions)
    findings.failed_pairs = sweep_pairs(source.folder, source.result)
    findings.worst_frames, findings.broken_frames = worst_frames(source, findings.rows)
    if not given["no_pictures"]:
        frames = [*findings.worst_frames, *findings.broken_frames]
        with progress_bar("Drawing") as progress:
            add_pictures(source, frames, progress, runs_own=given["run_detectors"], most=given["pictures"])


def _changes(comparison: RunComparison) -> Iterator[str]:
    from ..report import wording

    if comparison.changes or not comparison.metrics:
        yield wording.comparison_text(comparison)
    if comparison.metrics:
        yield wording.metrics_text(comparison.metrics)
