"""Kernels that compare codes. `left` and `right` list the rows that form each pair."""

import numpy as np

from roe.errors.checks import Array
from roe.hashing.kernels import kernel, summing_kernel
from roe.hashing.kernels.simd import VECTOR_BYTES, load, splat, total, where_less

_CACHED_ROWS = 64


@kernel
def soft_pairs(a: Array, b: Array, left: Array, right: Array, t: int, out: Array) -> None:
    """Soft-match listed pairs."""
    cap, run = _cap_and_run(a, t)
    for pair in range(len(out)):
        distance = _distance(a, left[pair], b, right[pair], cap, run)
        out[pair] = 1 - distance / (a.shape[1] * (t + 1))


@kernel
def soft_grid(a: Array, b: Array, t: int, out: Array) -> None:
    """Soft-match every row of a with every row of b."""
    cap, run = _cap_and_run(a, t)
    for start in range(0, len(b), _CACHED_ROWS):
        for i in range(len(a)):
            for j in range(start, min(start + _CACHED_ROWS, len(b))):
                out[i, j] = 1 - _distance(a, i, b, j, cap, run) / (a.shape[1] * (t + 1))


@kernel
def _cap_and_run(codes: Array, t: int) -> tuple[int, int]:
    """Return the cap on a difference, and how many codes fit in narrow sums without overflow."""
    top = (1 << 8 * codes.itemsize) - 1
    cap = min(t + 1, top)
    return cap, top // cap * (VECTOR_BYTES // codes.itemsize)


def _distance(a: Array, i: int, b: Array, j: int, cap: int, run: int) -> int:
    m, lanes = a.shape[1], VECTOR_BYTES // a.itemsize
    caps, vectorised, distance, at = splat(a, cap), m - m % lanes, 0, 0
    while at < vectorised:
        sums, stop = splat(a, 0), min(vectorised, at + run)
        while at < stop:
            u, v = load(a, i * m + at), load(b, j * m + at)
            difference = where_less(u, v, v, u) - where_less(u, v, u, v)
            sums = sums + where_less(difference, caps, difference, caps)
            at += lanes
        distance += total(sums)
    for at in range(vectorised, m):
        distance += min(abs(int(np.int64(a[i, at]) - np.int64(b[j, at]))), cap)
    return distance


_distance = kernel(_distance, inline="always")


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
            ab, aa, bb = ab + u * v, aa + u * u, bb + v * v
        out[pair] = min(max(ab / np.sqrt(aa * bb), -1.0), 1.0) if aa * bb > 0 else 0.0


@summing_kernel
def odd_polynomial_dots(codes: Array, centre: float, weights: Array, z: Array, out: Array) -> None:
    """Take the dot product of z with an odd polynomial of degree 7 in code - centre."""
    w1, w3, w5, w7 = weights[0], weights[1], weights[2], weights[3]
    for row in range(len(codes)):
        dot, values = np.float32(0), codes[row]
        for i in range(len(values)):
            u = np.float32(np.int32(values[i])) - np.float32(centre)
            v = u * u
            dot += u * (w1 + v * (w3 + v * (w5 + v * w7))) * z[i]
        out[row] = dot
