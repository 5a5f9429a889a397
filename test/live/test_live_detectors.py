import pytest
from samples import CAMERA, TF_STATIC

from corruption_injector.geometry.transform import Transform
from corruption_injector.messages import types
from corruption_injector.messages.objects import Objects
from corruption_injector.messages.transforms import Edge, Transforms
from corruption_injector.simulator.drive import SyntheticDrive

pytestmark = pytest.mark.mostly_waiting


def test_stereo_moves_to_the_faulted_tf_once_there_is_one(peer, start):
    from corruption_injector.ros.qos import LATCHED

    detector = start("detect", "--detector=stereo", "--output=/stereo/detections", "--wait")
    frame = {message.stream: message.data for message in SyntheticDrive(1, 1).frame(0)}
    heard = peer.listen("/stereo/detections", types.DETECTIONS_3D)
    peer.advertise(TF_STATIC.topic, TF_STATIC.msgtype, LATCHED.profile(1)).publish(frame[TF_STATIC])
    # The injector relays CameraInfo only to a subscriber that is already there.
    peer.until(lambda: peer.node.count_subscribers("/faulted/camera/right/camera_info"))
    for stream, data in frame.items():
        if stream.msgtype in (CAMERA.msgtype, types.CAMERA_INFO):
            peer.repeat(peer.advertise(f"/faulted{stream.topic}", stream.msgtype), data)

    def nearest_car():
        return Objects.decode(heard[-1]).boxes.centers[:, 0].min()

    peer.until(lambda: heard)
    clean = nearest_car()
    assert 3 < clean < 20

    forward = Transform.from_yaw(0, (100, 0, 0))
    edges = (
        Edge.of(each.header, each.child, forward @ each.transform)
        for each in Transforms.decode(frame[TF_STATIC]).edges
    )
    peer.advertise("/faulted/tf_static", TF_STATIC.msgtype, LATCHED.profile(1)).publish(
        Transforms(tuple(edges)).encode()
    )
    peer.until(lambda: abs(nearest_car() - clean - 100) < 1e-3)
    peer.until(lambda: not peer.node.count_subscribers("/tf_static"))
    assert "detector_stereo_detections" in peer.node.get_node_names()
    assert detector.interrupt() == 0
