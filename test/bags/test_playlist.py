from itertools import pairwise

import pytest
from samples import MS, SECOND, TEXT, text_bytes, write_bag

from corruption_injector.bags.playlist import playable_topics, ticks
from corruption_injector.bags.reader import open_bag
from corruption_injector.messages import types
from corruption_injector.messages.cdr import encode_clock
from corruption_injector.messages.message import Stream

CLOCK = Stream.of("/clock", types.CLOCK)
LOGGED = 1_700_000_000 * SECOND


def test_a_loop_sends_the_clock_back_while_elapsed_time_runs_on(tmp_path):
    path = write_bag(
        tmp_path / "bag", [(TEXT, 50 * SECOND + step * 100 * MS, text_bytes("x")) for step in range(3)]
    )
    with open_bag(path) as bag:
        played = list(ticks(bag, bag.topics, loop=True, limit=500 * MS))
    sent = [(tick.elapsed // MS, (tick.clock - 50 * SECOND) // MS) for tick in played if tick.message]
    assert sent == [(0, 0), (100, 100), (200, 200), (300, 0), (400, 100)]
    steps = [later.elapsed - earlier.elapsed for earlier, later in pairwise(played)]
    assert 0 <= min(steps) <= max(steps) <= 20 * MS


def played_with_clock(path, readings, sent_at, **options):
    """Times are in milliseconds: `readings` gives sim time by log time."""
    rows = [(CLOCK, LOGGED + time * MS, encode_clock(clock * MS)) for time, clock in readings.items()]
    rows += [(TEXT, LOGGED + time * MS, text_bytes("x")) for time in sent_at]
    with open_bag(write_bag(path, sorted(rows, key=lambda row: row[1]))) as bag:
        return list(ticks(bag, playable_topics(bag), **{"loop": False, **options}))


@pytest.mark.parametrize("name", ["bag", "bag.mcap"])
@pytest.mark.parametrize(
    ("readings", "expected"),
    [
        ({0: 928_000, 100: 928_100, 200: 928_200}, {0: 928_000, 150: 928_150, 250: 928_250}),
        ({100: 928_000, 500: 928_100}, {0: 927_975, 300: 928_050, 900: 928_200}),
        ({0: 928_000, 100: 928_100, 5000: 928_100, 5100: 928_200}, {3000: 928_100, 5050: 928_150}),
        ({0: 928_000, 100: 1000, 200: 1100}, {50: 928_000, 150: 1050}),
        ({0: 1000, 100: 928_000, 200: 928_100}, {50: 1000, 150: 928_050}),
        ({100: 50}, {0: 0, 200: 150}),
    ],
    ids=["real time", "slow and late", "paused", "reset", "jump ahead", "one reading"],
)
def test_sim_time_follows_a_recorded_clock(tmp_path, name, readings, expected):
    played = played_with_clock(tmp_path / name, readings, expected)
    assert {tick.elapsed // MS: tick.clock // MS for tick in played if tick.message} == expected
    assert played[-1].clock // MS == list(expected.values())[-1] + 980


def test_a_recorded_clock_goes_back_once_for_each_loop(tmp_path):
    played = played_with_clock(
        tmp_path / "bag", {0: 928_000, 200: 928_100}, (0, 200), loop=True, limit=600 * MS
    )
    assert [tick.clock // MS for tick in played if tick.message] == [928_000, 928_100] * 2
    assert sum(later.clock < earlier.clock for earlier, later in pairwise(played)) == 1
