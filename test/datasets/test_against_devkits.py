"""Against the data sets' own tools. nuscenes-devkit needs NumPy 1, so `make test-install` runs these."""

import json
from datetime import timezone

import numpy as np
import pytest
from nuscenes_fixture import write_nuscenes
from samples import SECOND, STORE, labelled_frames, payloads, read_bag, shared, tf_tree
from scipy.spatial.transform import Rotation

from corruption_injector.geometry.pinhole import project
from corruption_injector.messages.camera_info import CameraInfo
from corruption_injector.messages.cloud import Cloud
from corruption_injector.messages.cloud_points import read_points
from corruption_injector.messages.objects import Objects

nuscenes = pytest.importorskip("nuscenes.nuscenes", reason="nuscenes-devkit is not installed")
clouds = pytest.importorskip("nuscenes.utils.data_classes")
pykitti = pytest.importorskip("pykitti", reason="pykitti is not installed")


def devkit(root):
    return nuscenes.NuScenes("v1.0-mini", str(root), verbose=False)


def corners(boxes):
    """In no order that depends on the library."""
    return np.sort(np.array([box.corners().T for box in boxes]), axis=1)


def radar_points(path):
    return clouds.RadarPointCloud.from_file(str(path), range(18), range(8), range(5)).points.T


@pytest.mark.parametrize("name", ["nuscenes", "nuscenes_cameras_only", "made up"])
def test_boxes_velocities_and_projections_are_the_devkits(cli, tmp_path, name):
    root = write_nuscenes(tmp_path / "set", ["scene-0001"]) if name == "made up" else shared(f"data/{name}")
    cli("convert", root, tmp_path / "bag").ok()
    theirs, tree = devkit(root), tf_tree(tmp_path / "bag")
    for (labels, meta), sample in zip(labelled_frames(tmp_path / "bag"), theirs.sample, strict=True):
        assert (meta.source_frame, labels.header.stamp) == (sample["token"], sample["timestamp"] * 1000)
        to_map = tree.lookup("map", "lidar", labels.header.stamp)
        for entry, token in zip(meta.objects, sample["anns"], strict=True):
            ours = np.full(3, np.nan) if entry.velocity is None else to_map.rotation @ entry.velocity
            np.testing.assert_allclose(ours, theirs.box_velocity(token), atol=1e-4)
        for channel, token in sample["data"].items():
            _, boxes, intrinsics = theirs.get_sample_data(token, nuscenes.BoxVisibility.NONE)
            side, stamp = channel.lower().split("_", 1)[1], theirs.get("sample_data", token)["timestamp"] * 1000
            frame = {"LID": "lidar", "CAM": f"camera_{side}", "RAD": f"radar_{side}"}[channel[:3]]
            ours = labels.boxes.transformed(tree.lookup(frame, "map", stamp, 0) @ to_map)
            np.testing.assert_allclose(np.sort(ours.corners(), axis=1), corners(boxes), atol=1e-6)
            if intrinsics is not None:
                info = CameraInfo.decode(payloads(tmp_path / "bag", f"/camera/{side}/camera_info")[0])
                np.testing.assert_array_equal(info.projection[:, :3], intrinsics)


def test_sweeps_and_radar_are_what_the_devkit_reads_from_the_fixture(cli, tmp_path):
    root = write_nuscenes(tmp_path / "set", ["scene-0001"])
    cli("convert", root, tmp_path / "bag").ok()
    theirs = devkit(root)
    by_stamp = {row["timestamp"] * 1000: row for row in theirs.sample_data}
    for _, stamp, data in read_bag(tmp_path / "bag", "/interpolated/labels"):
        _, boxes, _ = theirs.get_sample_data(by_stamp[stamp]["token"])
        np.testing.assert_allclose(
            np.sort(Objects.decode(data).boxes.corners(), axis=1), corners(boxes), atol=1e-6
        )
    for _, stamp, data in read_bag(tmp_path / "bag", "/radar/front/points"):
        cloud = Cloud.decode(data)
        ours = np.column_stack([cloud.column(field.name).ravel() for field in cloud.fields])
        np.testing.assert_array_equal(ours, radar_points(root / by_stamp[stamp]["filename"]))


def test_the_devkit_opens_a_corrupted_folder_and_stacks_its_sweeps(cli, tmp_path):
    root, out = write_nuscenes(tmp_path / "set"), tmp_path / "out"
    cli(
        "corrupt",
        root,
        out,
        "--fault=density_decrease:5",
        "--fault=fov_lost:5@/radar/*",
        "--fault=snow@/camera/*",
    ).ok()
    stacked = [
        clouds.LidarPointCloud.from_file_multisweep(each, each.sample[1], "LIDAR_TOP", "LIDAR_TOP", 5, 0)[
            0
        ].nbr_points()
        for each in map(devkit, (root, out))
    ]
    assert stacked == [2500, 1750]
    (tmp_path / "s.yaml").write_text(
        "faults: [{type: fov_lost, topic: /radar/*, params: {forward: 12, half_angle: 5}}]"
    )
    cli("corrupt", root, out, "--scenario", tmp_path / "s.yaml", "--force").ok()
    assert [len(radar_points(path)) for path in sorted(out.glob("samples/RADAR_FRONT/*"))[:3:2]] == [1, 0]


