"""A threshold that knows what it was calibrated for."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, field, fields
from typing import Any

import numpy as np

from roe._checks import PathLike, as_path, real, whole
from roe._embeddings import as_embeddings
from roe._files import json_record, write_record
from roe.datasets.embeddings import Embeddings, as_data, check_encoder
from roe.errors import DataError, ParameterError, TemplateError
from roe.schemes import Fitted, Scheme
from roe.schemes.checks import Behaviour
from roe.schemes.description import Description, scheme_for
from roe.schemes.fitted import fitted_from_record, fitted_record
from roe.templates.format import Context, context_parts
from roe.templates.measurement import Measurement, Rates
from roe.templates.normalisation import Normalisation
from roe.templates.panels import OWNERS_LEVEL, Simulation
from roe.templates.population import Population
from roe.templates.stranger_limits import StrangerLimits

FORMAT = 3
NESTED: dict[str, Any] = {
    "behaviour": Behaviour,
    "normalisation": Normalisation,
    "stranger_limits": StrangerLimits,
}


@dataclass(frozen=True, repr=False)
class OperatingPoint:
    """A threshold, with its error rates and the scheme that it is for. `calibrate` makes one.

    Pass it whole to a `Verifier` or to `verify`, which check that it fits the templates. Its rates
    are those of the threshold alone, as fractions; `rates` gives those of a `Verifier`. Intervals
    are 95 % ones, and allow for trials that share a speaker.

    Attributes
    ----------
    threshold : float
        The lowest score that is accepted.
    interval : tuple of float
        Where the threshold would fall with other speakers like these.
    fmr, fnmr : float
        The false match rate at the threshold, never above the one asked for, and the share of the
        owners' attempts that it rejects, across groups: NaN if there are no such attempts.
    fmr_interval, fnmr_interval : tuple of float
        The rates that this threshold would give with other speakers like these.
    n_enroll, n_speakers, n_non_mated, dim : int
        Recordings in each enrolment, speakers, impostors' scores, and the embeddings' dimension.
    scheme : Scheme or None
        None for a custom scheme that `load` was not given.
    encoder : str or None
        The id of the encoder behind the data; None if the data did not name one.
    notes : tuple of str
        Warnings about the data, to report with the rates.
    description, weights : str
        The scheme's settings as JSON, and a digest of any other arrays that it holds.
    behaviour : object or None
        A custom scheme's scores on fixed synthetic pairs. A scheme that gives others is refused.
    normalisation, stranger_limits : object or None
        The few numbers with which a `Verifier` normalises scores, and tells two voices in an
        enrolment. None in a point that was saved before 0.4.0.
    """

    threshold: float
    interval: tuple[float, float]
    fmr: float
    fmr_interval: tuple[float, float]
    n_enroll: int
    n_speakers: int
    n_non_mated: int
    fnmr: float = field(compare=False)  # NaN equals nothing
    fnmr_interval: tuple[float, float] = field(compare=False)
    dim: int
    description: str
    scheme: Scheme | None = field(compare=False)
    encoder: str | None = None
    notes: tuple[str, ...] = ()
    weights: str | None = None
    behaviour: Behaviour | None = None
    normalisation: Normalisation | None = None
    stranger_limits: StrangerLimits | None = None

    def rates(
        self,
        data: Embeddings,
        *,
        probes: Embeddings | None = None,
        users: int | None = None,
        seed: int = 0,
    ) -> Rates:
        """Measure this point on other recordings, such as those of another channel.

        Parameters
        ----------
        data : Embeddings
            From the same encoder, with two speakers or more.
        probes : Embeddings, optional
            The same speakers on the channel of the attempts, as in `calibrate`.
        users : int, optional
            Measure a `Verifier` with this many users, against impostors who are not enrolled. Each
            user has one template; with `n_enroll` over 1, that is `verify` with a cohort. The
            rates are means over such verifiers, and the data needs one more speaker, up to 52. By
            default the threshold is measured alone, as `verify` applies it without a cohort.
        seed : int
            Draws the keys and the enrolments.
        """
        as_embeddings(as_data(data).embeddings, self.dim)
        population = Population(data, self.n_enroll, probes)
        check_encoder(self.encoder, "the threshold", data, "the data")
        check_encoder(self.encoder, "the threshold", population.probes.data, "the probes")
        if population.n_pairs == 0:
            raise DataError("A false match rate needs two speakers or more.")
        measured = Measurement(population, scheme_of(self), seed)
        expected = max(self.fmr, 1e-5)
        if users is None:
            fmr, fmr_interval = measured.fmr(measured.impostors_accepted(self.threshold, expected))
            fnmr, fnmr_interval = measured.fnmr(measured.owners.scores >= self.threshold)
        else:
            users = whole(users, "users", 1)
            verifiers = Simulation(measured, self.threshold, normalisation_of(self), users)
            fmr, fmr_interval = measured.fmr(verifiers.impostors_accepted(expected))
            fnmr, fnmr_interval = measured.fnmr(verifiers.owners_accepted(), OWNERS_LEVEL)
        return Rates(fmr, fnmr, fmr_interval, fnmr_interval, measured.notes)

    def save(self, path: PathLike) -> None:
        """Write a JSON file, with the map of a fitted scheme.

        Parameters
        ----------
        path : str or path
            Used as it is.
        """
        record = {one.name: getattr(self, one.name) for one in fields(self)}
        if math.isnan(self.fnmr):
            record |= {"fnmr": None, "fnmr_interval": [None, None]}
        record["scheme"] = fitted_record(self.scheme) if isinstance(self.scheme, Fitted) else None
        record |= {name: asdict(record[name]) for name in NESTED if record[name]}
        write_record(as_path(path), "operating point", FORMAT, record)

    @classmethod
    def load(cls, path: PathLike, scheme: Scheme | None = None) -> OperatingPoint:
        """Return the point that `save` wrote.

        Parameters
        ----------
        path : str or path
            The file.
        scheme : Scheme, optional
            A custom scheme, for `rates`. If it is fitted, the one given to `fit` will do.
        """
        with json_record(as_path(path), "operating point", FORMAT) as record:
            values: dict[str, Any] = {"description": record.pop("description")}
            # Format 1 lacks the next three.
            values["encoder"] = record.pop("encoder", None)
            values["notes"] = tuple(record.pop("notes", ()))
            values["weights"] = record.pop("weights", None)
            for name, kind in NESTED.items():  # formats 1 and 2 lack these
                if nested := record.pop(name, None):
                    values[name] = kind.from_record(nested)
            try:
                whole_scheme = scheme
                if fitted := record.pop("scheme"):
                    whole_scheme = fitted_from_record(fitted, scheme, "")
                values["scheme"] = scheme_for(values["description"].encode(), whole_scheme, "")
            except TemplateError:
                if scheme is not None:
                    raise
                values["scheme"] = None
            values["threshold"] = real(record.pop("threshold"), f"{path}: threshold")
            for name in ("n_enroll", "n_speakers", "n_non_mated", "dim"):
                values[name] = whole(record.pop(name), f"{path}: {name}", 1)
            for name, value in record.items():
                numbers = np.array(value, float).reshape((2,) * name.endswith("interval")).tolist()
                values[name] = tuple(numbers) if isinstance(numbers, list) else numbers
            point = cls(**values)
        if scheme and (difference := _difference(point, values["scheme"], point.dim)):
            raise TemplateError(f"{path} was calibrated for {difference}. Calibrate again.")
        return point

    def __repr__(self) -> str:
        def percent(rate: float, bounds: tuple[float, float]) -> str:
            return "{:.3g} % ({:.3g} to {:.3g} %)".format(*(100 * v for v in (rate, *bounds)))

        unknown = "not measured: no speaker has a recording outside an enrolment's groups"
        fnmr = unknown if math.isnan(self.fnmr) else percent(self.fnmr, self.fnmr_interval)
        encoder = f"the encoder {self.encoder}" if self.encoder else "an unnamed encoder"
        return (
            f"Threshold {self.threshold:.4g} ({self.interval[0]:.4g} to {self.interval[1]:.4g})\n"
            f"  Impostors accepted (FMR): {percent(self.fmr, self.fmr_interval)}\n"
            f"  Owners rejected (FNMR):   {fnmr}\n"
            f"  For {self.scheme or self.description}, {self.dim} dimensions and up to "
            f"{self.n_enroll} enrolment recording(s)\n"
            f"  From {self.n_speakers:,} speakers and {encoder}, with 95 % intervals"
        ) + "".join(f"\n  {note}" for note in self.notes)


def normalisation_of(point: object) -> Normalisation:
    """Return a point's normalisation, or say how to get a point that has one."""
    if not isinstance(point, OperatingPoint):
        raise ParameterError(
            "Scoring against other users needs the whole OperatingPoint that roe.calibrate "
            f"returns, not a {type(point).__name__}."
        )
    if point.normalisation is None:
        raise ParameterError(
            "This point lacks the numbers for scoring against other users: it is from before roe "
            "0.4.0, or fewer than three of its speakers could enrol. Calibrate again. It still "
            "works in roe.verify, without cohort=."
        )
    return point.normalisation


