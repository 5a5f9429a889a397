"""The same drive in disguise: each fault must do the same to the world, however the rig records it."""

from functools import cache

import cv2
import numpy as np
import pytest
from disguises import DISGUISES, Disguise, Distorted, Intensities, Remounted, light_drive, pixels_of, xyz_of
from samples import CAMERA, LIDAR

from corruption_injector.engine.engine import Engine
from corruption_injector.engine.ledger import LEDGER_STREAM, Record
from corruption_injector.faults.registry import all_faults, find_fault
from corruption_injector.messages import types
from corruption_injector.messages.camera_info import CameraInfo
from corruption_injector.messages.cloud import Cloud
from corruption_injector.messages.motion import MOTION_NAMES
from corruption_injector.messages.objects import Objects
from corruption_injector.messages.picture import Picture
from corruption_injector.messages.transforms import Transforms
from corruption_injector.rig.rig import Rig
from corruption_injector.runtime.injector import Injector
from corruption_injector.runtime.loop import as_recorded, run
from corruption_injector.scenario.model import FaultSpec, Scenario

ALL = {
    **DISGUISES,
    "rational": Distorted("rational_polynomial"),
    "all_at_once": Remounted(170, 20, 60) + Intensities(255) + DISGUISES["in_map"] + DISGUISES["twelve_bits"],
}
PLAIN = Disguise()
OTHER_DRAWS = ("renamed", "namespaced")
OTHER_PIXELS = ("binned", "cropped", "plumb_bob", "fisheye", "rational")
OTHER_AXES = ("tilted", "inverted", "sideways", "in_map", "in_map_unnamed", "all_at_once")
# These draw along the message's own axes, so only the lengths of their moves are the same.
ALONG_AXES = ("noise", "crosstalk", "sunlight")
# The drive has no motion sensors, and their faults do not ask where a sensor is.
FAULTS = [fault for fault in all_faults() if not fault.handlers.keys() & MOTION_NAMES.keys()]
# Nor has it depth images or a laser scanner. test/faults/indoors puts those in disguise.
FAULTS = [fault for fault in FAULTS if fault.applies_to not in (["depth"], ["scan"])]
CASES = {fault.name: (fault.name, {}) for fault in FAULTS if "apply_to" not in fault.params.model_fields}
CASES |= {
    "obstacle_in_map": ("ghost_obstacle", {"fixed_in": "map", "y": 3}),
    "obstacle_by_body": ("ghost_obstacle", {"frame": "base_link", "x": 9, "y": -2}),
}
for name in ("spatial_misalignment", "calibration_drift", "calibration_vibration"):
    pace = {"period": 0.1} if name == "calibration_drift" else {}
    CASES |= {name: (name, {"x": 0.3, "yaw": 3, **pace}), f"{name}_data": (name, {"apply_to": "data", **pace})}


@cache
def recording(name):
    disguise = ALL.get(name, PLAIN)
    messages, rig = disguise.on(light_drive()), Rig()
    rig.announce(each.stream for each in messages)
    for each in sorted(messages, key=lambda each: not each.stream.is_tf):
        rig.feed(each)
    return disguise, messages, rig, {each.topic: each.data for each in disguise.off(messages)}


def faulted(name, case):
    """Each topic's last message with the disguise taken off, and the outcomes by topic."""
    (disguise, messages, rig, _), (fault, params) = recording(name), CASES[case]
    topics = {key: disguise.topic("/labels") for key in ("boxes", "labels")}
    params = {key: value for key, value in topics.items() if key in find_fault(fault).params.model_fields} | {
        key: disguise.frame(value) if key in ("frame", "fixed_in") else value for key, value in params.items()
    }
    injector = Injector(Engine(Scenario(faults=[FaultSpec(type=fault, params=params)]), rig))
    output = list(run(as_recorded(messages), injector))
    records = [Record.decode(each.data) for each in output if each.stream is LEDGER_STREAM]
    assert [record.reason for record in records if record.is_trouble] == []
    last = {each.topic: each for each in output if each.stream is not LEDGER_STREAM}
    return {each.topic: each for each in disguise.off(list(last.values()))}, {each.topic for each in records}


@cache
def expected(case):
    return faulted("plain", case)


def near(first, second, share, least=0.0):
    return abs(first - second) <= share * abs(first) + least


