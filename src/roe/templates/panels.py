"""Simulating verifiers of a given size, to calibrate the normalisation and to measure it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from roe._checks import Array
from roe._embeddings import blocks
from roe.errors import DataError
from roe.templates.measurement import (
    ENOUGH_ERRORS,
    IMPOSTOR_KEYS,
    Block,
    Measurement,
    lowest_threshold,
)
from roe.templates.normalisation import COHORT_SIZE, Normalisation

SEATS = COHORT_SIZE + 2  # the claimed user, the cohort, and the impostor's own
SIZES = (1, 4, 16, COHORT_SIZE)
CALIBRATION_ERRORS = 300  # fewer than for the main threshold, since z can only add to that
FEWEST_SCORES = 200_000
LEAST_DEVIATION = 1e-9  # a scheme that only accepts or rejects may give every impostor 0
# The interval of an FNMR allows for who the owners are, and not for who is in their cohorts. With
# few speakers on the telephone, it takes this nominal level to reach a true coverage of 95 %.
OWNERS_LEVEL = 0.99


class Panel:
    """Sets of enrolled users, on whom probes are tried.

    The speakers are shared out among seats, and each seat has a key and some enrolments. A set of
    users takes one enrolment from each seat, so no two of them have the same key or speaker.
    """

    def __init__(self, measured: Measurement, number: int, n_scores: int) -> None:
        self._population = population = measured.population
        self._rng = rng = np.random.default_rng([measured.seed, number])
        self.n_seats = min(len(population.users), SEATS)
        seats = np.array_split(rng.permutation(population.users), self.n_seats)
        # A speaker who cannot enrol also gets a seat, so that every probe meets as many users.
        self._seat_of = rng.integers(self.n_seats, size=population.n_speakers)
        enrolments_each = population.enrolled.counts[population.users].sum() / self.n_seats
        n_sets = math.ceil(min(enrolments_each, math.sqrt(n_scores / self.n_seats)))
        self._n_probes = math.ceil(n_scores / self.n_seats / n_sets)
        self._keyed = [measured.keyed(f"panel {number}", seat) for seat in range(self.n_seats)]
        self._codes = []
        speakers = []
        for seat, (keyed, own) in enumerate(zip(self._keyed, seats, strict=True)):
            self._seat_of[own] = seat
            members = np.vstack([population.enrolments(one, rng) for one in own[:n_sets]])
            members = members[np.resize(rng.permutation(len(members)), n_sets)]
            self._codes.append(keyed.enroll(population.enrolled.x, members))
            speakers.append(population.enrolled.who[members[:, 0]])
        self._speakers = np.array(speakers)

    def impostors(self) -> Iterator[tuple[Array, Array, Array]]:
        """Yield the results of `attempts` for a sample of the probes, and the probes' speakers."""
        probes = self._population.probes
        rows = self._rng.permutation(np.flatnonzero(probes.draw(self._rng)))[: self._n_probes]
        for some in self.blocks(len(rows)):
            yield *self.attempts(rows[some]), probes.who[rows[some]]

    def blocks(self, n_probes: int) -> Iterator[slice]:
        """Cut a number of probes into as many as `attempts` should get at once."""
        return blocks(n_probes, self._speakers.size)

    def attempts(self, rows: Array) -> tuple[Array, Array]:
        """Return scores and the users' speakers, of shape (n_seats − 1, n_sets, len(rows)).

        Each probe meets the users of all the seats but its speaker's, in a random order.
        """
        probes = self._population.probes
        y = probes.x[rows]
        pairs = zip(self._keyed, self._codes, strict=True)
        scores = np.stack([keyed.score_all(codes, y) for keyed, codes in pairs])
        others = np.arange(1, self.n_seats)[:, None, None] + self._seat_of[probes.who[rows]]
        shape = (self.n_seats - 1, *scores.shape[1:])
        seats = self._rng.permuted(np.broadcast_to(others % self.n_seats, shape), axis=0)
        speakers = np.take_along_axis(self._speakers[..., None], seats, axis=0)
        return np.take_along_axis(scores, seats, axis=0), speakers


