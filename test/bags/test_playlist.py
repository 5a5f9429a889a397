from itertools import pairwise

from samples import MS, SECOND, TEXT, text_bytes, write_bag

from corruption_injector.bags.playlist import ticks
from corruption_injector.bags.reader import open_bag


def test_a_loop_sends_the_clock_back_while_elapsed_time_runs_on(tmp_path):
    path = write_bag(
        tmp_path / "bag", [(TEXT, 50 * SECOND + step * 100 * MS, text_bytes("x")) for step in range(3)]
    )
    with open_bag(path) as bag:
        played = list(ticks(bag, bag.topics, loop=True, limit=500 * MS))
    sent = [(cue.elapsed // MS, (cue.clock - 50 * SECOND) // MS) for cue in played if cue.message]
    assert sent == [(0, 0), (100, 100), (200, 200), (300, 0), (400, 100)]
    steps = [later.elapsed - earlier.elapsed for earlier, later in pairwise(played)]
    assert 0 <= min(steps) <= max(steps) <= 20 * MS
