"""A disk cache with one small file per embedding, which processes can share without locks."""

from __future__ import annotations

import hashlib
import os
from pathlib import Path

import numpy as np

from roe._checks import Array, PathLike, as_path
from roe._files import atomic_write
from roe.errors import DataError


def cache_folder(cache: PathLike | bool | None) -> Path | None:
    """Create and return the folder that `embed`'s cache argument names."""
    if cache is False or cache is None:
        return None
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    folder = as_path(f"{home}/roe/embeddings" if cache is True else cache, "cache").absolute()
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise DataError(
            f"Cannot create the cache {folder}: {error.strerror}. Pass another folder as cache=."
        ) from error
    return folder


def entry(folder: Path, wave: Array, recipe: str) -> Path:
    """Return the file for a waveform's embedding under a recipe."""
    digest = hashlib.sha256(hashlib.sha256(recipe.encode()).digest())
    digest.update(np.ascontiguousarray(wave).data)
    return folder / f"{digest.hexdigest()}.f32"


def read(path: Path) -> Array | None:
    """Return a cached embedding, or None if it is absent or damaged."""
    try:
        data = path.read_bytes()
    except OSError:
        return None
    whole = hashlib.sha256(data[32:]).digest() == data[:32]
    return np.frombuffer(data[32:], "<f4") if whole else None


def write(path: Path, embedding: Array) -> None:
    """Store an embedding behind its checksum."""
    data = embedding.astype("<f4").tobytes()
    with atomic_write(path, private=True) as file:
        file.write(hashlib.sha256(data).digest() + data)
