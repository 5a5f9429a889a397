"""A gyro against the IMU's own orientation, and against the wheels."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from corruption_injector.geometry.transform import Floats

from ..findings import Finding
from .series import Span
from .sources import GRAVITY, LAG, FixSource, InertialSource, MotionSource, WheelSource

WINDOW, LONGEST_GAP = 0.4, 0.6
# Two sensors disagree only if they do at every lag that there may be, in these steps.
LAG_STEP = 0.125
LAGS = np.arange(0, LAG + 1e-6, LAG_STEP)
LEAST_RATE = 0.06  # rad/s
SIGMAS = 4
# Wheels scrub in a turn: a skid steer's by up to a half. The turns so far narrow that down.
LEAST_SCRUB, MOST_SCRUB, TURNING = 0.1, 0.5, 0.15
SCRUBS, SCRUB_DELAY = range(10, 600), 15
# Metres. Tighter turns scrub more, so what is learnt holds only between the same two radii.
RADII = (0.5, 2.0)
ORIENTATION_RATE, ORIENTATION_SHARE, OWN_DOING = 0.08, 0.15, 0.7
COURSE_SPANS, COURSE_SLACK = (0.5, 1.0, 2.0, 4.0), 0.03


class GyroDrift:
    """The check that a gyro turns as the IMU's fused orientation does.

    A fused orientation is also pulled about by gravity and the compass, so only a change in the gyro counts.
    """

    def __init__(self, imu: InertialSource) -> None:
        self._imu = imu
        self.error = np.zeros(3)  # what the gyro alone reads, in rad/s
        self._agreed: deque[Floats] = deque(maxlen=10)  # its rates when the two last agreed
        self._is_raised = False

    def findings(self) -> Iterator[Finding]:
        imu, end = self._imu, self._imu.series.end
        span = imu.series.span(end - WINDOW - LAGS[-1], end, LONGEST_GAP)
        self.error = np.zeros(3)
        if not (span and imu.has_gyro and imu.has_orientation):
            return
        rates, turned = span.means(span.values[:, imu.RATES], end - LAGS, WINDOW), _turn_rates(span, end - LAGS)
        errors = np.concatenate([rates - turned[0], rates[0] - turned])
        size, error = float(np.linalg.norm(errors, axis=1).min()), errors[0]
        noise = max(span.noise_of_mean(column, WINDOW) for column in span.values[:, imu.RATES].T)
        limit = ORIENTATION_RATE + ORIENTATION_SHARE * float(np.linalg.norm(turned[0])) + SIGMAS * noise
        change = rates[0] - (self._agreed[0] if self._agreed else 0)
        if np.linalg.norm(error) < limit / 2:
            self._agreed.append(rates[0])
        is_its_doing = self._is_raised or change @ error > OWN_DOING * (error @ error)
        self.error, excess = error * is_its_doing, size / limit * is_its_doing
        self._is_raised = excess >= imu.sensor.limits.factor("gyro_drift")
        reason = f"its gyro is {np.linalg.norm(error):.2f} rad/s off the turn of its orientation"
        yield Finding("gyro_drift", float(excess), reason)


def _turn_rates(span: Span, ends: Floats) -> Floats:
    """The mean rate at which the orientation turned in the window before each end, in the IMU's axes."""
    first = np.searchsorted(span.times, ends - WINDOW + 1e-6, "right") - 1
    last = np.searchsorted(span.times, ends - 1e-6)
    before, after = (
        Rotation.from_quat(span.values[each, InertialSource.ORIENTATION]) for each in (first, last)
    )
    return np.asarray((before.inv() * after).as_rotvec() / (span.times[last] - span.times[first])[:, None])


