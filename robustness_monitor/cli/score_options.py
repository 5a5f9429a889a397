"""Options that `monitor` and `score` share."""

from collections.abc import Sequence
from typing import Any

import click

BOX_PROTOCOLS = ("kitti", "nuscenes", "waymo")


def class_option(about: str) -> Any:
    return click.option("--class", "classes", multiple=True, metavar="NAME", callback=_names, help=about)


def _names(context: click.Context, option: click.Parameter, values: Sequence[str]) -> tuple[str, ...]:
    names = (name.strip().lower() for value in values for name in value.split(","))
    return tuple(dict.fromkeys(filter(None, names)))


def _checked_pairs(context: click.Context, option: click.Parameter, values: Sequence[str]) -> tuple[str, ...]:
    pairs = _names(context, option, values)
    for pair in pairs:
        if pair.count("=") != 1 or pair.endswith("="):
            raise click.BadParameter(f"'{pair}' should look like person=pedestrian, or 0=car.")
    if len(to_class_map(pairs)) < len(pairs):
        raise click.BadParameter("a class is mapped twice.")
    return pairs


def to_class_map(pairs: Sequence[str]) -> dict[str, str]:
    return {theirs.strip(): ours.strip() for theirs, _, ours in (pair.partition("=") for pair in pairs)}


class_map_option = click.option(
    "--class-map",
    multiple=True,
    metavar="THEIRS=OURS",
    callback=_checked_pairs,
    help="Rename a class, in labels and detections alike.",
)
