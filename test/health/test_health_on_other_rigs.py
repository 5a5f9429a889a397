"""Health judges alike however the rig is mounted, named and scaled."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from disguises import CLOUD_FRAMES, LENSES, OTHER_NAMES, Namespaced, in_frame
from health_rig import PERIOD, START, drive, faulted, reasons, watch
from samples import CAMERA, INFO, LASER, LIDAR, SECOND, TF_STATIC, laser_bytes, write_bag

from corruption_injector.bags.bag_rig import read_rig
from corruption_injector.bags.reader import open_bag
from corruption_injector.messages.message import Message
from corruption_injector.runtime.loop import as_recorded, run
from robustness_monitor.health.baseline import Baseline
from robustness_monitor.health.watchdog import Health, HealthSettings


@cache
def plain(fault, *streams):
    messages = drive(1, TF_STATIC, *streams)
    return [
        Message(*each)
        for each in (faulted(messages, f"[{{start: 0.6, type: {fault}}}]") if fault else messages)
    ]


def judged(messages, rig=None, baseline=None):
    health = Health((), HealthSettings(SECOND // 2, baseline), rig)
    return reasons(watch(list(messages), health)), health.baseline()


def as_released(baseline):
    """Without the keys that the first release did not write."""
    newer = {"axes": True, "bit_depth": True, "alignment": {"through_lens"}}
    return Baseline.from_json(baseline.model_dump_json(exclude={"sensors": {"__all__": newer}}))


@pytest.mark.parametrize("frame", CLOUD_FRAMES)
def test_a_blocked_sector_is_found_in_a_cloud_in_any_frame(frame):
    messages = plain("sector_blockage, params: {centre: 90}", LIDAR)
    (expected, usual), (found, learnt) = judged(messages), judged(in_frame(messages, frame))
    assert found == expected == {"sector": "left 60 degrees empty"}
    for measure, ends in usual.sensors[LIDAR.topic].levels.items():
        assert learnt.sensors[LIDAR.topic].levels[measure] == pytest.approx(ends, rel=0.02, abs=1e-4)


def test_names_do_not_matter_nor_does_a_rig_that_has_read_ahead(tmp_path):
    messages = plain("beam_loss", LIDAR)
    expected, _ = judged(messages)
    renamed = (OTHER_NAMES + Namespaced()).on(messages)
    with open_bag(write_bag(tmp_path / "bag", renamed)) as bag:
        assert judged(renamed)[0] == judged(renamed, read_rig(bag))[0] == expected != {}


@pytest.mark.parametrize("form", LENSES)
def test_outlines_match_through_any_lens(form):
    messages = plain("", LIDAR, CAMERA, INFO)
    found, learnt = judged(LENSES[form].on(in_frame(messages, "base_link")))
    camera, usual = (each.sensors[CAMERA.topic] for each in (learnt, judged(messages)[1]))
    assert found == {}
    assert abs(camera.alignment.offset) < 0.25  # an outline lies up to one step of the LiDAR inside its edge
    to_pixels = {
        "binned": [[0.5, 0, -0.25], [0, 0.5, -0.25], [0, 0, 1]],
        "cropped": [[1, 0, -40], [0, 1, -20], [0, 0, 1]],
    }
    expected = to_pixels.get(form, np.eye(3)) @ np.reshape(usual.alignment.projection, (3, 4))
    np.testing.assert_allclose(camera.alignment.projection, expected.ravel(), atol=1e-6)
    assert camera.levels["brightness"] == pytest.approx(usual.levels["brightness"], rel=0.1)


def test_a_mount_that_tf_gives_after_the_warm_up_raises_nothing():
    mount, *messages = in_frame(plain("", LIDAR), "tilted_lidar")
    messages.insert(-4, mount.at(messages[-4].time))
    assert judged(messages)[0] == {}


def test_a_released_baseline_is_judged_as_it_was_measured():
    mount, *messages = LENSES["12 bits"].on(in_frame(plain("", LIDAR, CAMERA), "tilted_lidar"))
    health = Health((), HealthSettings(SECOND // 2))
    health.rig.state(CAMERA.topic, bit_depth=16)
    watch(messages, health)
    stored = as_released(health.baseline())
    assert stored.sensors[CAMERA.topic].levels["brightness"][1] < 1 / 16
    assert judged([mount, *messages], baseline=stored)[0] == {}


@pytest.mark.parametrize("no_return", [0.0, np.inf, np.nan])
def test_a_laser_without_returns_is_an_alarm_however_it_says_so(no_return):
    times = range(START, START + SECOND, PERIOD)
    ranges = [[1 + index / 10 if index < 7 else no_return, no_return] for index in range(len(times))]
    scans = [Message(LASER, at, laser_bytes(each, stamp=at)) for at, each in zip(times, ranges, strict=True)]
    assert judged(scans)[0] == {"count": "no points"}


def test_reports_come_each_period_and_at_the_end():
    scans = [Message(LASER, START + at, laser_bytes([1, 2], stamp=START + at)) for at in (0, 5 * PERIOD // 2)]
    times = [each.time - START for each in run(as_recorded(scans), Health())]
    assert times == [0, PERIOD, 2 * PERIOD, 5 * PERIOD // 2]


@pytest.mark.parametrize("prefix", ["/clean", "/faulted"])
def test_a_copy_of_a_camera_is_judged_by_its_own_camera_info(prefix):
    copies = [
        each._replace(stream=replace(each.stream, topic=prefix + each.topic))
        for each in plain("wrong_intrinsics", LIDAR, CAMERA, INFO)
        if each.stream in (CAMERA, INFO)
    ]
    history = watch(sorted([*copies, *plain("", LIDAR, CAMERA, INFO)], key=lambda each: each.time))
    assert [alarm.topic for alarm in history.alarms] == [prefix + CAMERA.topic]
