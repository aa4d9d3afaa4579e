"""Making trials from speaker labels, without listing all pairs first."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, as_selection, whole
from roe.datasets.corpus import Corpus
from roe.datasets.embeddings import Embeddings, original_ids, speaker_index
from roe.datasets.trials import Trials
from roe.errors import DataError

MAX_MATED = 50_000
MAX_NON_MATED = 200_000
NESTED_ENROLMENTS = 10_000  # with about this many enrolments, an EER varies little by seed


def make_trials(
    data: Embeddings | Corpus,
    *,
    enroll: ArrayLike | None = None,
    probe: ArrayLike | None = None,
    n_enroll: int = 1,
    max_mated: int = MAX_MATED,
    max_non_mated: int = MAX_NON_MATED,
    seed: int = 0,
) -> Trials:
    """Make distinct trials whose mated pairs cross groups (chapters or videos).

    Two recordings of one group share a room and a microphone, which makes results optimistic.

    Parameters
    ----------
    data : Embeddings or Corpus
        Gives the ids, speakers and groups.
    enroll, probe : array_like, optional
        Which recordings may be enrolled, and which may be probes: a mask or row numbers.
    n_enroll : int
        Recordings in each enrolment. They come from as few groups as possible. To compare sizes,
        give `roe.evaluate` a list of sizes instead: this function draws different trials for each.
    max_mated, max_non_mated : int
        Where more trials exist, this many are sampled.
    seed : int
        Fixes the sample.

    Returns
    -------
    Trials

    Examples
    --------
    >>> roe.datasets.make_trials(roe.datasets.builtin(), max_non_mated=10_000)
    Trials(830 mated, 10,000 non-mated)
    """
    n_enroll = whole(n_enroll, "n_enroll", 1)
    rng = np.random.default_rng(whole(seed, "seed", 0))
    speakers = speaker_index(data)
    groups = session_index(speakers, data.groups, original_ids(data))
    limits = whole(max_mated, "max_mated", 1), whole(max_non_mated, "max_non_mated", 1)
    roles = np.zeros((2, len(speakers)), bool)
    for marks, chosen, name in zip(roles, (enroll, probe), ("enroll", "probe"), strict=True):
        rows = as_selection(slice(None) if chosen is None else chosen, len(marks), name)
        marks[rows] = True
    members, mated, non_mated = draw_trials(speakers, groups, n_enroll, *limits, rng, roles)
    if not len(mated) or not len(non_mated):
        raise DataError(
            f"Trials need two speakers, and one with more than {n_enroll} recording(s), of which "
            "a probe lies outside the enrolment's groups."
        )
    source = f"make_trials({n_enroll=}, {max_mated=}, {max_non_mated=}, {seed=})"
    if not roles.all():
        source += ", from {:,} chosen recordings to {:,}".format(*roles.sum(axis=1))
    labels = np.arange(len(mated) + len(non_mated)) < len(mated)
    trials = Trials._compact(labels, data.ids, members, np.vstack([mated, non_mated]), source)
    return trials.replace(speakers=data.speakers, is_drawn=True)


def nested_trials(data: Embeddings, sizes: Sequence[int], seed: int) -> list[Trials]:
    """Return trials for each size of enrolment, which share their speakers and their probes.

    Each smaller enrolment is the start of the largest. A speaker takes part only if they have
    enough recordings for the largest enrolment, and a further session to probe with.
    """
    largest = max(sizes)
    speakers = speaker_index(data)
    sessions = session_index(speakers, data.groups, original_ids(data))
    in_other_sessions = np.bincount(speakers)[speakers] - np.bincount(sessions)[sessions]
    kept = np.unique(speakers[in_other_sessions >= largest])
    if len(kept) < 2:
        raise DataError(
            f"n_enroll={largest} needs two speakers who have that many recordings, and another in "
            f"a further group. This data has {len(kept)}."
        )
    rows = np.flatnonzero(np.isin(speakers, kept))
    speakers = np.unique_inverse(speakers[rows])[1]
    sessions = np.unique_inverse(sessions[rows])[1]
    recordings_of = np.bincount(speakers)
    n_draws = math.ceil(NESTED_ENROLMENTS / np.sum(recordings_of // largest))
    # More non-mated trials than pairs of recordings would seem to show a lower FMR than they can.
    n_pairs = (len(rows) ** 2 - int(np.sum(recordings_of**2))) // 2
    limits = MAX_MATED // n_draws, max(1, min(MAX_NON_MATED, n_pairs) // n_draws)
    rng = np.random.default_rng(whole(seed, "seed", 0))
    draws = [draw_trials(speakers, sessions, largest, *limits, rng) for _ in range(n_draws)]
    members, mated, non_mated = zip(*draws, strict=True)
    starts = np.arange(n_draws, dtype=np.int32) * len(members[0])  # of each draw's enrolments
    pairs = np.vstack([*mated, *non_mated])
    pairs[:, 0] += np.repeat(np.tile(starts, 2), [len(some) for some in (*mated, *non_mated)])
    labels = np.arange(len(pairs)) < sum(map(len, mated))
    source = f"{n_draws} draw(s) of enrolments of {largest}, {seed=}"
    trials = Trials._compact(labels, data.ids[rows], np.vstack(members), pairs, source)
    trials = trials.replace(speakers=data.speakers[rows], is_drawn=True)
    return [trials.replace(enrolments=trials.enrolments[:, :size]) for size in sizes]


def draw_trials(
    speakers: Array,
    sessions: Array,
    n_enroll: int,
    max_mated: int,
    max_non_mated: int,
    rng: np.random.Generator,
    roles: Array | None = None,
) -> tuple[Array, Array, Array]:
    """Return the rows of each enrolment, and mated and non-mated pairs of (enrolment, probe row).

    `roles`, of shape (2, n), marks the rows that may be enrolled and those that may be probes.
    """
    roles = np.ones((2, len(speakers)), bool) if roles is None else roles
    # Shuffle at each level, then sort: every speaker and every session becomes one run of rows.
    keys = [rng.permutation(len(sessions))[i] for i in (slice(None), sessions, speakers)]
    order = np.lexsort(keys)
    enrollable = order[roles[0, order]]
    probes = np.flatnonzero(roles[1, order])
    start, stop = _runs(speakers[enrollable])
    places = np.arange(len(enrollable))
    first = places[((places - start) % n_enroll == 0) & (places + n_enroll <= stop)]
    members = enrollable[first[:, None] + np.arange(n_enroll)]
    place_of = np.argsort(order)
    ends = place_of[members[:, 0]], place_of[members[:, -1]]

    def span(labels: Array) -> tuple[Array, Array]:
        """Return the range of probes that share these labels with each enrolment."""
        start, stop = _runs(labels[order])
        return np.searchsorted(probes, start[ends[0]]), np.searchsorted(probes, stop[ends[1]])

    everyone = span(np.zeros_like(order))
    own = span(speakers)
    used = span(sessions)
    is_symmetric = n_enroll == 1 and np.array_equal(*roles)
    if is_symmetric:  # take each unordered pair once, from its earlier row
        everyone = (first, everyone[1])
        own = (first, own[1])
        used = (first, used[1])
    mated = _sample(own, used, max_mated, rng)
    pairs = np.concatenate([mated, _sample(everyone, own, max_non_mated, rng)])
    if is_symmetric:
        rng.permuted(pairs, axis=1, out=pairs)
    pairs[:, 1] = order[probes].astype(np.int32)[pairs[:, 1]]
    return members, pairs[: len(mated)], pairs[len(mated) :]


def session_index(speakers: Array, groups: Array, originals: Array) -> Array:
    """Number each speaker's groups or, if nobody has two, each recording with its copies."""
    sessions = _number_within(speakers, groups)
    recordings = _number_within(speakers, originals)
    with_groups = _speakers_with_several(speakers, sessions)
    if with_groups == 1 and _speakers_with_several(speakers, recordings) > 1:
        raise DataError(
            "Only one speaker has two groups, so every mated trial would be that speaker's. Give "
            "the others' sessions or, if those are not known, make each recording its own group: "
            "data.with_groups(data.ids)."
        )
    if with_groups:
        return sessions
    if recordings.max() > speakers.max():
        warnings.warn(
            "No speaker has two groups, so mated pairs share one, which makes every result "
            "optimistic.",
            stacklevel=3,
        )
    return recordings


