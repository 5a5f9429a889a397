"""A clean bag in, a corrupted bag out."""

from dataclasses import dataclass

from ..engine.engine import Engine
from ..engine.workers import fault_workers
from ..progress import Progress, no_progress
from ..rig.rig_file import RigFile
from ..runtime.injector import FileInjector
from ..scenario.model import Scenario
from .bag_rig import read_rig
from .faulted_bag import check_clean, create_faulted_bag
from .reader import Bag
from .recorded_clock import SimDelays, sim_time_of
from .targets import check_targets
from .writer import Destination


@dataclass(frozen=True)
class CorruptOptions:
    """How `corrupt` works, beside its scenario."""

    keep_going: bool = False
    keep_clean: bool = False
    jobs: int | None = None
    progress: Progress = no_progress
    rig: RigFile | None = None


def corrupt_bag(bag: Bag, target: Destination, scenario: Scenario, options: CorruptOptions) -> Engine:
    """Topics keep their names. Returns the engine, which knows what each fault did."""
    check_clean(bag)
    rig = read_rig(bag, options.rig)
    scenario.inform(rig)
    check_targets(bag, scenario, rig, keep_going=options.keep_going)
    named = [spec.exact_topic for spec in scenario.faults]
    with fault_workers(options.jobs) as workers, create_faulted_bag(bag, target, named) as out:
        engine = Engine(scenario, rig, release_time=SimDelays(bag).release_time, workers=workers)
        out.keep_scenario(scenario.to_yaml())
        if options.keep_clean:
            out.keep_clean([topic for topic in bag.topics if scenario.targets(topic.stream, rig)], rig)
        messages = options.progress(bag.messages(), bag.count())
        if scenario.faults:
            injector = FileInjector(
                engine, keep_going=options.keep_going, bypassing=out.kept_clean, sim_time=sim_time_of(bag)
            )
            out.write(injector.inject(out.reading(messages)))
        else:
            out.copy(messages)
    return engine
