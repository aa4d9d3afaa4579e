"""Scoring trials in blocks, under one key or a key for each user."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from roe.datasets import Embeddings, Trials
from roe.datasets.embeddings import UNKNOWN, as_data
from roe.errors import ParameterError
from roe.errors.checks import Array
from roe.hashing.embeddings import as_embeddings, unit
from roe.keys import Key, as_key
from roe.matching.rank import score_pairs
from roe.schemes import DenseRoE, Scheme
from roe.schemes.base import as_scheme, one_score_each, scores_by_matching
from roe.templates.verification import average

Schemes: TypeAlias = Scheme | Iterable[Scheme] | Mapping[str, Scheme]

BASELINE = "Unprotected cosine"
BLOCK_VALUES = 2**22


@dataclass(frozen=True)
class Design:
    """Trials bound to embeddings. `pairs` holds a row of `enrolled` and a row of `probes`."""

    enrolled: Array
    probes: Array
    pairs: Array
    labels: Array
    enrolled_speakers: Array
    probe_speakers: Array

    def speakers(self, chosen: Array) -> Array:
        """Return shape (n_chosen, 2): the enrolled and the probe speaker of some trials."""
        left, right = self.pairs[chosen].T
        return np.column_stack([self.enrolled_speakers[left], self.probe_speakers[right]])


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
    return shared_key_scores(bind(data, trials), as_scheme(scheme), as_key(key))


def bind(data: Embeddings, trials: Trials, probes: Embeddings | None = None) -> Design:
    """Look up the trials' recordings, and average those of each enrolment."""
    data = as_data(data)
    probes = data if probes is None else as_data(probes)
    if not isinstance(trials, Trials):
        raise ParameterError("trials must be Trials, as read_trials or make_trials returns them.")
    members, pairs = trials.locate(data.ids, probes.ids, "the embeddings")
    y = as_embeddings(probes.embeddings, data.embeddings.shape[1])
    if UNKNOWN in data.speakers or UNKNOWN in probes.speakers:
        who = _speakers_from_trials(members, pairs[trials.labels], data.ids, probes.ids)
    else:
        who = np.unique(np.concatenate([data.speakers, probes.speakers]), return_inverse=True)[1]
    who, enrolled = who.astype(np.int32), average(data.embeddings[members])
    return Design(enrolled, y, pairs, trials.labels, who[members[:, 0]], who[len(data) :])


def cosine_scores(design: Design) -> Array:
    """Return the unprotected score of every trial."""
    a, b = unit(design.enrolled), unit(design.probes)
    return _by_block(lambda a, b: np.einsum("ij,ij->i", a, b), a, b, design.pairs)


def shared_key_scores(design: Design, scheme: Scheme, key: Key) -> Array:
    """Return every trial's score when the impostor is hashed under the victim's key."""
    return _scores(scheme, scheme.hash(design.enrolled, key), design.probes, design.pairs, key)


def own_key_scores(design: Design, scheme: Scheme, key: Key) -> Array:
    """Return every trial's score when each speaker, impostor or not, uses a key of their own."""
    parts = [
        (rows, scheme.hash(design.enrolled[rows], key.derive(str(speaker))))
        for speaker, rows in _groups(design.enrolled_speakers)
    ]
    codes = np.concatenate([c for _, c in parts])[np.argsort(np.concatenate([r for r, _ in parts]))]
    out = np.empty(len(design.pairs))
    for speaker, rows in _groups(design.probe_speakers[design.pairs[:, 1]]):
        used, right = np.unique(design.pairs[rows, 1], return_inverse=True)
        pairs = np.column_stack([design.pairs[rows, 0], right])
        out[rows] = _scores(scheme, codes, design.probes[used], pairs, key.derive(str(speaker)))
    return out


def name_schemes(schemes: Schemes) -> dict[str, Scheme]:
    """Return schemes by the names that tables show."""
    if isinstance(schemes, Mapping):
        return {str(name): as_scheme(scheme) for name, scheme in schemes.items()}
    named: dict[str, Scheme] = {}
    for scheme in schemes if isinstance(schemes, Iterable) else [schemes]:
        name = repr(as_scheme(scheme))
        named[f"{name} ({len(named) + 1})" if name in named else name] = scheme
    return named


def describe_schemes(schemes: Mapping[str, Scheme]) -> dict[str, Any]:
    """Return each scheme's class and settings, for a result's settings."""
    return {name: {"class": type(s).__name__, **s.settings()} for name, s in schemes.items()}


def _scores(scheme: Scheme, codes: Array, probes: Array, pairs: Array, key: Key) -> Array:
    if type(scheme) is DenseRoE:
        parameters = scheme.parameters(key, probes.shape[1])
        return score_pairs(codes, probes, parameters, scheme.k, pairs)
    if scores_by_matching(scheme):
        return _by_block(scheme.match, codes, scheme.hash(probes, key), pairs)
    return _by_block(lambda a, y: scheme.score(a, y, key), codes, probes, pairs)


def _by_block(compare: Callable[[Array, Array], Any], a: Array, b: Array, pairs: Array) -> Array:
    out, size = np.empty(len(pairs)), max(1, BLOCK_VALUES // max(a.shape[-1], b.shape[-1]))
    for start in range(0, len(pairs), size):
        left, right = pairs[start : start + size].T
        scores = compare(a.take(left, axis=0), b.take(right, axis=0))
        out[start : start + size] = one_score_each(scores, len(left))
    return out


def _groups(labels: Array) -> Iterable[tuple[int, Array]]:
    order = np.argsort(labels, kind="stable")
    names, starts = np.unique(labels[order], return_index=True)
    return zip(names.tolist(), np.split(order, starts[1:]), strict=True)


def _speakers_from_trials(members: Array, mated: Array, ids: Array, probe_ids: Array) -> Array:
    """Take recordings that mated trials connect to be one speaker's."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    names, node = np.unique(np.concatenate([ids, probe_ids]), return_inverse=True)
    ends = node[members[mated[:, 0], 0]], node[len(ids) + mated[:, 1]]
    graph = coo_array((np.ones(len(mated)), ends), shape=(len(names),) * 2)
    speakers: Array = connected_components(graph, directed=False)[1][node]
    return speakers
