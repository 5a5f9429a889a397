import itertools

import numpy as np
import pytest

from corruption_injector.geometry.boxes import Boxes
from corruption_injector.messages import types
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.markers import MARKER_ARRAY
from corruption_injector.messages.objects import Objects
from robustness_monitor.fusion.weights import FusionReport

pytestmark = pytest.mark.mostly_waiting


def test_fusion_outlives_junk_and_its_first_source(peer, start):
    fused = peer.listen("/fusion/detections", types.DETECTIONS_3D, raw=False)
    markers = peer.listen("/fusion/markers", MARKER_ARRAY, raw=False)
    weights = peer.listen("/fusion/weights", types.STRING)
    speakers = {
        x: peer.advertise(topic, types.DETECTIONS_3D) for x, topic in ((20.0, "/first"), (20.2, "/other"))
    }
    sources = (f"--source={name}=/{name}" for name in ("first", "other", "mute"))
    node = start("fuse", "--rule=health_and_agreement", *sources)

    def speak():
        header = Header(peer.node.get_clock().now().nanoseconds, "base_link")
        for x, publisher in speakers.items():
            publisher.publish(
                Objects.labels(header, Boxes.upright([x, 0, 0, 4, 2, 1.5, 0]), ["car"], [""]).encode()
            )

    def first_at(x):
        def found():
            cars = itertools.chain.from_iterable(message.detections for message in fused)
            return next((car for car in cars if np.isclose(car.bbox.center.position.x, x)), None)

        fused.clear()
        peer.until(found)
        return found().results[0].pose.covariance[0]

    peer.node.create_timer(0.05, speak)
    together = first_at(20.1)
    peer.until(lambda: markers and weights)
    assert markers[-1].markers[1].scale.x == 4
    speakers.pop(20.0).publish(
        Objects.labels(Header(0, ""), Boxes.upright([np.nan] + [1] * 6), ["car"], [""]).encode()
    )
    assert np.isclose(first_at(20.2), 2 * together)
    peer.until(
        lambda: (
            [each.reasons for each in FusionReport.decode(weights[-1]).sources] == [["silent"], [], ["silent"]]
        )
    )
    assert node.interrupt() == 0
    assert "Going on without 'first'" in node.err


@pytest.mark.slow
def test_tracking_publishes_ids_and_tells_diagnostics_of_a_displaced_source(peer, start):
    fused = peer.listen("/fusion/detections", types.DETECTIONS_3D, raw=False)
    diagnostics = peer.listen("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray", raw=False)
    speakers = {y: peer.advertise(topic, types.DETECTIONS_3D) for y, topic in ((0, "/first"), (0.9, "/other"))}
    node = start("fuse", "--source", "first=/first", "--source", "other=/other")

    def speak():
        header = Header(peer.node.get_clock().now().nanoseconds, "base_link")
        for y, publisher in speakers.items():
            cars = Boxes.upright([[x, y, 0, 4, 2, 1.5, 0] for x in (-20, 10, 30)])
            publisher.publish(Objects.labels(header, cars, ["car"] * 3, [""] * 3).encode())

    def said():
        return {each.name: each.message for array in diagnostics[-1:] for each in array.status}

    peer.node.create_timer(0.05, speak)
    expected = {"fusion: first": "disputed", "fusion: other": "displaced; disputed; 0.9 m left"}
    peer.until(lambda: said() == expected)
    peer.until(lambda: fused and len({each.id for each in fused[-1].detections} - {""}) == 3)
    assert node.interrupt() == 0
