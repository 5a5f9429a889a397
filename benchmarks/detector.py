"""The reference detector's car AP and speed.

Set OPENBLAS_NUM_THREADS=1 and OPENCV_FOR_THREADS_NUM=1, as the command line does, to time one thread.
"""

import argparse
import json
import statistics
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation
from yardstick import median_ms, yardstick_ms

from corruption_injector.geometry.boxes import Boxes
from corruption_injector.geometry.transform import Transform
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.label_meta import LabelMeta, ObjectMeta
from corruption_injector.messages.objects import Objects
from corruption_injector.recordings import rig
from corruption_injector.recordings.convert import Recording
from corruption_injector.recordings.kitti.layouts import open_kitti
from corruption_injector.recordings.kitti.recording import POINT
from corruption_injector.recordings.synthetic.drive import SyntheticDrive
from corruption_injector.recordings.synthetic.sensors import LIDAR_MOUNT
from robustness_monitor.detectors.lidar import detect_message
from robustness_monitor.scoring.matching import Rules, match_frame
from robustness_monitor.scoring.precision_recall import MatchLog

Sample = tuple[bytes, Objects, LabelMeta]  # a scan, and its labels in the scan's frame


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kitti", type=Path, nargs="*", default=[])
    parser.add_argument("--nuscenes", type=Path)
    arguments = parser.parse_args()

    print(f"Y = {yardstick_ms():.1f} ms\n")
    print("| data | scans | cars | AP | strict AP | median ms | slowest ms | median / Y | in 95% ellipse |")
    print("|---|---:|---:|---:|---:|---:|---:|---:|---:|")
    for folder in arguments.kitti:
        measure(folder.name, samples(open_kitti(folder), Transform.identity()))
    if arguments.nuscenes:
        measure(arguments.nuscenes.name, nuscenes_samples(arguments.nuscenes))
    measure("synthetic, seed 5", samples(SyntheticDrive(5, 10), LIDAR_MOUNT.inverse()))


def measure(name: str, frames: Iterable[Sample]) -> None:
    lenient, strict, times, is_covered = MatchLog(), MatchLog(), [], []
    for scan, labels, meta in frames:
        times.append(median_ms(partial(detect_message, scan), repeats=5))
        found = Objects.decode(detect_message(scan))
        lenient.add(match_frame(labels, meta, found, Rules()))
        only_cars = replace(labels, classes=tuple(kind if kind == "car" else "" for kind in labels.classes))
        strict.add(match_frame(only_cars, meta.model_copy(update={"dont_care": ()}), found, Rules()))
        is_covered += covered(labels, found)
    accuracy, typical = lenient.accuracy(0.5), statistics.median(times)
    print(
        f"| {name} | {len(times)} | {accuracy.labels} | {accuracy.ap:.2f} | {strict.accuracy(0.5).ap:.2f} "
        f"| {typical:.0f} | {max(times):.0f} | {typical / yardstick_ms():.1f} | {np.mean(is_covered):.0%} |"
    )


def covered(labels: Objects, found: Objects) -> Iterator[bool]:
    """For each car that is found, whether its true centre lies in the detection's 95% ellipse."""
    cars = labels.boxes.centers[np.array(labels.classes) == "car", :2] if len(labels) else np.zeros((0, 2))
    for name, centre, covariance in zip(found.classes, found.boxes.centers, found.covariances, strict=True):
        errors = cars - centre[:2]
        for error in errors[np.linalg.norm(errors, axis=1) < 2] if name == "car" else ():
            yield error @ np.linalg.solve(covariance[:2, :2], error) < 5.99


def samples(recording: Recording, to_lidar: Transform) -> Iterator[Sample]:
    for messages in recording.frames():
        data = {message.topic.name: message.data for message in messages}
        if rig.LIDAR_TOPIC in data and rig.LABELS_TOPIC in data:
            labels = Objects.decode(data[rig.LABELS_TOPIC])
            labels = replace(labels, boxes=labels.boxes.transformed(to_lidar))
            yield data[rig.LIDAR_TOPIC], labels, LabelMeta.decode(data[f"{rig.LABELS_TOPIC}/meta"])


def nuscenes_samples(root: Path) -> Iterator[Sample]:
    tables = {
        path.stem: {row["token"]: row for row in json.loads(path.read_text())}
        for path in root.glob("v1.0-*/*.json")
    }

    def pose(row: dict[str, Any]) -> Transform:
        return Transform.from_rotation(Rotation.from_quat(np.roll(row["rotation"], -1)), row["translation"])

    for scan in tables["sample_data"].values():
        if "LIDAR_TOP" not in scan["filename"] or not scan["is_key_frame"]:
            continue
        rows = [
            row for row in tables["sample_annotation"].values() if row["sample_token"] == scan["sample_token"]
        ]
        vehicle, mount = (
            pose(tables[name][scan[f"{name}_token"]]) for name in ("ego_pose", "calibrated_sensor")
        )
        boxes = Boxes(
            np.array([row["translation"] for row in rows]),
            np.array([row["size"] for row in rows])[:, [1, 0, 2]],
            np.array([pose(row).rotation for row in rows]),
        ).transformed((vehicle @ mount).inverse())
        categories = (
            tables["category"][tables["instance"][row["instance_token"]]["category_token"]] for row in rows
        )
        names = [category["name"].removeprefix("vehicle.") for category in categories]
        meta = LabelMeta(
            stamp=0, source_frame="", objects=[ObjectMeta(id="", points=row["num_lidar_pts"]) for row in rows]
        )
        points = np.fromfile(root / scan["filename"], "<f4").reshape(-1, 5)[:, :4].ravel().view(POINT)
        yield (
            rig.cloud_message(0, points).data,
            Objects.labels(Header(0, ""), boxes, names, [""] * len(rows)),
            meta,
        )


if __name__ == "__main__":
    main()
