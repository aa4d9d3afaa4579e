"""A scheme as a layer: its exact codes and scores, with the gradient of a smooth stand-in.

docs/algorithms.md defines the stand-ins.
Soft matching is flat where two ranks differ by a d of more than t, so its stand-in must not be.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from roe._checks import real, shown
from roe.errors import EmbeddingError, ParameterError
from roe.keys import Key
from roe.matching.rank import bin_means
from roe.nn.steps import Rotation, Windows, scaled
from roe.schemes import WTA, AnchoredRoE, DenseRoE, IoM, RoE, Scheme
from roe.schemes.anchored import anchor
from roe.schemes.keyed import Keyed

BLOCK_VALUES = 2**20  # of windows or differences, at a time
SCHEMES = (RoE, WTA, IoM, DenseRoE, AnchoredRoE)


class _Encoded(NamedTuple):
    """Codes of shape (..., m), and their stand-ins, of shape (..., m) or (..., m, k)."""

    codes: Tensor
    smooth: Tensor


class Hash(nn.Module):
    """A scheme under one key, as a PyTorch module to train through.

    Codes and scores are the scheme's own, up to rounding. The scores carry the gradient of a smooth
    stand-in. An embedding that is not finite, as after an overflow in mixed precision, gives NaN
    scores, so that a ``GradScaler`` skips the step.

    The module has no parameters or buffers, and works on the device of its input. Its expanded key
    is not in the ``state_dict``, but a pickle of the whole module holds it.

    Parameters
    ----------
    scheme : RoE, WTA, IoM, DenseRoE or AnchoredRoE
        The hash and its matcher.
    key : Key
        Train under several keys, or a head may fit this one alone.
    dim : int
        Dimension of the embeddings.
    temperature : float
        How soft the comparisons of the stand-in are, as a share of each window's spread.

    Examples
    --------
    >>> import torch
    >>> layer = roe.nn.Hash(roe.RoE(k=16), roe.Key.from_seed(0), dim=192)
    >>> x = torch.tensor(roe.datasets.builtin("campp").embeddings[:4], requires_grad=True)
    >>> layer(x).shape, layer.score_all(x, x).requires_grad
    (torch.Size([4, 512]), True)
    """

    def __init__(self, scheme: Scheme, key: Key, dim: int, *, temperature: float = 0.3) -> None:
        super().__init__()
        if type(scheme) not in SCHEMES:
            raise ParameterError(
                f"Hash takes an instance of {', '.join(kind.__name__ for kind in SCHEMES)}, not "
                f"{shown(scheme)}. It cannot follow a subclass. Put a fitted map in front of it as "
                "a layer of your own."
            )
        self.scheme: Any = scheme
        self.dim = dim
        self.temperature = real(temperature, "temperature", 0)
        self._expanded = Keyed(scheme, key, dim).parameters

    def forward(self, x: Tensor) -> Tensor:
        """Return the codes of embeddings of shape (..., dim), as int64 of shape (..., m)."""
        with torch.no_grad():
            return self._encode(x, smooth=False).codes

    def score(self, x: Tensor, y: Tensor) -> Tensor:
        """Score enrolled embeddings against probes, pair by pair.

        Parameters
        ----------
        x, y : Tensor of shape (..., dim)
            Embeddings, not codes. Leading axes broadcast.

        Returns
        -------
        Tensor of shape (...)
        """
        a, b = self._encode(x), self._encode(y)
        try:
            torch.broadcast_shapes(x.shape[:-1], y.shape[:-1])
        except RuntimeError:
            raise ParameterError(
                f"Shapes {tuple(x.shape)} and {tuple(y.shape)} do not pair up. To compare all with "
                "all, use score_all."
            ) from None
        return self._score(a, b, torch.linalg.vecdot, _mean_by_pair)

    def score_all(self, x: Tensor, y: Tensor) -> Tensor:
        """Score all enrolled embeddings against all probes.

        Parameters
        ----------
        x, y : Tensor of shapes (n_x, dim) and (n_y, dim)
            Embeddings, not codes.

        Returns
        -------
        Tensor of shape (n_x, n_y)
        """
        a = self._encode(x)
        b = a if y is x else self._encode(y)
        if not x.ndim == y.ndim == 2:
            raise ParameterError("score_all takes two tensors of shape (n, dim).")
        return self._score(a, b, lambda u, v: u @ v.T, _mean_for_all)

    def extra_repr(self) -> str:
        """Return the settings, for printing."""
        return f"{self.scheme!r}, dim={self.dim}"

    def _score(
        self, a: _Encoded, b: _Encoded, dot: Callable[..., Tensor], mean: Callable[..., Tensor]
    ) -> Tensor:
        """Return the exact score with the stand-in's gradient, given how rows are paired."""
        with torch.autocast(a.codes.device.type, enabled=False):
            if isinstance(self.scheme, DenseRoE):
                means = a.smooth.new_tensor(bin_means(self.scheme.k).astype("float32"))
                exact = dot(functional.normalize(means[a.codes], dim=-1), b.smooth)
                smooth = dot(a.smooth, b.smooth)
            else:
                exact = mean(self._soft_match, a.codes.float(), b.codes.float())
                if a.smooth.ndim > a.codes.ndim:
                    places = torch.arange(self.scheme.k, device=a.codes.device)
                    credit = a.smooth @ self._soft_match(places[:, None] - places)
                    smooth = dot(credit.flatten(-2), b.smooth.flatten(-2)) / self.scheme.m
                else:
                    smooth = mean(self._smooth_match, a.smooth, b.smooth)
        return exact.detach() + (smooth - smooth.detach())

    def _soft_match(self, differences: Tensor) -> Tensor:
        return (1 - differences.abs().float() / float(self.scheme.t + 1)).clamp(min=0)

    def _smooth_match(self, differences: Tensor) -> Tensor:
        """Return 1 − d / (d + t + 1)."""
        width = float(self.scheme.t + 1)
        return (differences.abs() / width + 1).reciprocal()

    def _encode(self, x: Tensor, smooth: bool = True) -> _Encoded:
        rows = self._checked(x, must_be_finite=not smooth)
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

    def _checked(self, x: Tensor, must_be_finite: bool) -> Tensor:
        """Return scaled float32 rows."""
        if not isinstance(x, Tensor) or not x.is_floating_point() or x.shape[-1:] != (self.dim,):
            found = f"{x.dtype} of shape {tuple(x.shape)}" if isinstance(x, Tensor) else shown(x)
            raise EmbeddingError(
                f"Hash takes embeddings, as a tensor of floats of shape (..., {self.dim}), not "
                f"{found}. It hashes both sides of a score itself."
            )
        rows = x.reshape(-1, self.dim).float()
        is_finite = rows.isfinite().all(dim=1)
        is_constant = is_finite & (rows == rows[:, :1]).all(dim=1)
        is_refused = is_constant | ~is_finite if must_be_finite else is_constant
        if not x.is_meta and is_refused.any():
            raise EmbeddingError("An embedding is constant or not finite. Has training diverged?")
        return scaled(rows)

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


def _mean_by_pair(match: Callable[[Tensor], Tensor], u: Tensor, v: Tensor) -> Tensor:
    return match(u - v).mean(-1)


def _mean_for_all(match: Callable[[Tensor], Tensor], u: Tensor, v: Tensor) -> Tensor:
    """Take a few rows at a time, whose differences stay in the processor's cache."""
    blocks = u.split(max(1, BLOCK_VALUES // max(1, v.numel())))
    return torch.cat([match(block[:, None] - v).mean(-1) for block in blocks])
