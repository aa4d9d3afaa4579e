"""Error rates, and the figures read off them.

Hash scores tie, so rates are only taken at distinct thresholds: no threshold can separate equal
scores, and the order of the trials cannot change any figure.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, as_array, real
from roe.errors import DataError

P_TARGET = 0.05
FEW_VALUES = 10
NEAR_EQUAL = 0.1  # the difference between FMR and FNMR at which an EER still describes a threshold
MANY_TIES = 10
LABELS = ((0, 1), (-1, 1))

Curve = tuple[Array, Array, Array]  # as `error_rates` returns it


def error_rates(mated: ArrayLike, non_mated: ArrayLike) -> tuple[Array, Array, Array]:
    """Return the corners of the ROC or DET curve; straight lines join them.

    Parameters
    ----------
    mated, non_mated : array_like of shapes (n_mated,) and (n_non_mated,)
        Scores.

    Returns
    -------
    thresholds, fmr, fnmr : ndarray of shape (n_points,)
        In rising order of threshold, from accepting all to accepting none.
    """
    mated, non_mated = map(np.sort, as_score_sets(mated, non_mated))
    # The curve only turns where the rarer kind of score occurs.
    turns = np.unique(min(mated, non_mated, key=len)).astype(np.float64)
    beside = np.stack([turns, np.nextafter(turns, np.inf)], axis=1).ravel()
    thresholds = np.concatenate([[-np.inf], beside, [np.inf]])
    fmr = (len(non_mated) - np.searchsorted(non_mated, thresholds)) / len(non_mated)
    return thresholds, fmr, np.searchsorted(mated, thresholds) / len(mated)


def eer(mated: ArrayLike, non_mated: ArrayLike) -> float:
    """Return the equal error rate, interpolated between distinct thresholds.

    Parameters
    ----------
    mated, non_mated : array_like of shapes (n_mated,) and (n_non_mated,)
        Scores.

    Examples
    --------
    >>> roe.metrics.eer([0.9, 0.8, 0.7, 0.2], [0.6, 0.3, 0.1, 0.0])
    0.25
    """
    return crossing(*error_rates(mated, non_mated)[1:])


def threshold_at_fmr(non_mated: ArrayLike, fmr: float = 1e-3) -> float:
    """Return the lowest threshold whose false match rate is at most `fmr`.

    Parameters
    ----------
    non_mated : array_like of shape (n,)
        Scores, at least 1 / fmr of them: fewer cannot show that rate.
    fmr : float
        A fraction in [0, 1). At 0, the threshold is just above the highest score.
    """
    scores = as_scores(non_mated, "non_mated")
    n = len(scores)
    fmr = 0.0 if fmr == 0 else real(fmr, "fmr", 0, 1)
    if not can_show(n, fmr):
        raise DataError(
            f"{n:,} non-mated scores cannot show fmr={fmr:g}: it takes {math.ceil(1 / fmr):,}. "
            "Add trials, or ask for a higher fmr."
        )
    allowed = allowed_errors(n, fmr)
    highest_rejected = np.partition(scores, n - 1 - allowed)[n - 1 - allowed]
    # Step up in the scores' own dtype: a float64 step would be lost when compared with float32.
    return float(np.nextafter(highest_rejected, scores.dtype.type(np.inf)))


def tmr_at_fmr(mated: ArrayLike, non_mated: ArrayLike, fmr: float = 1e-3) -> float:
    """Return the true match rate at `threshold_at_fmr`.

    Parameters
    ----------
    mated, non_mated : array_like of shapes (n_mated,) and (n_non_mated,)
        Scores.
    fmr : float
        A fraction in [0, 1).
    """
    mated, non_mated = as_score_sets(mated, non_mated)
    return float(np.mean(mated >= np.float64(threshold_at_fmr(non_mated, fmr))))


def min_dcf(
    mated: ArrayLike,
    non_mated: ArrayLike,
    *,
    p_target: float = P_TARGET,
    c_miss: float = 1.0,
    c_fa: float = 1.0,
) -> float:
    """Return the minimum detection cost, normalised so that ignoring the scores costs 1.

    Parameters
    ----------
    mated, non_mated : array_like of shapes (n_mated,) and (n_non_mated,)
        Scores.
    p_target : float
        Prior of a mated trial. The default is that of RawNet3's published figure.
    c_miss, c_fa : float
        Costs of a false rejection and of a false match.
    """
    miss = real(c_miss, "c_miss", 0) * real(p_target, "p_target", 0, 1)
    false_match = real(c_fa, "c_fa", 0) * (1 - p_target)
    return lowest_cost(error_rates(mated, non_mated), miss, false_match)


def d_prime(mated: ArrayLike, non_mated: ArrayLike) -> float:
    """Return d′: the difference of the two means, over the root of the mean variance.

    Parameters
    ----------
    mated, non_mated : array_like of shapes (n_mated,) and (n_non_mated,)
        Scores.
    """
    a, b = as_score_sets(mated, non_mated)
    if np.ptp(a) == np.ptp(b) == 0:
        return math.copysign(math.inf, a[0] - b[0]) if a[0] != b[0] else 0.0
    difference = a.mean(dtype=np.float64) - b.mean(dtype=np.float64)
    variance = (a.var(dtype=np.float64) + b.var(dtype=np.float64)) / 2
    return float(difference / math.sqrt(variance))


def crossing(fmr: Array, fnmr: Array) -> float:
    """Return the rate at which a falling FMR meets a rising FNMR."""
    after = int(np.argmax(fnmr >= fmr))
    before = after - 1
    gap_before = fmr[before] - fnmr[before]
    gap_after = fnmr[after] - fmr[after]
    share = gap_before / (gap_before + gap_after)
    return float(fnmr[before] + share * (fnmr[after] - fnmr[before]))


def lowest_cost(curve: Curve, miss: float, false_match: float) -> float:
    """Return minDCF, given each kind of error's cost times its prior."""
    _, fmr, fnmr = curve
    return float(np.min(miss * fnmr + false_match * fmr) / min(miss, false_match))


