"""A gyro, the wheels and a fix, each against the others."""

from dataclasses import replace
from functools import cache

import motion_samples as motion
import pytest
from health_rig import reasons, seconds, watch
from motion_samples import FIX, IMU, ODOM, faulted
from samples import SECOND, TF, tf_bytes
from wheeled_robot import Robot, steady

from corruption_injector.runtime.loop import as_recorded, run
from robustness_monitor.health.health_report import HealthReport
from robustness_monitor.health.history import HealthHistory
from robustness_monitor.health.limits import CheckLimit
from robustness_monitor.health.watchdog import Health, HealthSettings

RIGS = {
    "plain": {},
    "upside down": {"imu_angles": (180, 0, 90)},
    "on its side without tf": {"imu_angles": (90, 0, 30), "has_tf": False, "has_orientation": False},
    "late and slow": {"rates": (10, 10, 1), "lateness": (0.02, 0.3, 0.6), "wheel_clock": -1.6e9},
    "a skid steer's filter under trees": {"wheel_lag": 0.2, "scrub": 1.4, "fix_sigma": 4},
}


@cache
def sent(robot):
    return robot.messages()


def judged(messages, *limits):
    history, settings = HealthHistory(), HealthSettings(SECOND, limits=tuple(map(CheckLimit.parse, limits)))
    for report in run(as_recorded(messages), Health((), settings)):
        history.add(HealthReport.decode(report.data))
    return history


def hit(robot, fault, *limits, start=2.5, severity=4, **params):
    spec = {"type": fault, "severity": severity, "start": start, "params": params}
    return judged(faulted([spec], sent(robot))[0], *limits)


@pytest.mark.parametrize("rig", RIGS)
def test_a_robot_that_stands_bends_spins_and_reverses_is_well(rig):
    history = judged(sent(Robot(**RIGS[rig])))
    assert history.alarms == []
    assert {"turn_rate", "slip", "distance"} <= {*history.sensors[-1].judged_by}


