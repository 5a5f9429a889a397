"""What a ROS 2 stack and a batch program share: their outputs are known only once they have run."""

import heapq
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from corruption_injector.engine.ledger import LEDGER_STREAM
from corruption_injector.errors import InputError
from corruption_injector.messages import types
from corruption_injector.messages.alarms import check_alarm_type
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.topic_names import META_SUFFIX
from corruption_injector.rig.rig import Rig

from ...monitor.provenance import INPUTS_SUFFIX, Provenance
from ...stack.description import Producer
from ..metrics.catalogue import with_own_row
from ..metrics.kept import digest
from ..metrics.observation import Arrivals
from ..outcome import Cell
from ..plan import Measures
from .system import sensors_among

MOST_STRAY = 0.1  # the share of an output's stamps that may be no sensor's, if it is to count as keeping them


def is_for_monitor(stream: Stream, labels: str | None) -> bool:
    """Whether the monitor needs a stream beside the outputs."""
    if stream.msgtype in (types.TF_MESSAGE, types.CAMERA_INFO) or stream.topic.startswith(LEDGER_STREAM.topic):
        return True
    return labels is not None and stream.topic in (labels, labels + META_SUFFIX)


def check_types(measures: Measures, outputs: Iterable[Stream]) -> None:
    for stream in outputs:
        if stream.topic in measures.alarms:
            check_alarm_type(stream.topic, stream.msgtype)
        if stream.topic in measures.detections and stream.msgtype not in types.OBJECT_TYPES:
            raise InputError(
                f"{stream.topic} is {stream.msgtype}, but --detections takes {', '.join(types.OBJECT_TYPES)}. "
                "Name it with --output instead."
            )


def describe_outputs(
    measures: Measures,
    streams: Sequence[Stream],
    inputs: Mapping[str, Sequence[str]],
    played: Sequence[str],
    rig: Rig,
    *,
    has_own_metrics: bool,
) -> tuple[Producer, ...]:
    """An alarm answers for every sensor that the stack reads, whether or not it is wired to them."""
    producers = []
    for stream in streams:
        own = played if stream.topic in measures.alarms else inputs[stream.topic]
        producers.append(
            Producer(
                name=stream.topic,
                topic=stream.topic,
                msgtype=stream.msgtype,
                sensors=tuple(sensors_among(own, rig)),
                inputs=tuple(own),
                is_detector=stream.topic in measures.detections,
                is_trajectory=stream.topic == measures.trajectory_topic,
            )
        )
    return tuple(with_own_row(producers, played, sensors_among(played, rig)) if has_own_metrics else producers)


def pacing_sensors(
    producer: Producer, answers: Sequence[Message], arrivals: Arrivals, rig: Rig
) -> tuple[str, ...]:
    """Return the sensors whose stamps an output keeps. Of several, those in whose frame it is."""
    stamps = {each.stamp for each in answers} - {None, 0}
    kept = [
        sensor
        for sensor in producer.sensors
        if len(stamps - {stamp for _, stamp in arrivals.get(sensor, ())}) <= MOST_STRAY * len(stamps) and stamps
    ]
    return tuple([each for each in kept if rig.frame_of(each) == answers[0].frame_id] or kept)


def outside_cell(
    producers: Sequence[Producer],
    answers: Mapping[str, Sequence[Message]],
    paced_by: Mapping[str, tuple[str, ...]],
) -> Cell:
    digests = {each.topic: digest(answers[each.topic]) for each in producers if each.topic in answers}
    return Cell(status="done", producers=tuple(producers), paced_by=dict(paced_by), digests=digests)


def merged(
    cell: Cell,
    clean: Cell | None,
    faulted: Collection[str],
    side: Iterable[Message],
    answers: Iterable[Sequence[Message]],
    start: int,
) -> Iterator[Message]:
    """Return all that there is to measure, in order. Each list of objects first says what it is made from.

    The ROS graph does not show every way between nodes. An output that a fault has changed was reached by it.
    """
    if clean and clean.is_repeatable:
        cell.moved = tuple(topic for topic, own in cell.digests.items() if own != clean.digests.get(topic))
    opening = []
    for producer in (each for each in cell.producers if each.is_detector):
        inputs = (*producer.inputs, *(faulted if producer.topic in cell.moved else ()))
        provenance = Provenance(inputs=inputs, keeps_stamps=bool(cell.paced_by.get(producer.topic)))
        opening.append(
            Message(Stream.of(producer.topic + INPUTS_SUFFIX, types.STRING), start, provenance.encode())
        )
    return heapq.merge(opening, side, *answers, key=lambda each: each.time)
