"""How each source counted in one fused frame."""

from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import BaseModel

from corruption_injector.messages.versioned import VersionedJson

from .fuser import Fusion


class SourceWeight(BaseModel):
    """One source's state, trust and weight in a fused frame."""

    name: str
    state: Literal["used", "left_out"]
    trust: float  # from 0 to 1
    weight: float  # its mean share in the fused scores
    reasons: list[str]


class FusionReport(VersionedJson):
    """The message that says how each source counted in a fused frame."""

    stamp: int | None  # that of the detections. None if no source gave any
    rule: str
    sources: list[SourceWeight]
    objects: list[list[float]]  # in the detections' order: each source's share in the score


def report_of(
    fusion: Fusion, stamp: int | None, rule: str, names: Sequence[str], absences: Mapping[str, str]
) -> FusionReport:
    """`absences` say why a source had no reading."""
    means = (fusion.scores @ fusion.weights / max(fusion.scores.sum(), 1e-12)).tolist()
    sources = [
        SourceWeight(
            name=name,
            state="used" if standing.trust else "left_out",
            trust=round(standing.trust, 3),
            weight=round(mean, 3),
            reasons=[absences[name]] if name in absences else standing.doubts,
        )
        for name, standing, mean in zip(names, fusion.standings, means, strict=True)
    ]
    return FusionReport(stamp=stamp, rule=rule, sources=sources, objects=fusion.weights.round(3).tolist())
