"""Feeding embeddings to a hash in blocks of bounded size.

Each embedding is scaled by a power of two. That is exact and changes no code, but it keeps the
float32 products of very large or very small embeddings from overflowing or vanishing.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from roe._checks import Array
from roe._embeddings import degenerate
from roe._kernels import in_blocks
from roe._kernels.rows import find_scales

BLOCK_VALUES = 2**19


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
            raise degenerate(values[bad], f"Embedding {block.start + bad}" if x.ndim > 1 else "")
        work(values, scales, out[block])

    in_blocks(run, len(rows), max(32, BLOCK_VALUES // max(width, x.shape[-1])))
    return out.reshape(*x.shape[:-1], width)
