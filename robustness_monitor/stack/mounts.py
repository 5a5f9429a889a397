"""Tells a fault on a sensor's own mount from one elsewhere in tf."""

from itertools import takewhile

from corruption_injector.engine.ledger import Record
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.sensor import UnknownFactError


def moves_mount(record: Record, sensor: str, rig: Rig) -> bool:
    """Whether a record of a tf topic changed, delayed or dropped a transform that places this sensor."""
    try:
        tree, sent_in = rig.tf(sensor), rig.frame_of(sensor).lstrip("/")
        own = rig.sensor(sensor).frame or sent_in
    except UnknownFactError:  # no message came, so there is nothing to place
        return False
    body = rig.body_frame(own, sensor)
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
