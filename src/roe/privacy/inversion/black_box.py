"""Inverting a scheme of which only `hash` and `match` are known, by an evolution strategy."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from roe._checks import Array
from roe._embeddings import unit
from roe.keys import Key
from roe.privacy.prior import Prior
from roe.schemes import Scheme

GENERATIONS = 60
PAIRS = 128  # of mirrored guesses in each generation
FIRST, LAST = (1.0, 0.9), (0.15, 0.05)  # spread of the guesses, and length of the step


def invert_black_box(
    scheme: Scheme,
    codes: Array,
    keys: Sequence[Key],
    priors: Sequence[Prior],
    rng: np.random.Generator,
) -> Array:
    """Return one estimate from templates of shape (len(keys), m), trying each prior.

    A narrow matcher gives a search nothing to climb, so the plain distance between codes is tried
    as well. The templates take turns, so more of them cost no more.
    """

    def hashed(guesses: Array, turn: int) -> tuple[Array, Array]:
        i = turn % len(keys)
        return codes[i], scheme.hash(priors[0].presentable(guesses), keys[i])

    def by_matcher(guesses: Array, turn: int) -> Array:
        return scheme.match_all(*hashed(guesses, turn)).ravel()

    def by_distance(guesses: Array, turn: int) -> Array:
        target, found = hashed(guesses, turn)
        return np.ravel(-np.square(found.astype(np.float32) - target).sum(axis=1))

    objectives = [by_matcher] if len(np.unique(codes)) <= 2 else [by_matcher, by_distance]
    fits = np.stack([_climb(objective, prior, rng) for prior in priors for objective in objectives])
    best: Array = fits[np.argmax(by_matcher(fits, 0))]
    return best


def _climb(scores: Callable[[Array, int], Array], prior: Prior, rng: np.random.Generator) -> Array:
    factor, floor = np.linalg.cholesky(prior.covariance), 0 if prior.non_negative else -np.inf
    draws = prior.mean + rng.standard_normal((4 * PAIRS, len(factor))) @ factor.T
    x = unit(draws[np.argmax(scores(np.maximum(draws, floor), 0))])
    for turn, (spread, step) in enumerate(np.geomspace(FIRST, LAST, GENERATIONS)):
        moves = rng.standard_normal((PAIRS, len(factor))) @ factor.T
        guesses = np.concatenate([x + spread * moves, x - spread * moves])
        ahead, behind = np.split(scores(np.maximum(guesses, floor), turn), 2)
        x = unit(x + step * unit((ahead - behind) @ moves))
    return np.maximum(x, floor)
