"""MLP-Hash (Otroshi Shahreza et al., 2022).

An embedding of d dimensions goes through four keyed layers, of widths 2d, 2d, 2d and d. Each is a
Gaussian matrix that is made orthonormal, with no bias and a ReLU after it. A bit says whether an
output is above the mean of the outputs. The score is the share of equal bits.
"""
# ruff: noqa: D102

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, whole
from roe._embeddings import checked_embeddings, map_rows
from roe.hashing.projections import orthonormal_rows
from roe.keys import Key
from roe.schemes.builtin import IntegerCodes

WIDTHS = (1, 2, 2, 2, 1)  # of the input and of each layer, in dimensions of the embedding
MAX_DIM = 1024


@dataclass(frozen=True)
class MLPHash(IntegerCodes):
    """MLP-Hash (Otroshi Shahreza et al., 2022). It has not been checked against their code.

    It gives one bit for each dimension, of which there may be 1,024.
    """

    k = 2

    def parameters(self, key: Key, dim: int) -> list[Array]:
        """Return each layer's matrix, of shape (inputs, outputs)."""
        sizes = [width * whole(dim, "dim", 2, MAX_DIM) for width in WIDTHS]
        layers = []
        for number, (inputs, outputs) in enumerate(pairwise(sizes)):
            label = f"mlp-hash/dim={dim}/layer={number}"
            rows = orthonormal_rows(key, label, min(inputs, outputs), max(inputs, outputs))
            layers.append(rows if inputs <= outputs else rows.T)
        return layers

    def hash_with(self, x: ArrayLike, parameters: list[Array]) -> Array:
        def bits(values: Array) -> Array:
            for layer in parameters:  # the layers are float64, and so are the products
                values = np.maximum(values @ layer, 0)
            return np.asarray(values > values.mean(axis=1, keepdims=True), np.uint8)

        return map_rows(checked_embeddings(x, len(parameters[0])), bits, len(parameters[1]))
