"""The cost of log-likelihood ratios (Brümmer and du Preez, 2006), in bits.

    Cllr = (mean over mated of log₂(1 + e⁻ˢ) + mean over non-mated of log₂(1 + eˢ)) / 2

A system that always says "no evidence" costs 1.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from roe.metrics.rates import Curve, as_score_sets, error_rates


def cllr(mated: ArrayLike, non_mated: ArrayLike) -> float:
    """Return Cllr, which measures calibration as well as discrimination.

    Parameters
    ----------
    mated, non_mated : array_like of shapes (n_mated,) and (n_non_mated,)
        Natural logarithms of likelihood ratios. For other scores, such as cosines, use `min_cllr`.

    Examples
    --------
    >>> roe.metrics.cllr([0.0], [0.0])
    1.0
    """
    a, b = (scores.astype(np.float64) for scores in as_score_sets(mated, non_mated))
    return float((np.logaddexp(0, -a).mean() + np.logaddexp(0, b).mean()) / (2 * np.log(2)))


def min_cllr(mated: ArrayLike, non_mated: ArrayLike) -> float:
    """Return Cllr after the best calibration that keeps the scores' order.

    Parameters
    ----------
    mated, non_mated : array_like of shapes (n_mated,) and (n_non_mated,)
        Any scores.
    """
    return lowest_cllr(error_rates(mated, non_mated))


def lowest_cllr(curve: Curve) -> float:
    """Return minCllr, from the error curve."""
    from scipy.optimize import isotonic_regression
    from scipy.special import xlogy

    # p and q are the mated and non-mated shares between two corners of the DET curve, so equal
    # scores stay together. Pooling adjacent violators gives the best posterior at even odds.
    _, fmr, fnmr = curve
    shares = np.stack([np.diff(fnmr), -np.diff(fmr)])
    p, q = shares[:, shares.sum(axis=0) > 0]
    posterior = isotonic_regression(p / (p + q), weights=p + q).x
    return abs(float(np.sum(xlogy(p, posterior) + xlogy(q, 1 - posterior)) / (2 * np.log(2))))
