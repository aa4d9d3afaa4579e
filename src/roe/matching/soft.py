"""Soft matching: with dᵢ = |aᵢ − bᵢ|, the score is 1 − mean(min(dᵢ / (t + 1), 1))."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roe.errors.checks import Array
from roe.hashing.kernels import in_blocks
from roe.hashing.kernels.scores import soft_grid, soft_pairs
from roe.hashing.limits import MAX_K, setting
from roe.matching.pairs import as_codes, as_rows, check_lengths, map_pairs

BLOCK_COMPARISONS = 2**26


def soft_match(a: ArrayLike, b: ArrayLike, t: int = 2) -> Any:
    """Score codes by soft matching (Nguyen-Le et al., 2025).

    Parameters
    ----------
    a, b : array_like of shape (..., m)
        Codes hashed under one key. Leading axes broadcast.
    t : int
        The largest difference that earns part of a match; 0 is plain agreement.

    Returns
    -------
    float, or ndarray of shape (...)
        Scores in [0, 1].

    Examples
    --------
    >>> float(roe.soft_match([5, 5, 5, 5], [5, 6, 3, 90], t=2))
    0.5
    """
    return match(a, b, t, MAX_K)


def match(a: ArrayLike, b: ArrayLike, t: int, k: int) -> Any:
    """Soft-match pair by pair, with codes checked against k."""
    t = setting("t", t)
    return map_pairs(*_alike(a, b, k), lambda a, b, i, j, out: soft_pairs(a, b, i, j, t, out))


def match_all(a: ArrayLike, b: ArrayLike, t: int, k: int) -> Array:
    """Soft-match all with all, with codes checked against k."""
    first, second = map(as_rows, _alike(a, b, k))
    out = np.empty((len(first), len(second)))
    size = max(16, BLOCK_COMPARISONS // max(1, second.size))
    in_blocks(lambda rows: soft_grid(first[rows], second, t, out[rows]), len(first), size)
    return out


def _alike(a: ArrayLike, b: ArrayLike, k: int) -> tuple[Array, Array]:
    a, b = as_codes(a, k), as_codes(b, k)
    check_lengths(a.shape[-1], b.shape[-1])
    dtype = np.promote_types(a.dtype, b.dtype)
    return a.astype(dtype, copy=False), b.astype(dtype, copy=False)
