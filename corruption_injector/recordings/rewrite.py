"""The offline driver: a clean bag in, a corrupted bag out."""

from collections.abc import Iterable
from pathlib import Path

from ..durations import SECOND
from ..engine.engine import Engine, Output
from ..engine.ledger import LEDGER_FILE, LEDGER_TOPIC, LedgerFile, Record
from ..errors import InputError
from ..messages import types
from ..scenario.model import SCENARIO_FILE, Scenario
from .bag_reader import Bag, open_bag
from .bag_writer import create_bag
from .progress import Progress, no_progress
from .targets import check_targets
from .topic import Message, Topic


def corrupt_bag(
    source: Path,
    target: Path,
    scenario: Scenario,
    *,
    force: bool = False,
    keep_going: bool = False,
    progress: Progress = no_progress,
) -> Engine:
    """Topics keep their names. Returns the engine, which knows what each fault did."""
    ledger_topic = Topic.standard(LEDGER_TOPIC, types.STRING)
    with open_bag(source) as bag:
        check_clean(bag)
        check_targets(bag, scenario, keep_going=keep_going)
        topics = {topic.stream: topic for topic in bag.topics}
        with (
            create_bag(target, force=force, inputs=[source]) as out,
            LedgerFile(out.folder / LEDGER_FILE) as ledger,
        ):

            def keep(record: Record) -> None:
                if record.is_trouble and not keep_going:
                    raise InputError(
                        f"{record.reason}, at log time {record.received / SECOND:.3f}. "
                        "Add --keep-going to record such messages and go on."
                    )
                ledger.append(record)
                out.write(Message(ledger_topic, record.received, record.encode()))

            def write(outputs: Iterable[Output]) -> None:
                for output in outputs:
                    out.write(Message(topics[output.stream], output.time, output.data))

            (out.folder / SCENARIO_FILE).write_text(scenario.to_yaml(), encoding="utf-8")
            ledger.open()
            for topic in bag.topics:
                out.add(topic)
            engine = Engine(scenario, keep)
            for message in progress(bag.messages(), bag.count()):
                write(engine.process(message.topic.stream, message.data, message.time))
            write(engine.drain())
    return engine


def check_clean(bag: Bag) -> None:
    if bag.get(LEDGER_TOPIC):
        raise InputError(
            f"'{bag.path}' already holds injected faults ({LEDGER_TOPIC}). "
            "Start from the clean bag, and list all the faults in one scenario."
        )
