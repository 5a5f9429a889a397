"""The demo's whole chain in one loop."""

from collections.abc import Iterator

from corruption_injector.durations import SECOND, to_nanoseconds
from corruption_injector.engine.engine import Engine
from corruption_injector.engine.ledger import Record
from corruption_injector.messages import types
from corruption_injector.recordings.bag_reader import Bag
from corruption_injector.recordings.playlist import cues

from ..detectors.lidar import detect_message
from .demo_script import DemoPlan
from .monitor import Monitor
from .offline import recorded_sources
from .report import Report

REPORT_PERIOD = SECOND // 2


def run_chain(bag: Bag, plan: DemoPlan, monitor: Monitor) -> Iterator[Report]:
    """Player, injector, detector and monitor, with a detector that takes no time."""
    heard = recorded_sources(bag, plan.settings)

    def keep(record: Record) -> None:
        monitor.feed(plan.settings.ledger, types.STRING, record.encode(), cue.clock)

    engine, next_report = Engine(plan.scenario, keep), REPORT_PERIOD
    for cue in cues(bag, {*heard, *plan.relayed}, loop=True, limit=to_nanoseconds(plan.seconds)):
        monitor.advance(cue.clock)
        outputs = engine.tick(cue.clock)
        if message := cue.message:
            if message.topic in heard:
                monitor.feed(heard[message.topic], message.topic.msgtype, message.data, cue.clock)
            if message.topic in plan.relayed:
                outputs += engine.process(message.topic.stream, message.data, cue.clock)
        for output in outputs:
            if output.stream == plan.scans.stream:
                monitor.feed(
                    plan.settings.detections[0], types.DETECTIONS_3D, detect_message(output.data), cue.clock
                )
        if cue.elapsed >= next_report:
            next_report += REPORT_PERIOD
            yield monitor.report()
    engine.stop()
    monitor.finish(is_complete=True)
    yield monitor.report()
