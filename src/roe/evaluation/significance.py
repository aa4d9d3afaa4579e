"""Whether two systems differ, by a paired bootstrap over speakers.

Two systems' own intervals overlap even where one is always better, because hard speakers are hard
for both. Here each resample of speakers, and of keys, serves both systems, so that part cancels.
The spread of the resampled differences is the standard error. It is referred to Student's t with
one degree of freedom fewer than there are speakers, which holds the level better with few of them
than the resamples' own quantiles do. Where a few speakers have most of the mated trials, the
effective number of speakers is used, as in `roe.metrics.binomial`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cache

import numpy as np

from roe._checks import Array, real, whole
from roe._embeddings import blocks
from roe.errors import DataError, ParameterError
from roe.evaluation.rows import NO_SPEAKERS, Row
from roe.metrics.binomial import LEVEL, Scores
from roe.metrics.intervals import threshold_grid
from roe.metrics.rates import crossing

RESAMPLES = 500
BLOCK_TRIALS = 2**18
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
    first: Row, second: Row, *, level: float = LEVEL, resamples: int = RESAMPLES, seed: int = 0
) -> Difference:
    """Test whether two systems' EERs on the same trials differ.

    Parameters
    ----------
    first, second : Row
        Such as ``result[scheme]`` and ``result.baseline``, from one result or two. They may differ
        in `n_enroll`, if they are from one call. Spoofed trials are left out.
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
    if not (isinstance(first, Row) and isinstance(second, Row)):
        raise ParameterError("difference takes two rows, such as result[scheme], result.baseline.")
    bootstrap = Bootstrap(whole(resamples, "resamples", 20), seed)
    return bootstrap.difference(first, second, real(level, "level", 0, 1))


def are_paired(first: Row, second: Row) -> bool:
    """Tell whether two rows have the same bona fide trials, ignoring the enrolments' sizes."""
    if first.trials is second.trials:
        return True
    a, b = first.trials.bona_fide(), second.trials.bona_fide()
    return np.array_equal(a.labels, b.labels) and np.array_equal(a.ids[a.ends()], b.ids[b.ends()])


class Bootstrap:
    """Tests pairs of rows. A row that is in several tests is resampled once."""

    def __init__(self, resamples: int = RESAMPLES, seed: int = 0) -> None:
        self._resamples = resamples
        self._seed = seed
        self._eers = cache(self._resampled)

    def difference(self, first: Row, second: Row, level: float = LEVEL) -> Difference:
        """Test whether two rows' EERs differ, as the function `difference` does."""
        from scipy.stats import t

        if not are_paired(first, second):
            raise DataError(
                "A paired test needs the same trials in both rows. Give both the same Trials."
            )
        knowing = [row for row in (second, first) if row.knows_speakers]
        if not knowing:
            raise DataError(NO_SPEAKERS)
        # Inferring speakers from trials can split one person in two, so take the smaller count.
        known = min(knowing, key=lambda row: len(np.unique(row.speakers)))
        tally = Scores.of(known.mated[0], known.speakers[known.trials.labels, 0]).tally
        if len(tally.trials_of) < FEWEST_SPEAKERS:
            raise DataError(
                f"A paired test needs mated trials of {FEWEST_SPEAKERS} speakers or more."
            )
        count = max(tally.effective_speakers, 1.1)
        gaps = self._eers(first, known) - self._eers(second, known)
        gap = first.eer - second.eer
        error = float(np.nanstd(gaps)) * math.sqrt(count / (count - 1))
        p_value = float(2 * t.sf(abs(gap) / error, count - 1)) if error else float(gap == 0)
        margin = error * float(t.ppf((1 + level) / 2, count - 1))
        return Difference(gap, (gap - margin, gap + margin), p_value, level)

    def _resampled(self, row: Row, known: Row) -> Array:
        """Return a row's EER in each resample of its keys, and of the speakers of `known`."""
        row = row.bona_fide()
        speakers = _renumbered(known.speakers[~known.trials.spoofed])
        draws = draw_counts(speakers.max() + 1, self._resamples, self._seed)
        labels = row.trials.labels
        who = speakers[labels, 0], speakers[~labels]
        eers = resampled_eers(row.mated, row.non_mated, *who, draws)
        weights = draw_counts(len(eers), self._resamples, self._seed + 1)
        return np.asarray(np.mean(weights * eers, axis=0))


def _renumbered(speakers: Array) -> Array:
    """Number speakers by first appearance, so that their names do not affect the resamples."""
    _, first, which, _ = np.unique_all(speakers)
    return np.argsort(np.argsort(first))[which]


def draw_counts(items: int, resamples: int, seed: int) -> Array:
    """Return shape (items, resamples): how often each resample draws each item."""
    rng = np.random.default_rng(whole(seed, "seed", 0))
    counts = rng.multinomial(items, np.full(items, 1 / items), resamples)
    return np.ascontiguousarray(counts.T, np.float32)


def resampled_eers(mated: Array, non_mated: Array, own: Array, pairs: Array, draws: Array) -> Array:
    """Return shape (keys, resamples): each EER or NaN, from scores of shape (keys, trials).

    Speakers are numbered as the rows of `draws` are. A mated trial counts as often as its speaker
    was drawn, and a non-mated one as the product of its two speakers' counts.
    """
    at_mated = np.quantile(mated, np.linspace(0, 1, 400), axis=1, method="lower").T
    grids = list(map(np.union1d, map(threshold_grid, non_mated), at_mated))
    tmrs = _accepted(mated, own[:, None], draws, grids)
    fmrs = _accepted(non_mated, pairs, draws, grids)
    return np.array(
        [list(map(crossing, fmr, 1 - tmr)) for fmr, tmr in zip(fmrs, tmrs, strict=True)]
    )


def _accepted(scores: Array, speakers: Array, draws: Array, grids: list[Array]) -> list[Array]:
    """Return each key's shares accepted, of shape (resamples, thresholds); NaN if none were drawn.

    The trials' weights take longest, so all the keys share them.
    """
    from scipy.sparse import csc_array

    starts = np.cumsum([0, *map(len, grids)])
    totals = np.zeros((starts[-1], draws.shape[1]))
    shape = (len(draws),) * speakers.shape[1]
    for block in blocks(scores.shape[1], 1, BLOCK_TRIALS):
        who = np.ravel_multi_index(tuple(speakers[block].T), shape)
        distinct, column = np.unique(who, return_inverse=True)
        reached = [
            np.searchsorted(grid, own[block], "right")
            for grid, own in zip(grids, scores, strict=True)
        ]
        rows = (starts[:-1, None] + reached - 1).ravel()
        cells = np.ones(len(rows), np.float32), (rows, np.tile(column, len(grids)))
        counts = csc_array(cells, shape=(len(totals), len(distinct)))
        members = np.stack(np.unravel_index(distinct, shape))
        for some in blocks(len(distinct), draws.shape[1]):
            totals += counts[:, some] @ math.prod(draws[side] for side in members[:, some])
    at_or_above = (np.cumsum(own[::-1], axis=0)[::-1] for own in np.split(totals, starts[1:-1]))
    with np.errstate(invalid="ignore"):
        return [(accepted / accepted[0]).T for accepted in at_or_above]
