"""The map in front of a fitted scheme: x ↦ (x / ‖x‖ − mean) · matrix.

By default the matrix whitens the within-speaker covariance S, which is first shrunk to
0.3·S + 0.7·(tr S / dim)·I, because a few hundred recordings estimate it poorly.
"""

from __future__ import annotations

import base64
import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from roe._checks import Array, as_array
from roe._embeddings import blocks, checked_embeddings, unit
from roe.errors import DataError, ParameterError, RoeError

SHRINKAGE = 0.7
_TYPES = {"mean": "<f8", "matrix": "<f8", "seen": "<u8"}


@dataclass(frozen=True, eq=False, repr=False)
class AffineMap:
    """A mean, a matrix of shape (dim, outputs), and fingerprints of the training recordings."""

    mean: Array
    matrix: Array
    seen: Array

    def __post_init__(self) -> None:
        for name in _TYPES:
            getattr(self, name).flags.writeable = False  # or the digest would go stale

    @cached_property
    def digest(self) -> str:
        """Tells this map from any other."""
        data = self.mean.astype("<f8").tobytes() + self.matrix.astype("<f8").tobytes()
        return hashlib.sha256(str(self.matrix.shape).encode() + data).hexdigest()[:16]

    @property
    def name(self) -> str:
        """For a table."""
        return f"fitted {self.digest[:6]}"

    def __call__(self, x: Array) -> Array:
        """Map embeddings of shape (..., dim)."""
        rows = checked_embeddings(x, len(self.mean)).reshape(-1, len(self.mean))
        out = np.empty((len(rows), self.matrix.shape[1]), np.float32)
        for some in blocks(*rows.shape):
            out[some] = (unit(rows[some].astype(np.float32)) - self.mean) @ self.matrix
        return out.reshape(*x.shape[:-1], self.matrix.shape[1])

    def check_unseen(self, prints: Array) -> None:
        """Refuse recordings that the map was fitted on, given their fingerprints."""
        if count := int(np.isin(prints, self.seen).sum()):
            raise DataError(
                f"The scheme was fitted on {count:,} of these recordings, which would flatter its "
                "figures and its threshold. Use other speakers, as in data[~is_training]."
            )

    def to_record(self) -> dict[str, str]:
        """Return the arrays as text, to the bit."""
        arrays = {name: getattr(self, name).astype(kind) for name, kind in _TYPES.items()}
        record = {name: base64.b64encode(a.tobytes()).decode() for name, a in arrays.items()}
        return {"digest": self.digest, **record}

    @classmethod
    def from_record(cls, record: dict[str, str]) -> AffineMap:
        """Return the map that `to_record` wrote."""
        mean, matrix, seen = (
            np.frombuffer(base64.b64decode(record[name]), kind) for name, kind in _TYPES.items()
        )
        found = cls(mean, matrix.reshape(len(mean), -1), seen)
        if found.digest != record["digest"]:
            raise ValueError("the map does not match its digest")
        return found


def fingerprints(x: Array, rows: Array | None = None) -> Array:
    """Return a number for each embedding, from which it cannot be rebuilt.

    Its direction is rounded first, so that scaling it or storing it as float16 seldom matters.
    """
    rows, dim = np.arange(len(x)) if rows is None else rows, x.shape[1]
    digests = [
        hashlib.blake2b(row.tobytes(), digest_size=8).digest()
        for some in blocks(len(rows), dim)
        for row in np.rint(unit(x[rows[some]]) * 1024 / np.sqrt(dim)).astype("<i2")
    ]
    return np.frombuffer(b"".join(digests), "<u8")


def whitening(x: Array, speakers: Array) -> tuple[Array, Array]:
    """Return the default mean and matrix, from unit-length embeddings and speakers' numbers."""
    counts, sums = np.bincount(speakers), np.zeros((speakers.max() + 1, x.shape[1]))
    np.add.at(sums, speakers, x)
    deviations = x - (sums / counts[:, None])[speakers]
    within = deviations.T @ deviations / max(1, len(x) - len(counts))
    if np.trace(within) < 1e-12:
        raise DataError("Whitening needs several different recordings of some of the speakers.")
    values, vectors = np.linalg.eigh(within)
    shrunk = (1 - SHRINKAGE) * values + SHRINKAGE * values.mean()
    return x.mean(axis=0), vectors / np.sqrt(shrunk) @ vectors.T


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
    offset, matrix = images[0], images[1 : dim + 1].astype(np.float64) - images[0]
    centre = x.mean(axis=0)
    mean = centre - np.linalg.lstsq(matrix.T, centre @ matrix + offset)[0]
    if not np.allclose((probes - mean) @ matrix, images, 0, 1e-4 * np.abs(images).max()):
        raise ParameterError(
            f"{type(transform).__name__} is not affine, so it cannot be stored as a mean and a "
            "matrix. Use one such as PCA, LinearDiscriminantAnalysis or StandardScaler."
        )
    if matrix.shape[1] < 2:
        raise ParameterError("The transform leaves one dimension, and a hash needs two or more.")
    return mean, matrix
