"""A nuScenes result file, beside the data set's own labels."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, PositiveFloat, TypeAdapter, ValidationError
from scipy.spatial.transform import Rotation

from corruption_injector.datasets.nuscenes.dataset import is_nuscenes, open_nuscenes
from corruption_injector.datasets.nuscenes.json_stream import entries
from corruption_injector.datasets.nuscenes.rows import Quaternion
from corruption_injector.datasets.nuscenes.scene import Measurement, NuScenesScene
from corruption_injector.datasets.nuscenes.splits import is_whole_split
from corruption_injector.errors import InputError, suggest
from corruption_injector.geometry.boxes import Boxes
from corruption_injector.geometry.transform import Transform
from corruption_injector.validation import explain_error

from ..nuscenes import RANGES, outside_racks
from ..object_table import NOTHING_SEEN, ObjectTable

MAX_DETECTIONS = 500
Finite = Annotated[float, Field(allow_inf_nan=False)]


class _Detection(BaseModel):
    translation: tuple[Finite, Finite, Finite]
    size: tuple[PositiveFloat, PositiveFloat, PositiveFloat]  # width, length, height
    rotation: Quaternion
    velocity: tuple[float | None, float | None]  # some detectors write NaN
    detection_name: str
    detection_score: Annotated[Finite, Field(ge=0, le=1)]
    attribute_name: str = ""


_DETECTIONS = TypeAdapter(list[_Detection])


class _Keyframe:
    """Boxes are kept along the map's axes, from where the ego is."""

    def __init__(self, scene: NuScenesScene, lidar: Measurement) -> None:
        assert scene.labels
        self._origin = np.array(lidar.pose.translation)
        objects, meta = scene.labels.at_keyframe(
            lidar.data.sample_token, lidar.header, Transform(np.eye(3), -self._origin)
        )
        self.key = scene.name, lidar.stamp
        self._racks = objects.boxes[np.array(objects.classes, dtype=str) == "bicycle_rack"]
        labels = ObjectTable.of(
            objects.classes,
            boxes=objects.boxes.rows(),
            points=[entry.points for entry in meta.objects],
            radar_points=[entry.radar_points for entry in meta.objects],
            velocities=[entry.velocity[:2] if entry.velocity else (np.nan, np.nan) for entry in meta.objects],
            attributes=[entry.attribute or "" for entry in meta.objects],
        )
        self.labels = outside_racks(labels, self._racks)

    def detections(self, found: Sequence[_Detection]) -> ObjectTable:
        if not found:
            return NOTHING_SEEN
        boxes = Boxes(
            np.array([each.translation for each in found]) - self._origin,
            np.array([each.size for each in found])[:, [1, 0, 2]],
            Rotation.from_quat(np.roll([each.rotation for each in found], -1, axis=1)).as_matrix(),
        )
        sightings = ObjectTable.of(
            [each.detection_name for each in found],
            scores=[each.detection_score for each in found],
            boxes=boxes.rows(),
            velocities=[each.velocity for each in found],
            attributes=[each.attribute_name for each in found],
        )
        return outside_racks(sightings, self._racks)


def read_frames(
    root: Path,
    results: Path,
    scenes: Sequence[str],
    class_map: Mapping[str, str],
    notes: list[str],
    *,
    needs_all: bool = False,
) -> Iterator[tuple[tuple[str, int], ObjectTable, ObjectTable]]:
    """Each keyframe's scene and stamp, its labels and its detections, in the file's order, which breaks ties.

    Without `scenes`, those that the results touch, which must be a whole split.
    """
    if not is_nuscenes(root):
        raise InputError(f"'{root}' is not nuScenes. Name the folder that has its v1.0-* tables.")
    with open_nuscenes(root, scenes, ["lidar"], sweeps=False) as dataset:
        if not dataset.tables.is_labelled:
            raise InputError(f"'{root}' has no annotations. Is it the test set?")
        samples, chosen = dataset.tables.samples, {row.token: row for row in dataset.chosen}

        def keyframes(scene_token: str) -> dict[str, _Keyframe]:
            scene = dataset.scene(chosen[scene_token])
            return {each.data.sample_token: _Keyframe(scene, each) for each in scene.measurements}

        waiting = {token: keyframes(token) for token in chosen} if scenes else {}
        for token, listed in entries(results, "results", "nuScenes result file"):
            if token not in samples:
                raise InputError(
                    f"{results}: '{root}' has no sample '{token}'. Is it the same version of nuScenes?"
                )
            if (scene_token := samples[token].scene_token) in chosen and scene_token not in waiting:
                waiting[scene_token] = keyframes(scene_token)
            if frame := waiting.get(scene_token, {}).pop(token, None):
                found = _checked(listed, f"{results}, sample {token}", class_map)
                yield frame.key, frame.labels, frame.detections(found)
    if not waiting:
        raise InputError(f"{results}: it has no sample under 'results'. Is it a nuScenes result file?")
    silent = [frame for frames in waiting.values() for frame in frames.values()]
    if silent and needs_all:
        raise InputError(
            f"{results}: {len(silent)} samples of the scored scenes have no result, so the run may be "
            "unfinished. If the detector found nothing there, give each an empty list."
        )
    if silent:
        notes.append(f"{len(silent)} samples of the scored scenes have no result, so all is missed there.")
    touched = {chosen[token].name for token in waiting}
    if not is_whole_split(touched, {row.name for row in chosen.values()}):
        raise InputError(
            f"{results}: it has results for {len(touched)} of the {len(chosen)} scenes, which are no whole "
            "split, so some may be missing. Add --scene to say which count."
        )
    yield from ((frame.key, frame.labels, NOTHING_SEEN) for frame in silent)


def _checked(listed: Any, place: str, class_map: Mapping[str, str]) -> list[_Detection]:
    try:
        found = _DETECTIONS.validate_python(listed)
    except ValidationError as error:
        raise InputError(f"{place}: {explain_error(error)}") from error
    if len(found) > MAX_DETECTIONS:
        raise InputError(f"{place}: it has {len(found)} detections, and the benchmark allows {MAX_DETECTIONS}.")
    for each in found:
        name = each.detection_name.strip().lower()
        each.detection_name = class_map.get(name, name)
        if each.detection_name not in RANGES:
            raise InputError(f"{place}: '{name}' is not a detection class. {suggest(name, RANGES)}")
    return found
