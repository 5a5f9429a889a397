"""The worker processes that run slow faults, for the live injector and for `corrupt` alike."""

from contextlib import AbstractContextManager

from ..forks import Forks, forked
from .planning import Job
from .stack import FaultStack, StackResult

Workers = Forks[Job, StackResult]
# Under overload, receiving comes first: what DDS loses gets no record, and what is shed does.
LIVE_NICENESS = 5


def _apply(job: Job) -> StackResult:
    """A job that is worth sharing keeps no state, so any process may run it, in any order."""
    return FaultStack().apply(job)


def fault_workers(jobs: int | None, *, is_live: bool = False) -> AbstractContextManager[Workers]:
    """`jobs` counts this process. The others inherit the kernels that it has loaded so far."""
    return forked(_apply, jobs, LIVE_NICENESS * is_live)


NO_WORKERS = Workers(_apply)
