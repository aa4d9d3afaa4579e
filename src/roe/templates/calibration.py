"""Setting a threshold from labelled embeddings, on the path that `verify` takes."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from roe.errors import DataError, EmbeddingError
from roe.errors.checks import Array, as_labels, real, whole
from roe.hashing.embeddings import checked_embeddings
from roe.keys import Key
from roe.metrics import threshold_at_fmr, threshold_intervals
from roe.schemes import Scheme
from roe.schemes.base import as_scheme
from roe.templates.verification import DEFAULT_SCHEME, average

FEWEST_ERRORS = 3  # the rule of three: fewer pairs cannot support the rate even with no error
ENOUGH_ERRORS = 2000  # pairs are sampled once this many false matches are expected
FEWEST_KEYS = 200


@dataclass(frozen=True)
class OperatingPoint:
    """A calibrated threshold. Intervals are 95 % ones, from a bootstrap over speakers.

    Attributes
    ----------
    threshold : float
        For `verify`.
    interval : tuple of float
        Where the threshold would fall with other speakers like these.
    fmr : float
        The false match rate measured at the threshold; never above the one asked for.
    fmr_interval : tuple of float
        The rate that this threshold would give with other speakers like these.
    n_enroll, n_speakers, n_non_mated : int
        Recordings in each enrolment, speakers, and scores behind these figures.
    """

    threshold: float
    interval: tuple[float, float]
    fmr: float
    fmr_interval: tuple[float, float]
    n_enroll: int
    n_speakers: int
    n_non_mated: int


def calibrate(
    embeddings: ArrayLike,
    speakers: ArrayLike,
    scheme: Scheme = DEFAULT_SCHEME,
    fmr: float = 1e-3,
    n_enroll: int = 1,
    *,
    seed: int = 0,
) -> OperatingPoint:
    """Find the threshold at which `verify` accepts impostors at a given rate.

    Parameters
    ----------
    embeddings : array_like of shape (n, dim)
        From the encoder, and if possible the channel, that will be in use.
    speakers : array_like of shape (n,)
        Who speaks in each. At least 3 / fmr pairs must be of different speakers.
    scheme : Scheme
        The scheme given to `enroll`.
    fmr : float
        The false match rate to hold, as a fraction.
    n_enroll : int
        Recordings given to `enroll`. Averaging raises impostors' scores too, so this must match.
    seed : int
        Draws the keys, enrolments and resamples.

    Returns
    -------
    OperatingPoint

    Examples
    --------
    >>> data = roe.datasets.builtin()
    >>> point = roe.calibrate(data.embeddings, data.speakers, fmr=1e-3)
    >>> point.interval[0] < point.threshold < point.interval[1]
    True
    """
    x = checked_embeddings(embeddings)
    if x.ndim != 2:
        raise EmbeddingError(f"calibrate takes embeddings of shape (n, dim), not {x.shape}.")
    names, who = np.unique(as_labels(speakers, "speakers", len(x)), return_inverse=True)
    fmr, n_enroll = real(fmr, "fmr", 0, 1), whole(n_enroll, "n_enroll", 1)
    _check_enough(np.bincount(who), fmr, n_enroll)
    scores, pairs = _impostor_scores(x, who, as_scheme(scheme), n_enroll, ENOUGH_ERRORS / fmr, seed)
    threshold = threshold_at_fmr(scores, fmr)
    interval, fmr_interval = threshold_intervals(scores, pairs, fmr=fmr, seed=seed)
    measured = float(np.mean(scores >= threshold))
    return OperatingPoint(
        threshold, interval, measured, fmr_interval, n_enroll, len(names), len(scores)
    )


def _check_enough(counts: Array, fmr: float, n_enroll: int) -> None:
    if not np.any(counts >= n_enroll):
        raise DataError(f"No speaker has the n_enroll={n_enroll} recordings of one enrolment.")
    total, probes_only = int(counts.sum()), counts[counts < n_enroll]
    unusable = int(np.sum(counts[counts >= n_enroll] ** 2) + probes_only.sum() ** 2)
    pairs, needed = (total**2 - unusable) // 2, math.ceil(FEWEST_ERRORS / fmr)
    if pairs < needed:
        raise DataError(
            f"Too few non-mated pairs for fmr={fmr:g}: these embeddings give {pairs:,}, and it "
            f"takes {needed:,}. Add speakers, or ask for a higher fmr."
        )


def _impostor_scores(
    x: Array, who: Array, scheme: Scheme, n_enroll: int, most: float, seed: int
) -> tuple[Array, Array]:
    """Enrol each speaker as often as they have recordings, under many keys, and try the others."""
    master, rng = Key.from_seed(seed), np.random.default_rng(seed)
    enrolled = np.flatnonzero(np.bincount(who) >= n_enroll)
    rounds = math.ceil(FEWEST_KEYS / len(enrolled))
    n_probes = math.ceil(most / (rounds * np.isin(who, enrolled).sum()))
    scores, pairs = [], []
    for turn, speaker in enumerate(np.tile(enrolled, rounds)):
        own, others = (
            rng.permutation(np.flatnonzero(who == speaker)),
            np.flatnonzero(who != speaker),
        )
        members = own[(np.arange(len(own))[:, None] + np.arange(n_enroll)) % len(own)]
        probes = rng.choice(others, min(n_probes, len(others)), replace=False)
        key = master.derive("calibrate", str(turn))
        scores.append(
            scheme.score_all(scheme.hash(average(x[members]), key), x[probes], key).ravel()
        )
        impostors = np.tile(who[probes], len(own))
        pairs.append(np.stack([np.full_like(impostors, speaker), impostors], 1, dtype=np.int32))
    return np.concatenate(scores), np.concatenate(pairs)
