"""The table of thresholds for impostors whose cosines have all risen by some shift, δ.

An impostor's probe y has the cosine c with an enrolment e. It is turned toward e, in their plane,
until the cosine is c + δ. The scheme itself scores the turned probes, so any scheme has a table.

Each pair needs its own probes, so the pairs are sampled. They are ranked by cosine and cut into
strata that widen geometrically. One pair stands for each stratum, with its width as weight. So the
closest pairs, which make most false matches, are all there.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from roe._checks import Array
from roe._embeddings import unit
from roe.calibration.measurement import Impostors, Measurement
from roe.metrics.rates import allowed_errors
from roe.schemes.fitted import after_map

MAX_SHIFT = 0.7
# The shifts, as shares of the shift that would bring false matches to a cosine of 1.
STEPS = np.array([0, 0.125, 0.25, 0.375, 0.5, 0.625, 0.75, 0.875, 0.95, 0.99])
STRATA = 12  # for each factor of e in rank


class TurnedImpostors:
    """Collects the scores of turned probes, as blocks of impostors pass through."""

    def __init__(self, measured: Measurement, strangers: Array, fmr: float) -> None:
        self._measured = measured
        self._fmr = fmr
        self._rng = np.random.default_rng(measured.seed)
        room = max(0.0, 1 - np.quantile(strangers, 1 - fmr))
        self._shifts = STEPS * min(MAX_SHIFT / STEPS[-1], room)
        self._scores: list[Array] = []
        self._weights: list[Array] = []

    def through(self, impostors: Iterable[Impostors]) -> Iterator[Impostors]:
        """Yield the blocks unchanged."""
        for block in impostors:
            self._score(block)
            yield block

    def table(self, threshold: float) -> tuple[Array, Array]:
        """Return shifts and their thresholds, from the unshifted one to the last that can pass."""
        weights = np.concatenate(self._weights)
        allowed = allowed_errors(int(weights.sum()), self._fmr)
        found = [threshold]
        for scores in np.hstack(self._scores):
            order = np.argsort(-scores)
            rejected = order[np.searchsorted(weights[order].cumsum(), allowed, side="right")]
            found.append(np.nextafter(scores[rejected], np.inf))
        thresholds = np.maximum.accumulate(found)
        can_pass = thresholds <= max(threshold, self._measured.best_score())
        return self._shifts[can_pass], thresholds[can_pass]

    def _score(self, block: Impostors) -> None:
        population = self._measured.population
        scheme = self._measured.scheme
        e = unit(after_map(scheme, block.enrolments.averages())).astype(np.float32)
        y = after_map(scheme, population.probes.x[block.rows]).astype(np.float32, copy=False)
        cosines = e @ y.T / np.sqrt(np.vecdot(y, y))
        pairs, weights = stratified(cosines.ravel(), self._rng)
        left, right = np.unravel_index(pairs, cosines.shape)
        probes = turned(y[right], e[left], self._shifts[1:])
        keyed = block.keyed.parameters if scheme.fitted_map else block.keyed
        scores = keyed.score(block.codes[np.tile(left, len(probes))], np.concatenate(probes))
        self._scores.append(scores.reshape(len(probes), -1))
        self._weights.append(weights)


def stratified(values: Array, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the places of a sample that is densest among the highest values, and its weights."""
    count = len(values)
    ranks = np.exp(np.arange(0, np.log(count + 1), 1 / STRATA)).astype(int) - 1
    edges = np.union1d(ranks, [count])
    return np.argsort(-values)[rng.integers(edges[:-1], edges[1:])], np.diff(edges)


def turned(y: Array, e: Array, shifts: Array) -> Array:
    """Turn each row of y toward its unit vector e, by each shift: shape (n_shifts, n, dim).

    The rows keep their lengths, and no cosine rises above 1.
    """
    lengths = np.sqrt(np.vecdot(y, y))
    along = np.vecdot(y, e)
    across = unit(y - along[:, None] * e).astype(y.dtype)
    cosines = (along / lengths + shifts[:, None]).clip(-1, 1)
    weights = lengths[:, None] * np.stack([cosines, np.sqrt(1 - cosines**2)], axis=-1)
    planes = np.stack([e, across], axis=1)
    return np.asarray(weights.astype(y.dtype).swapaxes(0, 1) @ planes).swapaxes(0, 1)
