"""Fusion of one moment after another, on made-up traffic."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL
from robustness_monitor.fusion.fuser import Fuser
from robustness_monitor.fusion.names import OUR_RULE, RULE_NAMES
from robustness_monitor.fusion.readings import PinholeView, Reading
from robustness_monitor.fusion.rules import RULES
from robustness_monitor.fusion.scene import in_image

PERIOD = 10**8
CAMERA = PinholeView(
    np.array([[700, 0, 600, 0], [0, 700, 180, 0], [0, 0, 1, 0]]) @ BODY_FROM_OPTICAL.inverse().matrix, 1200, 360
)
CAR = (-0.9, 4.0, 1.7, 1.5, 0.0)


def cars(*places):
    return np.array([(*place, *CAR) for place in places]).reshape(-1, 7)


def reading(boxes, score=0.9, *, camera=None, name="car", stamp=0, **more):
    boxes = in_image(boxes, camera) if camera else boxes
    boxes = boxes[np.isfinite(boxes[:, 0])]
    return Reading(
        stamp, [name] * len(boxes), np.full(len(boxes), score), boxes, hash(boxes.tobytes()), camera, **more
    )


def fuse(*readings, rule=OUR_RULE, reliabilities=1.0):
    return Fuser("abcd"[: len(readings)], rule).fuse(0, readings, np.asarray(reliabilities))


def street(frame):
    return cars((22, 5), (29, -6), (36, 9), (43, -11), (50, 16)) - np.eye(7)[0] * 0.5 * frame


def flooded(frame):
    x = np.random.default_rng(frame).uniform(8, 40, 15)
    return np.vstack([street(frame), cars(*zip(x, x * np.linspace(-0.7, 0.7, 15), strict=True))])


def drive(sick=None, seen=street, frames=12, until=99, count=3, reliabilities=1.0):
    """Two 3D sources and a camera. The sick one sees `seen` from frame 6 on."""
    fuser, rng = Fuser("abc"[:count]), np.random.default_rng(0)
    for frame in range(frames):
        readings = []
        for source, camera in enumerate((None, None, CAMERA)[:count]):
            is_sick = source == sick and 6 <= frame < until
            boxes = seen(frame) if is_sick else street(frame % 25)
            noise = rng.normal(0, 0.02, (20, 7))[: len(boxes)] * (not is_sick)
            readings.append(reading(boxes + noise, camera=camera, stamp=frame))
        fusion = fuser.fuse(frame * PERIOD, readings, np.asarray(reliabilities))
    return fusion


FAULTS = {
    "frozen": lambda frame: street(6),
    "late": lambda frame: street(frame - 5),
    "displaced": lambda frame: street(frame) + 2 * np.eye(7)[1],
    "ghosts": flooded,
}


def test_sound_sources_are_all_trusted():
    assert drive().standings == [(1, [])] * 3


@pytest.mark.parametrize("sick", range(3))
@pytest.mark.parametrize("fault", FAULTS)
def test_any_one_sick_source_is_named_and_left_out(fault, sick):
    fusion = drive(sick, FAULTS[fault], frames=15)
    assert [standing.trust for standing in fusion.standings] == [source != sick for source in range(3)]
    assert fault in fusion.standings[sick].doubts
    assert not fusion.weights[:, sick].any()
    np.testing.assert_allclose(np.sort(fusion.boxes[:, 0]), street(14)[:, 0], atol=0.1)


def test_a_camera_that_fits_one_source_is_not_blamed_for_another():
    fuser = Fuser("abc")
    for frame in range(5):
        near, off = (reading(street(frame) + up * np.eye(7)[2]) for up in (0.1, 0.35))
        fusion = fuser.fuse(frame * PERIOD, [near, off, reading(street(frame), camera=CAMERA)])
    assert fusion.standings[2] == (1, [])


def test_a_source_that_is_well_again_is_trusted_again():
    assert drive(0, FAULTS["displaced"], frames=13, until=12).standings[0].trust == 0
    assert drive(0, FAULTS["displaced"], frames=45, until=12).standings[0] == (1, [])


def test_a_source_that_finds_nothing_loses_its_say():
    fusion = drive(1, lambda frame: cars(), frames=15)
    assert fusion.standings[1].doubts == ["blind"]
    assert fusion.weights[:, 1].max() < 0.05  # from a quarter


@pytest.mark.parametrize(("x", "y"), [(0.5, 1.8), (60, 60)], ids=["at their view's edge", "around their view"])
def test_a_source_that_sees_all_but_what_the_others_see_is_not_left_out(x, y):
    """As a LiDAR with mud on its front."""
    fuser, beside = Fuser("abc"), cars((x, y), (x, -y), (-20, 5), (-20, -5))
    for frame in range(30):
        noise = np.random.default_rng(frame).normal(0, 0.02, (3, 5, 7))
        seen = beside + noise[0, :4], street(0) + noise[1], street(0) + noise[2]
        fusion = fuser.fuse(frame * PERIOD, [reading(boxes, stamp=frame) for boxes in seen])
    assert ([standing.trust for standing in fusion.standings], len(fusion.scores)) == ([1, 1, 1], 9)


def test_of_two_sources_a_late_one_is_known_but_a_displaced_one_is_not():
    assert [each.trust for each in drive(0, FAULTS["late"], 16, count=2).standings] == [0, 1]
    assert drive(0, FAULTS["displaced"], count=2).standings == [(1, ["disputed"])] * 2


def test_a_source_that_health_calls_sick_cannot_convict_a_sound_one():
    """By agreement alone the first looks late, as it can by chance beside a source that sees nonsense."""
    sound, sick = drive(0, FAULTS["late"], 16, count=2, reliabilities=(1, 0.05)).standings
    assert (sound.trust, sick.trust) == pytest.approx((0.95, 0.1))


def test_a_still_scene_freezes_nobody():
    fuser = Fuser("ab")
    for frame in range(5):
        fusion = fuser.fuse(frame * PERIOD, [reading(street(0), stamp=frame)] * 2)
    assert fusion.standings == [(1, [])] * 2


@pytest.mark.parametrize("rule", RULE_NAMES)
@pytest.mark.parametrize("camera", [None, CAMERA])
def test_a_miss_counts_only_within_the_view_and_the_classes_of_a_source(rule, camera):
    wide = cars((40, 20), (40, -20), (50, 0))
    everything = reading(np.vstack([wide, cars((20, 0), (-20, 0), (5, 30), (30, 3))]))
    everything.classes[-1] = "cyclist"
    both, alone = fuse(everything, reading(wide, camera=camera), rule=rule), fuse(everything, rule=rule)
    score_at = dict(zip(both.boxes[:, 0].round().tolist(), both.scores, strict=True))
    assert [score_at[x] for x in (-20, 5, 30)] == pytest.approx([alone.scores[0]] * 3)
    assert score_at[20] < min(score_at[x] for x in (-20, 5, 30)) - 0.1


def test_assignment_is_optimal_where_nearest_first_is_not():
    fusion = fuse(reading(cars((20, 0), (20, 1.2))), reading(cars((20, 0.7), (20, 1.9))))
    np.testing.assert_allclose(np.sort(fusion.boxes[:, 1]), (0.35, 1.55))


@pytest.mark.parametrize(
    ("yaws", "expected"), [((3.1, -3.1), math.pi), ((0.1, math.pi + 0.3), 0.2), ((math.pi, 0.0, 0.0), 0.0)]
)
def test_headings_wrap_flip_and_go_by_the_vote(yaws, expected):
    boxes = (cars((20, 0)) + np.eye(7)[6] * yaw for yaw in yaws)
    assert math.cos(fuse(*map(reading, boxes)).boxes[0, 6] - expected) == pytest.approx(1)


def test_a_box_that_lies_crosswise_or_has_no_size_does_not_shrink_the_fused_one():
    crosswise, point = (
        np.array([[20, 0, -0.9, 1.7, 4, 1.5, math.pi / 2]]),
        np.array([[20, 0, -0.9, 0, 0, 0, 0]]),
    )
    fusion = fuse(reading(cars((20, 0)), 0.99), reading(crosswise), reading(point, name=""))
    np.testing.assert_allclose(np.abs(fusion.boxes[:, 3:6]).prod(axis=1), [4 * 1.7 * 1.5])
    assert fusion.classes == ["car"]


def test_each_source_counts_along_the_axis_that_it_is_sure_of():
    sharp_x, sharp_y = (np.diag([x, y, 1, 1])[None] for x, y in ((0.01, 1), (1, 0.01)))
    fusion = fuse(reading(cars((20, 1)), covariances=sharp_x), reading(cars((21, 0)), covariances=sharp_y))
    np.testing.assert_allclose(fusion.boxes[0, :2], (20 + 1 / 101, 1 / 101))
    np.testing.assert_allclose(fusion.covariances[0], np.diag([1 / 101, 1 / 101, 0.5, 0.5]), atol=1e-12)


def test_a_camera_pulls_a_box_across_its_line_of_sight():
    x, y = fuse(reading(cars((20, 0))), reading(cars((20, 0.15)), camera=CAMERA)).boxes[0, :2]
    assert (x, y) == pytest.approx((20, 0.055), abs=0.01)


def test_covariance_widens_as_sources_fail():
    solid, flat = reading(street(0)), reading(street(0), camera=CAMERA)
    stages = [
        fuse(solid, solid, flat),
        fuse(solid, solid, None),
        fuse(solid, solid, None, reliabilities=(1, 0.3, 1)),
        fuse(solid, None, None),
        fuse(solid, None, None, reliabilities=(0, 1, 1)),
        fuse(None, None, flat),
    ]
    assert (np.diff([stage.covariances[:, :2, :2].trace(0, 1, 2).mean() for stage in stages]) > 0).all()
    assert stages[4].scores == pytest.approx(stages[3].scores)  # there is no better source


def test_a_camera_alone_places_objects_by_their_height():
    fusion = fuse(None, reading(street(0), camera=CAMERA))
    np.testing.assert_allclose(np.sort(fusion.boxes[:, 0]), street(0)[:, 0], rtol=0.1)


def test_the_command_line_knows_every_rule():
    assert (OUR_RULE, *RULES) == RULE_NAMES


@given(st.data(), st.sampled_from(RULE_NAMES))
def test_any_readings_give_finite_boxes_and_true_covariances(data, rule):
    def any_reading(camera):
        count = data.draw(st.integers(0, 3))
        numbers = st.sampled_from([0.0, 1.0, 2.5, 20.0, 300.0, 9e6])
        boxes = data.draw(arrays(float, (count, 4 if camera else 7), elements=numbers))
        scores = data.draw(arrays(float, count, elements=st.sampled_from([0.0, 0.5, 1.0])))
        return Reading(0, ["car"] * count, scores, boxes, 0, camera) if data.draw(st.booleans()) else None

    with np.errstate(all="raise", under="ignore"):
        fusion = fuse(*map(any_reading, (None, None, CAMERA)), rule=rule)
    assert np.isfinite(fusion.boxes).all()
    assert ((fusion.scores >= 0) & (fusion.scores <= 1)).all()
    assert (fusion.covariances.diagonal(0, 1, 2) > 0).all()
    np.testing.assert_allclose(fusion.weights.sum(axis=1), 1)
