"""A rigid motion as the steady twist that makes it, and back."""

import numpy as np
from scipy.spatial.transform import Rotation

from .transform import Floats, Transform

_TINY_ANGLE = 1e-4


def twist_of(motion: Transform) -> tuple[Floats, Floats]:
    """Return the linear and angular velocity, in the moving frame, that make this motion in unit time."""
    angular = Rotation.from_matrix(motion.rotation).as_rotvec()
    return np.linalg.solve(_arc(angular), motion.translation), angular


def motion_of(linear: Floats, angular: Floats) -> Transform:
    return Transform.from_rotation(Rotation.from_rotvec(angular), _arc(angular) @ linear)


def _arc(angular: Floats) -> Floats:
    """The matrix that takes a velocity to the chord of the arc which it drives while turning."""
    (x, y, z), angle = angular, float(np.linalg.norm(angular))
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    first, second = 1 / 2, 1 / 6
    if angle > _TINY_ANGLE:
        first, second = 2 * (np.sin(angle / 2) / angle) ** 2, (angle - np.sin(angle)) / angle**3
    return np.asarray(np.eye(3) + first * cross + second * cross @ cross)
