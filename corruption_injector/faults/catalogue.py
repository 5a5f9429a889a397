"""The fault catalogue. Importing a family's module registers its faults."""

# ruff: noqa: F401
from .calibration import intrinsics, mounts
from .camera import blur, exposure, glare_and_dirt
from .camera import noise as pixel_noise
from .depth import errors, losses
from .lidar import materials, sparsity, wet_ground
from .lidar import noise as point_noise
from .navigation import blunders, estimates, gnss, imu, joints, magnetometer, rangers, wheels
from .objects import camouflage, deformation, hiding, local, object_lists, obstacles
from .timing import clocks, delivery
from .weather import fog, precipitation
