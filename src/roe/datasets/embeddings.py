"""Labelled embeddings, and their .npz file. Every later release must open that file."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roe._files import atomic_write
from roe.datasets.text import two_columns
from roe.errors import DataError, EmbeddingError, RoeError
from roe.errors.checks import Array, PathLike, as_labels, as_path, some
from roe.hashing.embeddings import checked_embeddings

FORMAT = 1
UNKNOWN = ""


class Embeddings:
    """Embeddings with their labels. They are not protected: treat them as personal data.

    Parameters
    ----------
    embeddings : array_like of shape (n, dim)
        One for each recording.
    ids : array_like of shape (n,), optional
        Distinct names; by default the row numbers.
    speakers : array_like of shape (n,), optional
        Needed unless a trial list is given.
    groups : array_like of shape (n,), optional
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
        self.embeddings = checked_embeddings(embeddings)
        if self.embeddings.ndim != 2 or not self.embeddings.size:
            raise EmbeddingError(
                f"embeddings must have shape (n, dim), not {self.embeddings.shape}."
            )
        n = len(self.embeddings)
        self.ids = as_labels(np.arange(n) if ids is None else ids, "ids", n)
        self.speakers = as_labels([UNKNOWN] * n if speakers is None else speakers, "speakers", n)
        self.groups = self.ids if groups is None else as_labels(groups, "groups", n)
        self.info, self.unusable = dict(info or {}), dict(unusable or {})
        names, counts = np.unique(self.ids, return_counts=True)
        if len(names) < n:
            raise DataError(
                f"ids must be distinct. These repeat:{some(names[counts > 1].tolist())}"
            )

    def save(self, path: PathLike) -> None:
        """Write a .npz file that only its owner can read; a killed write leaves the old one.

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

    def __len__(self) -> int:
        return len(self.embeddings)

    def __repr__(self) -> str:
        (n, dim), speakers = self.embeddings.shape, len(set(self.speakers) - {UNKNOWN})
        unusable = f", {len(self.unusable)} unusable recordings" if self.unusable else ""
        return f"Embeddings({n} × {dim}, {speakers} speakers{unusable})"


def load_embeddings(path: PathLike) -> Embeddings:
    """Read a .npz file of embeddings.

    Parameters
    ----------
    path : str or path
        Holds ``embeddings`` of shape (n, dim) and, optionally, ``ids``, ``speakers`` and
        ``groups`` of shape (n,). Pickled arrays are refused.

    Returns
    -------
    Embeddings
    """
    path = as_path(path)
    try:
        with path.open("rb") as raw, np.lib.npyio.NpzFile(raw) as file:
            names = list(file)
            wanted = {"embeddings", "ids", "speakers", "groups", "roe"}.intersection(names)
            arrays = {name: file[name] for name in wanted}
        about = json.loads(str(arrays.pop("roe", json.dumps({"format": FORMAT}))))
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except Exception as error:  # a damaged archive can raise nearly anything
        raise DataError(
            f"Cannot read {path} as a whole .npz file of plain arrays: {error}. Its labels need "
            "dtype=str. For a .npy file use Embeddings(np.load(path)), and for Kaldi's read_kaldi."
        ) from error
    if "embeddings" not in arrays:
        raise DataError(f"{path} has no array named 'embeddings'. It has:{some(names)}")
    if not isinstance(about, dict) or about.get("format") != FORMAT:
        raise DataError(f"{path} is damaged, or was written by a later roe. Upgrade roe.")
    try:
        info = about.get("info", {"file": path.name})
        return Embeddings(**arrays, info=info, unusable=about.get("unusable"))
    except RoeError as error:
        raise DataError(f"{path}: {error}") from error


def from_vectors(
    entries: Sequence[tuple[str, Array]], path: Path, utt2spk: PathLike | None
) -> Embeddings:
    """Return the embeddings that a file holds by id."""
    if not entries:
        raise DataError(f"{path} is empty: it holds no embeddings.")
    ids, vectors = [name for name, _ in entries], [vector.squeeze() for _, vector in entries]
    for name, vector in zip(ids, vectors, strict=True):
        if vector.ndim != 1 or vector.shape != vectors[0].shape:
            raise DataError(
                f"{path} must hold one vector of one length for each id, but {name!r} has shape "
                f"{vector.shape} and {ids[0]!r} has {vectors[0].shape}."
            )
    speakers = None if utt2spk is None else read_speakers(as_path(utt2spk), ids)
    try:
        return Embeddings(np.stack(vectors), ids, speakers, info={"file": path.name})
    except RoeError as error:
        raise DataError(f"{path}: {error}") from error


def read_speakers(path: Path, ids: list[str]) -> list[str]:
    """Return each id's speaker, from lines of "recording speaker"."""
    speakers: dict[str, str] = {}
    for number, name, speaker in two_columns(path):
        if len(speaker.split()) > 1 or speakers.setdefault(name, speaker) != speaker:
            raise DataError(f"{path}, line {number}: {name} has two speakers. Is this spk2utt?")
    if missing := [name for name in ids if name not in speakers]:
        raise DataError(f"{path} gives no speaker for {len(missing)} recordings:{some(missing)}")
    return [speakers[name] for name in ids]


def builtin() -> Embeddings:
    """Return GE2E embeddings of 416 LibriSpeech recordings: 8 from each of 52 people.

    They went through `preprocess` and `GE2E`. LibriSpeech is by Vassil Panayotov and others,
    under CC BY 4.0.

    Returns
    -------
    Embeddings
        Of shape (416, 256), with chapters as groups.
    """
    return load_embeddings(Path(__file__).with_name("librispeech-ge2e.npz"))


def as_data(data: object) -> Embeddings:
    """Return `data` if it is a set of labelled embeddings."""
    if not isinstance(data, Embeddings):
        raise DataError(
            f"data must be roe.datasets.Embeddings, not a {type(data).__name__}. Use embed(corpus, "
            "encoder), load_embeddings(path) or Embeddings(x, speakers=...) from roe.datasets."
        )
    return data


def speaker_index(data: Any) -> Array:
    """Return each recording's speaker as a number."""
    if UNKNOWN in getattr(data, "speakers", [UNKNOWN]):
        raise DataError("This needs Embeddings or a Corpus with a speaker for every recording.")
    index: Array = np.unique(data.speakers, return_inverse=True)[1]
    return index
