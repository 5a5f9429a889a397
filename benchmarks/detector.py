"""A detector's car AP, speed and covariance, clean and under faults.

Set OPENBLAS_NUM_THREADS=1 and OPENCV_FOR_THREADS_NUM=1, as the command line does, to time one thread.
"""

import argparse
import statistics
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from yardstick import yardstick_ms

from corruption_injector.datasets import standard_rig
from corruption_injector.datasets.convert import FrameSource
from corruption_injector.datasets.kitti.layouts import open_kitti
from corruption_injector.datasets.nuscenes.dataset import open_nuscenes
from corruption_injector.engine.engine import Engine
from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL, project
from corruption_injector.geometry.tf_tree import TfTree
from corruption_injector.messages import types
from corruption_injector.messages.label_meta import CameraView
from corruption_injector.messages.message import Message
from corruption_injector.messages.objects import Objects
from corruption_injector.messages.topic_names import META_SUFFIX
from corruption_injector.messages.transforms import Transforms
from corruption_injector.rig.rig import Rig
from corruption_injector.runtime.injector import Injector
from corruption_injector.scenario.loading import scenario_from_flags
from corruption_injector.simulator import sensors
from corruption_injector.simulator.drive import SyntheticDrive
from robustness_monitor.detectors.base import Detector
from robustness_monitor.detectors.catalogue import make_detector
from robustness_monitor.detectors.sensors import DetectorInput
from robustness_monitor.monitor.object_message import Annotations, ObjectMessage
from robustness_monitor.scoring.matching import LabelledView, Rules, Truth, match_frame
from robustness_monitor.scoring.precision_recall import MatchLog

Frames = list[list[Message]]

RULES = Rules()
# Twice the matching distance, so that the errors which make a miss count against the covariance too.
SAME_CAR = 4.0
CHI_SQUARED_95 = 5.99
# The synthetic drive is labelled all round, which is unfair to a camera.
LEFT_VIEW = CameraView(
    projection=(
        sensors.INTRINSICS @ (sensors.CAMERA_MOUNTS["left"] @ BODY_FROM_OPTICAL).inverse().matrix[:3]
    ).tolist(),
    width=sensors.WIDTH,
    height=sensors.HEIGHT,
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--detector", default="lidar")
    parser.add_argument("--kitti", type=Path, nargs="*", default=[])
    parser.add_argument("--nuscenes", type=Path)
    parser.add_argument("--faults", nargs="*", default=[], metavar="NAME:SEVERITY")
    arguments = parser.parse_args()

    detector = make_detector(arguments.detector)
    detector.precompile()
    print(f"Y = {yardstick_ms():.1f} ms\n")
    print("| data | fault | frames | cars | AP | median ms | slowest ms | median / Y | in 95% ellipse |")
    print("|---|---|---:|---:|---:|---:|---:|---:|---:|")
    for name, recording in recordings(arguments.kitti, arguments.nuscenes, detector):
        frames = [recording.frame(index) for index in range(len(recording))]
        for fault in ("", *arguments.faults):
            print(f"| {name} | {fault} | {measure(detector, frames, fault)} |", flush=True)


def recordings(
    kitti: Sequence[Path], nuscenes: Path | None, detector: Detector
) -> Iterator[tuple[str, FrameSource]]:
    yield from ((folder.name, open_kitti(folder)) for folder in kitti)
    if nuscenes:
        with open_nuscenes(nuscenes, (), (), sweeps=False) as dataset:
            yield from ((scene.name, scene) for scene in dataset.scenes() if scene.files)
    if detector.output_type == types.DETECTIONS_3D:  # its labels have no image boxes
        yield "synthetic, seed 5", SyntheticDrive(5, 10)


def measure(detector: Detector, frames: Frames, fault: str) -> str:
    detector.rig = Rig()
    inputs = detector.connect(list(dict.fromkeys(message.stream for frame in frames for message in frame)))
    injector = Injector(Engine(scenario_from_flags([fault] if fault else [])))
    log, tree, times, is_covered = MatchLog(), TfTree(), [], []
    for frame in frames:
        answers, spent = [], 0.0
        for stream, log_time, data in ((each.stream, each.time, each.data) for each in frame):
            if stream.is_tf:
                Transforms.decode(data).add_to(tree, is_static=stream.is_static_tf)
            for output in (
                injector.advance(log_time) + injector.feed(Message(stream, log_time, data))
                if stream in inputs
                else ()
            ):
                started = time.process_time()
                answers += [each.data for each in detector.feed(output)]
                spent += time.process_time() - started
        clean = {message.topic: message.data for message in frame}
        if standard_rig.LABELS_TOPIC not in clean:
            continue
        times.append(spent * 1e3)
        labels = ObjectMessage.decode(clean[standard_rig.LABELS_TOPIC], types.DETECTIONS_3D, {})
        labels = labels.annotated(Annotations.decode(clean[standard_rig.LABELS_TOPIC + META_SUFFIX]))
        found = ObjectMessage.decode(answers[0], detector.output_type, {}) if answers else labels.emptied(0)
        if answers and found.boxes is not None:
            move = tree.lookup(labels.header.frame_id, found.header.frame_id, found.header.stamp)
            is_covered += covered(labels.moved(move.inverse(), ""), Objects.decode(answers[0]))
            found = found.moved(move, labels.header.frame_id)
        log.add(match_frame(truth(labels, detector), found.sightings, RULES), RULES.min_score)
    accuracy, typical = log.accuracy(), statistics.median(times)
    return (
        f"{len(times)} | {accuracy.labels} | {accuracy.ap:.2f} | {typical:.0f} | {max(times):.0f} "
        f"| {typical / yardstick_ms():.1f} | {f'{np.mean(is_covered):.0%}' if is_covered else '-'}"
    )


def truth(labels: ObjectMessage, detector: Detector) -> Truth:
    """Labels with a LiDAR point on them, and a corner in the camera's view if there is one."""
    is_wanted, is_in_image = labels.sightings.points != 0, detector.output_type == types.DETECTIONS_2D
    camera = labels.meta.view or (None if DetectorInput.CLOUD in detector.sensors else LEFT_VIEW)
    if camera is None:
        return Truth(labels.sightings, is_wanted)
    view = LabelledView(
        np.array(camera.projection), camera.width, camera.height, np.reshape(labels.meta.dont_care, (-1, 4))
    )
    columns = project(view.projection, labels.boxes.corners())[..., 0]
    is_wanted &= (columns >= 0).any(axis=1) & (columns < view.width).any(axis=1)
    return Truth(labels.sightings, is_wanted, view, is_in_image)


def covered(labels: ObjectMessage, found: Objects) -> Iterator[bool]:
    """For each box on a car, whether the nearest true centre lies in its 95% ellipse."""
    cars = labels.boxes.centers[labels.sightings.classes == "car", :2]
    for name, centre, covariance in zip(found.classes, found.boxes.centers, found.covariances, strict=True):
        error = min(cars - centre[:2], key=np.linalg.norm, default=np.inf)
        if name == "car" and covariance.any() and np.linalg.norm(error) < SAME_CAR:
            yield error @ np.linalg.solve(covariance[:2, :2], error) < CHI_SQUARED_95


if __name__ == "__main__":
    main()
