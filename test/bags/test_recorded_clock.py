"""Delays in a bag whose /clock does not keep step with its log time."""

import pytest
from samples import MS, SECOND, TEXT, read_bag, text_bytes, write_bag

from corruption_injector.engine.ledger import read_ledger
from corruption_injector.messages import types
from corruption_injector.messages.cdr import encode_clock
from corruption_injector.messages.message import Stream

CLOCK = Stream.of("/clock", types.CLOCK)
LOGGED = 1_700_000_000 * SECOND
SLOW = {0: 9000, 400: 9100, 800: 9200, 1200: 9300, 1600: 9400}


def delayed(cli, folder, readings):
    """Delay one message, logged at 200 ms, by 200 ms. `readings` gives sim time by log time, in ms."""
    rows = [(CLOCK, LOGGED + time * MS, encode_clock(clock * MS)) for time, clock in readings.items()]
    rows.append((TEXT, LOGGED + 200 * MS, text_bytes("x")))
    write_bag(folder / "in", sorted(rows, key=lambda row: row[1]))
    cli("corrupt", folder / "in", folder / "out", f"--fault=delay:3@{TEXT.topic}").ok()
    return log_times(folder / "out")


def log_times(bag):
    return [(time - LOGGED) / MS for _, time, _ in read_bag(bag, TEXT.topic)]


@pytest.mark.parametrize(
    ("readings", "expected"),
    [
        ({}, [400]),
        (SLOW, [1000]),
        ({0: 9000, 400: 9100}, [1000]),
        ({400: 9100, 800: 9200, 1200: 9300}, [1000]),
        ({0: 9000, 300: 9300, 5000: 9300, 5200: 9500}, [5100]),
        ({0: 9000, 250: 9250, 300: 90_000}, [300]),
        ({0: 9000, 250: 9250, 300: 0, 900: 600}, []),
    ],
    ids=["no clock", "slow", "past its end", "before its start", "paused", "jump ahead", "reset"],
)
def test_a_delay_lasts_its_length_in_sim_time(cli, tmp_path, readings, expected):
    assert delayed(cli, tmp_path, readings) == expected
    cli("corrupt", tmp_path / "in", tmp_path / "again", "--ledger", tmp_path / "out/ledger.jsonl").ok()
    assert log_times(tmp_path / "again") == expected


@pytest.mark.parametrize(("received", "expected"), [(9050 * MS, 1000), (1_800_000_000 * SECOND, 400)])
def test_a_live_delay_is_rebuilt_on_the_clock_that_it_ran_on(cli, tmp_path, received, expected):
    delayed(cli, tmp_path, SLOW)
    (record,) = read_ledger(tmp_path / "out/ledger.jsonl")
    live = record.model_copy(update={"received": received, "released": received + 200 * MS})
    (tmp_path / "live.jsonl").write_text(live.model_dump_json() + "\n")
    cli("corrupt", tmp_path / "in", tmp_path / "again", "--ledger", tmp_path / "live.jsonl").ok()
    assert log_times(tmp_path / "again") == [expected]
