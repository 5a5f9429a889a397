"""What has changed since an earlier sweep or run."""

from collections.abc import Iterator, Sequence
from typing import get_args

from corruption_injector.errors import InputError

from .findings import UNTOUCHED, Change, ConditionRow, Findings, MovedBreak, Outcome, RunComparison
from .samples import DetectorPass, paired
from .sources import Source

LEAST_CHANGE = 0.01


def compare(source: Source, findings: Findings, earlier_source: Source) -> RunComparison:
    earlier = earlier_source.findings()
    if earlier.kind != findings.kind:
        raise InputError(
            f"'{source.folder}' is a {findings.kind}, and '{earlier_source.folder}' a {earlier.kind}. "
            "Give two of one kind."
        )
    now, before = ({row.key: row for row in each.rows} for each in (findings, earlier))
    mismatches, changes = list(_mismatches(source, earlier_source)), []
    is_same_basis, has_other_frames = source.basis() == earlier_source.basis(), False
    for key in now:
        if key not in before or {now[key].status, before[key].status} <= set(UNTOUCHED):
            continue
        interval = None
        if is_same_basis and (old := earlier_source.samples(key)) and (new := source.samples(key)):
            if _frames(old, findings) != _frames(new, findings):
                has_other_frames = True
            elif difference := paired(old, new):
                interval = difference.interval
        changes.append(_change(before[key], now[key], interval))
    if has_other_frames:
        mismatches.append("Some conditions were scored on other frames.")
    changes.sort(key=lambda each: (get_args(Outcome).index(each.outcome), each.difference or 0))
    return RunComparison(
        earlier=earlier.folder,
        mismatches=mismatches,
        changes=changes,
        breaks_sooner=list(_breaks_sooner(findings, earlier)),
        # Refinements follow each sweep's own breaking points, so they are expected to differ.
        only_earlier=[key for key, row in before.items() if key not in now and not row.is_refinement],
        only_now=[key for key, row in now.items() if key not in before and not row.is_refinement],
    )


def _mismatches(source: Source, earlier: Source) -> Iterator[str]:
    now, before = ({**each.basis(), **each.parts()} for each in (source, earlier))
    for name, value in now.items():
        if before.get(name, value) != value:
            yield f"They differ in {name}: {value} now, and {before[name]} earlier."


def _frames(samples: Sequence[DetectorPass], findings: Findings) -> set[object]:
    """Two runs' recordings are known only by their stamps and labels."""
    is_labelled = findings.reference == "labels"
    return {(key, is_labelled and each.labels) for sample in samples for key, each in sample.moments.items()}


def _change(before: ConditionRow, now: ConditionRow, interval: tuple[float, float] | None) -> Change:
    difference = None if now.ap is None or before.ap is None else now.ap - before.ap
    outcome: Outcome
    if difference is None:
        is_as_before = now.ap == before.ap and now.status == before.status == "done"  # nothing to find
        outcome = "same" if is_as_before else "unmeasured"
    elif abs(difference) < LEAST_CHANGE:
        outcome = "same"
    elif interval is None:
        outcome = "lower" if difference < 0 else "higher"
    elif difference < 0:
        outcome = "worse" if interval[1] < 0 else "noise"
    else:
        outcome = "better" if interval[0] > 0 else "noise"
    return Change(
        **now.model_dump(include={"detector", "fault", "severity", "status", "ap"}),
        earlier_status=before.status,
        earlier_ap=before.ap,
        difference=difference,
        interval=interval,
        outcome=outcome,
    )


def _breaks_sooner(findings: Findings, earlier: Findings) -> Iterator[MovedBreak]:
    """It breaks at a severity at which it was seen to hold, so a finer bracket alone does not count."""
    before = {
        (each.name, name): fault.breaking_point
        for each in earlier.detectors
        for name, fault in each.faults.items()
    }
    for detector in findings.detectors:
        for name, fault in detector.faults.items():
            old, new = before.get((detector.name, name)), fault.breaking_point
            if old and old.holds_at and new.breaks_at and new.breaks_at <= old.holds_at:
                yield MovedBreak(detector=detector.name, fault=name, earlier=old, now=new)
