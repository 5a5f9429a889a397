"""`corrupt --suite`."""

from collections.abc import Sequence
from pathlib import Path

import click

from ..counting import counted
from ..errors import InputError
from ..long_lived import long_lived
from ..parallel import process_pool
from .options import Number, read_rig_file
from .terminal import note, progress_bar, say, warn


def corrupt_suite(
    source: Path,
    out: Path,
    suite: str,
    fault_flags: Sequence[str],
    severities: Sequence[str],
    split: Path | None,
    scenes: Sequence[str],
    seed: int | None,
    rig_path: Path | None,
    jobs: int | None,
) -> None:
    faults = [name for flag in fault_flags for name in flag.lower().replace(",", " ").split()]
    if any(set(name) & set(":@=") for name in faults):
        raise InputError("With --suite, --fault takes only names. Give the severities with --severity.")
    try:
        levels = sorted({Number(0, 5, min_open=True).convert(word, None, None) for word in severities})
    except click.BadParameter as error:
        raise InputError(f"--severity: {error.message}") from error
    with long_lived():
        from ..datasets.copies.opening import open_for_suite
        from ..datasets.copies.suite import SuiteRequest, write_suite
        from ..faults import catalogue  # noqa: F401
        from ..kernels import start_numba

        start_numba()  # once, and not in each worker

    request = SuiteRequest(suite, levels or SuiteRequest.severities, faults, seed or 0, read_rig_file(rig_path))
    with (
        process_pool(jobs) as processes,
        open_for_suite(source, suite, split, scenes) as dataset,
        progress_bar("Corrupting") as progress,
    ):
        written = write_suite(dataset, out, request, processes, note, progress)
    say(f"Wrote {counted(len(written), 'copies')} in {out}." if written else f"{out} has every copy already.")
    for text in dataset.notes:
        warn(text)
