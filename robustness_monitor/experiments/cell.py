"""One recording under one fault, through a system and into the metrics. This is what a worker runs."""

import threading
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from corruption_injector.bags.bag_rig import read_rig
from corruption_injector.bags.reader import Bag, open_bag
from corruption_injector.durations import SECOND
from corruption_injector.engine.ledger import LEDGER_STREAM, Record
from corruption_injector.errors import InputError, StackError
from corruption_injector.faults.registry import all_faults
from corruption_injector.messages.message import Message
from corruption_injector.rig.rig import Rig

from . import dependencies, fingerprints
from .fresh_modules import failed_to_import_again, imported_anew
from .metrics import tracks
from .metrics.catalogue import measure_all
from .metrics.detections import DetectionScores, monitor_settings, timed_as_labels
from .metrics.kept import KeptAnswers, KeptTopic
from .metrics.observation import Exposure, Observation
from .metrics.part import Parts, StoredParts
from .metrics.paths import StoredPaths
from .outcome import Cell, Outcome, Task, failure
from .plan import extent_of, stated_rig
from .systems.batch import BatchProgram
from .systems.in_process import InProcess
from .systems.ros_stack import RosStack
from .systems.system import System, SystemRun, UnappliedError

_CHECKED: set[str] = set()
_OWN_CODE = threading.Lock()  # a Dask worker's threads would share the user's modules


def run_cell(task: Task) -> Outcome:
    try:
        _check_code(task)
        all_faults()  # with plug-ins' codecs, so that a cell sees the same rig whichever ran before it
        return _watched(task)
    except (InputError, OSError) as error:
        return _failure(error, error.log if isinstance(error, StackError) else "")
    except Exception as error:  # one cell's bug must not cost the others
        place = traceback.extract_tb(error.__traceback__)[-1]
        return failure(f"{type(error).__name__}: {error} ({place.filename}, line {place.lineno})")


@contextmanager
def opened(task: Task) -> Iterator[tuple[Bag, Rig]]:
    """Open a cell's bag, and read its clean rig."""
    with open_bag(task.recording.path) as bag:
        if extent_of(bag) != task.recording.extent:
            raise InputError(f"'{bag.path}' is not the bag that the sweep was started with")
        yield bag, read_rig(bag, stated_rig(task.setup.rig, task.setup.labels, task.setup.measures.truth_topic))


def _watched(task: Task) -> Outcome:
    """A faulted cell also depends on all that its clean one does."""
    code, run = task.setup.own_code, _way_to_run(task)
    modules = fingerprints.own_modules(code)
    with (
        _OWN_CODE if modules else nullcontext(),
        dependencies.watching(modules) as reads,
        imported_anew(modules),
    ):
        try:
            outcome = run()
        except UnappliedError as error:
            outcome = Outcome(Cell(status="unapplied", cause=str(error)))
    files, doubt = (task.clean.files, task.clean.doubt) if task.clean else ({}, None)
    outcome.cell.files = files | reads.files
    outcome.cell.doubt = fingerprints.doubt(code, task.scenario.faults) or reads.doubt or doubt
    return outcome


def _way_to_run(task: Task) -> Callable[[], Outcome]:
    """The simulator is loaded only for routes, and before the user's code is watched."""
    if not task.setup.driving:
        return partial(_trial, task)
    from .route_cell import drive_cell

    return partial(drive_cell, task, task.setup.driving)


def _trial(task: Task) -> Outcome:
    started, setup = time.perf_counter(), task.setup
    with opened(task) as (bag, rig), _system(task).run(bag, rig, task.scenario) as run:
        try:
            scores = _detection_scores(task, bag, rig, run)
            ledger = _listen(run, scores)
            report = scores.scorer.report(run.obstacles) if scores else None
            parts = scores.parts(report.warnings) if scores and report else {}
            paths = _measure(task, bag, rig, run, ledger, parts)
        except InputError as error:
            return _failure(error, run.log)

    cell, in_force = run.cell, (each for each in ledger if any(entry.was_in_force for entry in each.faults))
    cell.touched = tuple(sorted({*cell.touched, *(each.topic for each in in_force)}))
    cell.applied = tuple(sorted({entry.id for each in ledger for entry in each.faults if entry.is_hit}))
    cell.outputs += tuple(scores.reference.kept if scores else ())
    cell.seconds["all"] = time.perf_counter() - started
    detections = [each.topic for each in run.producers if each.is_detector and setup.command]
    answers = {topic: KeptTopic.of(run.answers[topic]) for topic in detections if run.answers[topic]}
    return Outcome(
        cell,
        scores.settings if scores else None,
        report,
        (*ledger, *(scores.scorer.frames if scores else ())),
        StoredParts(parts=parts) if any(parts.values()) else None,
        KeptAnswers(topics=answers) if detections else None,
        run.log,
        paths,
    )


