import csv
import json
import shlex
import sys
from xml.etree import ElementTree

import pytest
from monitoring import car
from samples import MS, ROOT, SECOND, shared, write_bag
from sweeping import THINNING, figures, result, write_scans

from corruption_injector.bags.reader import open_bag
from corruption_injector.messages import types
from corruption_injector.messages.cdr import encode_clock
from corruption_injector.messages.message import Stream

pytestmark = pytest.mark.slow
PROGRAM = shlex.join([sys.executable, str(ROOT / "test/support/batch_program.py")])


@pytest.fixture
def sweep(cli, in_threads, tmp_path):
    with open_bag(write_scans(tmp_path / "scans")) as bag:
        messages = [(each.stream, each.time, each.data) for each in bag.messages()]
    recorded = [(Stream.of("/objects", types.DETECTIONS_3D), time, car(time)) for _, time, _ in messages[::2]]
    bag = write_bag(tmp_path / "my $(bag); x", sorted(messages + recorded, key=lambda each: each[1]))

    def call(program, *more, scenario=THINNING, out="out"):
        (tmp_path / "faults.yaml").write_text(scenario)
        faults = "--scenario", tmp_path / "faults.yaml", "--refine=0"
        return cli(
            "sweep",
            bag,
            "--out",
            tmp_path / out,
            "--batch",
            f"{PROGRAM} {{bag}} {{out}} {program}",
            *faults,
            *more,
        )

    return call


def test_own_metrics_reach_requirements_breaking_points_and_the_report(sweep, cli, tmp_path):
    out = tmp_path / "out"
    (tmp_path / "gate.yaml").write_text(
        "requirements: [{metric: points, least: 500, id: R-7, text: <Half> stay}]"
    )
    said = sweep(
        "metrics", "--severity=1,5", "--require", tmp_path / "gate.yaml", "--break-at=points<50%", "--refine=1"
    )
    assert (said.status, figures(out, "metrics", "points")) == (1, [1000, 820, 100])
    found = result(out)["detectors"][0]["faults"]["<thin>"]["breaking_points"]["points"]
    assert (found["holds_at"], found["breaks_at"], found["threshold"]) == (1, 3, 500)
    cases = ElementTree.parse(out / "junit.xml").findall(".//testcase[failure]")
    assert [each.get("name") for each in cases] == ["R-7: <thin> 5: points at least 500"]
    cli("report", out).ok()
    rows = json.loads((out / "report.json").read_text())["rows"]
    assert [(row["severity"], row["metrics"]["points"]) for row in rows] == [
        (0, 1000),
        (1, 820),
        (5, 100),
        (3, 460),
    ]
    table = csv.DictReader((out / "report.csv").read_text(encoding="utf-8-sig").splitlines())
    assert [row["points"] for row in table] == ["1000.0", "820.0", "100.0", "460.0"]
    assert "&lt;Half&gt; stay" in (out / "report.html").read_text()


@pytest.mark.parametrize("logged", ["stamp", "now"])
def test_a_late_scan_makes_a_late_answer_whenever_the_program_logs_it(sweep, tmp_path, logged):
    late = "faults: [{type: delay, topic: /lidar/points, params: {latency: 1s}}]"
    sweep(f"objects={logged} metrics", "--detections=/objects", "--severity=1,5", scenario=late).ok()
    assert figures(tmp_path / "out", "/objects", "ap") == [1, 1, 0]
    assert figures(tmp_path / "out", "/objects", "has_old_objects") == [0, 0, 0]


def test_a_pose_file_is_found_and_scored_against_the_clean_run_or_a_truth(sweep, tmp_path):
    sweep("poses", "--severity=5").ok()
    assert figures(tmp_path / "out", "/poses.tum", "rpe") == [pytest.approx(0), pytest.approx(0.9)]
    (tmp_path / "true.tum").write_text(
        "".join(f"{1 + step / 10:.1f} {2 * step} 0 0 0 0 0 1\n" for step in range(12))
    )
    sweep("poses", "--severity=5", "--trajectory=poses.tum", "--truth", tmp_path / "true.tum").ok()
    assert figures(tmp_path / "out", "/poses.tum", "rpe") == [pytest.approx(1), pytest.approx(1.9)]


def test_kitti_results_are_scored_by_the_protocol(cli, in_threads, kitti_bag, tmp_path):
    labels = shared("data/kitti_object/training/label_2")
    copy = shlex.join(["sh", "-c", 'cp "$0"/*.txt "$2"', str(labels), "{bag}", "{out}"])
    given = "--fault=fog", "--severity=1", "--refine=0", "--protocol=nuscenes"
    cli("sweep", kitti_bag("object"), "--out", tmp_path / "out", "--batch", copy, *given).ok()
    for metric in ("ap", "nuscenes_map"):
        assert figures(tmp_path / "out", "/results", metric) == [pytest.approx(1)] * 2


@pytest.mark.parametrize(("program", "cause"), [("die", "too thin a scan"), ("hang", "hangs")])
def test_a_program_that_dies_or_hangs_fails_its_trial(sweep, tmp_path, program, cause):
    said = sweep(f"metrics {program}", "--severity=5", "--timeout=8s")
    assert (said.status, cause in said.err, figures(tmp_path / "out", "metrics", "points")) == (
        1,
        True,
        [1000, None],
    )


