"""Object lists and poses that were recorded before the faults, and would seem to have survived them."""

from collections.abc import Collection

from corruption_injector.bags.reader import Bag
from corruption_injector.bags.recorded_ledger import RecordedLedger
from corruption_injector.datasets.standard_rig import LABELS_TOPIC
from corruption_injector.errors import InputError
from corruption_injector.messages.topic_names import absolute_topic
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.sensor import Kind

from .provenance import read_provenance


def refuse_stale(
    bag: Bag, ledger: RecordedLedger, rig: Rig, name: str, sensors: Collection[str] = (), *, is_scored: bool
) -> None:
    """Raise if a list, or one that it was made from, is older than a fault on what it may have read.

    `sensors` are its inputs, if the user named them. An older list that `is_scored` needs a fault of its own.
    """
    provenance = read_provenance(bag, name)
    for each in (name, *(provenance.inputs if provenance and name not in ledger.earlier else ())):
        if each not in ledger.earlier or rig.kind(bag.find(each).stream) is Kind.RADAR:
            continue
        if each == LABELS_TOPIC and not (is_scored and each == name):  # the truth is made from no sensor
            continue
        missed = _faulted_inputs(bag, ledger, each, sensors if each == name else ())
        if missed or (is_scored and each == name and each not in ledger.topics):
            subject = each if each == name else f"{name} was made from {each}, which"
            unseen = f"those on {min(missed)}" if each in ledger.topics else "them"
            raise InputError(
                f"{subject} was recorded before the faults were put into '{bag.path}', "
                f"so it shows none of {unseen}. Run the detector on the corrupted bag, and use that output: "
                "sensor-faults detect BAG OUT --output TOPIC"
            )


def refuse_stale_poses(bag: Bag, ledger: RecordedLedger, name: str, sensors: Collection[str] = ()) -> None:
    """Raise if a trajectory is older than a fault that is not in its own messages, but that it may have met."""
    if name not in ledger.earlier_poses or not ledger.topics:
        return
    hits = {(each.id, absolute_topic(record.topic)) for record in ledger.records() for each in record.faults}
    own = {fault for fault, topic in hits if topic == name}
    missed = {fault for fault, topic in hits if topic in sensors or not (sensors and own)} - own
    if missed:
        advice = f"If it is a sensor's own output, add --sensor {name}. Otherwise run" if own else "Run"
        raise InputError(
            f"{name} was recorded before the faults were put into '{bag.path}', so it does not show "
            f"{min(missed)}. {advice} the estimator on the corrupted bag, as a sweep does."
        )


def _faulted_inputs(bag: Bag, ledger: RecordedLedger, name: str, sensors: Collection[str]) -> set[str]:
    """With no word of its inputs, a list may have read anything but other lists."""
    provenance = read_provenance(bag, name)
    if inputs := sensors or (provenance and provenance.inputs):
        return ledger.topics.intersection(inputs) - {name}
    return ledger.faulted_sensors
