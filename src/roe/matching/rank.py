"""Matching dense RoE codes.

Each code c stands for the mean of a standard normal variable within the c-th of k bins of equal
probability. The cosine of those means estimates the cosine of the two embeddings. Using the
probe's rotated values in place of its codes, as `score` does, halves the quantisation noise.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array
from roe._embeddings import unit
from roe._kernels import in_blocks
from roe._kernels.scores import cosine_pairs, odd_polynomial_dots
from roe._limits import setting
from roe.errors import ParameterError
from roe.matching.base import Matcher
from roe.matching.pairs import (
    BLOCK_VALUES,
    as_codes,
    check_lengths,
    map_grid,
    map_listed,
    map_pairs,
)

FEW_PROBES = 32  # with more probes, one matrix product is faster


def rank_match(a: ArrayLike, b: ArrayLike, k: int) -> Any:
    """Score dense RoE codes by the cosine of the values that their levels stand for.

    Parameters
    ----------
    a, b : array_like of shape (..., m)
        Codes hashed under one key. Leading axes broadcast.
    k : int
        The k that the codes were hashed with, which is checked against them.

    Returns
    -------
    float, or ndarray of shape (...)
        Estimates of the embeddings' cosine, in [−1, 1].

    Examples
    --------
    >>> float(roe.rank_match([0, 1, 2, 3], [3, 2, 1, 0], k=4))
    -1.0
    """
    return RankMatcher(k).pairs(a, b)


@dataclass(frozen=True)
class RankMatcher(Matcher):
    """Dense RoE's codes against codes."""

    k: int

    def pairs(self, a: ArrayLike, b: ArrayLike) -> Any:
        """Score pair by pair; leading axes broadcast."""
        return map_pairs(*self._checked(a, b), self._work)

    def listed(self, a: Array, b: Array, left: Array, right: Array) -> Array:
        """Score a[left] against b[right]."""
        return np.asarray(map_listed(*self._checked(a, b), left, right, self._work))

    def grid(self, a: Array, b: Array) -> Array:
        """Score all rows of a against all rows of b."""
        means = bin_means(self.k)
        side = max(1, min(2048, BLOCK_VALUES // a.shape[1]))

        def cosines(a: Array, b: Array) -> Any:
            values = b if b.dtype.kind == "f" else means.take(b)
            products = unit(means.take(a)) @ unit(values).T
            return np.clip(products, -1, 1, out=products)

        return map_grid(*self._checked(a, b), cosines, side)

    def _checked(self, a: ArrayLike, b: ArrayLike) -> tuple[Array, Array]:
        a = dense_codes(a, self.k)
        b = self._second(b)
        check_lengths(a.shape[-1], b.shape[-1])
        return a, b

    def _second(self, b: ArrayLike) -> Array:
        return dense_codes(b, self.k)

    def _work(self, a: Array, b: Array, left: Array, right: Array, out: Array) -> None:
        means = bin_means(self.k)
        cosine_pairs(a, b, left, right, means, None if b.dtype.kind == "f" else means, out)


class ValueMatcher(RankMatcher):
    """Dense RoE's codes against a probe's rotated values, z."""

    def _second(self, b: ArrayLike) -> Array:
        if np.asarray(b).dtype.kind != "f":
            raise ParameterError(
                "Dense RoE's match_probe takes the rotated values that its probe_with returns, and "
                "these are codes. To match codes with codes, use match."
            )
        return np.ascontiguousarray(b, np.float32)

    def shortlist(self, a: Array, b: Array, n: int) -> Array:
        """Return rows of a that are sure to include the n best against each row of b.

        A polynomial approximates the bin means, because it is faster than a table look-up. Every
        row holds each level equally often, so by Cauchy-Schwarz the error in the cosine is at most
        the norm of the polynomial's residual.
        """
        if len(b) > FEW_PROBES:
            return super().shortlist(a, b, n)
        codes, b = self._checked(a, b)
        k = self.k
        m = codes.shape[1]
        centre = (k - 1) / 2
        powers = np.arange(1, 8, 2)
        basis = np.linspace(-1, 1, k)[:, None] ** powers
        target = unit(bin_means(k))
        fit = np.linalg.lstsq(basis, target)[0]
        error = np.linalg.norm(basis @ fit - target) + 1e-4  # and float32 rounding
        weights = (fit / centre**powers).astype(np.float32)
        rough = np.empty(len(a), np.float32)

        def best(z: Array) -> Array:
            def work(rows: slice) -> None:
                odd_polynomial_dots(codes[rows], centre, weights, z, rough[rows])

            in_blocks(work, len(codes), 8 * BLOCK_VALUES // m)
            return np.flatnonzero(rough >= np.partition(rough, -n)[-n] - 2 * error)

        probes = (unit(b) * np.sqrt(k / m)).astype(np.float32)
        return np.unique(np.concatenate([best(z) for z in probes]))


def dense_codes(value: ArrayLike, k: int) -> Array:
    """Check that codes were hashed with this k. A wrong k would silently give wrong scores."""
    codes = as_codes(value, setting("k", k))
    if codes.size:
        first = codes[(0,) * (codes.ndim - 1)]
        top = int(first.max())
        if 0 < top < k - 1 and len(set(np.bincount(first).tolist())) == 1:
            raise ParameterError(f"These codes were hashed with k={top + 1}, not k={k}.")
    return codes


@lru_cache(maxsize=32)
def bin_means(k: int) -> Array:
    """Return the mean of a standard normal variable in each of k bins of equal probability."""
    from scipy.special import ndtri

    density = np.exp(-(ndtri(np.arange(k + 1) / k) ** 2) / 2) / np.sqrt(2 * np.pi)
    means = -k * np.diff(density)
    symmetric: Array = (means - means[::-1]) / 2
    return symmetric
