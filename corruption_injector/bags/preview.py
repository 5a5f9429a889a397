"""A fault-by-severity sheet of one frame of a bag. Every cell goes through the real engine."""

from collections.abc import Sequence
from itertools import islice, takewhile
from typing import Any

import numpy as np

from ..counting import counted
from ..durations import SECOND, to_nanoseconds
from ..engine.engine import Engine
from ..engine.ledger import Record
from ..errors import InputError
from ..faults.arrays import ARRAY_AGE
from ..faults.params import MAX_SEVERITY
from ..faults.registry import all_faults
from ..messages import types
from ..messages.codecs import content_of
from ..messages.depth import Depth
from ..messages.picture import Picture
from ..messages.points import PlanarPoints, Points
from ..progress import Progress, no_progress
from ..render import sheet
from ..rig.level import decode_level, decode_metres
from ..rig.rig import Rig
from ..rig.rig_file import RigFile
from ..rig.sensor import Kind
from ..scenario.model import FaultSpec, Scenario
from .bag_rig import read_rig
from .reader import Bag
from .topic import Topic

SEVERITIES = range(1, MAX_SEVERITY + 1)
DRAWN_KINDS = (Points, PlanarPoints, Picture, Depth)
SIDE_INPUT_TYPES = (types.TF_MESSAGE, types.DETECTIONS_3D, types.CAMERA_INFO)
OBJECT_WINDOW = 9.0
Row = tuple[str, list[sheet.Bgr]]


def preview(
    bag: Bag,
    faults: Sequence[FaultSpec],
    topic_names: Sequence[str],
    frame: int,
    seed: int,
    progress: Progress = no_progress,
    stated: RigFile | None = None,
) -> sheet.Bgr:
    """With no faults, all that change what a sensor shows. With no topics, the first of each kind."""
    rig = read_rig(bag, stated)
    topics = _drawn_topics(bag, rig, [*topic_names, *(spec.exact_topic for spec in faults if spec.exact_topic)])
    specs = [_on_the_data(spec) for spec in faults or [FaultSpec(type=fault.name) for fault in all_faults()]]
    pairs = [(spec, topic) for topic in topics for spec in specs if _is_drawn(spec, topic, rig)]
    for spec in specs if faults else ():
        if not any(spec is drawn for drawn, _ in pairs):
            names = ", ".join(topic.name for topic in topics)
            raise InputError(
                f"'{spec.type}' changes nothing that one frame of {names} could show. Leave it out."
            )
    shots = {topic: _Shot(bag, rig, topic, frame) for topic in topics}
    rows = [shots[topic].row(spec, seed) for spec, topic in progress(pairs, len(pairs))]
    return sheet.sheet(["clean", *(f"severity {severity}" for severity in SEVERITIES)], rows)


def _drawn_topics(bag: Bag, rig: Rig, names: Sequence[str]) -> list[Topic]:
    for topic in (named := list(dict.fromkeys(map(bag.find, names)))):
        if content_of(topic.stream) not in DRAWN_KINDS:
            raise InputError(f"'{topic.name}' is {topic.msgtype}. Name a cloud, scan or image topic.")
    likeliest_first = sorted(
        bag.topics, key=lambda topic: rig.kind(topic.stream) not in (Kind.LIDAR, Kind.CAMERA)
    )
    by_kind = {_form_of(topic, rig): topic for topic in reversed(likeliest_first) if bag.count([topic])}
    if topics := named or [by_kind[kind] for kind in DRAWN_KINDS if kind in by_kind]:
        return topics
    raise InputError(f"'{bag.path}' has no cloud, scan or image to draw.")


def _form_of(topic: Topic, rig: Rig) -> type | None:
    return Depth if rig.may_hold_depth(topic.stream) else content_of(topic.stream)


def _on_the_data(spec: FaultSpec) -> FaultSpec:
    """Always on, and for a mount's error, in the form that can be seen."""
    params = (
        {**spec.params, "apply_to": "data"} if "apply_to" in spec.fault.params.model_fields else spec.params
    )
    return FaultSpec(id=spec.id or spec.type, type=spec.type, topic=spec.topic, params=params)


