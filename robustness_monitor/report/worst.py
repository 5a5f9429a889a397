"""The frames on which faults cost the most objects, and the commands that make them again."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from corruption_injector.datasets.standard_rig import LABELS_TOPIC
from corruption_injector.durations import SECOND
from corruption_injector.errors import InputError
from corruption_injector.messages import types
from corruption_injector.messages.topic_names import camera_info_topic
from corruption_injector.rig.rig_file import parse_rig_file
from corruption_injector.scenario.loading import load_scenario
from corruption_injector.scenario.model import SCENARIO_FILE, Scenario

from ..experiments.claim import CELLS
from ..experiments.plan import Command, Measures, Setup, stated_rig
from ..stack.description import Producer
from .findings import Key, WorstFrame
from .sweep_source import SweepSource
from .wording import path_text

SHOWN = 6


def worst_frames(source: SweepSource) -> list[WorstFrame]:
    """Each is of another fault, and the detectors take turns."""
    candidates = sorted(
        (frame for key in source.points if key[1] for frame in _worst_of(source, key)), key=_rank
    )
    chosen: list[WorstFrame] = []
    while candidates and len(chosen) < SHOWN:
        turns = Counter(frame.detector for frame in chosen)
        chosen.append(min(candidates, key=lambda frame: turns[frame.detector]))
        candidates = [frame for frame in candidates if frame.fault != chosen[-1].fault]
    for frame in chosen:
        try:
            frame.command = " &&\n".join(_commands(source, frame))
        except InputError as error:
            frame.no_picture = path_text(str(error))
    return sorted(chosen, key=_rank)


def cell_scenario(source: SweepSource, frame: WorstFrame) -> Scenario:
    return load_scenario(source.folder / CELLS / frame.cell / SCENARIO_FILE)


def _rank(frame: WorstFrame) -> tuple[float, ...]:
    """Of equal losses, the weaker fault tells more, and the earlier frame is quicker to reach."""
    return frame.found - frame.found_clean, frame.severity, frame.time


def _worst_of(source: SweepSource, key: Key) -> Iterator[WorstFrame]:
    point = source.points[key][1]
    for name, clean, faulted in zip(point.cells, source.clean_samples(key), source.samples(key), strict=False):
        shared = (each for each in faulted.moments if each in clean.moments)
        losses = {each: clean.moments[each].found - faulted.moments[each].found for each in shared}
        if losses and losses[worst := max(losses, key=losses.__getitem__)] > 0:
            yield WorstFrame(
                detector=key[0],
                fault=key[1],
                severity=point.severity,
                strength=point.strength,
                cell=name.folder,
                recording=path_text(source.result.plan.recordings[name.recording].path),
                stamp=worst[1],
                found_clean=clean.moments[worst].found,
                **faulted.moments[worst]._asdict(),
            )


def _commands(source: SweepSource, frame: WorstFrame) -> Iterator[str]:
    """The last prints the frame's record."""
    setup, producer = source.result.plan.setup, source.points[frame.detector, "", 0][0].producer
    scenario = cell_scenario(source, frame)
    rig = _rig_text(setup)
    with_rig = ' --rig "$rig"' if rig else ""
    if rig:  # the file may have changed or gone, and a fixed name could replace one of the user's
        yield "rig=$(mktemp)"
        yield f'{shlex.join(["printf", "%s", rig])} > "$rig"'
    if any(each.name == producer.name for each in setup.detectors) and setup.labels:
        yield from (command + with_rig for command in _by_hand(source, frame, producer))
        records = "run/frames.jsonl"
    else:
        # Only a sweep gives fusion the health of the clean run, and a detector its own clean output as labels.
        own = scenario.model_copy(
            update={"faults": [each for each in source.result.faults if each.id == frame.fault]}
        )
        text = shlex.join(["printf", "%s", own.model_dump_json(exclude_defaults=True)])
        varied = " --vary duration" * (source.result.plan.varied == "duration")
        yield f"{text} |\n{_sweep(frame, setup)}{varied}{with_rig}"
        records = "again/cells/*-seed*/frames.jsonl"
    yield f"grep '\"stamp\":{frame.stamp},' {records}"


def _rig_text(setup: Setup) -> str:
    """Return the sweep's rig file. The truth under another name is added, so that `corrupt` spares it."""
    if setup.labels in (None, LABELS_TOPIC) and not setup.measures.truth_topic:
        return setup.rig
    return stated_rig(setup.rig, setup.labels, setup.measures.truth_topic).model_dump_json(exclude_none=True)


def _by_hand(source: SweepSource, frame: WorstFrame, producer: Producer) -> Iterator[str]:
    setup, scenario = source.result.plan.setup, path_text(source.folder / CELLS / frame.cell / SCENARIO_FILE)
    sensor = producer.sensors[0]
    info = parse_rig_file(setup.rig).entry(sensor).camera_info or camera_info_topic(sensor)
    cameras = [info] if producer.msgtype == types.DETECTIONS_2D else []
    yield _command("corrupt", frame.recording, "faulted", "--scenario", scenario)
    yield _command(
        "detect", "faulted", "detected", "--detector", producer.name, *_each("--topic", producer.sensors)
    )
    yield _command("monitor", "detected", "--out", "run", *_each("--camera-info", cameras), *_scoring(setup))


def _sweep(frame: WorstFrame, setup: Setup) -> str:
    detectors = [f"{each.name}@{','.join(each.topics)}".removesuffix("@") for each in setup.detectors]
    return _command(
        *("sweep", frame.recording, "--out", "again", "--scenario", "/dev/stdin"),
        *("--severity", repr(frame.severity).removesuffix(".0"), "--refine", "0"),
        *(_outside(setup.command, setup) if setup.command else ["--no-fusion"] * (not setup.fuses)),
        *_each("--detector", detectors),
        *_scoring(setup),
    )


def _outside(command: Command, setup: Setup) -> list[str]:
    pace = {"--rate": command.rate, "--timeout": command.timeout}
    return [
        *(f"--{command.kind}", path_text(shlex.join(command.words))),
        *(word for flag, value in pace.items() if value for word in (flag, f"{value:g}")),
        *_each("--detections", setup.measures.detections),
    ]


def _scoring(setup: Setup) -> list[str]:
    return [
        *_each("--labels", [setup.labels] if setup.labels else []),
        *_each("--class", setup.classes),
        *_each("--class-map", [f"{theirs}={ours}" for theirs, ours in setup.class_map.items()]),
        *("--max-range", repr(setup.max_range).removesuffix(".0")),
        *["--deadline", f"{setup.measures.deadline / SECOND:g}s"]
        * (setup.measures.deadline != Measures().deadline),
    ]


def _each(flag: str, values: Sequence[str]) -> list[str]:
    return [word for value in values for word in (flag, value)]


def _command(*words: str) -> str:
    return shlex.join(["sensor-faults", *words])
