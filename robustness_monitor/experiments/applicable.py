"""The faults that apply to a recording's sensors, for the suites that take all of them."""

import os
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from copy import deepcopy

from pydantic import ValidationError

from corruption_injector.bags.reader import Bag
from corruption_injector.engine.engine import Engine
from corruption_injector.engine.ledger import LEDGER_STREAM, Record
from corruption_injector.errors import InputError
from corruption_injector.faults.registry import all_faults
from corruption_injector.messages import types
from corruption_injector.messages.depth import Depth
from corruption_injector.messages.message import Message, Stream
from corruption_injector.messages.picture import Picture
from corruption_injector.rig.rig import Rig
from corruption_injector.rig.sensor import MOTION_KINDS, Kind
from corruption_injector.runtime.injector import Injector
from corruption_injector.runtime.loop import Source, run
from corruption_injector.scenario.model import FaultSpec, Scenario

from ..stack.bag_source import bag_source
from .systems.system import UnappliedError, topics_to_read

MESSAGES_TRIED = 2


def candidates(kinds: Collection[Kind], bag: Bag, rig: Rig, also: Collection[str] = ()) -> Iterator[FaultSpec]:
    """Yield a spec for each fault whose content these kinds of sensor have, or that `also` names."""
    streams = [each.stream for each in bag.topics if bag.count([each])]
    sensors = [each for each in streams if rig.kind(each) in kinds]
    for fault in all_faults():
        try:
            spec = FaultSpec(id=fault.name, type=fault.name)
            hit = [each for each in streams if spec.targets(each, rig) and not rig.kind(each).is_truth]
        except (InputError, ValidationError):  # it has no defaults
            continue
        if fault.name in also:
            yield from [spec] * bool(hit)
        elif Message in fault.handlers:  # on every sensor at once, a timing fault would leave them in step
            own = [each for each in sensors if each in hit and rig.sensor_topic(each.topic) == each.topic]
            yield from _one_each(spec, own)
        elif _is_navigation(spec):  # a filter's sensors fail one at a time
            yield from _one_each(spec, [each for each in sensors if each in hit])
        elif Kind.LIDAR in kinds and Kind.CAMERA in kinds:
            yield from [spec] * any(each in sensors or _is_calibration(each) for each in hit)
        else:
            yield from _on_these(spec, hit, sensors, streams, rig)
        if "apply_to" in fault.params.model_fields:  # by default it moves the cameras' mounts, in tf
            name = f"{spec.id}_lidar" if Kind.CAMERA in kinds else spec.id
            moved = spec.model_copy(update={"id": name, "params": {"apply_to": "data"}})
            yield from _on_these(
                moved, [], [each for each in sensors if rig.kind(each) is Kind.LIDAR], streams, rig
            )


def why_not(spec: FaultSpec, bag: Bag, rig: Rig) -> str | None:
    """Try a fault on its first messages, and return what keeps it from applying, if anything."""
    scenario = Scenario(faults=[spec])
    targets = [each.stream for each in bag.topics if spec.targets(each.stream, rig) and bag.count([each])]
    try:
        topics = topics_to_read(bag, scenario, rig, targets, None)
        if Message in spec.fault.handlers:
            return None
        source = _first_of(bag_source(bag, topics), [each for each in targets if not _is_calibration(each)])
        published = run(source, Injector(Engine(scenario, deepcopy(rig))))
        records = (Record.decode(each.data) for each in published if each.stream is LEDGER_STREAM)
        return next((each.reason for each in records if each.is_trouble), None)
    except (InputError, UnappliedError) as error:
        return str(error)


def _is_navigation(spec: FaultSpec) -> bool:
    return not set(spec.fault.params.default_kinds).isdisjoint(MOTION_KINDS)


def _on_these(
    spec: FaultSpec, hit: Sequence[Stream], sensors: Sequence[Stream], streams: Sequence[Stream], rig: Rig
) -> Iterator[FaultSpec]:
    """Weather meets all of a robot's LiDARs at once, so they share a spec wherever a glob can name them."""
    is_camera = any(rig.kind(each) is Kind.CAMERA for each in sensors)
    if hit and all(each in sensors or (is_camera and _is_calibration(each)) for each in hit):
        yield spec
        return
    names = [each.topic for each in sensors if _can_change(spec, each, rig)]
    start, end = (os.path.commonprefix([name[::way] for name in names])[::way] for way in (1, -1))  # noqa: RUF071
    glob = f"{start}*{end}"
    shared = spec.model_copy(update={"topic": glob})
    matched = {each.topic for each in streams if shared.targets(each, rig) and not rig.kind(each).is_truth}
    if len(names) > 1 and matched == set(names):
        yield shared
    else:
        yield from _one_each(spec, [each for each in sensors if each.topic in names])


def _can_change(spec: FaultSpec, stream: Stream, rig: Rig) -> bool:
    content = spec.content_for(stream)
    if content is Picture:
        return rig.kind(stream) is not Kind.DEPTH
    return rig.may_hold_depth(stream) if content is Depth else content is not None


def _one_each(spec: FaultSpec, sensors: Sequence[Stream]) -> Iterator[FaultSpec]:
    for stream in sensors:
        name = f"{spec.id}@{stream.topic}" if len(sensors) > 1 else spec.id
        yield spec.model_copy(update={"id": name, "topic": stream.topic})


def _is_calibration(stream: Stream) -> bool:
    return stream.is_tf or stream.msgtype == types.CAMERA_INFO


def _first_of(source: Source, streams: Sequence[Stream]) -> Source:
    seen = Counter[Stream]()
    for tick in source:
        yield tick
        seen.update([tick.message.stream] if tick.message else [])
        if all(seen[each] >= MESSAGES_TRIED for each in streams):
            return
