import shutil
import struct
import zlib

import cv2
import numpy as np
import pytest
from samples import SECOND, shared, write_bag

from corruption_injector import InputError, corrupt
from corruption_injector.messages import image_codecs, types
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.compressed_image import CompressedImage
from corruption_injector.messages.content import DepthImageError
from corruption_injector.messages.image_codecs import ImageTooLargeError, decode_pixels
from corruption_injector.messages.message import Stream


def as_array(data):
    return np.frombuffer(data, np.uint8)


def png(side, bits=8, colour=2, **chunks):
    """Its data is enough for a few pixels only."""
    header = struct.pack(">IIBBBBB", side, side, bits, colour, 0, 0, 0)
    row = 1 + side * bits * {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}[colour] // 8
    parts = {"IHDR": header, **chunks, "IDAT": zlib.compress(bytes(row * 8)), "IEND": b""}
    named = [name.encode() + body for name, body in parts.items()]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(each) - 4) + each + struct.pack(">I", zlib.crc32(each)) for each in named
    )


def jpeg(side, *, is_progressive=False):
    """It claims that size, after a thumbnail's header and some filler."""
    options = [cv2.IMWRITE_JPEG_PROGRESSIVE, int(is_progressive)]
    small = cv2.imencode(".jpg", np.zeros((8, 8, 3), np.uint8), options)[1].tobytes()
    thumbnail = b"\xff\xe1" + struct.pack(">H", len(small) + 2) + small
    claim = small.replace(struct.pack(">BHHB", 8, 8, 8, 3), struct.pack(">BHHB", 8, side, side, 3))
    return claim[:2] + thumbnail + b"\xff\xff" + claim[2:]


SMALL = {
    "grey": png(8, colour=0),
    "one bit": png(8, 1, 0),
    "transparent grey": png(8, colour=0, tRNS=bytes(2)),
    "colour": png(8),
    "transparent colour": png(8, tRNS=bytes(6)),
    "palette": png(8, 1, 3, PLTE=bytes(6)),
    "transparent palette": png(8, 1, 3, PLTE=bytes(6), tRNS=bytes(1)),
    "grey and alpha": png(8, colour=4),
    "deep": png(8, 16, 6),
    "jpeg": jpeg(8),
    "progressive": jpeg(8, is_progressive=True),
}


@pytest.mark.parametrize("kind", SMALL)
def test_the_header_gives_the_decoded_size_to_the_byte(kind, monkeypatch):
    data = as_array(SMALL[kind])
    size = cv2.imdecode(data, cv2.IMREAD_UNCHANGED).nbytes
    monkeypatch.setattr(image_codecs, "MAX_IMAGE_BYTES", size)
    assert decode_pixels(data).nbytes == size
    monkeypatch.setattr(image_codecs, "MAX_IMAGE_BYTES", size - 1)
    with pytest.raises(ImageTooLargeError):
        decode_pixels(data)


@pytest.mark.parametrize("data", [png(8)[:20], png(8)[:36], jpeg(8)[:30], b"\xff\xd8", b"", b"II*\0"])
def test_a_header_that_is_cut_short_or_of_another_format_gives_no_pixels(data):
    assert decode_pixels(as_array(data)) is None


@pytest.mark.parametrize("data", [png(16000), jpeg(16000), jpeg(65000, is_progressive=True)], ids=range(3))
def test_a_huge_image_in_a_bag_is_refused(cli, tmp_path, data):
    message = CompressedImage(Header(SECOND, "camera"), "", as_array(data)).encode()
    camera = Stream.of("/camera/compressed", types.COMPRESSED_IMAGE)
    bag = write_bag(tmp_path / "bag", [(camera, SECOND, message)])
    said = cli("corrupt", bag, tmp_path / "out", "--fault", "black_frame:5")
    assert said.status == 2
    assert "limit is 128 MiB" in " ".join(said.err.split())


def test_a_huge_depth_image_is_not_decoded():
    data = as_array(bytes(12) + png(16000, 16, 0))
    with pytest.raises(DepthImageError):
        CompressedImage(Header(SECOND, "camera"), "16UC1; compressedDepth png", data).picture()


def test_a_huge_texture_is_refused(tmp_path):
    (tmp_path / "huge.png").write_bytes(png(16000))
    with pytest.raises(InputError, match=r"huge\.png.*limit is 128 MiB"):
        corrupt(np.zeros((8, 8, 3), np.uint8), "camouflage", params={"texture": str(tmp_path / "huge.png")})


def test_a_huge_image_in_a_data_set_is_refused(cli, tmp_path):
    folder = shutil.copytree(shared("data/kitti_object"), tmp_path / "kitti", copy_function=shutil.copyfile)
    for image in folder.rglob("*.png"):
        image.write_bytes(png(16000))
    said = cli("convert", folder, tmp_path / "out")
    assert said.status == 2
    assert "limit is 128 MiB" in " ".join(said.err.split())
