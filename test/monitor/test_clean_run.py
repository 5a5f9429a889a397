"""`monitor --clean-run`: costs and times for several detectors, from an earlier run without faults."""

import re
import shutil

import numpy as np
import pytest
from monitoring import LABELS, PERIOD, car, objects
from samples import LIDAR, SECOND, cloud_bytes

from corruption_injector.bags.reader import open_bag
from corruption_injector.bags.writer import create_bag
from corruption_injector.messages import types
from corruption_injector.messages.message import Message, Stream

BOTH = "--detections=/quick", "--detections=/slow", f"--sensor={LIDAR.topic}"
FAULT = "--fault=duplicate:5 start=0.95 duration=1"  # on frames 10 to 19
BLIND = {"/quick": range(10, 20), "/slow": range(13, 26)}


def record(cli, folder, *, blind=None, x=10.0, clean_blind=()):
    """Forty frames of one car. The detectors run after the fault, and miss the car in their blind frames."""
    times = [SECOND + index * PERIOD for index in range(40)]
    with create_bag(source := folder / "sensors") as out:
        for now in times:
            out.write(Message(LIDAR, now, cloud_bytes(stamp=now)))
            out.write(Message(Stream.of(*LABELS), now, car(now, x)))
    if blind:
        cli("corrupt", source, source := folder / "faulted", FAULT).ok()
    with open_bag(source) as bag, create_bag(folder / "bag") as out:
        out.write_all(bag.messages())
        for topic in BLIND:
            for index, now in enumerate(times):
                data = objects(now) if index in (blind[topic] if blind else clean_blind) else car(now, x)
                out.write(Message(Stream.of(topic, types.DETECTIONS_3D), now + 1000, data))
    return folder / "bag"


def clean_run(cli, tmp_path, *options, **scene):
    cli("monitor", record(cli, tmp_path / "a", **scene), *BOTH, "--out", tmp_path / "clean", *options).ok()
    return f"--clean-run={tmp_path / 'clean'}"


def times(report):
    return [
        (episode["time_to_degrade"], episode["time_to_recover"])
        for each in report["detectors"]
        for episode in each["episodes"]
    ]


def test_each_detector_gets_its_own_times_and_cost(cli, tmp_path):
    earlier, bag = clean_run(cli, tmp_path), record(cli, tmp_path / "b", blind=BLIND)
    cli("monitor", bag, *BOTH, earlier, "--out", tmp_path / "run").ok()
    report = cli("monitor", tmp_path / "run", "--json").json()
    assert np.allclose(times(report), [(0, 0), (0.3, 0.6)])
    quick, slow = (each["conditions"][1]["run"]["against_clean"] for each in report["detectors"])
    assert (quick["clean"], quick["faulted"], slow["clean"]) == (1, 0, 1)
    assert slow["faulted"] == pytest.approx(20 / 90)  # a recall of 0.3


def test_a_miss_that_the_clean_run_has_too_is_not_the_faults(cli, tmp_path):
    earlier = clean_run(cli, tmp_path, clean_blind=range(13, 16))
    bag = record(cli, tmp_path / "b", blind=dict.fromkeys(BLIND, range(13, 16)))
    report = cli("monitor", bag, *BOTH, earlier, "--json").json()
    assert times(report) == [(None, None)] * 2
    assert report["detectors"][0]["conditions"][1]["run"]["against_clean"]["rce"] == 0


def test_another_recording_with_the_same_stamps_gives_no_cost_and_no_times(cli, tmp_path):
    earlier, bag = clean_run(cli, tmp_path, x=11.0), record(cli, tmp_path / "b", blind=BLIND)
    report = cli("monitor", bag, *BOTH, earlier, "--json").json()
    assert times(report) == [(None, None)] * 2
    for detector in report["detectors"]:
        assert (detector["robustness"], detector["episodes"][0]["frames_compared"]) == (None, 0)
        assert "the clean run answered only 0 of the 10 frames" in detector["no_cost"]


def test_a_run_that_cannot_stand_for_the_clean_one_is_refused(cli, tmp_path):
    earlier, bag = clean_run(cli, tmp_path), record(cli, tmp_path / "b", blind=BLIND)
    cli("monitor", bag, *BOTH, "--out", tmp_path / "faulted").ok()
    frames = shutil.copytree(tmp_path / "clean", tmp_path / "older") / "frames.jsonl"
    frames.write_text(re.sub('"labels_checksum":"\\w+",', "", frames.read_text()))
    for options, cause in (
        ((*BOTH, earlier, "--max-range=20"), "another --max-range"),
        ((earlier,), "did not score /detector/detections"),
        ((*BOTH, f"--clean-run={tmp_path / 'faulted'}"), "faults reached /quick"),
        ((*BOTH, f"--clean-run={bag}"), "a folder that `monitor --out` wrote"),
        ((*BOTH, f"--clean-run={frames.parent}"), "no checksum of its labels"),
        ((*BOTH, earlier, "--out", tmp_path / "clean", "--force"), "overlaps the input"),
        (("--detections=/quick", "--clean=/slow", earlier), "not both"),
    ):
        said = cli("monitor", bag, *options)
        assert (said.status, cause in said.err) == (2, True), said.err
