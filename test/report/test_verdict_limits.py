"""A report says what its pass leaves open."""

import json
import os
import shutil
import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest
import searching
from reports import Page, assessment, coverage
from samples import LIDAR, write_bag

from corruption_injector.bags.reader import open_bag
from robustness_monitor.experiments.gate.requirements import Requirement, check_named
from robustness_monitor.report.assessment.combining import UNKNOWN_READERS, assess
from robustness_monitor.report.assessment.model import Evidence
from robustness_monitor.report.summary import summary

THIN, ROUGH = searching.PAIR
SEES = "{id: A, least_ap: 0.8}"
DRIVE = "drive", "wall/plain", "--driver=drivers:Counting"


@pytest.fixture
def run(cli, tmp_path, monkeypatch, in_threads):
    """Runs a sweep or a search of a detector that breaks above density_decrease 2.5."""
    (tmp_path / "code").mkdir()
    detector = searching.DETECTOR.replace("is_thin and is_rough", "is_thin")
    (tmp_path / "code/one_cue.py").write_text(detector)
    monkeypatch.syspath_prepend(tmp_path / "code")
    monkeypatch.chdir(tmp_path)
    searching.write_floor(tmp_path / "bag")

    def call(out, requirement, *more, verb="sweep", system="--detector=one_cue:detect"):
        searching.require(tmp_path, requirement or "")
        gate = ["--require=needs.yaml"] * bool(requirement)
        own = ["--refine=0"] * (verb == "sweep")
        call.said = cli(verb, "bag", system, "--out", out, *gate, *own, *more)
        assert (tmp_path / out / f"{verb}.json").exists(), call.said.err
        return tmp_path / out

    return call


def shown(folder):
    """The texts of the page and of the Markdown."""
    return Page(folder).text, (folder / "report.md").read_text().replace("\\", "")


def says(folder, text):
    return all(text in each for each in shown(folder))


@pytest.mark.slow
def test_a_comparison_names_both_gates_and_is_green_only_on_common_ground(run, cli):
    good, bad = run("good", SEES, ROUGH, "--severity=5"), run("bad", SEES, THIN, "--severity=5")
    assert "--combine" in cli("report", good, bad, "--no-pictures").ok().err
    assert says(good, "1 of 1 requirement met in good. The gate of bad failed. The two share no")
    assert (says(good, "--combine"), assessment(good)["state"]) == (True, "partial")
    same = run("same", SEES, ROUGH, "--severity=5")
    cli("report", good, same).ok()
    assert assessment(good)["headline"] == "Gate passed: 1 of 1 requirement met in good"
    assert assessment(good)["state"] == "passed"
    wider = run("wider", SEES, ROUGH, THIN, "--severity=5")
    cli("report", good, wider, "--no-pictures").ok()
    assert assessment(good)["state"] == "partial"  # what failed there was not tried here


@pytest.mark.slow
def test_a_search_without_a_find_gives_its_trials_and_caps(run, cli):
    out = run("out", SEES, f"{THIN}:0.5", ROUGH, "--trials=4", "--most-severity=2", verb="search")
    cli("report", out).ok()
    trials = searching.result(out)["trials"][1:]
    assert says(out, f"no failure in {len(trials)} trials, which is no proof")
    hardest = max(
        (trial for trial in trials if "density_decrease" in trial["strengths"]),
        key=lambda trial: next(one["severity"] for one in trial["faults"] if one["id"] == "density_decrease"),
    )
    assert hardest["strengths"]["density_decrease"] in assessment(out)["cautions"][0]
    assert "density_decrease up to severity 0.5, gaussian_noise_lidar up to severity 2" in Page(out).text


@pytest.mark.slow
def test_a_pass_shows_its_scope_and_the_misses_beyond_it(run, cli):
    out = run("out", "{id: A, severity: [1, 2], least_ap: 0.8}", THIN, "--severity=1,2,5")
    cli("report", out, "--no-pictures").ok()
    points = json.loads((out / "sweep.json").read_text())["detectors"][0]["faults"]["density_decrease"][
        "points"
    ]
    assert says(out, f"one_cue:detect: density_decrease at severity 1, 2 (up to {points[1]['strength']})")
    assert says(out, "misses the limit 'AP at least 0.8': one_cue:detect under density_decrease 5")
    assert assessment(out)["state"] == "partial"
    run("out", "{id: A, severity: 1, least_ap: 0.8}", THIN, "--severity=1,2")
    cli("report", out).ok()
    assert assessment(out)["headline"].endswith("met, with some trials not judged")


