"""What `corrupt` costs on large bags, beside a plain rosbags copy. Exits with 1 if a target is missed.

Each command is a process of its own, start-up included. It needs three times the largest size in free space.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from corruption_injector.bags.writer import Destination, create_bag
from corruption_injector.datasets.convert import messages_of
from corruption_injector.durations import MILLISECOND, SECOND
from corruption_injector.messages import cdr
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.motion import IMU
from corruption_injector.simulator.drive import SyntheticDrive

MAX_MEMORY_MB, MAX_RATIO = 500, 1.2
LEAST_GAIN, GAIN_FROM_GB = 1.7, 5  # on two cores. With a smaller bag, much of the time is start-up
NEAR_ENOUGH = 0.9  # of what the machine can gain, where that is under the target
TURNS = 3
ALL_CORES = slice(None)
MAX_IMU_TIME, MAX_IMU_SIZE = 3.0, 1.5
IMU_MESSAGES = 240_000  # ten minutes at 400 Hz
IMU_FAULTS = "delay", "stamp_offset", "drop", "throttle"
SMALL_MESSAGES = 500_000
FAULTS = "--fault=snow", "--fault=fog", "--fault=delay:5"
PLAIN_COPY = """
import sys
from rosbags.rosbag2 import Reader, StoragePlugin, Writer
plugin = StoragePlugin[sys.argv[3].upper()]
with Reader(sys.argv[1]) as reader, Writer(sys.argv[2], version=8, storage_plugin=plugin) as writer:
    made = {}
    for each in reader.connections:
        made[each.id] = writer.add_connection(each.topic, each.msgtype, msgdef=each.msgdef.data, rihs01="0")
    for connection, time, data in reader.messages():
        writer.write(made[connection.id], time, data)
"""
# The least that Python does for such a ledger: our imports, reader and writer, and a bare loop that gives each
# message its key, fingerprint and record. No fault is planned, run or counted.
LEDGER_ALONE = """
import sys
from itertools import islice
from pathlib import Path
from corruption_injector.long_lived import long_lived
with long_lived():
    from corruption_injector.bags import corrupt, reader, writer
    from corruption_injector.engine import ledger, ledger_pack, steady
    from corruption_injector.faults.context import keys_by_message
names = dict.fromkeys(("id", "type", "key", "episode_key"), "")
entry = ledger.FaultEntry(episode=0, severity=3, params={}, outcome="applied", **names)
times = dict.fromkeys(("input_stamp", "output_stamp", "received", "released"), 0)
record = ledger.Record(topic="/imu", repeat=0, outcome="applied", faults=[entry], **times)
form, key_of = steady.form_of(record, "applied"), keys_by_message(0, "delay", "/imu")
def line(number, each):
    stamp, key = each.stamp, key_of(each.stamp, 0).encode()
    own = number, stamp, stamp, 0, each.time, each.time, each.fingerprint.encode()
    return form % (*own, b"%r" % (number / 400), key, b"{}")
with reader.open_bag(Path(sys.argv[1])) as bag, writer.create_bag(Path(sys.argv[2])) as out:
    messages = enumerate(bag.messages())
    with open(out.folder / ledger.LEDGER_FILE, "wb") as file:
        while block := list(islice(messages, 100)):
            file.write(pack := ledger_pack.Pack.of([line(*each) for each in block]).encode())
            out.write(block[0][1]._replace(stream=ledger.LEDGER_STREAM, data=pack))
            out.write_all(each for _, each in block)
