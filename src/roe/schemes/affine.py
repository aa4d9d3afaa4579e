"""The map in front of a fitted scheme: x ↦ (x / ‖x‖ − mean) · matrix + offset.

A trained layer gets x as it was trained on it, which need not be at unit length. The offset is
there only for a layer whose bias no mean can stand for.

By default the matrix whitens the within-speaker covariance S, which is first shrunk to
0.3·S + 0.7·(tr S / dim)·I, because a few hundred recordings estimate it poorly. For augmented
data, S is the covariance among the copies of one recording.
"""

from __future__ import annotations

import base64
import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from roe._checks import Array, as_array
from roe._embeddings import blocks, checked_embeddings, map_rows, unit
from roe.datasets.footprint import Footprint
from roe.errors import DataError, ParameterError, RoeError

SHRINKAGE = 0.7
MAP_OWNER = "the data that the scheme was fitted on"


@dataclass(frozen=True, eq=False, repr=False)
class AffineMap:
    """A mean, a matrix of shape (dim, outputs), and the footprint of the training data."""

    mean: Array
    matrix: Array
    training: Footprint
    offset: Array | None = None
    normalises: bool = True  # whether it first scales x to unit length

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
    def name(self) -> str:
        """The map's name in a table."""
        return f"fitted {self.digest[:6]}"

    def __call__(self, x: Array) -> Array:
        """Map embeddings of shape (..., dim)."""

        def mapped(rows: Array) -> Array:
            rows = rows.astype(np.float32)
            y = ((unit(rows) if self.normalises else rows) - self.mean) @ self.matrix
            return np.asarray(y if self.offset is None else y + self.offset, np.float32)

        return map_rows(checked_embeddings(x, len(self.mean)), mapped, self.matrix.shape[1])

    def to_record(self) -> dict[str, Any]:
        """Return the arrays as text, to the bit."""
        return {
            "digest": self.digest,
            "mean": _encode(self.mean, "<f8"),
            "matrix": _encode(self.matrix, "<f8"),
            "seen": _encode(self.training.recordings, "<u8"),
            "speakers": _encode(self.training.speakers, "<u8"),
            "encoder": self.training.encoder,
            **({} if self.offset is None else {"offset": _encode(self.offset, "<f8")}),
            **({} if self.normalises else {"normalises": False}),
        }

    @classmethod
    def from_record(cls, record: dict[str, Any]) -> AffineMap:
        """Return the map that `to_record` wrote. Format 1 has no speakers and no encoder."""
        mean = _decode(record["mean"], "<f8")
        matrix = _decode(record["matrix"], "<f8").reshape(len(mean), -1)
        speakers = _decode(record.get("speakers", ""), "<u8")
        training = Footprint(_decode(record["seen"], "<u8"), speakers, record.get("encoder"))
        offset = _decode(record["offset"], "<f8") if "offset" in record else None
        found = cls(mean, matrix, training, offset, record.get("normalises", True))
        if found.digest != record["digest"]:
            raise ValueError("the map does not match its digest")
        return found


def _encode(array: Array, dtype: str) -> str:
    return base64.b64encode(array.astype(dtype).tobytes()).decode()


def _decode(text: str, dtype: str) -> Array:
    return np.frombuffer(base64.b64decode(text), dtype)


def whitening(x: Array, speakers: Array) -> tuple[Array, Array]:
    """Return the default mean and matrix, from embeddings and their speakers' numbers.

    The rows are read a block at a time, in order of speaker. The scatter within speakers is that
    of all the rows, less that of the speakers' means.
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


def from_layer(layer: Any, x: Array, training: Footprint) -> AffineMap:
    """Return the map that gives what a torch.nn.Linear gives, on embeddings such as x."""
    import torch

    if not isinstance(layer, torch.nn.Linear):
        raise ParameterError(
            f"Of torch's modules, fit takes only a plain Linear, not this {type(layer).__name__}. "
            "For another network, put it in a custom scheme."
        )
    if layer.in_features != x.shape[1] or layer.out_features < 2:
        raise ParameterError(
            f"The layer is a Linear({layer.in_features}, {layer.out_features}), and these "
            f"embeddings need a Linear({x.shape[1]}, n) with n of 2 or more."
        )
    matrix, bias = _weights_in_use(layer, x)
    mean = np.linalg.lstsq(matrix.T, -bias.astype(np.float64), rcond=1e-6)[0]
    offset = bias + mean @ matrix
    has_offset = np.abs(offset).max() > 1e-9 * np.abs(matrix).max()
    # A layer that knows only unit length must not get an encoder's own lengths later.
    normalises = np.allclose(np.vecdot(x, x), 1, atol=0.01)
    return AffineMap(mean, matrix, training, offset if has_offset else None, normalises)


def _weights_in_use(layer: Any, x: Array) -> tuple[Array, Array]:
    """Return the matrix and the bias behind a layer's output, in evaluation mode.

    The layer is called first, because a pruned or weight-normalised one updates its weight then.
    """
    import torch

    modes = {module: module.training for module in layer.modules()}
    some = x[:: 1 + len(x) // 256]
    try:
        with torch.no_grad():
            inputs = torch.tensor(np.vstack([some, -2 * some])).to(next(layer.parameters()))
            output = layer.eval()(inputs.clone())
            weight, offset = layer.weight, layer.bias
            plain = torch.nn.functional.linear(inputs, weight, offset)
    finally:
        for module, is_training in modes.items():
            module.training = is_training
    matrix = as_array(weight, "The weight").astype(np.float64).T.copy()
    bias = np.zeros(matrix.shape[1]) if offset is None else as_array(offset, "The bias")
    if not (np.isfinite(matrix).all() and np.isfinite(bias).all()):
        raise ParameterError("The layer's weights are not finite. Has its training diverged?")
    if not isinstance(output, torch.Tensor) or not torch.equal(output, plain):
        raise ParameterError(
            "The layer's output is not its input times its weight, plus its bias: a hook or a "
            "subclass changes it. Remove the hook, or put the layer in a custom scheme."
        )
    return matrix, bias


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
            "matrix. Use one such as PCA, LinearDiscriminantAnalysis or StandardScaler."
        )
    if matrix.shape[1] < 2:
        raise ParameterError("The transform leaves one dimension, and a hash needs two or more.")
    return mean, matrix
