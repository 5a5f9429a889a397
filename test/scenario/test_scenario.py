import pytest
from samples import CAMERA, INFO, LABELS, LIDAR, MS, ROOT, SECOND, TEXT, TF, TF_STATIC

from corruption_injector import InputError
from corruption_injector.rig.rig import Rig
from corruption_injector.scenario.loading import load_scenario, parse_scenario, scenario_from_flags
from corruption_injector.scenario.schedule import Schedule

# Format version 1, with every key. It must load the same in every later release.
VERSION_1 = """\
version: 1
seed: 7
intensity_max: {/Ouster/points: 4096}
faults:
  - {type: fog, severity: 3, start: 5s, duration: 10s, probability: 0.5}
  - {type: spatial_misalignment, severity: 4, ramp: 20s, params: {frame: camera_left}}
  - {type: stuck_frame, topic: /camera/*/image_raw, every: 10s, duration: 1s, params: {stamps: old}}
  - id: slow_link
    type: delay
    topic: /lidar/points
    params: {latency: 120ms, jitter: 30ms}
"""


def fault(text):
    return parse_scenario(f"faults: [{{{text}}}]").faults[0]


def test_version_1_loads_and_survives_a_round_trip():
    scenario = parse_scenario(VERSION_1)
    assert [spec.id for spec in scenario.faults] == ["fog", "spatial_misalignment", "stuck_frame", "slow_link"]
    assert scenario.faults[3].params == {"latency": 0.12, "jitter": 0.03}
    assert (scenario.seed, scenario.intensity_max) == (7, {"/Ouster/points": 4096})
    assert parse_scenario(scenario.to_yaml()) == scenario


@pytest.mark.parametrize(
    "path",
    [path for path in sorted((ROOT / "config").glob("*.yaml")) if "\nfaults:" in path.read_text()],
    ids=lambda path: path.name,
)
def test_the_shipped_scenarios_load(path):
    assert load_scenario(path).faults


@pytest.mark.parametrize(
    "saved",
    [
        VERSION_1.encode("utf-8-sig"),
        VERSION_1.encode("utf-16"),
        VERSION_1.replace("\n", "\r\n").encode(),
        VERSION_1.replace("\n", " \t\n\n").encode(),
        ("# Brouillard léger\n" + VERSION_1).encode("cp1252"),
        VERSION_1.replace("type: fog", "Type: FOG").replace("old", "Old").encode(),
        VERSION_1.replace("120ms", "0.12").replace("5s", "'5000 MS'").replace("seed: 7", "seed: 007").encode(),
        VERSION_1.replace("/lidar/points", "lidar/points").replace("version: 1\n", "").encode(),
    ],
    ids=["bom", "utf16", "crlf", "spaces", "cp1252", "case", "spelling", "implied"],
)
def test_files_as_people_save_them_give_the_same_scenario(tmp_path, saved):
    (tmp_path / "s.yaml").write_bytes(saved)
    assert load_scenario(tmp_path / "s.yaml") == parse_scenario(VERSION_1)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("type: fog", "type: fogg", r"line 5: Unknown fault 'fogg'. Did you mean 'fog'\?"),
        ("type: delay", "tpye: delay", r"line 9: Unknown key 'tpye'. Did you mean 'type'\?"),
        ("faults:", "fault:", r"line 4: Unknown key 'fault'. Did you mean 'faults'\?"),
        ("id: slow_link", "latency: 1s", "line 8: Unknown key 'latency'.*go under 'params'"),
        ("latency:", "latncy:", r"line 11: Unknown parameter 'latncy'. Did you mean 'latency'\?"),
        ("severity: 4", "severity: 9", "line 6: severity is '9', but should be less than or equal to 5"),
        ("severity: 4", "severity: .nan", "line 6: severity is"),
        ("start: 5s", "start: soon", "line 5: start: 'soon' is not a duration"),
        ("120ms", "-1s", "line 11: latency: '-1s' is not a duration"),
        ("stamps: old", "stamps: stale", "line 7: stamps is 'stale', but should be 'fresh' or 'old'"),
        (", duration: 1s", "", "line 7: 'every' needs a 'duration'"),
        ("duration: 1s", "duration: 11s", "line 7: duration .* is longer than every"),
        ("seed: 7", "seed: 7\nseed: 8", "line 3: The key 'seed' is given twice"),
        ("slow_link", "fog", "2 faults have the id 'fog'"),
        ("version: 1", "version: 2", "line 1: .*reads version 1, not 2"),
        ("    type: delay", "\ttype: delay", "line 9: .*Use spaces, not tabs"),
        ("/camera/*/image_raw", "*/image_raw", "line 7: .*Put quotes round"),
        ("topic: /lidar/points", "topic:", "line 10: topic"),
        (VERSION_1, "", "needs a list under the key 'faults'"),
        (VERSION_1, "faults: [fog]", "should be a mapping"),
        (VERSION_1, "faults: " + "[" * 5000, "nests deeper"),
        (VERSION_1, "faults: &a [*a]", "expands past"),
    ],
    ids=lambda text: text[:20],
)
def test_a_mistake_is_named_with_its_line(old, new, message):
    with pytest.raises(InputError, match=message):
        parse_scenario(VERSION_1.replace(old, new))


