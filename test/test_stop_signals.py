"""However often a command is stopped, it leaves no hidden folder."""

import shutil
import signal
import tempfile

import pytest

from corruption_injector import stop_signals
from corruption_injector.files import staged_folder
from corruption_injector.stop_signals import interrupted_by_stop_signals


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("repeat_seconds", [0, 1000])
def test_a_second_stop_does_not_cut_the_clean_up_short(tmp_path, monkeypatch, number, repeat_seconds):
    remove = shutil.rmtree
    monkeypatch.setattr(stop_signals, "REPEAT_SECONDS", repeat_seconds)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(shutil, "rmtree", lambda *a, **k: signal.raise_signal(number) or remove(*a, **k))
        with interrupted_by_stop_signals(), staged_folder(tmp_path / "out", "bag") as folder:
            folder.mkdir()
            signal.raise_signal(number)
    assert list(tmp_path.iterdir()) == []


def test_a_stop_just_as_the_folder_is_made_is_put_off_and_not_lost(tmp_path, monkeypatch):
    make = tempfile.mkdtemp
    monkeypatch.setattr(tempfile, "mkdtemp", lambda **k: [make(**k), signal.raise_signal(signal.SIGTERM)][0])
    with (
        pytest.raises(KeyboardInterrupt),
        interrupted_by_stop_signals(),
        staged_folder(tmp_path / "out", "bag"),
    ):
        pytest.fail("it went on")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(("repeat_seconds", "count"), [(0, 2), (1000, 1)])
def test_only_a_later_stop_interrupts_again(monkeypatch, repeat_seconds, count):
    monkeypatch.setattr(stop_signals, "REPEAT_SECONDS", repeat_seconds)
    interrupts = 0
    with interrupted_by_stop_signals():
        for _ in range(2):
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                interrupts += 1
    assert interrupts == count
