"""Error rates with their intervals, as means over keys.

Each function takes scores of shape (n_keys, n_trials), the trials' labels, and their speakers, of
shape (n_trials, 2). Where the speakers are None, there is no interval.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from roe import metrics
from roe._checks import Array
from roe.metrics.binomial import NO_INTERVAL, Scores
from roe.metrics.intervals import eer_interval


class Estimate(NamedTuple):
    """A rate and its 95 % interval. NaN stands for what cannot be measured."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


def percent(*estimates: Estimate) -> list[float]:
    """Return estimates as the cells of a table."""
    return [100 * number for estimate in estimates for number in estimate]


def equal_error_rate(scores: Array, labels: Array, speakers: Array | None) -> Estimate:
    """Return the EER, if there are both kinds of trial."""
    if labels.all() or not labels.any():
        return Estimate()
    found = []
    for one in scores:
        interval = NO_INTERVAL
        if speakers is not None:
            owners = Scores.of(one[labels], speakers[labels, 1])
            interval = eer_interval(owners, Scores.of(one[~labels], speakers[~labels]))
        found.append((metrics.eer(one[labels], one[~labels]), *interval))
    return Estimate(*np.mean(found, axis=0).tolist())


def rates_at(
    thresholds: Sequence[float], scores: Array, labels: Array, speakers: Array | None
) -> tuple[Estimate, Estimate]:
    """Return the FMR and the FNMR, given a threshold for each key."""
    estimates = []
    for is_mated in (False, True):
        chosen = labels == is_mated
        if not chosen.any():
            estimates.append(Estimate())
        elif speakers is None:
            accepted = scores[:, chosen] >= np.array(thresholds)[:, None]
            estimates.append(Estimate(float(np.mean(accepted != is_mated))))
        else:
            who = speakers[chosen, 1] if is_mated else speakers[chosen]
            measure = Scores.fnmr if is_mated else Scores.fmr
            limits = [
                measure(Scores.of(one, who), np.array([threshold]))
                for one, threshold in zip(scores[:, chosen], thresholds, strict=True)
            ]
            estimates.append(Estimate(*np.mean(limits, axis=0).ravel().tolist()))
    return estimates[0], estimates[1]