def _speakers_with_several(speakers: Array, numbers: Array) -> int:
    first_rows = np.unique(numbers, return_index=True)[1]
    return int(np.count_nonzero(np.bincount(speakers[first_rows]) > 1))


def _number_within(speakers: Array, labels: Array) -> Array:
    both = speakers * len(speakers) + np.unique(labels, return_inverse=True)[1]
    numbers: Array = np.unique(both, return_inverse=True)[1]
    return numbers


def _runs(labels: Array) -> tuple[Array, Array]:
    """Return where each row's run of equal labels starts and stops."""
    edges = np.flatnonzero(np.diff(labels, prepend=-1, append=-1))
    return np.repeat(edges[:-1], np.diff(edges)), np.repeat(edges[1:], np.diff(edges))


def _sample(
    span: tuple[Array, Array], hole: tuple[Array, Array], most: int, rng: np.random.Generator
) -> Array:
    """Return distinct (enrolment, probe row), with the probe in `span` and outside `hole`."""
    skipped = hole[1] - hole[0]
    counts = span[1] - span[0] - skipped
    ends = np.cumsum(counts)
    total = int(counts.sum())
    edges = np.linspace(0, total, min(most, total) + 1).round().astype(np.int64)
    picks = rng.integers(edges[:-1], edges[1:])  # stratified sampling
    enrolment = np.searchsorted(ends, picks, side="right")
    probe = (span[0] + counts - ends)[enrolment] + picks
    probe += np.where(probe >= hole[0][enrolment], skipped[enrolment], 0)
    return np.stack([enrolment, probe], axis=1, dtype=np.int32)