def test_a_raw_drive_is_what_pykitti_reads(kitti_bag):
    theirs, bag = pykitti.raw(str(shared("data/kitti_raw")), "2011_09_26", "0001"), kitti_bag("raw")
    tree, points = tf_tree(bag), read_points(Cloud.decode(payloads(bag, "/lidar/points")[2])).xyz
    np.testing.assert_array_equal(points, theirs.get_velo(2)[:, :3])
    ahead = points[points[:, 0] > 5].astype(float)
    for side, projection in (("left", theirs.calib.P_rect_20), ("right", theirs.calib.P_rect_30)):
        info = CameraInfo.decode(payloads(bag, f"/camera/{side}/camera_info")[0])
        ours = project(info.projection, tree.lookup(info.header.frame_id, "lidar", 0).apply(ahead))
        np.testing.assert_allclose(ours, project(projection @ theirs.calib.T_cam0_velo, ahead), atol=0.01)
    np.testing.assert_allclose(tree.lookup("lidar", "base_link", 0).matrix, theirs.calib.T_velo_imu, atol=1e-6)
    for (_, stamp, data), fix, moment in zip(
        read_bag(bag, "/imu"), theirs.oxts[:5], theirs.timestamps[:5], strict=True
    ):
        assert stamp / SECOND == pytest.approx(moment.replace(tzinfo=timezone.utc).timestamp(), abs=1e-5)
        np.testing.assert_allclose(tree.lookup("map", "base_link", stamp, 0).matrix, fix.T_w_imu, atol=1e-6)
        imu = STORE.deserialize_cdr(data, "sensor_msgs/msg/Imu")
        assert (imu.linear_acceleration.y, imu.angular_velocity.z) == (fix.packet.ay, fix.packet.wz)


def perturbed_results(theirs, path, seed):
    """The labels, moved, resized, turned, doubled, lost and renamed at random, with many equal scores."""
    from nuscenes.eval.detection.constants import ATTRIBUTE_NAMES, DETECTION_NAMES
    from nuscenes.eval.detection.utils import category_to_detection_name

    rng, results = np.random.default_rng(seed), {}
    for sample in theirs.sample:
        results[sample["token"]] = []
        for label in (theirs.get("sample_annotation", token) for token in sample["anns"]):
            for _ in range(rng.choice(3, p=(0.15, 0.6, 0.25))):
                turn = Rotation.from_quat(np.roll(label["rotation"], -1)) * Rotation.from_rotvec(
                    (0, 0, rng.normal(0, 1))
                )
                name = category_to_detection_name(label["category_name"]) if rng.random() < 0.9 else None
                results[sample["token"]].append(
                    {
                        "sample_token": sample["token"],
                        "translation": (label["translation"] + rng.normal(0, 0.5, 3)).tolist(),
                        "size": (label["size"] * rng.uniform(0.7, 1.3, 3)).tolist(),
                        "rotation": np.roll(turn.as_quat(), 1).tolist(),
                        "velocity": rng.normal(0, 0.5, 2).tolist(),
                        "detection_name": name or str(rng.choice(DETECTION_NAMES)),
                        "detection_score": round(rng.uniform(0.05, 1), 1),
                        "attribute_name": str(rng.choice(["vehicle.parked", *ATTRIBUTE_NAMES[:1]])),
                    }
                )
    path.write_text(json.dumps({"meta": {}, "results": results}))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("name", "split"),
    [("nuscenes", "mini_train"), ("nuscenes_cameras_only", "mini_val"), ("made up", "mini_val")],
)
def test_map_and_nds_on_perturbed_labels_are_the_devkits(cli, tmp_path, name, split, seed):
    from nuscenes.eval.common.config import config_factory
    from nuscenes.eval.detection.evaluate import DetectionEval

    root = (
        write_nuscenes(tmp_path / "set", ["scene-0103", "scene-0916"])
        if name == "made up"
        else shared(f"data/{name}")
    )
    theirs, results = devkit(root), tmp_path / "results.json"
    perturbed_results(theirs, results, seed)
    metrics, _ = DetectionEval(
        theirs, config_factory("detection_cvpr_2019"), str(results), split, str(tmp_path), False
    ).evaluate()
    ours = cli("score", "--protocol=nuscenes", "--labels", root, "--detections", results, "--json").json()
    assert 0 < metrics.mean_ap < 1
    assert (ours["mean_ap"], ours["nd_score"]) == pytest.approx((metrics.mean_ap, metrics.nd_score), abs=1e-6)
    assert ours["errors"] == pytest.approx(metrics.tp_errors, abs=1e-6)
