"""The base class of schemes.

A scheme has four parts: the expanded key (`parameters`), what is stored (`hash_with`), what a
probe becomes (`probe_with`) and a matcher. Every public method is derived from those.
"""

from __future__ import annotations

import dataclasses
import reprlib
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, as_array
from roe._embeddings import as_embeddings
from roe.errors import EmbeddingError, ParameterError
from roe.keys import Key
from roe.matching.base import Given, Matcher
from roe.matching.pairs import as_rows
from roe.schemes.keyed import Keyed, code_matcher, redefined

if TYPE_CHECKING:
    from roe.schemes.affine import AffineMap


class Scheme:
    """Base of every scheme. Templates, evaluation and the audit take any subclass.

    Define `parameters` and `hash_with` (or `hash` alone), and `match` (or `score`) unless the
    share of equal codes will do. Each must broadcast over leading axes, and gets its own copy of
    the arrays. The rest follows from those.

    Examples
    --------
    >>> class Signs(roe.Scheme):
    ...     def parameters(self, key, dim):
    ...         return key.normal("signs", dim) > 0
    ...     def hash_with(self, x, flips):
    ...         return (x > 0) ^ flips
    >>> key = roe.Key.from_seed(0)
    >>> codes = Signs().hash([1, -2, 3, 4], key)
    >>> float(Signs().score(codes, [2, -1, 1, -1], key))
    0.75
    """

    @property
    def bits(self) -> int | None:
        """Bits that a template stores for each code; None means the width of the codes' type."""
        return None

    def settings(self) -> dict[str, Any]:
        """Return what tells this scheme from others of its class: by default, its fields.

        A dataclass field with ``repr=False`` is never stored, printed or exported.
        """
        if dataclasses.is_dataclass(self):
            return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}

    def parameters(self, key: Key, dim: int) -> Any:
        """Expand a key for `hash_with`. The result is as secret as the key.

        Parameters
        ----------
        key : Key
            Draw everything random from its ``normal``, ``permutation`` and ``stream``.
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

    def probe_with(self, y: Any, parameters: Any) -> Array:
        """Return what probes of shape (..., dim) become for `match_probe`: by default, codes."""
        return self.hash_with(y, parameters)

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
        x = as_embeddings(x)
        return Keyed(self, key, x.shape[-1]).expand_and("hash_with", x)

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
        return self._matcher().pairs(_codes(a), _codes(b))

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
        matcher = Given(self.match, None) if redefined(self, "match") else self._matcher()
        return matcher.grid(as_rows(_codes(a)), as_rows(_codes(b)))

    def match_probe(self, codes: ArrayLike, probes: ArrayLike) -> Any:
        """Score codes against what `probe_with` returns, pair by pair: by default, as `match`."""
        return (self._probe_matcher(None) or code_matcher(self)).pairs(
            _codes(codes), _codes(probes)
        )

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
        codes, y = codes_and_probes(self, codes, y)
        return Keyed(self, key, y.shape[-1], ("score", "score_all")).score(codes, y)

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
        codes, y = map(as_rows, codes_and_probes(self, codes, y))
        return Keyed(self, key, y.shape[-1], ("score_all",)).score_all(codes, y)

    def _matcher(self) -> Matcher:
        """Return the matcher of codes, with its fast forms."""
        return Matcher()

    def _matches_codes(self, scores_probes: bool) -> bool:
        """Tell whether that matcher is meant, given whether a subclass scores probes itself."""
        return not scores_probes

    def _probe_matcher(self, parameters: Any) -> Matcher | None:
        """Return the matcher for `probe_with`'s probes, if they are not codes."""
        return None

    def _fitted_map(self) -> AffineMap | None:
        """Return the map that `fit` put in front of the hash."""
        return None

    def __repr__(self) -> str:
        values = (f"{name}={reprlib.repr(value)}" for name, value in shown_settings(self).items())
        return f"{type(self).__name__}({', '.join(values)})"


def as_scheme(scheme: object) -> Scheme:
    """Return `scheme` if it is one."""
    if not isinstance(scheme, Scheme):
        raise ParameterError(
            "A scheme is an instance of a subclass of roe.Scheme, such as roe.DenseRoE(), "
            f"not {reprlib.repr(scheme)}."
        )
    return scheme


def shown_settings(scheme: Scheme) -> dict[str, Any]:
    """Return the settings that may be stored and printed."""
    fields: Any = dataclasses.fields(scheme) if dataclasses.is_dataclass(scheme) else ()
    hidden = {field.name for field in fields if not field.repr}
    return {name: value for name, value in scheme.settings().items() if name not in hidden}


def codes_and_probes(scheme: Scheme, codes: ArrayLike, y: ArrayLike) -> tuple[Array, Array]:
    """Return both as arrays, refusing probes that are codes: they would give plausible scores."""
    codes, y = _codes(codes), as_embeddings(y)
    if y.shape[-1] == codes.shape[-1] >= 16 and y.size and codes.size:
        stored, probe = (np.asarray(a[(0,) * (a.ndim - 1)]) for a in (codes, y))
        if _looks_like(stored, probe, scheme.bits):
            raise EmbeddingError(
                "The probes are codes, and this takes embeddings, which it hashes itself. "
                "To compare codes with codes, use the scheme's match or match_all."
            )
    return codes, y


def _looks_like(codes: Array, probe: Array, bits: int | None) -> bool:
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


def _codes(value: ArrayLike) -> Array:
    return np.atleast_1d(as_array(value, "Codes"))
