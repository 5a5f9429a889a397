"""`score` on bags and on folders of results by fault, and the monitor's agreement with it."""

import json
from dataclasses import replace

import numpy as np
import pytest
from monitoring import DETECTIONS
from nuscenes_fixture import write_nuscenes
from samples import MS, SECOND, labelled_frames, recorded, shared, write_bag

from corruption_injector.datasets.kitti.calibration import read_calibration
from corruption_injector.datasets.kitti.labels import read_tracking_labels
from corruption_injector.datasets.kitti.recording import KittiFrame, KittiRecording
from corruption_injector.geometry.boxes import Boxes
from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL
from corruption_injector.messages import types
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.message import Stream
from corruption_injector.messages.objects import Objects
from robustness_monitor.scoring.files.kitti import read_sightings

CAR = "Car 0 0 0.1 100 100 200 180 1.5 1.6 4 2 1.7 10 0"


@pytest.fixture(scope="module")
def sequence(tmp_path_factory):
    """Real labels and detections as messages in the LiDAR's frame: apart, on other clocks, and together."""
    folder, scratch = shared("data/detections/0014"), tmp_path_factory.mktemp("sequence")
    calibration = read_calibration(folder / "calib.txt")
    labels, stamps = (
        read_tracking_labels(folder / "label.txt", calibration),
        range(SECOND, 11_600 * MS, 100 * MS),
    )
    frames = [
        KittiFrame(str(n), stamp, calibration, None, {}, labels[n], None) for n, stamp in enumerate(stamps)
    ]
    to_lidar = calibration.rectified_from_lidar.inverse() @ BODY_FROM_OPTICAL.inverse()
    answers = []
    for number, found in read_sightings(folder / "lidar", "", has_scores=True).items():
        boxes = Boxes.upright(found.boxes).transformed(to_lidar)
        listed = Objects.labels(Header(stamps[number], "lidar"), boxes, found.classes, [""] * len(found))
        answers.append((Stream.of(*DETECTIONS), stamps[number], replace(listed, scores=found.scores).encode()))
    labelled = recorded(KittiRecording("0014", frames, True, []))
    return (
        write_bag(scratch / "labels", labelled),
        write_bag(scratch / "found", [(stream, 99 * time, data) for stream, time, data in answers]),
        write_bag(scratch / "both", sorted([*labelled, *answers], key=lambda each: each[1])),
    )


@pytest.mark.slow
def test_kitti_figures_from_bags_are_the_devkits_and_the_monitors(cli, sequence):
    labels, found, both = sequence
    apart = cli("score", "--protocol=kitti", "--labels", labels, "--detections", found, "--json").json()
    golden = json.loads(shared("data/detections/expected.json").read_text())["kitti"]["0014"]["lidar"]
    for name in golden:
        for metric in ("bev", "3d"):
            assert apart[name][metric]["R40"] == pytest.approx(golden[name][metric]["R40"], abs=1e-3)
    # Messages have no image boxes, so 2D is of projections. What the headings cost must still agree.
    ours, theirs = (np.divide(each["Car"]["aos"]["R40"], each["Car"]["2d"]["R40"]) for each in (apart, golden))
    assert ours == pytest.approx(theirs, abs=1e-4)
    assert cli("score", "--protocol=kitti", "--detections", both, "--json").json() == apart
    assert cli("monitor", both, "--protocol=kitti", "--json").json()["detectors"][0]["run"]["protocol"] == apart
    assert "Pedestrian 3d" in cli("monitor", both, "--protocol=kitti").ok().out


def test_what_a_protocol_needs_is_never_guessed(cli, sequence, drive_bag):
    assert "needs scores from 0 to 1" in cli("score", "--protocol=waymo", "--detections", sequence[2]).err
    assert "Run `sensor-faults detect`" in cli("score", "--protocol=kitti", "--detections", drive_bag).err
    refusal = cli("score", "--protocol=kitti", "--detections", drive_bag, "--topic=/labels")
    assert (refusal.status, "occlusion and truncation" in refusal.err) == (2, True)
    report = cli("monitor", drive_bag, "--protocol=kitti", "--detections=/labels", "--json").json()
    assert (report["detectors"][0]["run"]["protocol"], "left out 20 frames" in report["warnings"][0]) == (
        None,
        True,
    )


