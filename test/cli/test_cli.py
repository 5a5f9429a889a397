import inspect
import json
import os
import subprocess
import sys

import cv2
import pytest
from samples import ROOT, SECOND, TEXT, text_bytes, write_bag

import corruption_injector
import robustness_monitor
from corruption_injector import InjectorClient
from corruption_injector.bags.reader import open_bag
from corruption_injector.cli.nodes import NodeCommand
from corruption_injector.cli.options import join_fault_settings
from corruption_injector.engine.ledger import Record
from corruption_injector.faults.registry import ENTRY_POINT_GROUP, all_faults
from corruption_injector.messages.message import Stream
from corruption_injector.ros import status
from corruption_injector.ros.routes import default_output
from corruption_injector.scenario.loading import parse_setting
from robustness_monitor.cli import command
from robustness_monitor.cli.tables import print_caveats
from robustness_monitor.detectors import catalogue
from robustness_monitor.experiments.gate.requirements import Requirement
from robustness_monitor.experiments.results import SweepResult
from robustness_monitor.fusion.weights import FusionReport
from robustness_monitor.health.health_report import HealthReport
from robustness_monitor.monitor.monitor_report import FrameRecord
from robustness_monitor.monitor.run_folder import Summary, read_summary
from robustness_monitor.monitor.settings import MonitorSettings
from robustness_monitor.testing import plugin
from robustness_monitor.testing.stack_replay import StackReplay
from robustness_monitor.testing.stack_under_test import StackUnderTest
from robustness_monitor.topics import FUSED_TOPIC, MARKERS_TOPIC, WEIGHTS_TOPIC

