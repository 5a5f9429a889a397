from itertools import groupby, pairwise

import numpy as np
import pytest
from samples import (
    LIDAR,
    MS,
    SECOND,
    TEXT,
    TF,
    cloud_bytes,
    engine_for,
    random_points,
    read_cloud,
    text_bytes,
    tf_bytes,
    through,
)

from corruption_injector.messages.cdr import Header
from corruption_injector.messages.cloud import Cloud
from corruption_injector.messages.message import Message
from corruption_injector.messages.transforms import Transforms

PERIOD, EPOCH = 100 * MS, 1_700_000_000 * SECOND


def scan(index):
    return cloud_bytes(random_points(shape=(1, 2), seed=index), EPOCH + index * PERIOD)


def delivered(faults, indices):
    engine, _ = engine_for(faults)
    return [
        output.data for index in indices for output in engine.process(LIDAR, scan(index), index * PERIOD)
    ] + [output.data for output in engine.drain()]


def frames(faults, indices):
    return [(Message(LIDAR, 0, data).stamp - EPOCH) / PERIOD for data in delivered(faults, indices)]


def test_bursts_take_whole_spans_whichever_messages_are_seen():
    faults = "[{type: drop, params: {fraction: 0.4, burst: 500ms}}]"
    passed = frames(faults, range(1000))
    runs = [len(list(run)) for is_lost, run in groupby(index not in passed for index in range(1000)) if is_lost]
    assert all(length % 5 == 0 for length in runs)
    assert 300 < sum(runs) < 500
    assert frames(faults, range(1, 1000, 3)) == [index for index in passed if index % 3 == 1]


def test_an_outage_loses_everything_while_it_lasts():
    assert frames("[{type: outage, severity: 1, start: 0.2, duration: 0.3}]", range(7)) == [0, 1, 5, 6]


def test_throttle_holds_a_rate():
    assert frames("[{type: throttle, params: {rate_hz: 2}}]", range(16)) == [0, 5, 10, 15]


@pytest.mark.parametrize("also", ["", ", {type: delay}"])
def test_duplicates_are_identical(also):
    assert delivered(f"[{{type: duplicate, severity: 5}}{also}]", range(2)) == [
        scan(0),
        scan(0),
        scan(1),
        scan(1),
    ]


def test_reordering_loses_nothing_and_each_held_message_is_overtaken():
    assert frames("[{type: reorder, severity: 5}]", range(6)) == [1, 0, 3, 2, 5, 4]
    order = frames("[{type: reorder}]", range(100))
    assert sorted(order) == list(range(100))
    assert 15 < sum(later < earlier for earlier, later in pairwise(order)) < 45


def test_each_tf_publisher_is_reordered_among_its_own_messages():
    engine, _ = engine_for("[{type: reorder, severity: 5, topic: /tf}]")
    sent = [
        output
        for index in range(7)
        for lag, child in enumerate(("base_link", "arm"))
        for now in [EPOCH + index * PERIOD + lag * MS]
        for output in engine.process(TF, tf_bytes(("odom", child, float(index)), stamp=now), now)
    ]
    edges = [edge for each in sent for edge in Transforms.decode(each.data).edges]
    for child in ("base_link", "arm"):
        assert [each.translation[0] for each in edges if each.child == child] == [1, 0, 3, 2, 5, 4]


def test_temporal_misalignment_sends_old_data_under_current_stamps():
    outputs = delivered("[{type: temporal_misalignment, severity: 1}]", range(5))
    assert outputs == [scan(now)[:12] + scan(then)[12:] for now, then in enumerate((0, 0, 0, 1, 2))]


def test_clocks_can_be_off_either_way_or_run_away():
    assert frames("[{type: stamp_offset, params: {offset: -250ms}}]", range(2)) == [-2.5, -1.5]
    assert frames("[{type: clock_drift, start: 0.1, params: {rate: 0.5}}]", range(4)) == [0, 1, 2.5, 4]


@pytest.mark.parametrize("unit", [1, 1000, SECOND], ids=["nanoseconds", "microseconds", "seconds"])
def test_absolute_point_times_move_with_the_stamp(unit):
    points = random_points("livox")
    points["timestamp"] = (EPOCH + np.arange(200) * 1e5) / unit
    _, after = read_cloud(
        through("[{type: stamp_offset, severity: 5}]", LIDAR, cloud_bytes(points, EPOCH))[0], points.dtype
    )
    np.testing.assert_allclose((after["timestamp"] - points["timestamp"]) * unit, 500 * MS, atol=1000)


@pytest.mark.parametrize(("layout", "field"), [("velodyne", "time"), ("livox", "timestamp")])
@pytest.mark.parametrize("stamp", [SECOND, 110 * MS])
def test_relative_point_times_stay(layout, field, stamp):
    points = random_points(layout)
    points[field] = np.linspace(0, 0.1, 200)
    data = cloud_bytes(points, stamp)
    assert through("[{type: stamp_offset}]", LIDAR, data)[0][12:] == data[12:]


def test_an_offset_moves_every_edge_of_tf():
    output, _ = through("[{type: stamp_offset}]", TF, tf_bytes(("a", "b", 1.0), ("b", "c", 1.0)))
    assert [edge.header.stamp for edge in Transforms.decode(output).edges] == [1100 * MS] * 2


def test_an_offset_that_cannot_be_written_is_reported():
    assert (
        "does not work on /chatter"
        in through("[{type: stamp_offset, topic: /chatter}]", TEXT, text_bytes("x"))[1].reason
    )
    assert (
        "cannot hold" in through("[{type: stamp_offset, params: {offset: -5}}]", LIDAR, cloud_bytes())[1].reason
    )


@pytest.mark.parametrize(
    ("start", "dtype", "per_second"),
    [
        (EPOCH / SECOND, "<f8", 1),
        (EPOCH / SECOND - 315_964_782, "<f8", 1),
        (345_600.5, "<f8", 1),
        (345_600 * 10**6, "<u8", 10**6),
    ],
    ids=["Unix", "GPS", "of the week", "microseconds of the week"],
)
def test_gps_time_moves_with_the_stamp_on_any_epoch_and_beside_other_times(start, dtype, per_second):
    layout = [*((name, "<f4") for name in ("x", "y", "z", "time")), ("gps_time", dtype), ("utc_time", "<f8")]
    points, within = np.ones(200, layout), np.linspace(0, 0.1, 200)
    points["time"], points["utc_time"] = within, EPOCH / SECOND + within
    points["gps_time"] = start + within * per_second
    sent = Cloud.from_records(Header(EPOCH, "lidar"), points).encode()
    after = Cloud.decode(through("[{type: stamp_offset, severity: 5}]", LIDAR, sent)[0])
    for name, shift in (("time", 0), ("gps_time", 0.5 * per_second), ("utc_time", 0.5)):
        np.testing.assert_allclose(after.column(name)[0] - points[name], shift, atol=1e-6)
