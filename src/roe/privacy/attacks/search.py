"""Refining the regression's estimates by an evolution strategy, through `score` alone.

Each generation tries mirrored pairs of guesses around an estimate, and steps toward those that did
better. The guesses spread as the regression's errors do, and less so as the search goes on.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from roe._checks import Array
from roe._embeddings import unit
from roe.privacy.attacks.regression import linear_regression, ridge_for, score_regression
from roe.privacy.leak import Leak
from roe.privacy.prior import Prior, shrunk
from roe.schemes.keyed import Keyed

GENERATIONS = 60
PAIRS = 96
# The spread of the guesses and the length of the step, as multiples of the estimate's error.
FIRST = (1.0, 0.7)
LAST = (0.25, 0.08)

Objective = Callable[[Keyed, Array, Array], Array]


def search_by_score(leak: Leak) -> Array:
    """Climb the scheme's own score."""

    def score(keyed: Keyed, codes: Array, guesses: Array) -> Array:
        return np.ravel(keyed.score_all(codes[None], guesses))

    return leak.once(("search", leak.all_codes.tobytes()), lambda: _search(leak, score))


def both_regressions(leak: Leak) -> Array:
    """Average the regression on codes, which uses the prior, and the regression on scores."""
    return np.asarray(unit(linear_regression(leak)) + unit(score_regression(leak)))


def blend(leak: Leak, share: float) -> Array:
    """Mix the regression with a share of the search, which fits the codes but not the prior."""
    regressed = unit(linear_regression(leak))
    return np.asarray((1 - share) * regressed + share * unit(search_by_score(leak)))


def search_by_distance(leak: Leak) -> Array | None:
    """Climb the plain distance between codes: a narrow matcher gives a search nothing to climb."""

    def nearness(keyed: Keyed, codes: Array, guesses: Array) -> Array:
        return np.ravel(-np.square(keyed.hash(guesses).astype(np.float32) - codes).sum(axis=1))

    return _search(leak, nearness) if len(np.unique(leak.all_codes[0])) > 2 else None


def _search(leak: Leak, objective: Objective) -> Array:
    starts = unit(linear_regression(leak))
    errors = shrunk(ridge_for(leak).errors)
    fits = np.stack([_climb(leak, objective, starts, errors, prior) for prior in leak.priors], 1)
    pairs = zip(leak.all_codes[0], leak.priors[0].as_probes(fits), strict=True)
    best = [np.argmax(objective(leak.keyed[0], codes, own)) for codes, own in pairs]
    return np.asarray(fits[np.arange(len(fits)), best])


def _climb(leak: Leak, objective: Objective, x: Array, errors: Array, prior: Prior) -> Array:
    factor = np.linalg.cholesky(errors)
    floor = 0 if prior.non_negative else -np.inf
    size = np.sqrt(np.trace(errors))
    pairs = max(8, round(PAIRS * leak.effort**0.5))
    schedule = np.geomspace(FIRST, LAST, max(6, round(GENERATIONS * leak.effort**0.5)))
    x = x.astype(np.float32)
    late = np.zeros(x.shape)
    for turn, (spread, step) in enumerate(schedule):
        moves = np.float32(leak.rng.standard_normal((pairs, len(factor))) @ factor.T)
        offsets = np.float32(spread) * np.vstack([moves, -moves])
        for estimate, codes in zip(x, leak.all_codes[0], strict=True):
            guesses = prior.as_probes(np.maximum(estimate + offsets, floor))
            ahead, behind = np.split(objective(leak.keyed[0], codes, guesses), 2)
            estimate[:] = unit(estimate + size * step * unit((ahead - behind) @ moves))
        late += x * (turn >= 0.8 * len(schedule))  # their mean has less of the search's noise
    return np.maximum(late, floor)