@pytest.mark.parametrize("rig", ["upside down", pytest.param("on its side without tf", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    ("fault", "speed", "stream"),
    [
        ("gyro_bias", 0, IMU),
        ("gyro_bias", -1, IMU),
        ("gnss_jump", 10, FIX),
        ("wheel_slip", 10, ODOM),
        ("wheel_slip", -1, ODOM),
    ],
)
def test_a_fault_is_laid_to_its_own_sensor_within_a_second(rig, fault, speed, stream):
    (alarm,) = hit(Robot(steady(speed, seconds=4), **RIGS[rig]), fault).alarms
    assert (alarm.topic, 2.5 <= seconds(alarm.start) <= 3.5) == (stream.topic, True)


def test_a_jump_shows_through_metres_of_honest_noise_and_ends_with_the_jump_back():
    messages = sent(Robot(steady(5, seconds=7), rates=(0, 0, 5), fix_sigma=3))
    (alarm,) = judged(
        faulted([{"type": "gnss_jump", "severity": 4, "start": 4, "duration": 1.5}], messages)[0]
    ).alarms
    assert (4 <= seconds(alarm.start) <= 4.3, 5.5 <= seconds(alarm.end) <= 6.3) == (True, True)


def test_a_bias_or_a_slip_from_the_first_message_is_not_learnt():
    robot = Robot(steady(10, seconds=3))
    assert [each.topic for each in hit(robot, "gyro_bias", start=0).alarms] == [IMU.topic]
    assert hit(robot, "wheel_slip", start=0).sensors[-1].checks == ["distance"]


@pytest.mark.slow
def test_two_sensors_share_the_blame_until_a_third_tells():
    robot = Robot(steady(10), has_orientation=False)
    for fault, params, culprit in (("heading_drift", {}, ODOM), ("gyro_bias", {"axes": "z"}, IMU)):
        alone = hit(replace(robot, rates=(50, 20, 0)), fault, **params)
        assert alone.topics_in("alarm") == [IMU.topic, ODOM.topic]
        assert reasons(alone)["turn_rate"].startswith("either it or")
        assert hit(robot, fault, **params).topics_in("alarm") == [culprit.topic]


def test_a_fix_that_is_drawn_away_from_a_standing_robot_is_to_blame():
    history = hit(Robot(steady(0, seconds=8)), "gnss_pull", start=6)
    assert [(each.topic, list(each.reasons)) for each in history.alarms] == [(FIX.topic, ["distance"])]


def spliced(robot, other, stream, start):
    """From `start` on, one sensor reads what it would on the other robot."""
    kept = [each for each in sent(robot) if each.stream != stream or seconds(each.time) < start]
    taken = [each for each in sent(other) if each.stream == stream and seconds(each.time) >= start]
    return sorted(kept + taken, key=lambda each: each.time)


def with_wheels_at(speed, robot, start):
    wheels = Robot(steady(speed, seconds=robot.course[-1][0]), rates=(0, 20, 0))
    return judged(spliced(robot, wheels, ODOM, start))


SETS_OFF = (0, 0, 0), (3, 0, 0), (3.4, 0.8, 0), (4.5, 0.8, 0.02), (7, 0.8, 0), (7.3, 0.6, 0.4), (9, 0.6, 0.4)


@pytest.mark.parametrize(
    ("robot", "start"),
    [(Robot(SETS_OFF), 0), (Robot(SETS_OFF), 5), (Robot(steady(0.6, 0.4), rates=(50, 20, 0)), 2.5)],
)
def test_dead_encoders_alone_are_blamed_to_the_end(robot, start):
    history = with_wheels_at(0, robot, start)
    assert [(each.topic, each.end) for each in history.alarms] == [(ODOM.topic, None)]
    assert reasons(history)["turn_rate"].startswith("wrong against")


def test_wheels_that_read_nothing_do_not_convict_a_gyro():
    history = with_wheels_at(0, Robot(steady(0, 0.5, seconds=3), rates=(50, 20, 0)), 0)
    assert [each.reasons["turn_rate"][:12] for each in history.alarms] == ["either it or"] * 2


@pytest.mark.parametrize(("true", "read"), [(0, 0.8), (0, -0.8), (0.1, 0.9), (1, 0)])
def test_wheels_that_spin_from_rest_or_stop_dead(true, read):
    (alarm,) = with_wheels_at(read, Robot(steady(true, seconds=3.5), rates=(50, 20, 0)), 2.5).alarms
    assert (alarm.topic, list(alarm.reasons), 2.5 < seconds(alarm.start) < 3.5) == (ODOM.topic, ["slip"], True)


def test_wheels_that_stop_spinning_are_well_again():
    burst = (0, 0, 0), (2, 0, 0), (2.01, 0.8, 0), (3.5, 0.8, 0), (3.51, 0, 0), (6, 0, 0)
    robot = Robot(steady(0, seconds=6), rates=(50, 20, 0))
    history = judged(spliced(robot, replace(robot, course=burst), ODOM, 0))
    assert (list(reasons(history)), history.topics_in("alarm")) == (["slip"], [])


@pytest.mark.parametrize("lag", [0, 0.2])
def test_a_hard_start_and_stop_that_the_imu_feels_are_no_slip(lag):
    course = (0, 0, 0), (2, 0, 0), (2.1, 1, 0), (3.5, 1, 0), (3.6, 0, 0), (5, 0, 0)
    assert judged(sent(Robot(course, rates=(50, 20, 0), wheel_lag=lag))).alarms == []


def test_a_skid_steer_scrubs_more_on_the_spot_than_its_arcs_showed():
    robot = Robot(((0, 1, 0.3), (4, 1, 0.3), (4.5, 0, 0.7), (6, 0, 0.7)), rates=(50, 20, 0), scrub=1.1)
    assert judged(spliced(robot, replace(robot, scrub=1.7), ODOM, 4.4)).alarms == []


def test_a_sensor_with_an_alarm_of_its_own_is_no_witness():
    history = hit(Robot(), "nan_reading", "invalid=off@/odom", "invalid=off@/fix")
    assert [(each.topic, list(each.reasons)) for each in history.alarms] == [(IMU.topic, ["invalid"])]


def test_two_robots_are_not_compared():
    def named(space, robot):
        return [each._replace(stream=replace(each.stream, topic=space + each.topic)) for each in sent(robot)]

    for has_tf in (True, False):
        first, second = (Robot(steady(*each, seconds=2), has_tf=has_tf) for each in ((1, 0.5), (5, -0.5)))
        history = judged(sorted(named("/a", first) + named("/b", second), key=lambda each: each.time))
        assert (history.alarms, "turn_rate" in history.sensors[-1].judged_by) == ([], True)


@pytest.mark.parametrize(
    "limits", [("gyro_drift=off", "turn_rate=off@/odom"), ("gyro_drift=5x", "turn_rate=5")]
)
def test_the_limits_between_sensors_can_be_set(limits):
    assert hit(Robot(steady(1, seconds=4)), "gyro_bias", *limits).alarms == []


@pytest.mark.parametrize(
    "make",
    [
        motion.imu,
        motion.fix,
        motion.odometry,
        motion.pose,
        motion.twist,
        motion.compass,
        motion.sonar,
        motion.joints,
    ],
)
def test_every_kind_is_watched_unasked_and_nan_needs_no_baseline(make):
    (sensor,) = watch(faulted([{"type": "nan_reading"}], motion.series(make, 4))[0]).sensors
    assert sensor.checks == ["invalid"]


def test_no_fix_needs_no_baseline():
    assert reasons(watch([motion.fix(0, status=-1)])) == {"no_fix": "no fix"}


@pytest.mark.parametrize(
    ("drives_on", "has_tf", "expected"), [(False, True, []), (False, False, []), (True, True, ["frozen"])]
)
def test_a_fix_may_repeat_while_the_robot_stands(drives_on, has_tf, expected):
    messages = []
    for step in range(40):
        fix = motion.fix(step / 10, (10 + min(step, 20) * 0.1 / 111e3, 20.0, 100.0))
        x = 0.1 * (step if drives_on else min(step, 20))
        messages += [(TF, fix.time, tf_bytes(("odom", "gnss", x), stamp=fix.time))] * has_tf + [fix]
    assert list(reasons(watch(messages))) == expected


def test_odometry_is_frozen_only_if_it_claims_a_speed():
    history = hit(Robot(steady(1, seconds=3), rates=(0, 20, 0)), "stuck_frame", start=2)
    assert list(reasons(history)) == ["frozen"]


def test_a_localiser_may_fall_silent():
    poses = motion.series(motion.pose, 15)
    assert watch([*poses, motion.pose(20)]).alarms == []
