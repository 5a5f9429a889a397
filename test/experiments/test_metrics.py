import math
import sys

import numpy as np
import pytest
from monitoring import objects
from samples import MS, SECOND, header, laser_bytes, to_bytes, wire
from sweeping import figures, prepare

from corruption_injector.geometry.boxes import Boxes
from corruption_injector.messages import cdr, types
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.codecs import without_padding
from corruption_injector.messages.markers import Layer, encode_markers
from corruption_injector.messages.message import Message, Stream
from corruption_injector.rig.rig import Rig
from robustness_monitor.experiments.metrics.alarm import AlarmDelay
from robustness_monitor.experiments.metrics.change import OutputChange, partners
from robustness_monitor.experiments.metrics.observation import Exposure, Observation
from robustness_monitor.experiments.metrics.part import plain_figure
from robustness_monitor.experiments.metrics.trajectory import TrajectoryError
from robustness_monitor.experiments.plan import Measures

SCANS = {"/scan": [(time, time) for time in range(0, 3001 * MS, 100 * MS)]}


def message(content, time=0):
    return Message(Stream.of("/out", content.__msgtype__), time * MS, to_bytes(content))


def geometry(name, *fields):
    return wire(f"geometry_msgs/msg/{name}", *fields)


def pose(x=0.0, yaw=0.0):
    return geometry(
        "Pose",
        geometry("Point", x, 0.0, 0.0),
        geometry("Quaternion", 0.0, 0.0, math.sin(yaw / 2), math.cos(yaw / 2)),
    )


def twist(speed, turn):
    return geometry("Twist", geometry("Vector3", speed, 0.0, 0.0), geometry("Vector3", 0.0, 0.0, turn))


def grid(cells, x=0.0):
    info = wire("nav_msgs/msg/MapMetaData", header(0).stamp, 0.5, len(cells), 1, pose(x))
    return wire("nav_msgs/msg/OccupancyGrid", header(1), info, np.array(cells, np.int8))


def number(value):
    return wire("std_msgs/msg/Float32", value)


def measured(metric, clean, faulted, onsets=()):
    exposure = Exposure(SCANS, [], ["/scan"])
    exposure.onsets = [each * MS for each in onsets]
    parts = metric.measure(Observation({"/out": faulted}, {"/out": clean}, exposure, None, None, bool(onsets)))
    return {
        name: None
        if part.withheld
        else plain_figure(part.pooling)([each for each in part.values if each is not None])
        for name, part in parts.items()
    }


@pytest.mark.parametrize(
    ("clean", "faulted", "expected"),
    [
        (pose(1, 3), pose(4, -3), {"change": 3, "change_angle": math.degrees(math.tau - 6)}),
        (twist(1, 0), twist(0.25, -0.5), {"change": 0.75, "change_turn": 0.5}),
        (number(2), number(-1), {"change": 3}),
        (number(2), number(math.nan), {"change": None, "changed": 1}),
        (grid([100, 100, 0, -1]), grid([100, 0, 100, 0]), {"change": 2 / 3}),
        (grid([0, 100, 0, 0]), grid([100, 0, 0, 0], x=0.5), {"change": 0}),
        (wire(types.STRING, "go"), wire(types.STRING, "stop"), {"changed": 1}),
    ],
)
def test_each_kind_of_output_moves_in_its_own_unit(clean, faulted, expected):
    found = measured(OutputChange("/out"), [message(clean)], [message(faulted)])
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_objects_and_scans_count_what_was_lost():
    def change(msgtype, *both):
        clean, faulted = ([Message(Stream.of("/out", msgtype), 0, data)] for data in both)
        return measured(OutputChange("/out"), clean, faulted)["change"]

    cars = [("car", x, 0, 1) for x in (10, 20, 30)]
    assert (
        change(types.DETECTIONS_3D, objects(1, *cars), objects(1, ("car", 10.5, 0, 1), ("car", 50, 0, 1)))
        == 0.75
    )
    assert change(types.LASER_SCAN, laser_bytes([1, 2, math.inf]), laser_bytes([1, 5, math.nan])) == 1


@pytest.mark.parametrize(("lag", "availability", "change"), [(0, 1, 0), (200, 1, 0), (500, 0, 5)])
def test_a_late_output_is_unavailable_and_its_consumer_has_an_old_one(lag, availability, change):
    def poses(lag):
        return [
            message(geometry("PoseStamped", header(SECOND + step), pose(step)), 100 * step + lag)
            for step in range(30)
        ]

    found = measured(OutputChange("/out"), poses(0), poses(lag))
    assert (found["availability"], found["max_change"]) == (availability, change)


def test_messages_without_stamps_pair_by_time():
    clean = [message(number(step), 100 * step) for step in range(30)]
    found = measured(OutputChange("/out"), clean, [each.at(each.time + 20 * MS) for each in clean[::3]])
    assert (found["availability"], found["change"], found["rate"]) == pytest.approx((1 / 3, 1, 10 / 3))


def test_the_nearest_message_is_the_answer():
    faulted = [message(number(value), time) for value, time in ((7, 60), (1, 100))]
    assert list(partners([message(number(1), 100)], faulted)) == faulted[1:]


