"""Kernels for RoE, WTA and URP-IoM.

Embeddings are transposed 32 at a time into a tile that fits the first-level cache. Looking up a
permuted element is then one vector load for all 32, with no gather. `offsets` is a tuple of p
arrays of shape (m, k), so that p is known at compile time and its loop unrolls.
"""

from typing import Any

import numpy as np

from roe.errors.checks import Array
from roe.hashing.kernels import kernel
from roe.hashing.kernels.simd import VECTOR_BYTES, load, splat, store, where_less

LANES = VECTOR_BYTES // 4


@kernel
def hash_windows(
    x: Array,
    scales: Array,
    offsets: tuple[Array, ...],
    positions: Array | None,
    tile: Array,
    out: Array,
) -> None:
    """Write the rank at each window's position or, without positions, where its maximum is."""
    m = out.shape[1]
    codes = np.empty((m, LANES), np.uint32)
    for start in range(0, len(x), LANES):
        used = min(LANES, len(x) - start)
        for lane in range(used):
            row, scale = x[start + lane], scales[start + lane]
            for i in range(len(row)):
                tile[i, lane] = row[i] * scale
        if positions is None:
            _find_maxima(tile, offsets, codes)
        else:
            _count_lower(tile, offsets, positions, codes)
        for lane in range(used):
            row_out = out[start + lane]
            for i in range(m):
                row_out[i] = codes[i, lane]


@kernel
def _value(tile: Array, offsets: tuple[Array, ...], window: int, place: int) -> Any:
    product = load(tile, offsets[0][window, place])
    for factor in range(1, len(offsets)):
        product = product * load(tile, offsets[factor][window, place])
    return product


@kernel
def _count_lower(tile: Array, offsets: tuple[Array, ...], positions: Array, codes: Array) -> None:
    one = splat(codes, 1)
    for window in range(len(codes)):
        chosen = _value(tile, offsets, window, positions[window])
        count = splat(codes, 0)
        for place in range(offsets[0].shape[1]):
            count = where_less(_value(tile, offsets, window, place), chosen, count + one, count)
        store(codes, window * LANES, count)


@kernel
def _find_maxima(tile: Array, offsets: tuple[Array, ...], codes: Array) -> None:
    """Scan two windows at a time, so that neither waits for its own last comparison."""
    zero, one = splat(codes, 0), splat(codes, 1)
    for a in range(0, len(codes), 2):
        b = min(a + 1, len(codes) - 1)
        best_a, best_b = _value(tile, offsets, a, 0), _value(tile, offsets, b, 0)
        winner_a = winner_b = here = zero
        for place in range(1, offsets[0].shape[1]):
            here = here + one
            value_a, value_b = _value(tile, offsets, a, place), _value(tile, offsets, b, place)
            winner_a = where_less(best_a, value_a, here, winner_a)
            winner_b = where_less(best_b, value_b, here, winner_b)
            best_a = where_less(best_a, value_a, value_a, best_a)
            best_b = where_less(best_b, value_b, value_b, best_b)
        store(codes, a * LANES, winner_a)
        store(codes, b * LANES, winner_b)
