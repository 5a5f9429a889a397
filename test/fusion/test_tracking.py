"""The tracker, on made-up streets whose truth is known."""

import math
from dataclasses import replace

import numpy as np
import pytest
from samples import SECOND
from warm_up import check_in_a_fresh_process, compiled

from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL
from corruption_injector.geometry.transform import Transform
from robustness_monitor.fusion.readings import PinholeView, Reading
from robustness_monitor.fusion.scene import in_image
from robustness_monitor.fusion.tracking.scans import SourceScan
from robustness_monitor.fusion.tracking.tracker import Tracker, precompile
from robustness_monitor.fusion.weights import report_of

PERIOD = SECOND // 10
CAMERA = PinholeView(
    np.array([[720, 0, 620, 0], [0, 720, 187, 0], [0, 0, 1, 0]]) @ BODY_FROM_OPTICAL.inverse().matrix, 1242, 375
)
PLACES = np.array([(34, -5), (41, 6), (47, -9), (55, 10), (20, 0), (62, 3), (26, -8)], float)
# Only the crossing car tells a camera's delay from a shift.
VELOCITIES = np.array([(0, 0)] * 4 + [(9, 0), (-7, 0), (0, 6)], float)


def pose(seconds):
    return Transform.from_yaw(0.03 * seconds, (8 * seconds, 0, 0))


def cars(seconds):
    """In the vehicle's axes."""
    centres = np.column_stack([PLACES + seconds * VELOCITIES, np.full(len(PLACES), -0.9)])
    shapes = np.tile((4, 1.7, 1.5, -0.03 * seconds), (len(PLACES), 1))
    return np.hstack([pose(seconds).inverse().apply(centres), shapes])


def scan(source, frame, *, delay=0.0, turn=0.0, shift=(0, 0, 0), is_camera=False, has_tf=True):
    boxes = cars(frame / 10 - delay)
    boxes[:, :3] = Transform.from_yaw(math.radians(turn), shift).apply(boxes[:, :3])
    boxes[:, :2] += np.random.default_rng([source, frame]).normal(0, 0.04, (len(boxes), 2))
    boxes[:, 6] += math.radians(turn)
    boxes = np.nan_to_num(in_image(boxes, CAMERA)) if is_camera else boxes
    scores, camera = np.full(len(boxes), 0.95), CAMERA if is_camera else None
    reading = Reading(frame * PERIOD, ["car"] * len(boxes), scores, boxes, hash(boxes.tobytes()), camera)
    return SourceScan(source, reading, pose(frame / 10) if has_tf else None)


def fused(scans_of, frames=20, count=3):
    tracker, outputs = Tracker(count), []
    for frame in range(frames):
        for each in scans_of(frame):
            tracker.add(each)
        outputs.append(tracker.fuse(frame * PERIOD, pose(frame / 10) if each.pose else None))
    return outputs


def nearest(fusion, frame):
    """For each car, its row and how far off that is."""
    gaps = np.linalg.norm(cars(frame / 10)[:, None, :3] - fusion.boxes[:, :3], axis=2)
    return gaps.argmin(axis=1), gaps.min(axis=1)


def said(fusion):
    report = report_of(fusion, 0, "tracking", "abc"[: len(fusion.standings)], {})
    return [each.error and each.error.text for each in report.sources]


def test_ids_last_and_velocities_are_over_the_ground():
    outputs = fused(lambda frame: [scan(0, frame), scan(1, frame)], count=2)
    ids = {tuple(np.array(each.tracking.ids)[nearest(each, frame)[0]]) for frame, each in enumerate(outputs)}
    assert [sorted(each) for each in ids] == [list(range(1, 8))]
    last = outputs[-1]
    in_world = last.tracking.velocities[nearest(last, 19)[0]] @ pose(1.9).rotation.T
    assert last.tracking.is_world_fixed
    assert in_world[:, :2] == pytest.approx(VELOCITIES, abs=0.5)
    assert said(last) == ["", ""]


