"""Feeding a monitor by hand."""

import math

import numpy as np
from samples import LIDAR, MS, TF_STATIC, cloud_bytes, engine_for, tf_bytes

from corruption_injector.geometry.boxes import Boxes
from corruption_injector.messages import types
from corruption_injector.messages.cdr import Header
from corruption_injector.messages.label_meta import CameraView
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.objects import Objects
from robustness_monitor.health.health_report import HealthReport, SensorHealth
from robustness_monitor.monitor.monitor import Monitor
from robustness_monitor.monitor.settings import MonitorSettings

PERIOD = 100 * MS
LABELS, DETECTIONS, CLEAN = (
    (name, types.DETECTIONS_3D) for name in ("/labels", "/detector/detections", "/clean")
)
META, LEDGER, HEALTH = ((name, types.STRING) for name in ("/labels/meta", "/injector/ledger", "/health/report"))
WATERMARK = ("/injector/ledger/watermark", types.STRING)
TF, STATIC_TF = ((name, types.TF_MESSAGE) for name in ("/tf", "/tf_static"))
# Looks along x, 45 degrees either way.
VIEW = CameraView(projection=((50, -50, 0, 0), (50, 0, -50, 0), (1, 0, 0, 0)), width=100, height=100)


def feed(monitor, topic, data, clock):
    monitor.advance(clock)
    monitor.feed(Message(Stream.of(*topic), clock, data))


def objects(stamp, *rows, frame="lidar"):
    """Each row is (class, x, y, score)."""
    boxes = Boxes.upright([(x, y, 0, 4, 2, 1.5, 0) for _, x, y, _ in rows])
    names, scores = tuple(row[0] for row in rows), np.array([row[3] for row in rows], float)
    return Objects(
        Header(stamp, frame), boxes, names, scores, ("",) * len(rows), np.zeros((len(rows), 6, 6))
    ).encode()


def car(stamp, x=10.0, frame="lidar"):
    return objects(stamp, ("car", x, 0, 1), frame=frame)


def finished(monitor):
    monitor.finish(is_complete=True)
    return monitor.report()


def only(report):
    (detector,) = report.detectors
    return detector


def summary(report):
    return [(entry.name, entry.run.frames, entry.run.recall) for entry in only(report).conditions]


def chain(
    faults,
    stamps=range(1, 31),
    damaged=(),
    lost=(),
    lost_records=(),
    record_lag=0,
    unlabelled=(),
    alarms=(),
    is_live=False,
    **settings,
):
    """A real engine, and a perfect detector that answers whatever reaches it."""
    engine, records = engine_for(faults)
    monitor, watermarks = Monitor(MonitorSettings(**settings)), [engine.watermark()]
    monitor.pairing.attribution.completeness.is_awaited = True
    monitor.pairing.starts = {DETECTIONS[0]: math.inf} if is_live else {}
    for index in (*stamps, *sorted(set(alarms) - set(stamps))):
        now = index * PERIOD
        if index in alarms:
            sick = SensorHealth(topic=alarms[index], state="alarm", reliability=0, reasons=[])
            feed(monitor, HEALTH, HealthReport(time=now, sensors=[sick]).encode(), now)
        if index not in stamps:
            continue
        if index not in unlabelled:
            feed(monitor, LABELS, car(now), now)
        if "clean" in settings:
            feed(monitor, CLEAN, car(now), now)
        outputs = engine.process(LIDAR, cloud_bytes(stamp=now)[: 50 if index in damaged else None], now)
        if index == 1:
            engine.process(TF_STATIC, tf_bytes(("lidar", "camera", 0.0)), now)
        while records and records[0].received <= now - record_lag * PERIOD:
            if (record := records.pop(0)).sequence not in lost_records:
                feed(monitor, LEDGER, record.encode(), now)
        watermarks.append(engine.watermark())
        while len(watermarks) > record_lag:
            feed(monitor, WATERMARK, watermarks.pop(0).encode(), now)
        for output in outputs:
            if output.stream == LIDAR and index not in lost:
                feed(monitor, DETECTIONS, car(Message(LIDAR, 0, output.data).stamp), now)
    if not record_lag:
        feed(monitor, WATERMARK, engine.watermark().model_copy(update={"is_final": True}).encode(), now)
    return finished(monitor)
