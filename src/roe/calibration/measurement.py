"""Scoring owners and impostors as `verify` would, under many keys and in bounded memory.

A low FMR takes hundreds of millions of scores, so impostors' scores are streamed, and only the
highest are kept. The intervals are those of `roe.metrics.binomial`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from roe._checks import Array
from roe._embeddings import blocks
from roe._work import with_progress
from roe.datasets.validation import session_notes
from roe.errors import DataError
from roe.experiment.design import Enrolments, Keys
from roe.experiment.population import MAX_MATED, Population
from roe.keys import Key
from roe.metrics.binomial import NO_INTERVAL, Interval, Scores, Tally
from roe.metrics.intervals import intervals_at
from roe.metrics.rates import allowed_errors
from roe.schemes.base import Scheme
from roe.schemes.checks import check_experiment
from roe.schemes.keyed import Keyed

FEWEST_ERRORS = 3  # the rule of three: fewer pairs cannot support the rate even with no error
ENOUGH_ERRORS = 2000  # pairs are sampled once this many false matches are expected
IMPOSTOR_KEYS = 200
OWNER_KEYS = 20
KEPT = 30  # the threshold's lower limit needs this many times as many top scores as may pass


@dataclass(frozen=True)
class Rates:
    """Error rates at one threshold, as fractions, with 95 % intervals over speakers.

    Attributes
    ----------
    fmr, fnmr : float
        The false match rate, and the false non-match rate across groups. The latter is NaN if no
        speaker has a recording outside the groups of an enrolment.
    fmr_interval, fnmr_interval : tuple of float
        The rates that other speakers like these would give.
    notes : tuple of str
        Warnings about the data, to report with the rates.
    """

    fmr: float
    fnmr: float
    fmr_interval: Interval
    fnmr_interval: Interval
    notes: tuple[str, ...] = ()


class Threshold(NamedTuple):
    """The lowest threshold that holds a rate, the rate that it gives, and the count of scores."""

    value: float
    interval: Interval
    fmr: float
    fmr_interval: Interval
    n_scores: int


class Attempts(NamedTuple):
    """Owners' scores, with the row of each one's probe, and the number of different trials."""

    scores: Array
    probes: Array
    distinct: int


class Impostors(NamedTuple):
    """A block of non-mated trials under one key: every enrolment against every probe."""

    keyed: Keyed
    enrolments: Enrolments
    codes: Array
    rows: Array  # of the probes
    scores: Array
    claimed: Array  # the speaker of each enrolment
    speaking: Array  # the speaker of each probe


class Measurement:
    """A scheme's scores on a population, and the rates that follow from them."""

    def __init__(self, population: Population, scheme: Scheme, seed: int) -> None:
        self.population = population
        self.scheme = scheme
        self.seed = seed
        self._keys = Keys(scheme, population.dim, Key.from_seed(seed))
        notes = check_experiment([scheme], population.sets, population.n_enroll)
        self.notes = (*session_notes(population.sets), *notes)

    def check_enough_pairs(self, fmr: float) -> None:
        """Refuse a rate that so few pairs of recordings cannot show."""
        needed = math.ceil(FEWEST_ERRORS / fmr)
        if (pairs := self.population.n_pairs) < needed:
            raise DataError(
                f"Too few non-mated pairs for fmr={fmr:g}: these embeddings give {pairs:,}, and it "
                f"takes {needed:,}. Add speakers, or ask for a higher fmr."
            )

    def threshold(self, trials: Iterable[Impostors], fmr: float) -> Threshold:
        """Return the lowest threshold that holds a rate on the trials from `impostors`."""
        n_enrolments = self._rounds() * len(self.population.enrolled.x)
        impostors, floor = self._highest_impostors(
            trials, KEPT * math.ceil(ENOUGH_ERRORS + fmr * n_enrolments)
        )
        count = impostors.tally.count
        value = _lowest_threshold(np.append(impostors.scores, floor), count, fmr)
        interval, fmr_interval = intervals_at(impostors, value, fmr)
        rate = float(np.sum(impostors.scores >= value) / count)
        return Threshold(value, interval, rate, fmr_interval, count)

    def fmr(self, trials: Iterable[Impostors], threshold: float) -> tuple[float, Interval]:
        """Return the share of the trials from `impostors` that are accepted."""
        accepted_of = np.zeros(self.population.n_speakers, int)
        counter = _TrialCounter(self.population)
        for block in counter.through(trials):
            _count_by_speaker(accepted_of, block.scores >= threshold, block)
        tally = counter.tally()
        limits = tally.limits(np.array([accepted_of.sum() // 2]), [accepted_of[None]])
        return float(limits.rate[0]), tally.as_fmr(limits).interval()

    @cached_property
    def owners(self) -> Attempts:
        """Owners' attempts across groups, each under several keys. There may be none."""
        trials = self.population.mated_trials(np.random.default_rng(self.seed))
        if not len(trials):
            return Attempts(np.empty(0), np.empty(0, int), 0)
        repeated = np.tile(np.arange(len(trials)), min(OWNER_KEYS, MAX_MATED // len(trials)))
        turns = enumerate(np.array_split(repeated, min(OWNER_KEYS, len(repeated))))
        scores = [trials[some].scores(self._keys.keyed("owners", turn)) for turn, some in turns]
        return Attempts(np.concatenate(scores), trials.pairs[repeated, 1], len(trials))

    def fnmr(self, threshold: float) -> tuple[float, Interval]:
        """Return the share of `owners` who are rejected."""
        accepted = self.owners.scores >= threshold
        if not len(accepted):
            return math.nan, NO_INTERVAL
        speakers = self.population.probes.who[self.owners.probes]
        decisions = Scores.of(accepted.astype(float), speakers, self.owners.distinct)
        limits = decisions.fnmr(np.array([1.0]))
        return float(limits.rate[0]), limits.interval()

    def best_score(self) -> float:
        """Return the highest score of some enrolments against their own averages."""
        rng = np.random.default_rng(self.seed)
        enrolments = self.population.enrolments(self.population.users[:125], rng, most=8)
        keyed = self._keys.keyed("owners", 0)
        return float(keyed.score(enrolments.codes(keyed), enrolments.averages()).max())

    def _rounds(self) -> int:
        return math.ceil(IMPOSTOR_KEYS / len(self.population.users))

    def _highest_impostors(self, trials: Iterable[Impostors], keep: int) -> tuple[Scores, float]:
        """Return the impostors' scores that are above a floor, and that floor."""
        floor = -math.inf
        scores = np.empty(0)
        pairs = np.empty((0, 2), int)
        counter = _TrialCounter(self.population)
        for block in counter.through(trials):
            i, j = np.nonzero(block.scores > floor)
            scores = np.append(scores, block.scores[i, j])
            pairs = np.vstack([pairs, np.column_stack([block.claimed[i], block.speaking[j]])])
            if len(scores) > 2 * keep:
                floor = np.partition(scores, -keep)[-keep]
                pairs = pairs[scores > floor]
                scores = scores[scores > floor]
        return Scores(scores, pairs, counter.tally()), floor

    def impostors(self, fmr: float, progress: bool = False) -> Iterator[Impostors]:
        """Yield enough non-mated trials to measure a rate near `fmr`.

        Each speaker is enrolled once for each recording that counts, and the other speakers try.
        """
        population = self.population
        enrolled = population.enrolled
        probes = population.probes
        users = population.users
        rng = np.random.default_rng(self.seed)
        n_enrolments = self._rounds() * enrolled.counts[users].sum()
        n_probes = math.ceil(ENOUGH_ERRORS / fmr / n_enrolments)
        turns = np.array_split(users, min(len(users), IMPOSTOR_KEYS)) * self._rounds()
        for turn, speakers in enumerate(with_progress(turns, "Scoring impostors", progress)):
            enrolments = population.enrolments(speakers, rng)
            others = np.flatnonzero(probes.draw(rng) & ~np.isin(probes.who, speakers))
            chosen = rng.choice(others, min(n_probes, len(others)), replace=False)
            keyed = self._keys.keyed("calibrate", turn)
            codes = enrolments.codes(keyed)
            claimed = enrolled.who[enrolments.members[:, 0]]
            for some in blocks(len(chosen), max(len(codes), population.dim)):
                rows = chosen[some]
                scores = keyed.score_all(codes, probes.x[rows])
                yield Impostors(keyed, enrolments, codes, rows, scores, claimed, probes.who[rows])


class _TrialCounter:
    """Counts each speaker's non-mated trials, as blocks of them pass through."""

    def __init__(self, population: Population) -> None:
        self._distinct = population.n_pairs
        self._trials_of = np.zeros(population.n_speakers, int)

    def through(self, trials: Iterable[Impostors]) -> Iterator[Impostors]:
        for block in trials:
            _count_by_speaker(self._trials_of, np.ones(block.scores.shape, bool), block)
            yield block

    def tally(self) -> Tally:
        count = int(self._trials_of.sum()) // 2
        return Tally(self._trials_of, count, min(count, self._distinct))


def _lowest_threshold(highest: Array, count: int, fmr: float) -> float:
    """Return the lowest threshold that holds a rate, given the highest of `count` scores."""
    descending = np.sort(highest)[::-1]
    # A threshold just above the i-th highest score, counted from 0, accepts at most i scores.
    rejected = descending[min(allowed_errors(count, fmr), len(descending) - 1)]
    return float(np.nextafter(rejected, np.inf))


def _count_by_speaker(totals: Array, marks: Array, block: Impostors) -> None:
    """Add the marked trials of a block to the totals of both their speakers."""
    np.add.at(totals, block.claimed, np.count_nonzero(marks, axis=1))
    np.add.at(totals, block.speaking, np.count_nonzero(marks, axis=0))
