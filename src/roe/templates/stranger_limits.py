"""The scores below which two recordings of one enrolment count as two people's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from roe._checks import Array, real
from roe._embeddings import unit
from roe.templates.measurement import Measurement
from roe.templates.panels import Panel
from roe.templates.population import Population, Side

STRANGERS = 0.98  # a limit is at most this quantile of strangers' scores,
OWNERS = 0.02  # and at most this one of owners' scores, so that owners pass.
STRANGERS_WITHOUT_OWNERS = 0.9
SPEAKERS = 125
RECORDINGS = 8  # of each speaker
SCORES = 50_000


@dataclass(frozen=True)
class StrangerLimits:
    """The limits by which a `Verifier` refuses an enrolment with two voices.

    Attributes
    ----------
    cosine : float
        For two embeddings.
    score : float
        For an embedding against a template.
    """

    cosine: float
    score: float

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> StrangerLimits:
        """Return the limits whose fields were saved as JSON."""
        return cls(**{name: real(value, f"The {name} limit") for name, value in record.items()})


def calibrate_limits(measured: Measurement) -> StrangerLimits:
    """Return both limits. The cosine's comes from the enrolments alone, where it can."""
    rng = np.random.default_rng(measured.seed)
    strangers, owners = _cosines_within(measured.population.enrolled, rng)
    if not len(owners):
        owners = _mated_cosines(measured.population, rng)
    impostors = [scores.ravel() for scores, _, _ in Panel(measured, 0, SCORES).impostors()]
    return StrangerLimits(
        cosine=_limit(strangers, owners),
        score=_limit(np.concatenate(impostors), measured.owners.scores),
    )


def _cosines_within(side: Side, rng: np.random.Generator) -> tuple[Array, Array]:
    """Return the cosines of some strangers' pairs, and of some owners' pairs across groups."""
    speakers = rng.permutation(np.flatnonzero(side.counts))[:SPEAKERS]
    rows = np.concatenate([rng.permutation(side.rows_of[one])[:RECORDINGS] for one in speakers])
    x = unit(side.x[rows])
    cosines = x @ x.T
    same_speaker = side.who[rows, None] == side.who[rows]
    same_session = side.sessions[rows, None] == side.sessions[rows]
    return cosines[~same_speaker], cosines[same_speaker & ~same_session]


def _mated_cosines(population: Population, rng: np.random.Generator) -> Array:
    members, pairs = population.mated_trials(rng)
    enrolments, probes = rng.permutation(pairs)[: SPEAKERS * RECORDINGS].T
    enrolled = population.enrolled.x[members[enrolments, 0]]
    return np.asarray(np.vecdot(unit(enrolled), unit(population.probes.x[probes])))


def _limit(strangers: Array, owners: Array) -> float:
    if not len(owners):
        return float(np.quantile(strangers, STRANGERS_WITHOUT_OWNERS))
    return float(min(np.quantile(strangers, STRANGERS), np.quantile(owners, OWNERS)))
