"""Matching dense RoE codes.

Each code c stands for the mean of a standard normal variable within the c-th of k bins of equal
probability. The cosine of those means estimates the cosine of the two embeddings. Taking it with
the probe's rotated values themselves, as `score` does, halves the quantisation noise.
"""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roe.errors import ParameterError
from roe.errors.checks import Array
from roe.hashing.dense import DenseParameters, project
from roe.hashing.embeddings import unit
from roe.hashing.kernels import in_blocks
from roe.hashing.kernels.scores import cosine_pairs, odd_polynomial_dots
from roe.hashing.limits import setting
from roe.matching.pairs import BLOCK_VALUES, as_codes, as_rows, check_lengths, map_grid, map_pairs


def rank_match(a: ArrayLike, b: ArrayLike, k: int) -> Any:
    """Score dense RoE codes by the cosine of the values that their levels stand for.

    Parameters
    ----------
    a, b : array_like of shape (..., m)
        Codes hashed under one key. Leading axes broadcast.
    k : int
        The k that they were hashed with. It is checked against the codes.

    Returns
    -------
    float, or ndarray of shape (...)
        Estimates of the embeddings' cosine, in [−1, 1].

    Examples
    --------
    >>> float(roe.rank_match([0, 1, 2, 3], [3, 2, 1, 0], k=4))
    -1.0
    """
    a, b, means = dense_codes(a, k), dense_codes(b, k), bin_means(k)
    check_lengths(a.shape[-1], b.shape[-1])
    return map_pairs(a, b, lambda a, b, i, j, out: cosine_pairs(a, b, i, j, means, means, out))


def match_all(a: ArrayLike, b: ArrayLike, k: int) -> Array:
    """Return `rank_match` of all with all."""
    a, b, means = as_rows(dense_codes(a, k)), as_rows(dense_codes(b, k)), bin_means(k)
    check_lengths(a.shape[1], b.shape[1])
    return map_grid(a, b, lambda a, b: _cosines(means.take(a), means.take(b)), _side(a))


def score(codes: ArrayLike, y: Array, given: DenseParameters, k: int) -> Any:
    """Score codes against probe embeddings, pair by pair."""
    codes, means = dense_codes(codes, k), bin_means(k)
    check_lengths(codes.shape[-1], len(given.permutation))

    def work(codes: Array, y: Array, left: Array, right: Array, out: Array) -> None:
        if len(y) > len(right):  # rotate no more probes than this block uses
            y, right = y[right], np.arange(len(right))
        cosine_pairs(codes, project(y, given), left, right, means, None, out)

    return map_pairs(codes, y, work)


def score_all(codes: ArrayLike, y: Array, given: DenseParameters, k: int) -> Array:
    """Score all codes against all probe embeddings."""
    codes, means = as_rows(dense_codes(codes, k)), bin_means(k)
    check_lengths(codes.shape[1], len(given.permutation))
    return map_grid(
        codes, as_rows(y), lambda a, y: _cosines(means.take(a), project(y, given)), _side(codes)
    )


def score_pairs(codes: Array, y: Array, given: DenseParameters, k: int, pairs: Array) -> Array:
    """Score the listed (row of codes, row of y), rotating each probe once."""
    z, means, out = project(y, given), bin_means(k), np.empty(len(pairs))

    def work(block: slice) -> None:
        left, right = pairs[block].T.astype(np.intp, order="C")
        cosine_pairs(codes, z, left, right, means, None, out[block])

    in_blocks(work, len(pairs), 8 * BLOCK_VALUES // z.shape[1])
    return out


def shortlist(codes: ArrayLike, y: Array, given: DenseParameters, k: int, n: int) -> Array:
    """Return rows of `codes` that are sure to include the n that score best against one probe.

    Looking up bin means is slower than reading memory, and evaluating a polynomial is not. Every
    row holds each level equally often, so by Cauchy-Schwarz the polynomial's error in the cosine
    is at most the length of its residual.
    """
    codes = as_rows(dense_codes(codes, k))
    m, centre = codes.shape[1], (k - 1) / 2
    check_lengths(m, len(given.permutation))
    powers = np.arange(1, 8, 2)
    basis, target = np.linspace(-1, 1, k)[:, None] ** powers, unit(bin_means(k))
    fit = np.linalg.lstsq(basis, target)[0]
    error = np.linalg.norm(basis @ fit - target) + 1e-4  # and float32 rounding
    weights = (fit / centre**powers).astype(np.float32)
    z = (unit(project(y, given)) * np.sqrt(k / m)).astype(np.float32)
    rough = np.empty(len(codes), np.float32)

    def work(rows: slice) -> None:
        odd_polynomial_dots(codes[rows], centre, weights, z, rough[rows])

    in_blocks(work, len(codes), 8 * BLOCK_VALUES // m)
    return np.flatnonzero(rough >= np.partition(rough, -n)[-n] - 2 * error)


def dense_codes(value: ArrayLike, k: int) -> Array:
    """Return codes that were hashed with this k: a wrong one would give wrong scores silently."""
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


def _cosines(a: Array, b: Array) -> Array:
    products: Array = unit(a) @ unit(b).T
    return np.clip(products, -1, 1, out=products)


def _side(codes: Array) -> int:
    return max(1, min(2048, BLOCK_VALUES // int(codes.shape[1])))