def min_dcf_threshold(thresholds: Array, fmr: Array, fnmr: Array, p_target: float) -> float:
    """Return the threshold of the lowest detection cost, with equal costs."""
    return float(thresholds[np.argmin(p_target * fnmr + (1 - p_target) * fmr)])


def rates_around_tie(mated: Array, non_mated: Array, curve: Curve) -> list[tuple[float, float]]:
    """Return the (FMR, FNMR) on each side of the EER, if tied scores keep both points far away.

    Where scores take few values, such as accept and reject, the FMR and the FNMR jump past each
    other. No threshold then gives the interpolated EER.
    """
    thresholds, fmr, fnmr = curve
    after = int(np.argmax(fnmr >= fmr))
    if fnmr[after] == fmr[after]:
        return []
    scores = np.concatenate([mated, non_mated])
    between = scores[(scores >= thresholds[after - 1]) & (scores < thresholds[after])]
    if len(between) < MANY_TIES or np.ptp(between) > 0:
        return []
    jump = max(fmr[after - 1] - fmr[after], fnmr[after] - fnmr[after - 1])
    nearest = min(fmr[after - 1] - fnmr[after - 1], fnmr[after] - fmr[after])
    if not has_few_values(mated, non_mated) and (jump <= 0.5 or nearest <= NEAR_EQUAL):
        return []
    return [(float(fmr[side]), float(fnmr[side])) for side in (after - 1, after)]


def has_few_values(mated: Array, non_mated: Array) -> bool:
    """Tell whether many scores take only a few values, as accept and reject do."""
    is_many = len(mated) + len(non_mated) > FEW_VALUES
    if not is_many or len(np.unique(non_mated[:1000])) > FEW_VALUES:  # avoids sorting all scores
        return False
    return len(np.union1d(mated, non_mated)) <= FEW_VALUES


def allowed_errors(count: int, fmr: float) -> int:
    """Return the most false matches among `count` non-mated scores that stay within `fmr`."""
    allowed = round(fmr * count)
    return allowed - 1 if allowed / count > fmr else allowed


def can_show(count: int, fmr: float) -> bool:
    """Tell whether `count` non-mated scores are enough to measure this FMR."""
    return fmr == 0 or 1 / count <= fmr


def as_score_sets(mated: ArrayLike, non_mated: ArrayLike) -> tuple[Array, Array]:
    """Return mated and non-mated scores, refusing scikit-learn's (labels, scores) arguments."""
    both = as_scores(mated, "mated"), as_scores(non_mated, "non_mated")
    if len(both[0]) != len(both[1]):
        return both
    for labels, scores in (both, both[::-1]):
        extremes = labels.min(), labels.max()
        if extremes in LABELS and np.isin(labels, extremes).all() and len(np.unique(scores)) > 2:
            raise DataError(
                "This looks like scores and their labels. Pass the mated scores and then the "
                "non-mated scores: (scores[labels == 1], scores[labels != 1])."
            )
    return both


def as_scores(value: ArrayLike, name: str) -> Array:
    """Return a flat array of one or more finite scores."""
    scores = as_array(value, name).ravel()
    if not scores.size:
        raise DataError(f"There are no {name} scores. Check the trials and their labels.")
    if not np.isfinite(scores).all():
        raise DataError(f"{name} holds {np.sum(~np.isfinite(scores))} scores that are not finite.")
    return scores if scores.dtype.kind == "f" else scores.astype(np.float64)
