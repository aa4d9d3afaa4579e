"""The labelled recordings from which an experiment draws its enrolments and its probes."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from roe._checks import Array
from roe._embeddings import rows_by_label
from roe.datasets.embeddings import Embeddings, original_ids, speaker_index
from roe.datasets.sampling import draw_trials, session_index
from roe.datasets.validation import as_sides, check_mated_are_distinct
from roe.errors import DataError
from roe.experiment.design import Design, Enrolments

MAX_MATED = 20_000
MAX_SHARE = 3  # a speaker's recordings count up to this many times the median speaker's


class Side:
    """The recordings that may be enrolled, or the recordings that may be probes.

    Attributes
    ----------
    x : ndarray of shape (n, dim)
        The embeddings.
    who : ndarray of shape (n,)
        Each embedding's speaker. Both sides number the speakers alike.
    counts : ndarray of shape (n_speakers,)
        How many recordings of each speaker are used at a time. Without that limit, a few speakers
        with many recordings would set the threshold among themselves.
    """

    def __init__(self, data: Embeddings, who: Array, n_speakers: int, n_enroll: int) -> None:
        self.data = data
        self.x = data.embeddings
        self.who = who
        self._recordings = np.bincount(who, minlength=n_speakers)
        median = int(np.median(self._recordings[self._recordings > 0]))
        self.counts = self._recordings.clip(max=max(n_enroll, 4, MAX_SHARE * median))
        self.rows_of = rows_by_label(who)

    def draw(self, rng: np.random.Generator) -> Array:
        """Return a mask that picks `counts` recordings of each speaker."""
        mask = np.ones(len(self.x), bool)
        for speaker in np.flatnonzero(self.counts < self._recordings).tolist():
            mask[rng.permutation(self.rows_of[speaker])[self.counts[speaker] :]] = False
        return mask


class Population:
    """Speakers, with the recordings that they enrol and those with which they make attempts.

    Attributes
    ----------
    enrolled, probes : Side
        One object, unless the probes come from another channel.
    sets : list of Embeddings
        The data of the one side, or of the two.
    users : ndarray
        The speakers who have enough recordings to enrol.
    who, originals, sessions : ndarray
        The speaker, the recording and the session of each row of all the sets.
    first_probe : int
        The row at which the probes start.
    """

    def __init__(self, data: Embeddings, n_enroll: int, probes: Embeddings | None = None) -> None:
        self.n_enroll = n_enroll
        self.dim = data.embeddings.shape[1]
        self.sets = as_sides(data, probes)
        for one in self.sets:
            speaker_index(one)  # refuses recordings without a speaker
        names, self.who = np.unique_inverse(np.concatenate([one.speakers for one in self.sets]))
        self.n_speakers = len(names)
        ids = np.concatenate([original_ids(one) for one in self.sets])
        self.originals = np.unique_inverse(ids).inverse_indices
        sides = [
            Side(one, self.who[rows], len(names), n_enroll)
            for one, rows in zip(self.sets, np.s_[: len(data), len(data) :], strict=False)
        ]
        self.enrolled = sides[0]
        self.probes = sides[-1]
        self.first_probe = len(self.who) - len(self.probes.x)
        self.users = np.flatnonzero(self.enrolled.counts >= n_enroll)
        if not len(self.users):
            raise DataError(f"No speaker has the n_enroll={n_enroll} recordings of one enrolment.")
        if not self.probes.counts[self.users].any():
            raise DataError(
                "The probes share no speaker with the enrolments. Give each person the same label "
                "in both, or owners would count as impostors."
            )

    @cached_property
    def sessions(self) -> Array:
        """Each row's session. Only owners' trials need these."""
        groups = np.concatenate([one.groups for one in self.sets])
        return session_index(self.who, groups, self.originals)

    @property
    def n_people(self) -> int:
        """The number of speakers, on the side that has fewer."""
        return min(int(np.count_nonzero(side.counts)) for side in (self.enrolled, self.probes))

    @property
    def n_pairs(self) -> int:
        """The number of pairs of two speakers' recordings, of whom one can be enrolled.

        The two orders of a pair count once, because probes may be copies of the enrolments.
        """
        enrolled = self.enrolled.counts
        probes = self.probes.counts
        users = self.users
        ordered = enrolled[users].sum() * probes.sum() - enrolled[users] @ probes[users]
        in_one_order = enrolled[users].sum() * np.delete(probes, users).sum()
        return int(ordered + in_one_order) // 2

    def enrolments(
        self, speakers: Array, rng: np.random.Generator, most: int | None = None
    ) -> Enrolments:
        """Draw as many enrolments of each speaker as `counts` gives, or `most` if that is fewer."""
        side = self.enrolled
        rings = (
            _ring(rng.permutation(side.rows_of[speaker]), self.n_enroll)[: side.counts[speaker]]
            for speaker in speakers
        )
        return Enrolments(side.x, np.vstack([ring[:most] for ring in rings]))

    def enrolments_by_session(self) -> tuple[Enrolments, Array]:
        """Return an enrolment for each row, and the rows of a set of disjoint enrolments.

        A row's enrolment is that recording and the ones before it, in order of session.
        """
        side = self.enrolled
        members = np.empty((len(side.x), self.n_enroll), np.intp)
        disjoint = []
        for rows in side.rows_of.values():
            rows = rows[np.argsort(self.sessions[rows], kind="stable")]
            members[rows[::-1]] = _ring(rows[::-1], self.n_enroll)
            disjoint.append(rows[self.n_enroll - 1 :: self.n_enroll])
        return Enrolments(side.x, members), np.sort(np.concatenate(disjoint))

    def mated_trials(self, rng: np.random.Generator) -> Design:
        """Draw owners' trials across groups. There may be none."""
        rows = np.arange(len(self.who))
        roles = np.stack([rows < len(self.enrolled.x), rows >= self.first_probe])
        members, pairs, _ = draw_trials(
            self.who, self.sessions, self.n_enroll, MAX_MATED, 0, rng, roles
        )
        # A recording and its copy on another channel have one id, even if their groups differ.
        is_copy = self.originals[members[pairs[:, 0]]] == self.originals[pairs[:, 1:]]
        pairs = pairs[~is_copy.any(axis=1)] - [0, self.first_probe]
        check_mated_are_distinct(self.enrolled.data, self.probes.data, members, pairs)
        return Design(Enrolments(self.enrolled.x, members), self.probes.x, pairs)


def _ring(rows: Array, size: int) -> Array:
    """Return shape (len(rows), size): each row and the next ones, wrapping around."""
    return np.asarray(rows[(np.arange(len(rows))[:, None] + np.arange(size)) % len(rows)])
