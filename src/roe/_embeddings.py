"""Checking, scaling and averaging embeddings, with NumPy alone."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, as_array
from roe._limits import MAX_DIM
from roe.errors import EmbeddingError

BLOCK_VALUES = 2**20
CACHED_VALUES = 2**16  # as many as stay in the processor's cache
NOBODY = -1  # fills the ends of the rows of enrolments that have fewer recordings than others


def as_embeddings(x: ArrayLike, dim: int | None = None) -> Array:
    """Return an array of shape (..., dim), without looking at its values."""
    array = as_array(x, "An embedding")
    if array.ndim == 0 or not 2 <= array.shape[-1] <= MAX_DIM:
        raise EmbeddingError(
            f"Embeddings have shape (..., dim), with dim from 2 to the limit of {MAX_DIM}, not "
            f"{array.shape}. A waveform goes through encoder.embed first."
        )
    if dim is not None and array.shape[-1] != dim:
        raise EmbeddingError(
            f"The embedding has {array.shape[-1]} dimensions where {dim} are expected. "
            "Use the same encoder throughout."
        )
    return array


def checked_embeddings(x: ArrayLike, dim: int | None = None, ids: Array | None = None) -> Array:
    """Return an array of shape (..., dim) in which no embedding is degenerate."""
    array = as_embeddings(x, dim)
    rows = array.reshape(-1, array.shape[-1])
    with np.errstate(over="ignore"):
        low = rows.min(axis=1).astype(np.float32)
        high = rows.max(axis=1).astype(np.float32)
    if (bad := ~((low < high) & np.isfinite(low) & np.isfinite(high))).any():
        row = int(bad.argmax())
        name = f"Embedding {row}" if ids is None else f"Embedding {ids[row]}"
        raise degenerate(np.array([low[row], high[row]]), name if array.ndim > 1 else "")
    return array


def as_matrix(x: Array) -> Array:
    """Return shape (n, dim), without the axes of length 1 that SpeechBrain leaves."""
    if not x.size or sum(length > 1 for length in x.shape[:-1]) > 1:
        raise EmbeddingError(
            f"This takes shape (dim,) or (n, dim) with n of 1 or more, not {x.shape}."
        )
    return x.reshape(-1, x.shape[-1])


def degenerate(values: Array, name: str) -> EmbeddingError:
    """Return the error for an embedding that is constant or not finite."""
    if not np.isfinite(values).all():
        cause = "is not finite: it holds NaN, infinity or a value too large for float32"
    else:
        cause = (
            f"is {'constant' if values.any() else 'all zeros'}, and would match any other like it"
        )
    return EmbeddingError(f"{name or 'The embedding'} {cause}. Check its recording and encoder.")


def unit(x: Array) -> Array:
    """Scale the last axis to length 1, in float64; zeros stay zeros."""
    x = x.astype(np.float64)
    x /= np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), np.finfo(np.float64).tiny)
    return x


def average(x: Array, members: Array) -> Array:
    """Return an enrolment for each row of `members`, which lists rows of x.

    An enrolment is the mean of the length-normalised embeddings, rescaled to their mean norm so
    that it has the scale of one embedding. An enrolment of one embedding is that embedding.
    """
    out = x[members[:, 0]].astype(np.float32, copy=False)
    if members.shape[1] == 1 or not len(members):
        return out
    for size, enrolments in rows_by_label((members != NOBODY).sum(axis=1)).items():
        for some in blocks(len(enrolments), size * x.shape[1], CACHED_VALUES) if size > 1 else ():
            embeddings = x[members[enrolments[some], :size]].astype(np.float64)
            directions = unit(unit(embeddings).sum(axis=1))
            lengths = np.linalg.norm(embeddings, axis=2).mean(axis=1, keepdims=True)
            out[enrolments[some]] = directions * lengths
    return out


def average_of(x: ArrayLike) -> Array:
    """Return the average of one person's embeddings, of shape (dim,)."""
    rows = as_matrix(checked_embeddings(x))
    return checked_embeddings(average(rows, np.arange(len(rows))[None])[0])


def blocks(count: int, width: int, values: int = BLOCK_VALUES) -> Iterator[slice]:
    """Cut `count` rows of `width` values into slices that hold about `values` values each."""
    size = max(1, values // max(1, width))
    return (slice(start, start + size) for start in range(0, count, size))


def map_rows(x: Array, work: Callable[[Array], Array], width: int) -> Array:
    """Apply a function of shape (n, dim) to shape (..., dim), a block of rows at a time.

    `width` is how many values the function holds for each row.
    """
    rows = x.reshape(-1, x.shape[-1])
    slices = list(blocks(len(rows), max(width, x.shape[-1]), 2 * BLOCK_VALUES))
    first, *rest = slices or [slice(0)]  # even without rows, `work` gives the result's shape
    out = work(rows[first])
    if rest:
        out = np.resize(out, (len(rows), *out.shape[1:]))
    for some in rest:
        out[some] = work(rows[some])
    return out.reshape(*x.shape[:-1], *out.shape[1:])


def rows_by_label(labels: Array) -> dict[int, Array]:
    """Return the row numbers of each distinct integer label, in ascending order."""
    order = np.argsort(labels, kind="stable")
    names, starts = np.unique(labels[order], return_index=True)
    return dict(zip(names.tolist(), np.split(order, starts[1:]), strict=True))


def renumber(indices: Array, count: int) -> tuple[Array, Array]:
    """Return what `np.unique_inverse` does for indices below `count`, without sorting."""
    used = np.bincount(indices, minlength=count) > 0
    return np.flatnonzero(used), (np.cumsum(used, dtype=np.int32) - 1)[indices]
