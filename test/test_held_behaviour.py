"""Holds what the commands write from a seeded drive, so that moving code can be told from changing it.

Counts, times and a few means are compared everywhere. Float bytes vary with the CPU and the libraries, so
hashes of the payloads are compared only on the platform that recorded them. A topic that a fault leaves alone
must equal the clean one byte for byte, on any platform.

    python test/test_held_behaviour.py               # record test/stored/held again
    python test/test_held_behaviour.py -k fog        # or only a part: it takes pytest's options

Record after a change that is meant, and read the diff. To have exact hashes on another platform, record there
before starting a move. With another version's tree in PYTHONPATH, it records that version.
"""

import dataclasses
import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
from collections import Counter, defaultdict
from functools import cache, lru_cache
from importlib.metadata import version
from pathlib import Path

import cv2
import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features
from rosbags.highlevel import AnyReader

from corruption_injector.faults.registry import find_fault

HELD = Path(__file__).parent / "stored/held"
RECORD = "SENSOR_FAULTS_RECORD_HELD"
IS_RECORDING = bool(os.environ.get(RECORD))
TOLERANCE = {"rel": 1e-3, "abs": 1e-4}
LEDGER = "/injector/ledger"
BOOKKEEPING = ("/injector/seal", "/inputs")  # notes about the messages, for the monitor

pytestmark = pytest.mark.slow

STACKED = """
seed: 11
faults:
  - {type: fog, severity: 2.5, start: 100ms, duration: 200ms}
  - {type: gaussian_noise_lidar, severity: 4, ramp: 300ms}
  - {type: darkness, topic: /camera/left/*, every: 200ms, duration: 100ms}
  - {type: spatial_misalignment, start: 200ms, params: {frame: camera_right}}
  - {type: object_noise, topic: /radar/objects, probability: 0.5}
  - {id: slow_link, type: delay, topic: /lidar/points, params: {latency: 120ms, jitter: 30ms}}
"""
ON_THE_ROAD = """
seed: 5
faults:
  - {type: sector_blockage, severity: 5, start: 600ms}
  - {type: darkness, severity: 4, start: 700ms}
  - {type: object_bias, topic: /radar/objects, start: 800ms}
"""
SWEPT = """
faults:
  - {type: fog}
  - {type: gaussian_noise_lidar}
  - {type: darkness}
  - {type: object_noise, topic: /radar/objects}
"""


@cache
def this_platform():
    features = get_host_cpu_features()
    switches = ("NPY_DISABLE_CPU_FEATURES", "NUMBA_CPU_NAME", "OPENBLAS_CORETYPE", "OPENCV_CPU_DISABLE")
    return {
        **{name: version(name) for name in ("numpy", "numba", "scipy")},
        "opencv": cv2.__version__,
        "system": " ".join([platform.system(), platform.machine(), *platform.libc_ver()]),
        "cpu": " ".join(sorted(f for f, on in features.items() if on and f.startswith(("avx", "fma", "sse")))),
        **{name: os.environ[name] for name in switches if name in os.environ},
    }


def stored(file):
    path = HELD / f"{file}.json"
    return json.loads(path.read_text()) if path.exists() else {"platform": None, "cases": {}}


def leaves(value, path=()):
    """Each plain value of a message or of JSON, with the way to it."""
    if dataclasses.is_dataclass(value):
        value = {name: each for name, each in vars(value).items() if name[0].islower()}  # no constants
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, dict | list) and value:
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, (*path, key))
    else:
        yield path, value


def flat(value):
    return {" ".join(map(str, path)): each for path, each in leaves(value)}


def cloud_figures(cloud):
    rows = cloud.data.reshape(-1, cloud.point_step)
    starts = {field.name: field.offset for field in cloud.fields}
    yield "points", len(rows)
    for name in ("x", "y", "z", "intensity") if len(rows) > 1 else ():
        values = rows[:, starts[name] : starts[name] + 4].copy().view("<f4").ravel().astype(float)
        # Offset from zero, so that a relative tolerance suits it. Noise shows in the roughness.
        yield f"{name} above -1", np.maximum(values + 1, 0).mean()
        yield f"{name} size", np.abs(values).mean()
        yield f"{name} roughness", np.abs(np.diff(values)).mean()


