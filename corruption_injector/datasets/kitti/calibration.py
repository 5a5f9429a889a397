"""KITTI's calibration, as transforms and intrinsics."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...errors import InputError
from ...geometry.transform import Floats, Transform
from .. import standard_rig
from .text import TextRow, read_rows

CAMERA_NUMBERS = {"left": 2, "right": 3}
GREY_CAMERA_NUMBERS = {"left_grey": 0, "right_grey": 1}  # in raw drives only


@dataclass(frozen=True, eq=False)
class KittiCalibration:
    """`rectified` is the frame of the labels: camera 0, after rectification."""

    rectified_from_lidar: Transform
    lidar_from_imu: Transform | None
    projections: dict[str, Floats]  # by side, from the rectified frame

    def intrinsics(self, side: str) -> Floats:
        return self.projections[side][:, :3]

    def projection_from_lidar(self, side: str) -> Floats:
        return self.projections[side] @ self.rectified_from_lidar.matrix

    def links(self) -> list[standard_rig.Link]:
        links = (
            [(standard_rig.BASE_FRAME, standard_rig.LIDAR_FRAME, self.lidar_from_imu.inverse())]
            if self.lidar_from_imu
            else []
        )
        for side, projection in self.projections.items():
            # KITTI folds each camera's offset into its projection matrix. In ROS it belongs in tf.
            camera_from_rectified = Transform(np.eye(3), np.linalg.solve(projection[:, :3], projection[:, 3]))
            camera_from_lidar = camera_from_rectified @ self.rectified_from_lidar
            links.append(
                (standard_rig.LIDAR_FRAME, standard_rig.camera_frame(side), camera_from_lidar.inverse())
            )
        return links


def read_calibration(path: Path) -> KittiCalibration:
    """The single file of the object and tracking layouts, which spell their keys differently."""
    file = _CalibrationFile(path)
    rectification = file.rigid(file.matrix(3, 3, "R0_rect", "R_rect"))
    imu_keys = ("Tr_imu_to_velo", "Tr_imu_velo")
    return KittiCalibration(
        rectification @ file.rigid(file.matrix(3, 4, "Tr_velo_to_cam", "Tr_velo_cam")),
        file.rigid(file.matrix(3, 4, *imu_keys)) if file.find(*imu_keys) else None,
        {side: file.projection(f"P{number}") for side, number in CAMERA_NUMBERS.items()},
    )


def read_raw_calibration(folder: Path, numbers: Mapping[str, int]) -> KittiCalibration:
    cameras = _CalibrationFile(folder / "calib_cam_to_cam.txt")
    imu_path = folder / "calib_imu_to_velo.txt"
    return KittiCalibration(
        cameras.rigid(cameras.matrix(3, 3, "R_rect_00")) @ _read_mount(folder / "calib_velo_to_cam.txt"),
        _read_mount(imu_path) if imu_path.exists() else None,
        {side: cameras.projection(f"P_rect_0{number}") for side, number in numbers.items()},
    )


def _read_mount(path: Path) -> Transform:
    file = _CalibrationFile(path)
    return file.rigid(np.hstack([file.matrix(3, 3, "R"), file.matrix(3, 1, "T")]))


class _CalibrationFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._rows: dict[str, TextRow] = {}
        for row in read_rows(path, "calibration file"):
            key, *values = " ".join(row.words).replace(":", " ", 1).split() or [""]
            if key.lower() in self._rows and self._rows[key.lower()].words != values:
                raise row.error(f"'{key}' is given twice, with different values. Remove one.")
            self._rows[key.lower()] = row._replace(words=values)

    def find(self, *keys: str) -> TextRow | None:
        return next((self._rows[key.lower()] for key in keys if key.lower() in self._rows), None)

    def matrix(self, rows: int, columns: int, *keys: str) -> Floats:
        if (row := self.find(*keys)) is None:
            raise InputError(f"{self._path}: the line '{keys[0]}' is missing. Is it a KITTI calibration file?")
        row.expect_length(rows * columns)
        return np.array(row.numbers()).reshape(rows, columns)

    def projection(self, key: str) -> Floats:
        matrix = self.matrix(3, 4, key)
        if np.linalg.det(matrix[:, :3]) <= 0:
            raise InputError(f"{self._path}: '{key}' is not a camera's projection matrix.")
        return matrix

    def rigid(self, matrix: Floats) -> Transform:
        rotation = matrix[:, :3]
        if np.linalg.det(rotation) <= 0 or not np.allclose(rotation @ rotation.T, np.eye(3), atol=0.02):
            raise InputError(f"{self._path}: {rotation.round(3).tolist()} is not a rotation matrix.")
        return Transform.from_matrix(np.hstack([matrix, np.zeros((3, 1))]))
