"""The first number of NumPy's default generator, without the 15 µs that making a generator takes."""

import numpy as np
from numpy.typing import NDArray

from ..kernels import kernel

# NumPy keeps these fixed: they are those of its SeedSequence and PCG64, on which every stored seed depends.
_ENTROPY_HASH, _STATE_HASH = (0x43B0D7E5, 0x931E8875), (0x8B51F9DD, 0x58F38DED)  # a start, and a factor
_MIX = 0xCA01F9DD, 0x4973F715
_MULTIPLIER = 0x2360ED051FC65DA4, 0x4385DF649FCCF645
_WORD, _POOL = 0xFFFFFFFF, 4

Wide = tuple[np.uint64, np.uint64]  # the high and low halves of 128 bits


def first_draw(key: str) -> float:
    """Return `np.random.default_rng(int(key, 16)).random()`, for a key of 32 digits."""
    return _first_draw(bytes.fromhex(key))


@kernel
def _first_draw(key: bytes) -> float:
    words = _seed_words(key)
    halves = words[::2] | words[1::2] << np.uint64(32)
    one = np.uint64(1)
    increment = halves[2] << one | halves[3] >> np.uint64(63), halves[3] << one | one
    state = _sum(increment, (halves[0], halves[1]))
    high, low = _step(_step(state, increment), increment)
    folded, turn = high ^ low, high >> np.uint64(58)
    output = folded >> turn | folded << (np.uint64(64) - turn & np.uint64(63))
    return float(output >> np.uint64(11)) / 2.0**53


@kernel
def _seed_words(key: bytes) -> NDArray[np.uint64]:
    """Return the eight words of 32 bits that a SeedSequence makes of the key."""
    pool, words, constant = np.empty(_POOL, np.int64), np.empty(2 * _POOL, np.uint64), _ENTROPY_HASH[0]
    for index in range(_POOL):
        word = 0
        for byte in range(4):
            word = word << 8 | key[12 - 4 * index + byte]
        pool[index], constant = _hashed(word, constant, _ENTROPY_HASH[1])
    for source in range(_POOL):
        for target in range(_POOL):
            if source != target:
                word, constant = _hashed(pool[source], constant, _ENTROPY_HASH[1])
                mixed = _MIX[0] * pool[target] - _MIX[1] * word & _WORD
                pool[target] = mixed ^ mixed >> 16
    constant = _STATE_HASH[0]
    for index in range(2 * _POOL):
        words[index], constant = _hashed(pool[index % _POOL], constant, _STATE_HASH[1])
    return words


@kernel
def _hashed(word: int, constant: int, factor: int) -> tuple[int, int]:
    following = constant * factor & _WORD
    word = (word ^ constant) * following & _WORD
    return word ^ word >> 16, following


@kernel
def _step(state: Wide, increment: Wide) -> Wide:
    (high, low), top, bottom = state, np.uint64(_MULTIPLIER[0]), np.uint64(_MULTIPLIER[1])
    return _sum((_carry(low, bottom) + high * bottom + low * top, low * bottom), increment)


@kernel
def _sum(first: Wide, second: Wide) -> Wide:
    low = first[1] + second[1]
    return first[0] + second[0] + np.uint64(low < first[1]), low


@kernel
def _carry(first: np.uint64, second: np.uint64) -> np.uint64:
    """Return the high half of a product."""
    word, half = np.uint64(_WORD), np.uint64(32)
    middle = (first >> half) * (second & word) + ((first & word) * (second & word) >> half)
    other = (first & word) * (second >> half) + (middle & word)
    return (first >> half) * (second >> half) + (middle >> half) + (other >> half)