def calibrate_normalisation(measured: Measurement, fmr: float) -> Normalisation | None:
    """Return the normalisation at which z alone holds a rate; None for under three users."""
    largest = min(len(measured.population.users), SEATS) - 2
    if largest < 1:
        return None
    panels = _panels(measured, SEATS, CALIBRATION_ERRORS / fmr)
    impostors = (scores for panel in panels for scores, _, _ in panel.impostors())
    first = next(impostors)
    deviation = math.sqrt(first.var(axis=0, ddof=1).mean())
    prior = Normalisation(float(first.mean()), max(deviation, LEAST_DEVIATION))
    highest = {min(size, largest): np.empty(0) for size in SIZES}
    counts = dict.fromkeys(highest, 0)
    keep = 3 * math.ceil(max(CALIBRATION_ERRORS, fmr * FEWEST_SCORES))
    for scores in chain([first], impostors):
        for size in highest:
            z = prior.z_scores(_as_verifiers(scores, size + 1))
            counts[size] += z.size
            both = np.append(highest[size], z)
            highest[size] = np.partition(both, -min(keep, len(both)))[-keep:].copy()
    thresholds = (lowest_threshold(highest[size], counts[size], fmr) for size in highest)
    return replace(prior, sizes=tuple(highest), thresholds=tuple(thresholds))


class Simulation:
    """The decisions of verifiers that have a number of users, none of whom is the impostor."""

    def __init__(
        self, measured: Measurement, threshold: float, normalisation: Normalisation, users: int
    ) -> None:
        self._measured = measured
        self._threshold = threshold
        self._normalisation = normalisation
        self._users = min(users, COHORT_SIZE + 1)
        if (speakers := len(measured.population.users)) <= self._users:
            raise DataError(
                f"users={users} takes {self._users + 1} speakers, one of them as the impostor, "
                f"and the data can enrol {speakers}. Add speakers, or ask for fewer users."
            )

    def impostors_accepted(self, fmr: float) -> Iterator[Block]:
        """Yield the decisions on enough impostors to measure a rate near `fmr`."""
        for panel in _panels(self._measured, IMPOSTOR_KEYS, ENOUGH_ERRORS / fmr):
            for scores, users, probes in panel.impostors():
                accepted = self._accepts(_as_verifiers(scores, self._users))
                claimed = _as_verifiers(users, self._users)
                n_probes = len(probes)
                yield accepted.reshape(-1, n_probes), claimed.reshape(-1, n_probes), probes

    def owners_accepted(self) -> Array:
        """Return the decision on each of the measurement's `owners`."""
        owners = self._measured.owners
        panel = Panel(self._measured, 0, FEWEST_SCORES)
        rows, place = np.unique_inverse(owners.probes)
        accepted = np.empty(len(place), bool)
        for some in panel.blocks(len(rows)):
            scores, _ = panel.attempts(rows[some])
            trials = np.flatnonzero((place >= some.start) & (place < some.stop))
            sets = np.arange(len(trials)) % scores.shape[1]
            cohorts = scores[: self._users - 1, sets, place[trials] - some.start]
            accepted[trials] = self._accepts(np.vstack([owners.scores[trials], cohorts]))[0]
        return accepted

    def _accepts(self, scores: Array) -> Array:
        return self._normalisation.accepts(scores, self._threshold)


def _panels(measured: Measurement, n_keys: int, n_scores: float) -> Iterator[Panel]:
    """Yield panels that together have at least so many keys, and at most about so many scores."""
    count = math.ceil(n_keys / min(len(measured.population.users), SEATS))
    each = math.ceil(max(n_scores, FEWEST_SCORES) / count)
    return (Panel(measured, number, each) for number in range(count))


def _as_verifiers(values: Array, users: int) -> Array:
    """Cut the first axis into groups of users, and return shape (users, n_groups, ...)."""
    groups = len(values) // users
    return values[: groups * users].reshape(users, groups, *values.shape[1:])
