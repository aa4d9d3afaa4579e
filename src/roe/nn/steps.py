"""The schemes' arithmetic on tensors, each step with its part of the expanded key as buffers.

Sums and products are taken in float32, in the order of the compiled kernels, so the codes agree.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn

from roe._checks import Array
from roe.hashing.dense import DenseParameters
from roe.hashing.windows import WindowParameters


class Rotation(nn.Module):
    """Dense RoE's rounds of signs and a Walsh-Hadamard transform, and its shuffle."""

    signs: Tensor
    permutation: Tensor

    def __init__(self, parameters: DenseParameters) -> None:
        super().__init__()
        _hold(self, signs=parameters.signs, permutation=parameters.permutation)

    def forward(self, x: Tensor) -> Tensor:
        """Return z of shape (n, m), before the shuffle and up to a positive factor."""
        n = self.signs.shape[1]
        z = nn.functional.pad(x, (0, n - x.shape[1]))
        for signs in self.signs:
            z = z * signs
            for _ in range(n.bit_length() - 1):
                z = torch.cat([z[:, ::2] + z[:, 1::2], z[:, ::2] - z[:, 1::2]], dim=1)
        return z[:, : len(self.permutation)]

    def shuffled(self, values: Tensor) -> Tensor:
        """Return values in the order of the codes."""
        return values[:, self.permutation]


class Windows(nn.Module):
    """The windows of permuted products of RoE, WTA and IoM."""

    permutations: Tensor
    positions: Tensor

    def __init__(self, parameters: WindowParameters) -> None:
        super().__init__()
        _hold(self, permutations=parameters.permutations)
        if parameters.positions is not None:
            _hold(self, positions=parameters.positions)

    def forward(self, x: Tensor) -> Tensor:
        """Return shape (n, m, k)."""
        m, _, k = self.permutations.shape
        first, *rest = (x.index_select(1, one.reshape(-1)) for one in self.permutations.unbind(1))
        for factor in rest:
            first = first * factor
        return first.view(len(x), m, k)

    def chosen(self, values: Tensor) -> Tensor:
        """Return shape (n, m, 1): the value whose rank RoE records."""
        return values.gather(2, self.positions[None, :, None].expand(len(values), -1, 1))


def _hold(module: nn.Module, **arrays: Array) -> None:
    """Keep secrets as buffers that follow the device, but neither a cast nor the state_dict."""
    for name, array in arrays.items():
        module.register_buffer(name, torch.tensor(array.astype(np.int64)), persistent=False)
