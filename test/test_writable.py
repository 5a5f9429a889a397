"""No one, not even root, can make a folder under a file. That stands in for a read-only one."""

import os
import subprocess
import sys

import pytest
from samples import ROOT

from corruption_injector import InputError, writable
from corruption_injector.writable import cache_folder, state_folder

MODULE = """
import numba
from corruption_injector.kernels import kernel

@kernel
def double(value):
    return 2 * value

print(double(21), repr(numba.config.CACHE_DIR))
"""


@pytest.fixture
def spare(tmp_path, monkeypatch):
    for name in ("XDG_CACHE_HOME", "XDG_STATE_HOME", "NUMBA_CACHE_DIR"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", os.devnull)
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return tmp_path / f"sensor_faults-{os.getuid()}"


def test_without_a_home_files_go_to_a_private_temporary_folder(spare):
    assert cache_folder() == state_folder() == spare
    assert spare.stat().st_mode & 0o777 == 0o700


def test_a_temporary_folder_that_others_can_write_is_not_used(spare, monkeypatch):
    monkeypatch.setattr(writable, "_TEMPORARY_FOLDERS", ())
    spare.mkdir()
    spare.chmod(0o777)
    with pytest.raises(InputError, match="Set XDG_CACHE_HOME"):
        cache_folder()


def test_a_kernel_is_cached_though_its_package_and_the_home_folder_cannot_be_written(spare, tmp_path):
    (tmp_path / "__pycache__").touch()
    (tmp_path / "module.py").write_text(MODULE)
    environment = {**os.environ, "PYTHONPATH": str(ROOT)}
    said = subprocess.check_output([sys.executable, tmp_path / "module.py"], env=environment, text=True)
    assert said.split() == ["42", "''"]
    assert list(spare.rglob("*.nbi"))
