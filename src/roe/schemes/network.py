"""A torch module in front of a scheme. This file imports torch, so import it only on demand.

The map runs a frozen copy of the module. A saved file holds the copy's tensors, and its outputs for
some fixed inputs. Those outputs stand for the architecture, which cannot be stored without a
pickle: they tell a ReLU from a Tanh.
"""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from torch import nn

from roe._checks import Array, as_array, real, whole
from roe._embeddings import blocks, unit
from roe._inference import one_thread
from roe._limits import MAX_DIM
from roe.datasets.footprint import Footprint
from roe.errors import ParameterError, TemplateError
from roe.schemes import modules
from roe.schemes.affine import from_weights
from roe.schemes.behaviour import KEY, median_length
from roe.schemes.maps import FittedMap, decode, encode, shared_fields

BATCH = 1024
FIXED_INPUTS = 32
TRIED_ALONE = 8
# Two runs agree if they differ by less than these shares of the outputs' deviation and peak.
OF_DEVIATION = 1e-3
OF_PEAK = 1e-5


@dataclass(frozen=True, eq=False, repr=False)
class NetworkMap(FittedMap):
    """A frozen module, its tensors by name, and its `outputs` for the fixed `inputs`."""

    module: nn.Module
    tensors: dict[str, Array]
    inputs: FixedInputs
    outputs: Array
    training: Footprint
    normalises: bool
    is_builtin = False

    @property
    def shape(self) -> tuple[int, int]:
        """The dimensions of the input and of the output."""
        return self.inputs.dim, self.outputs.shape[1]

    @cached_property
    def digest(self) -> str:
        """A hash of the tensors, and of the outputs that stand for the architecture."""
        return _digest(self._own_record()["network"], self.normalises)

    def _apply(self, rows: Array) -> Array:
        return np.vstack(
            [modules.run(self.module, rows[some]) for some in blocks(len(rows) or 1, 1, BATCH)]
        )

    def _own_record(self) -> dict[str, Any]:
        tensors = {name: _as_record(array) for name, array in self.tensors.items()}
        return {
            "network": {
                **vars(self.inputs),
                "outputs": _as_record(self.outputs),
                "tensors": tensors,
            }
        }

    @classmethod
    def from_record(cls, record: dict[str, Any], module: Any) -> NetworkMap:
        """Return the map that `to_record` wrote, in a copy of a module with its architecture."""
        network = record["network"]
        shared = shared_fields(record)
        if _digest(network, shared["normalises"]) != record["digest"]:
            raise ValueError("the network does not match its digest")
        if module is None:
            raise TemplateError(
                "The file holds a network's weights. Pass a module with its architecture, as in "
                "load(path, module=...)."
            )
        tensors = {name: _from_record(one) for name, one in network["tensors"].items()}
        dim = whole(network["dim"], "dim", 2, MAX_DIM)
        inputs = FixedInputs(dim, real(network["length"], "length", 0), network["non_negative"])
        outputs = _from_record(network["outputs"])
        own = modules.frozen(module).float()
        modules.assign(own, tensors)
        if not _agree(inputs.outputs_of(own), outputs):
            raise TemplateError(
                "With the saved weights, this module gives other outputs than the one that was "
                "fitted. A part that is not saved differs, such as an activation, a setting or a "
                "NumPy array."
            )
        return cls(own, tensors, inputs, outputs, **shared)


@dataclass(frozen=True)
class FixedInputs:
    """Synthetic embeddings of the real ones' length and signs, so that a file holds no voice."""

    dim: int
    length: float
    non_negative: bool

    def outputs_of(self, module: nn.Module) -> Array:
        """Return a module's outputs. Saved files depend on how the inputs are made."""
        draws = KEY.normal("network/inputs", (FIXED_INPUTS, self.dim))
        with one_thread():
            return modules.run(
                module, self.length * unit(np.abs(draws) if self.non_negative else draws)
            )


def from_module(module: Any, x: Array, training: Footprint) -> FittedMap:
    """Return a map that reproduces a module, given the embeddings x that it was trained on."""
    own = modules.frozen(module)
    some = x[:: 1 + len(x) // 256]
    # A module that was trained on unit-length embeddings must get unit-length ones later too.
    normalises = bool(np.allclose(np.vecdot(x, x), 1, atol=0.01))
    if weights := modules.linear_weights(own, some):
        return from_weights(*weights, training, normalises)
    _check_row_by_row(own.float(), some)
    modules.check_self_contained(own, some)
    inputs = FixedInputs(x.shape[1], median_length(some), bool(x.min() >= 0))
    # The fixed inputs go last, so that a module that keeps its latest activations holds no voice.
    outputs = inputs.outputs_of(own)
    tensors = {
        name: as_array(tensor, name).copy() for name, tensor in modules.tensors_of(own).items()
    }
    return NetworkMap(own, tensors, inputs, outputs, training, normalises)


def _check_row_by_row(module: nn.Module, x: Array) -> None:
    """Refuse a module whose output depends on the batch, because `verify` maps a single row."""
    together = modules.run(module, x)
    alone = np.vstack([modules.run(module, row[None]) for row in x[:TRIED_ALONE]])
    if not _agree(np.vstack([alone, together[TRIED_ALONE:]]), together):
        raise ParameterError(
            "In evaluation mode, the module maps an embedding differently alone and among others. "
            "Look for statistics of the batch, or for noise or dropout that ignores self.training."
        )


def _agree(found: Array, expected: Array) -> bool:
    limit = OF_DEVIATION * expected.std(axis=0).mean() + OF_PEAK * np.abs(expected).max()
    return found.shape == expected.shape and bool(np.abs(found - expected).max() <= limit)


def _as_record(array: Array) -> dict[str, Any]:
    kind = array.dtype.newbyteorder("<").str
    return {"type": kind, "shape": list(array.shape), "values": encode(array, kind)}


def _from_record(record: dict[str, Any]) -> Array:
    return decode(record["values"], record["type"]).reshape(record["shape"])


def _digest(network: dict[str, Any], normalises: bool) -> str:
    text = json.dumps([network, normalises], sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:16]
