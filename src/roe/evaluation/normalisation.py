"""Adaptive score normalisation (AS-norm), as WeSpeaker's score_norm.py defines it.

Each side of a trial is scored against a cohort of other people. With μ and σ the mean and the
standard deviation of a side's `top` highest scores, a trial's score s becomes

    ((s − μ_enrolment) / σ_enrolment + (s − μ_probe) / σ_probe) / 2

Under a scheme, the cohort serves as probes against an enrolment, and as templates against a probe.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from roe._checks import Array
from roe._embeddings import blocks
from roe.errors import DataError
from roe.schemes.keyed import Keyed

BLOCK_SCORES = 2**22


@dataclass(frozen=True)
class Cohort:
    """Embeddings of other people, and how many of the closest count."""

    x: Array
    top: int

    def of_codes(self, keyed: Keyed, codes: Array) -> Array:
        """Return shape (len(codes), 2): μ and σ of each enrolment."""
        probes = keyed.probe(self.x)
        parts = blocks(len(codes), max(len(probes), codes.shape[1]), BLOCK_SCORES)
        return np.vstack([self._moments(keyed.matcher.grid(codes[p], probes)) for p in parts])

    def of_probes(self, keyed: Keyed, y: Array, rows: Array) -> Array:
        """Return shape (len(rows), 2): μ and σ of each of y[rows]."""
        codes = keyed.hash(self.x)
        used, places = np.unique_inverse(rows)
        parts = blocks(len(used), max(len(codes), y.shape[1]), BLOCK_SCORES)
        moments = [self._moments(keyed.score_all(codes, y[used[p]]).T) for p in parts]
        return np.vstack(moments)[places]

    @staticmethod
    def normalise(scores: Array, *sides: Array) -> Array:
        """Return normalised scores, given μ and σ of both sides of each trial."""
        return np.asarray(sum((scores - side[:, 0]) / side[:, 1] for side in sides) / 2)

    def _moments(self, scores: Array) -> Array:
        top = min(self.top, scores.shape[1])
        best = np.partition(scores, -top, axis=1)[:, -top:]
        if not np.ptp(best, axis=1).all():
            raise DataError(
                f"A recording's {top} best scores against the cohort are all equal, so they give "
                "no scale. Use a larger cohort, or raise cohort_top."
            )
        return np.column_stack([best.mean(axis=1), best.std(axis=1)])
