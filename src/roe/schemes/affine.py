"""The affine map of a fitted scheme: x ↦ (x / ‖x‖ − mean) · matrix + offset.

For a layer that was not trained on unit-length embeddings, x is not normalised. A layer's bias is
folded into the mean, and the offset holds any part of the bias that cannot be.

By default the matrix whitens the within-speaker covariance S, which is first shrunk to
0.3·S + 0.7·(tr S / dim)·I, because a few hundred recordings estimate it poorly. For augmented
data, S is the covariance among the copies of one recording.
"""

from __future__ import annotations

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from roe._checks import Array, as_array
from roe._embeddings import blocks, unit
from roe.datasets.footprint import Footprint
from roe.errors import DataError, ParameterError, RoeError
from roe.schemes.maps import FittedMap, decode, encode, shared_fields

SHRINKAGE = 0.7


@dataclass(frozen=True, eq=False, repr=False)
class AffineMap(FittedMap):
    """A mean, a matrix of shape (dim, outputs), and the footprint of the training data."""

    mean: Array
    matrix: Array
    training: Footprint
    offset: Array | None = None
    normalises: bool = True

    def __post_init__(self) -> None:
        for array in self._arrays:
            array.flags.writeable = False  # a change would invalidate the digest

    @property
    def _arrays(self) -> list[Array]:
        return [self.mean, self.matrix, *([] if self.offset is None else [self.offset])]

    @cached_property
    def digest(self) -> str:
        """A hash that identifies this map."""
        data = b"".join(array.astype("<f8").tobytes() for array in self._arrays)
        form = str(self.matrix.shape) + ("" if self.normalises else " unscaled")
        return hashlib.sha256(form.encode() + data).hexdigest()[:16]

    @property
    def shape(self) -> tuple[int, int]:
        """The dimensions of the input and of the output."""
        return len(self.mean), self.matrix.shape[1]

    def _apply(self, rows: Array) -> Array:
        y = (rows - self.mean) @ self.matrix
        return np.asarray(y if self.offset is None else y + self.offset)

    def _own_record(self) -> dict[str, Any]:
        names = ("mean", "matrix", "offset")
        return {name: encode(one, "<f8") for name, one in zip(names, self._arrays, strict=False)}

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> AffineMap:
        """Return the map that `to_record` wrote."""
        mean = decode(record["mean"], "<f8")
        matrix = decode(record["matrix"], "<f8").reshape(len(mean), -1)
        offset = decode(record["offset"], "<f8") if "offset" in record else None
        found = cls(mean, matrix, offset=offset, **shared_fields(record))
        if found.digest != record["digest"]:
            raise ValueError("the map does not match its digest")
        return found


def whitening(x: Array, speakers: Array) -> tuple[Array, Array]:
    """Return the default mean and matrix, from embeddings and their speakers' numbers.

    The rows are read a block at a time, in order of speaker. The within-speaker scatter is the
    total scatter less the scatter of the speakers' means.
    """
    dim = x.shape[1]
    counts = np.bincount(speakers)
    order = np.argsort(speakers, kind="stable")
    total = np.zeros(dim)
    scatter = np.zeros((dim, dim))
    unfinished = np.zeros(dim)  # the sum so far of a speaker whose rows go on in the next block
    for some in blocks(len(x), dim):
        rows = unit(x[order[some]])
        total += rows.sum(axis=0)
        scatter += rows.T @ rows
        present, starts = np.unique(speakers[order[some]], return_index=True)
        sums = np.add.reduceat(rows, starts)
        sums[0] += unfinished
        goes_on = some.stop < len(x) and speakers[order[some.stop]] == present[-1]
        unfinished = sums[-1] * goes_on
        finished = slice(len(present) - goes_on)
        scatter -= sums[finished].T @ (sums[finished] / counts[present[finished], None])
    within = scatter / max(1, len(x) - len(counts))
    if np.trace(within) < 1e-10:
        raise DataError("Whitening needs several different recordings of some of the speakers.")
    values, vectors = np.linalg.eigh(within)
    shrunk = (1 - SHRINKAGE) * values + SHRINKAGE * values.mean()
    return total / len(x), vectors / np.sqrt(shrunk) @ vectors.T


def from_weights(matrix: Array, bias: Array, training: Footprint, normalises: bool) -> AffineMap:
    """Return the map x ↦ x · matrix + bias, of a trained layer."""
    mean = np.linalg.lstsq(matrix.T, -bias.astype(np.float64), rcond=1e-6)[0]
    offset = bias + mean @ matrix
    has_offset = np.abs(offset).max() > 1e-9 * np.abs(matrix).max()
    return AffineMap(mean, matrix, training, offset if has_offset else None, normalises)


def reduced(transform: Any, x: Array, speakers: Array | None) -> tuple[Array, Array]:
    """Fit a copy of a scikit-learn transformer, and return it as a mean and a matrix."""
    from sklearn.base import clone

    dim = x.shape[1]
    try:
        fitted = clone(transform).fit(x.copy(), speakers)
        probes = np.vstack([np.zeros(dim), np.eye(dim), x[:256], -2 * x[:256]])
        images = as_array(fitted.transform(probes.copy()), "The transform's output")
    except RoeError:
        raise
    except (TypeError, ValueError, AttributeError) as error:
        raise ParameterError(
            f"transform must be a scikit-learn transformer that fits this data, such as PCA(64): "
            f"{error}"
        ) from error
    # f(x) = x·matrix + offset, so the offset is f(0), and row i of the matrix is f(eᵢ) − f(0).
    offset = images[0]
    matrix = images[1 : dim + 1].astype(np.float64) - images[0]
    centre = x.mean(axis=0)
    mean = centre - np.linalg.lstsq(matrix.T, centre @ matrix + offset)[0]
    if not np.allclose((probes - mean) @ matrix, images, 0, 1e-4 * np.abs(images).max()):
        raise ParameterError(
            f"{type(transform).__name__} is not affine, so it cannot be stored as a mean and a "
            "matrix. Use one such as PCA, LinearDiscriminantAnalysis or StandardScaler, or a "
            "torch module."
        )
    if matrix.shape[1] < 2:
        raise ParameterError("The transform leaves one dimension, and a hash needs two or more.")
    return mean, matrix
