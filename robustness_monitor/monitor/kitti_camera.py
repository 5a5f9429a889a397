"""Finds in a bag the camera whose axes KITTI's result files use: camera 0, after rectification."""

import numpy as np
from scipy.linalg import rq

from corruption_injector.datasets.standard_rig import camera_frame
from corruption_injector.errors import InputError
from corruption_injector.geometry.pinhole import camera_centre
from corruption_injector.geometry.tf_tree import NoTransformError, TfTree
from corruption_injector.geometry.transform import Transform
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.label_meta import CameraView

# The labelled view is camera 2's, and a bag of release 0.1.0 has camera 0 only if it has the grey images.
# KITTI's car was calibrated on five days. Each has its own focal length, which gives the last column of its P2.
_KITTI_OFFSETS = {
    721.5377: (44.85728, 0.2163791, 0.002745884),
    707.0493: (45.75831, -0.3454157, 0.004981016),
    718.3351: (44.50382, -0.5951107, 0.002616315),
    707.0912: (46.88783, 0.1178601, 0.006203223),
    718.8560: (45.38225, -0.1130887, 0.003779761),
}
_KITTI_BASELINES = (0.52, 0.55)  # metres
_SAME_LENS = 0.01  # pixels


def reference_camera(view: CameraView | None, labels: Header, tf: TfTree) -> Transform:
    """Return the transform from the results' optical axes to the labels' frame.

    Where the labels have no view, as on the synthetic drive, the reference is the left camera.
    """
    grey, left, right = (_mount(side, labels, tf) for side in ("left_grey", "left", "right"))
    if grey:
        return grey
    if view is None:
        if left is None:
            raise InputError(
                "KITTI results are in a camera's axes, but the labels' meta has no view, and tf does not lead "
                f"from '{labels.frame_id}' to '{camera_frame('left')}'. Convert the data with its calibration."
            )
        return left
    projection = np.array(view.projection)
    lens, axes = rq(projection[:, :3])
    signs = np.sign(np.diag(lens))
    lens, left = lens * signs, Transform(axes.T * signs, camera_centre(projection))
    if view.reference:
        return Transform(left.rotation, np.array(view.reference))
    baseline = None if right is None else float(np.linalg.norm(right.translation - left.translation))
    offset = next(
        (each for focal, each in _KITTI_OFFSETS.items() if abs(lens[0, 0] - focal) < _SAME_LENS), None
    )
    if offset and (baseline is None or _KITTI_BASELINES[0] < baseline < _KITTI_BASELINES[1]):
        return left @ Transform(np.eye(3), np.linalg.solve(lens, offset))
    raise InputError(
        "KITTI results are in the axes of camera 0, and the bag does not say where that is: "
        f"its cameras are not those of KITTI's car, and tf has no '{camera_frame('left_grey')}'. "
        "Convert the data again."
    )


def _mount(side: str, labels: Header, tf: TfTree) -> Transform | None:
    try:
        return tf.lookup(labels.frame_id, camera_frame(side), labels.stamp)
    except NoTransformError:
        return None
