from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from corruption_injector.cli.options import PATH, scene_option
from corruption_injector.cli.terminal import progress_bar, warn
from corruption_injector.errors import InputError

if TYPE_CHECKING:
    from ..scoring.driving import DrivingResult
    from ..scoring.sightings import Sightings

PROTOCOLS = ("kitti", "nuscenes", "waymo", "fail2drive")


@click.command()
@click.option("--protocol", type=click.Choice(PROTOCOLS, case_sensitive=False), required=True)
@click.option(
    "--labels",
    type=PATH,
    multiple=True,
    help="A KITTI label folder or tracking file, or nuScenes. For fail2drive, clean drives to compare with.",
)
@click.option(
    "--detections",
    type=PATH,
    multiple=True,
    required=True,
    help="KITTI result files, a nuScenes result file, or a folder of drives. Repeat both to pool sequences.",
)
@click.option("--split", type=PATH, metavar="FILE", help="KITTI: score only the frames that it lists.")
@scene_option
@click.option("--json", "as_json", is_flag=True, help="Print the figures as one line of JSON.")
def score(
    protocol: str,
    labels: tuple[Path, ...],
    detections: tuple[Path, ...],
    split: Path | None,
    scenes: tuple[str, ...],
    as_json: bool,
) -> None:
    """Score result files by a benchmark's official rules."""
    from .score_tables import print_result

    notes: list[str] = []
    if protocol == "fail2drive":
        if split or scenes:
            raise InputError("--split and --scene are not for fail2drive. Leave them out.")
        result: Any = _score_drives(labels, detections, notes)
    else:
        result = _score_boxes(protocol, labels, detections, split, scenes, notes)
    if as_json:
        click.echo(json.dumps(result) if isinstance(result, dict) else result.model_dump_json())
    else:
        print_result(result)
    for note in notes:
        warn(note)


def _score_boxes(
    protocol: str,
    labels: Sequence[Path],
    detections: Sequence[Path],
    split: Path | None,
    scenes: Sequence[str],
    notes: list[str],
) -> Any:
    from ..results import kitti_files, nuscenes_files

    if len(labels) != len(detections):
        raise InputError("Give one --labels for each --detections.")
    is_nuscenes = any(path.suffix.lower() == ".json" for path in detections)
    frames: Iterable[tuple[Sightings, Sightings]]
    with progress_bar("Scoring") as progress:
        if is_nuscenes:
            if protocol == "kitti" or split or len(detections) > 1:
                raise InputError(
                    "A nuScenes result file is scored alone, by nuscenes or waymo, and without --split."
                )
            frames = nuscenes_files.read_frames(labels[0], detections[0], scenes, notes)
        else:
            if scenes:
                raise InputError("--scene is for a nuScenes result file. For KITTI, use --split.")
            sequences = zip(labels, detections, strict=True)
            pooled = [frame for paths in sequences for frame in kitti_files.read_frames(*paths, split, notes)]
            frames = progress(pooled if protocol == "kitti" else kitti_files.in_3d(pooled, notes), len(pooled))
        evaluation = _evaluation(protocol, is_nuscenes=is_nuscenes)
        for frame in frames:
            evaluation.add(*frame)
    result = evaluation.result()
    if protocol == "kitti":
        unanswered = [
            name for name, counts in evaluation.label_counts.items() if counts.any() and name not in result
        ]
        notes += [
            f"{name} has labels but no detections, so it is left out, as in the devkit." for name in unanswered
        ]
    return result


def _evaluation(protocol: str, *, is_nuscenes: bool) -> Any:
    from ..scoring.kitti import KittiEvaluation
    from ..scoring.nuscenes import ERRORS, NuScenesEvaluation
    from ..scoring.waymo import WaymoEvaluation

    if protocol == "kitti":
        return KittiEvaluation()
    if protocol == "waymo":
        return WaymoEvaluation()
    # Of nuScenes's classes and errors, KITTI's files have only these.
    return NuScenesEvaluation() if is_nuscenes else NuScenesEvaluation(("car", "pedestrian"), ERRORS[:3])


def _score_drives(clean: Sequence[Path], driven: Sequence[Path], notes: list[str]) -> DrivingResult:
    from ..results.leaderboard_files import read_drives
    from ..scoring.driving import compare, generalisation_gap, is_known_route

    before, after = (
        [drive for path in paths for drive in read_drives(path, notes)] for paths in (clean, driven)
    )
    if clean:
        if unpaired := {drive.route for drive in before} ^ {drive.route for drive in after}:
            notes.append(f"{len(unpaired)} routes were driven on one side only, and count there alone.")
        return compare(before, after, ("clean", "faulted"))
    notes += [
        f"Route {drive.route} is not one of Fail2Drive's, and is skipped."
        for drive in after
        if not is_known_route(drive.route)
    ]
    return generalisation_gap([drive for drive in after if is_known_route(drive.route)])
