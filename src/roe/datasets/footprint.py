"""Refusing test data that a fitted map or a cohort has seen, which makes results optimistic."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from roe._checks import Array, some
from roe._embeddings import blocks, unit
from roe.datasets.embeddings import Embeddings, check_encoder
from roe.datasets.labels import UNKNOWN
from roe.errors import DataError


@dataclass(frozen=True, eq=False)
class Footprint:
    """Digests of a set's recordings and speakers, for finding them again in other data.

    Attributes
    ----------
    recordings, speakers : ndarray
        A 64-bit digest of each embedding, and of each speaker's label.
    encoder : str or None
        The encoder's id, if it is known.
    """

    recordings: Array
    speakers: Array
    encoder: str | None

    @classmethod
    def of(cls, data: Embeddings) -> Footprint:
        """Return the footprint of all of some data."""
        recordings = np.unique(fingerprints(data.embeddings))
        names = np.setdiff1d(data.speakers, [UNKNOWN])
        return cls(recordings, np.sort(_speaker_digests(names, recordings)), data.encoder)

    def check_apart(self, owner: str, data: Embeddings, rows: Array | None = None) -> None:
        """Refuse rows of data that share a recording or a speaker, or are of another encoder."""
        check_encoder(self.encoder, owner, data, "the data")
        rows = np.arange(len(data)) if rows is None else rows
        if count := int(np.isin(fingerprints(data.embeddings, rows), self.recordings).sum()):
            raise DataError(
                f"{count:,} of these recordings are also in {owner}, which makes every result "
                "optimistic. Use other speakers, as in data[~np.isin(data.speakers, used)]."
            )
        is_labelled = UNKNOWN not in data.speakers
        names = np.unique(
            data.speakers[rows] if is_labelled else _possible_speakers(data.ids[rows])
        )
        shared = names[np.isin(_speaker_digests(names, self.recordings), self.speakers)]
        if len(shared) and not is_labelled:
            raise DataError(
                f"The ids of these recordings name {len(shared):,} speakers of {owner}, which "
                "makes every result optimistic. Use other speakers. If the names only look alike, "
                f"give the Embeddings their speakers. They are:{some(shared.tolist(), 5)}"
            )
        if len(shared):
            raise DataError(
                f"{len(shared):,} of these speakers are also in {owner}, which makes every result "
                "optimistic. Use other speakers. If they are other people who only have the same "
                'labels, tell them apart with data.with_speaker_prefix("corpus-b/"). They '
                f"are:{some(shared.tolist(), 5)}"
            )


def fingerprints(x: Array, rows: Array | None = None) -> Array:
    """Return a 64-bit digest of each embedding, from which the embedding cannot be rebuilt.

    The digest is of the rounded direction, so scaling or storage as float16 seldom changes it.
    """
    rows = np.arange(len(x)) if rows is None else rows
    dim = x.shape[1]
    return _digests(
        row.tobytes()
        for block in blocks(len(rows), dim)
        for row in np.rint(unit(x[rows[block]]) * 1024 / np.sqrt(dim)).astype("<i2")
    )


def _possible_speakers(ids: Array) -> list[str]:
    """Return the parts of ids that may be a speaker: each folder, and each start of a name."""
    found = set()
    for name in ids.tolist():
        *folders, file = re.split(r"[/\\]", name)
        found.update(folders)
        for part in (*folders, file):
            found.update(part[: mark.start()] for mark in re.finditer(r"[-_ #]", part))
    return sorted(found)


def _speaker_digests(names: Array, recordings: Array) -> Array:
    """Salt the names with the recordings, so that no table of digests serves two footprints."""
    salt = hashlib.sha256(recordings.astype("<u8").tobytes()).digest()
    return _digests(salt + name.encode("utf-8", "surrogatepass") for name in names.tolist())


def _digests(items: Iterable[bytes]) -> Array:
    digests = (hashlib.blake2b(item, digest_size=8).digest() for item in items)
    return np.fromiter((int.from_bytes(digest, "little") for digest in digests), "<u8")
