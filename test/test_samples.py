import pytest
from samples import shared


@pytest.mark.parametrize(("needed", "outcome"), [("1", pytest.fail), ("", pytest.skip)])
def test_missing_sample_data_fails_where_it_is_needed_and_skips_elsewhere(monkeypatch, needed, outcome):
    monkeypatch.setenv("SENSOR_FAULTS_NEEDS_SAMPLES", needed)
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception), match="not beside") as raised:
        shared("no such set")
    assert raised.type is outcome.Exception
