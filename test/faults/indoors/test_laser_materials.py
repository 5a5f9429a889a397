"""Glass, mirrors and dark surfaces, against a rectangular room's geometry; and weather with no intensity."""

import numpy as np
import pytest
from disguises import Disguise, Namespaced, Renamed, turned
from indoor_samples import ANGLES, faulted, indoor_drive, rebuilt, robot_at, room_ranges, scan_message, scan_of
from samples import LASER, LIDAR, SECOND, STORE, cloud_bytes, payloads, point_dtype, shared

from corruption_injector import InputError
from corruption_injector.faults.registry import all_faults
from corruption_injector.geometry.transform import IDENTITY, Transform
from corruption_injector.messages.message import Message

NAMES = [each.name for each in all_faults() if each.applies_to == ["scan"]]
RANGES, _ = room_ranges(IDENTITY)
DEGREES = np.abs(np.degrees(ANGLES))
PANE = {"x": 2, "width": 2}
AT_PANE, GLINTS = np.degrees(np.arctan(0.5)) > DEGREES, DEGREES < 2
TO_PANE = 2 / np.cos(ANGLES)


def scans(name, messages, seed=0, **params):
    sent, records = faulted([{"type": name, "params": params}], messages, seed=seed)
    assert [each.reason for each in records if each.reason] == []
    return [scan_of(each) for each in sent if each.msgtype == LASER.msgtype]


def one(name, ranges=RANGES, seed=0, **params):
    return scans(name, [scan_message(ranges, [200] * len(ranges))], seed, **params)[0]


def test_a_pane_of_glass_shows_only_head_on_and_dims_what_is_behind():
    after = one("glass", **PANE)
    assert after.ranges[GLINTS] == pytest.approx(TO_PANE[GLINTS], abs=1e-4)
    np.testing.assert_array_equal(after.ranges[~GLINTS], np.float32(RANGES[~GLINTS]))
    assert ({*after.intensities[GLINTS]}, {*after.intensities[~AT_PANE]}) == ({255}, {200})
    assert after.intensities[AT_PANE & ~GLINTS] == pytest.approx(200 * 0.923**2, rel=0.01)


def test_a_wall_of_glass_is_gone_but_for_its_glint_and_mirrors_at_a_grazing_angle():
    after, on_wall = one("glass", x=6, width=4), np.degrees(np.arctan(2 / 6)) > DEGREES
    np.testing.assert_array_equal(np.isinf(after.ranges), on_wall & ~GLINTS)
    beside = one("glass", x=3, y=0.3, yaw=90, width=2)
    grazes = (np.tan(ANGLES) > 0.3 / 4) & (np.tan(ANGLES) < 0.3 / 2) & (DEGREES < 90)
    assert (beside.intensities[grazes] < 0.6 * 200).all()
    assert beside.ranges[grazes] == pytest.approx(6 / np.cos(ANGLES[grazes]), abs=1e-3)


def test_a_mirror_shows_the_room_as_its_image_of_the_scanner_would_see_it():
    from_image, _ = room_ranges(Transform.from_yaw(np.pi, (4, 0, 0)), -ANGLES)
    after = one("mirror", **PANE)
    expected = np.where(GLINTS, TO_PANE, np.where(AT_PANE, from_image, RANGES))
    assert after.ranges == pytest.approx(expected, abs=0.03)  # the outline cuts the room's corners
    assert after.intensities[AT_PANE & ~GLINTS] == pytest.approx(200 * 0.81)


def test_a_mirrored_beam_that_meets_nothing_known_has_no_return():
    after = one("mirror", np.where(DEGREES < 60, RANGES, np.inf), **PANE)
    assert np.isinf(after.ranges[AT_PANE & ~GLINTS]).all()


