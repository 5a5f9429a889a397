"""A nuScenes result file, beside the data set's own labels."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field, PositiveFloat, TypeAdapter, ValidationError
from scipy.spatial.transform import Rotation

from corruption_injector.errors import InputError, suggest
from corruption_injector.faults.params import explain
from corruption_injector.geometry.boxes import Boxes
from corruption_injector.geometry.transform import Floats, Transform
from corruption_injector.recordings.nuscenes.dataset import is_nuscenes, open_nuscenes
from corruption_injector.recordings.nuscenes.json_stream import entries
from corruption_injector.recordings.nuscenes.rows import Quaternion
from corruption_injector.recordings.nuscenes.scene import Measurement, Scene

from ..scoring.nuscenes import RANGES
from ..scoring.sightings import NOTHING_SEEN, Sightings

MAX_DETECTIONS = 500
Finite = Annotated[float, Field(allow_inf_nan=False)]


class _Detection(BaseModel):
    translation: tuple[Finite, Finite, Finite]
    size: tuple[PositiveFloat, PositiveFloat, PositiveFloat]  # width, length, height
    rotation: Quaternion
    velocity: tuple[float, float]
    detection_name: str
    detection_score: Annotated[Finite, Field(ge=0, le=1)]
    attribute_name: str = ""


_DETECTIONS = TypeAdapter(list[_Detection])


class _Keyframe:
    """Boxes are kept along the map's axes, from where the ego is."""

    def __init__(self, scene: Scene, lidar: Measurement) -> None:
        assert scene.labels
        self._origin = np.array(lidar.pose.translation)
        objects, meta = scene.labels.at_keyframe(
            lidar.data.sample_token, lidar.header, Transform(np.eye(3), -self._origin)
        )
        self._racks = objects.select(
            np.flatnonzero(np.array(objects.classes, dtype=str) == "bicycle_rack")
        ).boxes
        labels = Sightings.of(
            objects.classes,
            boxes=_upright(objects.boxes),
            points=[entry.points for entry in meta.objects],
            radar_points=[entry.radar_points for entry in meta.objects],
            velocities=[entry.velocity[:2] if entry.velocity else (np.nan, np.nan) for entry in meta.objects],
            attributes=[entry.attribute or "" for entry in meta.objects],
        )
        self.labels = self._outside_racks(labels)

    def detections(self, found: Sequence[_Detection]) -> Sightings:
        if not found:
            return NOTHING_SEEN
        boxes = Boxes(
            np.array([each.translation for each in found]) - self._origin,
            np.array([each.size for each in found])[:, [1, 0, 2]],
            Rotation.from_quat(np.roll([each.rotation for each in found], -1, axis=1)).as_matrix(),
        )
        sightings = Sightings.of(
            [each.detection_name for each in found],
            scores=[each.detection_score for each in found],
            boxes=_upright(boxes),
            velocities=[each.velocity for each in found],
            attributes=[each.attribute_name for each in found],
        )
        return self._outside_racks(sightings)

    def _outside_racks(self, sightings: Sightings) -> Sightings:
        is_parked = np.zeros(len(sightings), bool)
        for inside in self._racks.members(sightings.boxes[:, :3]):
            is_parked[inside] = True
        return sightings[~(is_parked & np.isin(sightings.classes, ("bicycle", "motorcycle")))]


def read_frames(
    root: Path, results: Path, scenes: Sequence[str], notes: list[str]
) -> Iterator[tuple[Sightings, Sightings]]:
    """Without `scenes`, those that the results touch. Frames come in the file's order, which breaks ties."""
    if not is_nuscenes(root):
        raise InputError(f"'{root}' is not nuScenes. Name the folder that has its v1.0-* tables.")
    with open_nuscenes(root, scenes, ["lidar"], sweeps=False) as dataset:
        if not dataset.tables.is_labelled:
            raise InputError(f"'{root}' has no annotations. Is it the test set?")
        samples = dataset.tables.samples
        by_scene = {
            row.token: {each.data.sample_token: _Keyframe(scene, each) for each in scene.measurements}
            for row, scene in zip(dataset.chosen, dataset.scenes(), strict=True)
        }
    touched, answered = set(by_scene if scenes else ()), set()
    for token, listed in entries(results, "results", "nuScenes result file"):
        if token not in samples:
            raise InputError(
                f"{results}: '{root}' has no sample '{token}'. Is it the same version of nuScenes?"
            )
        if keyframe := by_scene.get(samples[token].scene_token, {}).get(token):
            touched.add(samples[token].scene_token)
            answered.add(token)
            yield keyframe.labels, keyframe.detections(_checked(listed, f"{results}, sample {token}"))
    if not touched:
        raise InputError(f"{results}: it has no sample under 'results'. Is it a nuScenes result file?")
    silent = [frame for scene in touched for token, frame in by_scene[scene].items() if token not in answered]
    if silent:
        notes.append(f"{len(silent)} samples of the scored scenes have no result, so all is missed there.")
    if len(touched) < len(by_scene):
        notes.append(
            f"Only the {len(touched)} scenes that have results are scored. Add --scene to say which count."
        )
    yield from ((frame.labels, NOTHING_SEEN) for frame in silent)


def _checked(listed: Any, place: str) -> list[_Detection]:
    try:
        found = _DETECTIONS.validate_python(listed)
    except ValidationError as error:
        raise InputError(f"{place}: {explain(error.errors()[0])}") from error
    if len(found) > MAX_DETECTIONS:
        raise InputError(f"{place}: it has {len(found)} detections, and the benchmark allows {MAX_DETECTIONS}.")
    for name in {each.detection_name.strip().lower() for each in found} - RANGES.keys():
        raise InputError(f"{place}: '{name}' is not a detection class. {suggest(name, RANGES)}")
    return found


def _upright(boxes: Boxes) -> Floats:
    return np.column_stack([boxes.centers, boxes.sizes, boxes.yaws])
