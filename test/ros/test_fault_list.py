"""The `faults` launch argument means what the same --fault options do."""

import pytest

from corruption_injector.errors import InputError
from corruption_injector.ros.launching.fault_list import fault_option, named_topic, split_faults
from corruption_injector.scenario.loading import parse_setting


@pytest.mark.parametrize(
    ("texts", "flags"),
    [
        (["fog:3@/a, delay drop@/cam[01]"], ["fog:3@/a", "delay", "drop@/cam[01]"]),
        (["fog,duration=2s,delay start=1s"], ["fog duration=2s", "delay start=1s"]),
        (["fog id='a, b'", "delay"], ["fog id='a, b'", "delay"]),
        (["local_cutout classes=[car, van],fog"], ["local_cutout 'classes=[car, van]'", "fog"]),
    ],
)
def test_settings_go_with_the_fault_before_them(texts, flags):
    options = [fault_option(each).removeprefix("--fault=") for each in split_faults(texts)]
    assert list(map(parse_setting, options)) == list(map(parse_setting, flags))


def test_exact_topics_are_found_among_the_settings():
    faults = split_faults(["fog@/a duration=2s, fog topic=/b, fog@/c/*, fog id=x@y"])
    assert list(map(named_topic, faults)) == ["/a", "/b", None, None]


def test_a_setting_needs_a_fault():
    with pytest.raises(InputError, match="must follow the fault"):
        split_faults(["duration=2s,fog"])
