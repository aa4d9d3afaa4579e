"""Estimating a voice from the average of its templates' codes, with no key.

A trace of the voice can be too faint to learn from single templates, whose estimates then shrink to
the population mean. Averaging many templates first removes the keys' noise, and leaves the trace.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from roe._checks import Array
from roe._embeddings import unit
from roe.privacy.attacks.regression import Features, Ridge
from roe.privacy.study import Study

VOICES = 4000
KEYS_EACH_TURN = 4  # voices must differ in their keys, or the keys' noise would look constant
TELLING = 1.1  # times the variance that noise alone leaves in an averaged feature
# Standard errors by which two halves must agree: over all features, or in any one.
OVERALL = 4
SINGLE = 6


def learn_from_averages(study: Study, codes: Array) -> Callable[[Array], Array] | None:
    """Return a map from codes of shape (n_keys, n, m) to estimates, if their averages tell any."""
    n_keys = len(codes)
    if n_keys < 2:
        return None
    features = Features(codes.reshape(-1, codes.shape[-1]))

    def averaged(codes: Array) -> Array:
        return np.asarray(sum(map(features, codes)) / len(codes))

    if not _agree(averaged(codes[::2]), averaged(codes[1::2])):
        return None
    x, averages = _examples(study, features, n_keys)
    telling = n_keys * averages.var(axis=0) > TELLING
    ridge = Ridge.fit(averages[:, telling], x)
    explained = float(np.clip(1 - np.trace(ridge.errors) / unit(x).var(axis=0).sum(), 0, 1))

    def estimate(codes: Array) -> Array:
        # Fewer templates than it was trained for leave more noise, so trust it less.
        trust = 1 / (explained + (1 - explained) * n_keys / len(codes))
        return np.asarray(ridge.mean + trust * (ridge(averaged(codes)[:, telling]) - ridge.mean))

    return estimate


def _agree(first: Array, second: Array) -> bool:
    """Tell whether two averages of the same people's features vary together between people."""
    a, b = (unit((half - half.mean(axis=0)).T) for half in (first, second))
    correlations = np.vecdot(a, b).clip(-0.999, 0.999)
    t = correlations * np.sqrt((len(first) - 2) / (1 - correlations**2))
    return bool(t.sum() > OVERALL * np.sqrt(len(t)) or t.max() > SINGLE)


def _examples(study: Study, features: Features, n_keys: int) -> tuple[Array, Array]:
    """Return made-up voices, and their average features under keys of the attacker's own."""
    rng = study.keys.rng("averages")
    x = study.people.prior.sample(int(VOICES * np.clip(5 * study.options.effort, 0.5, 1)), rng)
    total = np.zeros((len(x), features.count))
    for turn in range(n_keys):
        for number, rows in enumerate(np.array_split(rng.permutation(len(x)), KEYS_EACH_TURN)):
            total[rows] += features(study.keys.keyed(f"average {turn}", number).hash(x[rows]))
    return x, total / n_keys
