"""Kernels that work on one row at a time."""

from __future__ import annotations

import math

import numpy as np

from roe._checks import Array
from roe._kernels import kernel

_MAGNITUDE = np.uint32(0x7FFFFFFF)
_INFINITY = np.uint32(0x7F800000)


@kernel
def find_scales(x: Array, scales: Array) -> int:
    """Find the powers of two that bring each row's peak near 1; return a degenerate row, or -1."""
    bits = x.view(np.uint32)
    for row in range(len(x)):
        peak = np.uint32(0)
        varies = False
        first = x[row, 0]
        for i in range(x.shape[1]):
            peak = max(peak, np.uint32(bits[row, i] & _MAGNITUDE))
            varies |= x[row, i] != first
        if peak >= _INFINITY or not varies:
            return row
        scales[row] = math.ldexp(1.0, 127 - int(np.int64(peak >> 23)))
    return -1


@kernel
def shuffle(words: Array, n: int) -> Array:
    """Run Fisher-Yates on range(n) with each row of 64-bit words, one step a word."""
    out = np.empty(words.shape, np.uint16)
    deck = np.arange(n).astype(np.uint16)
    others = np.empty(words.shape[1], np.uint64)
    for row in range(len(words)):
        for i in range(words.shape[1]):
            other = np.uint64(i) + (((words[row, i] >> np.uint64(16)) * np.uint64(n - i)) >> 48)
            out[row, i] = deck[other]
            deck[other] = deck[i]
            others[i] = other
        for other in others:  # undo the swaps, which is quicker than resetting all n places
            deck[other] = other
    return out


@kernel
def find_extremes(values: Array, choices: Array, out: Array) -> None:
    """Find the places of each group's largest and smallest chosen value, the first on a tie."""
    m, k = choices.shape
    for row in range(len(values)):
        for group in range(m):
            largest = smallest = values[row, choices[group, 0]]
            top = bottom = 0
            for place in range(1, k):
                value = values[row, choices[group, place]]
                top = place if value > largest else top
                bottom = place if value < smallest else bottom
                largest = max(largest, value)
                smallest = min(smallest, value)
            out[row, group] = top
            out[row, m + group] = bottom


@kernel
def rotate(x: Array, scales: Array, signs: Array, out: Array) -> None:
    """Apply rounds of signs and a Walsh-Hadamard transform, and keep the first values.

    Each stage pairs neighbours and writes sums, then differences. That makes the same additions
    as the usual in-place transform with strides 1, 2, 4 and so on, in a loop that vectorises.
    """
    n = signs.shape[1]
    half = n // 2
    z = np.empty(n, np.float32)
    spare = np.empty(n, np.float32)
    for row in range(len(x)):
        z[:] = 0
        for i in range(x.shape[1]):
            z[i] = x[row, i] * scales[row]
        for turn in range(len(signs)):
            for i in range(n):
                z[i] *= signs[turn, i]
            stride = 1
            while stride < n:
                for i in range(half):
                    spare[i] = z[2 * i] + z[2 * i + 1]
                    spare[np.uint64(half + i)] = z[2 * i] - z[2 * i + 1]
                z, spare = spare, z
                stride *= 2
        for i in range(out.shape[1]):
            out[row, i] = z[i]


@kernel
def sort_keys(z: Array) -> Array:
    """Pack value and index into integers whose plain order is the stable order of z; ±0 tie."""
    bits = z.view(np.int32)
    keys = np.empty(z.shape, np.int64)
    for row in range(len(z)):
        for i in range(z.shape[1]):
            value = np.int64(bits[row, i])
            keys[row, i] = ((-(value & 0x7FFFFFFF) if value < 0 else value) << 16) | i
    return keys


@kernel
def place_codes(sorted_keys: Array, levels: Array, places: Array, out: Array) -> None:
    """Write each rank's level at the shuffled place of the element that has that rank."""
    for row in range(len(out)):
        for rank in range(out.shape[1]):
            out[row, places[sorted_keys[row, rank] & 0xFFFF]] = levels[rank]
