"""Small hand-made rigs, and a quick way to put faults into them."""

from dataclasses import replace

import numpy as np
from disguises import light_drive
from samples import LIDAR, SECOND, read_bag, write_bag

from corruption_injector.datasets.standard_rig import tf_message
from corruption_injector.messages import types
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.cloud import Cloud
from corruption_injector.messages.image import Image
from corruption_injector.messages.message import Message, Stream


def on(topic, msgtype, data, time=SECOND):
    return Message(Stream.of(topic, msgtype), time, data)


def mounts(*links, time=SECOND):
    return tf_message(time, links, static=True)


def cloud(xyz, frame, topic=LIDAR.topic, **columns):
    columns = {**dict(zip("xyz", np.transpose(xyz), strict=True)), **columns}
    records = np.rec.fromarrays(list(columns.values()), [(name, "<f4") for name in columns])
    return on(topic, types.POINT_CLOUD, Cloud.from_records(Header(SECOND, frame), records).encode())


def image(topic, pixels, encoding="rgb8", frame="optical", time=SECOND):
    rows = pixels.reshape(len(pixels), -1).view(np.uint8)
    sent = replace(Image.from_pixels(Header(time, frame), rows, encoding), width=pixels.shape[1])
    return on(topic, types.IMAGE, sent.encode(), time)


def only(*words, frames=1):
    """The light drive's topics whose names hold one of these words."""
    return [each for each in light_drive(frames) if any(word in each.topic for word in words)]


class Bench:
    """Runs `corrupt` on some messages, in a folder of its own."""

    def __init__(self, cli, folder, messages):
        folder.mkdir()
        self.cli, self.folder, self.out = cli, folder, folder / "out"
        self.bag = write_bag(folder / "in", sorted(messages, key=lambda each: each[1]))

    def file(self, name, text):
        (self.folder / name).write_text(text)
        return self.folder / name

    def run(self, faults, rig=None):
        """`faults` is the inside of a YAML list, and `rig` a rig file's text."""
        options = ["--rig", self.file("rig.yaml", rig)] if rig else []
        scenario = self.file("faults.yaml", f"faults: [{faults}]")
        return self.cli("corrupt", self.bag, self.out, "--force", "--jobs=1", "--scenario", scenario, *options)

    def faulted(self, faults, rig=None):
        """Each topic's last message."""
        self.run(faults, rig).ok()
        return {topic: data for topic, _, data in read_bag(self.out)}

    def facts(self, topic, rig=None):
        options = ["--rig", self.file("rig.yaml", rig)] if rig else []
        topics = self.cli("info", self.bag, "--json", *options).json()["topics"]
        (found,) = (each["sensor"] for each in topics if each["name"] == topic)
        return {name: fact["value"] for name, fact in found.items()}
