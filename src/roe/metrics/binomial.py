"""Confidence limits of a rate whose trials share speakers (Korn and Graubard, 1998).

Such trials are not independent, so the effective sample size is below their number. A jackknife
that leaves out one speaker at a time, on both sides of a trial, estimates the variance v of the
rate p. The limits are Clopper and Pearson's for

    n = min(p (1 − p) / v, trials) · (z / t)²

trials, where z is the normal quantile, and t is Student's on one degree of freedom fewer than there
are speakers. If speaker i takes part in tᵢ trials, the effective number of speakers is
K = (Σ tᵢ)² / Σ tᵢ². Where a few speakers have most of the trials, at most 1.5 K count for t.

A few hard speakers make most of an FNMR, a few pairs who sound alike most of an FMR, and a sample
may hold none of them. So an upper limit is at least p plus the share of one speaker, 1 / K, or of
one pair, 2 / (K (K − 1)).
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from roe._checks import Array
from roe._embeddings import blocks

Interval: TypeAlias = tuple[float, float]

LEVEL = 0.95
NO_INTERVAL = (np.nan, np.nan)


class Limits(NamedTuple):
    """A rate with its confidence limits, at each of some thresholds."""

    rate: Array
    low: Array
    high: Array

    def interval(self, place: int = 0) -> Interval:
        """Return the limits at one of the thresholds."""
        return float(self.low[place]), float(self.high[place])


@dataclass(frozen=True)
class Tally:
    """How trials are shared among speakers.

    Attributes
    ----------
    trials_of : ndarray of shape (n_speakers,)
        In how many trials each speaker takes part.
    count : int
        The number of trials.
    distinct : int
        The number of distinct trials. A trial that is repeated under another key counts once.
    """

    trials_of: Array
    count: int
    distinct: int

    @property
    def effective_speakers(self) -> float:
        """The number of speakers, counting fewer if some of them have most of the trials."""
        return float(1 / np.sum((self.trials_of / self.trials_of.sum()) ** 2))

    def limits(self, accepted: Array, by_speaker: Iterable[Array], level: float = LEVEL) -> Limits:
        """Return the limits of the share of accepted trials, at each of some thresholds.

        `accepted` counts those trials. `by_speaker` counts them for each speaker, in consecutive
        blocks of shape (some thresholds, n_speakers).
        """
        from scipy.special import betaincinv, ndtri, stdtrit

        rate = accepted / self.count
        if self.trials_of.max() == self.count:  # no trial is left without that speaker
            return Limits(rate, np.zeros_like(rate), np.ones_like(rate))
        variance = self._jackknife(accepted, by_speaker)
        effective = np.full(len(rate), float(self.distinct))
        np.divide(rate * (1 - rate), variance, out=effective, where=variance > 0)
        tail = (1 - level) / 2
        freedom = min(int(np.count_nonzero(self.trials_of)), 1.5 * self.effective_speakers) - 1
        n = np.minimum(effective, self.distinct) * (ndtri(tail) / stdtrit(freedom, tail)) ** 2
        low = np.where(rate > 0, betaincinv(n * rate, n * (1 - rate) + 1, tail), 0)
        high = np.where(rate < 1, betaincinv(n * rate + 1, n * (1 - rate), 1 - tail), 1)
        return Limits(rate, np.minimum(low, rate), np.maximum(high, rate))

    def as_fmr(self, accepted: Limits, unseen: float = 1) -> Limits:
        """Return FMR limits, allowing for `unseen` unsampled pairs of speakers who always match."""
        speakers = self.effective_speakers
        margin = unseen / max(1, speakers * (speakers - 1) / 2)
        return accepted._replace(high=np.maximum(accepted.high, accepted.rate + margin).clip(max=1))

    def as_fnmr(self, accepted: Limits, unseen: float = 1) -> Limits:
        """Return FNMR limits, allowing for `unseen` unsampled speakers who always fail."""
        rate = 1 - accepted.rate
        margin = unseen / self.effective_speakers
        high = np.maximum(1 - accepted.low, rate + margin).clip(max=1)
        # Likewise, where most attempts fail, a few easy speakers account for the successes.
        low = np.minimum(1 - accepted.high, np.where(rate > 0.5, rate - margin, 1)).clip(0)
        return Limits(rate, low, high)

    def _jackknife(self, accepted: Array, by_speaker: Iterable[Array]) -> Array:
        takes_part = self.trials_of > 0
        remaining = self.count - self.trials_of[takes_part]
        variance: list[float] = []
        for block in by_speaker:
            totals = accepted[len(variance) :][: len(block), None]
            rates_without = (totals - block[:, takes_part]) / remaining
            variance.extend((len(remaining) - 1) * rates_without.var(axis=1))
        return np.array(variance)


@dataclass(frozen=True)
class Scores:
    """Mated or non-mated scores, with the speakers behind them.

    Attributes
    ----------
    scores : ndarray of shape (n,)
        The scores of all trials. Those below the lowest threshold to be used may be left out.
    speakers : ndarray of shape (n, 1) or (n, 2)
        The speaker of each mated score, or both speakers of a non-mated score, numbered from 0.
    tally : Tally
        The counts over all trials, including any whose scores are left out.
    """

    scores: Array
    speakers: Array
    tally: Tally

    @classmethod
    def of(cls, scores: Array, speakers: Array, distinct: int | None = None) -> Scores:
        """Return all the scores of some trials, given any names for their speakers."""
        numbers = np.unique_inverse(speakers)[1].astype(np.int32).reshape(len(scores), -1)
        trials_of = np.bincount(_participants(numbers)[1])
        return cls(scores, numbers, Tally(trials_of, len(scores), distinct or len(scores)))

    def fmr(self, thresholds: Array, level: float = LEVEL, unseen: float = 1) -> Limits:
        """Return the share of scores that reach each of some rising thresholds."""
        return self.tally.as_fmr(self._accepted(thresholds, level), unseen)

    def fnmr(self, thresholds: Array, level: float = LEVEL, unseen: float = 1) -> Limits:
        """Return the share of scores that are below each of some rising thresholds."""
        return self.tally.as_fnmr(self._accepted(thresholds, level), unseen)

    def _accepted(self, thresholds: Array, level: float) -> Limits:
        reached = np.searchsorted(thresholds, self.scores, side="right")  # thresholds per score
        rejected = np.bincount(reached, minlength=len(thresholds) + 1).cumsum()[:-1]
        by_speaker = self._accepted_by_speaker(reached, len(thresholds))
        return self.tally.limits(len(reached) - rejected, by_speaker, level)

    def _accepted_by_speaker(self, reached: Array, count: int) -> Iterator[Array]:
        """Yield each speaker's number of accepted trials, for a block of thresholds at a time."""
        rows, who = _participants(self.speakers)
        width = len(self.tally.trials_of)
        levels = reached.astype(np.min_scalar_type(count))[rows]
        order = np.argsort(levels, kind="stable")
        levels = levels[order]
        who = who[order]
        accepted = np.bincount(who, minlength=width)
        for some in blocks(count, width):
            stop = min(some.stop, count)
            lost = slice(*np.searchsorted(levels, [some.start, stop]))
            cells = (levels[lost].astype(np.intp) - some.start) * width + who[lost]
            losses = np.bincount(cells, minlength=(stop - some.start) * width).reshape(-1, width)
            block = accepted - losses.cumsum(axis=0)
            accepted = block[-1]
            yield block


def _participants(speakers: Array) -> tuple[Array, Array]:
    """Return (trial, speaker) pairs as two arrays. A speaker on both sides appears once."""
    rows = np.arange(len(speakers), dtype=np.int32)
    second = rows[speakers[:, -1] != speakers[:, 0]]
    return np.concatenate([rows, second]), np.concatenate([speakers[:, 0], speakers[second, -1]])
