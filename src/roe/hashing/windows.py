"""RoE, WTA and URP-IoM: hashes over windows of permuted products.

For each of m codes the key gives p permutations of the embedding. The p permuted copies are
multiplied element by element, first to last in float32, and the first k values form a window.

- RoE records how many values are strictly lower than the one at a position that the key chooses.
- WTA (p = 1) and URP-IoM (p ≥ 2) record the position of the largest value, the first on a tie.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, as_array, whole
from roe._embeddings import as_embeddings
from roe._kernels.simd import aligned
from roe._kernels.windows import LANES, first_places, hash_windows, walk_down
from roe._limits import check_expansion, code_type, setting
from roe.errors import ParameterError
from roe.hashing import expansion
from roe.hashing.blocks import map_embeddings
from roe.keys import Key


@dataclass(frozen=True, eq=False)
class WindowParameters:
    """A key expanded for RoE, WTA or URP-IoM. It is as secret as the key.

    Attributes
    ----------
    dim : int
        Dimension of the embeddings.
    permutations : ndarray of shape (m, p, k)
        The first k entries of each permutation; a window uses no others.
    positions : ndarray of shape (m,), or None
        The position in each window whose rank RoE records. None for WTA and URP-IoM.
    """

    dim: int
    permutations: Array = field(repr=False)
    positions: Array | None = field(default=None, repr=False)


def roe_hash(x: ArrayLike, key: Key, m: int = 512, k: int = 128, p: int = 2) -> Array:
    """Hash embeddings by Ranking of Elements (Nguyen-Le et al., 2025).

    Parameters
    ----------
    x : array_like of shape (..., dim)
        Embeddings.
    key : Key
        Chooses the permutations and positions.
    m, k, p : int
        Number of codes, window size (at most dim) and permuted copies in each product.

    Returns
    -------
    ndarray of shape (..., m)
        Unsigned ranks in [0, k).

    Examples
    --------
    >>> roe.roe_hash([0.3, -1.2, 0.8, 0.1, 2.0], roe.Key.from_seed(7), m=6, k=4).shape
    (6,)
    """
    x = as_embeddings(x)
    return hash_with(x, parameters("roe", key, x.shape[-1], m, k, p))


def wta_hash(x: ArrayLike, key: Key, m: int = 512, k: int = 128) -> Array:
    """Hash embeddings by Winner-Take-All (Yagnik et al., 2011).

    Parameters
    ----------
    x : array_like of shape (..., dim)
        Embeddings.
    key : Key
        Chooses the permutations.
    m, k : int
        Number of codes and window size (at most dim).

    Returns
    -------
    ndarray of shape (..., m)
        Unsigned positions in [0, k).
    """
    x = as_embeddings(x)
    return hash_with(x, parameters("wta", key, x.shape[-1], m, k, 1))


def iom_hash(x: ArrayLike, key: Key, m: int = 512, k: int = 128, p: int = 2) -> Array:
    """Hash embeddings by Index-of-Max over random permutations (URP-IoM, Jin et al., 2018).

    Parameters
    ----------
    x : array_like of shape (..., dim)
        Embeddings.
    key : Key
        Chooses the permutations.
    m, k, p : int
        Number of codes, window size (at most dim) and permuted copies (at least 2).

    Returns
    -------
    ndarray of shape (..., m)
        Unsigned positions in [0, k).
    """
    x = as_embeddings(x)
    return hash_with(x, parameters("iom", key, x.shape[-1], m, k, whole(p, "p", 2)))


def parameters(family: str, key: Key, dim: int, m: int, k: int, p: int) -> WindowParameters:
    """Expand a key for the family "roe", "wta" or "iom"."""
    dim, m, k, p = setting("dim", dim), setting("m", m), setting("k", k), setting("p", p)
    if k > dim:
        raise ParameterError(f"k={k} is more than the embedding's {dim} dimensions. Lower k.")
    check_expansion(m * p * k, "m·p·k")
    label = f"{family}/dim={dim}/m={m}/k={k}/p={p}"
    order = expansion.permutations(key, f"{label}/permutations", count=m * p, n=dim, keep=k)
    positions = None
    if family == "roe":
        positions = expansion.permutations(key, f"{label}/positions", count=m, n=k, keep=1)[:, 0]
    return WindowParameters(dim, order.reshape(m, p, k), positions)


def hash_with(x: ArrayLike, given: WindowParameters) -> Array:
    """Hash under expanded parameters, which may be hand-made and so are checked."""
    order = as_indices(given.permutations, "permutations", 3, given.dim)
    m, p, k = map(setting, "mpk", order.shape)
    positions = given.positions
    if positions is not None:
        positions = as_indices(positions, "positions", 1, k)
        if len(positions) != m:
            raise ParameterError(f"There are {m} windows but {len(positions)} positions.")
    x = as_embeddings(x, given.dim)
    if p == 1 and positions is None and 4 * k >= given.dim:  # WTA with wide windows
        absent = np.array([k], np.min_scalar_type(k))
        places = first_places(order[:, 0], given.dim, absent)
        return map_embeddings(
            x, m, code_type(k), lambda x, _, out: walk_down(x, places, absent, out)
        )
    offsets = np.stack([order[:, factor] * np.uint32(LANES) for factor in range(p)], axis=-1)

    def work(rows: Array, scales: Array, out: Array) -> None:
        tile = aligned(given.dim, np.float32)
        hash_windows(rows, scales, offsets, (0,) * p, positions, tile, out)

    return map_embeddings(x, m, code_type(k), work)


def as_indices(value: ArrayLike, name: str, ndim: int, bound: int) -> Array:
    """Return indices that a kernel can follow without checking them."""
    array = as_array(value, name)
    fits = array.ndim == ndim and array.size and array.dtype.kind in "iu"
    if not fits or array.min() < 0 or array.max() >= bound:
        raise ParameterError(f"{name} must be a {ndim}-D array of whole numbers in [0, {bound}).")
    return np.ascontiguousarray(array, np.uint16)
