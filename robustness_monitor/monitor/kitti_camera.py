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

# The labelled view is camera 2's, and a bag has camera 0 only if it has the grey images.
# KITTI's own car is known by its lens and its baseline, and there camera 0 is 6 cm to the right.
_KITTI_FOCAL_LENGTHS, _KITTI_BASELINES = (705, 723), (0.52, 0.55)
_KITTI_LEFT_FROM_REFERENCE = Transform(np.eye(3), np.array([0.06, -0.001, 0.004]))
_SAME_PLACE = 0.001  # metres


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
    left = Transform(axes.T * np.sign(np.diag(lens)), camera_centre(projection))
    baseline = None if right is None else float(np.linalg.norm(right.translation - left.translation))
    has_kitti_lens = _KITTI_FOCAL_LENGTHS[0] < abs(lens[0, 0] / lens[2, 2]) < _KITTI_FOCAL_LENGTHS[1]
    if has_kitti_lens and (baseline is None or _KITTI_BASELINES[0] < baseline < _KITTI_BASELINES[1]):
        return left @ _KITTI_LEFT_FROM_REFERENCE
    if baseline is None or baseline < _SAME_PLACE:
        return left
    raise InputError(
        "KITTI results are in the axes of camera 0, and the bag does not say where that is: it has several "
        f"cameras, they are not those of KITTI's car, and tf has no '{camera_frame('left_grey')}'. "
        "Have the program write its detections to a bag."
    )


def _mount(side: str, labels: Header, tf: TfTree) -> Transform | None:
    try:
        return tf.lookup(labels.frame_id, camera_frame(side), labels.stamp)
    except NoTransformError:
        return None
