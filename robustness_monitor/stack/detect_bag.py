"""A detector over a bag."""

from collections.abc import Sequence

from corruption_injector.bags.reader import Bag
from corruption_injector.bags.topic import Topic
from corruption_injector.bags.writer import Destination, create_bag
from corruption_injector.errors import InputError
from corruption_injector.messages.message import Message
from corruption_injector.progress import Progress, no_progress

from ..detectors.base import Detector
from ..monitor.provenance import record_provenance
from .bag_start import feed_static_tf


def detect_bag(
    bag: Bag,
    target: Destination,
    detector: Detector,
    topics: Sequence[str],
    progress: Progress = no_progress,
) -> tuple[int, int]:
    """Copy a bag, adding detections at the log time of each message that completes a frame.

    Returns how many frames were answered, and how many messages the first sensor has.
    """
    output = detector.outputs[0].topic
    if bag.get(output):
        raise InputError(f"'{bag.path}' already has {output}. Name another topic with --output.")
    by_stream = {topic.stream: topic for topic in bag.topics}
    inputs = [by_stream[stream] for stream in detector.connect(list(by_stream), topics)]
    feed_static_tf(bag, detector.rig, detector.wants)
    detections, answered = Topic.standard(output, detector.output_type), 0
    with create_bag(target, [bag.path]) as out:
        out.copy_notes(bag)
        for topic in (*bag.topics, detections):
            out.add(topic)
        record_provenance(out, bag, detections.name, [topic.name for topic in inputs])

        def write(answers: list[Message]) -> int:
            for answer in answers:
                out.write(answer)
            return len(answers)

        for message in progress(bag.messages(), bag.count()):
            with message.naming_errors():
                answered += write(detector.advance(message.time))
                out.write(message)
                answered += write(detector.feed(message))
        answered += write(detector.finish())
        if detector.missing_calibration and not answered:
            raise InputError(f"No frame of '{bag.path}' could be used: {detector.missing_calibration}.")
    return answered, bag.count(inputs[:1])
