"""The one place where a scheme's members become a score.

A subclass or mixin may redefine one of a scheme's four parts, or a member that is derived from
them, such as `hash` or `score`. `Keyed` works out which are in force, and everything in roe that
needs a score asks it, so all get the same one.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np

from roe._checks import Array, as_array
from roe._embeddings import blocks, checked_embeddings
from roe.keys import Key, as_key
from roe.matching.base import Given, Matcher
from roe.matching.pairs import BLOCK_VALUES

if TYPE_CHECKING:
    from roe.schemes.base import Scheme


class Keyed:
    """A scheme under one key, which is expanded once.

    `probe` turns embeddings into what `matcher` compares with codes. `beneath` names members to
    pass over, because it is they who are asking, through ``super()``.
    """

    def __init__(self, scheme: Scheme, key: Key, dim: int, beneath: tuple[str, ...] = ()) -> None:
        self.scheme, self.key, self.dim, self._beneath = scheme, as_key(key), dim, beneath

    @cached_property
    def parameters(self) -> Any:
        """The expanded key."""
        return self.scheme.parameters(self.key, self.dim)

    def hash(self, x: Array) -> Array:
        """Return the codes to store."""
        if redefined(self.scheme, "hash"):
            return as_array(self.scheme.hash(_copy(x), self.key), "Codes")
        return self.expand_and("hash_with", x)

    def expand_and(self, step: str, x: Array) -> Array:
        """Run "hash_with" or "probe_with". roe's own check their input, and leave it alone."""
        x = _copy(x) if redefined(self.scheme, step) else x
        return as_array(getattr(self.scheme, step)(x, self.parameters), "Codes")

    @cached_property
    def _steps(self) -> tuple[Callable[[Array], Array], Matcher]:
        scheme = self.scheme
        if own := _given(scheme, "score", self._beneath, self.key):
            return _copy, own
        if not _probe_step_holds(scheme):
            return self.hash, _given(scheme, "match_probe") or code_matcher(scheme)
        matcher = _given(scheme, "match_probe") or scheme._probe_matcher(self.parameters)
        return partial(self.expand_and, "probe_with"), matcher or code_matcher(scheme)

    def probe(self, y: Array) -> Array:
        """Return what probe embeddings become."""
        return self._steps[0](y)

    @property
    def matcher(self) -> Matcher:
        """What scores codes against those probes."""
        return self._steps[1]

    def score(self, codes: Array, y: Array) -> Any:
        """Score codes against embeddings, pair by pair."""
        return self.matcher.pairs(codes, self.probe(y))

    def score_all(self, codes: Array, y: Array) -> Array:
        """Score all codes against all embeddings."""
        out = np.empty((len(codes), len(y)))
        for some in blocks(len(y), max(*codes.shape, y.shape[1]), 2 * BLOCK_VALUES):
            out[:, some] = self.matcher.grid(codes, self.probe(y[some]))
        return out

    def score_listed(self, codes: Array, y: Array, left: Array, right: Array) -> Array:
        """Score codes[left] against y[right], preparing each probe once, a block at a time."""
        out, used = np.empty(len(left)), np.bincount(right, minlength=len(y)) > 0
        rows, place = np.flatnonzero(used), (np.cumsum(used, dtype=np.int32) - 1)[right]
        for some in blocks(len(rows), max(codes.shape[1], y.shape[1]), 4 * BLOCK_VALUES):
            probes = self.probe(y[rows[some]])
            within = (place >= some.start) & (place < some.stop)
            for part in blocks(len(left), 1):
                pairs = np.flatnonzero(within[part]) + part.start
                ends = left[pairs], place[pairs] - some.start
                out[pairs] = self.matcher.listed(codes, probes, *ends)
        return out


def code_matcher(scheme: Scheme) -> Matcher:
    """Return what matches code against code."""
    return _given(scheme, "match") or scheme._matcher()


def matches_codes(scheme: Scheme) -> bool:
    """Tell whether `match` means anything: it does not if the scheme only ever scores probes."""
    if redefined(scheme, "match") or redefined(scheme, "match_all"):
        return redefined(scheme, "match_probe") or not redefined(scheme, "probe_with")
    scores_probes = any(redefined(scheme, n) for n in ("score", "score_all", "probe_with"))
    return scheme._matches_codes(scores_probes)


def is_builtin(scheme: Scheme) -> bool:
    """Tell whether all of a scheme's code is roe's."""
    inner = (value for value in scheme.settings().values() if hasattr(value, "hash_with"))
    return type(scheme).__module__.startswith("roe.") and all(map(is_builtin, inner))


def _copy(x: Array) -> Array:
    return checked_embeddings(x).astype(np.float32)  # of one type on every path


def _depth(scheme: Scheme, name: str) -> int:
    """Return the place of the class that defines a member; a subclass comes before its bases."""
    classes = type(scheme).__mro__
    return next((i for i, kind in enumerate(classes) if name in vars(kind)), len(classes) - 1)


def redefined(scheme: Scheme, name: str) -> bool:
    """Tell whether a member comes from outside roe."""
    module = type(scheme).__mro__[_depth(scheme, name)].__module__
    return module != "builtins" and not module.startswith("roe.")


def _given(scheme: Scheme, name: str, beneath: tuple[str, ...] = (), *rest: Key) -> Given | None:
    """Return a user's pairwise and all-pairs members. Of the two, the later definition counts."""
    names = name, f"{name}_all"
    depths = {n: _depth(scheme, n) for n in names if n not in beneath and redefined(scheme, n)}

    def member(name: str) -> Callable[[Array, Array], Any] | None:
        is_latest = depths.get(name) == min(depths.values())
        return (lambda a, b: getattr(scheme, name)(a, b, *rest)) if is_latest else None

    return Given(*map(member, names)) if depths else None


def _probe_step_holds(scheme: Scheme) -> bool:
    """Tell whether `probe_with` still fits the codes.

    It knows nothing of a later class's hashing or matching, unless that class sees to its probes
    itself. Otherwise probes are hashed and matched as codes are.
    """
    classes, depth = type(scheme).__mro__, _depth(scheme, "probe_with")
    changes = {"hash", "hash_with", "match", "match_all"}
    return classes[depth].__module__ != "roe.schemes.base" and all(
        changes.isdisjoint(vars(kind)) or not {"score", "match_probe"}.isdisjoint(vars(kind))
        for kind in classes[:depth]
    )
