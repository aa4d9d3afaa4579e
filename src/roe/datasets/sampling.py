"""Making trials from speaker labels, without listing all pairs first."""

import warnings

import numpy as np

from roe.datasets.corpora import Corpus
from roe.datasets.embeddings import Embeddings, speaker_index
from roe.datasets.trials import Trials
from roe.errors import DataError
from roe.errors.checks import Array, whole


def make_trials(
    data: Embeddings | Corpus,
    *,
    n_enroll: int = 1,
    max_mated: int = 50_000,
    max_non_mated: int = 200_000,
    seed: int = 0,
) -> Trials:
    """Make distinct trials whose mated pairs cross groups (chapters or videos).

    Two recordings of one group share a room and a microphone, which flatters every result.

    Parameters
    ----------
    data : Embeddings or Corpus
        Gives the ids, speakers and groups.
    n_enroll : int
        Recordings in each enrolment. They come from as few groups as possible.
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
    n_enroll, rng = whole(n_enroll, "n_enroll", 1), np.random.default_rng(whole(seed, "seed", 0))
    speakers = speaker_index(data)
    groups = session_index(speakers, data.groups)
    # Shuffle at each level, then sort: every speaker and every group becomes one run of rows.
    order = np.lexsort([rng.permutation(len(groups))[i] for i in (slice(None), groups, speakers)])
    speaker_start, speaker_stop = _runs(speakers[order])
    group_start, group_stop = _runs(groups[order])
    rows = np.arange(len(order))
    first = rows[((rows - speaker_start) % n_enroll == 0) & (rows + n_enroll <= speaker_stop)]
    own = speaker_start[first], speaker_stop[first]
    used = group_start[first], group_stop[first + n_enroll - 1]
    everyone = np.zeros_like(first), np.full_like(first, len(order))
    if n_enroll == 1:  # take each unordered pair once, from its earlier row
        own, everyone, used = (first, own[1]), (first, everyone[1]), (first, used[1])
    mated = _sample(own, used, whole(max_mated, "max_mated", 1), rng)
    non_mated = _sample(everyone, own, whole(max_non_mated, "max_non_mated", 1), rng)
    if not len(mated) or not len(non_mated):
        raise DataError(
            f"Trials need two speakers, and one with more than {n_enroll} recording(s), of which "
            "a probe lies outside the enrolment's groups."
        )
    pairs = np.concatenate([mated, non_mated])
    if n_enroll == 1:
        pairs = rng.permuted(pairs, axis=1, out=pairs)
    source = f"make_trials({n_enroll=}, {max_mated=}, {max_non_mated=}, {seed=})"
    labels, enrolments = np.arange(len(pairs)) < len(mated), first[:, None] + np.arange(n_enroll)
    return Trials._compact(labels, data.ids[order], enrolments, pairs, source)


def session_index(speakers: Array, groups: Array) -> Array:
    """Give each speaker's groups their own numbers or, if nobody has two, each recording."""
    both = speakers * len(speakers) + np.unique(groups, return_inverse=True)[1]
    distinct, sessions = np.unique(both, return_inverse=True)
    if len(distinct) > speakers.max() + 1 or len(distinct) == len(speakers):
        return sessions
    warnings.warn(
        "No speaker has two groups, so mated pairs share one, which flatters every result.",
        stacklevel=3,
    )
    return np.arange(len(speakers))


def _runs(labels: Array) -> tuple[Array, Array]:
    """Return where each row's run of equal labels starts and stops."""
    edges = np.flatnonzero(np.diff(labels, prepend=-1, append=-1))
    return np.repeat(edges[:-1], np.diff(edges)), np.repeat(edges[1:], np.diff(edges))


def _sample(
    span: tuple[Array, Array], hole: tuple[Array, Array], most: int, rng: np.random.Generator
) -> Array:
    """Return distinct (enrolment, probe row), with the probe in the span and not in its hole."""
    skipped = hole[1] - hole[0]
    counts = span[1] - span[0] - skipped
    ends, total = np.cumsum(counts), int(counts.sum())
    edges = np.linspace(0, total, min(most, total) + 1).round().astype(np.int64)
    picks = rng.integers(edges[:-1], edges[1:])  # one from each of equal strata
    enrolment = np.searchsorted(ends, picks, side="right")
    probe = (span[0] + counts - ends)[enrolment] + picks
    probe += np.where(probe >= hole[0][enrolment], skipped[enrolment], 0)
    return np.stack([enrolment, probe], axis=1, dtype=np.int32)