@pytest.mark.slow
def test_without_tf_velocities_are_relative_to_the_vehicle():
    last = fused(lambda frame: [scan(0, frame, has_tf=False)], count=1)[-1]
    assert not last.tracking.is_world_fixed
    relative = (cars(1.9) - cars(1.8))[:, :2] * 10
    assert last.tracking.velocities[nearest(last, 19)[0], :2] == pytest.approx(relative, abs=0.8)
    assert said(last) == [None]


@pytest.mark.parametrize("seed", range(5))
def test_any_order_of_arrival_within_the_window_ends_in_the_same_state(seed):
    rng = np.random.default_rng(seed)
    kinds = [{}, {"turn": 2.0}, {"delay": 0.2, "is_camera": True}]
    scans = [scan(source, frame, **kinds[source]) for frame in range(14) for source in range(3)]
    scans = [
        replace(each, reading=replace(each.reading, stamp=each.reading.stamp + each.source * seed * 10**6))
        for each in scans
        if rng.random() > 0.15
    ]

    def ending(latencies):
        tracker = Tracker(3)
        arrivals = [each.reading.stamp + latency for each, latency in zip(scans, latencies, strict=True)]
        for index in np.argsort(arrivals, kind="stable"):
            assert tracker.add(scans[index])
            tracker.fuse(int(arrivals[index]))
        state = tracker.state_at(23 * PERIOD)
        assert len(state.tracks) >= len(PLACES)
        return [each.tobytes() for each in (state.tracks, state.votes, state.alignment.errors, state.trusts)]

    assert ending(rng.integers(0, 9 * PERIOD, len(scans))) == ending([0] * len(scans))


def test_a_scan_from_before_the_window_is_refused():
    tracker = Tracker(2)
    for frame in range(15):
        tracker.add(scan(0, frame))
        tracker.fuse(frame * PERIOD)
    assert (tracker.add(scan(1, 2)), tracker.add(scan(1, 5))) == (False, True)


def test_a_future_scan_changes_nothing():
    plain = fused(lambda frame: [scan(0, frame)], 6, count=2)[-1]
    ahead = fused(lambda frame: [scan(1, frame + 6), scan(0, frame)], 6, count=2)[-1]
    assert (ahead.boxes.tolist(), ahead.scores.tolist()) == (plain.boxes.tolist(), plain.scores.tolist())


def test_a_replay_renames_no_track():
    outputs = fused(lambda frame: [*[scan(0, max(frame - 3, 0))] * (frame >= 3), scan(1, frame)], 10, count=2)
    assert {tuple(sorted(each.tracking.ids)) for each in outputs} == {tuple(range(1, 8))}


@pytest.mark.parametrize("start", [0, 10])
@pytest.mark.parametrize(
    ("sick", "fault", "text"),
    [
        (0, {"delay": 0.3}, "300 ms late"),
        (0, {"turn": -2}, "2° right"),
        (1, {"shift": (0, 0.9, 0)}, "0.9 m left"),
        (1, {"shift": (0, 0, 0.6)}, "0.6 m up"),
        (2, {"delay": 0.1, "turn": 1.5}, "100 ms late, 1.5° left"),
    ],
)
def test_a_sources_error_is_named_and_corrected(sick, fault, text, start):
    def scans(frame):
        faults = {sick: fault} if frame >= start else {}
        return [scan(source, frame, is_camera=source == 2, **faults.get(source, {})) for source in range(3)]

    last = fused(scans)[-1]
    assert said(last) == [text * (source == sick) for source in range(3)]
    assert all(each.trust > 0.3 for each in last.standings)
    assert (last.scores > 0.5).sum() == len(PLACES)
    assert nearest(last, 19)[1].max() < 0.2


