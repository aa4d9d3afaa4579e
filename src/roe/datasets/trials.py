"""Trials: which recordings are compared, and whether they are of one speaker."""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Iterable, Mapping, Sequence, Set

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, as_array, as_text, check_in_order, some
from roe._embeddings import NOBODY, renumber
from roe.datasets.labels import find_ids
from roe.errors import DataError, ParameterError


class Trials:
    """A list of comparisons. `read_trials` and `make_trials` return one.

    Parameters
    ----------
    labels : array_like of shape (n,)
        True or 1 for a mated trial.
    enroll : array_like of shape (n,) or (n, n_enroll)
        Ids of the enrolled recordings, or names of models for `with_models`.
    probe : array_like of shape (n,)
        Ids of the probes.
    source : str
        Where the list comes from, for a result's settings.
    spoofed : array_like of shape (n,), optional
        True for a trial whose probe imitates the enrolled voice. Its label must be 0. It counts as
        a third kind, and never as a non-mated trial.

    Attributes
    ----------
    labels, spoofed : ndarray of shape (n,)
        Booleans.
    ids, enrolments, pairs : ndarray
        The compact form: `enrolments`, of shape (n_enrolments, n_enroll), indexes `ids`; `pairs`,
        of shape (n, 2), holds a row of `enrolments` and an index of `ids`. Where enrolments differ
        in size, −1 fills the rows of the smaller ones.
    speakers : ndarray or None
        The speaker of each of `ids`, if the trials were made from, or used with, labelled data.
    models : ndarray or None
        The name of each of `enrolments`, if the list names models.
    is_drawn, is_reduced : bool
        Whether `make_trials` drew the trials, and whether any were left out, which `source` notes.
    """

    speakers: Array | None = None
    is_drawn = False
    is_reduced = False
    models: Array | None = None

    def __init__(
        self,
        labels: ArrayLike,
        enroll: ArrayLike,
        probe: ArrayLike,
        source: str = "given",
        *,
        spoofed: ArrayLike | None = None,
    ) -> None:
        check_in_order(spoofed, "spoofed", rows=probe)
        check_in_order(labels, "labels", rows=probe)
        check_in_order(enroll, "enroll", rows=probe)
        labels = as_array(labels, "labels")
        enroll = as_text(enroll, "enroll")
        probe = as_text(probe, "probe")
        aligned = labels.ndim == 1 and labels.shape == probe.shape == enroll.shape[:1]
        if not aligned or enroll.ndim > 2 or not enroll.size or not np.isin(labels, (0, 1)).all():
            raise DataError("Trials need one label of 0 or 1, one enrolment and one probe each.")
        self.ids = np.union1d(enroll, probe)
        members = np.searchsorted(self.ids, enroll).reshape(len(labels), -1)
        self.enrolments, which = np.unique(members, axis=0, return_inverse=True)
        self.pairs = np.column_stack([which.ravel(), np.searchsorted(self.ids, probe)])
        self.labels = labels.astype(bool)
        self.spoofed = _as_spoofed(spoofed, self.labels)
        self.source = source

    @classmethod
    def _compact(
        cls,
        labels: Array,
        ids: Array,
        enrolments: Array,
        pairs: Array,
        source: str,
    ) -> Trials:
        trials = cls.__new__(cls)
        trials.labels = labels
        trials.spoofed = np.zeros(len(labels), bool)
        trials.ids = ids
        trials.enrolments = enrolments
        trials.pairs = pairs
        trials.source = source
        return trials

    def replace(self, **changes: object) -> Trials:
        """Return a copy with other values for some attributes."""
        trials = copy.copy(self)
        vars(trials).update(changes)
        return trials

    def ends(self) -> Array:
        """Return shape (n, 2): the place in `ids` of the first enrolled recording and the probe."""
        return np.column_stack([self.enrolments[self.pairs[:, 0], 0], self.pairs[:, 1]])

    @property
    def is_non_mated(self) -> Array:
        """Whether each trial is another person's, and not a spoof."""
        return np.asarray(~(self.labels | self.spoofed))

    def bona_fide(self) -> Trials:
        """Return the trials that are not spoofed."""
        return self._kept(~self.spoofed) if self.spoofed.any() else self

    def _kept(self, keep: Array, **changes: object) -> Trials:
        parts = {name: getattr(self, name)[keep] for name in ("labels", "spoofed", "pairs")}
        return self.replace(**parts, **changes)

    @property
    def enroll(self) -> Array:
        """Ids of the enrolled recordings: shape (n,), or (n, n_enroll) if there are several.

        Empty strings pad the rows of enrolments that have fewer recordings than others.
        """
        ids: Array = np.append(self.ids, "")[self.enrolments[self.pairs[:, 0]]]
        return ids[:, 0] if ids.shape[1] == 1 else ids

    @property
    def probe(self) -> Array:
        """Ids of the probes, of shape (n,)."""
        ids: Array = self.ids[self.pairs[:, 1]]
        return ids

    def enrolment_names(self) -> Array:
        """Return a name for each row of `enrolments`: its model's, or its ids joined by "+"."""
        if self.models is not None:
            return self.models
        return np.array(["+".join(row) for row in self.ids[self.enrolments].tolist()])

    def with_models(self, models: Mapping[str, Sequence[str]]) -> Trials:
        """Return these trials with each model that they enrol replaced by its recordings.

        Parameters
        ----------
        models : mapping of str to list of str
            Each model's recordings, one or more. They are averaged as in `roe.enroll`.
        """
        used, left = renumber(self.pairs[:, 0], len(self.enrolments))
        probes, right = renumber(self.pairs[:, 1], len(self.ids))
        names = self.enrolment_names()[used]
        given = dict(zip(as_text(list(models), "models").tolist(), models.values(), strict=True))
        lists = (given.get(name, []) for name in names.tolist())
        members = [np.unique(as_text([*x] if isinstance(x, Set) else x, "models")) for x in lists]
        if empty := [name for name, own in zip(names, members, strict=True) if not len(own)]:
            raise DataError(f"models gives no recordings for {len(empty)} models:{some(empty)}")
        ids = np.union1d(np.concatenate(members), self.ids[probes])
        enrolments = np.full((len(members), max(map(len, members))), NOBODY)
        for row, own in zip(enrolments, members, strict=True):
            row[: len(own)] = np.searchsorted(ids, own)
        pairs = np.column_stack([left, np.searchsorted(ids, self.ids[probes])[right]])
        return self.replace(
            ids=ids, enrolments=enrolments, pairs=pairs, speakers=None, models=names
        )

    def restricted_to(self, ids: Iterable[str], probe_ids: Iterable[str] | None = None) -> Trials:
        """Return the trials whose recordings are all available.

        Parameters
        ----------
        ids : iterable of str
            The available recordings, such as ``data.ids``.
        probe_ids : iterable of str, optional
            The recordings available as probes, if they differ from `ids`.
        """
        enrollable = find_ids(self.ids, ids) >= 0
        probes = enrollable if probe_ids is None else find_ids(self.ids, probe_ids) >= 0
        complete = np.asarray(np.append(enrollable, True)[self.enrolments].all(axis=1))
        keep = complete[self.pairs[:, 0]] & probes[self.pairs[:, 1]]
        if keep.all():
            return self
        source = f"{self.source}, less {np.sum(~keep)} trials"
        return self._kept(keep, source=source, is_reduced=True)

    def locate(self, ids: Array, probe_ids: Array, where: str) -> tuple[Array, Array]:
        """Return `enrolments` and `pairs` as rows of `ids` and of `probe_ids`.

        Parameters
        ----------
        ids, probe_ids : ndarray of shapes (n_recordings,) and (n_probes,)
            The recordings available.
        where : str
            Where the recordings come from, for the error that lists missing recordings.
        """
        rows = find_ids(self.ids, ids)
        probe_rows = rows if probe_ids is ids else find_ids(self.ids, probe_ids)
        used, enrolment = renumber(self.pairs[:, 0], len(self.enrolments))
        members = self.enrolments[used]
        enrolled = members[members != NOBODY]
        probes = renumber(self.pairs[:, 1], len(self.ids))[0]
        lacking = enrolled[rows[enrolled] < 0], probes[probe_rows[probes] < 0]
        if len(missing := self.ids[np.union1d(*lacking)]):
            no_enrolment = len(lacking[0]) == len(enrolled)
            no_probe = len(lacking[1]) == len(probes)
            advice = self._advice(ids, probe_ids, no_enrolment, no_probe)
            raise DataError(
                f"{len(missing)} recordings of the trials are missing from {where}. "
                f"{advice} These are missing:{some(missing.tolist())}"
            )
        located = np.append(rows, NOBODY)[members]
        return located, np.column_stack([enrolment, probe_rows[self.pairs[:, 1]]])

    def _advice(self, ids: Array, probe_ids: Array, no_enrolment: bool, no_probe: bool) -> str:
        """Return the advice for ids that were not found."""
        if no_probe:
            return (
                f"No probe is found. The list has ids like {str(self.probe[0])!r}, and the "
                f"recordings have ids like {str(probe_ids[0])!r}. Rename one kind to match."
            )
        if no_enrolment and self.models is None:
            return (
                "No enrolment is found. If the list names models, give their recordings, as in "
                "read_trials(path, models='spk2utt')."
            )
        if len(set(self.restricted_to(ids, probe_ids).labels.tolist())) == 2:
            return "Add them, or leave their trials out with trials.restricted_to(ids)."
        if self.models is not None:
            return (
                "Add them. If some are not recordings, but come from another column of the models' "
                "file, pass read_trials the models as a mapping."
            )
        return "Add them: too few trials would be left without them."

    def digest(self) -> str:
        """Return a short hash that identifies this list."""
        digest = hashlib.sha256(repr(self.ids.tolist()).encode())
        for part in (self.labels + 2 * self.spoofed, self.enrolments, self.pairs):
            digest.update(np.ascontiguousarray(part, "<i4").data)
        return digest.hexdigest()[:16]

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        counts = f"{self.labels.sum():,} mated, {self.is_non_mated.sum():,} non-mated"
        counts += f", {self.spoofed.sum():,} spoofed" if self.spoofed.any() else ""
        return f"Trials({counts})"


def _as_spoofed(spoofed: ArrayLike | None, labels: Array) -> Array:
    mask = np.zeros(len(labels), bool) if spoofed is None else as_array(spoofed, "spoofed")
    if mask.shape != labels.shape or not np.isin(mask, (0, 1)).all():
        raise DataError("spoofed must hold True or False for each trial.")
    if both := np.count_nonzero(labels & (mask == 1)):
        raise DataError(f"{both:,} trials are both mated and spoofed. Give a spoof the label 0.")
    return mask.astype(bool)


def as_trials(trials: object) -> Trials:
    """Return the argument, if it is a `Trials`."""
    if not isinstance(trials, Trials):
        raise ParameterError("trials must be Trials, as read_trials or make_trials returns them.")
    return trials
