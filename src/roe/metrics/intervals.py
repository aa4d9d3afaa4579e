"""Confidence intervals of the metrics, from the limits of the FMR and the FNMR.

`roe.metrics.binomial` gives those limits at any threshold. Here they are taken on a grid of
thresholds that is densest where the FMR is small.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, as_text, check_in_order, real
from roe.errors import ParameterError
from roe.metrics.binomial import LEVEL, NO_INTERVAL, Interval, Limits, Scores
from roe.metrics.rates import (
    P_TARGET,
    Curve,
    as_score_sets,
    as_scores,
    can_show,
    crossing,
    error_rates,
    has_few_values,
    min_dcf_threshold,
    rates_around_tie,
    threshold_at_fmr,
)

GRID_POINTS = 300
# Both are set by the simulation in examples/benchmarks/coverage.py.
UNSEEN_AT_EER = 0.5  # at the EER's low threshold, even a hard speaker passes some of the time
TAIL_STEPS = 2


@dataclass(frozen=True)
class Intervals:
    """Confidence intervals, each as (low, high), or as two NaNs where there is none.

    Attributes
    ----------
    eer, tmr, min_dcf : tuple of float
        For `eer`, `tmr_at_fmr`, and `min_dcf` with equal costs.
    """

    eer: Interval = NO_INTERVAL
    tmr: Interval = NO_INTERVAL
    min_dcf: Interval = NO_INTERVAL


def confidence_intervals(
    mated: ArrayLike,
    non_mated: ArrayLike,
    mated_speakers: ArrayLike,
    non_mated_speakers: ArrayLike,
    *,
    fmr: float = 1e-3,
    p_target: float = P_TARGET,
    level: float = LEVEL,
) -> Intervals:
    """Return intervals for the EER, TMR and minDCF of speakers like these.

    Parameters
    ----------
    mated, non_mated : array_like of shapes (n_mated,) and (n_non_mated,)
        Scores.
    mated_speakers : array_like of shape (n_mated,)
        The speaker of each mated trial.
    non_mated_speakers : array_like of shape (n_non_mated, 2)
        The two speakers of each non-mated trial.
    fmr : float
        The FMR at which the TMR is taken. With fewer than 1 / fmr non-mated scores, the TMR's
        interval is NaN.
    p_target : float
        minDCF's prior of a mated trial.
    level : float
        The confidence level.
    """
    check_in_order(mated_speakers, "mated_speakers", rows=mated)
    check_in_order(non_mated_speakers, "non_mated_speakers", rows=non_mated)
    mated, non_mated = as_score_sets(mated, non_mated)
    owners = _with_speakers(mated, mated_speakers, "mated_speakers", ())
    impostors = _with_speakers(non_mated, non_mated_speakers, "non_mated_speakers", (2,))
    prior = real(p_target, "p_target", 0, 1)
    level = real(level, "level", 0, 1)
    return intervals_along(error_rates(mated, non_mated), owners, impostors, fmr, prior, level)


def intervals_along(
    curve: Curve, owners: Scores, impostors: Scores, fmr: float, prior: float, level: float = LEVEL
) -> Intervals:
    """Return `confidence_intervals`, given the error curve of the same scores."""
    mated, non_mated = owners.scores, impostors.scores
    has_tmr = can_show(len(non_mated), fmr)
    at_fmr = threshold_at_fmr(non_mated, fmr if has_tmr else 0)
    grid = np.union1d(threshold_grid(non_mated), [at_fmr, min_dcf_threshold(*curve, prior)])
    fmrs = impostors.fmr(grid, level)
    fnmrs = owners.fnmr(grid, level)
    place = int(np.searchsorted(grid, at_fmr))
    tmr = _tmr_interval(mated, fnmrs, place, _threshold_interval(grid, fmrs, place, fmr))
    return Intervals(
        eer=eer_interval(curve, owners, impostors, level),
        tmr=tmr if has_tmr else NO_INTERVAL,
        min_dcf=_min_dcf_interval(fmrs, fnmrs, prior),
    )


def threshold_intervals(
    non_mated: ArrayLike, speakers: ArrayLike, *, fmr: float = 1e-3, level: float = LEVEL
) -> tuple[Interval, Interval]:
    """Return intervals for `threshold_at_fmr`, and for the FMR that it gives on other speakers.

    Parameters
    ----------
    non_mated : array_like of shape (n,)
        Scores.
    speakers : array_like of shape (n, 2)
        The two speakers of each trial.
    fmr, level
        As in `confidence_intervals`.
    """
    check_in_order(speakers, "speakers", rows=non_mated)
    scores = as_scores(non_mated, "non_mated")
    impostors = _with_speakers(scores, speakers, "speakers", (2,))
    return intervals_at(impostors, threshold_at_fmr(scores, fmr), fmr, real(level, "level", 0, 1))


def intervals_at(
    impostors: Scores, threshold: float, fmr: float, level: float = LEVEL
) -> tuple[Interval, Interval]:
    """Return the intervals of a threshold that was chosen for `fmr`, and of its true FMR."""
    grid = np.union1d(threshold_grid(impostors.scores), [threshold])
    fmrs = impostors.fmr(grid, level)
    place = int(np.searchsorted(grid, threshold))
    return _threshold_interval(grid, fmrs, place, fmr), fmrs.interval(place)


def eer_interval(curve: Curve, owners: Scores, impostors: Scores, level: float = LEVEL) -> Interval:
    """Average the two rates' limits, between the same two thresholds as the EER itself."""
    both = owners.scores, impostors.scores
    thresholds, fmr, fnmr = curve
    after = int(np.argmax(fnmr >= fmr))
    around = thresholds[after - 1 : after + 1]
    if has_few_values(*both) or rates_around_tie(*both, curve):
        grid = np.union1d(threshold_grid(impostors.scores), around)
        return _crossings(impostors.fmr(grid, level), owners.fnmr(grid, level))
    fmrs = impostors.fmr(around, level, unseen=0)
    fnmrs = owners.fnmr(around, level, UNSEEN_AT_EER)
    gaps = np.abs(fmrs.rate - fnmrs.rate)
    weights = gaps[::-1] / gaps.sum() / 2
    return float(weights @ (fmrs.low + fnmrs.low)), float(weights @ (fmrs.high + fnmrs.high))


