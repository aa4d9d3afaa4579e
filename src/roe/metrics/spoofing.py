"""The architecture-agnostic detection cost, a-DCF (Shim et al., 2024).

With a prior π and a cost c for each of mated, non-mated and spoofed trials,

    a-DCF = Σ π · c · (that kind's error rate) / min(cost of rejecting all, cost of accepting all)
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, as_array, shown
from roe.errors import ParameterError
from roe.metrics.rates import as_score_sets, as_scores

PRIORS = (0.9405, 0.0095, 0.05)
COSTS = (1, 10, 10)


def min_a_dcf(
    mated: ArrayLike,
    non_mated: ArrayLike,
    spoofed: ArrayLike,
    priors: Sequence[float] = PRIORS,
    costs: Sequence[float] = COSTS,
) -> float:
    """Return the minimum a-DCF, normalised so that ignoring the scores costs 1.

    No threshold splits equal scores.

    Parameters
    ----------
    mated, non_mated, spoofed : array_like of shapes (n_mated,), (n_non_mated,) and (n_spoofed,)
        Scores.
    priors : three floats
        The priors of those three kinds of trial, which add up to 1. The defaults are ASVspoof 5's.
    costs : three floats
        The costs of rejecting a mated trial, accepting a non-mated trial, and accepting a spoof.

    Examples
    --------
    >>> roe.metrics.min_a_dcf([2, 3], [0, 1], [1, 2], priors=(0.5, 0.25, 0.25), costs=(1, 1, 1))
    0.25
    """
    shares = _three(priors, "priors")
    if not math.isclose(shares.sum(), 1, abs_tol=1e-6):
        raise ParameterError(f"priors must add up to 1, and {shown(priors)} do not.")
    weights = shares * _three(costs, "costs")
    default_cost = min(weights[0], weights[1:].sum())
    if not default_cost:
        raise ParameterError("A rejected mated trial must cost something, and so must an impostor.")
    kinds = [*as_score_sets(mated, non_mated), as_scores(spoofed, "spoofed")]
    kinds = [np.sort(scores.astype(np.float64)) for scores in kinds]
    # Raising a threshold to the next mated score costs nothing, so only mated scores are tried.
    thresholds = np.append(np.unique(kinds[0]), np.inf)
    rejected = [np.searchsorted(scores, thresholds) / len(scores) for scores in kinds]
    errors = np.stack([rejected[0], 1 - rejected[1], 1 - rejected[2]])
    return float(np.min(weights @ errors) / default_cost)


def _three(values: Sequence[float], name: str) -> Array:
    array = as_array(values, name).astype(float)
    if array.shape != (3,) or not (np.isfinite(array) & (array >= 0)).all():
        raise ParameterError(f"{name} takes three numbers of 0 or more, not {shown(values)}.")
    return array
