"""Identification: the best gallery entries for each probe."""

from __future__ import annotations

import os
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, PathLike, as_array, as_path, whole
from roe._embeddings import blocks, checked_embeddings
from roe.errors import DataError, ParameterError
from roe.keys import Key
from roe.matching.base import Matcher
from roe.matching.pairs import as_rows
from roe.schemes.base import Scheme, as_scheme
from roe.schemes.keyed import Keyed, codes_and_probes

BLOCK_SCORES = 2**22
BLOCK_PROBES = 256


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
    codes, y = codes_and_probes(_open(gallery), checked_embeddings(y), as_scheme(scheme).bits)
    rows = as_rows(y)
    n = min(whole(n, "n", 1), len(codes))
    keyed = Keyed(scheme, key, y.shape[-1])
    indices = np.empty((len(rows), n), np.intp)
    scores = np.empty((len(rows), n))
    for some in blocks(len(rows), 1, BLOCK_PROBES):
        indices[some], scores[some] = _scan(keyed.matcher, codes, keyed.probe(rows[some]), n)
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


def _scan(matcher: Matcher, codes: Array, probes: Array, n: int) -> Hits:
    rows = matcher.shortlist(codes, probes, n)
    best = Hits(np.empty((len(probes), 0), np.intp), np.empty((len(probes), 0)))
    size = max(n, min(BLOCK_SCORES // len(probes), 8 * BLOCK_SCORES // codes.shape[1]))
    for start in range(0, len(rows), size):
        block = rows[start : start + size]
        scores = matcher.grid(codes.take(block, axis=0), probes).T
        indices = np.broadcast_to(block, scores.shape)
        best = _best(np.hstack([best.indices, indices]), np.hstack([best.scores, scores]), n)
    return best


def _best(indices: Array, scores: Array, n: int) -> Hits:
    probe, column = np.nonzero(scores >= np.partition(scores, -n, axis=1)[:, -n, None])
    order = np.lexsort((column, -scores[probe, column], probe))
    firsts = np.searchsorted(probe, np.arange(len(scores)))
    chosen = column[order][firsts[:, None] + np.arange(n)]
    return Hits(np.take_along_axis(indices, chosen, 1), np.take_along_axis(scores, chosen, 1))
