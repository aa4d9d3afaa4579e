"""The base class that makes a hash and a matcher into a scheme."""

import dataclasses
import math
import reprlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roe.errors import ParameterError
from roe.errors.checks import Array, as_array
from roe.hashing.embeddings import as_embeddings, checked_embeddings
from roe.keys import Key, as_key
from roe.matching.pairs import BLOCK_VALUES, as_rows, check_lengths, map_grid


class Scheme:
    """Base of every scheme. Templates, evaluation and the audit take any subclass.

    Define `parameters` and `hash_with` (or `hash` alone), and `match` unless the share of equal
    codes will do. Each must broadcast over leading axes. The rest follows from those.

    Examples
    --------
    >>> class Signs(roe.Scheme):
    ...     def parameters(self, key, dim):
    ...         return np.frombuffer(key.stream("signs", dim), np.uint8) > 127
    ...     def hash_with(self, x, flips):
    ...         return (x > 0) ^ flips
    >>> key = roe.Key.from_seed(0)
    >>> codes = Signs().hash([1, -2, 3, 4], key)
    >>> float(Signs().score(codes, [2, -1, 1, -1], key))
    0.75
    """

    def __init_subclass__(cls) -> None:
        # A parent's fast all-pairs method knows nothing of a redefined pairwise one.
        for name in ("match", "score"):
            if name in vars(cls) and f"{name}_all" not in vars(cls):
                setattr(cls, f"{name}_all", getattr(Scheme, f"{name}_all"))

    @property
    def bits(self) -> int | None:
        """Bits that a template stores for each code; None means the width of the codes' type."""
        return None

    def settings(self) -> dict[str, Any]:
        """Return what tells this scheme from others of its class: by default, its fields."""
        if dataclasses.is_dataclass(self):
            return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def parameters(self, key: Key, dim: int) -> Any:
        """Expand a key for `hash_with`. The result is as secret as the key.

        Parameters
        ----------
        key : Key
            Draw everything random from ``key.stream``.
        dim : int
            Dimension of the embeddings.
        """
        return key

    def hash_with(self, x: Any, parameters: Any) -> Array:
        """Hash under expanded parameters: the deterministic core, for ablations.

        Parameters
        ----------
        x : ndarray of shape (..., dim)
            Embeddings.
        parameters : object
            As `parameters` returns them.

        Returns
        -------
        ndarray of shape (..., m)
        """
        raise ParameterError(f"{type(self).__name__} must define hash_with, or hash.")

    def hash(self, x: ArrayLike, key: Key) -> Array:
        """Hash embeddings under a key.

        Parameters
        ----------
        x : array_like of shape (..., dim)
            Embeddings.
        key : Key
            The secret.

        Returns
        -------
        ndarray of shape (..., m)
        """
        x = checked_embeddings(x).astype(np.float32)  # a copy, of one type on every path
        return as_array(self.hash_with(x, self.parameters(as_key(key), x.shape[-1])), "Codes")

    def match(self, a: ArrayLike, b: ArrayLike) -> Any:
        """Score codes pair by pair; higher is more alike.

        Parameters
        ----------
        a, b : array_like of shape (..., m)
            Codes hashed under one key. Leading axes broadcast.

        Returns
        -------
        float, or ndarray of shape (...)
        """
        a, b = np.atleast_1d(as_array(a, "Codes"), as_array(b, "Codes"))
        check_lengths(a.shape[-1], b.shape[-1])
        return np.mean(a == b, axis=-1)

    def match_all(self, a: ArrayLike, b: ArrayLike) -> Array:
        """Score all codes against all.

        Parameters
        ----------
        a, b : array_like of shapes (n_a, m) and (n_b, m)
            Codes hashed under one key.

        Returns
        -------
        ndarray of shape (n_a, n_b)
        """
        a, b = as_rows(as_array(a, "Codes")), as_rows(as_array(b, "Codes"))
        return _all_pairs(self.match, a, b)

    def score(self, codes: ArrayLike, y: ArrayLike, key: Key) -> Any:
        """Score stored codes against probe embeddings, pair by pair.

        Parameters
        ----------
        codes : array_like of shape (..., m)
            Stored codes.
        y : array_like of shape (..., dim)
            Probe embeddings. Leading axes broadcast.
        key : Key
            The key of the codes.

        Returns
        -------
        float, or ndarray of shape (...)
        """
        return self.match(as_array(codes, "Codes"), self.hash(as_embeddings(y), key))

    def score_all(self, codes: ArrayLike, y: ArrayLike, key: Key) -> Array:
        """Score all stored codes against all probe embeddings.

        Parameters
        ----------
        codes : array_like of shape (n_codes, m)
            Stored codes.
        y : array_like of shape (n_probes, dim)
            Probe embeddings.
        key : Key
            The key of the codes.

        Returns
        -------
        ndarray of shape (n_codes, n_probes)
        """
        codes, y = as_rows(as_array(codes, "Codes")), as_rows(as_embeddings(y))
        if not scores_by_matching(self):
            return _all_pairs(lambda a, b: self.score(a, b, key), codes, y)
        size = max(1, 8 * BLOCK_VALUES // max(1, *codes.shape))
        out = np.empty((len(codes), len(y)))
        for start in range(0, len(y), size):
            probes = self.hash(y[start : start + size], key)
            out[:, start : start + size] = self.match_all(codes, probes)
        return out

    def __repr__(self) -> str:
        values = (f"{name}={reprlib.repr(value)}" for name, value in self.settings().items())
        return f"{type(self).__name__}({', '.join(values)})"


def as_scheme(scheme: object) -> Scheme:
    """Return `scheme` if it is one."""
    if not isinstance(scheme, Scheme):
        raise ParameterError(
            "A scheme is an instance of a subclass of roe.Scheme, such as roe.DenseRoE(), "
            f"not {reprlib.repr(scheme)}."
        )
    return scheme


def scores_by_matching(scheme: Scheme) -> bool:
    """Tell whether `score` just hashes and matches, so that each probe can be hashed once."""
    return type(scheme).score is Scheme.score


def bits_per_code(scheme: Scheme, codes: Array) -> int:
    """Return how many bits a template spends on each of these codes."""
    return scheme.bits or (1 if codes.dtype == bool else 8 * codes.itemsize)


def one_score_each(scores: Any, pairs: int) -> Array:
    """Return what a scheme gave for so many pairs, if it has the right shape."""
    array = as_array(scores, "Scores")
    if array.shape != (pairs,):
        raise ParameterError(
            f"A scheme gave scores of shape {array.shape} for {pairs} pairs. "
            "Its match must reduce the last axis alone (axis=-1)."
        )
    return array


def _all_pairs(compare: Any, a: Array, b: Array) -> Array:
    def block(a: Array, b: Array) -> Any:
        scores = compare(np.repeat(a, len(b), axis=0), np.tile(b, (len(a), 1)))
        return one_score_each(scores, len(a) * len(b)).reshape(len(a), len(b))

    return map_grid(a, b, block, max(1, math.isqrt(BLOCK_VALUES // max(a.shape[1], b.shape[1]))))