def check_cloud(name, case, plain, other):
    clean = recording("plain")[3][LIDAR.topic]
    first, second, source = xyz_of(plain), xyz_of(other), xyz_of(clean)
    echoes = [Cloud.decode(data).column("intensity").ravel() for data in (plain, other)]
    if case.endswith("_data") and (name in OTHER_AXES or name.endswith(("named", "namespaced"))):
        # Another error, but still one rigid move of a plausible size.
        assert np.allclose(
            *(np.linalg.norm(xyz[99:] - xyz[:-99], axis=1) for xyz in (second, source)), atol=0.01
        )
        assert 0.005 < np.linalg.norm(second - source, axis=1).mean() < 1
    elif name in OTHER_DRAWS:
        assert near(len(source) - len(first), len(source) - len(second), 0.1, 20)
        assert near(echoes[0].mean(), echoes[1].mean(), 0.1)
        if len(first) == len(second) == len(source):
            assert near(*(np.linalg.norm(xyz - source, axis=1).mean() for xyz in (first, second)), 0.15, 1e-4)
    else:
        if name in OTHER_AXES and any(word in case for word in ALONG_AXES):
            first, second = (np.linalg.norm(xyz - source, axis=1, keepdims=True) for xyz in (first, second))
        assert first.shape == second.shape
        assert np.mean(np.abs(first - second).max(axis=1) > 1e-3) < (0.002 if "compensation" in case else 1e-9)
        assert np.abs(echoes[0] - echoes[1]).max() < 0.005


def check_image(name, case, plain, other):
    clean, shown = (pixels_of(recording(each)[3][CAMERA.topic]) for each in ("plain", name))
    first, second = pixels_of(plain) - clean.astype(np.float32), pixels_of(other) - shown.astype(np.float32)
    if name not in (*OTHER_DRAWS, *OTHER_PIXELS):
        is_finer = name in ("twelve_bits", "all_at_once")
        assert np.abs(first - second).mean() <= 0.1 * np.abs(first).mean() * is_finer
        return
    is_seen, fault = shown.any(axis=2), find_fault(CASES[case][0])
    is_placed = bool(fault.params().needs(Picture).camera)
    if case.endswith("_data") and name == "renamed":
        assert second.any()
    elif is_placed:
        first, second = (cv2.blur(np.abs(each), (15, 15))[is_seen] for each in (first, second))
        assert np.corrcoef(first.ravel(), second.ravel())[0, 1] > 0.85
        assert near(first.sum(), second.sum(), 0.35)
    elif case not in ("black_frame", "lens_dirt") or name in OTHER_PIXELS:
        # The way back smooths noise in single pixels.
        assert near(
            np.abs(first[is_seen]).mean(), np.abs(second[is_seen]).mean(), 0.6 if "noise" in case else 0.35
        )


def check_rest(name, case, plain, other):
    is_same_draw = name not in OTHER_DRAWS
    if plain.stream.is_tf and (is_same_draw or "vibration" not in case):
        poses = (
            [edge.transform.matrix for edge in Transforms.decode(each.data).edges[:2]]
            for each in (plain, other)
        )
        assert np.allclose(*poses, atol=1e-6)
    elif plain.msgtype == types.DETECTIONS_3D and (is_same_draw or plain.topic == "/labels"):
        assert np.allclose(*(Objects.decode(each.data).boxes.centers for each in (plain, other)), atol=0.02)
    elif plain.msgtype == types.CAMERA_INFO:
        first, second = (CameraInfo.decode(each.data).intrinsics for each in (plain, other))
        assert np.allclose(first, second) if is_same_draw else first[0, 0] == second[0, 0]


@pytest.mark.parametrize(
    "name",
    [
        each if each in ("all_at_once", "tilted", "binned") else pytest.param(each, marks=pytest.mark.slow)
        for each in ALL
    ],
)
def test_each_fault_does_the_same_in_disguise(name):
    disguise, wrong = ALL[name], {}
    for case, (fault, _) in CASES.items():
        (plain, plain_topics), (other, other_topics) = expected(case), faulted(name, case)
        is_timing = "any" in find_fault(fault).applies_to
        try:
            if is_timing and name in OTHER_DRAWS and "fraction" in find_fault(fault).params.model_fields:
                assert disguise.topic("/labels") not in other_topics
                continue
            assert {*map(disguise.topic, plain_topics)} == {t for t in other_topics if "robot2" not in t}
            assert plain.keys() == other.keys()
            for topic in plain_topics & plain.keys():
                assert (plain[topic].time, plain[topic].stamp) == (other[topic].time, other[topic].stamp)
                if is_timing:
                    continue
                if topic in (LIDAR.topic, CAMERA.topic):
                    check = check_cloud if topic == LIDAR.topic else check_image
                    check(name, case, plain[topic].data, other[topic].data)
                else:
                    check_rest(name, case, plain[topic], other[topic])
        except AssertionError as error:
            wrong[case] = str(error)[:200]
    assert not wrong, "\n".join(f"{case}: {cause}" for case, cause in wrong.items())


def test_every_fault_has_a_case_that_changes_the_plain_drive():
    assert {fault for fault, _ in CASES.values()} == {fault.name for fault in FAULTS}
    assert [case for case in CASES if not expected(case)[1]] == []
