"""Whether two systems differ, by a paired bootstrap over speakers.

Two systems' own intervals overlap even where one is always better, because hard speakers are hard
for both. Here each resample of speakers, and of keys, serves both systems, so that part cancels.
The spread of the resampled differences is the standard error. It is referred to Student's t with
one degree of freedom fewer than there are speakers, which holds the level better with few of them
than the resamples' own quantiles do. Where a few speakers have most of the mated trials, that
number is the smaller, effective one of `roe.metrics.binomial`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from roe._checks import Array, real, whole
from roe._embeddings import blocks
from roe.errors import DataError, ParameterError
from roe.evaluation.rows import NO_SPEAKERS, Row
from roe.metrics.binomial import Scores
from roe.metrics.intervals import threshold_grid
from roe.metrics.rates import crossing

BLOCK_TRIALS = 2**18
BLOCK_RESAMPLES = 50
FEWEST_SPEAKERS = 5


@dataclass(frozen=True, repr=False)
class Difference:
    """The gap between two systems' EERs, with its interval and p-value.

    Attributes
    ----------
    eer : float
        The first system's EER minus the second's, as a fraction: negative if the first is better.
    interval : tuple of float
        Its confidence interval, at `level`.
    p_value : float
        Two-sided, for the hypothesis that the EERs are equal on such speakers.
    level : float
        As asked for.
    """

    eer: float
    interval: tuple[float, float]
    p_value: float
    level: float

    def __repr__(self) -> str:
        gap, low, high = (100 * value for value in (self.eer, *self.interval))
        return (
            f"EER difference {gap:+.2f} points ({100 * self.level:g} % interval {low:+.2f} to "
            f"{high:+.2f}), p = {self.p_value:.2g}"
        )


def difference(
    first: Row, second: Row, *, level: float = 0.95, resamples: int = 500, seed: int = 0
) -> Difference:
    """Test whether two systems' EERs on the same trials differ.

    Parameters
    ----------
    first, second : Row
        Such as ``result[scheme]`` and ``result.baseline``, from one result or two.
    level : float
        Of the interval.
    resamples, seed : int
        Number of resamples, and the seed that draws them.

    Returns
    -------
    Difference

    Examples
    --------
    >>> result = roe.evaluate(roe.datasets.builtin(), roe.RoE(), n_keys=2)
    >>> roe.evaluation.difference(result[roe.RoE()], result.baseline).p_value < 0.001
    True
    """
    from scipy.stats import t

    if not (isinstance(first, Row) and isinstance(second, Row)):
        raise ParameterError("difference takes two rows, such as result[scheme], result.baseline.")
    level = real(level, "level", 0, 1)
    resamples = whole(resamples, "resamples", 20)
    a = first.trials
    b = second.trials
    sides = ("labels", "probe", "enroll")
    if a is not b and not all(np.array_equal(getattr(a, n), getattr(b, n)) for n in sides):
        raise DataError(
            "A paired test needs the same trials in both rows. Give both the same Trials."
        )
    if not (known := [row.speakers for row in (first, second) if row.knows_speakers]):
        raise DataError(NO_SPEAKERS)
    speakers = min(map(_renumbered, known), key=np.max)
    tally = Scores.of(first.mated[0], speakers[a.labels, 0]).tally
    if len(tally.trials_of) < FEWEST_SPEAKERS:
        raise DataError(f"A paired test needs mated trials of {FEWEST_SPEAKERS} speakers or more.")
    count = max(tally.effective_speakers, 1.1)
    draws = draw_counts(speakers.max() + 1, resamples, seed)
    gaps = _eers(first, speakers, draws, seed) - _eers(second, speakers, draws, seed)
    gap = first.eer - second.eer
    error = float(np.nanstd(gaps)) * math.sqrt(count / (count - 1))
    p_value = float(2 * t.sf(abs(gap) / error, count - 1)) if error else float(gap == 0)
    margin = error * float(t.ppf((1 + level) / 2, count - 1))
    return Difference(gap, (gap - margin, gap + margin), p_value, level)


def _renumbered(speakers: Array) -> Array:
    """Number speakers by first appearance, so that their names do not affect the resamples."""
    _, first, which, _ = np.unique_all(speakers)
    return np.argsort(np.argsort(first))[which]


def _eers(row: Row, speakers: Array, draws: Array, seed: int) -> Array:
    labels = row.trials.labels
    who = speakers[labels, 0], speakers[~labels]
    eers = [resampled_eers(one[labels], one[~labels], *who, draws) for one in row.scores]
    return np.asarray(np.mean(draw_counts(len(eers), draws.shape[1], seed + 1) * eers, axis=0))


def draw_counts(items: int, resamples: int, seed: int) -> Array:
    """Return shape (items, resamples): how often each resample draws each item."""
    rng = np.random.default_rng(whole(seed, "seed", 0))
    counts = rng.multinomial(items, np.full(items, 1 / items), resamples)
    return counts.T.astype(np.float32)


def resampled_eers(mated: Array, non_mated: Array, own: Array, pairs: Array, draws: Array) -> Array:
    """Return each resample's EER, or NaN, with speakers numbered as the rows of `draws` are.

    A mated trial counts as often as its speaker was drawn, and a non-mated one as the product of
    its two speakers' counts.
    """
    at_mated = np.quantile(mated, np.linspace(0, 1, 400), method="lower")
    grid = np.union1d(threshold_grid(non_mated), at_mated)
    tmrs = _accepted(mated, own[:, None], draws, grid)
    fmrs = _accepted(non_mated, pairs, draws, grid)
    return np.array([crossing(*rates) for rates in zip(fmrs, 1 - tmrs, strict=True)])


def _accepted(scores: Array, speakers: Array, draws: Array, grid: Array) -> Array:
    """Return shape (resamples, thresholds): the share accepted, or NaN where none were drawn."""
    from scipy.sparse import csr_array

    totals = np.zeros((len(grid), draws.shape[1]))
    shape = (len(draws),) * speakers.shape[1]
    for block in blocks(len(scores), 1, BLOCK_TRIALS):
        who = np.ravel_multi_index(tuple(speakers[block].T), shape)
        distinct, column = np.unique(who, return_inverse=True)
        row = np.searchsorted(grid, scores[block], side="right") - 1
        ones = np.ones(len(row), np.float32)
        counts = csr_array((ones, (row, column)), shape=(len(grid), len(distinct)))
        members = np.stack(np.unravel_index(distinct, shape))
        for some in blocks(draws.shape[1], 1, BLOCK_RESAMPLES):
            totals[:, some] += counts @ draws[:, some][members].prod(axis=0)
    accepted = np.cumsum(totals[::-1], axis=0)[::-1]
    with np.errstate(invalid="ignore"):
        rates: Array = (accepted / accepted[0]).T
    return rates