@pytest.mark.slow
def test_a_folder_without_a_gate_or_without_faults_takes_the_green_away(run, cli, tmp_path):
    good = run("good", SEES, ROUGH, "--severity=5")
    cli("report", good, run("free", None, THIN, "--severity=5"), "--combine").ok()
    assert says(tmp_path, "A result in free that no requirement covers misses the limit")
    assert assessment(tmp_path)["state"] == "partial"
    cli(*DRIVE, "--out=calm").ok()
    cli("report", good, "calm", "--force").ok()
    assert says(tmp_path, "1 of 1 requirement met, but nothing was judged in 1 folder")
    assert (says(tmp_path, "calm: The drive had no faults"), assessment(tmp_path)["state"]) == (True, "partial")


@pytest.mark.parametrize("verb", ["sweep", "drive"])
@pytest.mark.slow
def test_resuming_keeps_the_date_of_the_results(run, cli, tmp_path, monkeypatch, verb):
    monkeypatch.delitem(sys.modules, "drivers", raising=False)  # loaded by another test, its cells are in doubt

    def started(*more):
        run("out", SEES, ROUGH, "--severity=5", *more) if verb == "sweep" else cli(*DRIVE, "--out=out", *more)
        return json.loads((tmp_path / "out/origin.json").read_text())["started"]

    first = started()
    for cell in tmp_path.glob("out/cells/*/cell.json"):
        os.utime(cell, (10**9, 10**9))
    assert started() == "2001-09-09T01:46:40Z"
    assert started("--force") >= first


@pytest.mark.parametrize("name", ["release", "report"])
@pytest.mark.slow
def test_a_refused_report_leaves_no_earlier_one_to_publish(run, cli, tmp_path, name):
    good, out = run("good", SEES, ROUGH, "--severity=5"), ["--out=release.html"] * (name == "release")
    cli("report", good, run("other", None, ROUGH, "--severity=5"), "--combine", *out).ok()
    (tmp_path / "stopped/cells").mkdir(parents=True)
    assert (cli("report", good, "stopped", *out).status, len([*tmp_path.glob(f"{name}.*")])) == (2, 4)
    (tmp_path / f"{name}.csv").write_text("the user's own")
    assert "no result yet" in cli("report", good, "stopped", *out, "--force").err
    assert [each.suffix for each in tmp_path.glob(f"{name}.*")] == [".csv"]


@pytest.mark.slow
def test_a_batch_program_that_fails_anyway_fails_on_any_sensor(run, cli, tmp_path):
    program = "import sys; open(sys.argv[2] + '/metrics.json', 'w').write('{\"bumps\": 1}')"
    (tmp_path / "blind.py").write_text(program)
    system = f"--batch={sys.executable} blind.py {{bag}} {{out}}"
    out = run("out", "{metric: bumps, most: 0}", THIN, "--severity=1", system=system)
    assert "FAILED your own metrics under density_decrease 1" in run.said.out
    cli("report", out).ok()
    assert coverage(out) == {("density_decrease", "/lidar/points"): "failed"}


COUNTS_FRONT = """
import json, pathlib, sqlite3, sys, time
(file,) = pathlib.Path(sys.argv[1]).glob("*.db3")
query = "select sum(length(data)) from messages, topics t where t.id = topic_id and name = '/lidar/points'"
(size,) = sqlite3.connect(file).execute(query).fetchone()
pathlib.Path(sys.argv[2], "metrics.json").write_text(json.dumps({"size": size, **MORE}))
"""


@pytest.mark.parametrize(
    ("verb", "more", "front"),
    [("sweep", "{}", "passed"), ("search", "{}", "passed"), ("sweep", "{'now': time.time()}", "unknown")],
)
@pytest.mark.slow
def test_a_batch_program_passes_only_on_sensors_that_it_is_shown_to_read(run, cli, tmp_path, verb, more, front):
    with open_bag(tmp_path / "bag") as bag:
        messages = [(each.stream, each.time, each.data) for each in bag.messages()]
    rear = [(replace(LIDAR, topic="/rear/points"), *each[1:]) for each in messages if each[0] == LIDAR]
    shutil.rmtree(tmp_path / "bag")
    write_bag(tmp_path / "bag", sorted(messages + rear, key=lambda each: each[1]))
    (tmp_path / "front.py").write_text(COUNTS_FRONT.replace("MORE", more))
    system = f"--batch={sys.executable} front.py {{bag}} {{out}}"
    faults = f"{THIN}@/lidar/points", "--fault=cutout"
    few = ["--severity=1"] if verb == "sweep" else ["--trials=3", "--keep-timing"]
    out = run("out", "{metric: size, least: 1}", *faults, *few, verb=verb, system=system)
    cli("report", out).ok()
    assert coverage(out) == {
        ("density_decrease", "/lidar/points"): front,
        ("cutout", "/lidar/points"): front,
        ("cutout", "/rear/points"): "unknown",
    }
    assert (assessment(out)["state"], says(out, "not known"), says(out, UNKNOWN_READERS)) == (
        "partial",
        True,
        True,
    )
    assert assessment(out)["headline"].endswith("/rear/points")


