"""Sets of faults by name."""

from typing import Any, NamedTuple

from corruption_injector.faults.registry import find_fault
from corruption_injector.rig.sensor import MOTION_KINDS, Kind
from corruption_injector.scenario.model import FaultSpec

_KITTI_C = (
    *("snow", "rain", "fog", "strong_sunlight", "density_decrease", "cutout", "lidar_crosstalk"),
    *("gaussian_noise_lidar", "uniform_noise_lidar", "impulse_noise_lidar"),
    *("gaussian_noise_camera", "uniform_noise_camera", "impulse_noise_camera", "moving_object", "motion_blur"),
    *("local_density_decrease", "local_cutout", "local_gaussian_noise", "local_uniform_noise"),
    *("local_impulse_noise", "shear", "scale", "rotation", "spatial_misalignment"),
)
_TIMING = (
    *("delay", "drop", "throttle", "outage", "stuck_frame", "temporal_misalignment"),
    *("reorder", "duplicate", "stamp_offset", "clock_drift"),
)
_INDOORS = (
    *("depth_noise", "depth_holes", "flying_pixels", "depth_scale", "depth_blinding"),
    *("glass", "mirror", "dark_surface"),
)
ALL_SEVERITIES = (1.0, 2.0, 3.0, 4.0, 5.0)


class Suite(NamedTuple):
    """A named set of faults and severities."""

    faults: tuple[str, ...] = ()
    severities: tuple[float, ...] = ALL_SEVERITIES
    is_published: bool = False  # the benchmarks draw anew for each frame
    kinds: tuple[Kind, ...] = ()  # if given, it is every fault that applies to a bag's sensors of these kinds
    also: tuple[str, ...] = ()  # beside those, wherever a bag has a sensor for them

    def specs(self, lead_sensor: str | None) -> list[FaultSpec]:
        """A timing fault on every topic at once would leave them in step, so it hits only `lead_sensor`."""
        specs = []
        for name in self.faults:
            params: dict[str, Any] = {}
            if self.is_published and "redraw" in find_fault(name).params.model_fields:
                params["redraw"] = True
            specs.append(
                FaultSpec(id=name, type=name, topic=lead_sensor if name in _TIMING else None, params=params)
            )
        return specs


SUITES = {
    "quick": Suite(("fog", "gaussian_noise_lidar", "sector_blockage", "darkness", "delay"), (1.0, 3.0, 5.0)),
    "timing": Suite(_TIMING),
    "lidar": Suite(kinds=(Kind.LIDAR,)),
    "camera": Suite(kinds=(Kind.CAMERA,)),
    "depth": Suite(kinds=(Kind.DEPTH,)),
    "navigation": Suite(kinds=MOTION_KINDS, also=_INDOORS),
    "all": Suite(kinds=tuple(kind for kind in Kind if kind.is_sensor)),
    "kitti-c": Suite(_KITTI_C, is_published=True),
    "nuscenes-c": Suite(
        (*_KITTI_C, "fov_lost", "motion_compensation", "temporal_misalignment"), is_published=True
    ),
}