@pytest.mark.parametrize("sick", [0, 1])
def test_of_two_sources_the_one_that_jumps_is_blamed_until_it_jumps_back(sick):
    outputs = fused(
        lambda frame: [scan(each, frame, turn=2 * (each == sick and 8 <= frame < 15)) for each in (0, 1)],
        count=2,
    )
    assert [said(each)[sick] for each in outputs] == [""] * 8 + ["2° left"] * 7 + [""] * 5
    assert max(nearest(each, frame)[1].max() for frame, each in enumerate(outputs)) < 0.25


def test_of_two_sources_that_never_agreed_the_unhealthy_one_is_blamed():
    outputs = fused(lambda frame: [replace(scan(0, frame, turn=2), reliability=0.2), scan(1, frame)], count=2)
    assert said(outputs[-1]) == ["2° left", ""]


@pytest.mark.parametrize(
    ("sick", "count", "since", "has_camera", "disputed"),
    [
        (0, 2, 0, False, [0, 1]),
        (1, 2, 0, False, [0, 1]),
        (0, 2, 0, True, [0, 1]),
        (0, 2, 8, False, []),
        (0, 3, 0, False, []),
        (0, 2, 99, False, []),
    ],
)
def test_a_blame_that_is_only_a_guess_is_disputed(sick, count, since, has_camera, disputed):
    def scans(frame):
        turns = [4 * (each == sick and frame >= since) for each in range(count)]
        return [
            scan(each, frame, turn=turns[each], is_camera=has_camera and each == 1) for each in range(count)
        ]

    standings = fused(scans, 30, count)[-1].standings
    assert [source for source, each in enumerate(standings) if "disputed" in each.doubts] == disputed


def test_among_parked_cars_a_delay_is_not_told_from_a_shift():
    def parked(source, frame):
        whole = scan(source, frame, has_tf=False)
        boxes = cars(0)[:4] - np.eye(7)[0] * (0.6 * frame - 1.2 * source)
        return replace(
            whole, reading=replace(whole.reading, classes=["car"] * 4, scores=np.full(4, 0.9), boxes=boxes)
        )

    last = fused(lambda frame: [parked(0, frame), parked(1, frame)], count=2)[-1]
    assert not last.tracking.errors[1].is_clear
    assert said(last)[1] in ("200 ms late (or a shift)", "1.2 m ahead (or a delay)")


def test_a_frozen_source_is_left_out():
    def frozen(frame):
        return replace(scan(0, frame), reading=replace(scan(0, min(frame, 8)).reading, stamp=frame * PERIOD))

    last = fused(lambda frame: [frozen(frame), scan(1, frame)], count=2)[-1]
    assert last.standings[0][:2] == (0, ["frozen"])
    assert (last.scores > 0.5).sum() == len(PLACES)


def test_a_freeze_leaves_no_error_behind():
    def frozen(frame):
        return replace(scan(0, frame), reading=replace(scan(0, 0).reading, stamp=frame * PERIOD))

    last = fused(lambda frame: [frozen(frame), scan(1, frame), scan(2, frame, is_camera=True)], 30)[-1]
    assert said(last) == [None, "", ""]
    assert [each.trust for each in last.standings] == [0, 1, 1]


def test_a_source_that_goes_leaves_the_scores_about_as_they_were():
    outputs = fused(
        lambda frame: [scan(source, frame, is_camera=source == 2) for source in range(3 if frame < 10 else 1)],
        30,
    )
    assert outputs[-1].scores == pytest.approx(outputs[9].scores, abs=0.1)
    assert [each.trust for each in outputs[-1].standings] == [1, 0, 0]


def test_a_camera_alone_places_objects_roughly_and_says_so():
    last = fused(lambda frame: [scan(0, frame, is_camera=True)], 5, count=1)[-1]
    rows, gaps = nearest(last, 4)
    assert gaps.max() < 5
    assert last.covariances[rows, 0, 0].min() > 4


def rescored(whole, score):
    return replace(whole, reading=replace(whole.reading, scores=np.full(len(PLACES), score)))