@pytest.mark.parametrize(
    ("name", "verb"),
    [("snow", "sweep"), ("Snow@/lidar/points", "sweep"), ("fog", "search"), ("snow", "replay")],
)
def test_a_requirement_on_one_type_of_fault_is_not_met_by_another_with_that_id(run, cli, tmp_path, name, verb):
    (tmp_path / "s.yaml").write_text(f"faults: [{{id: {name}, type: lidar_crosstalk}}]")
    searching.require(tmp_path, f"{{fault: {name}, least_ap: 0.8}}")
    words = ("search", "--replay=s.yaml") if verb == "replay" else (verb, "--scenario=s.yaml")
    said = cli(*words, "bag", "--detector=one_cue:detect", "--out=out", "--require=needs.yaml")
    assert (said.status, "a fault of the type lidar_crosstalk, so" in said.err) == (2, True)


def test_other_ids_may_be_required_and_a_report_points_out_a_misleading_one(run, cli):
    faults = f"{ROUGH} id=rough", f"{ROUGH} id=snow"
    out = run("out", "{fault: rough, least_ap: 0.8}", *faults, "--severity=1")
    run.said.ok()
    cli("report", out).ok()
    assert says(out, "'snow' is of the type gaussian_noise_lidar, so it shows nothing about snow")


def failures(folder):
    """The failed cases in each suite of junit.xml, by the last word of its name."""
    suites = ElementTree.parse(folder / "junit.xml").getroot()
    return {each.get("name").split("/")[-1]: bool(each.findall("*/failure")) for each in suites}


@pytest.mark.slow
def test_junit_has_each_gate_that_a_report_checked(run, cli, tmp_path):
    same, now = run("same", SEES, THIN, "--severity=5"), run("now", "{most_rce: 1}", THIN, "--severity=5")
    (tmp_path / "code/one_cue.py").write_text(searching.DETECTOR)
    better = run("better", None, THIN, "--severity=5")
    assert cli("report", now, "--no-worse-than", better, "--no-pictures", "--out=gate.html").status == 1
    assert failures(now) == {"sensor_faults": False, "better": True}
    for more in (["--no-worse-than", same], ["--no-worse-than", same], []):
        cli("report", now, *more, "--no-pictures").ok()
        assert failures(now) == {"sensor_faults": False, "better": True, "same": False}

    cli("report", better, "--no-worse-than", now).ok()
    assert failures(better) == {"sensor_faults": False, "now": False}
    run("better", None, THIN, "--severity=5").joinpath("junit.xml").write_text("the user's own")
    assert "did not write it" in cli("report", better, "--no-worse-than", now).ok().err
    assert (better / "junit.xml").read_text() == "the user's own"


@pytest.mark.parametrize("verb", ["sweep", "search"])
@pytest.mark.slow
def test_a_report_needs_no_plugin(run, cli, verb):
    more = ["--severity=5"] if verb == "sweep" else ["--trials=2", "--confirm=0", "--keep-timing"]
    out = run("out", SEES, THIN, *more, verb=verb)
    for file in (out / f"{verb}.json", *out.glob("cells/*/scenario.yaml")):
        text = file.read_text().replace('"type": "density_decrease"', '"type": "short_sight"')
        file.write_text(text.replace("type: density_decrease", "type: short_sight"))
    cli("report", out, "--run-detectors").ok()
    assert coverage(out) == {("short_sight", "/lidar/points"): "failed"}


def test_the_summary_keeps_the_end_of_a_traceback():
    problem = "The trial crashed: " + "File a.py, line 1\n" * 50 + "ValueError in the end"
    evidence = Evidence(kind="sweep", folder="a", finished=True, system="", recordings=[], problems=[problem])
    (line,) = (each for each in summary(assess([evidence])).splitlines() if "The trial crashed" in each)
    assert (line.endswith("ValueError in the end"), len(line) < len(problem)) == (True, True)


@pytest.mark.parametrize(
    "limit",
    [
        {"most_rce": "30%"},
        {"longest_time_to_notice": "500ms"},
        {"metric": "gap at most", "least": "-1e-07"},
        {"metric": "latency", "most": "0.00001s"},
        {"metric": "least_ap", "least": "95%"},
    ],
)
def test_a_limit_is_read_back_from_its_name(limit):
    (check,) = Requirement(**limit).checks()
    assert check_named(check.name) == check
