"""Work that is shared with forks gives the answers of one process, whatever becomes of the forks."""

import multiprocessing
import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from corruption_injector import forks
from corruption_injector.geometry.transform import IDENTITY, Transform

PARENT = os.getpid()


def answers(work, items, jobs=3):
    with forks.forked(work, jobs) as pool:
        return [pool.answer(each) for each in [pool.submit(item) for item in items]]


def test_forks_take_part_and_are_gone_afterwards():
    before = set(multiprocessing.active_children())
    both = multiprocessing.get_context("fork").Barrier(2)

    def work(item):
        if item < 2:
            both.wait(60)
        return item * 2, os.getpid()

    found = answers(work, range(100))
    assert [value for value, _ in found] == list(range(0, 200, 2))
    assert len({pid for _, pid in found} - {PARENT}) == 2
    assert set(multiprocessing.active_children()) <= before


def test_threads_that_run_items_at_once_get_a_process_each():
    everyone = multiprocessing.get_context("fork").Barrier(3)

    def work(item):
        if item is not None:
            everyone.wait(60)
        return item, os.getpid()

    with forks.forked(work, 3) as pool, ThreadPoolExecutor(3) as threads:
        assert pool.run(None) == (None, PARENT)  # alone, it is not worth the copy
        for items in ("abc", "def"):
            found = list(threads.map(pool.run, items))
            assert [item for item, _ in found] == list(items)
            assert len({pid for _, pid in found}) == 3


@pytest.mark.parametrize(
    "mishap", [lambda: os._exit(1), lambda: os.kill(os.getpid(), signal.SIGSTOP)], ids=["dies", "freezes"]
)
def test_an_item_that_is_run_on_a_failing_fork_is_done_here(monkeypatch, mishap):
    monkeypatch.setattr(forks, "PATIENCE", 0.05)
    has_begun, is_over = threading.Event(), threading.Event()

    def work(item):
        if os.getpid() != PARENT:
            mishap()
        elif item == "long":
            has_begun.set()
            is_over.wait(60)
        return item

    with forks.forked(work, 2) as pool, ThreadPoolExecutor(1) as threads:
        threads.submit(pool.run, "long")
        has_begun.wait(60)
        found = [pool.run(item) for item in "ab"]
        is_over.set()
    assert found == ["a", "b"]


def test_the_items_of_a_fork_that_dies_are_done_again():
    assert answers(lambda item: item if os.getpid() == PARENT or item < 3 else os._exit(1), range(50)) == [
        *range(50)
    ]


def test_what_fits_no_slot_is_done_in_this_process(monkeypatch):
    monkeypatch.setattr(forks, "SLOT_BYTES", 4096)
    items = [b"a", b"b" * 3000, b"c" * 9000, b"d"]
    assert answers(lambda item: item * 2, items) == [item * 2 for item in items]


def test_an_error_is_raised_where_it_would_be_without_forks():
    with pytest.raises(ZeroDivisionError):
        answers(lambda item: 1 / item, [1, 0, 2])


def test_the_identity_is_still_itself_in_another_process():
    assert pickle.loads(pickle.dumps(IDENTITY)) is IDENTITY
    assert pickle.loads(pickle.dumps(Transform.from_yaw(1, (1, 2, 3)))).translation.tolist() == [1, 2, 3]
