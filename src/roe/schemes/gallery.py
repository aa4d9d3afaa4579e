"""Identification: the best gallery entries for each probe."""

import os
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from roe.errors import DataError, ParameterError
from roe.errors.checks import Array, PathLike, as_array, as_path, whole
from roe.hashing.embeddings import checked_embeddings
from roe.keys import Key
from roe.matching.pairs import as_rows
from roe.matching.rank import shortlist
from roe.schemes.base import Scheme, as_scheme
from roe.schemes.builtin import DenseRoE

BLOCK_SCORES = 2**22
BLOCK_PROBES = 256
FEW_PROBES = 32  # beyond this, one matrix product beats a shortlist for each


class Hits(NamedTuple):
    """The best gallery entries, best first; of equal scores, the earlier row comes first.

    Attributes
    ----------
    indices : ndarray of shape (..., n)
        Rows of the gallery.
    scores : ndarray of shape (..., n)
        Their scores, as ``scheme.score`` gives them.
    """

    indices: Array
    scores: Array


def search(
    scheme: Scheme, gallery: ArrayLike | PathLike, y: ArrayLike, key: Key, *, n: int = 10
) -> Hits:
    """Find the n gallery entries that score best against each probe.

    Codes under one shared key show who sounds alike, even to someone without the key. See
    docs/threat-model.md before you store a gallery.

    Parameters
    ----------
    scheme : Scheme
        The scheme of the gallery.
    gallery : array_like of shape (n_entries, m), or path
        Codes from ``scheme.hash(x, key)``. A .npy file is mapped into memory, not read.
    y : array_like of shape (dim,) or (n_probes, dim)
        Probe embeddings.
    key : Key
        The key of the whole gallery.
    n : int
        Entries to return, or all of a smaller gallery.

    Returns
    -------
    Hits
        Arrays of shape (n,) or (n_probes, n).

    Examples
    --------
    >>> x = np.random.default_rng(0).standard_normal((1000, 192))
    >>> scheme, key = roe.DenseRoE(), roe.Key.generate()
    >>> int(roe.search(scheme, scheme.hash(x, key), x[42], key, n=3).indices[0])
    42
    """
    scheme, codes, y = as_scheme(scheme), _open(gallery), checked_embeddings(y)
    probes, n = as_rows(y), min(whole(n, "n", 1), len(codes))
    indices, scores = np.empty((len(probes), n), np.intp), np.empty((len(probes), n))
    if type(scheme) is DenseRoE and len(probes) <= FEW_PROBES:
        parameters = scheme.parameters(key, y.shape[-1])
        for i, probe in enumerate(probes):
            rows = shortlist(codes, probe, parameters, scheme.k, n)
            indices[i], scores[i] = _scan(scheme, codes, rows, probe[None], key, n)
    else:
        for start in range(0, len(probes), BLOCK_PROBES):
            block = slice(start, start + BLOCK_PROBES)
            rows = np.arange(len(codes))
            indices[block], scores[block] = _scan(scheme, codes, rows, probes[block], key, n)
    return Hits(indices.reshape(*y.shape[:-1], n), scores.reshape(*y.shape[:-1], n))


def _open(gallery: ArrayLike | PathLike) -> Array:
    if isinstance(gallery, str | os.PathLike):
        try:
            gallery = np.lib.format.open_memmap(as_path(gallery), mode="r")
        except (OSError, ValueError) as error:
            raise DataError(f"Cannot map {gallery!s} as a .npy file of codes: {error}") from error
    codes = as_array(gallery, "gallery")
    if codes.ndim != 2 or not codes.size:
        raise ParameterError(f"gallery must have shape (n_entries, m), not {codes.shape}.")
    return codes


def _scan(scheme: Scheme, codes: Array, rows: Array, probes: Array, key: Key, n: int) -> Hits:
    best = Hits(np.empty((len(probes), 0), np.intp), np.empty((len(probes), 0)))
    size = max(n, min(BLOCK_SCORES // len(probes), 8 * BLOCK_SCORES // codes.shape[1]))
    for start in range(0, len(rows), size):
        block = rows[start : start + size]
        scores = scheme.score_all(codes.take(block, axis=0), probes, key).T
        indices = np.broadcast_to(block, scores.shape)
        best = _best(np.hstack([best.indices, indices]), np.hstack([best.scores, scores]), n)
    return best


def _best(indices: Array, scores: Array, n: int) -> Hits:
    probe, column = np.nonzero(scores >= np.partition(scores, -n, axis=1)[:, -n, None])
    order = np.lexsort((column, -scores[probe, column], probe))
    firsts = np.searchsorted(probe, np.arange(len(scores)))
    chosen = column[order][firsts[:, None] + np.arange(n)]
    return Hits(np.take_along_axis(indices, chosen, 1), np.take_along_axis(scores, chosen, 1))
