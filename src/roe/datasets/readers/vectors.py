"""Stacking vectors and giving them their speakers, for all the readers of embeddings."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from roe._checks import Array, PathLike, as_array, as_path, some
from roe.datasets.embeddings import Embeddings
from roe.datasets.labels import find_ids
from roe.datasets.readers.text import read_utt2spk
from roe.errors import DataError, RoeError


def from_vectors(entries: Iterable[tuple[object, Any]]) -> Embeddings:
    """Return the embeddings of (id, vector) pairs."""
    entries = list(entries)
    ids = [name for name, _ in entries]
    return Embeddings(stack_vectors(ids, [vector for _, vector in entries]), ids)  # type: ignore[arg-type]


def stack_vectors(ids: Iterable[object], values: Sequence[Any]) -> Array:
    """Return shape (n, dim), if there is one vector of one length for each id."""
    if not values:
        raise DataError("It is empty: it holds no embeddings.")
    names = list(ids)
    vectors = [
        as_array(x, f"The entry {name!r}").squeeze() for name, x in zip(names, values, strict=True)
    ]
    shapes = {name: vector.shape for name, vector in zip(names, vectors, strict=True)}
    matrices = [f"{name}, of shape {shape}" for name, shape in shapes.items() if len(shape) != 1]
    if matrices:
        raise DataError(
            "There is no array named 'embeddings', nor one vector for each id. Pass one of the "
            "arrays to Embeddings(x). If each holds the crops of one recording, load their means "
            f"instead: {{id: x.mean(axis=0)}}. These are not vectors:{some(matrices)}"
        )
    for name, shape in shapes.items():
        if shape != vectors[0].shape:
            raise DataError(
                f"The vectors must be of one length, but {name!r} has {shape[0]} values and "
                f"{names[0]!r} has {len(vectors[0])}."
            )
    return np.stack(vectors)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Put a file's name in front of any error about its contents."""
    try:
        yield
    except OSError as error:
        raise DataError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    except RoeError as error:
        raise DataError(f"{path}: {error}") from None


def with_speakers(data: Embeddings, utt2spk: PathLike | None) -> Embeddings:
    """Give embeddings their speakers, from lines of "recording speaker"."""
    if utt2spk is None:
        return data
    path = as_path(utt2spk, "utt2spk")
    speakers = read_utt2spk(path)
    rows = find_ids(data.ids, speakers)
    if missing := data.ids[rows < 0].tolist():
        raise DataError(f"{path} gives no speaker for {len(missing)} recordings:{some(missing)}")
    data.speakers = np.array(list(speakers.values()))[rows]
    return data
