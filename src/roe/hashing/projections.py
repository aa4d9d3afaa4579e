"""GRP-IoM and BioHash: baselines that project the embedding on keyed Gaussian directions.

- GRP-IoM records which of k projections is largest (Jin et al., 2018).
- BioHash records the signs of orthonormal projections (Teoh et al., 2004).

Projections are taken in float64, so that the order of a matrix product's sums does not matter.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from threadpoolctl import ThreadpoolController

from roe._checks import Array, as_array
from roe._embeddings import checked_embeddings, map_rows
from roe._limits import check_expansion, code_type, setting
from roe.errors import ParameterError
from roe.hashing import expansion
from roe.keys import Key

BLOCK_ROWS = 64
_locks: dict[int, threading.Lock] = {}  # by process, since a fork can copy a lock that is held


def grp_parameters(key: Key, dim: int, m: int, k: int) -> Array:
    """Return Gaussian directions of shape (m, k, dim)."""
    dim = setting("dim", dim)
    check_expansion(m * k * dim, "m·k·dim")
    label = f"grp-iom/dim={dim}/m={m}/k={k}/directions"
    return expansion.gaussians(key, label, m * k * dim).reshape(m, k, dim)


def biohash_parameters(key: Key, dim: int, m: int | None) -> Array:
    """Return orthonormal directions of shape (m, dim)."""
    dim = setting("dim", dim)
    m = dim if m is None else m
    if m > dim:
        raise ParameterError(f"m={m} is more than the embedding's {dim} dimensions. Lower m.")
    check_expansion(m * dim, "m·dim")
    return orthonormal_rows(key, f"biohash/dim={dim}/m={m}/directions", m, dim)


def orthonormal_rows(key: Key, label: str, count: int, length: int) -> Array:
    """Return shape (count, length): Gaussian rows made orthonormal in order (Gram-Schmidt)."""
    rows = expansion.gaussians(key, label, count * length).reshape(count, length)
    # Beside a busy process, small matrix products are 100 times slower on several BLAS threads
    # than on one. The thread limit is process-wide, so it is set under a lock.
    lock = _locks.setdefault(os.getpid(), threading.Lock())
    with lock, _blas().limit(limits=1):
        _gram_schmidt(rows, length)
    return rows


def _gram_schmidt(rows: Array, dim: int) -> None:
    """Make random rows orthonormal in place. They lie in a subspace of `dim` dimensions.

    Working by halves needs little but matrix products, which are much quicker than QR.
    """
    from scipy.linalg.blas import dtrsm

    # Random rows that span at most half of the subspace are well conditioned, so Cholesky's
    # method loses no precision on them.
    if len(rows) <= min(BLOCK_ROWS, (dim + 1) // 2):
        upper = np.linalg.cholesky(rows @ rows.T).T
        rows[:] = dtrsm(1.0, upper, rows.T, side=1, overwrite_b=True).T
        return
    half = len(rows) // 2
    first = rows[:half]
    rest = rows[half:]
    _gram_schmidt(first, dim)
    rest -= rest @ first.T @ first
    _gram_schmidt(rest, dim - half)


@cache
def _blas() -> Any:
    import scipy.linalg  # noqa: F401 (its own BLAS must be loaded to be found)

    return ThreadpoolController().select(user_api="blas")


def grp_hash_with(x: ArrayLike, directions: ArrayLike) -> Array:
    """Return the position of the largest projection in each group of k."""
    return _hash(x, directions, 3, lambda values: values.argmax(axis=-1))


def biohash_with(x: ArrayLike, directions: ArrayLike) -> Array:
    """Return 1 for each positive projection, and 0 for the others."""
    return _hash(x, directions, 2, lambda values: values > 0)


def _hash(x: ArrayLike, given: ArrayLike, ndim: int, encode: Callable[[Array], Array]) -> Array:
    directions = as_array(given, "directions")
    if directions.ndim != ndim or not directions.size:
        raise ParameterError(f"directions must have {ndim} axes, not shape {directions.shape}.")
    m, *group, dim = directions.shape
    matrix = directions.reshape(-1, dim).T
    dtype = code_type(group[0] if group else 2)

    def work(rows: Array) -> Array:  # no threads here: the matrix product has its own
        projections = rows.astype(np.float64) @ matrix
        return encode(projections.reshape(-1, m, *group)).astype(dtype)

    return map_rows(checked_embeddings(x, dim), work, matrix.shape[1])
