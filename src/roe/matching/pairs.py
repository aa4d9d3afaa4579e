"""Checking codes, and pairing up the rows of two arrays in blocks of bounded size."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, as_array
from roe._kernels import in_blocks
from roe._limits import MAX_K, code_type
from roe.errors import ParameterError

BLOCK_VALUES = 2**21


def as_codes(value: ArrayLike, k: int = MAX_K) -> Array:
    """Return codes in [0, k) as a contiguous array of uint8 or uint16."""
    codes = as_array(value, "Codes")
    if codes.dtype.kind == "f" or codes.ndim == 0 or codes.shape[-1] == 0:
        raise ParameterError(
            f"Codes are whole numbers of shape (..., m), not {codes.dtype} of shape {codes.shape}. "
            "Hash embeddings before matching them."
        )
    if codes.dtype in (np.uint8, np.uint16) and k >= 256**codes.itemsize:
        return np.ascontiguousarray(codes)
    low = int(codes.min(initial=0))
    high = int(codes.max(initial=0))
    if low < 0 or high >= k:
        raise ParameterError(
            f"Codes must lie in [0, {k}), but one is {low if low < 0 else high}. "
            "Match with the k that they were hashed with."
        )
    return np.ascontiguousarray(codes, code_type(high + 1))


def check_lengths(m: int, other: int) -> None:
    """Refuse to compare codes of different lengths."""
    if m != other:
        raise ParameterError(f"Cannot compare {m} codes with {other}. Use the same m for both.")


def as_rows(array: Array) -> Array:
    """Return shape (n, width) for a call that compares all with all; one vector is one row."""
    if array.ndim not in (1, 2):
        raise ParameterError(f"Comparing all with all takes shape (n, width), not {array.shape}.")
    return np.atleast_2d(array)


def broadcast_rows(a: Array, b: Array) -> tuple[Array, Array]:
    """Return the row of a and the row of b in each pair, in the shape of the scores."""
    left, right = (np.arange(math.prod(x.shape[:-1])).reshape(x.shape[:-1]) for x in (a, b))
    try:
        shape = np.broadcast_shapes(left.shape, right.shape)
    except ValueError:
        raise ParameterError(
            f"Shapes {a.shape} and {b.shape} do not pair up. To compare all with all, "
            "use a scheme's match_all or score_all."
        ) from None
    return np.broadcast_to(left, shape), np.broadcast_to(right, shape)


def map_pairs(a: Array, b: Array, work: Callable[..., Any]) -> Any:
    """Return the scores of pairs whose leading axes broadcast, as `map_listed` fills them in."""
    rows_a = a.reshape(-1, a.shape[-1])
    rows_b = b.reshape(-1, b.shape[-1])
    return map_listed(rows_a, rows_b, *broadcast_rows(a, b), work)


def map_listed(a: Array, b: Array, left: Array, right: Array, work: Callable[..., Any]) -> Any:
    """Return the scores of a[left] and b[right], which work(a, b, left, right, out) fills in."""
    out = np.empty(math.prod(left.shape))

    def run(block: slice) -> None:
        rows_a = left.flat[block].astype(np.intp)
        rows_b = right.flat[block].astype(np.intp)
        work(a, b, rows_a, rows_b, out[block])

    in_blocks(run, len(out), max(1, BLOCK_VALUES // max(a.shape[-1], b.shape[-1], 32)))
    return out.reshape(left.shape)[()]


def map_grid(a: Array, b: Array, compare: Callable[[Array, Array], Any], side: int) -> Array:
    """Return shape (len(a), len(b)), filled by `compare` on at most `side` rows of each."""
    out = np.empty((len(a), len(b)))
    for j in range(0, len(b), side):
        for i in range(0, len(a), side):
            out[i : i + side, j : j + side] = compare(a[i : i + side], b[j : j + side])
    return out
