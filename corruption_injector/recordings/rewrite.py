"""The offline driver: a clean bag in, a corrupted bag out."""

from pathlib import Path

from ..durations import SECOND
from ..engine.engine import Engine
from ..engine.ledger import Record
from ..errors import InputError
from ..scenario.model import SCENARIO_FILE, Scenario
from .bag_reader import open_bag
from .faulted_bag import check_clean, create_faulted_bag
from .progress import Progress, no_progress
from .targets import check_targets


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
    with open_bag(source) as bag:
        check_clean(bag)
        check_targets(bag, scenario, keep_going=keep_going)
        with create_faulted_bag(bag, target, force=force) as out:

            def keep(record: Record) -> None:
                if record.is_trouble and not keep_going:
                    raise InputError(
                        f"{record.reason}, at log time {record.received / SECOND:.3f}. "
                        "Add --keep-going to record such messages and go on."
                    )
                out.keep(record)

            (out.folder / SCENARIO_FILE).write_text(scenario.to_yaml(), encoding="utf-8")
            engine = Engine(scenario, keep)
            for message in progress(bag.messages(), bag.count()):
                out.write(engine.process(message.topic.stream, message.data, message.time))
            out.write(engine.drain())
    return engine
