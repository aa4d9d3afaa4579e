"""Confidence intervals by a bootstrap over speakers.

Trials that share a speaker are not independent, so speakers are resampled, not trials. A mated
trial counts as often as its speaker was drawn, and a non-mated one as the product of its two.
Rates are taken on a grid of about a thousand thresholds, densest where the FMR is small.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, real, whole
from roe.errors import DataError, ParameterError
from roe.metrics.rates import (
    P_TARGET,
    as_score_sets,
    as_scores,
    can_show,
    crossing,
    threshold_at_fmr,
)

Interval = tuple[float, float]

RESAMPLES = 200
BLOCK_TRIALS = 2**18
BLOCK_RESAMPLES = 50


@dataclass(frozen=True)
class Intervals:
    """Confidence intervals, each as (low, high).

    Attributes
    ----------
    eer, tmr, min_dcf : tuple of float
        For `eer`, `tmr_at_fmr`, and `min_dcf` with equal costs.
    """

    eer: Interval
    tmr: Interval
    min_dcf: Interval


def confidence_intervals(
    mated: ArrayLike,
    non_mated: ArrayLike,
    mated_speakers: ArrayLike,
    non_mated_speakers: ArrayLike,
    *,
    fmr: float = 1e-3,
    p_target: float = P_TARGET,
    level: float = 0.95,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> Intervals:
    """Return intervals for EER, TMR and minDCF.

    Parameters
    ----------
    mated, non_mated : array_like of shapes (n_mated,) and (n_non_mated,)
        Scores.
    mated_speakers : array_like of shape (n_mated,)
        The speaker of each mated trial.
    non_mated_speakers : array_like of shape (n_non_mated, 2)
        The two speakers of each non-mated trial.
    fmr : float
        Where the TMR is taken. Its interval is NaN with fewer than 1 / fmr non-mated scores.
    p_target : float
        minDCF's prior of a mated trial.
    level : float
        Share of the resamples that an interval covers.
    resamples, seed : int
        Number of resamples, and the seed that draws them.
    """
    mated, non_mated = as_score_sets(mated, non_mated)
    own = _speakers(mated_speakers, "mated_speakers", (len(mated),))[:, None]
    pairs = _speakers(non_mated_speakers, "non_mated_speakers", (len(non_mated), 2))
    names = np.union1d(np.unique(own), np.unique(pairs))
    draws = speaker_draws(len(names), resamples, seed)
    shown, prior = can_show(len(non_mated), fmr), real(p_target, "p_target", 0, 1)
    tmrs, fmrs = _curves(mated, non_mated, own, pairs, names, draws, fmr if shown else 0)
    usable = np.isfinite(tmrs[:, 0] + fmrs[:, 0])
    tmrs, fmrs = tmrs[usable], fmrs[usable]
    costs = (prior * (1 - tmrs) + (1 - prior) * fmrs) / min(prior, 1 - prior)
    best_tmrs = np.where(fmrs <= fmr, tmrs, 0).max(axis=1)
    return Intervals(
        eer=interval(_eers(tmrs, fmrs), level),
        tmr=interval(best_tmrs, level) if shown else (np.nan, np.nan),
        min_dcf=interval(costs.min(axis=1), level),
    )


def resampled_eers(mated: Array, non_mated: Array, own: Array, pairs: Array, draws: Array) -> Array:
    """Return each resample's EER, or NaN, with speakers numbered as the rows of `draws` are."""
    return _eers(*_curves(mated, non_mated, own[:, None], pairs, np.arange(len(draws)), draws, 0))


def _curves(
    mated: Array, non_mated: Array, own: Array, pairs: Array, names: Array, draws: Array, fmr: float
) -> tuple[Array, Array]:
    at_mated = np.quantile(mated, np.linspace(0, 1, 400), method="lower")
    grid = np.union1d(_grid(non_mated, fmr), at_mated)
    return _rates(mated, own, names, draws, grid), _rates(non_mated, pairs, names, draws, grid)


