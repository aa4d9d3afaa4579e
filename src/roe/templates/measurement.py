"""Scoring owners and impostors as `verify` would, under many keys and in bounded memory.

Intervals come from a bootstrap over speakers, as in `roe.metrics`. A low FMR takes hundreds of
millions of scores, so impostors' scores are streamed, and only the highest are kept.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from roe._checks import Array
from roe._embeddings import average, blocks
from roe.datasets.sampling import draw_trials
from roe.errors import DataError
from roe.keys import Key
from roe.metrics.bootstrap import RESAMPLES, Interval, interval, speaker_draws
from roe.metrics.rates import allowed_errors
from roe.schemes.affine import fingerprints
from roe.schemes.base import Scheme
from roe.schemes.keyed import Keyed

FEWEST_ERRORS = 3  # the rule of three: fewer pairs cannot support the rate even with no error
ENOUGH_ERRORS = 2000  # pairs are sampled once this many false matches are expected
IMPOSTOR_KEYS, OWNER_KEYS = 200, 20
MAX_MATED = 20_000
KEPT = 10  # times as many of the highest scores as may pass: enough for every resample


@dataclass(frozen=True)
class Rates:
    """Error rates at one threshold, as fractions, with 95 % intervals over speakers.

    Attributes
    ----------
    fmr, fnmr : float
        The false match rate, and the false non-match rate across groups. The latter is NaN if no
        speaker has a recording outside the groups of an enrolment.
    fmr_interval, fnmr_interval : tuple of float
        What other speakers like these would give.
    """

    fmr: float
    fnmr: float
    fmr_interval: Interval
    fnmr_interval: Interval


class Measurement:
    """Embeddings with speakers and sessions as numbers, and how they are enrolled."""

    def __init__(
        self, x: Array, who: Array, sessions: Array, scheme: Scheme, n_enroll: int, seed: int
    ) -> None:
        self.x, self.who, self.sessions, self.scheme = x, who, sessions, scheme
        self.n_enroll, self.seed, self.counts = n_enroll, seed, np.bincount(who)
        self.master, self.draws = (
            Key.from_seed(seed),
            speaker_draws(len(self.counts), RESAMPLES, seed),
        )
        if self.counts.max() < n_enroll:
            raise DataError(f"No speaker has the n_enroll={n_enroll} recordings of one enrolment.")
        if affine := scheme._fitted_map():
            affine.check_unseen(fingerprints(x))

    def _check_enough(self, fmr: float) -> None:
        can_enroll = self.counts >= self.n_enroll
        unusable = np.sum(self.counts[can_enroll] ** 2) + self.counts[~can_enroll].sum() ** 2
        pairs, needed = (len(self.x) ** 2 - int(unusable)) // 2, math.ceil(FEWEST_ERRORS / fmr)
        if pairs < needed:
            raise DataError(
                f"Too few non-mated pairs for fmr={fmr:g}: these embeddings give {pairs:,}, and it "
                f"takes {needed:,}. Add speakers, or ask for a higher fmr."
            )

    def threshold(self, fmr: float) -> tuple[float, Interval, float, Interval, int]:
        """Return the lowest threshold that holds a rate, the rate, and the count of scores."""
        self._check_enough(fmr)
        scores, pairs, floor = np.empty(0), np.empty((0, 2), int), -math.inf
        count, totals = 0, np.zeros(RESAMPLES)
        keep = KEPT * math.ceil(ENOUGH_ERRORS + fmr * self._rounds() * len(self.x))
        for block, enrolled, probes, weights in self._impostors(fmr):
            count, totals = count + block.size, totals + weights
            i, j = np.nonzero(block > floor)
            scores = np.append(scores, block[i, j])
            pairs = np.vstack([pairs, np.column_stack([enrolled[i], probes[j]])])
            if len(scores) > 2 * keep:
                floor = np.partition(scores, -keep)[-keep]
                scores, pairs = scores[scores > floor], pairs[scores > floor]
        order = np.argsort(-scores, kind="stable")
        # A threshold just above rejected[i] accepts at most the i highest.
        rejected, pairs = np.append(scores[order], floor), pairs[order]
        above = np.nextafter(rejected, np.inf)
        threshold = above[min(allowed_errors(count, fmr), len(scores))]
        passed, thresholds, rates = int(np.sum(scores >= threshold)), [], []
        for drawn, total in zip(self.draws.T[totals > 0], totals[totals > 0], strict=True):
            accepted = np.cumsum(drawn[pairs].prod(axis=1), dtype=np.float64) / total
            thresholds.append(above[np.searchsorted(accepted, fmr, side="right")])
            rates.append(accepted[passed - 1] if passed else 0.0)
        spread = interval(np.array(thresholds))
        return float(threshold), spread, passed / count, _rate_interval(rates, count), count

    def fmr(self, threshold: float, expected: float) -> tuple[float, Interval]:
        """Return the false match rate of a threshold, from enough pairs for the expected one."""
        from scipy.sparse import csr_array

        count, passed, totals, accepted = 0, 0, np.zeros(RESAMPLES), np.zeros(RESAMPLES)
        for block, enrolled, probes, weights in self._impostors(expected):
            hits = csr_array(block >= threshold)
            accepted += np.sum(self.draws[enrolled] * (hits @ self.draws[probes]), axis=0)
            count, passed, totals = count + block.size, passed + hits.nnz, totals + weights
        return passed / count, _rate_interval(accepted[totals > 0] / totals[totals > 0], count)

    def fnmr(self, threshold: float) -> tuple[float, Interval]:
        """Return the share of owners' attempts, across groups, that a threshold turns away."""
        rng = np.random.default_rng(self.seed)
        members, pairs, _ = draw_trials(self.who, self.sessions, self.n_enroll, MAX_MATED, 0, rng)
        if not len(pairs):
            return math.nan, (math.nan, math.nan)
        tries, errors = np.zeros((2, len(self.counts)))
        repeated = np.tile(pairs, (min(OWNER_KEYS, MAX_MATED // len(pairs)), 1))
        for turn, some in enumerate(np.array_split(repeated, min(OWNER_KEYS, len(repeated)))):
            keyed, (used, left) = self._keyed("owners", turn), np.unique_inverse(some[:, 0])
            codes = keyed.hash(average(self.x, members[used]))
            scores = keyed.score_listed(codes, self.x, left, some[:, 1])
            np.add.at(tries, self.who[some[:, 1]], 1)
            np.add.at(errors, self.who[some[:, 1]], scores < threshold)
        drawn = self.draws[:, tries @ self.draws > 0]
        rates = (errors @ drawn) / (tries @ drawn)
        return float(errors.sum() / tries.sum()), _rate_interval(rates, len(pairs))

    def best_score(self) -> float:
        """Return the highest score of some recordings against themselves."""
        keyed, x = self._keyed("owners", 0), self.x[:1000]
        return float(keyed.score(keyed.hash(x), x).max())

    def _rounds(self) -> int:
        return math.ceil(IMPOSTOR_KEYS / np.count_nonzero(self.counts >= self.n_enroll))

    def _keyed(self, purpose: str, turn: int) -> Keyed:
        return Keyed(self.scheme, self.master.derive(purpose, str(turn)), self.x.shape[1])

    def _impostors(self, fmr: float) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Enrol each speaker as often as they have recordings, and try the other speakers.

        Yields scores, the speakers of their rows and of their columns, and the weight that they
        have in each resample.
        """
        rng, enrolled = (
            np.random.default_rng(self.seed),
            np.flatnonzero(self.counts >= self.n_enroll),
        )
        rounds = self._rounds()
        n_probes = math.ceil(ENOUGH_ERRORS / fmr / (rounds * self.counts[enrolled].sum()))
        turns = np.array_split(enrolled, min(len(enrolled), IMPOSTOR_KEYS)) * rounds
        rows_of = np.split(np.argsort(self.who, kind="stable"), np.cumsum(self.counts)[:-1])
        for turn, speakers in enumerate(turns):
            members = np.vstack([self._enrolments(rng.permutation(rows_of[s])) for s in speakers])
            others = np.flatnonzero(~np.isin(self.who, speakers))
            chosen = rng.choice(others, min(n_probes, len(others)), replace=False)
            keyed, owners = self._keyed("calibrate", turn), self.who[members[:, 0]]
            codes, drawn = keyed.hash(average(self.x, members)), self.draws[owners].sum(axis=0)
            for some in blocks(len(chosen), max(len(members), self.x.shape[1])):
                probes = self.who[chosen[some]]
                weights = drawn * self.draws[probes].sum(axis=0)
                yield keyed.score_all(codes, self.x[chosen[some]]), owners, probes, weights

    def _enrolments(self, own: Array) -> Array:
        return np.asarray(own[(np.arange(len(own))[:, None] + np.arange(self.n_enroll)) % len(own)])


def _rate_interval(resampled: Array | list[float], count: int) -> Interval:
    """Where no error is seen, no resample has one either, so allow the rule of three's."""
    low, high = interval(np.asarray(resampled))
    return low, high or min(1.0, FEWEST_ERRORS / count)
