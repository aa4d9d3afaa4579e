"""Learned inversion: hash draws from the prior, and regress the embeddings on their codes.

It needs to know nothing of a scheme.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from roe._checks import Array
from roe._embeddings import blocks, unit
from roe.privacy.leak import Leak

DRAWS = 20_000
FEWEST_DRAWS = 4000
MAX_FEATURES = 3072
FEW_LEVELS = 16
PROBES = 4000
PROBES_EACH_DIMENSION = 2


class Features:
    """Codes as standardised numbers. Integer codes are also one-hot encoded, or split into bits."""

    def __init__(self, codes: Array) -> None:
        self._columns = np.flatnonzero((codes != codes[0]).any(axis=0))[:MAX_FEATURES]
        codes = codes[:, self._columns]
        levels = np.unique(codes[:1000])
        room = MAX_FEATURES // max(1, len(self._columns)) - 1
        self._levels = levels[1:] if 2 < len(levels) <= min(FEW_LEVELS, room + 1) else levels[:0]
        is_packed = codes.dtype.kind == "u" and len(levels) > FEW_LEVELS
        bits = int(codes.max()).bit_length() if is_packed else 0
        self._bits = bits if bits <= room else 0
        sample = self._raw(codes[:4000])
        self.count = sample.shape[1]
        self._centre = sample.mean(axis=0)
        self._scale = sample.std(axis=0)
        self._scale[self._scale == 0] = np.inf

    def __call__(self, codes: Array) -> Array:
        """Return shape (n, features)."""
        features = self._raw(codes[:, self._columns])
        features -= self._centre
        features /= self._scale
        return features

    def _raw(self, codes: Array) -> Array:
        parts = [codes == level for level in self._levels]
        parts += [codes >> bit & 1 for bit in range(self._bits)]
        return np.hstack([codes, *parts, np.zeros((len(codes), 1))], dtype=np.float64)


@dataclass(frozen=True)
class Ridge:
    """A linear map from codes to unit-length embeddings, and the covariance of its errors."""

    features: Features
    weights: Array
    mean: Array
    errors: Array

    def __call__(self, codes: Array) -> Array:
        """Return the estimates."""
        parts = (self.features(codes[some]) @ self.weights for some in blocks(len(codes), 512))
        return np.asarray(self.mean + np.vstack(list(parts)))

    @classmethod
    def fit(cls, codes: Array, x: Array) -> Ridge:
        """Learn from most of the rows, with the penalty that does best on the last eighth."""
        features = Features(codes)
        x = unit(x)
        cut = len(x) * 7 // 8
        mean = x.mean(axis=0)
        held = features(codes[cut:])
        gram = np.zeros((held.shape[1],) * 2)
        moments = np.zeros((held.shape[1], x.shape[1]))
        for some in blocks(cut, 512):
            rows = features(codes[:cut][some])
            gram += rows.T @ rows
            moments += rows.T @ (x[:cut][some] - mean)
        fits = []
        for penalty in cut * np.array([1e-10, 1e-2, 0.3, 10, 1e4]):
            weights = ridge_weights(gram, moments, penalty)
            errors = x[cut:] - mean - held @ weights
            fits.append(cls(features, weights, mean, errors.T @ errors / len(errors)))
        return min(fits, key=lambda fit: np.trace(fit.errors))


def ridge_weights(gram: Array, moments: Array, penalty: float | Array) -> Array:
    """Return (gram + diag(penalty))⁻¹ moments, for every ridge regression in the audit."""
    system = gram.copy()
    system[np.diag_indices(len(gram))] += penalty
    return np.linalg.solve(system, moments)


def linear_regression(leak: Leak) -> Array:
    """Estimate by ridge regression."""
    return ridge_for(leak)(leak.all_codes[0])


def ridge_for(leak: Leak) -> Ridge:
    """Return the regression under a leak's first key."""
    return leak.once("ridge", lambda: Ridge.fit(*_examples(leak)))


def _examples(leak: Leak) -> tuple[Array, Array]:
    """Return the codes of some draws from the prior, and the draws."""
    count = max(FEWEST_DRAWS, int(DRAWS * min(1, 4 * leak.effort))) // len(leak.priors)
    x = leak.rng.permutation(np.vstack([one.sample(count, leak.rng) for one in leak.priors]))
    return np.vstack([leak.keyed[0].hash(x[some]) for some in blocks(len(x), 1, 500)]), x


def score_regression(leak: Leak) -> Array:
    """Regress the score on probes that point in all directions.

    For most schemes the score rises with the cosine, so the slope is the embedding's direction. It
    does not lean toward the average voice, and so keeps improving as many templates are averaged.
    """
    probes, solver = leak.once("isotropic probes", lambda: _probes(leak), any_key=True)
    # A signed permutation gives each key different probes, and leaves the solver valid.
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
