"""A run folder: written as the run goes, so that it opens whenever the run ends, and however."""

import platform
import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from datetime import datetime, timezone
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TextIO

from corruption_injector.engine.ledger import LEDGER_FILE, Record, is_ledger
from corruption_injector.errors import InputError
from corruption_injector.files import read_text, replace_text
from corruption_injector.messages.versioned import read_lines
from corruption_injector.ownership import check_free, head, is_blank, not_ours
from corruption_injector.scenario.loading import parse_scenario
from corruption_injector.scenario.model import SCENARIO_FILE

from .checksums import of_bag
from .monitor_report import FrameRecord, Report, robustness_of
from .report_files import remove_report
from .settings import MonitorSettings

SUMMARY_FILE, FRAMES_FILE = "summary.json", "frames.jsonl"
NUMBERS_FILE, NUMBERS_WRITER = "numbers.mcap", "sensor_faults numbers"  # its header names the writer
_PACKAGES = ("sensor_faults", "numpy", "numba", "scipy", "rosbags")


class Summary(Report):
    """The content of a run folder's summary.json."""

    versions: dict[str, str]
    settings: dict[str, Any]
    recordings: list[str]
    scenarios: list[str]  # their files, in the order in which they were in force
    seed: int | None  # the first one's
    # A sweep's cell has neither, as its sweep records them.
    started: datetime | None = None
    checksums: tuple[str, ...] = ()  # one for each recording

    @property
    def has_clean(self) -> bool:
        """Whether its frames were compared with the same frames clean."""
        return bool(self.settings.get("clean") or self.settings.get("clean_run"))


class RunWriter:
    """The writer of a run folder."""

    def __init__(
        self, path: Path, settings: MonitorSettings, recordings: Sequence[Path], lines: dict[type, TextIO]
    ) -> None:
        self.path, self._lines = path, lines
        self._scenario_text: str | None = None
        self._about: dict[str, Any] = {
            "versions": _versions(),
            "settings": asdict(settings),
            "recordings": list(map(str, recordings)),
            "scenarios": [],
            "seed": None,
        }

    def note_origin(self, recordings: Sequence[Path]) -> None:
        self._about["started"] = datetime.now(timezone.utc).replace(microsecond=0)
        self._about["checksums"] = list(map(of_bag, recordings))

    def keep(self, record: FrameRecord | Record) -> None:
        self._lines[type(record)].write(record.model_dump_json() + "\n")

    def keep_scenario(self, text: str) -> None:
        """One that is changed during the run is kept again, under the next number."""
        if text == self._scenario_text:
            return
        names, self._scenario_text = self._about["scenarios"], text
        names.append(SCENARIO_FILE.replace(".", f".{len(names) + 1}.") if names else SCENARIO_FILE)
        replace_text(self.path / names[-1], text)
        if len(names) == 1:
            self._about["seed"] = parse_scenario(text).seed

    def update(self, report: Report) -> None:
        replace_text(self.path / SUMMARY_FILE, Summary(**dict(report), **self._about).model_dump_json() + "\n")


@cache
def _versions() -> dict[str, str]:
    return {"python": platform.python_version(), **{name: version(name) for name in _PACKAGES}}


def check_run_folder(path: Path, *, force: bool, recordings: Sequence[Path] = ()) -> None:
    """Other files may be there, since they stay. Those that a run replaces must be an earlier run's."""
    check_free(path, force=force, inputs=recordings)
    if not (path.is_dir() and any(path.iterdir())):
        return
    if not is_run(path):
        raise not_ours(path, f"is not an earlier output (it has no {FRAMES_FILE})")
    has_summary = Summary.is_in(path / SUMMARY_FILE)
    listed = read_summary(path).scenarios if has_summary else []
    verdicts = {
        FRAMES_FILE: FrameRecord.is_in(path / FRAMES_FILE, as_lines=True),
        LEDGER_FILE: is_ledger(path / LEDGER_FILE),
        SUMMARY_FILE: has_summary,
        NUMBERS_FILE: NUMBERS_WRITER.encode() in head(path / NUMBERS_FILE)[:64],
        **{file.name: file.name in listed or _is_as_we_write_it(file) for file in scenario_files(path)},
    }
    for name, is_ours in verdicts.items():
        if not (is_ours or is_blank(path / name)):
            raise not_ours(path, f"holds a '{name}' that sensor-faults did not write")


def scenario_files(path: Path) -> list[Path]:
    return [file for file in path.iterdir() if re.fullmatch(r"scenario(\.\d+)?\.yaml", file.name)]


def _is_as_we_write_it(scenario: Path) -> bool:
    """A run that was killed may not have listed its last scenario."""
    try:
        text = read_text(scenario, "scenario file")
        return parse_scenario(text).to_yaml() == text
    except InputError:
        return False


@contextmanager
def create_run(
    path: Path, settings: MonitorSettings, recordings: Sequence[Path] = (), *, is_cell: bool = False
) -> Iterator[RunWriter]:
    """Call `check_run_folder` first. Of what the folder holds, only an earlier run's files are replaced."""
    path.mkdir(parents=True, exist_ok=True)
    for old in (path / SUMMARY_FILE, path / NUMBERS_FILE, *scenario_files(path)):
        old.unlink(missing_ok=True)
    remove_report(path)
    with ExitStack() as files:
        lines: dict[type, TextIO] = {
            kind: files.enter_context((path / name).open("w", encoding="utf-8", buffering=1))
            for kind, name in ((FrameRecord, FRAMES_FILE), (Record, LEDGER_FILE))
        }
        writer = RunWriter(path, settings, recordings, lines)
        if not is_cell:
            writer.note_origin(recordings)
        yield writer


def is_run(path: Path) -> bool:
    return (path / FRAMES_FILE).exists()


def read_summary(path: Path) -> Summary:
    """Return a run's summary, less any cost that release 0.1.0 took against another stretch of road."""
    summary = Summary.from_file(path / SUMMARY_FILE, "run's summary")
    for detector in summary.detectors:
        if not detector.no_cost:
            detector.robustness = robustness_of(detector.conditions, is_labelled=summary.reference == "labels")
        for episode in () if summary.has_clean else detector.episodes:
            episode.time_to_degrade = episode.time_to_recover = None
    return summary


def read_frames(path: Path) -> Iterator[FrameRecord]:
    return read_lines(path / FRAMES_FILE, FrameRecord, "run's frames")
