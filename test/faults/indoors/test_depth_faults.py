"""Depth faults: their sizes, each encoding's conventions, and which images they hit."""

import struct

import numpy as np
import pytest
from indoor_samples import CONFIG, DEPTH, FORMS, depth_message, depth_scene, faulted, rebuilt, rvl_bytes
from samples import CAMERA, SECOND, STORE, image_bytes, payloads, read_bag, shared, to_bytes, write_bag

from corruption_injector import InputError, corrupt
from corruption_injector.bags.bag_rig import read_rig
from corruption_injector.bags.reader import open_bag
from corruption_injector.faults.registry import all_faults
from corruption_injector.messages import types
from corruption_injector.messages.cdr import DecodeError
from corruption_injector.messages.depth_images import decode_depth
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.rvl import decode_rvl, encode_rvl
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.rig_file import parse_rig_file
from robustness_monitor.experiments.applicable import candidates
from robustness_monitor.experiments.suites import SUITES

NAMES = [each.name for each in all_faults() if each.applies_to == ["depth"]]
SCENE = depth_scene()


def metres_of(message):
    return decode_depth(message).content.metres


def fields_of(message):
    return STORE.deserialize_cdr(message.data, message.msgtype)


def one(name, message, severity=3, rig=None, **params):
    (out,), records = faulted([{"type": name, "severity": severity, "params": params}], [message], rig)
    assert [each.reason for each in records if each.reason] == []
    return out


def wall(metres):
    return np.full((240, 320), metres, np.float32)


@pytest.mark.parametrize("depth", [0.5, 1, 2, 4])
@pytest.mark.parametrize(("severity", "sigma"), [(1, 0.002), (3, 0.01)])
def test_noise_has_its_sigma_times_the_depth_squared(depth, severity, sigma):
    errors = corrupt(wall(depth), "depth_noise", severity) - depth
    assert errors.std() == pytest.approx(sigma * depth**2, rel=0.02)
    assert abs(np.median(errors)) < 0.02 * errors.std()


def test_noise_takes_another_exponent_and_keeps_its_size_when_blurred():
    errors = corrupt(wall(3), "depth_noise", params={"exponent": 1, "blur": 2}) - 3
    assert errors.std() == pytest.approx(0.03, rel=0.05)
    assert np.corrcoef(errors[:, 2:].ravel(), errors[:, :-2].ravel())[0, 1] == pytest.approx(0.78, abs=0.03)


def test_strong_noise_is_gaussian_in_disparity_and_brings_no_sky_near():
    assert (1 / corrupt(wall(4), "depth_noise", 5)).std() == pytest.approx(0.05, rel=0.02)
    assert np.nanmin(corrupt(wall(1000), "depth_noise", 5)) > 4


def test_a_scale_error():
    assert corrupt(wall(2), "depth_scale", 4) == pytest.approx(2.1)
    assert (corrupt(np.full((2, 2), 2000, np.uint16), "depth_scale", params={"error": -0.25}) == 1500).all()


@pytest.mark.parametrize(("severity", "holes", "glare"), [(1, 0.02, 0.05), (4, 0.3, 0.65)])
def test_holes_and_glare_take_their_share_in_patches(severity, holes, glare):
    for name, share in (("depth_holes", holes), ("depth_blinding", glare)):
        is_lost = np.isnan(corrupt(wall(0.5), name, severity))
        assert is_lost.mean() == pytest.approx(share, abs=1e-4)
        assert (is_lost[1:] & is_lost[:-1]).sum() > 0.75 * is_lost.sum()


def test_blinding_takes_the_far_readings_first():
    lost = [np.isnan(corrupt(wall(each), "depth_blinding", params={"glare": 0})).mean() for each in (2, 3, 4)]
    assert lost == pytest.approx([0, 0.5, 1], abs=0.01)
    assert np.isnan(corrupt(wall(0.3), "depth_blinding", 5)).all()


@pytest.mark.parametrize(("severity", "fraction", "width"), [(2, 0.25, 1), (3, 0.5, 2), (5, 1, 3)])
def test_pixels_fly_only_at_edges_and_between_the_two_surfaces(severity, fraction, width):
    scene = np.repeat(np.float32([[1] * 10 + [3] * 10]), 2000, axis=0)
    after = corrupt(scene, "flying_pixels", severity)
    flies = after != scene
    assert flies.mean(axis=0) == pytest.approx(fraction * (np.abs(np.arange(20) - 9.5) < width), abs=0.04)
    assert np.percentile(after[flies], [0, 25, 75, 100]) == pytest.approx([1, 1.5, 2.5, 3], abs=0.08)


