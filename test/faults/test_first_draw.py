"""The quick draw is NumPy's own, so a seed loses the same messages whichever way they take."""

import random

import numpy as np

from corruption_injector.faults.first_draw import first_draw


def test_it_is_the_first_number_of_numpys_generator():
    rng = random.Random(0)
    seeds = [0, 5, 2**32, 2**64 - 1, 2**96, 2**128 - 1, *(rng.getrandbits(128) for _ in range(2000))]
    assert [first_draw(f"{seed:032x}") for seed in seeds] == [
        np.random.default_rng(seed).random() for seed in seeds
    ]
