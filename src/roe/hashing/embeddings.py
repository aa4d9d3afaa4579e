"""Checking embeddings, and feeding them to a hash in blocks of bounded size.

Each embedding is scaled by a power of two. That is exact and changes no code, but it keeps the
float32 products of very large or very small embeddings from overflowing or vanishing.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roe.errors import EmbeddingError
from roe.errors.checks import Array, as_array
from roe.hashing.kernels import in_blocks
from roe.hashing.kernels.rows import find_scales
from roe.hashing.limits import MAX_DIM

BLOCK_VALUES = 2**19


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


def map_embeddings(
    x: Array, width: int, dtype: Any, work: Callable[[Array, Array, Array], object]
) -> Array:
    """Return shape (..., width), filled by work(float32 rows, their scales, rows of the result)."""
    rows = x.reshape(-1, x.shape[-1])
    out = np.empty((len(rows), width), dtype)

    def run(block: slice) -> None:
        with np.errstate(over="ignore"):
            values = np.ascontiguousarray(rows[block], np.float32)
        scales = np.empty(len(values), np.float32)
        bad = find_scales(values, scales)
        if bad >= 0:
            raise _degenerate(values[bad], f"Embedding {block.start + bad}" if x.ndim > 1 else "")
        work(values, scales, out[block])

    in_blocks(run, len(rows), max(32, BLOCK_VALUES // max(width, x.shape[-1])))
    return out.reshape(*x.shape[:-1], width)


def checked_embeddings(x: ArrayLike, dim: int | None = None) -> Array:
    """Return an array of shape (..., dim) in which no embedding is degenerate."""
    array = as_embeddings(x, dim)
    map_embeddings(array, 0, np.uint8, lambda *_: None)
    return array


def unit(x: Array) -> Array:
    """Scale the last axis to length 1, in float64; zeros stay zeros."""
    x = x.astype(np.float64)
    x /= np.maximum(np.linalg.norm(x, axis=-1, keepdims=True), np.finfo(np.float64).tiny)
    return x


def _degenerate(row: Array, name: str) -> EmbeddingError:
    if not np.isfinite(row).all():
        cause = "is not finite: it holds NaN, infinity or a value too large for float32"
    else:
        cause = f"is {'constant' if row.any() else 'all zeros'}, and would match any other such"
    return EmbeddingError(f"{name or 'The embedding'} {cause}. Check its recording and encoder.")