def depth_figures(image):
    millimetres = image.data.reshape(image.height, -1)[:, : 2 * image.width].copy().view("<u2").astype(float)
    yield "readings", np.count_nonzero(millimetres)
    yield "depth", millimetres.mean()
    yield "roughness", np.abs(np.diff(millimetres)).mean()


def scan_figures(scan):
    is_return = np.isfinite(scan.ranges)
    yield "returns", is_return.sum()
    yield "range", scan.ranges[is_return].mean()
    yield "intensity", scan.intensities.mean()


def image_figures(image):
    pixels = image.data.reshape(image.height, image.width, 3)
    yield from zip(("channel 0", "channel 1", "channel 2"), cv2.mean(pixels), strict=False)
    yield "top left", np.mean(cv2.mean(pixels[: image.height // 2, : image.width // 2])[:3])
    yield "roughness", np.mean(cv2.mean(cv2.absdiff(pixels[:, 1:], pixels[:, :-1]))[:3])


def field_figures(message):
    """The size of each numeric field, summed over the message's lists."""
    sums = Counter()
    for path, value in leaves(message):
        names = [key for key in path if isinstance(key, str)]
        if isinstance(value, int | float) and value and not {"stamp", "time"} & set(names):
            sums[".".join(names[-3:])] += abs(value)
    if hasattr(message, "detections"):
        sums["objects"] = len(message.detections)
    return sums.items()


def figures_of(topic, message):
    if hasattr(message, "point_step"):
        return cloud_figures(message)
    if hasattr(message, "encoding"):
        return depth_figures(message) if message.encoding == "16UC1" else image_figures(message)
    if hasattr(message, "ranges"):
        return scan_figures(message)
    if message.__msgtype__ != "std_msgs/msg/String":
        return field_figures(message)
    content = json.loads(message.data)
    return [(content["outcome"], 1)] if topic == LEDGER else field_figures(content)


def digest(parts):
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part if isinstance(part, bytes) else repr(part).encode())
    return hashed.hexdigest()[:16]


def read_topics(bag):
    """By topic: each message's log time, payload and type; and a function that decodes the last two."""
    topics = defaultdict(list)
    with AnyReader([bag]) as reader:
        for connection, time, payload in reader.messages():
            topics[connection.topic].append((time, bytes(payload), connection.msgtype))
        return topics, reader.typestore.deserialize_cdr


@lru_cache(maxsize=1)
def read_source(bag):
    return read_topics(bag)[0]


def describe(topic, messages, decode):
    totals, stamps = Counter(), []
    for time, payload, msgtype in messages:
        message = decode(payload, msgtype)
        header = getattr(message, "header", None)
        stamps.append((time, header and (header.stamp.sec, header.stamp.nanosec, header.frame_id)))
        for name, value in figures_of(topic, message):
            totals[name] += float(value) / len(messages)
    return {
        "messages": len(messages),
        "times": digest(stamps),
        "hash": digest(part for time, payload, _ in messages for part in (time, payload)),
        **{name: float(f"{total:.7g}") for name, total in sorted(totals.items())},
    }


def written(bag, source=None):
    """The topics of `bag` that are not exactly as in `source`."""
    before, (after, decode) = read_source(source) if source else {}, read_topics(bag)
    return {
        topic: describe(topic, after[topic], decode)
        for topic in sorted({*before, *after})
        if after[topic] != before.get(topic) and not topic.endswith(BOOKKEEPING)
    }


def differences(held, found, is_exact):
    """Both are figures by topic. Hashes count only if `is_exact`."""
    for topic in sorted({*held, *found}):
        if topic not in held or topic not in found:
            yield f"{topic}: {'no longer' if topic in held else 'newly'} written or changed"
            continue
        for name in sorted({*held[topic], *found[topic]}):
            # A sum of zero is not stored.
            was, now = held[topic].get(name, 0.0), found[topic].get(name, 0.0)
            expected = pytest.approx(was, **TOLERANCE) if isinstance(was, float) and not is_exact else was
            if now != expected and repr(now) != repr(was) and (is_exact or name != "hash"):
                yield f"{topic}: {name} was {was}, and is {now}"


def hold(file, case, found):
    held = stored(file)
    assert found, f"{case} wrote nothing to hold"
    if IS_RECORDING:
        # Hashes of two platforms cannot share a file.
        cases = {**(held["cases"] if held["platform"] == this_platform() else {}), case: found}
        blocks = [
            f" {json.dumps(name)}: {{\n"
            + ",\n".join(f"  {json.dumps(topic)}: {json.dumps(each)}" for topic, each in topics.items())
            + "\n }"
            for name, topics in sorted(cases.items())
        ]
        HELD.mkdir(exist_ok=True)
        text = f'{{"platform": {json.dumps(this_platform())},\n"cases": {{\n' + ",\n".join(blocks) + "\n}}\n"
        (HELD / f"{file}.json").write_text(text)
        return
    assert case in held["cases"], f"{case} is not held. Record it: see the top of this file."
    changes = list(differences(held["cases"][case], found, held["platform"] == this_platform()))
    if changes:
        pytest.fail("\n".join(f"{case}, {change}" for change in changes), pytrace=False)


def picked(content, names):
    return {
        name: float(f"{value:.7g}") if isinstance(value, float) else value
        for name, value in flat({name: content[name] for name in names}).items()
        if not {"curve", "cells", "latency_ms", "metrics", "clean_metrics", "withheld", "repeats"}
        & set(name.split())
    }


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("held")
    yield path
    shutil.rmtree(path)


@pytest.fixture
def make(cli, folder):
    """Runs a command whose output is `name`, once for all the tests."""

    def once(name, verb, source, *options):
        if not (folder / name).exists():
            cli(verb, source, folder / name, *options).ok()
        return folder / name

    return once


@pytest.fixture
def drive(make):
    return make(
        "drive", "convert", "synthetic", "--seed=1", "--seconds=0.4", "--jobs=1", "--sensor=lidar,camera,radar"
    )


@pytest.fixture
def stage(make, folder):
    """Gives a bag of the chain from a faulted drive to its fusion, and the bag that it was made from."""
    (folder / "road.yaml").write_text(ON_THE_ROAD)
    sources = ("lidar=/lidar/found", "stereo=/stereo/found", "radar=/radar/objects")
    steps = {
        "road": ("convert", "--seed=2", "--seconds=1.2", "--jobs=1", "--sensor=lidar,camera,radar"),
        "faulted": ("corrupt", "--scenario", folder / "road.yaml", "--jobs=1"),
        "detect lidar": ("detect", "--detector=lidar", "--output=/lidar/found"),
        "detect stereo": ("detect", "--detector=stereo", "--output=/stereo/found"),
        "health": ("health", "--warm-up=400ms"),
        "fuse": ("fuse", *(f"--source={each}" for each in sources), "--depends=lidar=/lidar/points"),
    }

    def as_far_as(last):
        bag = "synthetic"
        for name, (verb, *options) in steps.items():
            source, bag = bag, make(name.replace(" ", "_"), verb, bag, *options)
            if name == last:
                return bag, source
        raise KeyError(last)

    return as_far_as


def test_the_synthetic_drive(drive):
    hold("drive", "convert synthetic", written(drive))


def pytest_generate_tests(metafunc):
    if "fault" in metafunc.fixturenames:
        metafunc.parametrize("fault", stored("catalogue")["cases"].get("list", {}))


def test_every_fault_is_held(cli):
    faults = cli("list", "--json").json()
    hold("catalogue", "list", {each["name"]: {"applies_to": each["applies_to"]} for each in faults})


def test_a_fault(cli, drive, tmp_path, fault):
    out = tmp_path / "faulted"
    if all(".navigation." in each.__module__ for each in find_fault(fault).handlers.values()):
        import motion_samples  # here, as only pytest puts test/support on the path
        from samples import write_bag

        spinning = [motion_samples.imu(0.8, rates=(40, 0, 0))] * (fault == "imu_clipping")
        drive = write_bag(tmp_path / "motion", motion_samples.drive(8) + spinning)
    elif find_fault(fault).applies_to in (["depth"], ["scan"]):
        from indoor_samples import indoor_drive
        from samples import write_bag

        drive = write_bag(tmp_path / "indoors", indoor_drive())
    cli("corrupt", drive, out, f"--fault={fault}:4", "--seed=7", "--jobs=1").ok()
    found = written(out, drive)
    shutil.rmtree(out)
    assert found.keys() - {LEDGER}, f"{fault} changed nothing, so nothing of it would be held"
    hold("faults", fault, found)


def test_a_stacked_and_scheduled_scenario(make, drive, folder):
    (folder / "stacked.yaml").write_text(STACKED)
    bag = make("stacked", "corrupt", drive, "--scenario", folder / "stacked.yaml", "--jobs=1")
    hold("scenario", "stacked", written(bag, drive))


@pytest.mark.parametrize("command", ["detect lidar", "detect stereo", "health", "fuse"])
def test_what_a_command_adds_to_a_faulted_drive(stage, command):
    hold("perception", command, written(*stage(command)))


def test_the_monitors_figures(cli, stage):
    topics = ("/lidar/found", "/stereo/found", "/radar/objects", "/fusion/detections")
    report = cli("monitor", stage("fuse")[0], *(f"--detections={each}" for each in topics), "--json").json()
    found = {}
    for each in report["detectors"]:
        found[each["topic"]] = picked(each, ("run", "episodes", "robustness", "left_out"))
        for condition in each["conditions"]:
            figures = picked(condition["run"], ("frames", "labels", "precision", "recall", "ap", "phantoms"))
            found[f"{each['topic']} under {condition['name']}"] = figures
    hold("monitor", "monitor", found)


def test_a_sweeps_figures(cli, drive, tmp_path):
    (tmp_path / "swept.yaml").write_text(SWEPT)
    options = ("--severity=2,5", "--seed=3", "--refine=0", "--jobs=1")
    cli("sweep", drive, "--out", tmp_path / "sweep", "--scenario", tmp_path / "swept.yaml", *options).ok()
    found = {}
    for each in json.loads((tmp_path / "sweep/sweep.json").read_text())["detectors"]:
        name = each["producer"]["name"]
        found[name] = picked(each, ("clean", "ap_cor", "rce", "mrr"))
        for fault, result in each["faults"].items():
            found[f"{name} under {fault}"] = picked(result, ("points", "ap_cor", "rce", "breaking_point"))
    hold("sweep", "sweep", found)


@pytest.mark.parametrize(
    ("change", "here", "elsewhere"),
    [
        ({}, 0, 0),
        ({"hash": "b"}, 1, 0),
        ({"x size": 10.001}, 1, 0),
        ({"x size": 10.1}, 1, 1),
        ({"messages": 3}, 1, 1),
        ({"times": "b"}, 1, 1),
    ],
)
def test_what_counts_as_a_change(change, here, elsewhere):
    held = {"messages": 4, "times": "a", "hash": "a", "x size": 10.0}
    for is_exact, count in ((True, here), (False, elsewhere)):
        assert len(list(differences({"/scan": held}, {"/scan": {**held, **change}}, is_exact))) == count


if __name__ == "__main__":
    environment = {**os.environ, RECORD: "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    # Not `-m pytest`, which would put the current folder before PYTHONPATH.
    command = [sys.executable, "-c", "import sys; del sys.path[0]; import pytest; sys.exit(pytest.main())"]
    # The catalogue comes first, as it names the faults to record.
    for options in ([f"{__file__}::test_every_fault_is_held"], [__file__, *sys.argv[1:]]):
        if status := subprocess.call([*command, "-q", *options], env=environment):
            sys.exit(status)
