"""A staged frame, in the terms of a benchmark's protocol."""

from dataclasses import fields, replace

import numpy as np

from corruption_injector.geometry.pinhole import BODY_FROM_OPTICAL, camera_centre, image_boxes
from corruption_injector.geometry.tf_tree import NoTransformError
from corruption_injector.geometry.transform import Floats, Transform

from ..scoring.kitti import DONT_CARE, KittiEvaluation
from ..scoring.nuscenes import KITTI_CLASSES, RANGES, NuScenesEvaluation, outside_racks
from ..scoring.object_table import ObjectTable
from ..scoring.waymo import WaymoEvaluation
from .frame_aligner import FrameAligner, LeftOutError
from .object_message import ObjectMessage
from .pairing import LostTfError

Official = KittiEvaluation | NuScenesEvaluation | WaymoEvaluation


def evaluate(protocol: str, aligner: FrameAligner, detections: ObjectMessage) -> Official:
    """An evaluation of this one frame, to be pooled. `detections` are in the aligner's axes."""
    evaluation: Official
    if protocol == "kitti":
        evaluation = KittiEvaluation()
        evaluation.add(*_for_kitti(aligner, detections))
        return evaluation
    if detections.boxes is None or aligner.labels.boxes is None:
        raise LeftOutError(f"{protocol} scores only 3D boxes")
    if aligner.view is not None:
        detections = detections.select(aligner.view.covers(detections.boxes.centers))
    if not np.all((detections.sightings.scores >= 0) & (detections.sightings.scores <= 1)):
        raise LeftOutError(f"{protocol} needs scores from 0 to 1")
    from_ego = _to_ego(aligner, along_map=protocol == "nuscenes")
    labels, found = (each.moved(from_ego, "") for each in (aligner.labels, detections))
    if protocol == "waymo":
        evaluation = WaymoEvaluation()
        evaluation.add(labels.sightings, found.sightings)
        return evaluation
    assert labels.boxes is not None
    racks, entries = (
        labels.boxes[labels.sightings.classes == "bicycle_rack"],
        labels.meta and labels.meta.objects,
    )
    is_nuscenes = bool(entries and entries[0].category)
    classes = None if is_nuscenes else KITTI_CLASSES if aligner.view else tuple(RANGES)
    evaluation = NuScenesEvaluation(classes, has_all_errors=False)
    evaluation.add(*(outside_racks(each.sightings, racks) for each in (labels, found)))
    return evaluation


def _to_ego(aligner: FrameAligner, *, along_map: bool) -> Transform:
    """The benchmarks measure from the vehicle, and nuScenes along the map's axes. Both need tf."""
    frame, transform, stamp = aligner.frame, Transform.identity(), aligner.labels.header.stamp
    body = frame.rig.body_frame(aligner.frame_id, frame.topic)
    try:
        if body != aligner.frame_id:
            transform = frame.rig.level_frame(body, stamp, frame.topic).inverse() @ aligner.to(body)
        if along_map and frame.rig.is_world(world := frame.rig.tf(frame.topic, body).root(body), frame.topic):
            turn = aligner.to(world).rotation @ transform.rotation.T
            transform = Transform(turn, np.zeros(3)) @ transform
    except LostTfError as error:
        raise LeftOutError(str(error)) from error
    except NoTransformError:
        pass
    return transform


def _for_kitti(aligner: FrameAligner, detections: ObjectMessage) -> tuple[ObjectTable, ObjectTable]:
    """KITTI's boxes stand upright in the camera's axes, and a detection's image box is its projection."""
    view, labels = aligner.view, aligner.labels
    if view is None:
        raise LeftOutError("kitti needs the view, image boxes, occlusion and truncation in the labels' meta")
    to_camera = BODY_FROM_OPTICAL @ _camera_pose(view.projection).inverse()
    if detections.boxes is None:
        if not aligner.is_labelled_camera(detections.header.frame_id):
            raise LeftOutError(f"'{detections.header.frame_id}' is not the camera that KITTI labels")
        found = detections.sightings
    else:
        shown, _ = image_boxes(view.projection, detections.boxes.corners(), (view.width, view.height))
        found = detections.moved(to_camera, "").sightings
        alphas = np.arctan2(found.boxes[:, 1], found.boxes[:, 0]) - found.boxes[:, 6] - np.pi / 2
        found = replace(found, image_boxes=shown, alphas=alphas)[np.isfinite(shown[:, 0])]
    wanted = labels.sightings if labels.boxes is None else labels.moved(to_camera, "").sightings
    regions = ObjectTable.of([DONT_CARE] * len(view.dont_care), image_boxes=view.dont_care)
    columns = {
        each.name: [getattr(part, each.name) for part in (wanted, regions)] for each in fields(ObjectTable)
    }
    return ObjectTable(**{name: np.concatenate(parts) for name, parts in columns.items()}), found


def _camera_pose(projection: Floats) -> Transform:
    """The intrinsics are upper triangular, so the rows give the optical axes, from the last one up."""
    forward = projection[2, :3] / np.linalg.norm(projection[2, :3])
    down = projection[1, :3] - forward * (projection[1, :3] @ forward)
    down /= np.linalg.norm(down)
    return Transform(np.column_stack([np.cross(down, forward), down, forward]), camera_centre(projection))
