from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from corruption_injector.cli.nodes import NodeCommand, live_node, node_options
from corruption_injector.cli.options import PATH, Number, Seconds
from corruption_injector.cli.terminal import progress_bar, reading_bag
from corruption_injector.durations import to_nanoseconds

from .tables import live_table, print_report

if TYPE_CHECKING:
    from ..pipeline.report import Report
    from ..pipeline.settings import Settings

POSITIVE = Number(min=0, min_open=True)


@click.command(cls=NodeCommand, node="monitor")
@click.argument("bag", type=PATH, required=False)
@click.option("--labels", metavar="TOPIC", help="The ground truth (default /labels).")
@click.option("--detections", metavar="TOPIC", help="What to score (default /detector/detections).")
@click.option("--ledger", metavar="TOPIC", help="The injector's ledger (default /injector/ledger).")
@click.option(
    "--sensor", "sensors", multiple=True, metavar="TOPIC", help="Count only faults on this injector input."
)
@click.option("--class", "classes", multiple=True, metavar="NAME", help="A class to score (default car).")
@click.option("--match-distance", type=POSITIVE, help="Metres between centres that still match (default 2).")
@click.option("--max-range", type=POSITIVE, help="Score objects within this many metres (default 40).")
@click.option(
    "--min-score", type=Number(), metavar="NUMBER", help="The threshold for precision and recall (default 0.5)."
)
@click.option(
    "--deadline", type=Seconds(), help="How long after its labels a frame may be answered (default 300ms)."
)
@click.option("--tolerance", type=Seconds(0), help="How far stamps of one frame may differ (default 25ms).")
@click.option("--window", type=Seconds(), help="The length of the rolling window (default 2s).")
@click.option("--json", "as_json", is_flag=True, help="Print each report as one line of JSON.")
@node_options
def monitor(bag: Path | None, as_json: bool, use_sim_time: bool, wait: bool, **given: Any) -> None:
    """Score detections against labels, per fault, live or over a bag."""
    settings = _settings({name: value for name, value in given.items() if value not in (None, ())})
    if bag is None:
        report = _monitor_live(settings, as_json, wait)
    else:
        from ..pipeline.offline import score_bag

        with reading_bag(bag) as recording, progress_bar("Scoring") as progress:
            report = score_bag(recording, settings, progress)
    (_print_json if as_json else print_report)(report)


def _settings(given: dict[str, Any]) -> Settings:
    from corruption_injector.messages.topic_names import absolute_topic

    from ..pipeline.settings import Settings
    from ..scoring.matching import Rules

    rules = {name: given[name] for name in given.keys() & {"match_distance", "max_range", "min_score"}}
    if "classes" in given:
        rules["classes"] = tuple(dict.fromkeys(name.strip().lower() for name in given["classes"]))
    settings: dict[str, Any] = {
        name: absolute_topic(given[name]) for name in given.keys() & {"labels", "detections", "ledger"}
    }
    settings |= {
        name: to_nanoseconds(given[name]) for name in given.keys() & {"deadline", "tolerance", "window"}
    }
    return Settings(
        **settings, sensors=tuple(map(absolute_topic, given.get("sensors", ()))), rules=Rules(**rules)
    )


def _monitor_live(settings: Settings, as_json: bool, wait: bool) -> Report:
    from corruption_injector.ros.runtime import prepare_node

    prepare_node()
    from ..ros.monitor import MonitorNode

    with (
        nullcontext(_print_json) if as_json else live_table() as show,
        live_node(lambda context: MonitorNode(context, settings, show, wait=wait)) as node,
    ):
        node.spin()
        return node.finish()


def _print_json(report: Report) -> None:
    click.echo(report.model_dump_json())
