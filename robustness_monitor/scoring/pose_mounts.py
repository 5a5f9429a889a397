"""Tells from their motion that two trajectories follow different frames of one robot."""

import math
from typing import NamedTuple

import numpy as np

from corruption_injector.geometry.transform import Floats

from .pose_errors import between, fit_vectors, positions, rms, turns

_STRIDES = (1, 10, 100)  # in frames: noise hides a mount in short steps, and drift in long ones
_MOST_STEPS = 2000
_LEAST_TURN, _LEAST_TURNING = math.radians(5), math.radians(1)
_LEAST_LEVER, _MOST_LEVER, _LEAST_ERROR = 0.05, 5.0, 1e-4  # metres


class MountSigns(NamedTuple):
    """What a fixed transform between the two frames explains most of the error by."""

    is_turned: bool
    is_shifted: bool


def mount_signs(reference: Floats, estimate: Floats) -> MountSigns:
    """Return whether other axes, or another origin, would at least halve the error of the paired poses."""
    is_turned = is_shifted = False
    for stride in (each for each in _STRIDES if 2 * each < len(reference)):
        starts = np.arange(0, len(reference) - stride, len(reference) // _MOST_STEPS + 1)
        true, found = (between(poses[starts], poses[starts + stride]) for poses in (reference, estimate))
        is_turned |= _is_turned(true, found)
        is_shifted |= _is_shifted(true, found)
    return MountSigns(is_turned, is_shifted)


def _bent(true: Floats, found: Floats) -> float:
    """By how much the steps' angles differ. A heading that drifts changes them, and no mount does."""
    return rms(np.linalg.norm(turns(true), axis=1) - np.linalg.norm(turns(found), axis=1))


def _is_turned(true: Floats, found: Floats) -> bool:
    true_turns, found_turns = turns(true), turns(found)
    bent = _bent(true, found)
    if _explaining_turn(positions(true), positions(found)) > max(_LEAST_TURN, 2 * bent):
        return True
    return (
        rms(true_turns) > max(_LEAST_TURNING, 4 * bent)
        and _explaining_turn(true_turns, found_turns) > _LEAST_TURN
    )


def _explaining_turn(true: Floats, found: Floats) -> float:
    """Roughly the angle by which the best turn moves the vectors, or zero unless it halves their error."""
    fit = fit_vectors(true, found)
    scaled = fit.scale * found
    turned = scaled @ fit.rotation.T
    return rms(turned - scaled) / rms(scaled) if 2 * rms(true - turned) < rms(true - scaled) else 0.0


def _is_shifted(true: Floats, found: Floats) -> bool:
    """A frame at `lever` from another moves by (R - I) @ lever more than it, in a step that turns by R."""
    fit = fit_vectors(positions(true), positions(found))
    error = rms(positions(true) - fit.scale * positions(found) @ fit.rotation.T)
    swings = (true[:, :3, :3] - np.eye(3)).reshape(-1, 3)
    if error < _LEAST_ERROR or rms(turns(true)) < max(_LEAST_TURNING, 4 * _bent(true, found)):
        return False
    for _ in range(10):  # the turn and the lever, each with the other held
        rest = fit.scale * positions(found) @ fit.rotation.T - positions(true)
        lever = np.linalg.lstsq(swings, rest.ravel(), rcond=0.01)[0]
        moved = positions(true) + (swings @ lever).reshape(-1, 3)
        fit = fit_vectors(moved, positions(found))
    left = rms(moved - fit.scale * positions(found) @ fit.rotation.T)
    return bool(2 * left < error and _LEAST_LEVER < np.linalg.norm(lever) < _MOST_LEVER)