def test_a_floor_at_a_slant_and_the_rim_of_a_hole_are_no_edges():
    floor = np.repeat(40 / np.arange(1, 60, dtype=np.float32)[:, None], 20, axis=1)
    floor[5:9, 5:9] = np.nan
    np.testing.assert_array_equal(corrupt(floor, "flying_pixels", 5), floor)


@pytest.mark.parametrize("name", NAMES)
def test_one_scene_in_each_disguise_gets_the_same_damage_and_keeps_its_layout(name):
    expected = metres_of(one(name, depth_message(SCENE, "32FC1")))
    assert not np.allclose(expected, SCENE, atol=0.01, equal_nan=True)
    for form in FORMS:
        sent = depth_message(SCENE, form)
        out = one(name, sent)
        tolerance = 0.002 if form.startswith("32FC1;") else 0.0006  # that one's steps are 2 mm at 4.5 m
        assert np.isclose(metres_of(out), expected, atol=tolerance, equal_nan=True).mean() > 0.999, form
        before, after = fields_of(sent), fields_of(out)
        assert {**vars(before), "data": 0} == {**vars(after), "data": 0}
        if sent.msgtype == types.IMAGE:
            assert (after.data.reshape(after.height, -1)[:, -3:] == 7).all()
        elif "Depth" in form:
            assert after.data[:12].tobytes() == CONFIG
            assert (after.data[12:16].tobytes() == b"\x89PNG") == ("rvl" not in form)


@pytest.mark.parametrize("name", NAMES)
def test_transports_agree_the_ledger_rebuilds_it_and_a_lost_message_changes_no_other(name):
    forms = {DEPTH: "16UC1", f"{DEPTH}/compressedDepth": "16UC1; compressedDepth"}
    clean = [depth_message(SCENE, forms[topic], t * SECOND, topic) for t in (1, 2, 3) for topic in forms]
    faults = [{"type": name, "topic": DEPTH}]
    sent, records = faulted(faults, clean)
    assert [each.outcome for each in records] == ["applied"] * 6
    np.testing.assert_array_equal(*map(metres_of, sent[:2]))
    assert [each.data for each in rebuilt(clean, records)] == [each.data for each in sent]
    for kept in (slice(2, None), slice(None, None, 4)):
        assert [each.data for each in faulted(faults, clean[kept])[0]] == [each.data for each in sent[kept]]


@pytest.mark.parametrize("name", NAMES)
def test_what_is_no_reading_stays_as_it_was_written(name):
    for marks, dtype in (([np.nan, np.inf, -np.inf, 0], np.float32), ([0, 65535], np.uint16)):
        image = (np.nan_to_num(SCENE) * (1000 if dtype is np.uint16 else 1)).astype(dtype)
        image[12, 15 : 15 + len(marks)] = marks
        np.testing.assert_array_equal(corrupt(image, name, 5)[12, 15 : 15 + len(marks)], marks)


def test_a_lost_reading_is_written_as_its_driver_writes_them():
    assert np.isnan(corrupt(np.float32([[1, np.nan]]), "depth_blinding", 5)).all()
    assert not corrupt(np.float32([[1, 0]]), "depth_blinding", 5).any()
    assert corrupt(np.uint16([[1000, 60000]]), "depth_scale", 5).tolist() == [[1100, 0]]
    past_its_range = one("depth_scale", depth_message(np.array([[2, 9.5]]), "32FC1; compressedDepth png"), 5)
    assert metres_of(past_its_range)[0] == pytest.approx([2.2, np.nan], abs=1e-3, nan_ok=True)


@pytest.mark.parametrize(
    ("transport", "form"), [("", "mono16"), ("/compressedDepth", "16UC1; compressedDepth")]
)
def test_a_rig_file_gives_another_unit(transport, form):
    rig = Rig(parse_rig_file(f"sensors: {{{DEPTH}: {{depth_unit: 0.0002}}}}"))
    clean = [depth_message(SCENE * 5, form, topic=DEPTH + transport)]
    (out,), records = faulted("[{type: depth_blinding, params: {glare: 0, reach: 1.8}}]", clean, rig)
    np.testing.assert_array_equal(np.isfinite(metres_of(out)), SCENE == 1.2)
    assert rebuilt(clean, records)[0].data == out.data


def test_rvl_is_the_published_stream():
    # 2 zeros, 2 readings, +5 and -1; then 1 zero and no reading.
    small = np.uint16([[0, 0, 5, 4, 0]])
    assert encode_rvl(small).tobytes() == struct.pack("<III", 5, 1, 0x22A11100)
    rng = np.random.default_rng(0)
    for share in (0, 0.5, 1):
        samples = (rng.choice([1, 9, 700, 65535], (9, 31)) * (rng.random((9, 31)) < share)).astype(np.uint16)
        assert encode_rvl(samples).tobytes() == rvl_bytes(samples)
        np.testing.assert_array_equal(decode_rvl(np.frombuffer(rvl_bytes(samples), np.uint8)), samples)


