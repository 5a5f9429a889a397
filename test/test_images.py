import cv2
import numpy as np
import pytest
from samples import CAMERA, SECOND, STORE, header, image_bytes, through, to_bytes, wire

from corruption_injector.messages import types
from corruption_injector.messages.compressed_image import CompressedImage
from corruption_injector.messages.image import Image
from corruption_injector.messages.packet import Stream

COMPRESSED = Stream.of("/camera/compressed", types.COMPRESSED_IMAGE)
NOISE = "[{type: gaussian_noise_camera}]"


def compressed_bytes(pixels, extension, text):
    return to_bytes(
        wire(types.COMPRESSED_IMAGE, header(SECOND), text, cv2.imencode(extension, pixels)[1].ravel())
    )


def test_padded_rows_are_viewed_without_a_copy():
    pixels = np.random.default_rng(0).integers(0, 255, (5, 7, 3), dtype=np.uint8)
    data = image_bytes(pixels, row_padding=11)
    image = Image.decode(data)
    np.testing.assert_array_equal(image.channels(), pixels)
    assert np.shares_memory(image.channels(), np.frombuffer(data, np.uint8))
    assert image.encode() == data


@pytest.mark.parametrize(
    ("encoding", "red"), [("rgb8", [255, 0, 0]), ("bgr8", [0, 0, 255]), ("bgra8", [0, 0, 255, 9])]
)
def test_faults_see_red_as_red(encoding, red):
    image = Image.decode(image_bytes(np.full((2, 2, len(red)), red, np.uint8), encoding))
    assert image.picture().pixels[0, 0].tolist() == [255, 0, 0]
    assert image.with_picture(image.picture()).channels()[0, 0].tolist() == red


@pytest.mark.parametrize("fault", ["gaussian_noise_camera", "fog"])
@pytest.mark.parametrize(
    ("encoding", "channels", "dtype"),
    [("rgb8", 3, "u1"), ("bgra8", 4, "u1"), ("mono8", 1, "u1"), ("mono16", 1, ">u2"), ("bgr16", 3, "<u2")],
)
def test_faults_keep_encoding_padding_and_alpha(fault, encoding, channels, dtype):
    pixels = np.full((9, 13, channels), np.iinfo(dtype).max // 3, dtype)
    data = image_bytes(pixels, encoding, row_padding=3)
    before, after = Image.decode(data), Image.decode(through(f"[{{type: {fault}}}]", CAMERA, data)[0])
    assert (after.encoding, after.step, after.is_bigendian) == (encoding, before.step, before.is_bigendian)
    assert (after.data.reshape(9, -1)[:, -3:] == 7).all()
    assert (after.channels()[..., 3:] == pixels[..., 3:]).all()
    change = np.abs(after.channels()[..., :3].astype(float) - pixels[..., :3]).mean() / np.iinfo(dtype).max
    assert 0.02 < change < 0.3


@pytest.mark.parametrize(
    ("extension", "text"), [(".jpg", "rgb8; jpeg compressed bgr8"), (".png", "png"), (".jpg", "")]
)
def test_a_compressed_image_keeps_its_codec_and_format(extension, text):
    data = compressed_bytes(np.full((32, 32, 3), (0, 0, 200), np.uint8), extension, text)
    before, after = CompressedImage.decode(data), CompressedImage.decode(through(NOISE, COMPRESSED, data)[0])
    assert (after.format, after.data[:2].tolist()) == (text, before.data[:2].tolist())
    assert after.picture().pixels.mean(axis=(0, 1)).argmax() == 0
    assert after.picture().pixels[..., 0].std() > 15


def test_a_depth_image_is_no_target_unless_named():
    data = image_bytes(np.full((4, 4, 1), 900, np.uint16), "16UC1")
    assert through(NOISE, CAMERA, data) == (data, None)
    output, record = through(f"[{{type: fog, topic: {CAMERA.topic}}}]", CAMERA, data)
    assert (output, record.outcome) == (data, "skipped")
    assert "depth image" in record.reason


def test_an_unknown_encoding_is_reported_and_forwarded():
    data = image_bytes(encoding="hsv8")
    output, record = through(NOISE, CAMERA, data)
    assert (output, record.outcome) == (data, "skipped")
    assert CAMERA.topic in record.reason
    assert "hsv8" in record.reason


def test_an_image_with_too_few_bytes_fails_cleanly():
    message = STORE.deserialize_cdr(image_bytes(), types.IMAGE)
    message.height += 1
    _, record = through(NOISE, CAMERA, to_bytes(message))
    assert record.outcome == "failed"
    assert "holds 576 bytes" in record.reason