STATUS_MODELS = (
    status.Status,
    status.ClockStatus,
    status.FaultStatus,
    status.Onset,
    status.TopicStatus,
    status.Problem,
)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("corupt", "Did you mean 'corrupt'?"),
        ("corrupt BAG out", "No fault was given"),
        ("corrupt BAG out --fault fgo", "Unknown fault 'fgo'"),
        (
            "corrupt BAG out --fault gaussian_noise",
            "Did you mean 'gaussian_noise_camera' or 'gaussian_noise_lidar'?",
        ),
        ("corrupt BAG out --fault fog:6", "less than or equal to 5"),
        ("corrupt BAG out --fault fog:thick", "severity is 'thick'"),
        ("corrupt BAG out --fault fog visibility=15", "Did you mean 'visibility_m'?"),
        ("corrupt BAG out --fault fog start=soon", "not a duration"),
        ("corrupt BAG out --fault fog start=", "KEY=VALUE"),
        ("corrupt BAG out --fault fog:3 severity=4", "key comes once"),
        ("corrupt BAG out --suite kitti-c --fault fog alpha=1", "takes only names"),
        ("preview BAG out.png --fault fog alpha=9", "less than or equal to 3"),
        ("inject --fault fog rmp=1s", "Unknown parameter 'rmp'"),
        ("sweep BAG --out out --fault fog severity=3", "severities from --severity"),
        ("sweep BAG --out out --stack true --alarm /diagnostics@", "each side of the @"),
        ("health BAG --limit sector=off@", "each side of the @"),
        ("score --protocol trajectory --detections BAG --labels-topic /tf@", "each side of the @"),
        ("drive wall@ --out out", "each side of the @"),
        ("corrupt BAG out --fault fog --fault fog", "given twice"),
        ("corrupt BAG out --fault fog@/lidar/pionts", "Did you mean '/lidar/points'?"),
        ("corrupt BAG out --fault fog@/lidar/pionts --keep-going", "Did you mean '/lidar/points'?"),
        ("corrupt BAG out --fault fog@/radar/*", "no suitable topic matches '/radar/*'"),
        ("corrupt BAG out --fault fog@/tf", "/tf is tf2_msgs/msg/TFMessage"),
        ("corrupt BAG out --fautl fog", "--fault"),
        ("corrupt BAG out --scenario frame.yaml", "Did you mean 'camera_left'?"),
        ("corrupt BAG out --scenario frame.yml", "Did you mean 'frame.yaml'?"),
        ("corrupt BAG out --scenario frame.yaml --fault fog", "not both"),
        ("corrupt BAG out --fault fog --seed x", "--seed"),
        ("corrupt BAG taken --fault fog", "add --force"),
        ("corrupt BAG frame.yaml/out --fault fog", "Cannot write"),
        ("corrupt nowhere out --fault fog", "'nowhere' does not exist"),
        ("corrupt taken out --fault fog", "no metadata.yaml"),
        ("corrupt junk.db3 out --fault fog", "Cannot read the bag"),
        ("corrupt BAG out --scenario boxes.yaml", "'shear' needs /label. "),
        ("corrupt chatter out --fault object_noise", "has no topic to work on"),
        ("preview BAG out.gif", "should end in .png or .jpg"),
        ("preview BAG out.png --fault delay", "changes nothing that one frame"),
        ("preview BAG out.png --topic /tf", "Name a cloud, scan or image topic"),
        ("preview BAG out.png --frame 20", "has 20 messages"),
        ("convert taken out", "not a KITTI folder"),
        ("convert BAG out --seed 1", "--seed is for the synthetic drive"),
        ("convert BAG out.mcap --storage sqlite3", "names an MCAP file"),
        ("convert BAG out --vehicle hero", "no CARLA vehicle 'hero'"),
        ("info junk.db3", "not an sqlite3, MCAP or ROS 1"),
        ("info BAG --msg-path taken", "has no .msg file"),
        ("convert nowhere out", "does not exist"),
        ("convert synthetic taken", "add --force"),
        ("convert synthetic out --seconds -1", "not a duration"),
        ("detect BAG", "Name the bag to write"),
        ("detect BAG out --topic /lidar/point", "Did you mean '/lidar/points'?"),
        ("detect BAG out --topic /tf", "PointCloud2 topic is needed"),
        ("monitor BAG", "sensor-faults detect"),
        ("monitor BAG --detections /label", "Did you mean '/labels'?"),
        ("monitor BAG --max-range nan", "not a finite number"),
        ("play nowhere", "does not exist"),
        ("play BAG --rate 0", "--rate"),
        ("play BAG --wait-for /lidar/points@", "a node's name"),
        ("play BAG --wait-for /lidar-points@detector", "not a valid topic name"),
        ("inject", "nothing to do"),
        ("inject --topic /probe --fault fog@/prob", "Did you mean '/probe'?"),
        ("inject --topic /a:=/a", "uses '/a' twice"),
        ("inject --topic /a:=/c --topic /b:=/c", "uses '/c' twice"),
        ("inject --fault fog --ledger junk.db3", "add --force"),
        ("inject --topic /a --qos /a=relaible", "Did you mean 'reliable'?"),
        ("inject --topic /probe --qos /prob=5", "Did you mean '/probe'?"),
        ("inject --sensor-domain 233", "--sensor-domain"),
        ("inject --sensor-domain 41", "A bridge needs two"),
        ("corrupt BAG out --ledger nowhere", "does not exist"),
        ("corrupt BAG out --ledger frame.yaml --fault fog", "holds its own faults"),
        ("set fog 10s", "KEY=VALUE"),
        ("set fog --for soon", "not a duration"),
        ("demo --bag nowhere --out out", "does not exist"),
        ("demo --out taken", "add --force"),
        ("demo --seconds 0", "too short"),
    ],
)
def test_a_mistake_gets_one_line_status_2_and_no_output(
    cli, drive_bag, tmp_path, monkeypatch, arguments, cause
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("ROS_DOMAIN_ID", "41")
    (tmp_path / "taken").mkdir()
    (tmp_path / "junk.db3").write_text("junk")
    write_bag(tmp_path / "chatter", [(TEXT, 0, text_bytes(""))])
    (tmp_path / "frame.yaml").write_text("faults: [{type: spatial_misalignment, params: {frame: camera_lft}}]")
    (tmp_path / "boxes.yaml").write_text("faults: [{type: shear, params: {boxes: /label}}]")
    before = sorted(tmp_path.rglob("*"))
    result = cli(*(drive_bag if word == "BAG" else word for word in arguments.split()))
    assert (result.status, result.out, result.err.count("\n")) == (2, "", 1)
    assert cause in result.err
    assert sorted(tmp_path.rglob("*")) == before


def test_list_gives_every_parameter_with_its_unit(cli):
    faults = {fault["name"]: fault for fault in cli("list", "--json").json()}
    assert faults["fog"]["applies_to"] == ["cloud", "scan", "image"]
    assert faults["fog"]["params"]["alpha"]["levels"] == [0.005, 0.01, 0.02, 0.03, 0.06]
    said = " ".join(cli("list", "delay", "reorder", "camouflage").ok().out.split())
    assert (
        "latency [s]: Delay, before jitter. Severities 1 to 5: 0.05, 0.1, 0.2, 0.4, 0.8. "
        "At least 0 and at most 600." in said
    )
    assert all(each in said for each in ("Above 0 and at most 600.", "Default: [car, van, ", "Default: false."))
    for name, fault in faults.items():
        assert all(each.get("description") for each in fault["params"].values()), name
    assert len(cli("list").ok().out.splitlines()) == len(faults)
    assert "delay" in cli("list", "dealy").err


@pytest.mark.parametrize(
    "arguments",
    [
        ["--fault", "delay@/chatter", "latency=250ms", "start=1s", "IN", "OUT"],
        ["IN", "OUT", "--fault=delay", "topic=/chatter", "Latency=0.25", "start=1", "--seed", "0"],
        ["IN", "--fault", "delay@/chatter latency=250ms", "start=1s", "OUT"],
    ],
)
def test_a_fault_takes_its_schedule_and_parameters_as_pairs(cli, tmp_path, arguments):
    chatter = Stream.of("/chatter", TEXT.msgtype)
    bag = write_bag(tmp_path / "in", [(chatter, time * SECOND, text_bytes("")) for time in (1, 3, 5)])
    cli("corrupt", *({"IN": bag, "OUT": tmp_path / "out"}.get(word, word) for word in arguments)).ok()
    with open_bag(tmp_path / "out") as faulted:
        assert [each.time / SECOND for each in faulted.messages([faulted.find("/chatter")])] == [1, 3.25, 5.25]


def test_a_pair_may_hold_spaces_and_only_follows_a_fault():
    words = ["a=b", "--fault", "shear", "classes=[car, van]", "--limit", "sector=off", "c=d"]
    before, _, fault, *after = join_fault_settings(words)
    assert (before, after) == ("a=b", words[-3:])
    assert parse_setting(fault).params == {"classes": ("car", "van")}


@pytest.mark.parametrize(
    ("late", "lost", "said"),
    [
        (0, 0, ""),
        (0, 1, "No detections came for 1 frame that no fault held back."),
        (2, 0, "Detections missed the deadline for 2 frames that no fault held back for that long."),
    ],
)
def test_only_what_happened_is_said_of_unanswered_frames(capsys, late, lost, said):
    report = read_summary(ROOT / "test/stored/run_v1")
    del report.detectors[1:]
    report.detectors[0].run.unanswered.update(late=late, lost=lost)
    print_caveats(report)
    lines = [line for line in capsys.readouterr().err.splitlines() if "held back" in line]
    assert lines == ([f"Warning: {said}"] if said else [])


def test_help_imports_no_heavy_library():
    code = (
        "import sys, robustness_monitor.cli as cli;"
        "[cli.run([name, '--help']) for name in cli.command.commands];"
        "print(sorted({'numpy', 'numba', 'scipy', 'cv2', 'rclpy'} & set(sys.modules)), file=sys.stderr)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr == "[]\n"


def test_preview_draws_a_row_per_fault_and_sensor(cli, drive_bag, tmp_path):
    cli(
        "preview", drive_bag, tmp_path / "sheet.png", "--fault", "fog", "--fault", "camouflage", "--frame", 3
    ).ok()
    sheet = cv2.imread(str(tmp_path / "sheet.png"))
    assert sheet.shape[:2] == (24 + 3 * 24 + 180 + 2 * 106 + 4, 6 * 324 + 4)
    clean, *foggy = (sheet[252:358, 4 + 324 * column :][:, :320] for column in range(6))
    assert all(cv2.PSNR(clean, cell) < 20 for cell in foggy)
    assert foggy[4].std() < foggy[0].std() < clean.std()


def test_the_docs_describe_every_fault_as_the_registry_does():
    rows = [line.split(" | ") for line in (ROOT / "docs/reference/faults.md").read_text().splitlines()]
    assert [
        fault.name
        for fault in all_faults()
        if not any(f"`{fault.name}`" in row[0] and row[1:2] == [", ".join(fault.applies_to)] for row in rows)
    ] == []


@pytest.mark.slow
def test_without_rclpy_the_demo_says_so_and_runs_offline(cli, drive_bag, tmp_path):
    without_rclpy = "import sys; sys.modules['rclpy'] = None; from robustness_monitor.cli import main; main()"
    arguments = ["demo", "--bag", drive_bag, "--seconds", "7.2", "--out", tmp_path / "run"]
    result = subprocess.run([sys.executable, "-c", without_rclpy, *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Running offline instead of over DDS" in result.stderr
    assert "AP per fault" in result.stdout
    cli("report", tmp_path / "run").ok()
    radar = json.loads((tmp_path / "run/report.json").read_text())["detectors"][2]
    assert (radar["name"], radar["rce"], radar["episodes"]) == ("/radar/objects", None, [])
    assert "No fault reached it" in (tmp_path / "run/report.html").read_text()
    ap = {
        entry["name"]: entry["run"]["ap"]
        for entry in json.loads((tmp_path / "run/summary.json").read_text())["detectors"][0]["conditions"]
    }
    for fault in ("fog", "stuck_frame", "drop", "delay"):
        assert ap[fault] + 0.3 < min(ap["clean"], ap[f"after {fault}"]), fault
    lidar, stereo, radar, _ = json.loads((tmp_path / "run/summary.json").read_text())["detectors"]
    costs = {each["name"]: each["run"]["against_clean"] for each in lidar["conditions"]}
    assert (costs["clean"]["difference"], costs["after drop"]["difference"], costs["delay"]["rce"]) == (0, 0, 1)
    assert (list(stereo["robustness"]["faults"]), radar["robustness"]) == (["fog"], None)
    assert [each["run"]["against_clean"]["difference"] for each in radar["conditions"]] == [0]
    (row,) = (line for line in result.stdout.splitlines() if line.split()[:1] == ["delay"])
    assert (f"{costs['delay']['clean']:.2f} → 0.00" in row, row.count("not reached")) == (True, 2)


def keys_of(model):
    schema = model.model_json_schema(mode="serialization")
    return sorted(
        {key for each in (schema, *schema.get("$defs", {}).values()) for key in each.get("properties", ())}
    )


def public_surface():
    bench = {f"fusion-bench {name}": verb for name, verb in command.commands["fusion-bench"].commands.items()}
    verbs = command.commands | bench
    return {
        "corruption_injector": sorted(corruption_injector.__all__),
        "robustness_monitor": sorted(robustness_monitor.__all__),
        "corrupt": list(inspect.signature(corruption_injector.corrupt).parameters),
        "entry_points": [ENTRY_POINT_GROUP, catalogue.ENTRY_POINT_GROUP],
        "fixtures": [name for name in ("ros_stack", "synthetic_drive") if hasattr(plugin, name)],
        "topics": [
            default_output("/in"),
            *MonitorSettings().sources(),
            FUSED_TOPIC,
            WEIGHTS_TOPIC,
            MARKERS_TOPIC,
        ],
        "commands": {name: [param.opts[0] for param in verb.params] for name, verb in verbs.items()},
        "parameters": {
            verb.node: [*verb.settings, *verb.live_parameters]
            for verb in command.commands.values()
            if isinstance(verb, NodeCommand)
        },
        "signatures": {
            function.__qualname__: list(inspect.signature(function).parameters)
            for function in (
                corruption_injector.inject_faults,
                InjectorClient,
                StackUnderTest,
                StackUnderTest.replay,
                StackReplay.messages,
                StackReplay.time_to_alarm,
                StackReplay.false_alarms,
                *(getattr(InjectorClient, name) for name in vars(InjectorClient) if not name.startswith("_")),
            )
        },
        "status": {model.__name__: list(model.model_fields) for model in STATUS_MODELS},
        "formats": {
            model.__name__: keys_of(model)
            for model in (Record, Summary, FrameRecord, HealthReport, FusionReport, SweepResult, Requirement)
        },
        "faults": {fault.name: list(fault.params.model_fields) for fault in all_faults()},
    }


def test_the_public_surface_is_what_was_promised():
    """Entries may be added to the snapshot, but none may leave it."""
    assert public_surface() == json.loads((ROOT / "test/public_surface.json").read_text())


def test_list_and_the_control_client_start_without_numba_and_scipy(cli, tmp_path):
    code = (
        "import sys, corruption_injector.ros.client, robustness_monitor.cli as cli;"
        "cli.run(['list', '--json']);"
        "print(sorted({'numba', 'scipy'} & set(sys.modules)), file=sys.stderr)"
    )
    environment = {**os.environ, "XDG_CACHE_HOME": str(tmp_path)}
    first, later = (
        subprocess.run(
            [sys.executable, "-c", code], env=environment, capture_output=True, text=True, check=True
        )
        for _ in range(2)
    )
    assert (first.stderr, later.stderr) == ("['numba', 'scipy']\n", "[]\n")
    assert later.stdout == first.stdout
