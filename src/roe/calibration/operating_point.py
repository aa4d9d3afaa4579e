"""A threshold that knows what it was calibrated for."""

from __future__ import annotations

import math
from dataclasses import asdict, dataclass, field, fields, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import PathLike, as_path, real, whole
from roe._embeddings import as_embeddings
from roe._files import json_record, write_record
from roe.calibration.adaptation import Adaptation, Reference, as_sample
from roe.calibration.measurement import Measurement, Rates
from roe.datasets.embeddings import Embeddings, as_data, check_encoder
from roe.errors import DataError, ParameterError, TemplateError
from roe.experiment.population import Population
from roe.metrics.binomial import NO_INTERVAL
from roe.schemes import Fitted, Scheme
from roe.schemes.behaviour import Behaviour
from roe.schemes.checks import check_experiment
from roe.schemes.description import Description
from roe.schemes.fitted import check_given_scheme, fitted_from_record, fitted_record
from roe.schemes.identity import Identity

FORMAT = 4
NESTED: dict[str, Any] = {"behaviour": Behaviour, "reference": Reference, "adaptation": Adaptation}
MEASURED = ("interval", "fmr", "fmr_interval", "fnmr", "fnmr_interval")  # NaN is saved as null


@dataclass(frozen=True, repr=False)
class OperatingPoint:
    """A threshold, with its error rates and the scheme that it is for. `calibrate` makes one.

    Pass it whole to `verify` or, after `adapt`, to a `Verifier`. Both check that it fits the
    templates. Rates are fractions. Intervals are at 95 %, and allow for trials that share a
    speaker. In an adapted point the rates and intervals are NaN: measure them with `rates`.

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
        None for a custom scheme or a network that `load` was not given.
    encoder : str or None
        The id of the encoder behind the data; None if the data did not name one.
    notes : tuple of str
        Warnings about the data, to report with the rates.
    description, weights : str
        The scheme's settings as JSON, and a digest of any other arrays that it holds.
    behaviour : object or None
        A custom scheme's scores on fixed synthetic pairs. A scheme that scores them differently is
        refused.
    reference : object or None
        The few numbers that `adapt` needs. None in a point that was saved before 0.5.0.
    adaptation : object or None
        After `adapt`, the size of the sample as ``n_people``, and the ``shift`` in cosine.
    """

    threshold: float
    interval: tuple[float, float] = field(compare=False)  # NaN equals nothing
    fmr: float = field(compare=False)
    fmr_interval: tuple[float, float] = field(compare=False)
    n_enroll: int
    n_speakers: int
    n_non_mated: int
    fnmr: float = field(compare=False)
    fnmr_interval: tuple[float, float] = field(compare=False)
    dim: int
    description: str
    scheme: Scheme | None = field(compare=False)
    encoder: str | None = None
    notes: tuple[str, ...] = ()
    weights: str | None = None
    behaviour: Behaviour | None = None
    reference: Reference | None = None
    adaptation: Adaptation | None = None

    def adapt(
        self, sample: Embeddings | ArrayLike, probes: Embeddings | ArrayLike | None = None
    ) -> OperatingPoint:
        """Return a point for a channel and a population, from a few people who are like the users.

        On a channel that the calibration never saw, strangers sound more alike. This raises the
        threshold to match, and never lowers it. It starts from the calibration each time, so
        adapting twice does not add up. The new point holds no voice.

        Parameters
        ----------
        sample : Embeddings, or array_like of shape (n_people, dim)
            Ten people or more, and at the least three, recorded as the users will be. They may be
            users. An array has one row for each person. If you calibrated on your own recordings,
            pass those.
        probes : Embeddings or array_like, optional
            The same people on the channel of the attempts, as in `calibrate`.

        Returns
        -------
        OperatingPoint

        Examples
        --------
        >>> others, ten_people = roe.datasets.builtin("campp").split_speakers(0.8)
        >>> point = roe.calibrate(others, n_enroll=3)
        >>> point.adapt(ten_people).threshold >= point.threshold
        True
        """
        if self.reference is None:
            raise ParameterError(
                "This point is from before roe 0.5.0, and lacks the numbers for adapting. "
                "Calibrate again: roe.calibrate(data).adapt(sample). It still works in roe.verify."
            )
        scheme = scheme_of(self)
        probes = None if probes is None else as_sample(probes)
        people = self._population(as_sample(sample), 1, probes)
        threshold, adaptation = self.reference.adapt(people, scheme)
        check_experiment([scheme], people.sets)
        return replace(
            self,
            threshold=threshold,
            interval=NO_INTERVAL,
            fmr=math.nan,
            fmr_interval=NO_INTERVAL,
            fnmr=math.nan,
            fnmr_interval=NO_INTERVAL,
            adaptation=adaptation,
        )

    def rates(
        self,
        data: Embeddings,
        *,
        probes: Embeddings | None = None,
        seed: int = 0,
        progress: bool = True,
    ) -> Rates:
        """Measure this point on other recordings, such as those of another channel.

        Parameters
        ----------
        data : Embeddings
            From the same encoder, with two speakers or more. For a fair figure, these are other
            people than those of the calibration and of the sample.
        probes : Embeddings, optional
            The same speakers on the channel of the attempts, as in `calibrate`.
        seed, progress
            As in `calibrate`.
        """
        population = self._population(data, self.n_enroll, probes)
        if population.n_pairs == 0:
            raise DataError("A false match rate needs two speakers or more.")
        measured = Measurement(population, scheme_of(self), seed)
        fnmr, fnmr_interval = measured.fnmr(self.threshold)
        expected = self.reference.fmr if self.reference else self.fmr
        impostors = measured.impostors(max(expected, 1e-5), progress)
        fmr, fmr_interval = measured.fmr(impostors, self.threshold)
        return Rates(fmr, fnmr, fmr_interval, fnmr_interval, measured.notes)

    def save(self, path: PathLike) -> None:
        """Write a JSON file, with the map of a fitted scheme.

        Parameters
        ----------
        path : str or path
            Used as it is.
        """
        record = {one.name: getattr(self, one.name) for one in fields(self)}
        for name in MEASURED:
            record[name] = np.where(np.isnan(record[name]), np.array(None), record[name]).tolist()
        # Without its scheme, a fitted point would be written without its map.
        scheme = scheme_of(self) if identity_of(self).is_fitted else self.scheme
        record["scheme"] = fitted_record(scheme) if isinstance(scheme, Fitted) else None
        record |= {name: asdict(record[name]) for name in NESTED if record[name]}
        write_record(as_path(path), "operating point", FORMAT, record)

    @classmethod
    def load(
        cls, path: PathLike, scheme: Scheme | None = None, module: Any = None
    ) -> OperatingPoint:
        """Return the point that `save` wrote.

        Parameters
        ----------
        path : str or path
            The file.
        scheme : Scheme, optional
            A custom scheme, for `adapt`, `rates` or a `Verifier`. If it is fitted, the one given
            to `fit` will do.
        module : torch.nn.Module, optional
            For a fitted network: a module with its architecture, as in `Fitted.load`.
        """
        check_given_scheme(scheme)
        with json_record(as_path(path), "operating point", FORMAT) as record:
            values: dict[str, Any] = {"description": record.pop("description")}
            # Format 1 lacks the next three.
            values["encoder"] = record.pop("encoder", None)
            values["notes"] = tuple(record.pop("notes", ()))
            values["weights"] = record.pop("weights", None)
            for name, kind in NESTED.items():  # earlier formats lack these
                if nested := record.pop(name, None):
                    values[name] = kind.from_record(nested)
            remedy = "OperatingPoint.load(path, scheme=...)"
            try:
                whole_scheme = scheme
                if fitted := record.pop("scheme"):
                    whole_scheme = fitted_from_record(fitted, scheme, module, remedy)
                identity = Identity(values["description"].encode())
                values["scheme"] = identity.scheme(whole_scheme, remedy)
            except TemplateError:
                if scheme is not None or module is not None:
                    raise
                values["scheme"] = None
            values["threshold"] = real(record.pop("threshold"), f"{path}: threshold")
            for name in ("n_enroll", "n_speakers", "n_non_mated", "dim"):
                values[name] = whole(record.pop(name), f"{path}: {name}", 1)
            for name in MEASURED:
                shape = (2,) if name.endswith("interval") else ()
                numbers = np.array(record[name], float).reshape(shape).tolist()
                values[name] = tuple(numbers) if isinstance(numbers, list) else numbers
            point = cls(**values)
        if point.scheme and (other := difference(point, point.scheme, point.dim)):
            raise TemplateError(f"{path} was calibrated for {other}. Calibrate again.")
        return point

    def __repr__(self) -> str:
        encoder = f"the encoder {self.encoder}" if self.encoder else "an unnamed encoder"
        lines = [
            *(self._adapted_lines() or self._calibrated_lines()),
            f"For {self.scheme or self.description}, {self.dim} dimensions and up to "
            f"{self.n_enroll} enrolment recording(s)",
            f"From {self.n_speakers:,} speakers and {encoder}"
            + ("" if self.adaptation else ", with 95 % intervals"),
            *self.notes,
        ]
        return "\n  ".join(lines)

    def _calibrated_lines(self) -> list[str]:
        def percent(rate: float, bounds: tuple[float, float]) -> str:
            return "{:.3g} % ({:.3g} to {:.3g} %)".format(*(100 * v for v in (rate, *bounds)))

        unknown = "not measured: no speaker has a recording outside an enrolment's groups"
        fnmr = unknown if math.isnan(self.fnmr) else percent(self.fnmr, self.fnmr_interval)
        return [
            f"Threshold {self.threshold:.4g} ({self.interval[0]:.4g} to {self.interval[1]:.4g})",
            f"Impostors accepted (FMR): {percent(self.fmr, self.fmr_interval)}",
            f"Owners rejected (FNMR):   {fnmr}",
        ]

    def _adapted_lines(self) -> list[str]:
        if self.adaptation is None or self.reference is None:
            return []
        start = self.reference.thresholds[0]
        return [
            f"Threshold {self.threshold:.4g}, adapted to a sample of {self.adaptation.n_people:,} "
            f"people: up {self.threshold - start:.3g} from {start:.4g}",
            f"It aims at an FMR of {100 * self.reference.fmr:.3g} %. To measure its rates, call "
            "rates(data)",
        ]

    def _population(self, data: Embeddings, n_enroll: int, probes: Embeddings | None) -> Population:
        """Return recordings from the encoder that the point was calibrated for."""
        as_embeddings(as_data(data).embeddings, self.dim)
        population = Population(data, n_enroll, probes)
        check_encoder(self.encoder, "the threshold", data, "the data")
        check_encoder(self.encoder, "the threshold", population.probes.data, "the probes")
        return population


def scheme_of(point: OperatingPoint) -> Scheme:
    """Return a point's scheme, which is missing if a custom one was not given to `load`."""
    if point.scheme is None:
        raise ParameterError(
            "This needs the scheme. Give OperatingPoint.load a custom one as scheme=, and "
            "a fitted network's architecture as module=."
        )
    return point.scheme


def identity_of(point: OperatingPoint) -> Identity:
    """Return what a point has stored of its scheme."""
    return Identity(point.description.encode(), point.weights, point.behaviour)


def difference(point: OperatingPoint, scheme: Scheme, dim: int) -> str | None:
    """Say what a point was calibrated for, if that is not this scheme at this dimension."""
    if point.dim != dim:
        return f"{point.dim} dimensions, and the template has {dim}"
    if found := identity_of(point).difference(scheme, dim):
        return found
    if point.scheme is not None and Description(point.scheme) != Description(scheme):
        return f"{scheme!r} with other secret fields or attributes"
    return None