@pytest.mark.parametrize("noise", [0, 0.01])
def test_a_dark_wall_is_lost_by_its_range_and_its_slant(noise):
    ranges, rays = room_ranges(Transform.from_yaw(0, (0, -1, 0)))
    cosines = np.where(np.isclose(ranges * rays[:, 1], -2), -rays[:, 1], np.nan)
    ranges = ranges + np.random.default_rng(0).normal(0, noise, len(ranges))
    after, margins = one("dark_surface", ranges, fraction=1), 0.02 * cosines / ranges**2 / (0.1 / 8**2)
    assert np.isinf(after.ranges[(margins < 0.9) | (ranges > 3.6)]).all()
    np.testing.assert_array_equal(after.ranges[margins > 1.1], np.float32(ranges[margins > 1.1]))
    assert after.intensities[margins > 1.1] == pytest.approx(200 * 0.02 / 0.3)


def test_a_dark_panel_hides_what_is_behind_it_even_when_it_is_not_seen():
    assert one("dark_surface", **PANE).ranges[AT_PANE] == pytest.approx(TO_PANE[AT_PANE], abs=1e-4)
    assert np.isinf(one("dark_surface", **PANE, remission=0.001).ranges[AT_PANE]).all()


@pytest.mark.parametrize("fraction", [0.1, 0.7])
def test_the_share_of_surfaces_is_as_asked(fraction):
    after = (one("dark_surface", seed=seed, fraction=fraction, size=0.2, remission=0) for seed in range(10))
    assert np.mean([np.isinf(each.ranges) for each in after]) == pytest.approx(fraction, abs=0.03)


def test_drawn_walls_and_a_pane_stay_put_as_the_robot_drives():
    def in_room(step, ranges):
        return robot_at(step).translation + room_ranges(robot_at(step))[1] * ranges[:, None]

    first, *_, last = (
        np.isinf(each.ranges) for each in scans("dark_surface", indoor_drive(), remission=0, fraction=0.5)
    )
    spots = [in_room(step, room_ranges(robot_at(step))[0]) for step in (0, 3)]
    nearest = np.linalg.norm(spots[1][:, None] - spots[0], axis=2).argmin(axis=1)
    assert (0.2 < last.mean() < 0.8, np.mean(first[nearest] == last) > 0.98) == (True, True)
    for step, scan in enumerate(scans("dark_surface", indoor_drive(), x=3, width=2, remission=1)):
        x, y, _ = in_room(step, scan.ranges)[scan.ranges < room_ranges(robot_at(step))[0] - 0.01].T
        assert (x, y.min(), y.max()) == (
            pytest.approx(3, abs=1e-3),
            pytest.approx(-1, abs=0.04),
            pytest.approx(1, abs=0.04),
        )


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("params", [{"fraction": 0.5}, {"x": 3, "y": 1, "yaw": 20}])
def test_it_does_the_same_in_disguise(name, params):
    def ranges(disguise=Disguise(), **rig):  # noqa: B008
        sent, records = faulted([{"type": name, "params": params}], disguise.on(indoor_drive(2, **rig)))
        assert {each.outcome for each in records} == {"applied"}
        return scan_of([each for each in sent if each.msgtype == LASER.msgtype][-1]).ranges

    others = {
        "renamed": ranges(Renamed({"/scan": "/a"}, {"laser": "b", "base_link": "c", "odom": "d"})),
        "namespaced": ranges(Namespaced()),
        "inverted": ranges(mount=turned(180, 0, 0))[::-1],
        "sideways": np.roll(ranges(mount=turned(0, 0, 90)), 180),
        "no intensities": ranges(intensity=None),
        "intensities to 4096": ranges(intensity=3000),
    }
    if "x" in params:  # which walls are drawn goes by their place in odom
        others["far away"] = ranges(start=Transform.from_yaw(2.1, (160, -120, 7)))
    plain = ranges()
    assert {key for key, each in others.items() if np.isclose(each, plain, atol=1e-3).mean() < 0.995} == set()


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("params", [{"fraction": 0.5}, {"x": 3, "frame": "odom"}])
def test_the_ledger_rebuilds_it_and_a_lost_message_changes_no_other(name, params):
    faults, clean = [{"type": name, "params": params}], indoor_drive(3)
    sent, records = faulted(faults, clean)
    assert [each.data for each in rebuilt(clean, records)] == [each.data for each in sent]
    for lost in [at for at, each in enumerate(clean) if each.stream == LASER][:2]:
        after_loss, _ = faulted(faults, clean[:lost] + clean[lost + 1 :])
        assert [each.data for each in after_loss] == [each.data for each in sent[:lost] + sent[lost + 1 :]]


