"""A claimant with no leak, who opens with master probes, and then adapts to scores or decisions.

The attacker keeps a Gaussian belief about the enrolled embedding x. The answer to a probe y depends
only on the cosine x·y, through a curve that the attacker learns under a key of their own. So the
belief about x·y is updated exactly, on a grid, and the belief about x follows linearly (assumed
density filtering). The attacker submits embeddings, as if able to synthesise speech for any.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from roe._checks import Array
from roe._embeddings import unit
from roe.privacy.study import Study
from roe.schemes.keyed import Keyed

GRID = np.linspace(-4.5, 4.5, 45)  # in standard deviations of the belief
ANGLES = np.radians(np.arange(5, 90, 5))  # between the estimate and the next probe
BATCH = 16  # attempts between two updates from decisions
CURVE_PAIRS = 4000
CURVE_POINTS = 40
TEMPLATES = 600
BLENDS = 800
OWN_SHARE = 0.15  # a probe that blends in more of one speaker is not scored on that speaker


def from_scores(study: Study, rows: Array, attempts: int) -> Iterator[tuple[int, Array]]:
    """Yield the number of attempts so far, and the estimates, after every few."""
    belief = _Belief(study, len(rows), "scores")
    keyed = study.keys.keyed("leaked")
    codes = study.people.enroll(keyed, rows)
    for done in range(4, attempts + 1, 4):
        probes = belief.probes(4, None)
        belief.update(probes, _scores(study, keyed, codes, probes), None)
        yield done, belief.mean.copy()


def from_decisions(
    study: Study, rows: Array, attempts: int, openers: Array
) -> Iterator[tuple[Array, Array]]:
    """Yield the decisions on the next few attempts, and the estimates.

    The attempts begin with `openers`, for each victim until one of them passes.
    """
    belief = _Belief(study, len(rows), "decisions")
    keyed = study.keys.keyed("leaked")
    codes = study.people.enroll(keyed, rows)
    passed = np.zeros(len(rows), bool)
    for done in range(0, attempts, BATCH):
        probes = belief.probes(BATCH, study.judge.threshold)
        if len(first := openers[done : done + BATCH]):
            probes[~passed, : len(first)] = unit(first)
        accepted = _scores(study, keyed, codes, probes) >= study.judge.threshold
        belief.update(probes, accepted, study.judge.threshold)
        passed |= accepted.any(axis=1)
        yield accepted, belief.mean.copy()


def _scores(study: Study, keyed: Keyed, codes: Array, probes: Array) -> Array:
    y = study.people.prior.as_probes(probes.reshape(-1, probes.shape[-1]))
    return np.reshape(keyed.score(np.repeat(codes, probes.shape[1], axis=0), y), probes.shape[:2])


def _orthogonal_part(v: Array, direction: Array) -> Array:
    """Return the part of v that is orthogonal to a unit vector, at unit length."""
    return unit(v - direction * np.sum(v * direction, axis=-1, keepdims=True))


class _Belief:
    """A mean and a covariance for each victim."""

    def __init__(self, study: Study, count: int, purpose: str) -> None:
        self.rng = study.keys.rng(purpose)
        prior = study.people.prior
        self.mean = np.tile(prior.mean, (count, 1))
        self.covariance = np.tile(prior.covariance.astype(np.float32), (count, 1, 1))
        # The curve: the mean and the spread of the score at each cosine, on the attacker's data.
        x = unit(study.people.x[np.resize(study.people.others, CURVE_PAIRS)])
        aside = (prior.sample(len(x), self.rng) - prior.length * prior.mean).astype(np.float64)
        aside = _orthogonal_part(aside, x)
        cosines = np.linspace(-0.6, 1, len(x))[:, None]
        keyed = study.keys.keyed("attacker")
        y = prior.as_probes(cosines * x + np.sqrt(1 - cosines**2) * aside)
        scores = keyed.score(keyed.hash(prior.as_probes(x)), y).reshape(CURVE_POINTS, -1)
        self.cosines = cosines.reshape(CURVE_POINTS, -1).mean(1)
        self.scores = scores.mean(axis=1)
        self.noise = scores.std(axis=1) + 1e-9

    def probes(self, count: int, threshold: float | None) -> Array:
        """Return shape (victims, count, dim): the estimate, turned toward what is least known.

        For decisions, it is turned so far that the chance of passing is nearest to one half.
        """
        ahead = unit(self.mean)[:, None]
        draws = self.rng.standard_normal((len(ahead), count, ahead.shape[2]), np.float32)
        aside = (draws @ self.covariance @ self.covariance).astype(np.float64)
        aside = _orthogonal_part(aside, ahead)
        if threshold is None:
            return np.asarray(0.7 * ahead + np.sqrt(1 - 0.7**2) * aside)
        needed = np.interp(threshold, np.maximum.accumulate(self.scores), self.cosines)
        pulls = [np.float32(d) @ self.covariance for d in (ahead, aside)]
        aa, ab, bb = (
            np.sum(u * v, axis=2, keepdims=True)
            for u, v in ((pulls[0], ahead), (pulls[0], aside), (pulls[1], aside))
        )
        cos = np.cos(ANGLES)
        sin = np.sin(ANGLES)
        variances = np.maximum(aa * cos**2 + 2 * ab * cos * sin + bb * sin**2, 1e-12)
        expected = np.linalg.norm(self.mean, axis=1)[:, None, None] * cos
        best = np.argmin((expected - needed) ** 2 / variances, axis=2)[..., None]
        return np.asarray(cos[best] * ahead + sin[best] * aside)

    def update(self, probes: Array, answers: Array, threshold: float | None) -> None:
        """Take in the scores or, given a threshold, the decisions, one probe after another."""
        from scipy.special import log_ndtr, softmax

        pulls = (probes.astype(np.float32) @ self.covariance).astype(np.float64)  # Σy
        shrinks = np.empty(answers.shape)
        for i in range(probes.shape[1]):
            y = probes[:, i]
            pull = pulls[:, i]
            answer = answers[:, i, None]
            spread = np.sqrt(np.maximum(np.sum(pull * y, axis=1, keepdims=True), 1e-12))
            cosines = np.sum(self.mean * y, axis=1, keepdims=True) + spread * GRID
            usual, noise = (np.interp(cosines, self.cosines, v) for v in (self.scores, self.noise))
            if threshold is None:
                evidence = -(((answer - usual) / noise) ** 2) / 2 - np.log(noise)
            else:
                evidence = log_ndtr(np.where(answer, 1, -1) * (usual - threshold) / noise)
            weights = softmax(evidence - GRID**2 / 2, axis=1)
            shift = weights @ GRID
            shrinks[:, i] = np.clip(1 - (weights @ GRID**2 - shift**2), 0, 0.99)
            pull /= spread  # the change in x that one standard deviation of x·y brings
            self.mean += shift[:, None] * pull
            overlaps = probes[:, i + 1 :] @ pull[..., None]
            pulls[:, i + 1 :] -= overlaps * (shrinks[:, i, None] * pull)[:, None]
        self.covariance -= (pulls * shrinks[..., None]).astype("f4").mT @ pulls.astype("f4")


def master_probes(study: Study, count: int) -> Array:
    """Return shape (count, dim): probes that pass many templates, the most promising first.

    The attacker enrols their own collection under a key of their own, and picks the probes one at a
    time: each passes the most templates that the earlier ones did not.
    """
    from scipy.special import expit

    rng = study.keys.rng("master probes")
    rows = study.people.others[:TEMPLATES]
    x = unit(study.people.x[rows])
    who = np.unique_inverse(study.people.speakers[rows])[1]
    # The candidates: everyone's mean, and the means of neighbourhoods of all sizes.
    centred = x - x.mean(axis=0)
    nearest = np.argsort(-(centred[rng.integers(len(x), size=BLENDS)] @ centred.T), axis=1)
    sizes = np.geomspace(1, len(x), BLENDS).round()[:, None]
    weights = (np.argsort(nearest, axis=1) < sizes) / sizes
    probes = study.people.prior.as_probes(np.vstack([weights @ x, np.eye(1, x.shape[1])]))
    shares = np.vstack([weights @ (who[:, None] == who), np.zeros(len(x))])
    counted = shares <= max(OWN_SHARE, 1.5 / (who.max() + 1))
    keyed = study.keys.keyed("attacker")
    scores = keyed.score_all(study.people.enroll(keyed, rows), probes).T
    # Few scores reach the threshold, so those that come near it count a little as well.
    softness = max(study.judge.threshold - float(np.median(scores)), 1e-9) / 12
    chances = expit((scores - study.judge.threshold) / softness) * counted
    unpassed = np.ones(len(x))
    chosen = list[int]()
    for _ in range(count):
        gains = chances @ unpassed / np.maximum(counted.sum(axis=1), len(x) / 2)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        unpassed *= 1 - chances[chosen[-1]]
    return np.asarray(probes[chosen])
