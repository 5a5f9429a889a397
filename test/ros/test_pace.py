import os
import time

import pytest

from corruption_injector.ros.pace import BUSY_TARGET, Pace, busy_share


def rates(need, *, others=0.0, wanted=1.0, pace=None):
    """On a machine of which real time takes the share `need`, and other programs `others`."""
    pace, played = pace or Pace(0.25), []
    for look in range(30):
        played.append(pace.rate(wanted))
        pace.adjust(look, wanted, min(others + need * played[-1], 1))
    return played


@pytest.mark.parametrize("need", [0, 0.3, 0.65])
def test_a_fast_machine_reaches_the_wanted_rate_within_a_second_of_the_bag(need):
    assert rates(need)[4:] == [1] * 26


@pytest.mark.parametrize("need", [0.9, 1.5, 2.5])
def test_a_slow_machine_settles_without_ever_being_overloaded(need):
    played = rates(need)
    assert max(played) * need == pytest.approx(BUSY_TARGET) == played[-1] * need


def test_it_gives_way_to_other_programs_down_to_its_least_rate_and_comes_back():
    pace = Pace(0.25)
    assert [rates(0.3, others=others, pace=pace)[-1] for others in (0, 1, 0)] == [1, 0.25, 1]


def test_a_long_idle_spell_saves_up_no_speed():
    rates(0, pace=(pace := Pace(0.25)))
    assert rates(0, others=1, pace=pace)[:2] == [1, BUSY_TARGET]


def test_a_wanted_rate_below_the_least_wins():
    assert set(rates(0.3, wanted=0.1)) == {0.1}


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="this system cannot pin a process")
def test_only_the_cores_that_we_may_use_count():
    allowed = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(allowed)})
    try:
        busy_share()
        enough = time.thread_time() + 0.3
        while time.thread_time() < enough:
            pass
        assert busy_share() > BUSY_TARGET
    finally:
        os.sched_setaffinity(0, allowed)
