"""Live tests use real rclpy, on a DDS domain of their own that stays on loopback."""

import os
import signal
import subprocess
import sys
from contextlib import ExitStack, closing

import pytest
from peer import PATIENCE, Peer
from warm_up import precompile_faults

from corruption_injector import InjectorClient
from corruption_injector.errors import RosUnavailableError
from corruption_injector.ros.dds import private_domain
from robustness_monitor.ros.live_demo import prepare_ros


@pytest.fixture(scope="session", autouse=True)
def ros(tmp_path_factory):
    try:
        prepare_ros()
    except RosUnavailableError as error:
        if os.environ.get("CI"):
            raise
        pytest.skip(str(error))
    import rclpy

    precompile_faults()  # or else a test's injector would pass its first messages on untouched
    with private_domain(os.environ) as environment, pytest.MonkeyPatch.context() as patch:
        for name in os.environ.keys() - environment.keys():
            patch.delenv(name)
        for name, value in {**environment, "XDG_STATE_HOME": str(tmp_path_factory.mktemp("state"))}.items():
            patch.setenv(name, value)
        rclpy.init()
        yield rclpy
        rclpy.shutdown()


@pytest.fixture
def peer_on():
    with ExitStack() as stack:
        yield lambda domain_id: stack.enter_context(closing(Peer(domain_id)))


@pytest.fixture
def peer(peer_on):
    with closing(Peer()) as peer:  # before those of peer_on, for whom it may be publishing
        yield peer


@pytest.fixture
def client():
    with ExitStack() as stack:
        yield lambda node="/injector": stack.enter_context(InjectorClient(node, timeout=PATIENCE))


class Command:
    def __init__(self, folder, arguments, environment):
        folder.mkdir()
        self._out, self._err = folder / "out", folder / "err"
        with self._out.open("w") as out, self._err.open("w") as err:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "robustness_monitor", *map(str, arguments)],
                stdout=out,
                stderr=err,
                env={**os.environ, **environment},
            )

    @property
    def out(self):
        return self._out.read_text()

    @property
    def err(self):
        return self._err.read_text()

    def wait(self):
        status = self.process.wait(PATIENCE)
        assert "Traceback" not in self.err, self.err
        return status

    def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        return self.wait()


@pytest.fixture
def start(tmp_path):
    started = []

    def launch(*arguments, **environment):
        started.append(Command(tmp_path / f"process{len(started)}", arguments, environment))
        return started[-1]

    yield launch
    for command in started:
        command.process.terminate()
    for command in started:
        try:
            command.process.wait(20)
        except subprocess.TimeoutExpired:
            command.process.kill()
        print(command.err)
