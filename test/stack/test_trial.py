import json

import numpy as np
import pytest
from samples import LIDAR, MS, SECOND, TF_STATIC, cloud_bytes, payloads, recorded, write_bag

from corruption_injector.bags.reader import open_bag
from corruption_injector.geometry.transform import IDENTITY
from corruption_injector.messages import types
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.cloud import Cloud
from corruption_injector.messages.codecs import decode
from corruption_injector.messages.livox import LivoxScan
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.objects import Objects
from corruption_injector.messages.transforms import Edge, Transforms
from corruption_injector.rig.sensor import Kind, Sensor
from corruption_injector.scenario.model import FaultSpec, Scenario
from corruption_injector.simulator.drive import SyntheticDrive
from robustness_monitor.detectors.lidar import LidarDetector
from robustness_monitor.experiments.cell import run_cell
from robustness_monitor.experiments.outcome import Task
from robustness_monitor.experiments.plan import Setup, survey
from robustness_monitor.experiments.store import cell_name
from robustness_monitor.health.content import read_content
from robustness_monitor.monitor.provenance import Provenance
from robustness_monitor.stack.bag_source import bag_source

MOUNTS = [("lidar", True), ("camera_left", False)]


@pytest.fixture(scope="module")
def short_drive(tmp_path_factory):
    messages = [each for each in recorded(SyntheticDrive(1, 0.3)) if each.msgtype != types.IMAGE]
    return write_bag(tmp_path_factory.mktemp("trial") / "bag", messages)


def misaligned(frame):
    spec = FaultSpec(type="spatial_misalignment", topic="/tf_static", severity=5, params={"frame": frame})
    return Scenario(faults=[spec])


def clean_task(bag, rig=""):
    (recording,), detectors, labels, _ = survey([bag], [], None, rig, [])
    scoring = {"labels": labels, "classes": ("car",), "class_map": {}, "max_range": 40}
    setup = Setup(detectors=detectors, fuses=False, rig=rig, **scoring)
    return Task(recording, setup, setup.fingerprint(), Scenario(faults=[]), None)


@pytest.mark.parametrize(("frame", "is_reached"), MOUNTS)
def test_in_a_cell_only_its_own_mount_reaches_the_lidar_detector(short_drive, frame, is_reached):
    task = clean_task(short_drive)
    outcome = run_cell(task._replace(scenario=misaligned(frame), clean=run_cell(task).cell))
    assert outcome.cell.status == "done", outcome.cell.cause
    assert bool(set(outcome.cell.touched) & set(outcome.cell.producers[0].inputs)) == is_reached
    conditions = [each.name for each in outcome.report.detectors[0].conditions]
    assert conditions == ["spatial_misalignment" if is_reached else "clean"]


@pytest.mark.parametrize(("frame", "is_reached"), MOUNTS)
def test_over_a_bag_only_its_own_mount_reaches_it(cli, short_drive, tmp_path, frame, is_reached):
    (tmp_path / "fault.yaml").write_text(misaligned(frame).to_yaml())
    cli("corrupt", short_drive, tmp_path / "faulted", "--scenario", tmp_path / "fault.yaml").ok()
    cli("detect", tmp_path / "faulted", tmp_path / "found").ok()
    (provenance,) = payloads(tmp_path / "found", "/detector/detections/inputs")
    assert ("/tf_static" in Provenance.decode(provenance).inputs) == is_reached


def test_the_rig_file_names_a_cell_and_reaches_its_detector(short_drive):
    plain, inverted = (clean_task(short_drive, text) for text in ("", "sensors: {/lidar/points: {up: -z}}"))
    assert cell_name(plain) != cell_name(inverted)
    upright, upside_down = (run_cell(each).report.detectors[0].run.ap for each in (plain, inverted))
    assert upside_down < 0.5 < upright


@pytest.mark.slow
def test_a_sweep_keeps_its_rig_file_and_names_what_no_fault_can_reach(cli, tmp_path):
    cloud = Stream.of("/lidar/old", "sensor_msgs/msg/PointCloud")
    messages = [each for each in recorded(SyntheticDrive(1, 0.2)) if each.msgtype != types.IMAGE]
    bag = write_bag(tmp_path / "bag", [*messages, (cloud, messages[-1].time, cloud_bytes())])
    (tmp_path / "rig.yaml").write_text(rig := "base_frame: base_link\n")
    options = "--fault=fog", "--severity=1", "--refine=0", "--jobs=1", "--no-fusion"
    done = cli("sweep", bag, "--out", tmp_path / "out", "--rig", tmp_path / "rig.yaml", *options).ok()
    assert "/lidar/old stays clean" in " ".join((done.out + done.err).split())
    assert json.loads((tmp_path / "out/sweep.json").read_text())["plan"]["setup"]["rig"] == rig


def test_static_tf_that_was_recorded_late_comes_first_and_once(tmp_path):
    mount = Transforms((Edge.of(Header(0, "base_link"), "lidar", IDENTITY),)).encode()
    messages = [(LIDAR, SECOND, cloud_bytes()), (TF_STATIC, SECOND + 500 * MS, mount)]
    with open_bag(write_bag(tmp_path / "bag", messages)) as bag:
        played = [(each.message.topic, each.clock) for each in bag_source(bag, bag.topics) if each.message]
    assert played == [("/tf_static", SECOND), (LIDAR.topic, SECOND)]


def test_a_livox_scan_is_detected_on_and_measured_as_its_cloud_is():
    scan = next(each for each in recorded(SyntheticDrive(1, 0.1)) if each.topic == LIDAR.topic)
    points = decode(scan).content
    fields = ["<u4", *["<f4"] * 3, "u1", "u1", "u1", "u1"]
    records = np.zeros(
        len(points), list(zip(["t", *"xyz", "intensity", "tag", "line", "pad"], fields, strict=True))
    )
    records["x"], records["y"], records["z"] = points.xyz.T
    records["intensity"] = points.intensity * 255
    cloud = Cloud.from_records(Header(SECOND, "lidar"), records)
    livox = Message(Stream(LIDAR.topic, types.LIVOX_TYPES[0], True), 0, LivoxScan(cloud, 0, bytes(4)).encode())
    boxes = []
    for message in (livox, Message(LIDAR, 0, cloud.encode())):
        (detector := LidarDetector()).connect([message.stream])
        (answer,) = detector.feed(message) + detector.finish()
        boxes.append(Objects.decode(answer.data).boxes.centers)
    assert len(boxes[0]) > 3
    np.testing.assert_allclose(*boxes, atol=1e-4)
    assert read_content(livox, Sensor(kind=Kind.LIDAR)).levels["points"] > len(points) / 2
