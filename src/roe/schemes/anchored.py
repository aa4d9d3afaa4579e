"""Anchored RoE, this project's extension: RoE applied to the embedding plus a large fixed vector.

Soft matching at t=2 needs ranks that barely move, and so embeddings that differ only a little.

1. Rotate the embedding by dense RoE's keyed rotation, to n dimensions, and scale it to unit length.
2. Add the anchor, (750 + linspace(−43, 43, n)) / √n.
3. Hash by RoE, and compare by soft matching.

Without the rotation, a probe with one non-zero value would pass 5 % of templates.
"""
# ruff: noqa: D102

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array
from roe._embeddings import as_embeddings, map_rows, unit
from roe._limits import MAX_DIM, check_expansion
from roe.hashing import dense, windows
from roe.keys import Key, as_key
from roe.schemes.builtin import IntegerCodes, expect

# Stored templates depend on both, although accuracy hardly does.
LEVEL = 750
SLOPE = 43


class AnchoredParameters(NamedTuple):
    """A key expanded for anchored RoE. It is as secret as the key."""

    rotation: dense.DenseParameters
    windows: windows.WindowParameters


@dataclass(frozen=True)
class AnchoredRoE(IntegerCodes):
    """RoE that is accurate at the paper's setting. It is this project's extension, not the paper's.

    Parameters
    ----------
    m, k, p, t : int
        As in `RoE`. k may exceed the embedding's dimension.

    Examples
    --------
    >>> roe.AnchoredRoE().hash([0.3, -1.2, 0.8], roe.Key.generate()).shape
    (512,)
    """

    m: int = 512
    k: int = 128
    p: int = 2
    t: int = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        check_expansion(self.m * self.p * self.k, "m·p·k")

    def parameters(self, key: Key, dim: int) -> AnchoredParameters:
        own = as_key(key).derive("anchored-roe", f"m={self.m}/k={self.k}/p={self.p}")
        n = dense.power_of_two(min(max(dim, self.k, 256), MAX_DIM))
        rotation = dense.parameters(own, dim, n, 2)
        return AnchoredParameters(
            rotation, windows.parameters("roe", own, n, self.m, self.k, self.p)
        )

    def hash_with(self, x: ArrayLike, parameters: AnchoredParameters) -> Array:
        expect(parameters, AnchoredParameters)
        n = parameters.windows.dim

        def codes(rows: Array) -> Array:
            z = unit(dense.project(rows, parameters.rotation))
            return windows.hash_with(z + anchor(n), parameters.windows)

        return map_rows(as_embeddings(x, parameters.rotation.dim), codes, n)


def anchor(n: int) -> Array:
    """Return the part that all embeddings share."""
    return np.asarray((LEVEL + np.linspace(-SLOPE, SLOPE, n)) / np.sqrt(n))
