"""The data, keys and judge that all the sections of an audit share."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from roe import metrics
from roe._checks import Array
from roe.calibration.measurement import Measurement
from roe.datasets import Embeddings, make_trials
from roe.experiment.design import Cosine, Design
from roe.experiment.population import Population
from roe.keys import Key
from roe.privacy.judge import Judge
from roe.privacy.leak import Inversion, Leak, Linker
from roe.privacy.people import People
from roe.schemes import Scheme
from roe.schemes.fitted import unwrapped
from roe.schemes.keyed import Keyed


@dataclass(frozen=True)
class Options:
    """The checked arguments of `audit`. `attributes` holds a label for every recording."""

    attacks: Mapping[str, Inversion]
    linkers: Mapping[str, Linker]
    attributes: Mapping[str, Array]
    fmr: float
    n_enroll: int
    n_victims: int
    n_templates: int
    max_leaked: int
    effort: float
    seed: int


class _SeveralRecordings(Keyed):
    """A helper-data scheme for an attacker's made-up voices, each of which needs a whole enrolment.

    `hash` surrounds each voice with the deviations of one of the attacker's real enrolments.
    """

    def __init__(self, scheme: Scheme, key: Key, people: People) -> None:
        super().__init__(scheme, key, people.x.shape[1])
        self._people = people

    def hash(self, x: Array) -> Array:
        people = self._people
        voices = x.reshape(-1, 1, self.dim)
        models = np.resize(people.others, len(voices))
        recordings = voices + people.recordings[people.members[models]] - people.x[models, None]
        if people.prior.non_negative:
            recordings = np.maximum(recordings, 0)
        members = np.arange(recordings[..., 0].size).reshape(len(voices), -1)
        return self.enroll(recordings.reshape(-1, self.dim), members).reshape(*x.shape[:-1], -1)

    def __reduce__(self) -> tuple[Any, ...]:
        return _SeveralRecordings, (self.scheme, self.key, self._people)


@dataclass(frozen=True)
class AuditKeys:
    """Keys and random numbers by purpose, so that none depends on what else the audit runs."""

    scheme: Scheme
    people: People
    seed: int

    def keyed(self, purpose: str, number: int = 0) -> Keyed:
        """Return the scheme under a key. The attacked templates' key is "leaked"."""
        key = Key.from_seed(self.seed).derive("audit").derive(purpose, str(number))
        if self.people.members.shape[1] > 1 and not self.scheme.enrolls_average:
            return _SeveralRecordings(self.scheme, key, self.people)
        return Keyed(self.scheme, key, self.people.x.shape[1])

    def rng(self, purpose: str) -> np.random.Generator:
        """Return random numbers."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode())])

    def templates(self, rows: Array, purpose: str) -> Array:
        """Return the codes of some rows, each under a key of its own, as `enroll` makes them."""
        enrolments = self.people.enrolments[rows]
        return enrolments.codes_by_owner(partial(self.keyed, purpose), np.arange(len(rows)))


@dataclass(frozen=True)
class Study:
    """Trials and the scheme, with the speakers' roles, the keys and the judge.

    For a fitted scheme, `behind_map` is the study of its inner scheme.
    """

    trials: Design
    is_mated: Array
    scheme: Scheme
    options: Options
    people: People
    keys: AuditKeys
    judge: Judge
    notes: tuple[str, ...]
    behind_map: Study | None = None

    @classmethod
    def prepare(cls, data: Embeddings, scheme: Scheme, options: Options) -> Study:
        """Divide the speakers, and find the thresholds of the scheme and of the plain cosine."""
        population = Population(data, options.n_enroll)
        people = People(population, options.n_victims, options.seed)
        keys = AuditKeys(scheme, people, options.seed)
        measured = Measurement(population, scheme, options.seed)
        measured.check_enough_pairs(options.fmr)
        threshold = measured.threshold(measured.impostors(options.fmr), options.fmr).value
        trials = make_trials(
            data,
            n_enroll=options.n_enroll,
            max_non_mated=round(200 / options.fmr),
            seed=options.seed,
        )
        design = Design.of(trials, data, data)
        plain = _plain_threshold(design, trials.labels, options.fmr)
        judge = Judge(people, keys.keyed("leaked"), keys.keyed("renewed"), threshold, plain)
        whole = cls(design, trials.labels, scheme, options, people, keys, judge, measured.notes)
        return replace(whole, behind_map=whole._inner_study())

    def _inner_study(self) -> Study | None:
        """Return the study of a fitted scheme's inner scheme, or None if there is no map.

        The attacker knows the map, so the map's output counts as the voice, even if the map is hard
        to invert. Likewise, the attacker is taken to find an embedding for any output.
        """
        fitted_map, inner = unwrapped(self.scheme)
        if fitted_map is None:
            return None
        people = self.people.after(fitted_map, inner, self.keys.rng("map"))
        keys = AuditKeys(inner, people, self.options.seed)
        trials = self.trials.after(fitted_map, inner)
        thresholds = self.judge.threshold, _plain_threshold(trials, self.is_mated, self.options.fmr)
        attacked = keys.keyed("leaked"), keys.keyed("renewed")
        judge = Judge(people, *attacked, *thresholds, centre=people.prior.mean)
        options = replace(self.options, attacks={})  # custom attacks expect the whole scheme
        return Study(trials, self.is_mated, inner, options, people, keys, judge, self.notes)

    def leak(self, keyed: list[Keyed], rows: Array, purpose: str, effort: float = 1.0) -> Leak:
        """Return the leak of some recordings' templates under each of some keys."""
        codes = np.stack([self.people.enroll(one, rows) for one in keyed])
        rng = self.keys.rng(purpose)
        return Leak(keyed, codes, [self.people.prior], rng, effort * self.options.effort)


def _plain_threshold(design: Design, is_mated: Array, fmr: float) -> float:
    cosines = design.scores(Keyed(Cosine(), Key.from_seed(0), design.dim))
    return metrics.threshold_at_fmr(cosines[~is_mated], fmr)
