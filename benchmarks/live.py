"""What the injector costs over DDS, beside a bare rclpy relay. Exits with 1 if a target is missed.

Usage: python benchmarks/live.py [idle] [soak] [rig] [jpeg] [overload] [stock]. All take about 15 minutes.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil
from live_nodes import WARM_UP_SECONDS, Flow

from corruption_injector import InjectorClient
from corruption_injector.ros.dds import private_domain, udp_reception_settings

MAX_IDLE_RATIO = 1.15
MAX_MEMORY_GROWTH = 0.10
CAMERAS_IN_FOG = 6  # with the LiDAR and tf, and no message lost
SOAK_SECONDS, SHORT_SECONDS = 300, 15
NODES = Path(__file__).with_name("live_nodes.py")
LIDAR, TF = Flow("/lidar", "cloud", 10, 0.04), Flow("/tf", "tf", 100, 0)


class Run(NamedTuple):
    sent: dict[str, int]
    latencies: dict[str, list[float]]
    shed: int
    counted_lost: int
    applied: int
    cores: float  # used by the injector and its workers or, without one, the bare relay
    memory_mb: list[float]  # each second

    def missing(self, flows: Sequence[Flow]) -> int:
        return sum(self.sent[flow.topic] - len(self.latencies[flow.topic]) for flow in flows)

    def percentile(self, flows: Sequence[Flow], rank: float) -> float:
        return float(np.percentile(np.concatenate([self.latencies[flow.topic] for flow in flows]), rank))


def cameras(count: int, kind: str = "image") -> list[Flow]:
    return [Flow(f"/camera{index}", kind, 12, index / count) for index in range(count)]


def run(
    seconds: float,
    *,
    injected: Sequence[Flow] = (),
    bare: Sequence[Flow] = (),
    faults: Sequence[str] = (),
    others: Mapping[str, str] | None = None,
    own: Mapping[str, str] | None = None,
) -> Run:
    """`others` is the environment of the sensors and the consumer, and `own` that of the injector."""
    flows = json.dumps([*injected, *bare])
    with ExitStack() as stack:

        def start(*arguments: object, env: Mapping[str, str] | None = others) -> subprocess.Popen[str]:
            command = [sys.executable, *map(str, arguments)]
            process = subprocess.Popen(
                command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True, env=env
            )
            stack.enter_context(process)
            stack.callback(process.terminate)
            return process

        consumer = start(NODES, "consumer", flows)
        if bare:
            subject = start(NODES, "relay", json.dumps(bare))
        if injected:
            ledger = Path(stack.enter_context(tempfile.TemporaryDirectory()), "ledger")
            options = [*(f"--topic={flow.topic}" for flow in injected), *(f"--fault={name}" for name in faults)]
            subject = start(
                "-m", "robustness_monitor", "inject", "--wait", f"--ledger={ledger}", *options, env=own
            )
            client = stack.enter_context(InjectorClient(timeout=120))
        sensors = start(NODES, "sensors", flows, seconds)
        cores, memory = watch(psutil.Process(subject.pid), sensors, seconds)
        status = client.status() if injected else None
        consumer.terminate()
        sent, latencies = (json.loads(each.communicate()[0].splitlines()[-1]) for each in (sensors, consumer))
    topics, set_faults = (status.topics, status.faults) if status else ((), ())
    shed, lost = sum(topic.shed for topic in topics), sum(topic.lost for topic in topics)
    return Run(sent, latencies, shed, lost, sum(fault.hits for fault in set_faults), cores, memory)


def watch(subject: psutil.Process, sensors: subprocess.Popen[str], seconds: float) -> tuple[float, list[float]]:
    loads, memory, workers = [], [], subject.children()
    while sensors.poll() is None:
        for each in (subject, *workers):
            each.cpu_percent()
        time.sleep(1)
        loads.append(sum(each.cpu_percent() for each in (subject, *workers)) / 100)
        memory.append((subject.memory_info().rss + sum(each.memory_full_info().uss for each in workers)) / 1e6)
    measured = slice(-int(seconds) - 2, -3)  # after the warm-up, and before the sensors' last wait
    assert len(loads) > seconds + WARM_UP_SECONDS, "the sensors stopped early"
    return float(np.mean(loads[measured])), memory[measured]


def idle() -> bool:
    print("| idle | bare relay, ms | injector, ms | ratio | lost |\n|---|---:|---:|---:|---:|")
    ratios = []
    for name, flow in (
        ("tf, 100 Hz", TF),
        ("120,000 points, 10 Hz", LIDAR),
        ("1600x900, 12 Hz", cameras(1)[0]),
    ):
        # The two take turns, message by message, so that both meet the same machine.
        ours, theirs = flow._replace(phase=0), flow._replace(topic="/bare", phase=0.5)
        result = run(2 * SHORT_SECONDS, injected=[ours], bare=[theirs])
        bare, injector = result.percentile([theirs], 50), result.percentile([ours], 50)
        ratios.append(injector / bare)
        print(f"| {name} | {bare:.2f} | {injector:.2f} | {ratios[-1]:.2f} | {result.missing([ours])} |")
    return max(ratios) <= MAX_IDLE_RATIO


def soak() -> bool:
    flows = [LIDAR, *cameras(CAMERAS_IN_FOG)]
    bare = run(SHORT_SECONDS, bare=[*flows, TF])
    foggy = run(SOAK_SECONDS, injected=[*flows, TF], faults=["fog:3"])
    print("| fog, 5 min | sent | lost | bare median, ms | median, ms | p99, ms | p99 added, in periods |")
    print("|---|" + "---:|" * 6)
    added = []
    for flow in flows:
        floor, worst = bare.percentile([flow], 50), foggy.percentile([flow], 99)
        added.append((worst - floor) * flow.hertz / 1000)
        print(
            f"| {flow.topic} | {foggy.sent[flow.topic]} | {foggy.missing([flow])} | {floor:.1f} "
            f"| {foggy.percentile([flow], 50):.1f} | {worst:.1f} | {added[-1]:.2f} |"
        )
    first, last = np.median(foggy.memory_mb[:30]), np.median(foggy.memory_mb[-30:])
    print(
        f"\nFog hit {foggy.applied} messages, with {foggy.cores:.0%} of a core. Memory went from "
        f"{first:.0f} MB in the first 30 s to {last:.0f} MB in the last ({last / first - 1:+.1%}), "
        f"and peaked at {max(foggy.memory_mb):.0f} MB."
    )
    print(f"tf lost {foggy.missing([TF])} of {foggy.sent[TF.topic]} messages.")
    is_faulted = foggy.applied >= sum(foggy.sent[flow.topic] for flow in flows)
    is_whole = is_faulted and not foggy.missing([*flows, TF])
    return is_whole and max(added) < 1 and last / first - 1 <= MAX_MEMORY_GROWTH


def rig() -> bool:
    print(_RIG_HEADER)
    _rig_row("bare relay", 6, None)
    is_met = not _rig_row("idle", 6, []).missing([LIDAR, TF, *cameras(6)])
    for count in (3, 4, 5, 6):
        result, faulted = _rig_row("fog", count, ["fog:3"]), [LIDAR, *cameras(count)]
        if count <= CAMERAS_IN_FOG:
            is_faulted = result.applied >= sum(result.sent[flow.topic] for flow in faulted)
            is_met &= is_faulted and not result.missing([TF, *faulted])
    return is_met


def jpeg() -> bool:
    """Finds how many JPEG cameras in fog lose no message, and keep their p99 latency under a frame period."""
    print(_RIG_HEADER)
    held = 0
    for count in range(2, 7):
        result, images = _rig_row("fog, JPEG", count, ["fog:3"], kind="jpeg"), cameras(count)
        is_faulted = result.applied >= sum(result.sent[flow.topic] for flow in (LIDAR, *images))
        if not is_faulted or result.missing([LIDAR, TF, *images]) or result.percentile(images, 99) > 1000 / 12:
            break
        held = count
    print(f"\nThese cores hold {held} JPEG cameras in fog.")
    return bool(held)


def overload() -> bool:
    print(_RIG_HEADER)
    result = _rig_row("six faults stacked", 6, [f"{name}:5@/camera*" for name in _STACKED], 4 * SHORT_SECONDS)
    first, last = np.max(result.memory_mb[:20]), np.max(result.memory_mb[-20:])
    print(f"\nPeak memory was {first:.0f} MB in the first 20 s, and {last:.0f} MB in the last.")
    return bool(result.shed and not result.missing([TF]) and last / first - 1 <= MAX_MEMORY_GROWTH)


def stock() -> bool:
    """A best-effort driver and a consumer that both have Fast DDS's default settings."""
    by_udp = udp_reception_settings(os.environ)
    defaults = {name: value for name, value in os.environ.items() if name not in by_udp}
    print(f"net.core.rmem_max is {Path('/proc/sys/net/core/rmem_max').read_text().strip()}.")
    print("| message | set up | arrived | median, ms |\n|---|---|---:|---:|")
    set_ups = {
        "the injector as it comes": (defaults, None),
        "the injector receives by UDP": (defaults, {**os.environ, **by_udp}),
        "the driver has our profile": (None, None),
    }
    is_met = True
    for name, flow in (("120,000 points", LIDAR), ("1600x900", cameras(1)[0]._replace(hertz=10))):
        for index, (set_up, (others, own)) in enumerate(set_ups.items()):
            result = run(10, injected=[flow], others=others, own=own)
            times = result.latencies[flow.topic]
            median = f"{np.median(times):.0f}" if times else "-"
            print(f"| {name} | {set_up} | {len(times)} of {result.sent[flow.topic]} | {median} |")
            is_met &= not (index and result.missing([flow]))
    return is_met


