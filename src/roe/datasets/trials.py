"""Trials: which recordings are compared, and whether they are of one speaker."""

from __future__ import annotations

import hashlib
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from roe.errors import DataError, ParameterError
from roe.errors.checks import Array, as_array, as_text, some

_AUDIO_SUFFIX = re.compile(r"\.(wav|flac|m4a|mp3|ogg|opus|sph)$", re.IGNORECASE)


class Trials:
    """A list of comparisons. `read_trials` and `make_trials` return one.

    Parameters
    ----------
    labels : array_like of shape (n,)
        True or 1 for a mated trial.
    enroll : array_like of shape (n,) or (n, n_enroll)
        Ids of the enrolled recordings.
    probe : array_like of shape (n,)
        Ids of the probes.
    source : str
        Where the list comes from, for a result's settings.

    Attributes
    ----------
    labels : ndarray of shape (n,)
        Booleans.
    ids, enrolments, pairs : ndarray
        The compact form: `enrolments`, of shape (n_enrolments, n_enroll), indexes `ids`; `pairs`,
        of shape (n, 2), holds a row of `enrolments` and an index of `ids`.
    """

    def __init__(
        self, labels: ArrayLike, enroll: ArrayLike, probe: ArrayLike, source: str = "given"
    ) -> None:
        labels = as_array(labels, "labels")
        enroll, probe = as_text(enroll, "enroll"), as_text(probe, "probe")
        aligned = labels.ndim == 1 and labels.shape == probe.shape == enroll.shape[:1]
        if not aligned or enroll.ndim > 2 or not enroll.size or not np.isin(labels, (0, 1)).all():
            raise DataError("Trials need one label of 0 or 1, one enrolment and one probe each.")
        self.ids = np.union1d(enroll, probe)
        members = np.searchsorted(self.ids, enroll).reshape(len(labels), -1)
        self.enrolments, which = np.unique(members, axis=0, return_inverse=True)
        self.pairs = np.column_stack([which.ravel(), np.searchsorted(self.ids, probe)])
        self.labels, self.source = labels.astype(bool), source

    @classmethod
    def _compact(
        cls, labels: Array, ids: Array, enrolments: Array, pairs: Array, source: str
    ) -> Trials:
        trials = cls.__new__(cls)
        trials.labels, trials.ids, trials.enrolments = labels, ids, enrolments
        trials.pairs, trials.source = pairs, source
        return trials

    @property
    def enroll(self) -> Array:
        """Ids of the enrolled recordings: shape (n,), or (n, n_enroll) if there are several."""
        ids: Array = self.ids[self.enrolments[self.pairs[:, 0]]]
        return ids[:, 0] if ids.shape[1] == 1 else ids

    @property
    def probe(self) -> Array:
        """Ids of the probes, of shape (n,)."""
        ids: Array = self.ids[self.pairs[:, 1]]
        return ids

    def restricted_to(self, ids: Iterable[str], probe_ids: Iterable[str] | None = None) -> Trials:
        """Return the trials whose recordings are all at hand.

        Parameters
        ----------
        ids : iterable of str
            Those at hand, such as ``data.ids``.
        probe_ids : iterable of str, optional
            Those at hand as probes, if they differ.
        """
        enrollable = self._find(ids) >= 0
        probes = enrollable if probe_ids is None else self._find(probe_ids) >= 0
        complete = np.asarray(enrollable[self.enrolments].all(axis=1))
        keep = complete[self.pairs[:, 0]] & probes[self.pairs[:, 1]]
        source = self.source + ("" if keep.all() else f", less {np.sum(~keep)} trials")
        return self._compact(self.labels[keep], self.ids, self.enrolments, self.pairs[keep], source)

    def locate(self, ids: Array, probe_ids: Array, where: str) -> tuple[Array, Array]:
        """Return `enrolments` and `pairs` as rows of `ids` and of `probe_ids`.

        Parameters
        ----------
        ids, probe_ids : ndarray of shapes (n_recordings,) and (n_probes,)
            The recordings at hand.
        where : str
            What holds them, for the error that lists any that are missing.
        """
        rows, probe_rows = self._find(ids), self._find(probe_ids)
        used, enrolment = _renumber(self.pairs[:, 0], len(self.enrolments))
        members = self.enrolments[used]
        probes = np.flatnonzero(np.bincount(self.pairs[:, 1], minlength=len(self.ids)))
        missing = self.ids[np.union1d(members[rows[members] < 0], probes[probe_rows[probes] < 0])]
        if len(missing):
            raise DataError(
                f"{len(missing)} recordings of the trials are missing from {where}. Add them, or "
                f"leave their trials out with trials.restricted_to(ids):{some(missing.tolist())}"
            )
        return rows[members], np.column_stack([enrolment, probe_rows[self.pairs[:, 1]]])

    def digest(self) -> str:
        """Return a short hash that tells this list from any other."""
        digest = hashlib.sha256(repr(self.ids.tolist()).encode())
        for part in (self.labels, self.enrolments, self.pairs):
            digest.update(np.ascontiguousarray(part, "<i4").data)
        return digest.hexdigest()[:16]

    def _find(self, ids: Iterable[str]) -> Array:
        """Return where each id is, or -1: as written or, if that is unambiguous, loosely."""
        if isinstance(ids, str) or not isinstance(ids, Iterable):
            raise ParameterError(f"Pass ids, such as data.ids, not a {type(ids).__name__}.")
        exact = {str(name): row for row, name in enumerate(ids)}
        rows = np.array([exact.get(name, -1) for name in self.ids.tolist()], np.int32)
        if (rows < 0).any():
            counts = Counter(map(_loosely, exact))
            loose = {_loosely(name): row for name, row in exact.items()}
            for i in np.flatnonzero(rows < 0):
                name = _loosely(self.ids[i])
                rows[i] = loose[name] if counts[name] == 1 else -1
        return rows

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        mated = int(self.labels.sum())
        return f"Trials({mated:,} mated, {len(self) - mated:,} non-mated)"


def _loosely(name: str) -> str:
    """Drop what differs between toolkits and systems: suffix, slashes and Unicode form."""
    name = unicodedata.normalize("NFC", name).replace("\\", "/").removeprefix("./")
    return _AUDIO_SUFFIX.sub("", name)


def _renumber(indices: Array, count: int) -> tuple[Array, Array]:
    """Return the distinct indices and each index's place among them, without sorting."""
    used = np.bincount(indices, minlength=count) > 0
    return np.flatnonzero(used), (np.cumsum(used, dtype=np.int32) - 1)[indices]
