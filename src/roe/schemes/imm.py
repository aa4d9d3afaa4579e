"""Indexing-Min-Max hashing (Li et al., 2022).

The embedding is padded with zeros to a power of two, and goes through the Hadamard transform. For
each of m hashes the key picks k distinct outputs. The codes are the m positions of the largest of
them, followed by the m positions of the smallest. The score is the share of equal codes.
"""
# ruff: noqa: D102

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, whole
from roe._embeddings import checked_embeddings, map_rows
from roe._kernels.rows import find_extremes
from roe._limits import MAX_M, check_expansion, code_type, setting
from roe.hashing import expansion
from roe.hashing.dense import power_of_two
from roe.hashing.windows import as_indices
from roe.keys import Key
from roe.schemes.builtin import IntegerCodes


@dataclass(frozen=True)
class IMM(IntegerCodes):
    """Indexing-Min-Max hashing (Li et al., 2022). It has not been checked against their code.

    Parameters
    ----------
    m : int
        Number of hashes, each of which gives two codes.
    k : int
        Outputs of the Hadamard transform in each hash.
    """

    m: int = 300
    k: int = 16

    def __post_init__(self) -> None:
        super().__post_init__()
        whole(self.m, "m", 1, MAX_M // 2)
        check_expansion(self.m * self.k, "m·k")

    def parameters(self, key: Key, dim: int) -> Array:
        """Return shape (m, k): the outputs that each hash compares."""
        outputs = power_of_two(setting("dim", dim))
        label = f"imm/dim={dim}/m={self.m}/k={self.k}/choices"
        keep = whole(self.k, "k", 2, outputs)
        return expansion.permutations(key, label, count=self.m, n=outputs, keep=keep)

    def hash_with(self, x: ArrayLike, parameters: Array) -> Array:
        x = checked_embeddings(x)
        outputs = power_of_two(x.shape[-1])
        choices = as_indices(parameters, "parameters", 2, outputs)

        def hash_rows(rows: Array) -> Array:
            codes = np.empty((len(rows), 2 * len(choices)), code_type(self.k))
            find_extremes(hadamard(rows), choices, codes)
            return codes

        return map_rows(x, hash_rows, choices.size)


def hadamard(rows: Array) -> Array:
    """Return the unnormalised transform of rows that are padded with zeros, in float64."""
    size = power_of_two(rows.shape[1])
    values = np.zeros((size, len(rows)))
    values[: rows.shape[1]] = rows.T
    for level in range(size.bit_length() - 1):
        pairs = values.reshape(size >> level + 1, 2, len(rows) << level)
        pairs[:, 0], pairs[:, 1] = pairs[:, 0] + pairs[:, 1], pairs[:, 0] - pairs[:, 1]
    return np.ascontiguousarray(values.T)
