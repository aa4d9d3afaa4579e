"""How far two distributions of linkage scores can be told apart.

With p and q the mated and non-mated shares of a bin (Gomez-Barrero et al., 2018):

    D(s) = max(0, (ω p − q) / (ω p + q))        D_sys = Σ p · D(s)

roe uses few bins of equal mass, and sums them. The authors' code uses up to 100 bins of equal
width, which read higher by chance, and integrates by trapezoids, which halves the end bins.
Published figures come from that code, so both are given. With few scores, the last bin holds most
of the mated scores, and disjoint distributions read 0.5. The authors' figure is then left out.

Maximal leakage is log₂ Σ max(p, q), from 0 to 1 bit.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, real, whole
from roe.metrics.rates import as_score_sets

SHUFFLES = 200
FEWEST_FOR_AUTHORS = 500  # mated scores
MOST_LOST = 0.02  # of D_sys, that halving the end bins may lose
DEVIATIONS = 4  # above the floor before a result counts; an audit tries several functions


@dataclass(frozen=True, eq=False)
class Unlinkability:
    """How well one linkage function tells mated pairs from others, beside its chance level.

    Attributes
    ----------
    d_sys : float
        From 0 (unlinkable) to 1 (fully linkable).
    noise_floor, noise_limit : float
        Mean D_sys with the labels shuffled, and that plus four standard deviations.
    authors_d_sys, authors_floor : float
        D_sys as the code of Gomez-Barrero et al. computes it, and its mean with shuffled labels.
        Both are NaN with under 500 mated scores, or where that code's trapezoids lose over 0.02.
    max_leakage, leakage_floor : float
        Maximal leakage in bits, and its mean with the labels shuffled.
    edges : ndarray of shape (n_bins + 1,)
        Of the bins.
    d, p, q : ndarray of shape (n_bins,)
        D(s), and the mated and non-mated shares.
    mated, non_mated : ndarray
        The scores.
    """

    d_sys: float
    noise_floor: float
    noise_limit: float
    authors_d_sys: float
    authors_floor: float
    max_leakage: float
    leakage_floor: float
    edges: Array = field(repr=False)
    d: Array = field(repr=False)
    p: Array = field(repr=False)
    q: Array = field(repr=False)
    mated: Array = field(repr=False)
    non_mated: Array = field(repr=False)

    @property
    def linkable(self) -> bool:
        """Whether D_sys is more than chance explains."""
        return self.d_sys > self.noise_limit

    @property
    def overlap(self) -> float:
        """The share that the two distributions have in common, Σ min(p, q)."""
        return float(np.minimum(self.p, self.q).sum())


def unlinkability(
    mated: ArrayLike,
    non_mated: ArrayLike,
    *,
    omega: float = 1.0,
    seed: int = 0,
) -> Unlinkability:
    """Measure D(s), D_sys and maximal leakage, beside what chance alone gives.

    The bins are of equal mass, and never split a tie. Their number is twice the cube root of the
    smaller count of scores. Scores that take few values get a bin for each.

    Parameters
    ----------
    mated, non_mated : array_like of shapes (n_mated,) and (n_non_mated,)
        Linkage scores between templates of one person, and of two.
    omega : float
        Prior odds that a pair is mated.
    seed : int
        Fixes the shuffles.

    Returns
    -------
    Unlinkability

    Examples
    --------
    >>> roe.privacy.unlinkability([3, 4, 5], [0, 1, 2]).d_sys
    1.0
    """
    both = as_score_sets(mated, non_mated)
    omega = real(omega, "omega", 0)
    edges = _edges(*both)
    first, second = (np.histogram(scores, edges)[0] for scores in both)
    d, d_sys, leakage = _measures(first, second, omega)
    rng = np.random.default_rng(whole(seed, "seed", 0))
    shuffled = rng.multivariate_hypergeometric(first + second, len(both[0]), SHUFFLES)
    _, floors, leakages = _measures(shuffled, first + second - shuffled, omega)
    authors, authors_floor = _as_the_authors_do(*both, omega, rng)
    return Unlinkability(
        d_sys=float(d_sys),
        noise_floor=float(floors.mean()),
        noise_limit=float(floors.mean() + DEVIATIONS * floors.std()),
        authors_d_sys=authors,
        authors_floor=authors_floor,
        max_leakage=float(leakage),
        leakage_floor=float(leakages.mean()),
        edges=edges,
        d=d,
        p=first / first.sum(),
        q=second / second.sum(),
        mated=both[0],
        non_mated=both[1],
    )


def _as_the_authors_do(
    mated: Array, non_mated: Array, omega: float, rng: np.random.Generator
) -> tuple[float, float]:
    """Return D_sys over bins of equal width, by trapezoids, and its mean with shuffled labels."""
    if len(mated) < FEWEST_FOR_AUTHORS:
        return math.nan, math.nan
    count = min(len(mated) // 10, 100)
    scores = np.concatenate([mated, non_mated]).astype(np.float64)
    edges = np.linspace(scores.min(), scores.max(), count + 1)
    first, total = (np.histogram(values, edges)[0] for values in (mated, scores))
    hits = np.vstack([first, rng.multivariate_hypergeometric(total, len(mated), SHUFFLES)])
    d, sums, _ = _measures(hits, total - hits, omega)
    d_sys = np.trapezoid(d * hits / len(mated), axis=1)
    if sums[0] - d_sys[0] > MOST_LOST:
        return math.nan, math.nan
    return float(d_sys[0]), float(d_sys[1:].mean())


def _measures(mated: Array, non_mated: Array, omega: float) -> tuple[Array, Array, Array]:
    p, q = (counts / counts.sum(axis=-1, keepdims=True) for counts in (mated, non_mated))
    d = np.maximum(omega * p - q, 0) / np.where(p > 0, omega * p + q, 1)
    d_sys = (mated * d).sum(axis=-1) / mated.sum(axis=-1)
    return d, d_sys, np.log2(np.maximum(p, q).sum(axis=-1).clip(1, 2))


def _edges(mated: Array, non_mated: Array) -> Array:
    """Return edges that lie between scores, so that no rounding decides a bin."""
    values, which = np.unique(np.concatenate([mated, non_mated]), return_inverse=True)
    values = values.astype(np.float64)
    fewer = min(len(mated), len(non_mated))
    if len(values) <= min(100, fewer // 10):
        starts = np.arange(len(values))
    else:
        count = min(100, round(2 * fewer ** (1 / 3)))
        weights = np.repeat([0.5 / len(mated), 0.5 / len(non_mated)], [len(mated), len(non_mated)])
        mass = np.bincount(which, weights)
        level = ((np.cumsum(mass) - mass / 2) * count).astype(int)
        # Add an edge at each end of the overlap, so that disjoint scores give 1.
        kinds = np.split(which, [len(mated)])
        alone = [max(kind.min() for kind in kinds), min(kind.max() for kind in kinds) + 1]
        starts = np.union1d(np.flatnonzero(np.diff(level)) + 1, alone)
    starts = starts[(starts > 0) & (starts < len(values))]
    below = values[starts - 1]
    above = values[starts]
    inner = np.maximum((below + above) / 2, np.nextafter(below, np.inf))
    margin = np.ptp(values) / len(values) / 2 or 0.5
    return np.concatenate([[values[0] - margin], inner, [values[-1] + margin]])
