"""What each sensor is like when it is well. It is learnt once, and never changes after that."""

from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from corruption_injector.errors import InputError
from corruption_injector.files import read_text, replace_text
from corruption_injector.messages.versioned import VersionedJson

from .scan_measures import BANDS, SECTORS

MAX_COEFFICIENT = 1e12

Amount = Annotated[float, Field(ge=0, le=MAX_COEFFICIENT)]
Coefficient = Annotated[float, Field(ge=-MAX_COEFFICIENT, le=MAX_COEFFICIENT)]
Grid = Annotated[
    list[Annotated[list[Amount], Field(min_length=BANDS, max_length=BANDS)]],
    Field(min_length=SECTORS, max_length=SECTORS),
]


class _Part(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class UsualTiming(_Part):
    """A healthy sensor's period, jitter and message age, in seconds."""

    period: Annotated[float, Field(ge=1e-6, le=MAX_COEFFICIENT)]
    period_jitter: Amount
    long_gap: Amount
    has_stamps: bool  # that advance with every message
    age: Coefficient | None  # of a message on arrival. None: the sensor has a clock of its own
    age_jitter: Amount
    drift: Amount  # of its own clock against ours, in seconds a second


class UsualAlignment(_Part):
    """A healthy camera's alignment with a LiDAR."""

    lidar: str
    projection: Annotated[list[Coefficient], Field(min_length=12, max_length=12)] | None  # None: not static
    offset: Coefficient | None  # degrees from the LiDAR's edges to the image's. None: no clear match
    through_lens: bool = False  # False: learnt through CameraInfo's P alone, and so judged through that


class SensorBaseline(_Part):
    """The timing and measures of one healthy sensor."""

    type: str
    timing: UsualTiming
    repeats: bool  # whether its content ever stood still
    levels: dict[str, tuple[Amount, Amount]] = {}  # the low and the high end of each measure
    grid: Grid | None = None  # returns in each cell that was steady, else 0
    # Of a LaserScan: the sectors that were always filled.
    filled: Annotated[list[bool], Field(min_length=SECTORS, max_length=SECTORS)] | None = None
    alignment: UsualAlignment | None = None
    # From the axes that scans are measured in to the sensor's. None: they are measured as they come.
    axes: Annotated[list[Annotated[float, Field(ge=-1, le=1)]], Field(min_length=9, max_length=9)] | None = None
    bit_depth: Annotated[int, Field(ge=8, le=16)] | None = None  # None: all that the encoding holds


class Baseline(VersionedJson):
    """The baseline file: what each sensor is like when it is healthy."""

    sensors: dict[str, SensorBaseline]


def load_baseline(path: Path) -> Baseline:
    text = read_text(path, "baseline", max_bytes=8 << 20)
    try:
        return Baseline.from_json(text)
    except InputError as error:
        raise InputError(f"'{path}' is {error}. Make a baseline with --save-baseline.") from error


def save_baseline(baseline: Baseline, path: Path) -> None:
    replace_text(path, baseline.model_dump_json() + "\n")
