"""The worked vectors of fusionbench's three rules."""

import numpy as np
import pytest

from corruption_injector.errors import InputError
from robustness_monitor.fusion.rules import RULES, rule_type

SENSORS = ("camera", "lidar", "radar")
ABSENT = (np.nan, np.nan)
READINGS = np.array([
    [(0.9, 0.1), (0.8, 0.2), (0.7, 0.3)],
    [(0.1, 0.1), (0.85, 0.2), (0.8, 0.25)],
    [(0.8, 0.2), (0.5, 0.65), ABSENT],
    [(0.9, 0.2), ABSENT, ABSENT],
    [(1, 0), (0, 1), (0.5, 0.5)],
    [ABSENT, ABSENT, ABSENT],
])  # fmt: skip
EXPECTED = {  # p, U and the weights
    "inverse_variance": [
        (0.865306, 0.085714, 0.734694, 0.183673, 0.081633),
        (0.312411, 0.084215, 0.709220, 0.177305, 0.113475),
        (0.774054, 0.191156, 0.913514, 0.086486, 0),
        (0.9, 0.2, 1, 0, 0),
        (0.999997, 0.01, 0.999995, 0.000001, 0.000004),
        (0.5, 1, 0, 0, 0),
    ],
    "adaptive_reliability": [
        (0.741902, 0.145322, 0.383479, 0.387086, 0.229435),
        (0.547311, 0.316928, 0.328769, 0.375119, 0.296112),
        (0.659975, 0.217578, 0.813552, 0.186448, 0),
        (0.842883, 0.11, 1, 0, 0),
        (0.844455, 0.142866, 0.828787, 0, 0.171213),
        (0.5, 1, 0, 0, 0),
    ],
    "counterfactual_consensus": [
        (0.816950, 0.145833, 0.310122, 0.426499, 0.263380),
        (0.728591, 0.280201, 0.149531, 0.393450, 0.457019),
        (0.680352, 0.344633, 0.544899, 0.455101, 0),
        (0.9, 0.271856, 1, 0, 0),
        (0.846316, 0.333606, 0.123484, 0, 0.876516),
        (0.5, 1, 0, 0, 0),
    ],
}


@pytest.mark.parametrize("method", RULES)
def test_worked_vectors(method):
    fused = rule_type(method)().fuse(READINGS[..., 0], READINGS[..., 1], SENSORS)
    np.testing.assert_allclose(np.column_stack(fused), EXPECTED[method], rtol=0, atol=1e-6)


@pytest.mark.parametrize("method", RULES)
def test_no_sensors_and_no_objects(method):
    rule = rule_type(method)()
    score, uncertainty, weights = rule.fuse(np.empty((1, 0)), np.empty((1, 0)), ())
    assert (score.tolist(), uncertainty.tolist(), weights.shape) == ([0.5], [1.0], (1, 0))
    assert rule.fuse(np.empty((0, 3)), np.empty((0, 3)), SENSORS).weights.shape == (0, 3)


def test_a_method_is_found_in_any_case_and_a_typo_gets_a_suggestion():
    assert rule_type(" Inverse_Variance ") is RULES["inverse_variance"]
    with pytest.raises(InputError, match="Did you mean 'adaptive_reliability'"):
        rule_type("adaptive_reliabilty")