def scheme_of(point: OperatingPoint) -> Scheme:
    """Return a point's scheme, which is missing if a custom one was not given to `load`."""
    if point.scheme is None:
        raise ParameterError("This needs the scheme: OperatingPoint.load(path, scheme=...).")
    return point.scheme


def threshold_for(
    threshold: float | OperatingPoint,
    scheme: Scheme,
    dim: int,
    n_enroll: int | None,
    context: Context,
) -> float:
    """Return a threshold as a number, if it was calibrated for a template like this."""
    if not isinstance(threshold, OperatingPoint):
        return real(threshold, "threshold")
    point = threshold
    if difference := _difference(point, scheme, dim):
        raise ParameterError(f"The threshold was calibrated for {difference}. Calibrate again.")
    if (n_enroll or 0) > point.n_enroll:
        raise ParameterError(
            f"The threshold was calibrated for n_enroll={point.n_enroll}, and the template "
            f"averages {n_enroll} recordings, which raises impostors' scores. Calibrate again."
        )
    if point.encoder is not None and point.encoder not in context_parts(context):
        raise ParameterError(
            f"The threshold was calibrated for the encoder {point.encoder}, and the context does "
            "not name it. With another encoder, it would not hold its rate. Enrol with encoder.id "
            'as a part of the context, as in ("alice", encoder.id, 1). If this template is from '
            "that encoder but lacks its id, pass the number: threshold=point.threshold."
        )
    return point.threshold


def _difference(point: OperatingPoint, scheme: Scheme, dim: int) -> str | None:
    """Say how a point's scheme differs from another, as the end of "calibrated for ..."."""
    description = Description(scheme)
    if not description.matches(point.description.encode()):
        stored = description.stored.decode()
        if repr(point.scheme) == repr(scheme):
            return f"other weights or settings of {scheme!r}: {point.description}, not {stored}"
        return f"{point.scheme or point.description}, and the template's scheme is {scheme!r}"
    if point.weights is not None and point.weights != description.weights:
        return f"{scheme!r} with other weights"
    if point.scheme is not None and Description(point.scheme) != description:
        return f"{scheme!r} with other secret fields or attributes"
    if point.dim != dim:
        return f"{point.dim} dimensions, and the template has {dim}"
    if point.behaviour and not point.behaviour.fits(scheme, dim):
        return f"a version of {scheme!r} that gives other scores: its code or weights have changed"
    return None
