"""nuScenes, for `corrupt` to write in its own layout."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ...bags.corrupt import CorruptOptions
from ...errors import InputError
from ...messages.cloud import Cloud
from ...messages.compressed_image import CompressedImage
from ...parallel import ordered_map
from .. import standard_rig
from ..corrupt_folder import DatasetFolder, FolderItem, FolderRun
from .dataset import NuScenes
from .scene import Measurement, NuScenesScene
from .sensor_files import lidar_bytes, radar_bytes


def nuscenes_dataset(source: NuScenes, options: CorruptOptions, *, needs_boxes: bool) -> DatasetFolder:
    """Files of scenes that were not chosen are left out, so that none is taken for corrupted."""
    dataset = DatasetFolder(source.root, [], is_sequence=True, sensor_folders=(Path("samples"), Path("sweeps")))

    def runs() -> Iterator[FolderRun]:
        for scene in source.scenes():
            dataset.notes += scene.notes
            dataset.sensor_files |= {Path(each.data.filename) for each in scene.files}
            if scene.files:
                streams = {each.stream for each in scene.files}
                yield FolderRun(_items(scene, options, needs_boxes), streams, scene.labels is not None)
        if not dataset.sensor_files:
            raise InputError(f"'{source.root}' has the tables of nuScenes, but none of their sensor files.")

    dataset.runs = runs()
    return dataset


def _items(scene: NuScenesScene, options: CorruptOptions, needs_boxes: bool) -> Iterator[FolderItem]:
    def read(index: int) -> list[FolderItem]:
        each = scene.measurements[index]
        items = [FolderItem(message) for message in scene.poses(index)]
        if not each.is_present:
            return items
        # Detectors stack sweeps, so those need boxes too. Each measurement gets them at its own time.
        if scene.labels and needs_boxes:
            items.append(
                FolderItem(standard_rig.boxes_message(scene.labels.between(each.header, each.from_map)))
            )
        *others, content = each.messages()
        return [*items, *map(FolderItem, others), FolderItem(content, partial(_file, each))]

    for items in options.progress(ordered_map(read, range(len(scene)), options.jobs), len(scene)):
        yield from items


def _file(measurement: Measurement, data: bytes) -> dict[Path, bytes]:
    if measurement.sensor.modality == "camera":
        content = CompressedImage.decode(data).data.tobytes()
    elif measurement.sensor.modality == "lidar":
        content = lidar_bytes(Cloud.decode(data).data.tobytes())
    else:
        content = radar_bytes(Cloud.decode(data).data.tobytes(), measurement.path)
    return {Path(measurement.data.filename): content}
