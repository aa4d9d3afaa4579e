"""Test normalisation by other enrolled users (Auckenthaler, Carey and Lloyd-Thomas, 2000).

Those users, the cohort, were recorded on the real channel and come from the real population, which
calibration data never quite does. Let s be the claimed user's score, and c₁ … c_K the same probe's
scores against the cohort. Let μ and σ be the mean and the within-probe standard deviation of
impostors' scores in the calibration data. Then

    mean     = (μ + Σ cⱼ) / (1 + K)
    variance = (40 σ² + Σ (cⱼ − c̄)²) / (40 + max(K − 1, 0))
    z        = (s − mean) / √variance

An attempt passes when s reaches its own threshold and z reaches another. So a cohort can only make
a decision stricter, whoever has enrolled in it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from roe._checks import Array, real, whole

COHORT_SIZE = 50  # more users change little
PRIOR_WEIGHT = 40  # of σ. Without it, the spread of a small cohort rejects most owners


@dataclass(frozen=True)
class Normalisation:
    """The calibrated constants of score normalisation. It holds nothing of any one voice.

    Attributes
    ----------
    mean, deviation : float
        μ and σ.
    sizes : tuple of int
        Some sizes of a cohort, K, in rising order.
    thresholds : tuple of float
        The threshold on z at each size. Between sizes, it is interpolated in log K.
    """

    mean: float
    deviation: float
    sizes: tuple[int, ...] = ()
    thresholds: tuple[float, ...] = ()

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Normalisation:
        """Return the normalisation whose fields were saved as JSON."""
        pairs = sorted(zip(record["sizes"], record["thresholds"], strict=True))
        sizes, thresholds = zip(*pairs, strict=True)
        return cls(
            real(record["mean"], "The impostors' mean"),
            real(record["deviation"], "The impostors' deviation", 0),
            tuple(whole(size, "A cohort's size", 1) for size in sizes),
            tuple(real(threshold, "A threshold on z") for threshold in thresholds),
        )

    def z_scores(self, scores: Array) -> Array:
        """Return z for each of some users, with the rest as cohort. The first axis is the user."""
        size = len(scores) - 1
        centred = scores - self.mean
        total = centred.sum(axis=0) - centred
        squares = np.sum(centred**2, axis=0) - centred**2
        scatter = np.maximum(squares - total**2 / max(size, 1), 0)
        variance = (PRIOR_WEIGHT * self.deviation**2 + scatter) / (PRIOR_WEIGHT + max(size - 1, 0))
        return np.asarray((centred - total / (1 + size)) / np.sqrt(variance))

    def accepts(self, scores: Array, threshold: float) -> Array:
        """Decide for each of some users, as in `z_scores`, given the threshold on the score."""
        accepted = scores >= threshold
        if size := len(scores) - 1:  # with no cohort, z is only the score on another scale
            limit = np.interp(np.log(size), np.log(self.sizes), self.thresholds)
            accepted &= self.z_scores(scores) >= limit
        return accepted
