"""The schemes' arithmetic on tensors.

Sums and products are taken in float32, in the order of the compiled kernels, so the codes agree.

The expanded key is not a buffer: `to_empty` would wipe it, and DistributedDataParallel would give
every process the first process's key. It stays on the CPU, and is copied to the input's device.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from roe._checks import Array
from roe.hashing.dense import DenseParameters
from roe.hashing.windows import WindowParameters

EXPONENT_BITS = 0x7F800000  # of a float32
TINY = 2.0**-64


def scaled(rows: Tensor) -> Tensor:
    """Scale each row exactly, by a power of two, so that its peak is in [1, 2) and products fit.

    A row that is not finite becomes NaN throughout, and so does its gradient.
    """
    peak = rows.detach().abs().amax(dim=-1, keepdim=True)
    lift = torch.where(peak < TINY, 1 / TINY, 1.0).to(peak)  # a subnormal number has no exponent
    power = ((peak * lift).view(torch.int32) & EXPONENT_BITS).view(torch.float32)
    return rows * lift / torch.where(peak.isfinite(), power, torch.nan)


class Rotation:
    """Dense RoE's rounds of signs and a Walsh-Hadamard transform, and its shuffle."""

    def __init__(self, parameters: DenseParameters, device: torch.device) -> None:
        self._signs = _on(device, parameters.signs)
        self._permutation = _on(device, parameters.permutation)

    def __call__(self, x: Tensor) -> Tensor:
        """Return z of shape (n, m), before the shuffle and up to a positive factor."""
        n = self._signs.shape[1]
        z = functional.pad(x, (0, n - x.shape[1]))
        for signs in self._signs:
            z = z * signs
            for _ in range(n.bit_length() - 1):
                z = torch.cat([z[:, ::2] + z[:, 1::2], z[:, ::2] - z[:, 1::2]], dim=1)
        return z[:, : len(self._permutation)]

    def shuffled(self, values: Tensor) -> Tensor:
        """Return values in the order of the codes."""
        return values[:, self._permutation]


class Windows:
    """The windows of permuted products of RoE, WTA and IoM."""

    def __init__(self, parameters: WindowParameters, device: torch.device) -> None:
        self._permutations = _on(device, parameters.permutations)
        if parameters.positions is not None:
            self._positions = _on(device, parameters.positions)

    def __call__(self, x: Tensor) -> Tensor:
        """Return shape (n, m, k)."""
        m, _, k = self._permutations.shape
        first, *rest = (x.index_select(1, one.reshape(-1)) for one in self._permutations.unbind(1))
        for factor in rest:
            first = first * factor
        return first.view(len(x), m, k)

    def chosen(self, values: Tensor) -> Tensor:
        """Return shape (n, m, 1): the value whose rank RoE records."""
        return values.gather(2, self._positions[None, :, None].expand(len(values), -1, 1))


def _on(device: torch.device, array: Array) -> Tensor:
    return torch.from_numpy(array.astype(np.int64)).to(device)