"""


class Cost(NamedTuple):
    seconds: float
    memory_mb: float  # the most that it and its forks held at once
    written: int


def drive(gigabytes: float) -> Iterator[Message]:
    """One second of the synthetic drive, again and again under later stamps."""
    second, size = list(messages_of(SyntheticDrive(0, 1))), 0
    for lap in count():
        for message in (each for each in second if not (lap and each.stream.is_static_tf)):
            data = message.restamped(message.stamp + lap * SECOND).data if message.stamp else message.data
            size += len(data)
            yield Message(message.stream, message.time + lap * SECOND, data)
        if size >= gigabytes * 1e9:
            return


def small_messages() -> Iterator[Message]:
    pose = next(each for each in messages_of(SyntheticDrive(0, 0.1)) if each.topic == "/tf")
    return (pose._replace(time=pose.time + index * MILLISECOND) for index in range(SMALL_MESSAGES))


def imu_messages() -> Iterator[Message]:
    stream, rng, unknown = Stream.of("/imu", IMU), np.random.default_rng(0), np.zeros(9)
    level = cdr.build("geometry_msgs/msg/Quaternion", 0.0, 0.0, 0.0, 1.0)
    for index in range(IMU_MESSAGES):
        stamp = 1_700_000_000 * SECOND + index * SECOND // 400 + int(rng.integers(50_000))
        rates, push = (cdr.build("geometry_msgs/msg/Vector3", *each) for each in rng.normal(size=(2, 3)))
        fields = cdr.Header(stamp, "imu_link").to_wire(), level, unknown, rates, unknown, push, unknown
        yield Message(stream, stamp + int(rng.integers(MILLISECOND)), cdr.serialize(cdr.build(IMU, *fields)))


def size_of(bag: Path) -> int:
    return sum(file.stat().st_size for file in bag.iterdir()) if bag.is_dir() else 0


def cost(out: Path, *arguments: object, cores: slice = ALL_CORES, weighs: bool = False) -> Cost:
    """Weighing its memory takes a share of a core, so a run is either timed or weighed."""
    os.sync()  # so that no run pays for the writes of the one before
    started = time.monotonic()
    process = subprocess.Popen(
        [sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    os.sched_setaffinity(process.pid, sorted(os.sched_getaffinity(0))[cores])
    peak = 0
    # The kernel's own figure for a child would include this process's memory at the fork.
    while weighs and process.poll() is None:
        with suppress(psutil.Error):
            main = psutil.Process(process.pid)
            forks = sum(each.memory_full_info().uss for each in main.children())
            peak = max(peak, main.memory_info().rss + forks)
        with suppress(subprocess.TimeoutExpired):
            process.wait(0.25)
    if process.wait():
        raise SystemExit(f"{arguments} failed")
    seconds = time.monotonic() - started
    written = size_of(out)
    shutil.rmtree(out, ignore_errors=True)
    return Cost(seconds, peak / 1e6, written)


def halves_at_once(gigabytes: float, scratch: Path, storage: str) -> float:
    """The seconds that two jobs take on a core each, with half as much to do. They share nothing."""
    with create_bag(Destination(source := scratch / "half", storage=storage)) as bag:
        bag.write_all(drive(gigabytes / 2))

    def job(core: int) -> float:
        corrupt = "-m", "robustness_monitor", "corrupt", source, (out := scratch / f"out{core}")
        return cost(out, *corrupt, f"--storage={storage}", *FAULTS, cores=slice(core, core + 1)).seconds

    with ThreadPoolExecutor(2) as pool:
        seconds = statistics.median(max(pool.map(job, range(2))) for _ in range(TURNS))
    shutil.rmtree(source)
    return seconds


def measure(
    name: str, messages: Iterator[Message], storage: str, scratch: Path, repeats: int, *, with_faults: bool
) -> bool:
    source, out = scratch / "source", scratch / "out"
    with create_bag(Destination(source, storage=storage)) as bag:
        for message in messages:
            bag.write(message)
    (scratch / "idle.yaml").write_text("faults: []")

    corrupt = "-m", "robustness_monitor", "corrupt", source, out, f"--storage={storage}"
    idle = *corrupt, f"--scenario={scratch / 'idle.yaml'}"
    pairs = [(cost(out, "-c", PLAIN_COPY, source, out, storage), cost(out, *idle)) for _ in range(repeats)]
    theirs, ours = (statistics.median(each.seconds for each in side) for side in zip(*pairs, strict=True))
    info = "-m", "robustness_monitor", "info", source
    memory = [cost(out, *words, weighs=True).memory_mb for words in (idle, info)]
    cells = [f"{theirs:.1f}", f"{ours:.1f}", f"{ours / theirs:.2f}", *(f"{each:.0f}" for each in memory)]
    is_met = ours / theirs <= MAX_RATIO
    if with_faults:
        turns = [[cost(out, *corrupt, *FAULTS, cores=slice(cores)) for cores in (1, 2)] for _ in range(TURNS)]
        memory.append(cost(out, *corrupt, *FAULTS, weighs=True).memory_mb)
        one, two = (statistics.median(each.seconds for each in side) for side in zip(*turns, strict=True))
        cells += [f"{one:.1f} / {two:.1f}", f"{(gain := one / two):.2f}", f"{memory[-1]:.0f}"]
        if gain < LEAST_GAIN and (gigabytes := size_of(source) / 1e9) >= GAIN_FROM_GB:
            most = one / halves_at_once(gigabytes, scratch, storage)
            cells[-2] += f", and two separate jobs on half each gain {most:.2f}"
            is_met &= most < LEAST_GAIN and gain >= NEAR_ENOUGH * most
    print(f"| {name}, {storage} |", " | ".join(cells), "|", flush=True)
    shutil.rmtree(source)
    return is_met and max(memory) < MAX_MEMORY_MB


def measure_imu(scratch: Path) -> bool:
    source, out = scratch / "source", scratch / "out"
    with create_bag(source) as bag:
        bag.write_all(imu_messages())
    corrupt = "-m", "robustness_monitor", "corrupt", source, out
    commands = {
        "a plain copy": ("-c", PLAIN_COPY, source, out, "sqlite3"),
        "the ledger alone": ("-c", LEDGER_ALONE, source, out),
        **{name: (*corrupt, f"--fault={name}@/imu") for name in IMU_FAULTS},
    }
    turns = [{name: cost(out, *words) for name, words in commands.items()} for _ in range(TURNS)]
    seconds = {name: statistics.median(each[name].seconds for each in turns) for name in commands}
    print("| on a 400 Hz IMU | s | times a plain copy | µs a message | times the size |\n|---|" + "---:|" * 4)
    is_met = True
    for name, own in seconds.items():
        slower, larger = own / seconds["a plain copy"], turns[0][name].written / size_of(source)
        print(f"| {name} | {own:.1f} | {slower:.1f} | {own / IMU_MESSAGES * 1e6:.0f} | {larger:.2f} |")
        is_met &= name not in IMU_FAULTS or (slower <= MAX_IMU_TIME and larger <= MAX_IMU_SIZE)
    return is_met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gigabytes", type=float, nargs="*", default=[1, 10])
    parser.add_argument("--imu", action="store_true", help="measure timing faults on a fast topic instead")
    arguments = parser.parse_args()
    if arguments.imu:
        with tempfile.TemporaryDirectory() as folder:
            return not measure_imu(Path(folder))
    sizes = arguments.gigabytes
    print("| bag | rosbags, s | no fault, s | ratio | MB | `info`, MB | faults on 1 / 2 cores, s | gain | MB |")
    print("|---|" + "---:|" * 8)
    results = []
    with tempfile.TemporaryDirectory() as folder:
        for storage in ("sqlite3", "mcap"):
            for size in sizes:
                repeats = TURNS if size <= 2 else 1
                results.append(
                    measure(f"{size:g} GB", drive(size), storage, Path(folder), repeats, with_faults=True)
                )
            name = f"{SMALL_MESSAGES:,} tf messages"
            results.append(measure(name, small_messages(), storage, Path(folder), TURNS, with_faults=False))
    return not all(results)


if __name__ == "__main__":
    sys.exit(main())
