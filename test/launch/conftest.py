"""Each launch runs on a DDS domain of its own that stays on loopback."""

import os

import pytest

from corruption_injector.ros.dds import large_message_settings, private_domain


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item):
    """A hook, as launch_testing's items take no fixtures. Large messages must arrive without our help here."""
    with private_domain(os.environ) as environment, pytest.MonkeyPatch.context() as patch:
        untuned = environment.keys() - large_message_settings({}).keys()
        for name in os.environ.keys() - untuned:
            patch.delenv(name)
        for name in untuned:
            patch.setenv(name, environment[name])
        patch.setenv("XDG_STATE_HOME", str(item.config._tmp_path_factory.mktemp("state")))
        yield