def test_a_scan_that_comes_before_its_odometry_waits_for_it():
    mount, tf, scan, _ = indoor_drive(1, start=Transform.from_yaw(1, (5, 5, 0)))
    other = Message(tf.stream, tf.time, indoor_drive(1)[0].data.replace(b"laser", b"wheel"))
    early, late = (
        scans("glass", each, fraction=0.5)[0] for each in ([mount, other, scan, tf], [mount, tf, scan])
    )
    np.testing.assert_array_equal(early.ranges, late.ranges)


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("blank", [np.inf, np.nan, 0, 0.001, 30, 31])
def test_a_lost_return_reads_as_the_drivers_empty_beams_do(name, blank):
    ranges = np.where(DEGREES > 60, blank, RANGES)
    ranges[300] = -np.inf
    after = one(name, ranges, fraction=1)
    is_lost = (DEGREES > 5) & (DEGREES < 20) | (DEGREES > 60)
    np.testing.assert_array_equal(after.ranges[is_lost], np.float32(blank))
    assert after.ranges[300] == -np.inf


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("returns", [0, 1])
def test_a_scan_with_next_to_no_returns(name, returns):
    ranges = np.where(np.arange(len(ANGLES)) < returns, 1, np.inf)
    np.testing.assert_array_equal(one(name, ranges, fraction=1).ranges, ranges)
    assert one(name, ranges, **PANE).ranges[GLINTS] == pytest.approx(2, abs=0.01)


def test_a_panes_parameter_without_a_pane_is_refused():
    with pytest.raises(InputError, match="Set x too"):
        one("glass", y=1)


@pytest.mark.parametrize("name", ["fog", "rain", "snow", "strong_sunlight"])
@pytest.mark.parametrize("intensities", [(), [0] * len(ANGLES)])
def test_weather_works_on_a_scan_without_intensities(name, intensities):
    (after,) = scans(name, [scan_message(3 * RANGES, intensities)])
    assert (after.ranges != np.float32(3 * RANGES)).any()
    assert after.intensities.tolist() == list(intensities)


@pytest.mark.parametrize("name", ["fog", "rain", "snow", "strong_sunlight", "wet_ground"])
def test_weather_works_on_a_cloud_without_the_field(name):
    points = np.zeros((1, 3000), point_dtype("realsense"))[["x", "y", "z"]]
    points["x"], points["y"] = np.random.default_rng(0).uniform(-40, 40, (2, 3000))
    points["z"] = -1.7
    (out,), (record,) = faulted([{"type": name, "severity": 5}], [Message(LIDAR, SECOND, cloud_bytes(points))])
    assert (record.outcome, out.data != cloud_bytes(points)) == ("applied", True)


def test_fog_loses_the_share_that_it_dims_under_the_floor():
    clean = [scan_message(np.full(len(ANGLES), 15), stamp=step * SECOND) for step in range(1, 9)]
    lost = np.mean([np.isinf(each.ranges) for each in scans("fog", clean, alpha=0.06)])
    floor = 0.9 * (15 / 120) ** 2
    reflectances = floor + np.random.default_rng(0).exponential(0.3, 100_000)
    assert lost == pytest.approx(np.mean(reflectances * np.exp(-2 * 0.06 * 15) < floor), abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mirror", "fog"])
def test_a_real_scanner_without_intensities_keeps_its_own_code_for_no_return(cli, tmp_path, name):
    bag = shared("data/bags/ros1/tilt_laser.bag")
    cli("corrupt", bag, tmp_path / "out", f"--fault={name}:5").ok()
    before, after = (
        np.array([STORE.deserialize_cdr(data, LASER.msgtype).ranges for data in payloads(each, "/scan")])
        for each in (bag, tmp_path / "out")
    )
    is_empty, was_empty = after == np.float32(0.001), before == np.float32(0.001)
    assert (np.isfinite(after).all(), is_empty[was_empty].all()) == (True, True)
    assert is_empty[~was_empty].mean() > 0.01
