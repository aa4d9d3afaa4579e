"""Dividing the speakers of an audit into victims and those whom the attacker knows."""

from __future__ import annotations

import copy

import numpy as np

from roe._checks import Array
from roe.errors import DataError
from roe.experiment.design import Enrolments
from roe.experiment.population import Population
from roe.privacy.prior import Prior
from roe.schemes import Scheme
from roe.schemes.keyed import Keyed
from roe.schemes.maps import FittedMap

FEWEST_SPEAKERS = 6
MAPPED_DRAWS = 4000  # draws from the prior that the attacker maps, to get a prior of the outputs
SAMPLE_ROUNDS = 4  # sampled speakers keep about this many recordings, so that mated pairs remain


class People:
    """At most a third of the speakers are victims. All that the attacker knows is of the rest.

    Attributes
    ----------
    recordings, speakers, sessions, is_victim : ndarray
        Every recording's embedding and labels. The attributes after `x` index these.
    members, x : ndarray of shapes (n, n_enroll) and (n, dim)
        Each row's enrolment, which starts with that row, and its average: the voice to protect.
    disjoint : ndarray
        Rows whose enrolments share no recording.
    victims, partners : ndarray
        The enrolments that are attacked, and another recording of each speaker, from another
        session.
    others : ndarray
        The recordings of the speakers whom the attacker knows.
    prior : Prior
        What the attacker learns of voices in general from `others`.
    """

    def __init__(self, population: Population, n_victims: int, seed: int) -> None:
        rng = np.random.default_rng(seed)
        n_enroll = population.n_enroll
        self.recordings = population.enrolled.x.astype(np.float32)
        self.speakers = population.who
        self.sessions = population.sessions
        enrolments, self.disjoint = population.enrolments_by_session()
        self.members = enrolments.members
        self.enrolments = Enrolments(self.recordings, self.members)
        self.x = self.enrolments.averages()
        has_spare = np.bincount(self.speakers) > n_enroll
        sessions_each = np.bincount(self.speakers[np.unique(self.sessions, return_index=True)[1]])
        eligible = rng.permutation(np.flatnonzero((sessions_each > 1) & has_spare))
        if len(sessions_each) < FEWEST_SPEAKERS or len(eligible) < 2:
            raise DataError(
                f"An audit needs {FEWEST_SPEAKERS} speakers, of whom two have several groups and "
                f"more than n_enroll={n_enroll} recordings."
            )
        self.is_victim = np.isin(self.speakers, eligible[: min(n_victims, len(sessions_each) // 3)])
        self.others = self._interleave_speakers(np.flatnonzero(~self.is_victim), rng)
        self.victims = self._interleave_speakers(np.flatnonzero(self.is_victim), rng)[:n_victims]
        self.partners = np.array([self._partner(row, rng) for row in self.victims])
        self.prior = Prior.fit(self.x[self.others])

    def after(self, fitted_map: FittedMap, inner: Scheme, rng: np.random.Generator) -> People:
        """Return the same people with mapped embeddings, for the scheme behind a map."""
        people = copy.copy(self)
        people.recordings = fitted_map(self.recordings)
        people.enrolments = self.enrolments.after(fitted_map, inner)
        people.x = people.enrolments.averages()
        people.prior = Prior.fit(fitted_map(self.prior.sample(MAPPED_DRAWS, rng)))
        return people

    def enroll(self, keyed: Keyed, rows: Array) -> Array:
        """Return the codes for the enrolments of some rows."""
        return self.enrolments[rows].codes(keyed)

    def sample(self, rows: Array, count: int, rng: np.random.Generator) -> Array:
        """Return at most `count` rows, spread over the sessions of few enough speakers."""
        kept = rng.permutation(np.unique(self.speakers[rows]))[: max(2, count // SAMPLE_ROUNDS)]
        rows = rng.permutation(rows[np.isin(self.speakers[rows], kept)])
        rows = rows[np.argsort(_occurrence(self.sessions[rows]), kind="stable")]
        return rows[np.argsort(_occurrence(self.speakers[rows]), kind="stable")][:count]

    def _interleave_speakers(self, rows: Array, rng: np.random.Generator) -> Array:
        """Shuffle rows so that every speaker comes once before any comes twice."""
        rows = rng.permutation(rows)
        return rows[np.argsort(_occurrence(self.speakers[rows]), kind="stable")]

    def _partner(self, row: int, rng: np.random.Generator) -> int:
        """Return a recording outside an enrolment and, if there is one, outside its sessions."""
        mates = np.setdiff1d(np.flatnonzero(self.speakers == self.speakers[row]), self.members[row])
        apart = mates[~np.isin(self.sessions[mates], self.sessions[self.members[row]])]
        return int(rng.choice(apart if len(apart) else mates))


def _occurrence(labels: Array) -> Array:
    """Return how often each label has occurred before."""
    order = np.argsort(labels, kind="stable")
    before = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return before[np.argsort(order)]