def test_nds_from_a_folder_of_bags_needs_the_detections_meta(cli, tmp_path):
    """The labels are their own detections. Nine of the ten classes have none, and so score nothing."""
    cli("convert", write_nuscenes(tmp_path / "set"), tmp_path / "bags", "--sensor=lidar").ok()
    arguments = "score", "--protocol=nuscenes", "--json", "--labels", tmp_path / "bags"
    whole = cli(*arguments, "--detections", tmp_path / "bags", "--topic=/labels").json()
    assert (whole["mean_ap"], whole["nd_score"]) == pytest.approx((0.1, (0.5 + 0.2 + 1 / 9 + 2 / 8) / 10))

    for scene in ("scene-0001", "scene-0002"):
        frames = labelled_frames(tmp_path / "bags" / scene)
        stream = Stream.of(DETECTIONS[0], types.DETECTIONS_3D)
        write_bag(tmp_path / scene, [(stream, each.header.stamp, each.encode()) for each, _ in frames])
        arguments += "--detections", tmp_path / scene
    arguments += "--labels", tmp_path / "bags"
    assert "2 bags of detections, and 4 of labels" in cli(*arguments).err
    bare = cli(*arguments[:-2]).json()
    assert (bare["mean_ap"], bare["nd_score"], len(bare["errors"])) == (pytest.approx(0.1), None, 3)
    scenes = cli("monitor", tmp_path / "bags", "--detections=/labels", "--json").json()["detectors"][0][
        "scenes"
    ]
    assert {name: each["ap"] for name, each in scenes.items()} == {"scene-0001": 1, "scene-0002": 1}


def write_results(path, found):
    """A tracking file. Of 80 frames, the car is found in the first `found` of every eight."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{frame} 0 {CAR} 0.9\n" for frame in range(80) if frame % 8 < found))


def test_a_folder_of_results_by_fault_gives_the_published_summaries(cli, tmp_path):
    (tmp_path / "labels.txt").write_text("".join(f"{frame} 0 {CAR}\n" for frame in range(80)))
    for name, ours, theirs in (("clean", 8, 8), ("[fog]/1", 6, 4), ("[fog]/2", 2, 0)):
        write_results(tmp_path / f"ours/{name}.txt", ours)
        write_results(tmp_path / f"theirs/{name}.txt", theirs)
    arguments = "score", "--protocol=kitti", "--labels", tmp_path / "labels.txt", "--robustness", "--detections"
    result = cli(*arguments, tmp_path / "ours", "--baseline", tmp_path / "theirs", "--json").json()
    figures = [result[name] for name in ("clean", "ap_cor", "rce", "mrr", "mce")]
    assert (result["measure"], figures) == ("Car 3d moderate R40", pytest.approx([1, 0.5, 0.5, 0.5, 2 / 3]))
    low, high = result["conditions"]["[fog]"]["1"]["interval"]
    assert -0.35 < low < -0.25 < high < -0.15

    (tmp_path / "ours/[fog]/2.txt").rename(tmp_path / "ours/[fog]/3.txt")
    assert "has no [fog]/3" in cli(*arguments, tmp_path / "ours", "--baseline", tmp_path / "theirs").err
    assert "FAULT/SEVERITY" in cli(*arguments, tmp_path / "ours/[fog]").err
    assert "give 'van' no score" in cli(*arguments, tmp_path / "ours", "--class=van").err
    (tmp_path / "ours/[fog]/3.txt").unlink()
    assert "[fog] 1" in cli(*arguments, tmp_path / "ours").ok().out
