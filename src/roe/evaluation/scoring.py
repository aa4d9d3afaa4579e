"""Scoring trials in blocks, under one key or a key for each user."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from roe._checks import Array, by_name
from roe._embeddings import NOBODY, rows_by_label, unit
from roe.datasets import Embeddings, Trials
from roe.datasets.embeddings import as_data
from roe.datasets.speakers import TrialSpeakers, trial_speakers
from roe.datasets.trials import as_trials
from roe.datasets.validation import check_mated_are_distinct, check_trials
from roe.errors import ParameterError
from roe.evaluation.normalisation import Cohort
from roe.keys import Key
from roe.matching.base import Matcher, fast_forms
from roe.reports.styles import Style, assign
from roe.schemes.affine import AffineMap
from roe.schemes.base import Scheme, as_scheme
from roe.schemes.checks import check_scheme
from roe.schemes.description import Description
from roe.schemes.keyed import Keyed
from roe.schemes.registry import standalone_schemes

Schemes: TypeAlias = Scheme | Iterable[Scheme] | Mapping[str, Scheme]

BASELINE = "Unprotected cosine"


@dataclass(frozen=True)
class Design:
    """Trials bound to embeddings.

    Each row of `members` lists the rows of `x` in one enrolment. `pairs` holds a row of `members`
    and a row of `probes` for each trial.
    """

    x: Array
    members: Array
    probes: Array
    pairs: Array
    speakers: TrialSpeakers

    def used_rows(self) -> tuple[Array, Array]:
        """Return the rows of `x` that are enrolled, and the rows of `probes` that are tried."""
        return np.unique(self.members[self.members != NOBODY]), np.unique(self.pairs[:, 1])


@dataclass(frozen=True)
class Cosine(Scheme):
    """The unprotected cosine, perhaps after a fitted map, as a scheme that hides nothing."""

    affine: AffineMap | None = None

    def hash_with(self, x: Any, parameters: Any) -> Array:
        """Return the embeddings themselves."""
        return self.affine(x) if self.affine else np.asarray(x, np.float32)

    @fast_forms(lambda self: _CosineMatcher())
    def match(self, a: Array, b: Array) -> Any:
        """Return the cosine."""
        return _CosineMatcher().pairs(a, b)


class _CosineMatcher(Matcher):
    def pairs(self, a: Array, b: Array) -> Any:
        ab, aa, bb = (
            np.einsum("...i,...i", u, v, dtype=float) for u, v in ((a, b), (a, a), (b, b))
        )
        return ab / np.sqrt(aa * bb)

    def grid(self, a: Array, b: Array) -> Array:
        return np.asarray(unit(a) @ unit(b).T)


def score_trials(data: Embeddings, trials: Trials, scheme: Scheme, key: Key) -> Array:
    """Score trials under one key, in bounded memory and with no metrics.

    Parameters
    ----------
    data : Embeddings
        Holds every recording of the trials.
    trials : Trials
        What to compare.
    scheme : Scheme
        How.
    key : Key
        Shared by everyone.

    Returns
    -------
    ndarray of shape (len(trials),)
    """
    members, pairs = as_trials(trials).locate(as_data(data).ids, data.ids, "the embeddings")
    unknown = TrialSpeakers(np.empty((0, 2), int), are_known=False)
    design = Design(data.embeddings, members, data.embeddings, pairs, unknown)
    check_scheme(as_scheme(scheme), design.x, members.shape[1])
    return shared_key_scores(design, scheme, key)


def bind(data: Embeddings, trials: Trials, probes: Embeddings) -> Design:
    """Look up the trials' recordings, and check the trials."""
    members, pairs = trials.locate(data.ids, probes.ids, "the embeddings")
    check_trials(trials)
    check_mated_are_distinct(data, probes, members, pairs[trials.labels])
    return Design(data.embeddings, members, probes.embeddings, pairs, trial_speakers(trials))


def shared_key_scores(
    design: Design, scheme: Scheme, key: Key, cohort: Cohort | None = None
) -> Array:
    """Return every trial's score when the impostor is hashed under the victim's key."""
    keyed = Keyed(scheme, key, design.x.shape[1])
    left, right = design.pairs.T
    codes = keyed.enroll(design.x, design.members)
    scores = keyed.score_listed(codes, design.probes, left, right)
    if cohort is None:
        return scores
    of_probes = cohort.of_probes(keyed, design.probes, right)
    return cohort.normalise(scores, cohort.of_codes(keyed, codes)[left], of_probes)


def own_key_scores(design: Design, scheme: Scheme, key: Key, cohort: Cohort | None = None) -> Array:
    """Return every trial's score when each speaker, impostor or not, uses a key of their own."""

    def keyed_for(speaker: int) -> Keyed:
        return Keyed(scheme, key.derive(str(speaker)), design.x.shape[1])

    left, right = design.pairs.T
    owners = np.empty(len(design.members), int)
    owners[left] = design.speakers.pairs[:, 0]
    parts = []
    of_codes = np.empty((len(owners), 2))
    for speaker, rows in rows_by_label(owners).items():
        keyed = keyed_for(speaker)
        parts.append(keyed.enroll(design.x, design.members[rows]))
        if cohort:
            of_codes[rows] = cohort.of_codes(keyed, parts[-1])
    codes = np.concatenate(parts)[np.argsort(np.argsort(owners, kind="stable"))]
    out = np.empty(len(left))
    for speaker, rows in rows_by_label(design.speakers.pairs[:, 1]).items():
        keyed = keyed_for(speaker)
        used, places = np.unique_inverse(right[rows])
        out[rows] = keyed.score_listed(codes, design.probes[used], left[rows], places)
        if cohort:
            of_probes = cohort.of_probes(keyed, design.probes[used], places)
            out[rows] = cohort.normalise(out[rows], of_codes[left[rows]], of_probes)
    return out


def name_schemes(schemes: Schemes) -> dict[str, Scheme]:
    """Return schemes by the names that tables show."""
    if isinstance(schemes, Mapping):
        if BASELINE in schemes:
            raise ParameterError(f"The name {BASELINE!r} is the baseline's. Choose another.")
        return {name: as_scheme(one) for name, one in by_name(schemes, "schemes").items()}
    named: dict[str, Scheme] = {}
    for scheme in schemes if isinstance(schemes, Iterable) else [schemes]:
        name = Description(as_scheme(scheme)).title()
        named[f"{name} ({len(named) + 1})" if name in named else name] = scheme
    return named


def fitted_maps(schemes: Iterable[Scheme]) -> list[AffineMap]:
    """Return the maps of those schemes that have one."""
    return [affine for scheme in schemes if (affine := scheme.fitted_map)]


def baselines(maps: Iterable[AffineMap]) -> dict[str, Cosine]:
    """Return the cosine, plain and after each fitted map."""
    return {BASELINE: Cosine(), **{f"{BASELINE}, {a.name}": Cosine(a) for a in maps}}


def scheme_styles(named: Mapping[str, Scheme | None]) -> dict[str, Style]:
    """Return a colour and a marker for each name. Each built-in kind has its own, in any result."""
    kinds = {kind: number for number, kind in enumerate(standalone_schemes().values())}
    return assign({name: kinds.get(type(scheme)) for name, scheme in named.items()})


def describe_schemes(schemes: Mapping[str, Scheme]) -> dict[str, Any]:
    """Return each scheme's class and settings, for a result's settings."""
    return {name: Description(scheme).exported() for name, scheme in schemes.items()}
