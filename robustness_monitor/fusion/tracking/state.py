"""All that the tracker knows at one time, and the step from there to the next scans."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import linear_sum_assignment

from corruption_injector.durations import SECOND
from corruption_injector.geometry.transform import IDENTITY, Floats, Transform

from ...scoring.overlap import image_ious
from ..fuser import WORTH_SAYING
from ..monocular import lifted
from ..readings import MAX_OBJECTS, Indices, PinholeView
from ..scene import ANY_CLASS, Mask, in_image
from . import kalman
from .alignment import DOUBT, ILLNESS, SourceAlignment
from .existence import CAMERA_MEMORY, SCORE, VOTE_COLUMNS, VOTE_MEMORY, cast_votes, existence
from .kalman import SURE_TRACK, TRACK, Tracks
from .landmarks import AHEAD, DELAY, SURE, TURN, is_whole
from .outlines import bearings, stretch
from .record import SourceRecords
from .registration import LONGEST_DELAY
from .scans import SourceScan

# Process noise, as `kalman.predict` takes it. Without tf, it covers the vehicle's own turning and pitching.
DRIFTS_IN_WORLD = np.array([1.0, 0.02, 2e-5, 0.01, 0.01])
DRIFTS_ON_VEHICLE = np.array([10.0, 0.04, 1.2e-4, 0.015, 0.015])
SPEED_SIGMA = 7.0  # m/s, of a new track
LONGEST_UNSEEN, LONGEST_MISSED, LEAST_SCORE = 1.5, 0.55, 0.01
MAX_TRACKS = 2 * MAX_OBJECTS
LEAST_IOU, FULL_IOU = 0.3, 0.8  # a camera's box counts in full from the second
# A corrected source's variances are multiplied by this. If its error is in doubt, by the square of it.
CORRECTED = 4.0
# A camera that is late, or was a moment ago, hardly moves a track: its delay is known too roughly.
MISTIMED, MISTIMED_LASTS = 30.0, 1.0
# Seconds behind the promptest 3D source, at which one has half a say. Without tf, old boxes are hard to place.
HALF_SAY_IN_WORLD, HALF_SAY_ON_VEHICLE = 0.25, 0.1
OUTDATED = 0.06  # seconds
LEAST_TRUST, LEAST_CREDIT = 0.1, 0.15
BLIND_RECALL, DISPUTED_RECALL = WORTH_SAYING / 2, 0.7
LIFT_AFTER = 1.0  # seconds without a 3D box, after which cameras place objects themselves


class TrackerState:
    """The tracks and the knowledge of each source. It follows from the scans alone, taken in order of stamp."""

    def __init__(self, count: int) -> None:
        self.time = -np.inf  # in seconds
        self.tracks: Tracks = np.zeros(0, TRACK)
        self.votes = np.zeros((0, count, VOTE_COLUMNS))
        self.records, self.alignment = SourceRecords(count), SourceAlignment(count)
        self.poses: list[tuple[float, Transform]] = []  # the vehicle's recent ones
        self.trusts: Floats = np.zeros(count)

    def predicted(self, time: float, pose: Transform | None) -> "TrackerState":
        """A copy at a later time. Over a gap in tf, the vehicle is taken to go on as it did."""
        state = object.__new__(TrackerState)
        state.time, state.tracks, state.trusts = time, self.tracks.copy(), self.trusts.copy()
        state.records, state.alignment = self.records.copy(), self.alignment.copy()
        seconds, motion = min(time - self.time, 2 * LONGEST_UNSEEN), IDENTITY
        state.poses = [each for each in self.poses if time - 2 * LONGEST_DELAY < each[0] < time]
        if self.poses and (pose or state.poses):
            motion = (pose or self._pose_at(time)).inverse() @ self._pose_at(self.time)
        if pose:
            state.poses.append((time, pose))
        drifts = DRIFTS_IN_WORLD if state.poses else DRIFTS_ON_VEHICLE
        kalman.predict(state.tracks, seconds, np.column_stack([motion.rotation, motion.translation]), drifts)
        memories = np.where(self.records.is_camera, CAMERA_MEMORY, VOTE_MEMORY)
        state.votes = self.votes * np.exp(-seconds / memories)[:, None]
        if state.tracks["unseen"].max(initial=0) > LONGEST_UNSEEN:
            state._keep(state.tracks["unseen"] <= LONGEST_UNSEEN)
        return state

    def stepped(self, time: float, scans: Sequence[SourceScan]) -> "TrackerState":
        """The state after scans of one stamp."""
        state = self.predicted(time, next((each.pose for each in scans if each.pose), None))
        records, alignment = state.records, state.alignment
        for scan in scans:
            records.hear(scan, time, state.tracks)
            if records.is_frozen[scan.source]:
                alignment.forget(scan.source)
        scans = [each for each in scans if not records.is_frozen[each.source]]
        credits = records.credits
        alignment.update(
            time, scans, state.tracks, ILLNESS * (1 - records.reliabilities) + DOUBT * (1 - credits)
        )
        records.is_late = alignment.errors[:, DELAY] > OUTDATED

        is_solid = state._solid_sources()
        placed = {each.source: state._placed(each) for each in scans if not each.reading.camera}
        for source, (boxes, noises, age) in placed.items():
            records.note_misfits(source, *kalman.misfits(state.tracks, boxes, noises, age))
        trusts = state._trusts(is_solid)
        state.trusts = trusts * np.where(records.is_camera, credits, np.maximum(credits, LEAST_CREDIT))
        for scan in sorted(
            scans, key=lambda each: (records.is_camera[each.source], -state.trusts[each.source])
        ):
            if not (camera := scan.reading.camera):
                state._take_boxes(scan, *placed[scan.source])
            elif not is_solid.any():
                records.is_camera[scan.source], state.trusts[scan.source] = False, trusts[scan.source]
                solid = replace(scan, reading=lifted(scan.reading, camera))
                state._take_boxes(solid, *state._placed(solid))
            else:
                state._take_image(scan, camera)
        for scan in scans:
            records.confirm(scan.source, state.tracks, state.votes)
        records.levels.compare(state.votes, records.is_camera | records.is_late)
        state._score()
        records.is_camera[[each.source for each in scans if each.reading.camera]] = True
        return state

    def is_blind(self, source: int) -> bool:
        """Whether it misses the sure tracks in its view, or sends empty lists where its view is not known."""
        records = self.records
        if records.recalls[source] < BLIND_RECALL:
            return True
        if records.empty_since[source] > self.time - LIFT_AFTER or not (self.tracks["score"] > SURE).any():
            return False
        return not (records.has_ever_found(source) and self._solid_sources().any())

    def is_disputed(self, source: int) -> bool:
        """Whether it misses many tracks beside another 3D source, and no error on the grid explains that."""
        is_solid = self._solid_sources()
        is_one_of_several = is_solid[source] and np.count_nonzero(is_solid) > 1
        is_missing_many = self.records.recalls[source] < DISPUTED_RECALL
        return bool(is_one_of_several and is_missing_many and not self.alignment.has_measured(source))

    def _solid_sources(self) -> Mask:
        """The 3D sources that have lately placed something."""
        records, since = self.records, self.time - LIFT_AFTER
        return ~records.is_camera & ~records.is_frozen & (records.heard > since) & (records.empty_since > since)

    def _trusts(self, is_solid: Mask) -> Floats:
        """By health, delay and scatter."""
        records, delays = self.records, self.alignment.errors[:, DELAY]
        if is_solid.any():
            delays = delays - max(delays[is_solid].min(), 0) * ~records.is_camera
        halves = np.where(records.is_camera | bool(self.poses), HALF_SAY_IN_WORLD, HALF_SAY_ON_VEHICLE)
        trusts = np.maximum(records.reliabilities, LEAST_TRUST) / (1 + (delays / halves) ** 2)
        for source in np.flatnonzero(is_solid).tolist():
            trusts[source] /= records.scatter(source, self.time) ** 0.5
        return np.asarray(trusts * ~records.is_frozen)

    def _placed(self, scan: SourceScan) -> tuple[Floats, Floats, float]:
        """A 3D source's corrected boxes, their noises and their age."""
        boxes = np.array(scan.reading.boxes, float)
        age, fix = self._correction(scan.source, scan.reading.origin)
        if fix is not IDENTITY:
            boxes[:, :3] = fix.apply(boxes[:, :3])
            boxes[:, 6] += np.arctan2(fix.rotation[1, 0], fix.rotation[0, 0])
        return boxes, scan.noises, age

    def _take_boxes(self, scan: SourceScan, boxes: Floats, noises: Floats, age: float) -> None:
        source, scores = scan.source, self.records.levels.raised(scan.source, scan.reading.scores)
        noises = self._widened(source, noises) * self.records.scatter(source, self.time) ** 0.5
        classes, in_view = scan.classes, self.records.covers(scan, self.tracks)
        for rival in self._prompter_than(source):
            is_own = ~self.records.sees(rival, boxes, classes)
            boxes, noises, classes, scores = boxes[is_own], noises[is_own], classes[is_own], scores[is_own]
            in_view &= ~self.records.sees(rival, self.tracks["box"], self.tracks["kind"])
        rows, found = _assigned(kalman.pair_gains(self.tracks, boxes, noises, classes, scores, age))
        weight = self.records.weigh_misses(source, self.tracks, self.votes, in_view, rows)
        misses = np.zeros(len(in_view) + len(boxes) - len(found))
        misses[: len(in_view)] = np.where(in_view, weight, -1)
        if len(found) < len(boxes):
            is_new = np.ones(len(boxes), bool)
            is_new[found] = False
            rows = np.concatenate([rows, np.arange(len(in_view), len(misses))])
            found = np.concatenate([found, np.flatnonzero(is_new)])
            self._begin(scan, boxes[is_new], classes[is_new], age)
        is_used = np.ones(len(rows), bool)
        if age:  # an old box is used only where it is the best to be had
            best, own = self.tracks["noise"][rows], noises[found]
            is_used = (own[:, 0] + own[:, 2] < best[:, 0] + best[:, 2]) | (self.tracks["unseen"][rows] > 0)
        kalman.correct(self.tracks, rows[is_used], boxes[found[is_used]], noises[found[is_used]], age, True)
        self._name(rows, classes[found])
        cast_votes(self.votes, source, rows, scores[found], misses, self.trusts[source])

    def _prompter_than(self, source: int) -> list[int]:
        """The sound 3D sources in whose view a late one has no say. Without tf, its boxes only blur theirs."""
        delays, records = self.alignment.errors[:, DELAY], self.records
        if self.poses or not delays.any():
            return []
        is_sound = self._solid_sources() & (records.recalls > DISPUTED_RECALL) & (records.credits > SURE)
        return np.flatnonzero(is_sound & (delays < delays[source] - OUTDATED)).tolist()

    def _take_image(self, scan: SourceScan, camera: PinholeView) -> None:
        source, reading = scan.source, scan.reading
        age, fix = self._correction(source, reading.origin)
        boxes = self.tracks["box"].copy()
        if fix is not IDENTITY:
            boxes[:, :2] -= age * self.tracks["velocity"]
            camera = camera._replace(projection=camera.projection @ fix.inverse().matrix)
        outlines = in_image(boxes, camera)
        in_view = self.records.covers(scan, self.tracks) & ~np.isnan(outlines[:, 0])
        kinds = self.tracks["kind"][:, None]
        is_alike = (kinds == scan.classes) | (kinds == ANY_CLASS) | (scan.classes == ANY_CLASS)
        ious = image_ious(np.nan_to_num(outlines), reading.boxes) * is_alike
        beliefs = 0.3 + self.tracks["score"] + self.votes[:, :, SCORE].sum(axis=1)
        rows, found = _assigned(ious**2 * (ious >= LEAST_IOU) * beliefs[:, None] * (1 + reading.scores))
        misses = self.records.weigh_misses(source, self.tracks, self.votes, in_view, rows) * in_view
        scores = reading.scores[found] * np.minimum(ious[rows, found] / FULL_IOU, 1)
        cast_votes(self.votes, source, rows, scores, misses, self.trusts[source])
        self._name(rows, scan.classes[found])
        if self.trusts[source] < LEAST_TRUST:
            return
        seen = reading.boxes[found]
        if fix is IDENTITY:
            self.tracks["outline"][rows] = seen
        is_usable = is_whole(seen, camera) & is_whole(outlines[rows], camera)
        rows = rows[is_usable]
        self._fit_to_image(source, rows, boxes[rows], seen[is_usable] - outlines[rows], camera, age)

    def _fit_to_image(
        self, source: int, rows: Indices, boxes: Floats, errors: Floats, camera: PinholeView, age: float
    ) -> None:
        records, (shifts, noises) = self.records, bearings(boxes, errors, camera)
        is_sure = (self.tracks["score"][rows] > SURE_TRACK) & (self.tracks["unseen"][rows] == 0)
        records.note_bearings(source, shifts[is_sure], noises[is_sure, 3])
        scatter = records.scatter(source, self.time)
        if self.time - self.alignment.mistimed[source] < MISTIMED_LASTS:
            scatter *= MISTIMED
        boxes[:, :3] += shifts
        kalman.correct(self.tracks, rows, boxes, self._widened(source, noises) * scatter, age, False)
        stretch(self.tracks, rows, errors, camera, records.habits[source], self.trusts[source] / scatter)

    def _correction(self, source: int, origin: Floats) -> tuple[float, Transform]:
        """How old a source's boxes are, and the transform from where it sees things to the present axes."""
        error = self.alignment.errors[source]
        if not error.any():
            return 0.0, IDENTITY
        cos, sin = np.cos(error[TURN]), np.sin(error[TURN])
        back = np.array([[cos, sin, 0], [-sin, cos, 0], [0, 0, 1]])
        fix = Transform(back, origin - back @ (origin + error[AHEAD:]))
        if error[DELAY] and self.poses:
            fix = self._pose_at(self.time).inverse() @ self._pose_at(self.time - error[DELAY]) @ fix
        return float(error[DELAY]), fix

    def _widened(self, source: int, noises: Floats) -> Floats:
        """By distrust, by the error of a correction, and by what an object may have done during a delay."""
        error = self.alignment.errors[source]
        noises = noises / max(self.trusts[source], LEAST_TRUST)
        if error.any():
            drifts, age = DRIFTS_IN_WORLD if self.poses else DRIFTS_ON_VEHICLE, abs(error[DELAY])
            moved = drifts[0] * age**3 / 3
            noises = noises * (CORRECTED if self.alignment.are_clear[source] else CORRECTED**2)
            noises += (moved, 0, moved, 10 * drifts[1] * age, 10 * drifts[4] * age)
        return noises

    def _begin(self, scan: SourceScan, boxes: Floats, classes: Indices, age: float) -> None:
        """Without tf, a new object most likely moves as the others do."""
        velocity = np.zeros(2)
        if not self.poses and (is_known := (self.tracks["score"] > SURE) & (self.tracks["hits"] > 3)).any():
            velocity = self.tracks["velocity"][is_known].mean(axis=0)
        key = (round(self.time * SECOND) // 10**5 * len(self.trusts) + scan.source) * MAX_OBJECTS
        boxes[:, :2] += age * velocity
        count = len(self.tracks)
        tracks = np.empty(count + len(boxes), TRACK)
        tracks[:count], tracks[count:] = self.tracks, kalman.begun(boxes, classes, key, velocity, SPEED_SIGMA)
        self.tracks = tracks
        self.votes = np.concatenate([self.votes, np.zeros((len(boxes), *self.votes.shape[1:]))])

    def _name(self, rows: Indices, classes: Indices) -> None:
        kinds = self.tracks["kind"]
        kinds[rows] = np.where(kinds[rows] == ANY_CLASS, classes, kinds[rows])

    def _score(self) -> None:
        tracks, records = self.tracks, self.records
        scores = tracks["score"] = existence(tracks, self.votes, records.is_camera, records.credits)
        is_lost = (tracks["unseen"] > 0) & (scores < LEAST_SCORE)
        is_lost |= (tracks["unseen"] > LONGEST_MISSED) & (scores < SURE)
        is_kept = ~(is_lost | kalman.doubles(tracks))
        if len(tracks) > MAX_TRACKS:
            is_kept[np.argsort(-scores, kind="stable")[MAX_TRACKS:]] = False
        self._keep(is_kept)

    def _keep(self, is_kept: Mask) -> None:
        self.tracks, self.votes = self.tracks[is_kept], self.votes[is_kept]

    def _pose_at(self, time: float) -> Transform:
        """Between the two nearest poses, or beyond them."""
        after = next((index for index, each in enumerate(self.poses) if each[0] >= time), len(self.poses) - 1)
        late, second = self.poses[after]
        if after == 0 or late == time:
            return second
        early, first = self.poses[after - 1]
        return first.towards(second, (time - early) / (late - early))


def _assigned(gains: Floats) -> tuple[Indices, Indices]:
    rows, columns = linear_sum_assignment(gains, maximize=True)
    is_pair = gains[rows, columns] > 0
    return rows[is_pair], columns[is_pair]
