"""The base class of schemes.

A scheme may define these parts, and `Keyed` makes every hash and score from them:

    parameters    the expanded key
    hash_with     what is stored for an embedding
    enroll_with   what is stored for a person: by default, the hash of their average
    match         the score of codes against codes
    probe_with    what a probe becomes: by default, its codes
    match_probe   the score of codes against such probes: by default, as match
"""

from __future__ import annotations

import dataclasses
import reprlib
from typing import Any, final

from numpy.typing import ArrayLike

from roe._checks import Array, shown
from roe._embeddings import as_embeddings, average_of
from roe.errors import ParameterError, SchemeError
from roe.keys import Key
from roe.matching.base import Matcher, as_any_codes, fast_forms, matcher_of
from roe.matching.pairs import as_rows
from roe.schemes.digests import public_attributes
from roe.schemes.keyed import Keyed, codes_and_probes
from roe.schemes.maps import FittedMap
from roe.schemes.registry import REGISTRY

_SPLIT_SCORE = (
    "Define probe_with(y, parameters) for what a probe becomes, and match_probe(codes, probes) for "
    "its score"
)
FINAL_METHODS = {
    "hash": "Rename it to hash_with(x, parameters). By default, parameters is the key",
    "match_all": "Define match(a, b), pair by pair, and roe makes the all-pairs form from it",
    "score": _SPLIT_SCORE,
    "score_all": _SPLIT_SCORE,
}


class Scheme:
    """Base of every scheme. Templates, evaluation and the audit take any subclass.

    Define `parameters` and `hash_with`, and `match` unless the share of equal codes will do. You
    may also define `enroll_with`, `probe_with`, `match_probe`, `bits` and `settings`. Each method
    gets its own copy of the arrays, and all but `enroll_with` must broadcast over leading axes.

    `hash`, `score`, `match_all` and `score_all` follow from those, and cannot be overridden.

    Attributes
    ----------
    fitted_map : callable or None
        The map that `roe.fit` put in front of the hash.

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

    fitted_map: FittedMap | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, remedy in FINAL_METHODS.items():
            if _differs(cls, Scheme, name):
                raise SchemeError(f"{cls.__name__} defines {name}, which is final. {remedy}.")
        for parent in cls.__mro__[1:]:
            if parent in REGISTRY:
                _check_probes_follow(cls, parent)

    @property
    def bits(self) -> int | None:
        """Bits that a template stores for each code; None means the width of the codes' type."""
        return None

    @property
    def matches_codes(self) -> bool:
        """Whether `match` can compare two templates. Some schemes can only score probes."""
        if defines(self, "match"):
            return defines(self, "match_probe") or not defines(self, "probe_with", "enroll_with")
        return not defines(self, "enroll_with", "probe_with", "match_probe")

    @property
    def enrolls_average(self) -> bool:
        """Whether a template is the hash of an average, so that templates can be batched."""
        return not defines(self, "enroll_with")

    def settings(self) -> dict[str, Any]:
        """Return the settings to store and print: a dataclass's fields, or the public attributes.

        Arrays, tensors and torch modules are stored as digests. A dataclass field with
        ``repr=False`` is secret: it is never stored, printed or exported.
        """
        if dataclasses.is_dataclass(self):
            return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return public_attributes(self)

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
        raise SchemeError(
            f"{type(self).__name__} must define hash_with, or else enroll_with and probe_with."
        )

    def enroll_with(self, x: Any, parameters: Any) -> Array:
        """Return the codes to store for one person: by default, the hash of their average.

        Define it to see each recording, as a helper-data scheme does to find reliable bits.

        Parameters
        ----------
        x : ndarray of shape (n, dim)
            One person's embeddings. n may be 1.
        parameters : object
            As `parameters` returns them.

        Returns
        -------
        ndarray of shape (m,)
        """
        return self.hash_with(average_of(x), parameters)

    def probe_with(self, y: Any, parameters: Any) -> Array:
        """Prepare probes of shape (..., dim) for `match_probe`: by default, hash them."""
        return self.hash_with(y, parameters)

    @fast_forms(lambda self: Matcher())
    def match(self, a: Any, b: Any) -> Any:
        """Score codes pair by pair, by default as the share that is equal. Higher is more alike.

        Parameters
        ----------
        a, b : array_like of shape (..., m)
            Codes hashed under one key. Leading axes broadcast.

        Returns
        -------
        float, or ndarray of shape (...)
        """
        return Matcher().pairs(as_any_codes(a), as_any_codes(b))

    @fast_forms(lambda self: matcher_of(self.match))
    def match_probe(self, codes: Any, probes: Any) -> Any:
        """Score stored codes against what `probe_with` returns: by default, as `match` does."""
        return self.match(codes, probes)

    @final
    def hash(self, x: ArrayLike, key: Key) -> Array:
        """Return the codes that are stored for each embedding, if it is enrolled alone.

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
        return Keyed(self, key, x.shape[-1]).hash(x)

    @final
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
        return matcher_of(self.match).grid(as_rows(as_any_codes(a)), as_rows(as_any_codes(b)))

    @final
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
        codes, y = codes_and_probes(codes, y, self.bits)
        return Keyed(self, key, y.shape[-1]).score(codes, y)

    @final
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
        codes, y = map(as_rows, codes_and_probes(codes, y, self.bits))
        return Keyed(self, key, y.shape[-1]).score_all(codes, y)

    def __repr__(self) -> str:
        values = (f"{name}={reprlib.repr(value)}" for name, value in shown_settings(self).items())
        return f"{type(self).__name__}({', '.join(values)})"


def as_scheme(scheme: object) -> Scheme:
    """Return `scheme` if it is one."""
    if not isinstance(scheme, Scheme):
        raise ParameterError(
            "A scheme is an instance of a subclass of roe.Scheme, such as roe.DenseRoE(), "
            f"not {shown(scheme)}."
        )
    return scheme


def defines(scheme: Scheme, *names: str) -> bool:
    """Tell whether a scheme overrides any of these members of `Scheme`."""
    return _differs(type(scheme), Scheme, *names)


def secret_names(scheme: Scheme) -> set[str]:
    """Return the names of the fields with ``repr=False``."""
    fields: Any = dataclasses.fields(scheme) if dataclasses.is_dataclass(scheme) else ()
    return {field.name for field in fields if not field.repr}


def shown_settings(scheme: Scheme) -> dict[str, Any]:
    """Return the settings that may be stored and printed."""
    secret = secret_names(scheme)
    return {name: value for name, value in scheme.settings().items() if name not in secret}


def _differs(kind: type, parent: type, *names: str) -> bool:
    return any(getattr(kind, name) is not getattr(parent, name) for name in names)


def _check_probes_follow(kind: type[Scheme], parent: type[Scheme]) -> None:
    """Refuse a subclass that overrides a built-in hash or matcher, but not its probes' version."""
    if not all(_differs(parent, Scheme, name) for name in ("probe_with", "match_probe")):
        return  # its probes are codes
    for changed, needed, remedy in (
        ("hash_with", "probe_with", "to change probes as it changes embeddings"),
        ("match", "match_probe", "to score codes against those probes"),
    ):
        if _differs(kind, parent, changed) and not _differs(kind, parent, needed):
            raise SchemeError(
                f"{kind.__name__} overrides {changed}, which {parent.__name__} does not use for "
                f"probes. Define {needed} too, {remedy}. To hash and match probes as codes "
                "instead, add `probe_with = roe.Scheme.probe_with` and "
                "`match_probe = roe.Scheme.match_probe` to the class."
            )