_STACKED = ("motion_blur", "defocus", "gaussian_noise_camera", "rain", "snow", "fog")
_RIG_HEADER = (
    "| with LiDAR and tf | cameras | one core | images | missing | shed | counted lost "
    "| image p50/p99, ms | tf p50/p99, ms | tf missing |\n|---|" + "---:|" * 9
)


def _rig_row(
    name: str, count: int, faults: Sequence[str] | None, seconds: float = SHORT_SECONDS, kind: str = "image"
) -> Run:
    images = cameras(count, kind)
    flows = [LIDAR, TF, *images]
    result = run(seconds, bare=flows) if faults is None else run(seconds, injected=flows, faults=faults)
    spreads = (
        f"{result.percentile(each, 50):.0f}/{result.percentile(each, 99):.0f}" for each in (images, [TF])
    )
    counts = (
        sum(result.sent[flow.topic] for flow in images),
        result.missing(images),
        result.shed,
        result.counted_lost,
    )
    print(
        "|",
        " | ".join(map(str, (name, count, f"{result.cores:.0%}", *counts, *spreads, result.missing([TF])))),
        "|",
    )
    return result


def main() -> int:
    parts = {part.__name__: part for part in (idle, soak, rig, jpeg, overload, stock)}
    missed = []
    with private_domain(os.environ) as environment:
        os.environ.clear()
        os.environ.update(environment)
        for name in sys.argv[1:] or parts:
            if not parts[name]():
                missed.append(name)
            print(flush=True)
    print(f"Missed: {', '.join(missed)}" if missed else "Every target is met.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