def test_padding_is_no_change():
    clean = message(geometry("PoseStamped", header(1, "a"), pose()))
    dirty = clean.with_data(clean.data[:18] + b"\xff\xff" + clean.data[20:])
    assert without_padding(dirty) == clean != dirty


def alarm(*switches):
    """It is off at 0 ms, and switches at these."""
    return [
        message(wire("std_msgs/msg/Bool", bool(place % 2)), time) for place, time in enumerate((0, *switches))
    ]


@pytest.mark.parametrize(
    ("clean", "faulted", "onsets", "delay", "noticed"),
    [
        ((), (1300,), [1000], 0.3, 1),
        ((), (1100, 1500, 2400), [1000, 2000], 0.4, 1),
        ((), (2100,), [1000, 2000], None, 0.5),
        ((3200,), (3200,), [1000], None, 0),
        ((), (3200,), [1000], None, 0),
        ((500,), (500,), [1000], None, 0),
        ((1320, 1500), (1300, 1520), [1000], None, 0),
        ((), (500, 800), [1000], None, 0),
    ],
)
def test_an_alarm_is_credited_only_for_what_the_fault_caused(clean, faulted, onsets, delay, noticed):
    found = measured(AlarmDelay("/out"), alarm(*clean), alarm(*faulted), onsets)
    assert found == {"time_to_notice": delay, "noticed": noticed}


@pytest.mark.parametrize(
    ("messages", "count"),
    [(alarm(), 0), (alarm(500, 600, 2000), 2), (alarm(3200), 0), (alarm(0, 300)[1:], 0), (alarm(0)[1:], 1)],
)
def test_false_alarms_leave_out_the_start_and_the_silence_after_the_recording(messages, count):
    assert measured(AlarmDelay("/out"), messages, messages)["false_alarms"] == count


OWN = """
def found(truth, output):
    topic = "/counting_detect/detections"
    count = sum(len(each.detections) for each in output[topic])
    return {"share": count / sum(len(each.detections) for each in truth["/labels"]), "onset": output.onset,
            "of_clean": count / len(truth[topic])}

def ap(truth, output):
    return 1
"""


def test_a_python_function_is_given_the_truth_and_the_output(cli, in_threads, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(tmp_path / "code")
    monkeypatch.delitem(sys.modules, "counting", raising=False)
    arguments = *prepare(tmp_path), "--out", tmp_path / "out", "--severity=5", "--refine=0"
    (tmp_path / "code/own_metric.py").write_text(OWN)
    cli(*arguments, "--metric=own_metric:found").ok()
    found = [figures(tmp_path / "out", "counting:detect", name) for name in ("share", "of_clean", "onset")]
    assert found == [[1, 0], [1, 0], [None, 1]]
    assert "two metrics called 'ap'" in cli(*arguments, "--metric=own_metric:ap").err


def test_a_second_message_counts_and_so_does_another_frame():
    def command(speed, time, frame="base"):
        return message(geometry("TwistStamped", header(SECOND, frame), twist(speed, 0)), time)

    assert measured(OutputChange("/out"), [command(1, 0)], [command(1, 0), command(-5, 1)])["max_change"] == 6
    found = measured(OutputChange("/out"), [command(1, 0)], [command(1, 0, "map")])
    assert (found["change"], found["changed"]) == (None, 1)


def test_a_markers_points_are_objects():
    def spheres(*places):
        layer = Layer("cars", Boxes.upright([(0, 0, 0, 1, 1, 1, 0)]), (1, 1, 1))
        array = cdr.deserialize(encode_markers(Header(1, "map"), [layer]), "visualization_msgs/msg/MarkerArray")
        array.markers = array.markers[-1:]
        array.markers[0].type, array.markers[0].points = 7, [geometry("Point", x, 0.0, 0.0) for x in places]
        return [message(array)]

    assert measured(OutputChange("/out"), spheres(5.0, 15.0), spheres(15.0))["change"] == 0.5


def test_a_jump_under_a_fault_is_not_taken_for_another_mount():
    def path(jump):
        angles = np.linspace(0, 2, 100)
        poses = [
            pose(10 * math.sin(angle) + jump * (40 <= step < 57), angle) for step, angle in enumerate(angles)
        ]
        for each, angle in zip(poses, angles, strict=True):
            each.position.y = 10 - 10 * math.cos(angle)
        stamped = (
            geometry("PoseStamped", header(SECOND + 50 * MS * step, "map"), each)
            for step, each in enumerate(poses)
        )
        return [message(each) for each in stamped]

    found = measured(TrajectoryError("/out", Measures(), Rig()), path(0), path(3), [0])
    assert found["ate_unaligned"] == pytest.approx(3 * math.sqrt(0.17))


def test_an_output_that_is_published_on_change_is_followed_to_the_end():
    first = [message(number(1))]
    assert measured(OutputChange("/out"), first, [*first, message(number(5), 2000)], [1000])["max_change"] == 4
    assert measured(OutputChange("/out"), first, first, [1000])["max_change"] == 0
