"""A depth camera and a laser scanner in a room. The encodings are written here apart from the codecs."""

import struct

import cv2
import numpy as np
from samples import LASER, SECOND, STORE, TF, TF_STATIC, header, image_bytes, to_bytes, wire

from corruption_injector.engine.engine import Engine
from corruption_injector.engine.ledger import LEDGER_STREAM, Record
from corruption_injector.engine.replay import Replay
from corruption_injector.geometry.transform import IDENTITY, Transform
from corruption_injector.messages import types
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.transforms import Edge, Transforms
from corruption_injector.rig.rig import Rig
from corruption_injector.runtime.injector import Injector
from corruption_injector.runtime.loop import as_recorded, run
from corruption_injector.scenario.loading import parse_scenario

DEPTH = "/camera/depth/image"
RAW_FORMS = {
    "16UC1": ("16UC1", "<u2"),
    "mono16": ("mono16", ">u2"),
    "32FC1": ("32FC1", "<f4"),
    "32FC1, big-endian": ("32FC1", ">f4"),
    "64FC1": ("64FC1", "<f8"),
}
FORMS = (
    *RAW_FORMS,
    "16UC1; png compressed ",
    "16UC1; compressedDepth",
    "16UC1; compressedDepth rvl",
    "32FC1; compressedDepth png",
    "32FC1; compressedDepth rvl",
)
GAIN, OFFSET = 100 * 101, 1 - 100 * 101 / 10  # compressedDepth's defaults: a quantisation of 100, up to 10 m
CONFIG = struct.pack("<iff", 0, GAIN, OFFSET)
WALLS = (-4, 6, -3, 5)  # the least and the greatest x, and y
ANGLES = np.radians(np.arange(-180, 180, 0.5) + 0.25)


def depth_scene(height=48, width=64):
    """A box at 1.2 m before a slanted wall, and a corner without readings. In whole millimetres."""
    metres = np.tile(1 / np.linspace(1 / 2.5, 1 / 4.5, width), (height, 1)).round(3)
    metres[height // 4 : height // 2, width // 4 : width // 2] = 1.2
    metres[-4:, :6] = np.nan
    return metres


def rvl_bytes(samples):
    numbers, last, rest = [], 0, samples.ravel().tolist()
    while rest:
        zeros = next((at for at, each in enumerate(rest) if each), len(rest))
        end = [*rest, 0].index(0, zeros)
        numbers += [zeros, end - zeros]
        for value in rest[zeros:end]:
            numbers.append(2 * abs(value - last) - (value < last))
            last = value
        rest = rest[end:]
    octal = (f"{number:o}"[::-1] for number in numbers)
    text = "".join("".join(f"{int(digit) + 8:x}" for digit in each[:-1]) + each[-1] for each in octal)
    words = (int(text[at : at + 8].ljust(8, "0"), 16) for at in range(0, len(text), 8))
    return struct.pack("<II", *samples.shape[::-1]) + b"".join(struct.pack("<I", word) for word in words)


def depth_message(metres, form="16UC1", stamp=SECOND, topic=DEPTH):
    counts = np.nan_to_num(GAIN / metres + OFFSET if form.startswith("32FC1;") else metres * 1000).round()
    if form in RAW_FORMS:
        encoding, dtype = RAW_FORMS[form]
        samples = (metres if "f" in dtype else counts).astype(dtype)
        return Message(
            Stream.of(topic, types.IMAGE), stamp, image_bytes(samples, encoding, stamp, row_padding=3)
        )
    counts = counts.astype(np.uint16)
    data = rvl_bytes(counts) if "rvl" in form else cv2.imencode(".png", counts)[1].tobytes()
    data = np.frombuffer(CONFIG * ("Depth" in form) + data, np.uint8)
    fields = wire(types.COMPRESSED_IMAGE, header(stamp, "camera"), form, data)
    return Message(Stream.of(topic, types.COMPRESSED_IMAGE), stamp, to_bytes(fields))


def room_ranges(pose, angles=ANGLES, walls=WALLS):
    """Each beam's range from a scanner at this pose, and its direction in the room."""
    rays = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles]) @ pose.rotation.T
    bounds = np.reshape(walls, (2, 2)).T[:, None] - pose.translation[:2]
    return (bounds / rays[:, :2]).max(axis=0).min(axis=1), rays


def scan_message(ranges, intensities=(), stamp=SECOND):
    layout = (ANGLES[0], ANGLES[-1], np.radians(0.5), 0.0, 0.1, 0.05, 30.0)
    fields = wire(
        types.LASER_SCAN, header(stamp, "laser"), *layout, np.float32(ranges), np.float32(intensities)
    )
    return Message(LASER, stamp, to_bytes(fields))


def scan_of(message):
    return STORE.deserialize_cdr(message.data, types.LASER_SCAN)


def robot_at(step):
    return Transform.from_yaw(0.3 * step, (0.4 * step, -0.2 * step, 0))


def indoor_drive(steps=4, mount=IDENTITY, start=IDENTITY, intensity=200):
    """The robot drives through the room. `start` is the room's pose in odom."""

    def tf(stream, stamp, parent, child, pose):
        return Message(stream, stamp, Transforms((Edge.of(Header(stamp, parent), child, pose),)).encode())

    messages = [tf(TF_STATIC, SECOND, "base_link", "laser", mount)]
    for step in range(steps):
        stamp, (ranges, _) = SECOND + step * SECOND // 10, room_ranges(robot_at(step) @ mount)
        messages += [
            tf(TF, stamp, "odom", "base_link", start @ robot_at(step)),
            scan_message(ranges, [intensity] * len(ranges) if intensity else (), stamp),
            depth_message(depth_scene(), stamp=stamp),
        ]
    return messages


def faulted(faults, messages, rig=None, seed=0):
    """The messages that come out, and the ledger."""
    engine = Engine(parse_scenario(f"seed: {seed}\nfaults: {faults}"), rig)
    output = list(run(as_recorded(messages), Injector(engine)))
    records = [Record.decode(each.data) for each in output if each.stream is LEDGER_STREAM]
    return [each for each in output if each.stream is not LEDGER_STREAM], records


def rebuilt(messages, records):
    """What the ledger alone makes of the clean messages."""
    replay, by_input = Replay(Rig()), {(each.topic, each.input_stamp): each for each in records}
    redone = [done for each in messages for done in replay.feed(each, by_input.get((each.topic, each.stamp)))]
    return [message for done in redone + replay.end_pass() for message in done.messages]
