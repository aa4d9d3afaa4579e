"""A matcher: one score, in a pairwise and an all-pairs form."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, as_array
from roe._embeddings import blocks
from roe.errors import SchemeError
from roe.matching.pairs import BLOCK_VALUES, broadcast_rows, check_lengths, map_grid

Method = TypeVar("Method", bound=Callable[..., Any])

_FAST_FORMS: dict[object, Callable[[Any], Matcher]] = {}


class Matcher:
    """Scores by the share of equal codes. A subclass defines `pairs`, and any faster forms."""

    def pairs(self, a: Array, b: Array) -> Any:
        """Score pair by pair; leading axes broadcast."""
        check_lengths(a.shape[-1], b.shape[-1])
        return np.mean(a == b, axis=-1)

    def grid(self, a: Array, b: Array) -> Array:
        """Score all rows of a against all rows of b."""

        def block(a: Array, b: Array) -> Any:
            scores = self.pairs(np.repeat(a, len(b), axis=0), np.tile(b, (len(a), 1)))
            return scores.reshape(len(a), len(b))

        side = math.isqrt(BLOCK_VALUES // max(a.shape[1], b.shape[1]))
        return map_grid(a, b, block, max(1, side))

    def listed(self, a: Array, b: Array, left: Array, right: Array) -> Array:
        """Score a[left] against b[right]."""
        out = np.empty(len(left))
        for some in blocks(len(left), max(a.shape[1], b.shape[1]), 2 * BLOCK_VALUES):
            out[some] = self.pairs(a.take(left[some], axis=0), b.take(right[some], axis=0))
        return out

    def shortlist(self, a: Array, b: Array, n: int) -> Array:
        """Return rows of a that are sure to include the n best against each row of b."""
        return np.arange(len(a))


@dataclass(frozen=True)
class FunctionMatcher(Matcher):
    """A user's pairwise function, on which `grid` and `listed` are built."""

    function: Callable[[Array, Array], Any]

    def pairs(self, a: Array, b: Array) -> Any:
        """Score pair by pair; leading axes broadcast."""
        return checked_scores(self.function, a, b)


def fast_forms(matcher: Callable[[Any], Matcher]) -> Callable[[Method], Method]:
    """Register the matcher that gives a built-in method's scores for many pairs at once.

    The matcher is keyed by the function and not by its class, so a subclass that overrides the
    method does not inherit a matcher with different scores.
    """

    def register(method: Method) -> Method:
        _FAST_FORMS[method] = matcher
        return method

    return register


def matcher_of(method: Any) -> Matcher:
    """Return a scheme's `match` or `match_probe`, or any such function, as a matcher."""
    matcher = _FAST_FORMS.get(getattr(method, "__func__", None))
    return matcher(method.__self__) if matcher else FunctionMatcher(method)


def checked_scores(function: Callable[[Array, Array], Any], a: Array, b: Array) -> Any:
    """Call a user's pairwise function on copies, and check that it gives a score for each pair."""
    shape = broadcast_rows(a, b)[0].shape
    scores = as_array(function(a.copy(), b.copy()), "Scores")
    if scores.shape != shape:
        raise SchemeError(
            f"A matcher or linker gave scores of shape {scores.shape} for pairs of shape {shape}. "
            "It gets many pairs at once, and must reduce the last axis alone (axis=-1)."
        )
    if not np.isfinite(scores).all():
        raise SchemeError("A scheme gave a score that is not finite (NaN or infinity).")
    return scores.astype(np.float64, copy=False)[()]


def as_any_codes(value: ArrayLike) -> Array:
    """Return codes of any numeric type as an array of shape (..., m)."""
    return np.atleast_1d(as_array(value, "Codes"))
