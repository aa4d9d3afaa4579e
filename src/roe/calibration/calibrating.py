"""Setting a threshold from labelled embeddings, on the path that `verify` takes."""

from __future__ import annotations

import math

from numpy.typing import ArrayLike

from roe._checks import real, whole
from roe.calibration.adaptation import Cosines, Reference
from roe.calibration.measurement import FEWEST_ERRORS, Measurement
from roe.calibration.operating_point import OperatingPoint
from roe.calibration.turning import TurnedImpostors
from roe.datasets.embeddings import Embeddings
from roe.errors import DataError, ParameterError
from roe.experiment.population import Population
from roe.schemes.base import Scheme, as_scheme
from roe.schemes.behaviour import Behaviour
from roe.schemes.builtin import DEFAULT_SCHEME
from roe.schemes.description import Description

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
    progress: bool = True,
) -> OperatingPoint:
    """Find the threshold at which `verify` accepts impostors at a given rate.

    The rate holds for people who sound like these. For others, and for a `Verifier`, go on with
    `OperatingPoint.adapt`.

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
        The most recordings that are averaged into one template. Averaging makes rejections rarer,
        and raises impostors' scores too. Three is a good number.
    probes : Embeddings, optional
        The same speakers on another channel, for users who enrol on one and log in on another.
        Only `embeddings` are then enrolled, and only these are probes.
    seed : int
        Draws the keys and the enrolments.
    progress : bool
        Whether to show a progress bar, once the work has taken a few seconds.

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
    _check_enough_speakers(population.n_people, fmr)
    cosines = Cosines(population, scheme, seed)
    turned = TurnedImpostors(measured, cosines.attempts.strangers, fmr)
    found = measured.threshold(turned.through(measured.impostors(fmr, progress)), fmr)
    threshold = found.value
    fnmr, fnmr_interval = measured.fnmr(threshold)
    if fnmr == 1 or (math.isnan(fnmr) and threshold > measured.best_score()):
        raise DataError(
            f"Nobody can pass the threshold, {threshold:.4g}, that fmr={fmr:g} needs: impostors "
            "score as high as any owner. Look for one recording under two speakers, or use a "
            "scheme with more codes, or a higher fmr."
        )
    return OperatingPoint(
        threshold=threshold,
        interval=found.interval,
        fmr=found.fmr,
        fmr_interval=found.fmr_interval,
        n_enroll=n_enroll,
        n_speakers=population.n_people,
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
        reference=Reference.of(cosines, fmr, *turned.table(threshold)),
    )


def _check_enough_speakers(count: int, fmr: float) -> None:
    pairs_of_speakers = FEWEST_ERRORS / fmr / USEFUL_RECORDINGS**2
    needed = max(3, math.ceil((1 + math.sqrt(1 + 8 * pairs_of_speakers)) / 2))
    if count < needed:
        raise DataError(
            f"Too few speakers for fmr={fmr:g}: these embeddings have {count}, and it takes "
            f"{needed}, however many recordings each has. Add speakers, or ask for a higher fmr."
        )
