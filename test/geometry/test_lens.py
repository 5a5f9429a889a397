import cv2
import numpy as np
import pytest
from disguises import Distorted

from corruption_injector.geometry.distortion import Distortion
from corruption_injector.geometry.ground import ground_below
from corruption_injector.geometry.lens import Lens

K = np.array([[400.0, 0, 321], [0, 410, 238], [0, 0, 1]])


def lens_with(model, coefficients):
    return Lens(K, np.eye(3, 4), (640, 480), Distortion.of(model, np.array(coefficients)))


@pytest.mark.parametrize(("model", "coefficients"), Distorted.COEFFICIENTS)
def test_each_model_projects_as_opencv_does_and_back(model, coefficients):
    reach = 4 if model == "equidistant" else 0.8
    points = np.random.default_rng(0).uniform((-reach, -reach, 1), (reach, reach, 3), (500, 3))
    opencv = cv2.fisheye if model == "equidistant" else cv2
    pixels = opencv.projectPoints(points[:, None], np.zeros(3), np.zeros(3), K, np.array(coefficients))[0][:, 0]
    lens = lens_with(model, coefficients)
    assert np.abs(lens.project(points) - pixels).max() < 1e-6
    assert np.abs(lens.directions_of(pixels) - points / np.linalg.norm(points, axis=1)[:, None]).max() < 1e-4


def test_a_polynomial_does_not_fold_the_surroundings_into_the_image():
    lens = lens_with("plumb_bob", (-0.3, 0, 0, 0, 0))
    assert np.isnan(lens.project(np.array([[1.8, 0, 1], [0, 0, -1.0]]))).all()


def test_a_fisheye_sees_beyond_a_right_angle():
    lens, angle = lens_with("equidistant", (0, 0, 0, 0)), np.radians(100)
    assert lens.project(np.array([np.sin(angle), 0, np.cos(angle)])) == pytest.approx((321 + 400 * angle, 238))


@pytest.mark.parametrize(
    ("model", "values"), [("omni", [1.0]), ("plumb_bob", [np.nan]), ("fisheye", [1.0] * 5)]
)
def test_other_models_are_refused(model, values):
    with pytest.raises(ValueError, match="its distortion"):
        lens_with(model, values)


def test_the_ground_is_found_under_a_wall():
    rng = np.random.default_rng(0)
    xy = rng.uniform(-15, 15, (3000, 2))
    road = np.column_stack([xy, -1.6 + xy @ (0.01, -0.005) + rng.normal(0, 0.01, 3000)])
    wall = rng.uniform((8, -15, -1.4), (8, 15, 2), (3000, 3))
    assert ground_below(np.vstack([road, wall]).astype(np.float32)) == pytest.approx(
        (-1.6, 0.01, -0.005), abs=3e-3
    )
    assert ground_below(np.ones((9, 3), np.float32)) is None
