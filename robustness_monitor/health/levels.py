"""The checks that compare one measure of a scan or an image with its range in the warm-up."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from .findings import Finding

Ranges = Mapping[str, tuple[float, float]]
_LEAST_SHARE = 1e-3


class Falls(NamedTuple):
    """A check that a measure has not fallen to `limit` times its baseline's low end."""

    check: str
    measure: str
    limit: float
    reason: str

    def judge(self, value: float, low: float, high: float) -> Finding:
        share = max(value / low, _LEAST_SHARE) if low else 1.0
        reason = self.reason.format(share=share, lost=low - value, usual=low)
        return Finding(self.check, math.log(share) / math.log(self.limit), reason)


class Rises(NamedTuple):
    """A check that a measure has not risen by `limit` over its baseline's high end."""

    check: str
    measure: str
    limit: float
    reason: str
    power: int = 1  # 2 for noise, whose variances add
    slack: float = 0  # where a clean scene has much of it, it also varies by this share of that

    def judge(self, value: float, low: float, high: float) -> Finding:
        added = max(value**self.power - high**self.power, 0) ** (1 / self.power)
        return Finding(
            self.check, added / (self.limit + self.slack * high), self.reason.format(value=value, usual=high)
        )


RULES = (
    # LiDAR
    Falls("rings", "lasers", 0.9, "{lost:.0f} of {usual:.0f} downward lasers silent"),
    Rises("clutter", "clutter", 0.005, "near clutter in {value:.1%} of the upper beams", slack=1),
    Falls("attenuation", "far_echo", 0.55, "far echoes at {share:.0%} of their usual strength"),
    Rises("range_noise", "range_noise", 0.025, "range noise {value:.3f} m, usually {usual:.3f}", power=2),
    Rises("range_noise", "strays", 0.0035, "{value:.1%} of the points are strays", slack=1),
    # LaserScan
    Rises("holes", "laser_holes", 0.1, "{value:.0%} of the beams miss a surface", slack=1),
    # Depth image
    Falls("count", "readings", 0.2, "{share:.0%} of the usual valid pixels"),
    Rises("holes", "depth_holes", 0.08, "holes in {value:.0%} of the surfaces", slack=1),
    # Camera
    Rises("pixel_noise", "pixel_noise", 0.02, "pixel noise {value:.1%} of white, usually {usual:.1%}", power=2),
    Rises("pixel_noise", "speckles", 0.01, "{value:.0%} of the pixels are speckles", slack=1),
    Falls("contrast", "contrast", 0.42, "contrast at {share:.0%} of usual"),
    Falls("contrast", "shades", 0.65, "only {share:.0%} of the usual grey levels"),
    Falls("sharpness", "sharpness", 0.62, "blurred: sharpness at {share:.0%} of usual"),
    Falls("exposure", "brightness", 0.42, "dark: brightness at {share:.0%} of usual"),
    Rises("exposure", "brightness", 0.22, "overexposed: brightness {value:.0%} of white, usually {usual:.0%}"),
)
# Stereo's noise grows in a far scene by the first measure, and time-of-flight's in a near one by the second.
_DEPTH_NOISES = (
    Rises("range_noise", "depth_noise", 0.004, "depth noise {value:.3f} m, usually {usual:.3f}", 2, slack=1),
    Rises("range_noise", "inverse_depth_noise", 0.001, "", 2, slack=1.5),
)
# Likewise, a scanner's noise may be the same at any range, or a share of the range.
_LASER_NOISES = (
    Rises("range_noise", "laser_noise", 0.02, "range noise {value:.3f} m, usually {usual:.3f}", 2, slack=0.5),
    Rises("range_noise", "relative_laser_noise", 0.001, "", 2, slack=1),
)


def learn_ranges(frames: Sequence[Mapping[str, float]]) -> dict[str, tuple[float, float]]:
    """The 10th and 90th percentile of each measure that most frames had."""
    ranges = {}
    for measure in sorted({measure for frame in frames for measure in frame}):
        values = [frame[measure] for frame in frames if measure in frame]
        if 2 * len(values) > len(frames):
            low, high = np.percentile(values, [10, 90]).tolist()
            ranges[measure] = low, high
    return ranges


def level_findings(levels: Mapping[str, float], usual: Ranges) -> Iterator[Finding]:
    for rule in RULES:
        if rule.measure in levels and rule.measure in usual:
            yield rule.judge(levels[rule.measure], *usual[rule.measure])
    for rules in (_DEPTH_NOISES, _LASER_NOISES):
        known = [rule for rule in rules if rule.measure in levels and rule.measure in usual]
        if found := [rule.judge(levels[rule.measure], *usual[rule.measure]) for rule in known]:
            yield found[0]._replace(excess=min(each.excess for each in found))
