"""The pytest plugin. Every pytest run beside this package loads it, so the fixtures import what they need.

It keeps to what pytest 6.2 has, which comes with Humble.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from .stack_under_test import StackUnderTest

DRIVE_SECONDS = 4
LINES_SHOWN = 20

_logs: list[tuple[str, str]] = []  # of the replays since the current test began, each with its title


@pytest.fixture(scope="session")
def ros_stack() -> Callable[..., StackUnderTest]:
    """ros_stack(command, alarms=[...], outputs=[...]) is a stack, whose replay(bag, *faults) starts it."""
    from .stack_under_test import StackUnderTest

    return partial(StackUnderTest, on_log=lambda title, log: _logs.append((title, log)))


@pytest.fixture(scope="session")
def synthetic_drive(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A bag of four seconds, as `sensor-faults convert synthetic --sensor lidar,camera,radar` writes it."""
    from corruption_injector.datasets.convert import write_recording
    from corruption_injector.simulator.drive import SyntheticDrive

    path = tmp_path_factory.mktemp("sensor_faults") / "synthetic_drive"
    write_recording(SyntheticDrive(seed=0, seconds=DRIVE_SECONDS), path)
    return path


def pytest_runtest_logstart() -> None:
    _logs.clear()


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, Any, None]:
    """A failure shows the stack's last lines, also of a replay that a wider fixture made before this test."""
    report = (yield).get_result()
    if report.failed and "ros_stack" in getattr(item, "fixturenames", ()):
        from .stack_replay import StackReplay

        given = (each for each in getattr(item, "funcargs", {}).values() if isinstance(each, StackReplay))
        for title, log in dict.fromkeys([*((each.title, each.log) for each in given), *_logs]):
            lines = [line for line in log.splitlines() if line.strip()][-LINES_SHOWN:]
            report.sections.append(
                (f"The stack's last lines: {title}", "\n".join(lines) or "It printed nothing.")
            )