class TurnRates:
    """The check that a gyro and the wheels turn alike."""

    check = "turn_rate"

    def __init__(self, imu: InertialSource, wheels: WheelSource, drift: GyroDrift) -> None:
        self._imu, self._wheels, self._drift = imu, wheels, drift
        self._scrubs: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=SCRUBS.stop))
        self._error = self._end = 0.0

    def compare(self) -> tuple[float, str] | None:
        """Return the excess and how they differ, or None if they cannot be compared now."""
        imu, wheels, lead = self._imu, self._wheels, self._imu.lead_over(self._wheels)
        up, axes = imu.up, wheels.axes
        if up is None or axes is None or not (imu.has_gyro and wheels.has_turn_rate):
            return None
        self._end = end = min(imu.series.end, wheels.series.end + lead)
        lag = imu.lag_from(wheels)
        start = end - WINDOW - lag - LONGEST_GAP / 2
        felt, rolled = (
            imu.series.span(start, end, LONGEST_GAP),
            wheels.series.span(start - lead, end - lead, LONGEST_GAP),
        )
        if not (felt and rolled):
            return None
        gyro, wheel = felt.values[:, imu.RATES] @ up, rolled.values[:, wheels.RATES] @ axes[2]
        ends = end - np.linspace(0, lag + max(felt.gap, rolled.gap) / 2, round(lag / LAG_STEP) + 1)
        by_gyro = felt.means(gyro[:, None], ends, WINDOW)[:, 0]
        by_wheels = rolled.means(wheel[:, None], ends - lead, WINDOW)[:, 0]
        errors = np.concatenate([by_gyro - by_wheels[0], by_gyro[0] - by_wheels])
        size, self._error = max(float(errors.min()), -float(errors.max()), 0), float(errors[0])
        noise = math.hypot(felt.noise_of_mean(gyro, WINDOW), rolled.noise_of_mean(wheel, WINDOW))
        turning = float(np.abs(by_wheels).max())
        speeds = np.linalg.norm(rolled.means(rolled.values[:, wheels.VELOCITY], ends - lead, WINDOW), axis=1)
        bands = np.searchsorted(RADII, speeds / max(turning, 1e-9)).tolist()
        excess = size / (LEAST_RATE + max(map(self._scrub, set(bands))) * turning + SIGMAS * noise)
        if turning > TURNING and excess < 1:
            self._scrubs[bands[0]].append(abs(self._error) / turning)
        return excess, f"the gyro turns at {by_gyro[0]:.2f} rad/s and the wheels at {by_wheels[0]:.2f}"

    def culprit(self, fixes: Sequence[FixSource]) -> MotionSource | None:
        """Return the one that a third source contradicts."""
        imu, wheels, up = self._imu, self._wheels, self._imu.up
        assert up is not None
        if self._drift.error @ up / self._error > 0.5 or self._tilts_against_gravity(up):
            return imu
        for width in COURSE_SPANS:
            for fix in fixes:
                if culprit := self._by_course(fix, up, width):
                    return culprit
        # Wheels that stand are no witness: dead encoders in a steady turn look just like a gyro's bias.
        return wheels if wheels.is_dead else None

    def _scrub(self, band: int) -> float:
        """The newest are left out, so that a fault does not widen its own limit as it begins."""
        if len(self._scrubs[band]) < SCRUB_DELAY + SCRUBS.start:
            return MOST_SCRUB
        settled = sorted(list(self._scrubs[band])[:-SCRUB_DELAY])
        return min(LEAST_SCRUB + 1.5 * settled[len(settled) * 9 // 10], MOST_SCRUB)

    def _tilts_against_gravity(self, up: Floats) -> bool:
        """Whether the gyro says that the robot keels over, and the accelerometer that it does not."""
        imu = self._imu
        if not (span := imu.series.span(self._end - WINDOW, self._end, LONGEST_GAP)):
            return False
        late, early = span.means(span.values, self._end - np.array([0, WINDOW / 2]), WINDOW / 2)
        tilts = [
            np.cross(each[imu.PUSH], each[imu.RATES] - up * (each[imu.RATES] @ up)) for each in (late, early)
        ]
        expected, felt = (tilts[0] + tilts[1]) / 2 * WINDOW / 2, late[imu.PUSH] - early[imu.PUSH]
        is_tilting = min(map(np.linalg.norm, tilts)) > GRAVITY * max(LEAST_RATE, abs(self._error) / 2)
        return bool(is_tilting and felt @ expected < (expected @ expected) / 2)

    def _by_course(self, fix: FixSource, up: Floats, width: float) -> MotionSource | None:
        """By how far the track has bent between its last two chords."""
        imu, wheels, axes = self._imu, self._wheels, self._wheels.axes
        assert axes is not None
        end = min(self._end - imu.lead_over(fix), fix.series.end)
        if not (track := fix.series.span(end - 2 * width, end, width)):
            return None
        early, late = np.diff(track.at(end - width * np.arange(2, -1, -1)) @ np.array([1, 1j]))
        turns = []
        for source, axis in ((imu, up), (wheels, axes[2])):
            own_end = end + source.lead_over(fix)
            if not (span := source.series.span(own_end - 2 * width, own_end, LONGEST_GAP)):
                return None
            headings = span.integral(span.values[:, :3] @ axis[:, None])
            turns.append(-float(np.diff(span.means(headings, own_end - np.array([0, width]), width)[:, 0])[0]))
        apart, chord = abs(turns[0] - turns[1]), min(abs(early), abs(late))
        doubt = 2 * fix.jumps.scatter * math.sqrt(width / track.gap) + fix.lever * max(map(abs, turns)) / 2
        if apart > math.pi / 2 or (apart - COURSE_SLACK) * chord <= 3 * doubt:
            return None
        misses = [abs(float(np.angle(late / early / np.exp(1j * turn)))) for turn in turns]
        return wheels if misses[0] < apart / 4 else imu if misses[1] < apart / 4 else None
