"""Dense RoE, this project's extension of RoE: record the rank of every element.

1. Pad the embedding with zeros to n, the next power of two that is at least dim and m.
2. Rotate it by three rounds of keyed signs and a Walsh-Hadamard transform; keep m values, z.
3. codeᵢ = ⌊k · rankᵢ / m⌋, where rankᵢ is zᵢ's place in a stable sort of z.
4. Shuffle the codes by a keyed permutation. As this comes last, a code under a fresh key is a
   uniform arrangement of the same values for every input, tied or not.
"""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, as_array
from roe._embeddings import as_embeddings
from roe._kernels import rows as kernels
from roe._limits import code_type, setting
from roe.errors import ParameterError
from roe.hashing import expansion
from roe.hashing.blocks import map_embeddings
from roe.keys import Key

ROUNDS = 3


@dataclass(frozen=True, eq=False)
class DenseParameters:
    """A key expanded for dense RoE. It is as secret as the key.

    Attributes
    ----------
    dim : int
        Dimension of the embeddings.
    signs : ndarray of shape (3, n)
        ±1 before each Walsh-Hadamard transform.
    permutation : ndarray of shape (m,)
        Code i describes z[permutation[i]].
    """

    dim: int
    signs: Array = field(repr=False)
    permutation: Array = field(repr=False)


def dense_roe_hash(x: ArrayLike, key: Key, m: int | None = None, k: int = 256) -> Array:
    """Hash embeddings by dense RoE, which is this project's extension and not the paper's.

    Parameters
    ----------
    x : array_like of shape (..., dim)
        Embeddings.
    key : Key
        Chooses the rotation and the shuffle.
    m : int, optional
        Number of codes; by default the next power of two that is at least dim and 256.
    k : int
        Number of levels. It divides m.

    Returns
    -------
    ndarray of shape (..., m)
        Unsigned levels in [0, k), each m / k times.

    Examples
    --------
    >>> codes = roe.dense_roe_hash([0.3, -1.2, 0.8], roe.Key.generate(), m=8, k=4)
    >>> sorted(codes.tolist())
    [0, 0, 1, 1, 2, 2, 3, 3]
    """
    x = as_embeddings(x)
    return hash_with(x, parameters(key, x.shape[-1], m, k), k)


def check_levels(m: int, k: int) -> None:
    """Refuse a k that does not divide m."""
    if m % setting("k", k):
        raise ParameterError(f"k={k} must divide m={m}. Choose another k, or set m.")


def parameters(key: Key, dim: int, m: int | None, k: int) -> DenseParameters:
    """Expand a key for dense RoE."""
    dim = setting("dim", dim)
    m = power_of_two(max(dim, 256)) if m is None else setting("m", m)
    check_levels(m, k)
    label = f"dense-roe/dim={dim}/m={m}/k={k}"
    signs = expansion.signs(key, f"{label}/signs", ROUNDS * power_of_two(max(dim, m)))
    order = expansion.permutations(key, f"{label}/permutation", count=1, n=m, keep=m)
    return DenseParameters(dim, signs.reshape(ROUNDS, -1), order[0])


def hash_with(x: ArrayLike, given: DenseParameters, k: int) -> Array:
    """Hash under expanded parameters, which may be hand-made and so are checked."""
    signs = np.ascontiguousarray(as_array(given.signs, "signs"), np.float32)
    order = as_array(given.permutation, "permutation")
    m = setting("m", order.size)
    check_levels(m, k)
    if signs.shape[1:] != (power_of_two(max(given.dim, m)),):
        raise ParameterError("signs must have shape (rounds, next power of two for dim and m).")
    if not np.array_equal(np.sort(order), np.arange(m)):
        raise ParameterError(f"permutation must hold each of 0 to {m - 1} once.")
    places = np.argsort(order).astype(np.uint16)
    levels = np.arange(m) * k // m

    def work(rows: Array, scales: Array, out: Array) -> None:
        z = np.empty(out.shape, np.float32)
        kernels.rotate(rows, scales, signs, z)
        keys = kernels.sort_keys(z)
        keys.sort(axis=1)
        kernels.place_codes(keys, levels, places, out)

    return map_embeddings(as_embeddings(x, given.dim), m, code_type(k), work)


def project(x: Array, given: DenseParameters) -> Array:
    """Return z, shuffled as the codes are, up to a positive factor for each embedding."""

    def work(rows: Array, scales: Array, out: Array) -> None:
        kernels.rotate(rows, scales, np.ascontiguousarray(given.signs, np.float32), out)
        out[:] = out.take(given.permutation, axis=1)

    return map_embeddings(x, len(given.permutation), np.float32, work)


def power_of_two(least: int) -> int:
    """Return the smallest power of two that is at least a number."""
    return 1 << (least - 1).bit_length()