def _eers(tmrs: Array, fmrs: Array) -> Array:
    return np.array([crossing(*rates) for rates in zip(fmrs, 1 - tmrs, strict=True)])


def threshold_intervals(
    non_mated: ArrayLike,
    speakers: ArrayLike,
    *,
    fmr: float = 1e-3,
    level: float = 0.95,
    resamples: int = RESAMPLES,
    seed: int = 0,
) -> tuple[Interval, Interval]:
    """Return intervals for `threshold_at_fmr`, and for the FMR that it gives on other speakers.

    Parameters
    ----------
    non_mated : array_like of shape (n,)
        Scores.
    speakers : array_like of shape (n, 2)
        The two speakers of each trial.
    fmr, level, resamples, seed
        As in `confidence_intervals`.
    """
    scores = as_scores(non_mated, "non_mated")
    pairs = _speakers(speakers, "speakers", (len(scores), 2))
    names, grid = np.unique(pairs), _grid(scores, fmr)
    fmrs = _rates(scores, pairs, names, speaker_draws(len(names), resamples, seed), grid)
    fmrs = fmrs[np.isfinite(fmrs[:, 0])]
    thresholds = grid[np.argmax(fmrs <= fmr, axis=1)]
    at_threshold = fmrs[:, np.searchsorted(grid, threshold_at_fmr(scores, fmr))]
    return interval(thresholds, level), interval(at_threshold, level)


def _speakers(value: ArrayLike, name: str, shape: tuple[int, ...]) -> Array:
    speakers = np.asarray(value)
    if speakers.shape != shape:
        raise ParameterError(f"{name} must have shape {shape}, not {speakers.shape}.")
    return speakers


def speaker_draws(speakers: int, resamples: int, seed: int) -> Array:
    """Return shape (speakers, resamples): how often each resample draws each speaker."""
    rng = np.random.default_rng(whole(seed, "seed", 0))
    chances = np.full(speakers, 1 / speakers)
    counts = rng.multinomial(speakers, chances, whole(resamples, "resamples", 2))
    return counts.T.astype(np.float32)


def _grid(non_mated: Array, fmr: float) -> Array:
    ranks = np.geomspace(1, len(non_mated), 600).round().astype(int)
    above = np.nextafter(np.sort(non_mated)[-ranks], non_mated.dtype.type(np.inf))
    return np.union1d(above, [-np.inf, threshold_at_fmr(non_mated, fmr), np.inf])


def _rates(scores: Array, speakers: Array, names: Array, draws: Array, grid: Array) -> Array:
    """Return shape (resamples, thresholds): the share accepted, or NaN where none were drawn."""
    from scipy.sparse import csr_array

    totals, shape = np.zeros((len(grid), draws.shape[1])), (len(names),) * speakers.shape[1]
    for start in range(0, len(scores), BLOCK_TRIALS):
        block = slice(start, start + BLOCK_TRIALS)
        who = np.ravel_multi_index(tuple(np.searchsorted(names, speakers[block]).T), shape)
        distinct, column = np.unique(who, return_inverse=True)
        row = np.searchsorted(grid, scores[block], side="right") - 1
        ones = np.ones(len(row), np.float32)
        counts = csr_array((ones, (row, column)), shape=(len(grid), len(distinct)))
        members = np.stack(np.unravel_index(distinct, shape))
        for first in range(0, draws.shape[1], BLOCK_RESAMPLES):
            some = slice(first, first + BLOCK_RESAMPLES)
            totals[:, some] += counts @ draws[:, some][members].prod(axis=0)
    accepted = np.cumsum(totals[::-1], axis=0)[::-1]
    with np.errstate(invalid="ignore"):
        rates: Array = (accepted / accepted[0]).T
    return rates


def interval(values: Array, level: float = 0.95) -> Interval:
    """Return the central share of a figure's resampled values."""
    tail = (1 - real(level, "level", 0, 1)) / 2
    if not values.size:
        raise DataError("There are too few speakers to resample. Add speakers, or resamples.")
    low, high = np.quantile(values, [tail, 1 - tail])
    return float(low), float(high)
