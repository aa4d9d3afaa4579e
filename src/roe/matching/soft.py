"""Soft matching: with dᵢ = |aᵢ − bᵢ|, the score is 1 − mean(min(dᵢ / (t + 1), 1))."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array
from roe._kernels import in_blocks
from roe._kernels.scores import soft_grid, soft_pairs
from roe._limits import MAX_K, setting
from roe.matching.base import Matcher
from roe.matching.pairs import as_codes, check_lengths, map_listed, map_pairs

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
    return SoftMatcher(setting("t", t), MAX_K).pairs(a, b)


@dataclass(frozen=True)
class SoftMatcher(Matcher):
    """Soft matching with tolerance t. Codes outside [0, k) are refused."""

    t: int
    k: int

    def pairs(self, a: ArrayLike, b: ArrayLike) -> Any:
        """Score pair by pair; leading axes broadcast."""
        return map_pairs(*_alike(a, b, self.k), self._work)

    def listed(self, a: Array, b: Array, left: Array, right: Array) -> Array:
        """Score a[left] against b[right]."""
        return np.asarray(map_listed(*_alike(a, b, self.k), left, right, self._work))

    def _work(self, a: Array, b: Array, left: Array, right: Array, out: Array) -> None:
        soft_pairs(a, b, left, right, self.t, out)

    def grid(self, a: Array, b: Array) -> Array:
        """Score all rows of a against all rows of b."""
        a, b = _alike(a, b, self.k)
        out = np.empty((len(a), len(b)))
        size = max(16, BLOCK_COMPARISONS // max(1, b.size))
        in_blocks(lambda rows: soft_grid(a[rows], b, self.t, out[rows]), len(a), size)
        return out


def _alike(a: ArrayLike, b: ArrayLike, k: int) -> tuple[Array, Array]:
    """Return both sets of codes, checked, with one length and one dtype."""
    a, b = as_codes(a, k), as_codes(b, k)
    check_lengths(a.shape[-1], b.shape[-1])
    dtype = np.promote_types(a.dtype, b.dtype)
    return a.astype(dtype, copy=False), b.astype(dtype, copy=False)
