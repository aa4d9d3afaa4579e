"""Who speaks in a list of trials: as given, or as far as the trials themselves show."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from roe._checks import Array, some
from roe._embeddings import NOBODY
from roe.datasets.embeddings import Embeddings
from roe.datasets.labels import UNKNOWN, find_ids, look_up
from roe.datasets.trials import Trials
from roe.errors import DataError

PROVEN_SHARE = 0.75  # the share of the inferred speakers that must provably be different people


class TrialSpeakers(NamedTuple):
    """The two speakers of each trial, as numbers, and whether the speaker count is reliable."""

    pairs: Array
    are_known: bool


def trial_speakers(trials: Trials) -> TrialSpeakers:
    """Return `trials.speakers` for each trial or, without them, the speakers that labels imply.

    A spoof counts for the speaker whom it imitates, however its recording is labelled.
    """
    pairs = speaker_numbers(trials)[trials.ends()]
    pairs[trials.spoofed, 1] = pairs[trials.spoofed, 0]
    real = ~trials.spoofed
    are_known = trials.speakers is not None or _are_proven(pairs[real], trials.labels[real])
    return TrialSpeakers(pairs, are_known)


def speaker_numbers(trials: Trials) -> Array:
    """Return the speaker of each of `trials.ids` as a number."""
    if trials.speakers is None:
        return _linked_recordings(trials)
    return np.unique_inverse(trials.speakers)[1].astype(np.int32)


def with_speakers_of(trials: Trials, *sets: Embeddings) -> Trials:
    """Return the trials with `speakers` taken from the embeddings, if every set has speakers."""
    if any(UNKNOWN in data.speakers for data in sets):
        return trials
    if len(sets) == 1 and trials.ids is sets[0].ids and trials.speakers is sets[0].speakers:
        return trials
    speakers = np.full(len(trials.ids), UNKNOWN)
    for data in reversed(sets):
        rows = find_ids(trials.ids, data.ids)
        speakers = np.where(rows < 0, speakers, data.speakers[rows])
    if trials.speakers is not None and np.array_equal(speakers, trials.speakers):
        return trials
    return trials.replace(speakers=speakers)


def with_given_speakers(trials: Trials, given: Any) -> Trials:
    """Return the trials with `speakers` taken from a mapping of ids to speakers."""
    labels = look_up(trials.ids, given, "speakers", needed=slice(0))
    linked = _linked_recordings(trials)
    listed = np.flatnonzero(labels != UNKNOWN)
    names = labels[listed]
    # An id that the mapping leaves out, such as a model's, gets its speaker through mated trials.
    by_link = np.full(linked.max() + 1, UNKNOWN, names.dtype)
    by_link[linked[listed]] = names
    disagrees = by_link[linked[listed]] != names
    if len(clashes := trials.ids[listed[disagrees]]):
        raise DataError(
            "speakers gives different speakers to recordings that mated trials connect, such "
            f"as:{some(clashes.tolist(), 5)}"
        )
    speakers = by_link[linked]
    used = np.unique(trials.bona_fide().ends())
    if len(missing := trials.ids[used[speakers[used] == UNKNOWN]]):
        raise DataError(f"speakers lacks {len(missing):,} recordings:{some(missing.tolist())}")
    return trials.replace(speakers=speakers)


def _linked_recordings(trials: Trials) -> Array:
    """Number the sets of recordings that mated trials and enrolments connect."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    rows, columns = np.nonzero(trials.enrolments != NOBODY)
    enrolled = np.column_stack([trials.enrolments[rows, 0], trials.enrolments[rows, columns]])
    links = np.vstack([trials.ends()[trials.labels], enrolled])
    graph = coo_array((np.ones(len(links)), tuple(links.T)), shape=(len(trials.ids),) * 2)
    return np.asarray(connected_components(graph, directed=False)[1])


def _are_proven(pairs: Array, labels: Array) -> bool:
    """Tell whether most of the sets of linked recordings must be different people.

    A sparse list breaks each person into many sets. Two sets are different people for certain if a
    non-mated trial joins them. If set i is joined to all but dᵢ of the others, there are at least
    Σ 1 / (dᵢ + 1) people (the bound of Caro and Wei).
    """
    sets = np.unique(pairs)
    size = int(sets[-1]) + 1
    rivals = np.sort(pairs[~labels], axis=1).astype(np.int64)
    rivals = rivals[rivals[:, 0] != rivals[:, 1]]
    edges = np.unique(rivals[:, 0] * size + rivals[:, 1])
    degrees = np.bincount(np.concatenate(np.divmod(edges, size)), minlength=size)
    at_least = np.sum(1 / (len(sets) - degrees[sets]))
    return bool(at_least >= PROVEN_SHARE * len(sets))