def test_scores_stay_up_while_the_surer_source_is_away():
    def scans(frame):
        return [*[rescored(scan(0, frame), 0.995)] * (frame < 12), rescored(scan(1, frame), 0.8)]

    together, alone = (fused(scans, 26, count=2)[frame].scores for frame in (11, 25))
    never_levelled = fused(lambda frame: scans(frame)[-1:], 26, count=2)[-1].scores
    assert alone.min() > together.max() - 0.03 > never_levelled.max()


@pytest.mark.parametrize(
    ("sick", "fault", "start", "text"),
    [
        (0, {"delay": 0.3}, 0, "300 ms late"),
        (0, {"turn": 2}, 10, "2° left"),
        (1, {"turn": 2}, 10, "2° left"),
        (1, {"turn": 2}, 0, "2° left"),
    ],
)
def test_of_a_lidar_and_a_camera_either_can_be_the_sick_one(sick, fault, start, text):
    def scans(frame):
        faults = {sick: fault} if frame >= start else {}
        return [scan(source, frame, is_camera=source == 1, **faults.get(source, {})) for source in range(2)]

    last = fused(scans, 24, count=2)[-1]
    assert said(last) == [text * (source == sick) for source in range(2)]
    assert nearest(last, 23)[1].max() < 0.4


def test_a_noisy_source_is_named_and_hardly_moves_the_tracks():
    def noisy(frame):
        whole = scan(0, frame)
        jolts = np.pad(np.random.default_rng(frame).normal(0, 0.5, (len(PLACES), 2)), ((0, 0), (0, 5)))
        return replace(whole, reading=replace(whole.reading, boxes=whole.reading.boxes + jolts))

    last = fused(lambda frame: [noisy(frame) if frame > 7 else scan(0, frame), scan(1, frame)], count=2)[-1]
    assert ["noisy" in each.doubts for each in last.standings] == [True, False]
    assert nearest(last, 19)[1].max() < 0.15


def test_a_lasting_disagreement_on_one_parked_car_is_no_mount_error():
    def standing(source, frame):
        boxes = np.array([[20, 3 + 0.17 * source, 0, 4, 1.7, 1.5, 0]]) + 1e-4 * frame
        return SourceScan(source, Reading(frame * PERIOD, ["car"], np.array([0.99]), boxes, frame))

    outputs = fused(lambda frame: [standing(0, frame), standing(1, frame)], 60, count=2)
    assert {tuple(said(each)) for each in outputs} == {("", "")}


def test_a_camera_corrects_the_one_height_that_is_wrong():
    def scans(frame):
        whole = scan(0, frame)
        boxes = whole.reading.boxes + np.outer(np.eye(len(PLACES))[4], np.eye(7)[5]) * 0.2
        return [replace(whole, reading=replace(whole.reading, boxes=boxes)), scan(1, frame, is_camera=True)]

    last = fused(scans, count=2)[-1]
    heights = last.boxes[nearest(last, 19)[0], 5]
    assert heights[4] < 1.63
    assert np.delete(heights, 4) == pytest.approx(1.5, abs=0.05)


@pytest.mark.parametrize("sick", [0, 1])
def test_two_cameras_that_agree_outvote_a_turned_lidar_and_one_that_differs_does_not(sick):
    last = fused(
        lambda frame: [scan(each, frame, is_camera=each > 0, turn=2 * (each == sick)) for each in range(3)]
    )[-1]
    assert said(last)[:2] == ["2° left" * (source == sick) for source in range(2)]
    assert not said(last)[2]
    assert nearest(last, 19)[1].max() < 0.4


def test_beside_a_3d_source_that_sends_empty_lists_the_camera_places_objects():
    def scans(frame):
        empty = Reading(frame * PERIOD, [], np.zeros(0), np.zeros((0, 7)), 0)
        return SourceScan(0, empty, pose(frame / 10)), scan(1, frame, is_camera=True)

    last = fused(scans, frames=25, count=2)[-1]
    assert np.count_nonzero(nearest(last, 24)[1] < 4) >= 4
    assert [each.doubts for each in last.standings] == [["blind"], []]


