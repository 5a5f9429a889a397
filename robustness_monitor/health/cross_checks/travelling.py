"""The wheels' speed against an accelerometer, and against a fix."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from corruption_injector.geometry.transform import Floats

from ..findings import Finding
from .series import Span
from .sources import GRAVITY, FixSource, InertialSource, MotionSource, WheelSource
from .turning import LAG_STEP, LONGEST_GAP

STEP_WINDOW, SLIP_HOLD = 0.25, 1.0
LEAST_STEP, STEP_SHARE, ROLLING = 0.06, 0.1, 0.1  # m/s, of the speed, m/s
# m/s. Encoders read nothing at a crawl, so a start or a stop may look more sudden than it was.
DEAD_BAND = 0.25
FELT_MARGIN, SIGMAS = 1.5, 4
WINDOWS, LONGEST_FIX_GAP = (1.0, 3.0, 10.0), 2.5
LEAST_METRES, SCALE_ERROR, SCRUB = 0.5, 0.1, 0.25
WANDER_TIME = 60.0  # in which a receiver's error changes by about its stated size
UNKNOWN_TURN_RATE = 0.5
QUIET_WINDOW = 2.0


class Slip:
    """The check that the wheels neither gain speed nor stop dead, unless the accelerometer feels it.

    It compares changes of acceleration, in which gravity, a slope and a bias cancel. So it sees only the onset.
    """

    def __init__(self, imu: InertialSource, wheels: WheelSource) -> None:
        self._imu, self._wheels = imu, wheels
        self._held, self._held_at = Finding("slip", 0), -math.inf
        self._step_size, self._has_died = 0.0, False

    def findings(self) -> Iterator[Finding]:
        imu, wheels, lead = self._imu, self._wheels, self._imu.lead_over(self._wheels)
        end = min(wheels.series.end, imu.series.end - lead)
        self._has_died &= wheels.is_dead
        if self._has_died or 0 <= end - self._held_at < SLIP_HOLD:
            yield self._held
            return
        # Some drivers report a start or a stop as it is commanded, so the IMU gets time to feel those.
        found = [each for wait in (0, STEP_WINDOW) if (each := self._step(end, wait))]
        if not found:
            return
        excess, step = max(found)
        words = f"rose by {step:.2f} m/s" if step >= 0 else f"fell from {-step:.2f} m/s to zero"
        finding = Finding("slip", excess, f"its speed {words}, unfelt by {imu.topic}")
        if excess >= wheels.sensor.limits.factor("slip"):
            self._held, self._held_at, wheels.slipped_at = finding, end, end
            # Wheels that spun from rest and stop again are right once more.
            wheels.is_dead = self._has_died = wheels.stands and self._step_size < -step / 2
            self._step_size = step
        yield finding

    def _step(self, latest: float, wait: float) -> tuple[float, float] | None:
        """The excess and the size of a step: on the move, or with a `wait`, from rest or to it."""
        imu, wheels, lead = self._imu, self._wheels, self._imu.lead_over(self._wheels)
        end = latest - wait
        rolled = wheels.series.span(end - 6 * STEP_WINDOW, end, STEP_WINDOW)
        if not (rolled and wheels.has_speed):
            return None
        velocities = rolled.values[:, wheels.VELOCITY]
        last = float(np.linalg.norm(velocities[-1]))
        speeds = velocities @ velocities[-1] / last if last else np.linalg.norm(velocities, axis=1)
        grid = np.interp(end - STEP_WINDOW / 5 * np.arange(15), rolled.times, speeds)
        now, before, earlier = np.median(grid.reshape(3, 5), axis=1).tolist()
        rise, bend = now - before, now - 2 * before + earlier
        if not last:
            step = min(max(rise, bend), 0) if wait and not now else 0.0
        else:
            is_from_rest = min(before, earlier) <= ROLLING
            step = max(min(rise, bend), 0) if is_from_rest == bool(wait) else 0.0
        if wait and not step:
            return None
        lags = np.arange(0, imu.lag_from(wheels) + STEP_WINDOW + wait + 1e-6, LAG_STEP)
        if not (felt := _felt(imu, latest + lead, 3 * STEP_WINDOW + lags[-1], STEP_WINDOW)):
            return None
        change = _felt_change(felt, latest + lead - lags, STEP_WINDOW)
        # A coarse encoder's speed flickers between two values, which its past shows.
        past = speeds[rolled.times < end - 2 * STEP_WINDOW]
        noise = math.sqrt(np.mean(np.diff(past, 2) ** 2) / 6) if len(past) > 2 else 0.0
        limit = LEAST_STEP + STEP_SHARE * abs(before) + FELT_MARGIN * change + SIGMAS * noise
        return abs(step) / (limit + DEAD_BAND * bool(wait)), step


def _felt(imu: InertialSource, end: float, width: float, longest_gap: float) -> Span | None:
    """The IMU's readings before `end`, unless its accelerometer is left at zero and so feels nothing."""
    span = imu.series.span(end - width, end, longest_gap)
    return span if span and imu.has_accelerometer and span.values[:, imu.PUSH].any() else None


