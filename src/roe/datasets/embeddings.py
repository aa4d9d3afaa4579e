"""Labelled embeddings, and their .npz file. Every later release must open that file."""

from __future__ import annotations

import copy
import hashlib
import json
import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, PathLike, as_path, as_selection, index_of, real, some, whole
from roe._embeddings import as_embeddings, as_matrix, checked_embeddings
from roe._files import atomic_write
from roe.datasets.labels import UNKNOWN, as_ids, labels_for
from roe.errors import DataError, EmbeddingError

FORMAT = 1
COPY_MARK = "#copy"
LABELS = ("ids", "speakers", "groups")


class Embeddings:
    """Embeddings with their labels. They are not protected: treat them as personal data.

    Parameters
    ----------
    embeddings : array_like of shape (n, dim)
        One for each recording.
    ids : array_like of shape (n,), optional
        Distinct names; by default the row numbers.
    speakers : array_like of shape (n,), or mapping, optional
        Needed unless a trial list is given. A mapping is looked up by id. So is a pandas Series,
        unless it has the index of `embeddings` or `ids`, or the default index.
    groups : array_like of shape (n,), or mapping, optional
        Sessions, such as chapters or videos. By default each recording is its own.
    info : mapping, optional
        JSON values that say where the embeddings come from: corpus, encoder, preprocessing.
    unusable : mapping of str to str, optional
        Ids of recordings that gave no embedding, each with its cause.

    Examples
    --------
    >>> roe.datasets.Embeddings([[1, 2], [2, 1], [0, 3]], speakers=["a", "a", "b"])
    Embeddings(3 × 2, 2 speakers)
    """

    _is_from_roe = False

    def __init__(
        self,
        embeddings: ArrayLike,
        ids: ArrayLike | None = None,
        speakers: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        info: Mapping[str, Any] | None = None,
        unusable: Mapping[str, str] | None = None,
    ) -> None:
        x = as_embeddings(embeddings)
        if x.ndim < 2:
            raise EmbeddingError(f"embeddings must have shape (n, dim), not {x.shape}.")
        x = as_matrix(x)
        n = len(x)
        self.ids = np.arange(n).astype(str) if ids is None else as_ids(ids, n, embeddings)
        rows = embeddings if index_of(embeddings) is not None else ids
        self.embeddings = checked_embeddings(x, ids=self.ids)
        speakers = [UNKNOWN] * n if speakers is None else speakers
        self.speakers = labels_for(self.ids, speakers, "speakers", rows)
        self.groups = self.ids if groups is None else labels_for(self.ids, groups, "groups", rows)
        self.info = dict(info or {})
        self.unusable = dict(unusable or {})
        check_distinct(self.ids)
        if not self._is_from_roe:
            _refuse_counting_columns(self.embeddings, getattr(embeddings, "columns", None))

    @classmethod
    def _as_saved(cls, embeddings: ArrayLike, **labels: Any) -> Embeddings:
        """Build without checking the columns, because every file that a release saved must open."""
        data = cls.__new__(cls)
        data._is_from_roe = True
        cls.__init__(data, embeddings, **labels)
        return data

    def save(self, path: PathLike) -> None:
        """Write a .npz file. An interrupted write leaves the old file intact.

        On POSIX systems, only the file's owner can read it.

        Parameters
        ----------
        path : str or path
            Used as it is: no suffix is added.
        """
        about = {"format": FORMAT, "info": self.info, "unusable": self.unusable}
        with atomic_write(as_path(path), private=True) as file:
            np.savez_compressed(
                file,
                embeddings=self.embeddings,
                ids=self.ids,
                speakers=self.speakers,
                groups=self.groups,
                roe=json.dumps(about, default=str),
            )

    def describe(self) -> dict[str, Any]:
        """Return `info` with counts and a hash of the contents, for a result's settings."""
        digest = hashlib.sha256(np.ascontiguousarray(self.embeddings).data)
        digest.update(repr([a.tolist() for a in (self.ids, self.speakers, self.groups)]).encode())
        counts = {"shape": list(self.embeddings.shape), "unusable": len(self.unusable)}
        return {**self.info, **counts, "sha256": digest.hexdigest()[:16]}

    @property
    def encoder(self) -> str | None:
        """The id of the encoder, from `info`; None if that does not name one."""
        return str(self.info["encoder"]) if self.info.get("encoder") else None

    def with_speaker_prefix(self, prefix: str) -> Embeddings:
        """Return a copy whose speakers' labels start with a prefix.

        Use it where two corpora give the same labels to different people, whom a fitted scheme or
        a cohort would otherwise take for the same.
        """
        renamed = copy.copy(self)
        labels = np.asarray(self.speakers)
        renamed.speakers = np.where(labels == UNKNOWN, UNKNOWN, np.char.add(str(prefix), labels))
        return renamed

    def with_groups(self, groups: ArrayLike | Mapping[str, Any]) -> Embeddings:
        """Return a copy with other groups, and with the same encoder and other `info`.

        Parameters
        ----------
        groups : array_like of shape (n,), or mapping
            Each recording's session, such as its day, chapter or call. A mapping is by id, and so
            is a pandas Series, unless it has the default index.
        """
        regrouped = copy.copy(self)
        regrouped.groups = labels_for(self.ids, groups, "groups")
        regrouped.info = dict(self.info)
        return regrouped

    def split_speakers(self, share: float = 0.5, seed: int = 0) -> tuple[Embeddings, Embeddings]:
        """Return two sets that share no speaker, such as one to train on and one to test on.

        Parameters
        ----------
        share : float
            The share of the speakers that go into the first set.
        seed : int
            Fixes the choice of speakers.

        Examples
        --------
        >>> roe.datasets.builtin().split_speakers(0.75)
        (Embeddings(312 × 256, 39 speakers), Embeddings(104 × 256, 13 speakers))
        """
        speakers = speaker_index(self)
        order = np.random.default_rng(whole(seed, "seed", 0)).permutation(speakers.max() + 1)
        count = round(real(share, "share", 0, 1) * len(order))
        if not 0 < count < len(order):
            raise DataError(f"A share of {share:g} of {len(order)} speaker(s) leaves a set empty.")
        is_first = np.isin(speakers, order[:count])
        return self[is_first], self[~is_first]

    @classmethod
    def concatenate(cls, sets: Iterable[Embeddings]) -> Embeddings:
        """Return several sets from one encoder as one.

        Equal speaker labels count as one person. If they are different people, use
        `with_speaker_prefix` first. Where the sets' `info` differs, the result lists their values.

        Parameters
        ----------
        sets : list of Embeddings
            Their ids must be distinct, unless all are just row numbers.
        """
        parts = [as_data(one, "Each set") for one in sets] if isinstance(sets, Iterable) else []
        if not parts:
            raise DataError("concatenate takes a list of one or more Embeddings.")
        encoder = next(filter(None, (one.encoder for one in parts)), None)
        for one in parts:
            check_encoder(encoder, "another", one, "one set")
            as_embeddings(one.embeddings, parts[0].embeddings.shape[1])
        labels = {name: np.concatenate([getattr(one, name) for one in parts]) for name in LABELS}
        if all(np.array_equal(one.ids, np.arange(len(one)).astype(str)) for one in parts):
            numbers = np.arange(len(labels["ids"])).astype(str)
            ungrouped = [np.full(len(one), np.array_equal(one.groups, one.ids)) for one in parts]
            labels["groups"] = np.where(np.concatenate(ungrouped), numbers, labels["groups"])
            labels["ids"] = numbers
        return cls._as_saved(
            np.concatenate([one.embeddings for one in parts]),
            **labels,
            info=_joint_info(parts) | ({"encoder": encoder} if encoder else {}),
            unusable={name: cause for one in parts for name, cause in one.unusable.items()},
        )

    def __getitem__(self, which: Any) -> Embeddings:
        """Return the recordings that a mask, a slice or row numbers pick."""
        rows = as_selection(which, len(self), "The index")
        labels = {name: getattr(self, name)[rows] for name in LABELS}
        return self._as_saved(self.embeddings[rows], **labels, info=self.info)

    __iter__ = None  # or indexing would make it look like a sequence of embeddings

    def __len__(self) -> int:
        return len(self.embeddings)

    def __repr__(self) -> str:
        n, dim = self.embeddings.shape
        speakers = len(set(self.speakers) - {UNKNOWN})
        unusable = f", {len(self.unusable)} unusable recordings" if self.unusable else ""
        return f"Embeddings({n} × {dim}, {speakers} speakers{unusable})"


