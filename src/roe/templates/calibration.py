"""Setting a threshold from labelled embeddings, on the path that `verify` takes."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import real, whole
from roe.datasets.embeddings import Embeddings
from roe.errors import DataError, ParameterError
from roe.schemes.base import Scheme, as_scheme
from roe.schemes.checks import Behaviour
from roe.schemes.description import Description
from roe.templates.measurement import FEWEST_ERRORS, Measurement
from roe.templates.operating_point import OperatingPoint
from roe.templates.panels import calibrate_normalisation
from roe.templates.population import Population
from roe.templates.stranger_limits import calibrate_limits
from roe.templates.verification import DEFAULT_SCHEME

USEFUL_RECORDINGS = 4  # further recordings of one speaker tell little about strangers


def calibrate(
    embeddings: Embeddings | ArrayLike,
    speakers: ArrayLike | Scheme | None = None,
    scheme: Scheme = DEFAULT_SCHEME,
    fmr: float = 1e-3,
    n_enroll: int = 1,
    *,
    probes: Embeddings | None = None,
    seed: int = 0,
) -> OperatingPoint:
    """Find the threshold at which a `Verifier`, or `verify`, accepts impostors at a given rate.

    Parameters
    ----------
    embeddings : Embeddings, or array_like of shape (n, dim)
        From the encoder that will be in use and, as nearly as you can, from the channel.
        It takes 3 speakers for an FMR of 10 %, 7 for 1 %, 20 for 0.1 % and 62 for 0.01 %, with
        four recordings each. With fewer recordings it takes more speakers.
    speakers : array_like of shape (n,), optional
        Who speaks in each row of an array. An array has no groups, which makes the FNMR
        optimistic. Embeddings have their speakers, so the scheme may follow them directly.
    scheme : Scheme
        The scheme given to `enroll`.
    fmr : float
        The false match rate to hold, as a fraction.
    n_enroll : int
        Recordings given to `enroll`. Averaging raises impostors' scores too, so this must match.
        A `Verifier` keeps a template for each recording, and takes 1.
    probes : Embeddings, optional
        The same speakers on another channel, for users who enrol on one and log in on another.
        Only `embeddings` are then enrolled, and only these are probes.
    seed : int
        Draws the keys and the enrolments.

    Returns
    -------
    OperatingPoint

    Examples
    --------
    >>> point = roe.calibrate(roe.datasets.builtin(), fmr=1e-3)
    >>> point.interval[0] < point.threshold < point.interval[1]
    True
    """
    if isinstance(speakers, Scheme):
        if scheme is not DEFAULT_SCHEME:
            raise ParameterError(
                "After the scheme, name the rest: calibrate(data, scheme, fmr=...)."
            )
        scheme = speakers
        speakers = None
    if isinstance(embeddings, Embeddings) != (speakers is None):
        raise ParameterError(
            "calibrate takes Embeddings and an instance of a scheme, as in calibrate(data, "
            "roe.DenseRoE()), or an array and its speakers."
        )
    data = (
        embeddings if isinstance(embeddings, Embeddings) else Embeddings(embeddings, None, speakers)
    )
    fmr = real(fmr, "fmr", 0, 1)
    n_enroll = whole(n_enroll, "n_enroll", 1)
    population = Population(data, n_enroll, probes)
    measured = Measurement(population, as_scheme(scheme), seed)
    measured.check_enough_pairs(fmr)
    sides = population.enrolled, population.probes
    n_speakers = min(int(np.count_nonzero(side.counts)) for side in sides)
    _check_enough_speakers(n_speakers, fmr)
    found = measured.threshold(fmr)
    threshold = found.value
    fnmr, fnmr_interval = measured.fnmr(measured.owners.scores >= threshold)
    if fnmr == 1 or (math.isnan(fnmr) and threshold > measured.best_score()):
        raise DataError(
            f"Nobody can pass the threshold, {threshold:.4g}, that fmr={fmr:g} needs: impostors "
            "score as high as any owner. Look for one recording under two speakers, or use a "
            "scheme with more codes, or a higher fmr."
        )
    normalisation = calibrate_normalisation(measured, fmr)
    return OperatingPoint(
        threshold=threshold,
        interval=found.interval,
        fmr=found.fmr,
        fmr_interval=found.fmr_interval,
        n_enroll=n_enroll,
        n_speakers=n_speakers,
        n_non_mated=found.n_scores,
        fnmr=fnmr,
        fnmr_interval=fnmr_interval,
        dim=data.embeddings.shape[1],
        description=Description(scheme).stored.decode(),
        weights=Description(scheme).weights,
        scheme=scheme,
        encoder=data.encoder or population.probes.data.encoder,
        notes=measured.notes,
        behaviour=Behaviour.of(scheme, data.embeddings, n_enroll),
        normalisation=normalisation,
        stranger_limits=calibrate_limits(measured) if normalisation else None,
    )


def _check_enough_speakers(count: int, fmr: float) -> None:
    pairs_of_speakers = FEWEST_ERRORS / fmr / USEFUL_RECORDINGS**2
    needed = max(3, math.ceil((1 + math.sqrt(1 + 8 * pairs_of_speakers)) / 2))
    if count < needed:
        raise DataError(
            f"Too few speakers for fmr={fmr:g}: these embeddings have {count}, and it takes "
            f"{needed}, however many recordings each has. Add speakers, or ask for a higher fmr."
        )
