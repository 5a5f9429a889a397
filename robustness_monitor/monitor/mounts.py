"""Tells a fault on a sensor's own mount from one elsewhere in tf."""

from itertools import takewhile

from corruption_injector.engine.ledger import Record
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.sensor import UnknownFactError

from .provenance import Mount


def mount_of(sensor: str, rig: Rig) -> Mount | None:
    """Return the frames that place a sensor, or None before its first message."""
    try:
        sent_in = rig.frame_of(sensor).lstrip("/")
        return Mount(sensor=sensor, frame=rig.sensor(sensor).frame or sent_in, sent_in=sent_in)
    except UnknownFactError:
        return None


def moves_mount(record: Record, sensor: str, rig: Rig) -> bool:
    """Whether a record of a tf topic changed, delayed or dropped a transform that places this sensor."""
    return (mount := mount_of(sensor, rig)) is not None and moves(record, mount, rig)


def moves(record: Record, placed: Mount, rig: Rig) -> bool:
    """As `moves_mount`, for a rig that has tf but need not have heard the sensor."""
    sensor, own, sent_in = placed.sensor, placed.frame, placed.sent_in
    try:
        tree, body = rig.tf(sensor, sent_in), rig.body_frame(own, sensor)
    except UnknownFactError:  # whose tf places it is not known, so any may
        return True
    if rig.is_world(sent_in, sensor):
        mount = set(tree.lineage(own))
    else:
        mount = {each for frame in (own, sent_in) for each in takewhile(body.__ne__, tree.lineage(frame))}
    is_fixed = all(tree.is_rigid(frame, body) for frame in mount)
    for entry in (each for each in record.faults if each.was_in_force):
        # A mount fault notes its draw under each frame that it moved. Other faults act on the whole message.
        moved = entry.draw.keys() & tree.frames
        if moved & mount if moved else mount and (record.latched or not is_fixed):
            return True
    return False
