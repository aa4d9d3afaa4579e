"""Moving a threshold to a channel or a population that the calibration never saw.

Such a channel makes all its people sound alike, and the median cosine between a few of them says by
how much. Let m be that median for n people, and let m₀ and σ be the median and the standard
deviation of the same cosines in the calibration data. Then impostors' cosines are taken to rise by

    δ = max(0, m − m₀ + 2σ / n) / r

where 2σ / n is a margin for a small sample, and r is the mean length of the average of `n_enroll`
unit embeddings. The calibration has a table of the threshold for each δ.

For a fitted scheme, these cosines are taken after its map. The limit for two voices does not
depend on the scheme, so it uses the cosines before the map.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, real, whole
from roe._embeddings import unit
from roe.datasets.embeddings import Embeddings
from roe.errors import DataError, ParameterError
from roe.experiment.population import Population, Side
from roe.schemes.base import Scheme
from roe.schemes.fitted import after_map

FEWEST_PEOPLE = 3
MARGIN = 2  # times σ / n
OWNERS_QUARTILE = 0.25
VOICE_LIMIT_RISE = 0.85  # times m − m₀. Lower misses second voices, and higher refuses owners
# The limit for two voices is the lower of these quantiles of the cosines.
VOICE_LIMIT_STRANGERS = 0.98
VOICE_LIMIT_OWNERS = 0.02
VOICE_LIMIT_WITHOUT_OWNERS = 0.9
# Cosines are taken among at most so many speakers, and so many recordings of each.
SPEAKERS = 125
RECORDINGS = 8


@dataclass(frozen=True)
class Adaptation:
    """The outcome of `OperatingPoint.adapt`.

    Attributes
    ----------
    n_people : int
        The size of the sample.
    shift : float
        δ, the rise in impostors' cosines that the threshold allows for.
    voice_limit : float
        The cosine below which a `Verifier` takes two parts of an enrolment for two people.
    """

    n_people: int
    shift: float
    voice_limit: float

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Adaptation:
        """Return the adaptation whose fields were saved as JSON."""
        return cls(
            whole(record["n_people"], "n_people", FEWEST_PEOPLE),
            real(record["shift"], "shift"),
            real(record["voice_limit"], "voice_limit"),
        )


@dataclass(frozen=True)
class Reference:
    """What `adapt` needs to know of the calibration. It holds nothing of any one voice.

    Attributes
    ----------
    fmr : float
        The false match rate that was asked for.
    median, deviation, length : float
        m₀, σ and r.
    owners_quartile : float
        The 25th percentile of one speaker's cosines across groups; 1 if there are none.
    shifts, thresholds : tuple of float
        The table. It starts at a shift of 0, and ends at the last threshold that can be passed.
    voice_limit, enrolled_median : float
        The limit for two voices, and the median cosine between different speakers' enrolments.
    """

    fmr: float
    median: float
    deviation: float
    length: float
    owners_quartile: float
    shifts: tuple[float, ...]
    thresholds: tuple[float, ...]
    voice_limit: float
    enrolled_median: float

    @classmethod
    def of(cls, cosines: Cosines, fmr: float, shifts: Array, thresholds: Array) -> Reference:
        """Return the reference, given the calibration data's cosines and the table."""
        owners = cosines.attempts.owners()
        return cls(
            fmr=fmr,
            median=cosines.attempts.median,
            deviation=float(cosines.attempts.strangers.std()),
            length=cosines.length_of_average(),
            owners_quartile=float(np.quantile(owners, OWNERS_QUARTILE)) if len(owners) else 1.0,
            shifts=tuple(shifts.tolist()),
            thresholds=tuple(thresholds.tolist()),
            voice_limit=_voice_limit(cosines.enrolments),
            enrolled_median=cosines.enrolments.median,
        )

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> Reference:
        """Return the reference whose fields were saved as JSON."""
        table = np.array([record.pop("shifts"), record.pop("thresholds")], float)
        if not np.isfinite(table).all() or table[0, 0] != 0 or (np.diff(table) < 0).any():
            raise ValueError("its table of thresholds must start at a shift of 0, and never fall")
        numbers = {name: real(value, name) for name, value in record.items()}
        shifts, thresholds = table.tolist()
        return cls(shifts=tuple(shifts), thresholds=tuple(thresholds), **numbers)

    def adapt(self, sample: Population, scheme: Scheme) -> tuple[float, Adaptation]:
        """Return the threshold for people like a sample's, and the record of the adaptation."""
        n_people = sample.n_people
        if n_people < FEWEST_PEOPLE:
            raise DataError(
                f"The sample has {n_people} speaker(s), and adapting takes {FEWEST_PEOPLE}. "
                "Record ten people as your users will be recorded."
            )
        cosines = Cosines(sample, scheme)
        median = cosines.attempts.median
        shift = max(0.0, median - self.median + MARGIN * self.deviation / n_people) / self.length
        if median > self.owners_quartile or shift > self.shifts[-1]:
            raise DataError(
                "The people in this sample sound too alike for any threshold to tell them apart: "
                f"their median cosine is {median:.2f}, against {self.median:.2f} in the "
                "calibration. The usual causes are one voice in every row, audio read at a wrong "
                "sample rate, or a prompt that every recording shares. If it is none of those, add "
                "people, or calibrate on recordings like these or for a higher fmr."
            )
        rise = VOICE_LIMIT_RISE * max(0.0, cosines.enrolments.median - self.enrolled_median)
        threshold = float(np.interp(shift, self.shifts, self.thresholds))
        return threshold, Adaptation(n_people, shift, self.voice_limit + rise)