def check_distinct(ids: Array) -> None:
    """Refuse ids that repeat."""
    names, counts = np.unique(ids, return_counts=True)
    if len(names) < len(ids):
        raise DataError(f"ids must be distinct. These repeat:{some(names[counts > 1].tolist())}")


def _joint_info(sets: list[Embeddings]) -> dict[str, Any]:
    info = {}
    for name in dict.fromkeys(name for one in sets for name in one.info):
        values = [one.info.get(name) for one in sets]
        info[name] = values[0] if len(set(map(repr, values))) == 1 else values
    return info


def _refuse_counting_columns(x: Array, headings: Any) -> None:
    """Refuse a table's index or labels among the dimensions: they would dominate every score."""
    if x.dtype.kind != "f" or x.itemsize < 4 or len(x) < 3 or x.shape[1] <= 4:
        return
    if np.mean(x[:99] % 1 != 0) < 0.25:  # mostly whole numbers, as in quantised embeddings
        return
    for column in (0, 1, x.shape[1] - 1):
        values = x[:, column]
        if np.ptp(values) >= 1 and not (values % 1).any():
            name = column if headings is None else list(headings)[column]
            raise EmbeddingError(
                f"Column {name!r} holds whole numbers, as an index or a label does, and not a "
                "dimension. Leave it out or, in load_embeddings, say what it holds, as in "
                f"columns={{{name!r}: 'speakers'}}, or None to skip it."
            )


