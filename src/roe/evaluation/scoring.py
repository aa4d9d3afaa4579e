"""Scoring an evaluation's trials under one key or a key for each user, and naming its rows."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np

from roe._checks import Array, by_name
from roe._embeddings import rows_by_label
from roe.datasets import Embeddings, Trials
from roe.datasets.embeddings import as_data
from roe.datasets.trials import as_trials
from roe.errors import ParameterError
from roe.evaluation.normalisation import Cohort
from roe.experiment.design import Cosine, Design, Enrolments, Keys
from roe.keys import Key
from roe.schemes.base import Scheme, as_scheme
from roe.schemes.checks import check_scheme
from roe.schemes.description import Description, title
from roe.schemes.fitted import Fitted
from roe.schemes.keyed import Keyed

Schemes: TypeAlias = Scheme | Iterable[Scheme] | Mapping[str, Scheme]

BASELINE = "Unprotected cosine"


def score_trials(data: Embeddings, trials: Trials, scheme: Scheme, key: Key) -> Array:
    """Score trials under one key, in bounded memory and with no metrics.

    Parameters
    ----------
    data : Embeddings
        Holds every recording of the trials.
    trials : Trials
        What to compare.
    scheme : Scheme
        What hashes and scores.
    key : Key
        Shared by everyone.

    Returns
    -------
    ndarray of shape (len(trials),)
    """
    members, pairs = as_trials(trials).locate(as_data(data).ids, data.ids, "the embeddings")
    check_scheme(as_scheme(scheme), data.embeddings, members.shape[1])
    design = Design(Enrolments(data.embeddings, members), data.embeddings, pairs)
    return shared_key_scores(design, scheme, key)


def shared_key_scores(
    design: Design, scheme: Scheme, key: Key, cohort: Cohort | None = None
) -> Array:
    """Return every trial's score when the impostor is hashed under the victim's key."""
    keyed = Keyed(scheme, key, design.dim)
    codes = design.enrolments.codes(keyed)
    scores = design.scores(keyed, codes)
    if cohort is None:
        return scores
    left, right = design.pairs.T
    of_probes = cohort.of_probes(keyed, design.probes, right)
    return cohort.normalise(scores, cohort.of_codes(keyed, codes)[left], of_probes)


def own_key_scores(
    design: Design, speakers: Array, scheme: Scheme, key: Key, cohort: Cohort | None = None
) -> Array:
    """Return every trial's score when each of its two `speakers` uses a key of their own."""
    keyed_for = Keys(scheme, design.dim, key).keyed
    left, right = design.pairs.T
    owners = np.empty(len(design.enrolments), int)
    owners[left] = speakers[:, 0]
    codes = design.enrolments.codes_by_owner(keyed_for, owners)
    of_codes = np.empty((len(owners), 2))
    if cohort:
        for speaker, own in rows_by_label(owners).items():
            of_codes[own] = cohort.of_codes(keyed_for(speaker), codes[own])
    scores = np.empty(len(design))
    for speaker, trials in rows_by_label(speakers[:, 1]).items():
        keyed = keyed_for(speaker)
        used, places = np.unique_inverse(right[trials])
        scores[trials] = keyed.score_listed(codes, design.probes[used], left[trials], places)
        if cohort:
            of_probes = cohort.of_probes(keyed, design.probes[used], places)
            scores[trials] = cohort.normalise(scores[trials], of_codes[left[trials]], of_probes)
    return scores


def name_schemes(schemes: Schemes) -> dict[str, Scheme]:
    """Return schemes by the names that tables show."""
    if isinstance(schemes, Mapping):
        if BASELINE in schemes:
            raise ParameterError(f"The name {BASELINE!r} is the baseline's. Choose another.")
        return {name: as_scheme(one) for name, one in by_name(schemes, "schemes").items()}
    named: dict[str, Scheme] = {}
    for scheme in schemes if isinstance(schemes, Iterable) else [schemes]:
        description = Description(as_scheme(scheme))
        name = title(description.family, description.settings)
        named[f"{name} ({len(named) + 1})" if name in named else name] = scheme
    return named


def map_notes(named: Mapping[str, Scheme]) -> list[str]:
    """Say which baseline goes with each fitted scheme whose name does not show its map."""
    return [
        f"{name} has the map that is called {one.fitted_map.name}."
        for name, one in named.items()
        if one.fitted_map and one.fitted_map.name not in name
    ]


def baselines(schemes: Iterable[Scheme]) -> dict[str, Scheme]:
    """Return the cosine: plain, and after the map of each fitted scheme."""
    maps = {one.fitted_map.name: one.fitted_map for one in schemes if one.fitted_map}
    after = {f"{BASELINE}, {name}": Fitted(Cosine(), one) for name, one in maps.items()}
    return {BASELINE: Cosine(), **after}


def describe_schemes(schemes: Mapping[str, Scheme]) -> dict[str, Any]:
    """Return each scheme's class and settings, for a result's settings."""
    return {name: Description(scheme).exported() for name, scheme in schemes.items()}
