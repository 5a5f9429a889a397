from pathlib import Path

import click

from corruption_injector.cli.options import PATH
from corruption_injector.cli.terminal import progress_bar, say, warn


@click.command()
@click.argument("folder", metavar="DIR", type=PATH)
@click.argument("earlier", metavar="[EARLIER_DIR]", type=PATH, required=False)
@click.option("--out", type=PATH, metavar="FILE", help="The page (default DIR/report.html).")
@click.option("--no-pictures", is_flag=True, help="Do not play cells again to draw the worst frames.")
@click.option(
    "--run-detectors",
    is_flag=True,
    help="For the pictures, also import and run the detectors named in DIR that are not built in.",
)
@click.option("--force", is_flag=True, help="Replace an earlier report at --out.")
def report(
    folder: Path, earlier: Path | None, out: Path | None, no_pictures: bool, run_detectors: bool, force: bool
) -> None:
    """Write a sweep or a run up as one HTML file, with CSV and JSON beside it.

    Given an earlier one too, it shows what got worse.
    """
    from ..report import files, wording
    from ..report.pictures import add_pictures
    from ..report.regressions import compare
    from ..report.sources import open_source
    from ..report.sweep_source import SweepSource
    from ..report.worst import worst_frames

    source, earlier_source = open_source(folder), earlier and open_source(earlier)
    path = files.check_outputs(out, [folder, *filter(None, [earlier])], force=force)
    findings = source.findings()
    if earlier_source:
        findings.comparison = compare(source, findings, earlier_source)
    if isinstance(source, SweepSource):
        findings.worst_frames = worst_frames(source)
        if not no_pictures:
            with progress_bar("Drawing") as progress:
                add_pictures(source, findings.worst_frames, progress, runs_own=run_detectors)
    files.write_outputs(findings, path)

    for text in findings.cautions:
        warn(text)
    for text in dict.fromkeys(frame.no_picture for frame in findings.worst_frames if frame.no_picture):
        warn(f"A frame has no picture. {text}")
    if findings.comparison:
        for text in findings.comparison.mismatches:
            warn(f"The two are not comparable. {text}")
        say(wording.comparison_text(findings.comparison))
    say(f"Wrote {path}, with {path.stem}.csv and {path.stem}.json beside it.")
