"""Writes what the rig has worked out as a rig file to edit."""

import math
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from ..validation import VERSION
from .explaining import facts_of
from .placement import STATED
from .rig import Rig
from .rig_file import SensorEntry
from .sensor import Fact

_HEADING = """\
# What sensor-faults takes each sensor to be, and why. Correct what is wrong, and pass the file with --rig.
# A line with # in front is worked out again for each recording. Remove the # to fix its value.
"""
_CHECKSUM = "# As saved: "
# These are the sensor's own. The rest follow tf and CameraInfo, which may move, change or be faulted.
_LASTING = ("kind", "intensity_max", "no_return")


def rig_file_text(rig: Rig) -> str:
    """Return a rig file that keeps all that was stated. Loading it changes no result for this recording."""
    lines = [f"version: {VERSION}"]
    if rig.stated.base_frame:
        lines.append(f"base_frame: {as_yaml(rig.stated.base_frame)}")
    found = {stream.topic: facts for stream in rig.streams if (facts := facts_of(rig, stream))}
    topics = sorted({*found, *rig.stated.sensors})
    lines.append("sensors:" if topics else "sensors: {}")
    for topic in topics:
        stated = rig.stated.entry(topic).model_dump(mode="json", exclude_none=True)
        facts = found.get(topic, {})
        facts = facts | {name: Fact(value, STATED) for name, value in stated.items() if name not in facts}
        lines += [f"  {as_yaml(topic)}:", *_entry_lines(facts, stated)]
    text = _HEADING + "\n".join(lines) + "\n"
    return f"{text}{_CHECKSUM}{zlib.crc32(text.encode()):08x}\n"


def is_saved_rig(path: Path) -> bool:
    """Whether `--save-rig` wrote this file, and nobody has edited it since."""
    with path.open("rb") as file:
        text, _, checksum = file.read(1 << 20).rpartition(_CHECKSUM.encode())
    return checksum.strip() == f"{zlib.crc32(text):08x}".encode() and bool(text)


def as_yaml(value: Any) -> str:
    """Return a value on one line, quoted where YAML needs that."""
    if isinstance(value, str) and not value.isprintable():
        return yaml.safe_dump(value, default_style='"', width=math.inf).strip()
    return yaml.safe_dump(value, default_flow_style=True, width=math.inf, allow_unicode=True).split("\n")[0]


def _entry_lines(facts: dict[str, Fact], stated: dict[str, Any]) -> Iterator[str]:
    for name, (value, why) in facts.items():
        reason = "".join(letter if letter.isprintable() else "?" for letter in why)
        if value is None or name not in SensorEntry.model_fields:
            yield f"    # The {name} is {'not known' if value is None else value}: {reason}"
            continue
        is_fixed = name in stated or name in _LASTING
        yield f"    {'' if is_fixed else '# '}{name}: {as_yaml(stated.get(name, value))}  # {reason}"
