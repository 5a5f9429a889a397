"""Faults in where the sensors are believed to be."""

import math

from scipy.spatial.transform import Rotation

from ..geometry.transform import Transform
from ..messages.transforms import Edge, Transforms
from .context import Context, Verdict
from .params import Params, graded, setting
from .registry import fault


class SpatialMisalignment(Params):
    """Shifts and turns a sensor's mount in tf, by one draw for the whole episode."""

    frame: str | None = setting(
        None, min_length=1, about="The child frame to move. Unset: each frame named *cam* whose parent is not"
    )
    translation_sigma: float = graded(
        0.04, 0.08, 0.12, 0.16, 0.20, unit="m", most=100, about="Standard deviation per axis"
    )
    # The benchmark adds N(0, 0.004 s) to each matrix entry. This is the nearest true rotation.
    rotation_sigma: float = graded(
        *(math.degrees(0.004 * severity / math.sqrt(2)) for severity in range(1, 6)),
        unit="deg",
        most=180,
        about="Standard deviation per axis",
    )


@fault("spatial_misalignment", SpatialMisalignment, on=Transforms)
def spatial_misalignment(
    transforms: Transforms, params: SpatialMisalignment, context: Context
) -> Transforms | Verdict:
    edges = tuple(
        _misaligned(edge, params, context) if is_chosen_mount(edge, params.frame) else edge
        for edge in transforms.edges
    )
    return Transforms(edges) if context.draw else Verdict.UNTOUCHED


def is_chosen_mount(edge: Edge, frame: str | None) -> bool:
    if frame is not None:
        return edge.child.lstrip("/") == frame.lstrip("/")
    return "cam" in edge.child.lower() and "cam" not in edge.header.frame_id.lower()


def _misaligned(edge: Edge, params: SpatialMisalignment, context: Context) -> Edge:
    rng = context.episode_rng(edge.child)
    shift = rng.standard_normal(3) * params.translation_sigma
    turn = rng.standard_normal(3) * params.rotation_sigma
    context.draw[edge.child] = {"translation_m": shift.tolist(), "rotation_deg": turn.tolist()}
    error = Transform.from_rotation(Rotation.from_rotvec(turn, degrees=True), shift)
    return Edge.of(edge.header, edge.child, edge.transform @ error)
