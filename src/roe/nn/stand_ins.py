"""The five schemes that run in torch: their exact codes and scores, and smooth stand-ins.

docs/algorithms.md defines the stand-ins.
Soft matching has no gradient where two ranks differ by more than t, so its stand-in has long tails.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from roe.matching.rank import bin_means
from roe.nn.steps import Rotation, Windows, scaled
from roe.schemes import WTA, AnchoredRoE, DenseRoE, IoM, RoE
from roe.schemes.anchored import anchor
from roe.schemes.keyed import Keyed

BLOCK_VALUES = 2**20  # of windows or differences, at a time
SCHEMES = (RoE, WTA, IoM, DenseRoE, AnchoredRoE)


class _Encoded(NamedTuple):
    """Codes of shape (..., m), and their stand-ins, of shape (..., m) or (..., m, k)."""

    codes: Tensor
    smooth: Tensor


class InTorch:
    """One of `SCHEMES` under a key, on the device of its input."""

    def __init__(self, keyed: Keyed, temperature: float) -> None:
        self.scheme: Any = keyed.scheme
        self.temperature = temperature
        self._expanded = keyed.parameters

    def codes(self, x: Tensor) -> Tensor:
        """Return the codes of embeddings of shape (..., dim)."""
        return self._encode(x, smooth=False).codes

    def scores(self, x: Tensor, y: Tensor, all_pairs: bool) -> tuple[Tensor, Tensor]:
        """Return the exact scores, and their stand-ins."""
        a = self._encode(x)
        b = a if y is x else self._encode(y)
        dot = _dot_for_all if all_pairs else torch.linalg.vecdot
        if isinstance(self.scheme, DenseRoE):
            means = a.smooth.new_tensor(bin_means(self.scheme.k).astype("float32"))
            exact = dot(functional.normalize(means[a.codes], dim=-1), b.smooth)
            return exact, dot(a.smooth, b.smooth)
        mean = _mean_for_all if all_pairs else _mean_by_pair
        exact = mean(self._soft_match, a.codes.float(), b.codes.float())
        if a.smooth.ndim == a.codes.ndim:
            return exact, mean(self._smooth_match, a.smooth, b.smooth)
        places = torch.arange(self.scheme.k, device=a.codes.device)
        credit = a.smooth @ self._soft_match(places[:, None] - places)
        return exact, dot(credit.flatten(-2), b.smooth.flatten(-2)) / self.scheme.m

    def _soft_match(self, differences: Tensor) -> Tensor:
        return (1 - differences.abs().float() / float(self.scheme.t + 1)).clamp(min=0)

    def _smooth_match(self, differences: Tensor) -> Tensor:
        """Return 1 − d / (d + t + 1), where d is the absolute difference."""
        width = float(self.scheme.t + 1)
        return (differences.abs() / width + 1).reciprocal()

    def _encode(self, x: Tensor, smooth: bool = True) -> _Encoded:
        rows = scaled(x.reshape(-1, x.shape[-1]))
        expanded = self._expanded
        if isinstance(self.scheme, DenseRoE):
            parts = [self._levels(rows, Rotation(expanded, x.device))]
        else:
            if isinstance(self.scheme, AnchoredRoE):
                rows = _anchored(rows, Rotation(expanded.rotation, x.device))
                expanded = expanded.windows
            windows = Windows(expanded, x.device)
            size = max(1, BLOCK_VALUES // (self.scheme.m * self.scheme.k))
            parts = [self._window_codes(block, windows, smooth) for block in rows.split(size)]
        joined = (torch.cat(kind) for kind in zip(*parts, strict=True))
        return _Encoded(*(one.view((*x.shape[:-1], *one.shape[1:])) for one in joined))

    def _levels(self, rows: Tensor, rotation: Rotation) -> _Encoded:
        z = rotation(rows)
        ranks = z.argsort(dim=1, stable=True).argsort(dim=1)
        codes = ranks * self.scheme.k // z.shape[1]
        return _Encoded(*map(rotation.shuffled, (codes, functional.normalize(z))))

    def _window_codes(self, rows: Tensor, windows: Windows, smooth: bool) -> _Encoded:
        values = windows(rows)
        has_ranks = isinstance(self.scheme, RoE | AnchoredRoE)
        codes = (values < windows.chosen(values)).sum(2) if has_ranks else values.argmax(2)
        if not smooth:
            return _Encoded(codes, codes)
        variance = values.var(dim=2, keepdim=True, correction=0)
        # A window of zeros, as sparse embeddings give, borrows a little of the others' spread.
        floor = 1e-3 * variance.mean(dim=1, keepdim=True) + 1e-30
        softness = self.temperature * (variance + floor).sqrt()
        if has_ranks:
            ranks = ((windows.chosen(values) - values) / softness).sigmoid().sum(2)
            # The exact rank with the smooth one's slope, so that a gap never has the wrong sign.
            return _Encoded(codes, codes + (ranks - ranks.detach()))
        return _Encoded(codes, (values / softness).softmax(2))


def _anchored(rows: Tensor, rotation: Rotation) -> Tensor:
    z = functional.normalize(rotation.shuffled(rotation(rows)))
    return z + z.new_tensor(anchor(z.shape[1]).astype("float32"))


def _dot_for_all(u: Tensor, v: Tensor) -> Tensor:
    return u @ v.T


def _mean_by_pair(match: Callable[[Tensor], Tensor], u: Tensor, v: Tensor) -> Tensor:
    return match(u - v).mean(-1)


def _mean_for_all(match: Callable[[Tensor], Tensor], u: Tensor, v: Tensor) -> Tensor:
    """Take a few rows at a time, whose differences stay in the processor's cache."""
    blocks = u.split(max(1, BLOCK_VALUES // max(1, v.numel())))
    return torch.cat([match(block[:, None] - v).mean(-1) for block in blocks])
