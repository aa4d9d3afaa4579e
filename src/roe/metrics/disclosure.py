"""ZEBRA: how much a system's scores disclose about identity (Nautsch et al., 2020).

Equal scores are pooled, and isotonic regression turns them into log-likelihood ratios l. With

    Z(a) = 1/4 + (a − (eᵃ − 1)) / (2 (eᵃ − 1)²),    Z(0) = 0,    Z(∞) = 1/4,

the expected disclosure is (mean Z(l) over mated + mean Z(−l) over non-mated) / ln 2.
"""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array
from roe.metrics.rates import as_score_sets

TAGS = "ABCDEF"
TAG_LIMITS = (1, 2, 4, 5, 6)  # the worst cases at which the tags B to F start


@dataclass(frozen=True)
class Zebra:
    """The evidence about identity in a system's scores: expected, and in the worst case.

    Attributes
    ----------
    expected : float
        The expected disclosure in bits, from 0 to 1 / (2 ln 2), which is about 0.721.
    worst_case : float
        The largest log₁₀ likelihood ratio, for or against, that any score gives.
    tag : str
        The worst case as a category: "0" for no evidence at all, and then "A" to "F".
    """

    expected: float
    worst_case: float
    tag: str


def zebra(mated: ArrayLike, non_mated: ArrayLike) -> Zebra:
    """Return the evidence about identity that scores give an attacker.

    Parameters
    ----------
    mated, non_mated : array_like of shapes (n_mated,) and (n_non_mated,)
        Any scores. Higher is more alike.

    Examples
    --------
    >>> found = roe.metrics.zebra([1, 3, 5, 6, 7], [0, 0.5, 2, 4])
    >>> round(found.expected, 3), round(found.worst_case, 3), found.tag
    (0.399, 0.574, 'A')
    """
    both = as_score_sets(mated, non_mated)
    values, places = np.unique(np.concatenate(both), return_inverse=True)
    hits, misses = (
        np.bincount(part, minlength=len(values)) for part in np.split(places, [len(both[0])])
    )
    prior = np.log(hits.sum() / misses.sum())
    ratios = _log_odds(hits, misses) - prior
    if np.ptp(_posterior(hits, misses)) == 0:  # the order of the scores says nothing
        return Zebra(0.0, 0.0, "0")
    expected = np.average(_z(ratios[hits > 0]), weights=hits[hits > 0])
    expected += np.average(_z(-ratios[misses > 0]), weights=misses[misses > 0])
    # One more trial of each kind at both ends keeps the ratios finite (Laplace's rule).
    padded = _log_odds(np.r_[1, 0, hits, 1, 0], np.r_[0, 1, misses, 0, 1])[2:-2]
    worst_case = float(np.abs(padded - prior).max() / np.log(10))
    tag = TAGS[bisect_right(TAG_LIMITS, worst_case)]
    return Zebra(float(expected / np.log(2)), worst_case, tag)


def _posterior(hits: Array, misses: Array) -> Array:
    from scipy.optimize import isotonic_regression

    return np.asarray(isotonic_regression(hits / (hits + misses), weights=hits + misses).x)


def _log_odds(hits: Array, misses: Array) -> Array:
    from scipy.special import logit

    return np.asarray(logit(_posterior(hits, misses)))


def _z(a: Array) -> Array:
    growth = np.expm1(np.minimum(a, 300))
    is_small = np.abs(a) < 1e-4  # where the formula loses its digits, and Z(a) is a / 6
    exact = 1 / 4 + (np.minimum(a, 300) - growth) / (2 * np.where(is_small, 1, growth) ** 2)
    return np.where(is_small, a / 6, exact)