def _is_drawn(spec: FaultSpec, topic: Topic, rig: Rig) -> bool:
    return spec.targets(topic.stream, rig) and spec.content_for(topic.stream) is _form_of(topic, rig)


class _Shot:
    """One message, with the boxes, tf and CameraInfo of its time."""

    def __init__(self, bag: Bag, rig: Rig, topic: Topic, frame: int) -> None:
        message = next(islice(bag.messages([topic]), frame, None), None)
        if message is None:
            raise InputError(
                f"{topic.name} has {counted(bag.count([topic]), 'messages')}, so there is no --frame {frame}."
            )
        self._message, self._rig = message, rig
        self._decode = decode_metres if _form_of(topic, rig) is Depth else decode_level
        side = [each for each in bag.topics if each.msgtype in SIDE_INPUT_TYPES]
        latched = {each.stream for each in side if each.is_latched}
        until_then = takewhile(lambda each: each.time < message.time + SECOND // 2, bag.messages(side))
        self._context = [
            each for each in until_then if each.time > message.time - SECOND or each.stream in latched
        ]
        for each in self._context:
            rig.feed(each)
        self._sensor = rig.sensor_of(message)
        with message.naming_errors():
            self._clean = self._content(message.data)

    def row(self, spec: FaultSpec, seed: int) -> Row:
        results = [self._run(spec.model_copy(update={"severity": severity}), seed) for severity in SEVERITIES]
        window = self._window([record for _, records in results for record in records])
        cells = [self._cell(self._clean, window)]
        for data, records in results:
            reason = next((record.reason for record in records if record.reason), None)
            cells.append(
                sheet.text_cell(reason, len(cells[0])) if reason else self._cell(self._content(data), window)
            )
        legend = (
            f"   ({window.width:.0f} m across; {sheet.SCAN_LEGEND})" if isinstance(self._clean, Points) else ""
        )
        if isinstance(self._clean, Depth):
            legend = f"   ({sheet.DEPTH_LEGEND})"
        return f"{spec.id} on {self._message.topic}{legend}", cells

    def _run(self, spec: FaultSpec, seed: int) -> tuple[bytes, list[Record]]:
        engine = Engine(Scenario(seed=seed, faults=[spec]), self._rig)
        for now in (0, to_nanoseconds(ARRAY_AGE)):
            engine.advance(now)
        for message in self._context:
            if message.msgtype == types.DETECTIONS_3D:
                engine.observe(message)
        engine.admit(self._message)
        (job,) = engine.ready_jobs(give_up=True)
        return engine.settle(job, engine.apply(job))[0].data, engine.take_records()

    def _content(self, data: bytes) -> Any:
        """Scans are drawn from above, so in the sensor's level frame."""
        return self._decode(self._message.with_data(data), self._sensor).content

    def _cell(self, content: Any, window: sheet.Window) -> sheet.Bgr:
        if isinstance(content, Depth):
            return sheet.depth_cell(content, self._clean)
        return (
            sheet.image_cell(content)
            if isinstance(content, Picture)
            else sheet.scan_cell(content, self._clean, window)
        )

    def _window(self, records: Sequence[Record]) -> sheet.Window:
        """An inserted obstacle, else the nearest large object that was hit, else most of the scan."""
        if not isinstance(self._clean, Points) or not len(self._clean):
            return sheet.Window(0, 0, 1)
        to_level = self._sensor.level.inverse()
        entries = [entry for record in records for entry in record.faults]
        if placed := next((entry.draw["centre"] for entry in entries if "centre" in entry.draw), None):
            x, y, _ = to_level.apply(np.array(placed))
            return sheet.Window(x, y, 2 * OBJECT_WINDOW)
        sent = [box for entry in entries if entry.boxes for box in entry.boxes.boxes]
        boxes = [(*to_level.apply(np.array(box[:3])), box[3]) for box in sent]
        if boxes:
            x, y, *_ = min(boxes, key=lambda box: np.hypot(box[0], box[1]) / max(box[3], 0.1))
            return sheet.Window(x, y, OBJECT_WINDOW)
        return sheet.Window(0, 0, 2.6 * float(np.percentile(self._clean.ranges, 92)))
