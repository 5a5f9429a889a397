from pathlib import Path

import click

from ..errors import InputError
from .options import PATH, Seconds, force_option
from .terminal import progress_bar, say

SYNTHETIC = "synthetic"
DEFAULT_SECONDS = 10.0


@click.command()
@click.argument("source")
@click.argument("out", type=PATH)
@click.option("--sequence", metavar="NAME", help="The tracking sequence or raw drive, if there are several.")
@click.option("--seed", type=click.IntRange(min=0), help="Picks the synthetic drive's street (default 0).")
@click.option("--seconds", type=Seconds(0.1), help="The synthetic drive's length (default 10).")
@force_option
def convert(
    source: str, out: Path, sequence: str | None, seed: int | None, seconds: float | None, force: bool
) -> None:
    """Turn a KITTI folder into a ROS 2 bag.

    SOURCE is a raw drive, the tracking set or the object set. The word "synthetic" generates a drive instead.
    """
    from ..recordings.convert import Recording, write_recording

    recording: Recording
    if source == SYNTHETIC:
        from ..recordings.synthetic.drive import SyntheticDrive

        if sequence is not None:
            raise InputError("The synthetic drive has no sequences. Pick a street with --seed.")
        recording, inputs = SyntheticDrive(seed or 0, seconds or DEFAULT_SECONDS), []
    else:
        from ..recordings.kitti.layouts import open_kitti

        if seed is not None or seconds is not None:
            raise InputError("--seed and --seconds are for the synthetic drive only. Drop them.")
        recording, inputs = open_kitti(Path(source), sequence), [Path(source)]
    with progress_bar("Converting") as progress:
        write_recording(recording, out, force=force, inputs=inputs, progress=progress)
    say(f"Wrote {out}: {recording.describe()}.")
