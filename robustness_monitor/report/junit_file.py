"""Keeps a sweep's junit.xml in step with what a report finds, as CI shows the two side by side."""

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from corruption_injector.files import replace_bytes
from corruption_injector.ownership import is_blank, starts_like

from ..experiments.claim import JUNIT_FILE, JUNIT_SIGN
from ..experiments.gate.verdicts import NO_WORSE, junit, junit_suite
from ..experiments.rescoring import RESCORED
from ..experiments.results import RequirementResult, SweepResult
from .wording import path_text


def renew_junit(
    folder: Path, result: SweepResult, baseline: Path | None = None, checks: Sequence[RequirementResult] = ()
) -> list[str]:
    """Write verdicts that were judged again, and the `checks` against a baseline. Returns any warning.

    Each baseline has a suite of its own, so that passing one gate never hides the failure of another.
    """
    path = folder / JUNIT_FILE
    if not (baseline or (RESCORED in result.warnings and result.verdicts)):
        return []
    stale = f"'{path_text(path)}' lacks this report's verdicts, as"
    is_ours = starts_like(path, JUNIT_SIGN)
    if not (is_ours or is_blank(path)):
        return [f"{stale} sensor-faults did not write it."]
    try:
        suites = [*ElementTree.parse(path).getroot()][1:] if is_ours else []
        if baseline:
            suites.append(junit_suite(f"{NO_WORSE} than {path_text(baseline.resolve())}", checks, {}))
        latest = {each.get("name"): each for each in suites}
        replace_bytes(path, junit(result.verdicts, result.failures, latest.values()))
    except ElementTree.ParseError:
        return [f"{stale} it is damaged. Remove it."]
    except OSError as error:
        return [f"{stale} it cannot be written: {error.strerror}."]
    return []
