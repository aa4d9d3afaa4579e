"""Master probes: a few embeddings, made from other speakers, that pass many people's templates.

The attacker needs no leak. They enrol their own collection under a key of their own, and pick
the probes one at a time: each passes the most templates that the earlier ones did not.
"""

from __future__ import annotations

import numpy as np

from roe._checks import Array
from roe._embeddings import unit
from roe.privacy.study import Study

TEMPLATES = 600
BLENDS = 800
OWN_SHARE = 0.15  # a probe with a larger share of a speaker is not scored on them


def master_probes(study: Study, count: int) -> Array:
    """Return shape (count, dim), the most promising first."""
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
