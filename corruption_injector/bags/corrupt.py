"""A clean bag in, a corrupted bag out."""

from dataclasses import dataclass

from ..engine.engine import Engine
from ..parallel import thread_pool
from ..progress import Progress, no_progress
from ..scenario.model import Scenario
from .faulted_bag import check_clean, create_faulted_bag
from .offline import OfflineDriver
from .reader import Bag
from .targets import check_targets
from .writer import Destination


@dataclass(frozen=True)
class CorruptOptions:
    keep_going: bool = False
    keep_clean: bool = False
    jobs: int | None = None
    progress: Progress = no_progress


def corrupt_bag(bag: Bag, target: Destination, scenario: Scenario, options: CorruptOptions) -> Engine:
    """Topics keep their names. Returns the engine, which knows what each fault did."""
    check_clean(bag)
    scenario = scenario.on_rig([topic.name for topic in bag.topics])
    check_targets(bag, scenario, keep_going=options.keep_going)
    with create_faulted_bag(bag, target) as out, thread_pool(options.jobs) as pool:
        out.keep_scenario(scenario.to_yaml())
        if options.keep_clean:
            out.keep_clean([topic for topic in bag.topics if scenario.targets(topic.stream)])
        driver = OfflineDriver(scenario, pool, keep_going=options.keep_going)
        messages = options.progress(bag.messages(), bag.count())
        if scenario.faults:
            out.write(driver.run(out.reading(messages)))
        else:
            out.copy(messages)
    return driver.engine