def _crossings(fmrs: Limits, fnmrs: Limits) -> Interval:
    """Return the EER of the lower limits, and the EER of the upper limits.

    Where scores tie, the EER can follow one rate alone, so an average of limits is too narrow.
    """
    low, high = (
        crossing(np.r_[1, fmr, 0], np.r_[0, fnmr, 1])
        for fmr, fnmr in ((fmrs.low, fnmrs.low), (fmrs.high, fnmrs.high))
    )
    return low, high


def threshold_grid(non_mated: Array) -> Array:
    """Return thresholds just above some of the scores, from accepting all to accepting none."""
    ranks = np.geomspace(1, max(1, len(non_mated)), GRID_POINTS).round().astype(int)
    highest = np.sort(non_mated)[::-1][ranks[ranks <= len(non_mated)] - 1]
    return np.union1d(np.nextafter(highest, non_mated.dtype.type(np.inf)), [-np.inf, np.inf])


def _with_speakers(scores: Array, speakers: ArrayLike, name: str, sides: tuple[int, ...]) -> Scores:
    labels = np.asarray(speakers)
    shape = (len(scores), *sides)
    if labels.shape != shape:
        raise ParameterError(f"{name} must have shape {shape}, not {labels.shape}.")
    if _may_have_missing(labels):  # each NaN would count as a speaker, and narrow the intervals
        labels = as_text(speakers, name)  # raises for a missing value
    return Scores.of(scores, labels)


def _may_have_missing(labels: Array) -> bool:
    """Tell whether labels need `as_text`'s check, which visits them one by one."""
    if labels.dtype.kind == "f":
        return bool(np.isnan(labels).any())
    if labels.dtype.kind == "U":  # NumPy turns a NaN in a list of strings into "nan"
        return bool((labels == "nan").any())
    return labels.dtype.kind == "O"


def _threshold_interval(grid: Array, fmrs: Limits, place: int, fmr: float) -> Interval:
    """Return the range of thresholds whose true FMR could be the one asked for."""
    last = len(grid) - 2  # just above the highest score
    last_surely_above = np.argmax(fmrs.low <= fmr) - 1
    first_surely_within = np.flatnonzero(fmrs.high > fmr).max(initial=0) + 1
    low = grid[np.clip(last_surely_above, 1, place)]
    high = grid[np.clip(first_surely_within, place, max(place, last))]
    # A small sample may hold no two speakers who sound alike, so its tail is too short. The upper
    # end is therefore at least TAIL_STEPS times as far above the threshold as `below` is under it.
    # `below` is the threshold at which the observed FMR reaches the upper limit at `place`.
    below = grid[np.clip(np.sum(fmrs.rate >= fmrs.high[place]) - 1, 1, place)]
    return float(low), float(max(high, grid[place] + TAIL_STEPS * (grid[place] - below)))


def _tmr_interval(mated: Array, fnmrs: Limits, place: int, thresholds: Interval) -> Interval:
    """Combine the FNMR's margin and the threshold's margin in quadrature, as independent errors."""
    rate = fnmrs.rate[place]
    at_lowest, at_highest = (np.mean(mated < np.float64(limit)) for limit in thresholds)
    better = np.hypot(rate - fnmrs.low[place], rate - at_lowest)
    worse = np.hypot(fnmrs.high[place] - rate, at_highest - rate)
    return float(max(0, 1 - rate - worse)), float(min(1, 1 - rate + better))


def _min_dcf_interval(fmrs: Limits, fnmrs: Limits, prior: float) -> Interval:
    """Return the least cost at the lower limits of both rates, and at their upper limits."""
    low, high = (
        np.min(prior * misses + (1 - prior) * false_matches) / min(prior, 1 - prior)
        for misses, false_matches in ((fnmrs.low, fmrs.low), (fnmrs.high, fmrs.high))
    )
    return float(low), float(min(1, high))