def _failure(error: Exception, log: str) -> Outcome:
    if not failed_to_import_again(error):
        return failure(str(error), log)
    cause = f"{error}. Each cell imports your code anew, and this worker had imported it before"
    return failure(cause, log)._replace(needs_new_process=True)


def _system(task: Task) -> System:
    if (command := task.setup.command) is None:
        return InProcess(task.setup, task.clean)
    return (RosStack if command.kind == "stack" else BatchProgram)(task.setup, command, task.clean)


def _detection_scores(task: Task, bag: Bag, rig: Rig, run: SystemRun) -> DetectionScores | None:
    if not (settings := monitor_settings(bag, task.setup, rig, run.producers)):
        return None
    stamps = {
        topic: [sorted({stamp for _, stamp in run.arrivals[each] if stamp}) for each in sensors]
        for topic, sensors in run.cell.paced_by.items()
        if sensors
    }
    stored = task.clean.outputs if task.clean else None
    if task.setup.command and not (task.clean or task.setup.labels):
        answers = (message for each in settings for message in run.answers[each.detections[0]])
        stored = run.cell.outputs = timed_as_labels(answers, run.taken)
    scores_tracks = task.setup.measures.protocol == tracks.PROTOCOL
    scores = DetectionScores(
        settings, rig, stored, stamps, is_clean=task.clean is None, scores_tracks=scores_tracks
    )
    if task.setup.labels:
        pacing = {each.topic: run.cell.paced_by.get(each.topic) or each.sensors for each in run.producers}
        ages = {topic: {name: run.ages[name] for name in sensors} for topic, sensors in pacing.items()}
        for monitor in scores.scorer.monitors:
            monitor.pairing.arrivals.logged |= ages
            if task.clean:  # it compared the clocks on the same arrivals, with no fault to mislead it
                monitor.pairing.reasons.trust_clocks()
    return scores


def _listen(run: SystemRun, scores: DetectionScores | None) -> list[Record]:
    """Show a run's messages to the monitors, and return its ledger."""
    ledger = []
    for message in run.messages:
        if message.topic == LEDGER_STREAM.topic:
            ledger.append(_checked(message))
        if scores and scores.wants(message.stream):
            scores.advance(message.time)
            scores.feed(message)
    if scores:
        scores.advance(1 << 62)  # clean outputs that nothing came after
        scores.finish()
    return ledger


def _measure(
    task: Task, bag: Bag, rig: Rig, run: SystemRun, ledger: list[Record], parts: Parts
) -> StoredPaths | None:
    """A clean cell also keeps the outputs that the faulted ones will be compared with."""
    measures, clean = task.setup.measures, run.answers
    if task.clean:
        kept = task.clean.kept
        clean = {topic: kept[topic].messages(topic) if topic in kept else [] for topic in run.answers}
    else:
        if silent := next((topic for topic in measures.outputs if not clean[topic]), None):
            raise InputError(f"Nothing came on {silent}, so there is nothing to compare with.")
        only_scored = {each.topic for each in run.producers if each.is_detector} - {*measures.outputs}
        wanted = (topic for topic in clean if measures.functions or topic not in only_scored)
        run.cell.kept = {topic: KeptTopic.of(clean[topic]) for topic in wanted if clean[topic]}
    exposure = Exposure(run.arrivals, ledger, [sensor for each in run.producers for sensor in each.sensors])
    trial = Observation(run.answers, clean, exposure, bag, run.folder, bool(task.scenario.faults), run.taken)
    trajectory = measure_all(task.setup, run.producers, rig, trial, parts, has_file=run.cell.has_metrics_file)
    run.cell.notes += tuple(trajectory.notes if trajectory else ())
    return trajectory.paths if trajectory else None


def _check_code(task: Task) -> None:
    """Once for each process, as it keeps the code that it has loaded."""
    if task.code not in _CHECKED and task.setup.fingerprint() != task.code:
        raise InputError("the worker has other code, libraries or weights than the sweep was started with")
    _CHECKED.add(task.code)


def _checked(message: Message) -> Record:
    if (record := Record.decode(message.data)).is_trouble:
        raise InputError(f"{record.reason}, at log time {record.received / SECOND:.3f}")
    return record