def as_data(data: object, name: str = "data") -> Embeddings:
    """Return `data` if it is a set of labelled embeddings."""
    if not isinstance(data, Embeddings):
        raise DataError(
            f"{name} must be roe.datasets.Embeddings, not a {type(data).__name__}. Use "
            "embed(corpus, encoder), load_embeddings(path) or Embeddings(x, speakers=...) from "
            "roe.datasets."
        )
    return data


def speaker_index(data: Any) -> Array:
    """Return each recording's speaker as a number."""
    if UNKNOWN in getattr(data, "speakers", [UNKNOWN]):
        raise DataError("This needs Embeddings or a Corpus with a speaker for every recording.")
    index: Array = np.unique(data.speakers, return_inverse=True)[1]
    return index


def copy_id(name: str, number: int) -> str:
    """Return the id of a recording's degraded copy. Copy 0 is the recording itself."""
    return f"{name}{COPY_MARK}{number}" if number else name


def original_ids(data: Any) -> Array:
    """Return each row's id or, for a copy that `embed` added, the id of its recording."""
    ids: Array = data.ids
    if "augment" not in getattr(data, "info", {}):
        return ids
    return np.array([re.sub(rf"{COPY_MARK}\d+$", "", name) for name in ids.tolist()])


def check_encoder(expected: str | None, owner: str, data: Embeddings, role: str) -> None:
    """Refuse embeddings from a different encoder, if both ids are known: scores would be wrong."""
    if expected and data.encoder and data.encoder != expected:
        raise DataError(
            f"The encoder of {role} is {data.encoder}, and that of {owner} is {expected}. Use one "
            "encoder for both."
        )
