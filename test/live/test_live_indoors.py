from itertools import count

import numpy as np
import pytest
from disguises import Renamed
from indoor_samples import ANGLES, depth_message, depth_scene, indoor_drive, robot_at, room_ranges, scan_of
from samples import LASER

from corruption_injector.messages import motion, types
from corruption_injector.messages.depth_images import decode_depth
from corruption_injector.messages.message import Message
from corruption_injector.ros.runtime import stream_for

pytest.importorskip("rclpy", reason="rclpy is not installed")


def test_the_runtime_has_every_type_that_a_robots_faults_work_on():
    others = (types.IMAGE, types.COMPRESSED_IMAGE, types.LASER_SCAN, "nav_msgs/msg/Path")
    assert all(stream_for("/topic", each).has_header for each in (*motion.MOTION_NAMES, *others))


@pytest.mark.slow
def test_depth_is_scaled_and_a_dark_panel_stands_still_in_odom(peer, start, tmp_path):
    panel = "{type: dark_surface, params: {x: 5, frame: odom, remission: 1}}"
    (tmp_path / "room.yaml").write_text(f"faults: [{{type: depth_scale, severity: 5}}, {panel}]")
    injector = start("inject", "--scenario", str(tmp_path / "room.yaml"))
    drive = Renamed(frames={"base_link": "laser"}).on(indoor_drive()[1:])  # so that no mount is needed
    packed = depth_message(depth_scene(), "32FC1; compressedDepth rvl", topic="/front/image/compressedDepth")
    rounds = [[*drive[3 * step : 3 * step + 2], packed] for step in range(4)]
    heard = {each: peer.listen(f"/faulted{each.topic}", each.msgtype) for each in (LASER, packed.stream)}
    publishers = {each.stream: peer.advertise(each.topic, each.msgtype) for each in rounds[0]}
    steps = count()

    def send():
        for message in rounds[min(next(steps), 3)]:
            publishers[message.stream].publish(message.data)

    def to_panel(data):
        ranges, (clean, rays) = scan_of(Message(LASER, 0, data)).ranges, room_ranges(robot_at(3), ANGLES)
        return (robot_at(3).translation + rays * ranges[:, None])[ranges < clean - 0.01, 0]

    peer.until(lambda: all(each.get_subscription_count() for each in publishers.values()))
    timer = peer.node.create_timer(0.05, send)
    peer.until(lambda: min(map(len, heard.values())) >= 8 and len(to_panel(heard[LASER][-1])) > 20)
    timer.cancel()

    assert to_panel(heard[LASER][-1]) == pytest.approx(5, abs=1e-3)
    metres = decode_depth(packed.with_data(heard[packed.stream][-1])).content.metres
    np.testing.assert_allclose(metres, 1.1 * depth_scene(), atol=0.003)
    assert injector.interrupt() == 0