def test_a_metric_that_is_left_out_under_a_fault_passes_no_gate(sweep, tmp_path):
    (tmp_path / "gate.yaml").write_text("requirements: [{metric: points, most: 5000}]")
    said = sweep("metrics forget", "--severity=5", "--require", tmp_path / "gate.yaml")
    assert (said.status, "there is no points" in said.out) == (1, True)


def test_a_change_in_an_own_metric_counts_unless_it_is_known_to_be_for_the_better(sweep, cli, tmp_path):
    night, out = tmp_path / "night", tmp_path / "out"
    sweep("metrics", "--severity=2", out="night").ok()
    sweep("metrics=1.5", "--severity=2").ok()
    statuses = [
        cli("report", out, "--no-worse-than", night, *way).status
        for way in ([], ["--higher=points"], ["--lower=points"])
    ]
    assert statuses == [1, 0, 1]
    assert "Gate failed" in (out / "report.html").read_text()


@pytest.mark.parametrize(
    ("program", "more", "cause"),
    [
        ("", [], "left nothing in {out}"),
        ("objects", ["--detections=/objets"], "Did you mean '/objects'"),
        ("objects", ["--alarm=/objects"], "an alarm is a"),
        ("metrics", ["--break-at=pionts<3"], "Did you mean 'points'"),
        ("metrics", ["--rate=1"], "--rate does not go with --batch"),
        ("metrics && true", [], "no shell"),
        ("metrics", ["--no-worse-than=nowhere"], "has no sweep to compare"),
    ],
)
def test_bad_usage_names_its_cause(sweep, program, more, cause):
    said = sweep(program, *more)
    assert (said.status, cause in said.err) == (2, True), said.err


@pytest.mark.parametrize(
    ("before", "after", "more", "finding"),
    [
        ("metrics", "metrics erratic", ["--higher=points"], "points went from 100 to"),
        ("objects", "objects late=500000000", ["--output=/objects"], "latency went from 0 to 0.5"),
    ],
)
def test_a_program_that_has_become_erratic_or_slow_fails(sweep, tmp_path, before, after, more, finding):
    sweep(before, "--severity=5", *more, out="night").ok()
    said = sweep(after, "--severity=5", *more, "--no-worse-than", tmp_path / "night")
    assert (said.status, finding in said.out) == (1, True)


@pytest.mark.parametrize("is_labelled", [True, False])
def test_a_program_that_is_late_even_when_clean_is_not_available(cli, in_threads, tmp_path, is_labelled):
    bag, out = write_scans(tmp_path / "bag", is_labelled=is_labelled), tmp_path / "out"
    late = f"{PROGRAM} {{bag}} {{out}} objects late=500000000"
    given = "sweep", bag, "--out", out, "--batch", late, "--fault=fog", "--severity=1", "--refine=0"
    assert "after the --deadline" in cli(*given).err
    if not is_labelled:
        cli(*given, "--output=/objects").ok()
        assert figures(out, "/objects", "availability") == [0, 0]
        cli(*given, "--deadline=0.6s").ok()
        assert figures(out, "/objects", "availability") == [1, 1]


@pytest.mark.parametrize(("late", "status"), [(200, 0), (500, 2)])
def test_late_labels_give_a_program_no_more_time(cli, in_threads, tmp_path, late, status):
    bag, out = write_scans(tmp_path / "bag", labels_late=600), tmp_path / "out"
    program = f"{PROGRAM} {{bag}} {{out}} objects late={late}000000"
    said = cli("sweep", bag, "--out", out, "--batch", program, "--fault=fog", "--severity=1", "--refine=0")
    assert (said.status, "after the --deadline" in said.err) == (status, bool(status))
    assert status or figures(out, "/objects", "availability") == [1, 1]


@pytest.mark.parametrize(("pace", "latency", "availability"), [(2, 500, 0), (1.09, 320, 0), (0.5, 200, 1)])
def test_a_recorded_clock_sets_the_pace_of_deadlines(cli, in_threads, tmp_path, pace, latency, availability):
    clock = Stream.of("/clock", types.CLOCK)
    rows = [(clock, time, encode_clock(time)) for time in range(SECOND, 3 * SECOND, 10 * MS)]
    with open_bag(write_scans(tmp_path / "scans")) as scans:
        rows = sorted([*rows, *scans.messages()], key=lambda each: each[1])
    rows = [(stream, 1000 * SECOND + round(time / pace), data) for stream, time, data in rows]
    bag, out = write_bag(tmp_path / "bag", rows), tmp_path / "out"
    program = f"{PROGRAM} {{bag}} {{out}} objects=now"
    fault = "--fault", "delay@/lidar/points", f"latency={latency}ms", "jitter=0ms", "--severity=5", "--refine=0"
    cli("sweep", bag, "--out", out, "--batch", program, "--detections=/objects", *fault).ok()
    assert figures(out, "/objects", "availability") == [1, availability]
    assert figures(out, "/objects", "latency")[1] == pytest.approx(latency / 1000, abs=0.005)
