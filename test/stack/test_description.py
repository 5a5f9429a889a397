import pytest
from samples import CAMERA, INFO, LABELS, LASER, LIDAR, SECOND, TF_STATIC, laser_bytes, write_bag

from corruption_injector.messages import types
from corruption_injector.messages.message import Stream
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.rig_file import parse_rig_file
from robustness_monitor.stack.assembly import Assembly
from robustness_monitor.stack.calibration_topics import calibration_topics
from robustness_monitor.stack.commands import deploy
from robustness_monitor.stack.description import Stack, built_in_detectors, describe_stack, detector_source
from robustness_monitor.stack.replay import ReplayRequest, plan_replay


def rig_of(*streams, text=""):
    rig = Rig(parse_rig_file(text))
    rig.announce(streams)
    return rig


def stack_of(rig):
    return describe_stack(rig, [*map(detector_source, built_in_detectors(rig))])


def test_components_and_nodes_have_the_same_sources():
    lists = (Stream.of(name, types.DETECTIONS_3D) for name in ("/Radar/objects", "/tracks", "/old/detections"))
    rig = rig_of(LIDAR, LABELS, TF_STATIC, *lists, text="sensors: {/tracks: {kind: radar}}")
    stack = Stack.model_validate_json(stack_of(rig).model_dump_json())
    scored, deployment = ["/lidar/detections", "/Radar/objects", "/tracks", "/fusion/detections"], deploy(stack)
    assert [each.topic for each in Assembly(stack, rig).producers] == deployment.scored == scored
    assert deployment.relayed == ["/lidar/points", "/Radar/objects", "/tracks", "/tf_static"]
    assert "--source=tracks=/faulted/tracks" in deployment.nodes[-1].arguments


def test_a_radars_cloud_gets_no_lidar_detector():
    assert built_in_detectors(rig_of(Stream.of("/ars408/points", types.POINT_CLOUD))) == []


def test_a_replay_of_a_laser_scan_runs_health_alone(tmp_path):
    bag = write_bag(tmp_path / "bag", [(LASER, SECOND, laser_bytes([1.0, 2.0]))])
    nodes = plan_replay(ReplayRequest(bag=bag, topics=["/scan", "/absent"])).stack.nodes
    assert [(each.name, each.reads) for each in nodes] == [("health", ["/faulted/scan"])]


def test_a_replay_and_a_sweep_find_the_same_stack(drive_bag):
    topics = [LIDAR.topic, CAMERA.topic, "/camera/right/image_raw"]
    deployment = plan_replay(ReplayRequest(bag=drive_bag, topics=topics)).stack
    assert [each.name for each in deployment.nodes] == ["detector", "stereo", "health", "fusion"]
    assert deployment.radars == {"/radar/objects": "/faulted/radar/objects"}


@pytest.mark.parametrize(
    ("sensor", "followed"),
    [
        ("/a/points", {"/tf", "/tf_static", "/a/tf"}),
        ("/faulted/a/points", {"/faulted/tf", "/tf_static", "/faulted/a/tf"}),
        ("/faulted/b/points", {"/faulted/tf", "/tf_static", "/b/tf"}),
    ],
)
def test_a_node_follows_its_own_robots_tf_on_its_own_side_of_the_injector(sensor, followed):
    published = dict.fromkeys(["/tf", "/faulted/tf", "/a/tf", "/faulted/a/tf", "/b/tf"], types.TF_MESSAGE)
    assert calibration_topics(Rig(), {sensor: types.POINT_CLOUD}, published).keys() == followed


def test_a_faulted_image_never_goes_with_its_clean_camera_info():
    found = calibration_topics(Rig(), {"/faulted" + CAMERA.topic: types.IMAGE}, {INFO.topic: INFO.msgtype})
    assert found.keys() == {"/tf", "/tf_static", "/faulted" + INFO.topic}
