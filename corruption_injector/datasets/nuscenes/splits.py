"""The scenes of nuScenes's official splits, which its tables do not state."""

from collections.abc import Set

_VALIDATION_SPANS = (
    *((3, 3), (12, 18), (35, 36), (38, 39), (92, 110), (221, 221), (268, 278), (329, 332), (344, 346)),
    *((519, 524), (552, 565), (625, 627), (629, 630), (632, 638), (770, 771), (775, 775), (777, 778)),
    *((780, 784), (794, 800), (802, 802), (904, 917), (919, 931), (962, 963), (966, 969), (971, 972)),
    (1059, 1073),
)
VALIDATION = frozenset(f"scene-{n:04d}" for first, last in _VALIDATION_SPANS for n in range(first, last + 1))
MINI_VALIDATION = frozenset({"scene-0103", "scene-0916"})
MINI_SCENES = 10


def is_whole_split(scenes: Set[str], present: Set[str]) -> bool:
    """Whether these are all the scenes that are present, or all of those of a training or validation split."""
    held_out = [VALIDATION, *[MINI_VALIDATION] * (len(present) <= MINI_SCENES)]
    return scenes == present or any(scenes in (present & each, present - each) for each in held_out)
