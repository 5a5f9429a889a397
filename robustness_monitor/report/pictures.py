"""Plays a cell again as far as a frame, and draws that frame as the live page does."""

from collections import deque
from collections.abc import Collection, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from corruption_injector.errors import InputError
from corruption_injector.files import require_path
from corruption_injector.messages.topic_names import camera_info_topic
from corruption_injector.progress import Progress
from corruption_injector.ros.routes import default_output
from corruption_injector.scenario.model import Scenario

from ..experiments import fingerprints
from ..experiments.cell import Task, playing
from ..experiments.claim import CELLS
from ..experiments.plan import Setup, SweptBag
from ..experiments.store import read_cell
from ..monitor.monitor import Monitor
from ..monitor.scored_frame import ScoredFrame
from ..monitor.settings import MonitorSettings
from ..pictures.board import Moment
from ..pictures.drawing import draw
from ..pictures.sensor_cache import Pair, SensorCache, facing_forward
from ..stack.chain import Step, show
from ..stack.perception import FUSION, Producer
from .findings import WorstFrame
from .sweep_source import SweepSource
from .wording import path_text
from .worst import cell_scenario

BUILT_IN = ("lidar", "stereo")
Wanted = tuple[Producer, int]  # and a frame's stamp
Side = dict[str, Any]


def add_pictures(
    source: SweepSource, frames: Sequence[WorstFrame], progress: Progress, *, runs_own: bool
) -> None:
    """Other detectors than the built-in ones are code that the folder names, so they run only if `runs_own`."""
    setup, producers = (
        source.result.plan.setup,
        {each.producer.name: each.producer for each in source.result.detectors},
    )
    barred = [each.name for each in setup.detectors if not runs_own and each.name not in BUILT_IN]
    for frame in frames:
        if needed := [name for name in barred if frame.detector in (name, FUSION)]:
            frame.no_picture = (
                f"It takes running the detector '{needed[0]}'. To allow that, add --run-detectors."
            )
    allowed = setup.model_copy(
        update={"detectors": [each for each in setup.detectors if each.name not in barred]}
    )
    for name in source.result.detectors[0].clean.cells if frames else ():
        recording = source.result.plan.recordings[name.recording]
        own = [each for each in frames if each.recording == path_text(recording.path) and not each.no_picture]
        if not (wanted := [(producers[frame.detector], frame.stamp) for frame in own]):
            continue
        try:
            task = _clean_task(recording, allowed, source.folder / CELLS / name.folder)
            clean = _replay(task, wanted, is_clean=True)
        except (InputError, OSError) as error:
            for frame in own:
                frame.no_picture = path_text(str(error))
        else:
            for frame, one in progress(zip(own, wanted, strict=True), len(own)):
                _add_sides(source, frame, task, one, clean)


def _clean_task(recording: SweptBag, setup: Setup, cell: Path) -> Task:
    require_path(recording.path, "bag")
    if fingerprints.of_bag(recording.path) != recording.fingerprint:
        raise InputError(f"The bag '{recording.path}' has changed since the sweep.")
    if (clean := read_cell(cell)) is None:
        raise InputError(f"The clean cell '{cell}' cannot be read.")
    return Task(recording, setup, "", Scenario(faults=[]), clean)


def _add_sides(
    source: SweepSource, frame: WorstFrame, task: Task, wanted: Wanted, clean: dict[tuple[str, int], Side]
) -> None:
    key = frame.detector, frame.stamp
    try:
        faulted = _replay(task._replace(scenario=cell_scenario(source, frame)), [wanted], is_clean=False)
    except (InputError, OSError) as error:
        frame.no_picture = path_text(str(error))
        return
    if [side[key]["found"] for side in (clean, faulted) if key in side] == [frame.found_clean, frame.found]:
        frame.sides = {"clean": clean[key], "faulted": faulted[key]}
    else:
        frame.no_picture = (
            "Played again, the frame scores differently. The detector has changed, or is not repeatable."
        )


def _replay(task: Task, wanted: Sequence[Wanted], *, is_clean: bool) -> dict[tuple[str, int], Side]:
    """By detector and stamp."""
    assert task.clean
    drawn: dict[tuple[str, int], Side] = {}
    references = deque(task.clean.outputs)
    with playing(task._replace(clean=None) if is_clean else task) as (chain, settings, steps):
        monitors = [Monitor(each, rig=chain.clean_rig()) for each in settings]
        shelves = SensorCache(settings[0].deadline, monitors[0].pairing.rig)
        verdicts: list[ScoredFrame] = []
        pairs: dict[str, Pair] = {}
        for monitor in monitors:
            monitor.watch = verdicts.append
        sensors = [topic for each in chain.perception.producers for topic in each.sensors]
        for step in steps:
            heard, pairing = list(step.for_monitor()), monitors[0].pairing
            while references and references[0].time <= step.cue.clock:
                heard.append(references.popleft()._replace(time=step.cue.clock))
            for monitor in monitors:
                monitor.advance(step.cue.clock)
                show(monitor, heard)
            kept = _shelve(step, shelves, pairs, sensors, pairing.timeline.elapsed)
            for verdict, (producer, stamp) in product(verdicts, wanted):
                if stamp == verdict.header.stamp and producer.topic in verdict.judgements:
                    side = _side(verdict, settings[0], producer, shelves, pairs.values())
                    drawn.setdefault((producer.name, stamp), side)
            verdicts.clear()
            shelves.keep_only(kept, pairing.settled - settings[0].deadline)
            if all((producer.name, stamp) in drawn for producer, stamp in wanted):
                break
    return drawn


def _shelve(
    step: Step, shelves: SensorCache, pairs: dict[str, Pair], sensors: Collection[str], now: int
) -> set[str]:
    """Returns the topics that are worth keeping."""
    if message := step.cue.message:
        topic, msgtype = message.topic, message.msgtype
        shelves.add(topic, msgtype, message.data, now)
        if topic in sensors:
            pairs[topic] = Pair(topic, default_output(topic), msgtype)
    for each in step.faulted:
        shelves.add(default_output(each.topic), each.msgtype, each.data, now)
    return {topic for pair in pairs.values() for topic in pair.topics} | set(map(camera_info_topic, sensors))


def _side(
    verdict: ScoredFrame,
    settings: MonitorSettings,
    producer: Producer,
    shelves: SensorCache,
    pairs: Collection[Pair],
) -> Side:
    """The detector's own scan and camera, or else another detector's."""
    order = {topic: place for place, topic in enumerate(producer.sensors)}
    ranked = sorted(pairs, key=lambda pair: (order.get(pair.clean, len(order)), pair.clean))
    scan, camera = (next((pair for pair in ranked if pair.kind == kind), None) for kind in ("scan", "camera"))
    shots = {pair.clean: shelves.shots(pair, verdict, verdict.frame.time) for pair in (scan, camera) if pair}
    names = (pair.clean if pair else "" for pair in (scan, camera))
    drawn = draw(Moment(verdict, shots, facing_forward(verdict)), settings, producer.topic, *names)
    found = np.count_nonzero(verdict.judgements[producer.topic].label_marks == "found")
    return {**drawn["faulted"], "reach": drawn["reach"], "found": found}