@pytest.mark.parametrize(
    "data",
    [
        b"",
        struct.pack("<III", 2, 2, 0x70000000),
        struct.pack("<II", 1 << 20, 1 << 20),
        b"\1\0\0\0" * 2 + b"\xff" * 40,
    ],
)
def test_damaged_rvl_is_refused(data):
    with pytest.raises(DecodeError):
        decode_rvl(np.frombuffer(data, np.uint8))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("length", [5, 40])
def test_a_cut_image_is_reported_and_passed_on(form, length):
    fields = fields_of(whole := depth_message(SCENE, form))
    fields.data = fields.data[:length]
    (out,), (record,) = faulted(
        [{"type": "depth_noise", "topic": DEPTH}], [cut := whole.with_data(to_bytes(fields))]
    )
    assert (out.data, record.is_trouble, "raised" in record.reason) == (cut.data, True, False)


def camera_rig():
    light = np.random.default_rng(0).integers(4096, size=(48, 64)).astype(np.uint16)
    others = {"/camera/mono/image": "mono16", "/camera/depth/ir/image": "16UC1", "/camera/confidence": "16UC1"}
    return [
        depth_message(SCENE, "mono16"),
        depth_message(SCENE, topic="/camera/aligned_depth_to_color/image"),
        depth_message(SCENE, topic="/camera/aligned_depth_to_infra1/image"),
        depth_message(SCENE, "32FC1", topic="/camera/disparity"),
        Message(CAMERA, SECOND, image_bytes()),
        *(Message(Stream.of(each, types.IMAGE), SECOND, image_bytes(light, others[each])) for each in others),
    ]


@pytest.mark.parametrize("topic", [None, "/camera/*"])
def test_depth_faults_and_camera_faults_keep_to_their_own_images(topic):
    def hit(name):
        sent, records = faulted([{"type": name, **({"topic": topic} if topic else {})}], clean := camera_rig())
        changed = [before.topic for before, after in zip(clean, sent, strict=True) if before.data != after.data]
        assert [each.topic for each in records] == changed
        return changed

    assert hit("depth_scale") == [each.topic for each in camera_rig()[:3]]
    assert hit("gaussian_noise_camera") == [CAMERA.topic, "/camera/mono/image"]


def test_a_named_camera_is_refused_with_the_cause(cli, tmp_path):
    bag = write_bag(tmp_path / "bag", camera_rig())
    refused = cli("corrupt", bag, tmp_path / "out", "--fault=depth_noise@/camera/mono/image")
    assert (refused.status != 0, "no depth image" in refused.err) == (True, True)
    with pytest.raises(InputError, match="float metres or uint16"):
        corrupt(np.zeros((4, 4, 3), np.uint8), "depth_noise")


def test_the_suites_and_info_offer_them_for_depth_images_alone(cli, tmp_path):
    path = write_bag(tmp_path / "bag", camera_rig()[::4])
    with open_bag(path) as bag:
        rig = read_rig(bag)
        found = {
            name: {each.type for each in candidates(s.kinds, bag, rig, s.also)}
            for name, s in SUITES.items()
            if s.kinds
        }
    assert {name for name in found if found[name] & {*NAMES}} == {"depth", "navigation", "all"}
    assert (found["navigation"], "darkness" in found["depth"]) == ({*NAMES}, False)
    listed = {each["name"]: {*each["faults"]} for each in cli("info", path, "--json").json()["topics"]}
    assert (listed[DEPTH] >= {*NAMES}, "darkness" in listed[DEPTH], listed[CAMERA.topic] & {*NAMES}) == (
        True,
        False,
        set(),
    )


@pytest.mark.parametrize("name", ["spot_raw", "spot_compressed", "spot_compressed_depth"])
def test_a_real_robots_depth(cli, tmp_path, name):
    bag = shared(f"data/bags/ros1/{name}.bag")
    cli("corrupt", bag, tmp_path / "out", "--fault=depth_noise:3").ok()
    for topic, _, data in read_bag(bag):
        (out,) = payloads(tmp_path / "out", topic)
        assert (out != data) == ("depth" in topic)
        if out != data:
            stream = Stream.of(topic, types.IMAGE if name == "spot_raw" else types.COMPRESSED_IMAGE)
            before, after = (metres_of(Message(stream, 0, each)) for each in (data, out))
            np.testing.assert_array_equal(np.isnan(before), np.isnan(after))
            assert np.nanstd((after - before) / before**2) == pytest.approx(0.01, rel=0.02)
