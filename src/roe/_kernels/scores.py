"""Kernels that compare codes. `left` and `right` list the rows that form each pair."""

from __future__ import annotations

from typing import Any

import numpy as np

from roe._checks import Array
from roe._kernels import inlined, kernel, summing_kernel
from roe._kernels.simd import VECTOR_BYTES, load, splat, total, where_less

_CACHED_ROWS = 32


@kernel
def soft_pairs(a: Array, b: Array, left: Array, right: Array, t: int, out: Array) -> None:
    """Soft-match listed pairs."""
    m = a.shape[1]
    cap, lanes, _ = _plan(a, t)
    caps = splat(a, cap)
    for pair in range(len(out)):
        i, j = left[pair], right[pair]
        distance = _leftover(a, i, b, j, cap)
        for at in range(0, m - m % lanes, lanes):
            distance += total(_capped(load(a, i * m + at), load(b, j * m + at), caps))
        out[pair] = 1 - distance / (m * (t + 1))


@kernel
def soft_grid(a: Array, b: Array, t: int, out: Array) -> None:
    """Soft-match every row of a with every row of b, two by two so that each load serves twice."""
    m = a.shape[1]
    cap, lanes, run = _plan(a, t)
    caps = splat(a, cap)
    vectorised = m - m % lanes
    most = m * (t + 1)
    for start in range(0, len(b), _CACHED_ROWS):
        for i0 in range(0, len(a), 2):
            for j0 in range(start, min(start + _CACHED_ROWS, len(b)), 2):
                i1, j1 = min(i0 + 1, len(a) - 1), min(j0 + 1, len(b) - 1)
                d00 = d01 = d10 = d11 = at = 0
                while at < vectorised:
                    s00 = s01 = s10 = s11 = splat(a, 0)
                    stop = min(vectorised, at + run)
                    while at < stop:
                        u0, u1 = load(a, i0 * m + at), load(a, i1 * m + at)
                        v0, v1 = load(b, j0 * m + at), load(b, j1 * m + at)
                        s00 = s00 + _capped(u0, v0, caps)
                        s01 = s01 + _capped(u0, v1, caps)
                        s10 = s10 + _capped(u1, v0, caps)
                        s11 = s11 + _capped(u1, v1, caps)
                        at += lanes
                    d00 += total(s00)
                    d01 += total(s01)
                    d10 += total(s10)
                    d11 += total(s11)
                if vectorised < m:
                    d00 += _leftover(a, i0, b, j0, cap)
                    d01 += _leftover(a, i0, b, j1, cap)
                    d10 += _leftover(a, i1, b, j0, cap)
                    d11 += _leftover(a, i1, b, j1, cap)
                out[i0, j0], out[i0, j1] = 1 - d00 / most, 1 - d01 / most
                out[i1, j0], out[i1, j1] = 1 - d10 / most, 1 - d11 / most


@inlined
def _plan(codes: Array, t: int) -> tuple[int, int, int]:
    """Return the cap on a difference, the codes per vector, and the codes summable in one run.

    A longer run could overflow a lane.
    """
    top = (1 << 8 * codes.itemsize) - 1
    lanes = VECTOR_BYTES // codes.itemsize
    cap = min(t + 1, top)
    return cap, lanes, top // cap * lanes


@inlined
def _capped(u: Any, v: Any, caps: Any) -> Any:
    difference = where_less(u, v, v, u) - where_less(u, v, u, v)
    return where_less(difference, caps, difference, caps)


@kernel
def _leftover(a: Array, i: int, b: Array, j: int, cap: int) -> int:
    """Return the distance over the codes that do not fill a last vector."""
    m = a.shape[1]
    distance = 0
    for at in range(m - m % (VECTOR_BYTES // a.itemsize), m):
        distance += min(abs(int(np.int64(a[i, at]) - np.int64(b[j, at]))), cap)
    return distance


@summing_kernel
def cosine_pairs(
    a: Array, b: Array, left: Array, right: Array, means: Array, b_means: Array | None, out: Array
) -> None:
    """Take the cosine of a's bin means with b's bin means or, without those, with b itself."""
    for pair in range(len(out)):
        row_a, row_b = a[left[pair]], b[right[pair]]
        ab = aa = bb = 0.0
        for i in range(len(row_a)):
            u = means[row_a[i]]
            v = np.float64(row_b[i]) if b_means is None else b_means[np.uint16(row_b[i])]
            ab += u * v
            aa += u * u
            bb += v * v
        out[pair] = min(max(ab / np.sqrt(aa * bb), -1.0), 1.0) if aa * bb > 0 else 0.0


@summing_kernel
def odd_polynomial_dots(codes: Array, centre: float, weights: Array, z: Array, out: Array) -> None:
    """Take the dot product of z with an odd polynomial of degree 7 in code - centre."""
    w1, w3, w5, w7 = weights[0], weights[1], weights[2], weights[3]
    for row in range(len(codes)):
        dot = np.float32(0)
        values = codes[row]
        for i in range(len(values)):
            u = np.float32(np.int32(values[i])) - np.float32(centre)
            v = u * u
            dot += u * (w1 + v * (w3 + v * (w5 + v * w7))) * z[i]
        out[row] = dot
