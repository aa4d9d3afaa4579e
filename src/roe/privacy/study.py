"""The setting that an audit's attacks share: victims, what an attacker knows, and a judge."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from roe import metrics
from roe._checks import Array
from roe._embeddings import unit
from roe.datasets import Embeddings, make_trials
from roe.datasets.embeddings import speaker_index
from roe.datasets.sampling import session_index
from roe.errors import DataError
from roe.evaluation.scoring import Cosine, bind, shared_key_scores
from roe.keys import Key
from roe.privacy.inversion import invert_all
from roe.privacy.prior import Prior, with_zeros
from roe.schemes import Scheme
from roe.templates import calibrate

FEWEST_SPEAKERS = 6
SAMPLE_ROUNDS = 4  # sampled speakers keep about this many recordings, so that mated pairs remain


@dataclass(frozen=True)
class Attack:
    """How good an attacker's estimates of the victims' embeddings are.

    Attributes
    ----------
    cosine : float
        Median cosine to the truth.
    same, renewed, unprotected : float
        Share accepted against the attacked template, against the same embedding under a new key,
        and by the plain cosine against a recording from another session.
    """

    cosine: float
    same: float
    renewed: float
    unprotected: float


class Study:
    """A third of the speakers are victims; all that the attacker knows comes from the rest."""

    def __init__(
        self, data: Embeddings, scheme: Scheme, n_victims: int, fmr: float, seed: int
    ) -> None:
        self.scheme, self.x, self.seed = scheme, data.embeddings.astype(np.float32), seed
        self.master, self.rng = Key.from_seed(seed).derive("audit"), np.random.default_rng(seed)
        self.speakers = speaker_index(data)
        self.sessions = session_index(self.speakers, data.groups)
        sessions_each = np.bincount(self.speakers[np.unique(self.sessions, return_index=True)[1]])
        eligible = self.rng.permutation(np.flatnonzero(sessions_each > 1))
        if len(sessions_each) < FEWEST_SPEAKERS or len(eligible) < 2:
            raise DataError(f"An audit needs {FEWEST_SPEAKERS} speakers, two with several groups.")
        self.is_victim = np.isin(self.speakers, eligible[: min(n_victims, len(sessions_each) // 3)])
        self.others = self.in_turn(np.flatnonzero(~self.is_victim))
        self.victims = self.in_turn(np.flatnonzero(self.is_victim))[:n_victims]
        self.partners = np.array([self._partner(row) for row in self.victims])
        self.prior = Prior.fit(self.x[self.others])
        self.threshold = calibrate(self.x, self.speakers, scheme, fmr, seed=seed).threshold
        self.trials = make_trials(data, max_non_mated=round(200 / fmr), seed=seed)
        self.design = bind(data, self.trials)
        plain = shared_key_scores(self.design, Cosine(), self.master)[~self.trials.labels]
        self.plain_threshold = metrics.threshold_at_fmr(plain, fmr)

    def key(self, purpose: str, number: int = 0) -> Key:
        """Return one of the study's keys. ("leaked", 0) is that of the attacked templates."""
        return self.master.derive(purpose, str(number))

    def invert(self, codes: Array, keys: list[Key]) -> Array:
        """Return estimates from codes of shape (len(keys), n, m)."""
        return invert_all(self.scheme, codes, keys, [self.prior], self.rng)

    @cached_property
    def signs(self) -> tuple[int, ...]:
        """The signs in which a guess is tried: both, if the codes do not tell them apart."""
        x, key = self.x[self.victims], self.key("leaked")
        return (
            (1, -1) if np.array_equal(self.scheme.hash(x, key), self.scheme.hash(-x, key)) else (1,)
        )

    def judge(self, estimates: Array) -> Attack:
        """Try one estimate for each victim, in each of `signs`."""
        truth = self.x[self.victims]
        guesses = self.prior.presentable(np.broadcast_to(estimates, truth.shape))
        forms = np.stack([guesses, with_zeros(guesses, self.prior.zeros)])
        same, renewed = (
            self._accepted(truth, forms, self.key(name)) for name in ("leaked", "renewed")
        )
        near, partner = (
            np.max([sign * np.sum(unit(guesses) * unit(x), axis=1) for sign in self.signs], axis=0)
            for x in (truth, self.x[self.partners])
        )
        unprotected = float(np.mean(partner >= self.plain_threshold))
        return Attack(float(np.median(near)), same, renewed, unprotected)

    def _accepted(self, truth: Array, forms: Array, key: Key) -> float:
        """Return the share accepted, in whichever one form serves the attacker best overall."""
        codes = self.scheme.hash(truth, key)
        return max(
            float(np.mean(self.scheme.score(codes, y, key) >= self.threshold)) for y in forms
        )

    def in_turn(self, rows: Array) -> Array:
        """Shuffle rows so that every speaker comes once before any comes twice."""
        rows = self.rng.permutation(rows)
        return rows[np.argsort(_occurrence(self.speakers[rows]), kind="stable")]

    def sample(self, rows: Array, count: int) -> Array:
        """Return at most `count` rows, spread over the sessions of few enough speakers."""
        kept = self.rng.permutation(np.unique(self.speakers[rows]))[
            : max(2, count // SAMPLE_ROUNDS)
        ]
        rows = self.rng.permutation(rows[np.isin(self.speakers[rows], kept)])
        rows = rows[np.argsort(_occurrence(self.sessions[rows]), kind="stable")]
        return rows[np.argsort(_occurrence(self.speakers[rows]), kind="stable")][:count]

    def _partner(self, row: int) -> int:
        mates = (self.speakers == self.speakers[row]) & (self.sessions != self.sessions[row])
        return int(self.rng.choice(np.flatnonzero(mates)))


def _occurrence(labels: Array) -> Array:
    """Return how often each label has occurred before."""
    order = np.argsort(labels, kind="stable")
    before = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return before[np.argsort(order)]
