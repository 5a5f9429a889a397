"""The KITTI object set, for `corrupt` to write in its own layout."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from ...bags.corrupt import CorruptOptions
from ...errors import InputError
from ...geometry.pinhole import project
from ...messages import types
from ...messages.cloud import Cloud
from ...messages.image import Image
from ...messages.message import Stream
from ...parallel import ordered_map
from .. import standard_rig
from ..corrupt_folder import DatasetFolder, FolderItem, FolderRun
from .layouts import open_kitti
from .recording import KittiFrame, KittiRecording, image_shape

# MMDetection3D evaluates on these, which are cut to the camera's view. Copied as they are, they would be clean.
REDUCED = "velodyne_reduced"
_MAX_DEPTH = 100.0


def kitti_dataset(source: Path, options: CorruptOptions, *, needs_boxes: bool) -> DatasetFolder:
    """Both splits are corrupted, so that no clean scan is left where a corrupted one is expected."""
    splits = [source / name for name in ("training", "testing") if _has_sensors(source / name)] or [source]
    recordings = [open_kitti(split) for split in splits]
    if any(recording.has_fixed_mounts for recording in recordings):
        raise InputError(
            f"Of KITTI's layouts, `corrupt` writes only the object set. Convert '{source}' to a bag first."
        )
    reduced = [(split / REDUCED).relative_to(source) for split in splits]
    dataset = DatasetFolder(source, [], is_sequence=False, sensor_folders=reduced)
    runs = [_run(dataset, recording, options) for recording in recordings]
    if needs_boxes and [run.has_labels for run in runs] == [True, False]:
        dataset.sensor_folders = [*reduced, Path("testing")]
        dataset.notes.append("The testing split is left out, as it has no labels to aim object faults with.")
        runs.pop()
    dataset.runs = runs
    dataset.notes += [note for recording in recordings for note in recording.notes]
    return dataset


def _has_sensors(split: Path) -> bool:
    return any(any((split / part).glob("*")) for part in ("velodyne", "image_2", "image_02"))


def _run(dataset: DatasetFolder, recording: KittiRecording, options: CorruptOptions) -> FolderRun:
    frames = recording.frame_list
    streams = {
        Stream.of(standard_rig.image_topic(side), types.IMAGE) for frame in frames for side in frame.images
    }
    streams |= {Stream.of(standard_rig.LIDAR_TOPIC, types.POINT_CLOUD) for frame in frames if frame.scan}

    def items() -> Iterator[FolderItem]:
        read = ordered_map(recording.frame, range(len(frames)), options.jobs)
        for frame, messages in zip(frames, options.progress(read, len(frames)), strict=True):
            writers = {
                standard_rig.image_topic(side): partial(_image_file, dataset, shot.value)
                for side, shot in frame.images.items()
            }
            if frame.scan:
                writers[standard_rig.LIDAR_TOPIC] = partial(_scan_files, dataset, frame, frame.scan)
                dataset.sensor_files.add(_reduced(frame.scan).relative_to(dataset.root))
            yield from (FolderItem(message, writers.get(message.topic)) for message in messages)

    return FolderRun(items(), streams, has_labels=any(frame.labels is not None for frame in frames))


def _image_file(dataset: DatasetFolder, path: Path, data: bytes) -> dict[Path, bytes]:
    _, png = cv2.imencode(".png", Image.decode(data).channels()[..., ::-1])
    return {path.relative_to(dataset.root): png.tobytes()}


def _scan_files(dataset: DatasetFolder, frame: KittiFrame, path: Path, data: bytes) -> dict[Path, bytes]:
    scan = Cloud.decode(data).data.view("<f4").reshape(-1, 4)
    files = {path: scan}
    if _reduced(path).exists():
        if frame.calibration is None:
            raise InputError(f"{_reduced(path)} cannot be made again without that frame's calibration file.")
        projection, (height, width) = frame.calibration.projection_from_lidar("left"), image_shape(frame)
        pixels, depths = project(projection, scan[:, :3]), scan[:, :3] @ projection[2, :3] + projection[2, 3]
        files[_reduced(path)] = scan[
            ((pixels > 0) & (pixels < (width, height))).all(axis=1) & (depths < _MAX_DEPTH)
        ]
    return {
        name.relative_to(dataset.root): np.ascontiguousarray(points).tobytes() for name, points in files.items()
    }


def _reduced(scan: Path) -> Path:
    return scan.parent.with_name(REDUCED) / scan.name