@pytest.mark.parametrize("turn", [20, 90, 180])
def test_a_turn_beyond_the_grid_gets_no_figure_and_spoils_no_sound_track(turn):
    outputs = fused(lambda frame: (scan(0, frame, turn=turn), scan(1, frame)), count=2)
    assert said(outputs[-1]) == [None, None]
    assert nearest(outputs[-1], 19)[1].max() < 0.3


def test_a_source_too_coarse_to_see_an_error_does_not_hide_it():
    def coarse(frame):
        own = scan(1, frame)
        covariances = np.tile(np.eye(4) * 9, (len(PLACES), 1, 1))
        return replace(own, reading=replace(own.reading, covariances=covariances))

    last = fused(lambda frame: [scan(0, frame), coarse(frame), scan(2, frame, turn=0.75)], 30)[-1]
    assert [round(math.degrees(each.turn), 2) for each in last.tracking.errors] == [0, 0, 0.75]


@pytest.mark.parametrize("sick", [0, 1])
def test_an_error_that_comes_back_unseen_is_put_down_to_the_same_source(sick):
    def scans(frame):
        # It returns while both are away, so that no jump shows. The sound one is a little less healthy.
        shift = (0.8 * (10 <= frame < 20 or frame >= 30), 0, 0)
        both = [
            scan(sick, frame, shift=shift),
            replace(scan(1 - sick, frame), reliability=0.5 if frame > 30 else 1),
        ]
        return [] if 30 <= frame < 50 else both

    tracker = Tracker(2)
    for frame in range(56):
        for each in scans(frame):
            tracker.add(each)
        last = tracker.fuse(frame * PERIOD, pose(frame / 10))
    assert nearest(last, 55)[1].max() < 0.3


def test_a_late_source_is_no_measure_of_the_others_scores():
    def levelled(delay):
        tracker = Tracker(2)
        for frame in range(30):
            tracker.add(rescored(scan(1, frame), 0.8))
            if frame >= 10:
                tracker.add(rescored(scan(0, frame, delay=delay), 0.995))
        return tracker.state_at(29 * PERIOD).records.levels.raised(1, np.array([0.8]))

    assert levelled(0) > 0.98
    assert levelled(0.3) == pytest.approx(0.8, abs=0.01)


def test_a_delay_and_a_turn_together_are_told_apart():
    outputs = fused(
        lambda frame: (scan(0, frame), scan(1, frame), scan(2, frame, delay=0.2, turn=3)), frames=30
    )
    assert said(outputs[-1]) == ["", "", "200 ms late, 3° left"]


@pytest.mark.parametrize("has_tf", [False, True])
def test_without_tf_a_late_source_has_no_say_where_a_prompt_one_sees(has_tf):
    def scans(frame):
        return scan(0, frame, has_tf=has_tf), scan(1, frame, delay=0.3, has_tf=has_tf)

    last = fused(scans, frames=40, count=2)[-1]
    rows, gaps = nearest(last, 39)
    assert said(last) == ["", "300 ms late"]
    assert gaps.max() < 0.3
    assert (last.weights[rows, 1].max() > 0.1) == has_tf


@pytest.mark.slow
def test_no_frame_needs_compiling_after_the_warm_up():
    check_in_a_fresh_process("test/fusion", "test_tracking")


def check_warm_up():
    precompile()
    ready = compiled("robustness_monitor")
    fused(lambda frame: (scan(0, frame), scan(1, frame, delay=0.3), scan(2, frame, turn=2, is_camera=True)))
    fused(lambda frame: (scan(0, frame, has_tf=False), scan(1, frame, delay=0.3, has_tf=False)), count=2)
    fused(lambda frame: (scan(0, frame, is_camera=True),), count=1)
    assert (now := compiled("robustness_monitor")) == ready, now - ready
