"""A scheme under one key. Every hash and every score in roe comes from here, so all of them agree.

    stored codes = enroll_with(embeddings, parameters)
    score        = match_probe(stored codes, probe_with(embedding, parameters))

A custom scheme's methods get their own float32 copies, and what they return is checked.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, as_array
from roe._embeddings import (
    NOBODY,
    as_embeddings,
    average,
    average_of,
    blocks,
    checked_embeddings,
    map_rows,
    renumber,
)
from roe.errors import EmbeddingError, SchemeError
from roe.keys import Key, as_key
from roe.matching.base import Matcher, as_any_codes, checked_scores, matcher_of
from roe.matching.pairs import BLOCK_VALUES
from roe.schemes.registry import REGISTRY


class Parts(Protocol):
    """What `Keyed` needs of a scheme. `Scheme` documents each part."""

    @property
    def enrolls_average(self) -> bool: ...  # noqa: D102
    def parameters(self, key: Key, dim: int) -> Any: ...  # noqa: D102
    def hash_with(self, x: Any, parameters: Any) -> Array: ...  # noqa: D102
    def enroll_with(self, x: Any, parameters: Any) -> Array: ...  # noqa: D102
    def probe_with(self, y: Any, parameters: Any) -> Array: ...  # noqa: D102
    def match_probe(self, codes: Any, probes: Any) -> Any: ...  # noqa: D102


class Keyed:
    """A scheme with its key expanded, for embeddings of one dimension."""

    def __init__(self, scheme: Parts, key: Key, dim: int) -> None:
        self.scheme = scheme
        self.key = as_key(key)
        self.dim = dim
        self.parameters = scheme.parameters(key, dim)
        self._is_builtin = type(scheme) in REGISTRY

    @property
    def matcher(self) -> Matcher:
        """The scheme's `match_probe`, in the forms that score many pairs at once."""
        return matcher_of(self.scheme.match_probe)

    def enroll_one(self, x: Array) -> Array:
        """Return the codes for one person's embeddings, of shape (n, dim)."""
        if self.scheme.enrolls_average:
            return self._call(self.scheme.hash_with, average_of(x))
        return self._call(self.scheme.enroll_with, x)

    def enroll(self, x: Array, members: Array) -> Array:
        """Return the codes for each row of `members`, which lists one person's rows of x."""
        if self.scheme.enrolls_average:
            return map_rows(members, lambda some: self.hash(average(x, some)), x.shape[1])
        codes = [self.enroll_one(x[own[own != NOBODY]]) for own in members]
        if len(shapes := {one.shape for one in codes}) != 1 or codes[0].ndim != 1:
            raise SchemeError(
                f"enroll_with must return shape (m,), with one m for all, not {shapes}."
            )
        return np.stack(codes)

    def hash(self, x: Array) -> Array:
        """Return the codes for each embedding of shape (..., dim), if it is enrolled alone."""
        if self.scheme.enrolls_average:
            return self._call(self.scheme.hash_with, x)
        rows = x.reshape(-1, x.shape[-1])
        return self.enroll(rows, np.arange(len(rows))[:, None]).reshape(*x.shape[:-1], -1)

    def probe(self, y: Array) -> Array:
        """Prepare probe embeddings for the matcher."""
        return self._call(self.scheme.probe_with, y)

    def score(self, codes: Array, y: Array) -> Any:
        """Score codes against embeddings, pair by pair."""
        probes = self.probe(y)
        if self._is_builtin:
            return self.scheme.match_probe(codes, probes)
        return checked_scores(self.scheme.match_probe, codes, probes)

    def score_all(self, codes: Array, y: Array) -> Array:
        """Score all codes against all embeddings."""
        out = np.empty((len(codes), len(y)))
        for some in blocks(len(y), max(*codes.shape, y.shape[1]), 2 * BLOCK_VALUES):
            out[:, some] = self.matcher.grid(codes, self.probe(y[some]))
        return out

    def score_listed(self, codes: Array, y: Array, left: Array, right: Array) -> Array:
        """Score codes[left] against y[right], preparing each probe once, a block at a time."""
        out = np.empty(len(left))
        rows, place = renumber(right, len(y))
        for some in blocks(len(rows), max(codes.shape[1], y.shape[1]), 4 * BLOCK_VALUES):
            probes = self.probe(y[rows[some]])
            within = (place >= some.start) & (place < some.stop)
            for part in blocks(len(left), 1):
                pairs = np.flatnonzero(within[part]) + part.start
                ends = left[pairs], place[pairs] - some.start
                out[pairs] = self.matcher.listed(codes, probes, *ends)
        return out

    def _call(self, method: Callable[[Any, Any], Any], x: Array) -> Array:
        own = x if self._is_builtin else checked_embeddings(x).astype(np.float32)
        return as_array(method(own, self.parameters), "Codes")

    def __reduce__(self) -> tuple[Any, ...]:
        return Keyed, (self.scheme, self.key, self.dim)  # parameters can be large, or not pickle


def codes_and_probes(codes: ArrayLike, y: ArrayLike, bits: int | None) -> tuple[Array, Array]:
    """Return both as arrays, refusing probes that are codes, whose scores would look plausible."""
    codes = as_any_codes(codes)
    y = as_embeddings(y)
    if y.shape[-1] == codes.shape[-1] >= 16 and y.size and codes.size:
        stored, probe = (np.asarray(a[(0,) * (a.ndim - 1)]) for a in (codes, y))
        if _probe_is_codes(stored, probe, bits):
            raise EmbeddingError(
                "The probes are codes, and this takes embeddings, which it hashes itself. "
                "To compare codes with codes, use the scheme's match or match_all."
            )
    return codes, y


def _probe_is_codes(codes: Array, probe: Array, bits: int | None) -> bool:
    values = probe.astype(np.float64)
    if not np.array_equal(values, values.round()) or np.count_nonzero(values) <= len(values) // 16:
        return False
    levels, counts = np.unique(codes, return_counts=True)
    if len(levels) > 2 and np.ptp(counts) == 0:  # as dense RoE's, unlike a quantised embedding
        return np.array_equal(np.sort(codes), np.sort(probe))
    if bits:
        return bool(values.min() >= 0 and levels[-1] / 2 < values.max() < 2**bits)
    return (probe.dtype == codes.dtype and codes.dtype.kind != "f") or bool(
        np.isin(probe, levels).all()
    )