class Cosines:
    """The cosines among some recordings of some of a population's speakers.

    Attributes
    ----------
    attempts : Pairs
        Enrolments against probes, after the map of a fitted scheme.
    enrolments : Pairs
        Enrolments against each other, as they are.
    """

    def __init__(self, population: Population, scheme: Scheme, seed: int = 0) -> None:
        self._population = population
        self._scheme = scheme
        self._rng = np.random.default_rng(seed)
        self._order = self._rng.permutation(population.n_speakers)
        enrolled = self._some_rows(population.enrolled)
        is_one_set = population.probes is population.enrolled
        probes = enrolled if is_one_set else self._some_rows(population.probes)
        x = population.enrolled.x[enrolled]
        y = population.probes.x[probes]
        self.enrolments = Pairs(population, enrolled, enrolled, unit(x) @ unit(x).T)
        cosines = unit(after_map(scheme, x)) @ unit(after_map(scheme, y)).T
        self.attempts = Pairs(population, enrolled, probes + population.first_probe, cosines)

    def length_of_average(self) -> float:
        """Return r, the mean length of the average of an enrolment's unit embeddings."""
        population = self._population
        if population.n_enroll == 1:
            return 1.0
        speakers = self._order[np.isin(self._order, population.users)][:SPEAKERS]
        members = population.enrolments(speakers, self._rng, RECORDINGS).members
        x = unit(after_map(self._scheme, population.enrolled.x[members]))
        return float(np.linalg.norm(x.mean(axis=1), axis=1).mean())

    def _some_rows(self, side: Side) -> Array:
        speakers = self._order[side.counts[self._order] > 0][:SPEAKERS]
        own = (self._rng.permutation(side.rows_of[speaker]) for speaker in speakers)
        return np.concatenate([rows[:RECORDINGS] for rows in own])


class Pairs:
    """The cosines between two lists of a population's rows."""

    def __init__(self, population: Population, left: Array, right: Array, cosines: Array) -> None:
        self._population = population
        self._left = left[:, None]
        self._right = right
        self._cosines = cosines
        self.strangers = cosines[~self._share(population.who)]
        self.median = float(np.median(self.strangers))

    def owners(self) -> Array:
        """Return the cosines between one speaker's recordings, across groups."""
        population = self._population
        are_apart = ~self._share(population.sessions) & ~self._share(population.originals)
        return np.asarray(self._cosines[self._share(population.who) & are_apart])

    def _share(self, labels: Array) -> Array:
        return np.asarray(labels[self._left] == labels[self._right])


def as_sample(given: Embeddings | ArrayLike) -> Embeddings:
    """Return labelled embeddings. In an array, each row is a different person."""
    if isinstance(given, Embeddings):
        return given
    try:
        rows = Embeddings(given)
    except ParameterError as error:
        raise ParameterError(
            "adapt takes embeddings: encoder.embed(files) with one file for each person, or "
            f"roe.datasets.embed(corpus, encoder). {error}"
        ) from error
    return Embeddings(rows.embeddings, speakers=np.char.add("row ", rows.ids))


def _voice_limit(enrolments: Pairs) -> float:
    owners = enrolments.owners()
    if not len(owners):
        return float(np.quantile(enrolments.strangers, VOICE_LIMIT_WITHOUT_OWNERS))
    most_strangers = np.quantile(enrolments.strangers, VOICE_LIMIT_STRANGERS)
    return float(min(most_strangers, np.quantile(owners, VOICE_LIMIT_OWNERS)))
