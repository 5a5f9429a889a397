import json
import time

import pytest
from samples import LASER, image_bytes, laser_bytes

from corruption_injector.messages import types
from robustness_monitor.health.health_report import HealthReport
from robustness_monitor.topics import HEALTH_TOPIC


def test_the_watchdog_finds_a_sensor_and_says_when_it_freezes_and_dies(peer, start, tmp_path):
    from diagnostic_msgs.msg import DiagnosticStatus

    reports = peer.listen(HEALTH_TOPIC, types.STRING)
    diagnostics = peer.listen("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray", raw=False)
    publisher, sent = peer.advertise(LASER.topic, LASER.msgtype), [0.0]
    options = "--warm-up=500ms", "--limit=sector=off@/scan", "--save-baseline", tmp_path / "baseline.json"
    watchdog = start("health", *options)

    def sends(distance, condition):
        def step():
            if distance and time.monotonic() - sent[0] > 0.05:
                sent[0] = time.monotonic()
                publisher.publish(laser_bytes([distance()] * 3, stamp=time.time_ns()))
            return reports and any(map(condition, HealthReport.decode(reports[-1]).sensors))

        peer.until(step)

    sends(
        lambda: 1 + time.monotonic() % 10, lambda sensor: sensor.state == "timing_only"
    )  # three beams show no noise
    sends(lambda: 20.0, lambda sensor: "frozen" in sensor.checks and sensor.reliability == 0)
    sends(None, lambda sensor: sensor.checks == ["silence"])
    peer.until(lambda: any("silent for" in each.message for array in diagnostics[-1:] for each in array.status))
    (status,) = diagnostics[-1].status
    assert (status.name, status.level) == ("health: /scan", DiagnosticStatus.ERROR)
    assert watchdog.interrupt() == 0
    assert "frozen: its content does not change" in watchdog.out
    assert list(json.loads((tmp_path / "baseline.json").read_text())["sensors"]) == [LASER.topic]


@pytest.mark.slow
def test_behind_an_injector_it_reads_the_faulted_camera_info_and_bypasses_nothing(peer, start, client):
    image, info = "/camera/image_raw", "/camera/camera_info"
    peer.repeat(peer.advertise(image, types.IMAGE), image_bytes())
    peer.advertise(info, types.CAMERA_INFO)
    start("inject", "--topic", image)
    start("health", f"--topic=/faulted{image}", "--wait")
    control = client()
    peer.until(
        lambda: any(each.input == info and "/health" in each.consumers for each in control.status().topics)
    )
    assert [each.node_name for each in peer.node.get_subscriptions_info_by_topic(info)].count("health") == 0
