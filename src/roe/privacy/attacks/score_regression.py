"""Inverting any scheme through its score, with no knowledge of voices.

For most schemes the score rises with the cosine between the probe and the enrolled embedding. So a
regression of the score on random probes gives that embedding's direction. The estimate does not
lean toward the average voice, and so it keeps improving as those of many templates are averaged.
"""

from __future__ import annotations

import numpy as np

from roe._checks import Array
from roe.privacy.attacks.leak import Leak

PROBES = 4000
PROBES_EACH_DIMENSION = 2


def score_regression(leak: Leak) -> Array:
    """Regress the score on probes that point in all directions."""
    probes, solver = leak.once("isotropic probes", lambda: _probes(leak), any_key=True)
    # Turning the probes gives each key others, and leaves the solver valid.
    order = leak.rng.permutation(leak.dim)
    signs = leak.rng.choice(np.array([-1, 1], np.float32), leak.dim)
    scores = leak.keyed[0].score_all(leak.all_codes[0], probes[:, order] * signs)
    slopes = (scores - scores.mean(axis=1, keepdims=True)) @ solver
    estimates = slopes[:, order] * signs
    return np.where(estimates.any(axis=1, keepdims=True), estimates, leak.priors[0].mean)


def _probes(leak: Leak) -> tuple[Array, Array]:
    count = max(PROBES, PROBES_EACH_DIMENSION * leak.dim)
    probes = leak.priors[0].as_probes(leak.rng.standard_normal((count, leak.dim)))
    centred = probes - probes.mean(axis=0, dtype=np.float64)
    return probes, np.linalg.solve(centred.T @ centred, centred.T).T
