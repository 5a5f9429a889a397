import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import NamedTuple

import pytest
from samples import shared
from scenes import Bench

from corruption_injector.datasets.convert import write_recording
from corruption_injector.datasets.kitti.layouts import open_kitti
from corruption_injector.simulator.drive import SyntheticDrive
from robustness_monitor.cli import run

with suppress(ImportError):  # the launch tests run without it
    from hypothesis import settings

    settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
    settings.load_profile("seeded")


def is_mostly_waiting(item):
    return item.get_closest_marker("mostly_waiting") is not None


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Live tests at sensor rate share a worker, so that they never compete. The other live tests go last."""
    for item in items:
        if item.path.parent.name == "live" and not is_mostly_waiting(item):
            item.add_marker(pytest.mark.xdist_group("live"))
    items.sort(key=is_mostly_waiting)


class Finished(NamedTuple):
    status: int
    out: str
    err: str

    def ok(self):
        assert self.status == 0, self.err
        return self

    def json(self):
        return json.loads(self.ok().out)


@pytest.fixture
def cli(capfd):
    def call(*arguments):
        capfd.readouterr()
        return Finished(run([str(argument) for argument in arguments]), *capfd.readouterr())

    return call


@pytest.fixture
def bench(cli, tmp_path):
    """Makes a `Bench` of some messages."""
    numbers = itertools.count()
    return lambda messages: Bench(cli, tmp_path / f"bench{next(numbers)}", messages)


@pytest.fixture(scope="session")
def drive_bag(tmp_path_factory):
    """Two seconds of the synthetic drive."""
    path = tmp_path_factory.mktemp("bags") / "drive"
    write_recording(SyntheticDrive(seed=1, seconds=2), path)
    return path


@pytest.fixture(scope="session")
def kitti_bag(tmp_path_factory):
    """Converts one of the sample layouts, once."""
    folder = tmp_path_factory.mktemp("kitti")

    def convert(layout):
        if not (folder / layout).exists():
            write_recording(open_kitti(shared(f"data/kitti_{layout}")), folder / layout)
        return folder / layout

    return convert


@pytest.fixture
def in_threads(monkeypatch):
    """A sweep's cells on another executor, which spares most tests the start of a process."""
    from robustness_monitor.experiments import workers

    @contextmanager
    def threads(count):
        with ThreadPoolExecutor(1) as pool:
            yield workers.Workers(1, lambda: pool)

    monkeypatch.setattr(workers, "local_workers", threads)
