import re

import cv2
import numpy as np
import pytest
from samples import MS, SECOND, STORE, payloads
from scenes import image, on

from corruption_injector.bags.reader import open_bag
from corruption_injector.messages import types
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.compressed_image import CompressedImage
from corruption_injector.rig.rig import Rig

TOPIC = "/cam/image_raw"


def scene(brightest, clips_at=65535):
    return np.random.default_rng(0).integers(0, brightest, (48, 64)).clip(0, clips_at).astype(np.uint16)


def film(*pictures, encoding="mono16"):
    return [image(TOPIC, each, encoding, time=SECOND + index * 100 * MS) for index, each in enumerate(pictures)]


def samples_of(data):
    return STORE.deserialize_cdr(data, types.IMAGE).data.view("<u2")


@pytest.mark.parametrize("encoding", ["mono16", "bayer_rggb16"])
@pytest.mark.parametrize(
    ("pixels", "bits"),
    [
        (scene(1100, 1023), 10),
        (scene(4500, 4095), 12),
        (scene(4500, 4095 - 240), 12),
        (scene(18000, 16383), 14),
        (scene(20000), 16),
        (scene(50) << 4, 16),
        (scene(60) << 6, 16),
        (scene(12) * 257, 16),
        (scene(150) << 4, None),
        (scene(230) << 4, 12),
        (scene(300, 255) << 4, 12),
        (np.rint(scene(50) * (4095 / 255)).astype(np.uint16), 12),
        ((scene(200) * (1023 / 255)).astype(np.uint16), 10),
        (scene(50), None),
        (scene(900), None),
        (scene(4000), None),
        (scene(16000), None),
    ],
)
def test_the_bit_depth_is_shown_or_unknown(pixels, bits, encoding):
    sensor = Rig().sensor_of(*film(pixels, encoding=encoding))
    assert (None if "bit_depth" in sensor.unknown else sensor.bit_depth) == bits


def test_a_bit_depth_holds_in_the_dark_until_an_image_exceeds_it():
    rig = Rig()
    sensors = map(rig.scales_of, film(scene(900), scene(1100, 1023), scene(50), scene(3000), scene(30000)))
    assert [None if each.unknown else each.bit_depth for each in sensors] == [None, 10, 10, None, 16]


@pytest.mark.parametrize(("daylight", "white"), [(scene(50000), 65535), (scene(4500, 4095), 4095)])
def test_a_bag_that_starts_in_the_dark_is_read_ahead(bench, daylight, white):
    rigged = bench(film(*[scene(900)] * 70, *[daylight] * 4, *[scene(900)] * 10))
    rigged.run("{type: impulse_noise_camera}").ok()
    assert {samples_of(each).max() for each in payloads(rigged.out, TOPIC)} == {white}


def test_a_dark_start_that_passes_for_fewer_bits_does_not_decide(bench):
    assert bench(film(scene(230) << 4, scene(4000) << 4)).facts(TOPIC)["bit_depth"] == 16


def test_png_files_are_read_ahead_too(bench):
    def png(pixels, time):
        sent = CompressedImage(Header(time, "optical"), "png", cv2.imencode(".png", pixels)[1].ravel())
        return on(TOPIC, types.COMPRESSED_IMAGE, sent.encode(), time)

    assert bench([png(scene(900), SECOND), png(scene(50000), 2 * SECOND)]).facts(TOPIC)["bit_depth"] == 16


def test_a_camera_that_is_always_dark_stops_the_command_and_names_a_line_that_works(bench):
    rigged, fault = bench(film(scene(900), scene(900))), "{type: impulse_noise_camera}"
    stopped = rigged.run(fault)
    (advice,) = re.findall(r"`(sensors: .*)`", " ".join(stopped.err.split()))
    assert (stopped.status, rigged.out.exists(), rigged.facts(TOPIC)["bit_depth"]) == (2, False, None)
    assert samples_of(rigged.faulted(fault, advice.replace("BITS", "16"))[TOPIC]).max() == 65535


@pytest.mark.parametrize("fault", ["defocus", "motion_blur", "black_frame, severity: 5"])
def test_a_fault_that_only_mixes_pixels_needs_no_bit_depth(bench, fault):
    rigged, faults = bench(film(scene(900))), f"{{type: {fault}}}"
    stated = samples_of(rigged.faulted(faults, f"sensors: {{{TOPIC}: {{bit_depth: 16}}}}")[TOPIC])
    assert samples_of(rigged.faulted(faults)[TOPIC]) == pytest.approx(stated.astype(float), abs=2)


@pytest.mark.parametrize("name", ["folder", "one.mcap"])
def test_a_sample_is_spread_over_the_bag(bench, cli, tmp_path, name):
    cli("convert", bench(film(*[scene(900)] * 41)).bag, tmp_path / name).ok()
    with open_bag(tmp_path / name) as bag:
        assert [each.time / SECOND for each in bag.sample(bag.find(TOPIC), 4)] == [2, 3, 4, 5]