def _felt_gain(span: Span) -> float:
    """The most that the velocity has changed, if the first third of the span shows gravity and the bias."""
    push = span.values[:, InertialSource.PUSH]
    rest = push[: len(push) // 3 + 1].mean(axis=0)
    gains = np.cross(span.integral(push - rest), rest / max(float(np.linalg.norm(rest)), 1e-9))
    return float(np.linalg.norm(gains, axis=1).max())


def _felt_change(span: Span, ends: Floats, width: float) -> float:
    """The most that the velocity's second difference can be, over the three windows before any end."""
    sums = span.integral(span.values[:, :6])
    now, before, earlier = span.means(sums, ends - width * np.arange(3)[:, None], width)
    bends = now - 2 * before + earlier
    up = span.values[:, InertialSource.PUSH].mean(axis=0)
    up /= max(float(np.linalg.norm(up)), 1e-9)
    # Rolling on to a slope, a robot gains speed that no accelerometer feels.
    tilt = np.linalg.norm(np.cross((now - earlier)[:, InertialSource.RATES] / 2, up), axis=1)
    return float(
        (np.linalg.norm(np.cross(bends[:, InertialSource.PUSH], up), axis=1) + GRAVITY * width * tilt / 2).max()
    )


class _Chords(NamedTuple):
    excess: float
    by_fix: float
    by_wheels: float
    width: float

    @property
    def speed_gap(self) -> float:
        return abs(self.by_fix - self.by_wheels) / self.width


class Distances:
    """The check that a fix and the wheels cover the same distance. That needs no heading."""

    check = "distance"

    def __init__(self, fix: FixSource, wheels: WheelSource) -> None:
        self._fix, self._wheels = fix, wheels
        self._worst = _Chords(0, 0, 0, 1)
        self._end = 0.0

    def compare(self) -> tuple[float, str] | None:
        """Return the excess and how they differ, or None if they cannot be compared now."""
        fix, wheels = self._fix, self._wheels
        self._end = min(fix.series.end, wheels.series.end + fix.lead_over(wheels))
        found = [each for width in WINDOWS if (each := self._chords(self._end, width))]
        if not found:
            return None
        self._worst = worst = max(found, key=lambda each: each.excess)
        return (
            worst.excess,
            f"in {worst.width:.0f} s the fix moved {worst.by_fix:.1f} m and the wheels {worst.by_wheels:.1f}",
        )

    def culprit(self, imus: Sequence[InertialSource]) -> MotionSource | None:
        """Return the one that the accelerometer contradicts, or a fix that does not change at all."""
        fix, wheels, worst = self._fix, self._wheels, self._worst
        end = self._end - fix.lead_over(wheels)
        if wheels.is_dead or wheels.slipped_at > end - worst.width - SLIP_HOLD:
            return wheels
        if not worst.by_fix:
            return fix
        if any(self._set_off_without_wheels(imu, end) for imu in imus):
            return wheels
        # They agreed a moment ago, and since then neither the wheels nor the IMU have noticed a change.
        before = self._chords(self._end - 2 * QUIET_WINDOW, 1.0)
        rolled, gap = wheels.series.span(end - 3 * QUIET_WINDOW, end, LONGEST_GAP), worst.speed_gap
        if not (before and rolled and before.speed_gap < gap / 3):
            return None
        speeds = np.linalg.norm(rolled.values[:, wheels.VELOCITY], axis=1, keepdims=True)
        is_steady = np.ptp(rolled.means(speeds, end - np.arange(6.0), 1.0)) < gap / 3
        for imu in imus if is_steady else ():
            own_end = end + imu.lead_over(wheels)
            if felt := _felt(imu, own_end, 3 * QUIET_WINDOW, LONGEST_GAP):
                # A second difference alone is blind to a step in its middle.
                change = max(_felt_change(felt, np.array([own_end]), QUIET_WINDOW), _felt_gain(felt))
                if change < gap / 3:
                    return fix
        return None

    def _set_off_without_wheels(self, imu: InertialSource, end: float) -> bool:
        """Whether the accelerometer felt about the speed that the fix shows, while the wheels read nothing."""
        wheels, gap = self._wheels, self._worst.speed_gap
        for width in (1.5 * QUIET_WINDOW, 3 * QUIET_WINDOW):
            rolled = wheels.series.span(end - width, end, LONGEST_GAP)
            felt = _felt(imu, end + imu.lead_over(wheels), width, LONGEST_GAP)
            if (
                rolled
                and felt
                and not rolled.values.any()
                and max(gap / 2, DEAD_BAND) < _felt_gain(felt) < 3 * gap
            ):
                return True
        return False

    def _chords(self, end: float, width: float) -> _Chords | None:
        fix, wheels, axes, lead = self._fix, self._wheels, self._wheels.axes, self._fix.lead_over(self._wheels)
        track = fix.series.span(end - width, end, LONGEST_FIX_GAP)
        if not track or axes is None or not wheels.has_speed:
            return None
        # From one real fix to another, as a line between two would cut a corner.
        last = -1 if track.times[-1] <= end + 1e-6 else -2
        start, end = float(track.times[0]), float(track.times[last])
        rolled = wheels.series.span(start - lead, end - lead, LONGEST_GAP)
        if not rolled or end <= start:
            return None
        width, velocities = end - start, rolled.values[:, wheels.VELOCITY] @ axes.T @ np.array([1, 1j, 0])
        rates = rolled.values[:, wheels.RATES] @ axes[2]
        turned = velocities * np.exp(1j * rolled.integral(rates[:, None])[:, 0])
        columns = np.column_stack(
            [turned.real, turned.imag, velocities.real, velocities.imag, abs(velocities), abs(rates)]
        )
        sums = rolled.means(columns, np.array([end - lead]), width) * width
        # A twist should be in the robot's axes, but some are in the world's.
        chords = np.concatenate([np.hypot(sums[:, 0], sums[:, 1]), np.hypot(sums[:, 2], sums[:, 3])])
        path, turn = sums[0, 4], sums[0, 5] if wheels.has_turn_rate else UNKNOWN_TURN_RATE * width
        by_fix = math.dist(track.values[0], track.values[last])

        scatter, sigma = fix.jumps.scatter, fix.jumps.sigma
        walked = min(scatter * math.sqrt(width / track.gap), max(scatter, math.sqrt(2) * sigma))
        noise = math.hypot(walked, sigma * math.sqrt(2 * width / WANDER_TIME))
        limit = LEAST_METRES + SIGMAS * noise + path * (SCALE_ERROR + SCRUB * min(turn, 4) ** 2 / 4)
        limit += (fix.lever + wheels.lever * bool(wheels.mount)) * min(turn, 2)
        limit += (fix.lag_from(wheels) + rolled.gap) * float(abs(turned - turned[-1]).max())
        excess = max(by_fix - chords.max(), chords.min() - by_fix, 0) / limit
        return _Chords(float(excess), by_fix, float(chords[0]), width)