def test_flags_mean_the_same_as_a_file():
    in_a_file = parse_scenario("faults: [{type: fog}, {type: drop, severity: 2.5, topic: /a/*}]")
    assert scenario_from_flags(["fog", "drop:2.5@/a/*"]) == in_a_file


def test_default_ids_do_not_depend_on_the_order():
    entries = [
        "{type: fog}",
        "{type: fog, start: 5}",
        "{type: fog, topic: /a}",
        "{type: fog, topic: /a, severity: 1}",
    ]
    forward, backward = (
        parse_scenario(f"faults: [{', '.join(order)}]").faults for order in (entries, entries[::-1])
    )
    assert forward == backward[::-1]


@pytest.mark.parametrize(
    ("milliseconds", "phase"),
    [
        (999, None),
        (1000, (0, 0, 0)),
        (1500, (0, 0.5, 500 * MS)),
        (2999, (0, 1, 1999 * MS)),
        (3000, None),
        (6250, (1, 0.25, 250 * MS)),
    ],
)
def test_a_schedule_starts_ramps_ends_and_repeats(milliseconds, phase):
    assert Schedule(start=1, duration=2, every=5, ramp=1).phase(milliseconds * MS) == phase


def test_a_bare_schedule_is_always_on():
    assert Schedule().phase(10**6 * SECOND) == (0, 1, 10**6 * SECOND)


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        ("type: fog", [LIDAR, CAMERA]),
        ("type: fog, topic: /camera/*", [CAMERA]),
        ("type: drop, topic: /camera/*", [CAMERA, INFO]),
        ("type: drop", [LIDAR, CAMERA, INFO, TEXT, TF]),
        ("type: drop, topic: /labels", [LABELS]),
        ("type: spatial_misalignment", [TF, TF_STATIC]),
        ("type: spatial_misalignment, params: {apply_to: data}", [LIDAR, CAMERA]),
        ("type: temporal_misalignment", [LIDAR]),
        ("type: stamp_offset", [LIDAR, CAMERA, INFO, TF]),
        ("type: object_noise", []),
        ("type: insert_obstacle, topic: /lidar/*", [LIDAR, LABELS]),
        ("type: ghost_obstacle", [LIDAR, CAMERA]),
    ],
)
def test_which_topics_a_fault_targets(text, targets):
    streams = (LIDAR, CAMERA, INFO, TEXT, TF, TF_STATIC, LABELS)
    assert [stream for stream in streams if fault(text).targets(stream, Rig())] == targets
