"""Schemes that lose the sign, so that each estimate has a mirror image with the same codes."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias, cast

import numpy as np

from roe._checks import Array
from roe._embeddings import unit
from roe.schemes import Scheme
from roe.schemes.affine import AffineMap
from roe.schemes.keyed import Keyed


@dataclass(frozen=True, eq=False)
class Reflection:
    """Maps a direction to the other end of the unit sphere's chord through a centre."""

    centre: Array

    def __call__(self, x: Array) -> Array:
        """Return the mirror images, at the same lengths."""
        # The product of a chord's two parts is 1 − ‖centre‖².
        offset = unit(x) - self.centre
        share = (1 - self.centre @ self.centre) / np.sum(offset**2, -1, keepdims=True).clip(1e-12)
        return np.asarray(
            (self.centre - share * offset) * np.linalg.norm(x, axis=-1, keepdims=True)
        )


Mirror: TypeAlias = Reflection | None


def mirror_of(keyed: Keyed, x: Array) -> Mirror:
    """Return the map to the other embedding that has the same codes, if the sign is lost."""
    centre = np.zeros(keyed.dim)
    if isinstance(affine := cast(Scheme, keyed.scheme).fitted_map, AffineMap):
        length = 1.0 if affine.normalises else np.median(np.linalg.norm(x, axis=1))
        centre = affine.mean / length
        x = unit(x) * length
    mirror = Reflection(centre)
    x = x.astype(np.float32)
    is_same = keyed.hash(x) == keyed.hash(mirror(x).astype(np.float32))
    return mirror if is_same.mean() > 0.99 else None


def with_mirror(estimates: Array, mirror: Mirror) -> list[Array]:
    """Return the estimates and, if the sign is lost, their mirror images."""
    return [estimates, mirror(estimates)] if mirror else [estimates]


def cosines(estimates: Array, truth: Array, mirror: Mirror, centre: Array | float = 0) -> Array:
    """Return each estimate's cosine to the truth or, if that is higher, its mirror image's.

    The estimates and the truth are first scaled to unit length, and `centre` is subtracted.
    """
    truth, *forms = (unit(unit(x) - centre) for x in (truth, *with_mirror(estimates, mirror)))
    return np.asarray(np.max([np.sum(x * truth, axis=-1) for x in forms], axis=0))
