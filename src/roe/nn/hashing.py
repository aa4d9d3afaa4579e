"""Any scheme as a layer: its exact codes and scores, with the gradient of a smooth stand-in."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from roe._checks import Array, real, shown, whole
from roe._limits import MAX_DIM
from roe.errors import EmbeddingError, ParameterError
from roe.keys import Key
from roe.nn.stand_ins import SCHEMES, InTorch
from roe.nn.steps import scaled
from roe.schemes.base import Scheme, as_scheme
from roe.schemes.keyed import Keyed

Surrogate: TypeAlias = Callable[[Tensor, Tensor, Any], Tensor]


class Hash(nn.Module):
    """A scheme under one key, as a PyTorch module to train through.

    Codes and scores are the scheme's own, up to rounding. The scores carry the gradient of a smooth
    stand-in. An embedding that is not finite, as after an overflow in mixed precision, gives NaN
    scores, so that a ``GradScaler`` skips the step.

    The module has no parameters or buffers, and answers on the device of its input. Its expanded
    key is not in the ``state_dict``, but a pickle of the whole module holds it.

    Parameters
    ----------
    scheme : Scheme
        Built in or custom. RoE, WTA, IoM, dense RoE and anchored RoE run in torch, with stand-ins
        of their own. Any other scheme runs its own code on the CPU, and gets the cosine's gradient.
    key : Key
        Train under several keys, or the network may overfit to this key.
    dim : int
        Dimension of the embeddings.
    surrogate : callable, optional
        Your own stand-in, for any scheme. ``surrogate(x, y, parameters)`` gets tensors of shape
        (..., dim) whose leading axes broadcast, and what the scheme's ``parameters`` returns. It
        returns a differentiable score for each pair.
    temperature : float
        How soft the comparisons of a built-in stand-in are, as a share of each window's spread.

    Examples
    --------
    >>> import torch
    >>> layer = roe.nn.Hash(roe.RoE(k=16), roe.Key.from_seed(0), dim=192)
    >>> x = torch.tensor(roe.datasets.builtin("campp").embeddings[:4], requires_grad=True)
    >>> layer(x).shape, layer.score_all(x, x).requires_grad
    (torch.Size([4, 512]), True)
    """

    scheme: Any

    def __init__(
        self,
        scheme: Scheme,
        key: Key,
        dim: int,
        surrogate: Surrogate | None = None,
        *,
        temperature: float = 0.3,
    ) -> None:
        super().__init__()
        if surrogate is not None and not callable(surrogate):
            raise ParameterError(f"surrogate must be a function, not {shown(surrogate)}.")
        self.dim = whole(dim, "dim", 2, MAX_DIM)
        temperature = real(temperature, "temperature", 0)
        keyed = Keyed(as_scheme(scheme), key, dim)
        vars(self)["scheme"] = scheme  # so a scheme that is a torch module is not made a submodule
        has_stand_in = type(scheme) in SCHEMES and surrogate is None
        self._backend = InTorch(keyed, temperature) if has_stand_in else _InNumPy(keyed, surrogate)

    def forward(self, x: Tensor) -> Tensor:
        """Return the codes of embeddings of shape (..., dim): int64, unless they are floats."""
        with torch.no_grad():
            return self._backend.codes(self._checked(x, must_be_finite=True))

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
        x, y = self._checked(x), self._checked(y)
        try:
            torch.broadcast_shapes(x.shape[:-1], y.shape[:-1])
        except RuntimeError:
            raise ParameterError(
                f"Shapes {tuple(x.shape)} and {tuple(y.shape)} do not pair up. To compare all with "
                "all, use score_all."
            ) from None
        return self._score(x, y, all_pairs=False)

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
        x, y = (self._checked(x),) * 2 if y is x else (self._checked(x), self._checked(y))
        if not x.ndim == y.ndim == 2:
            raise ParameterError("score_all takes two tensors of shape (n, dim).")
        return self._score(x, y, all_pairs=True)

    def extra_repr(self) -> str:
        """Return the settings, for printing."""
        return f"{self.scheme!r}, dim={self.dim}"

    def _score(self, x: Tensor, y: Tensor, all_pairs: bool) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):
            exact, smooth = self._backend.scores(x, y, all_pairs)
        return exact.detach() + (smooth - smooth.detach())

    def _checked(self, x: Tensor, must_be_finite: bool = False) -> Tensor:
        """Return embeddings as float32."""
        if not isinstance(x, Tensor) or not x.is_floating_point() or x.shape[-1:] != (self.dim,):
            found = f"{x.dtype} of shape {tuple(x.shape)}" if isinstance(x, Tensor) else shown(x)
            raise EmbeddingError(
                f"Hash takes embeddings, as a tensor of floats of shape (..., {self.dim}), not "
                f"{found}. It hashes both sides of a score itself."
            )
        x = x.float()
        is_finite = x.isfinite().all(dim=-1)
        is_constant = is_finite & (x == x[..., :1]).all(dim=-1)
        is_refused = (is_constant | ~is_finite) if must_be_finite else is_constant
        if not x.is_meta and is_refused.any():
            raise EmbeddingError("An embedding is constant or not finite. Has training diverged?")
        return x


class _InNumPy:
    """Runs any scheme's own code on the CPU. The stand-in is the surrogate, or else the cosine."""

    def __init__(self, keyed: Keyed, surrogate: Surrogate | None) -> None:
        self._keyed = keyed
        self._surrogate = surrogate

    def codes(self, x: Tensor) -> Tensor:
        codes = self._keyed.hash(_as_numpy(x))
        kind = np.float32 if codes.dtype.kind == "f" else np.int64
        return torch.from_numpy(codes.astype(kind)).to(x.device)

    def scores(self, x: Tensor, y: Tensor, all_pairs: bool) -> tuple[Tensor, Tensor]:
        score = self._keyed.score_all if all_pairs else self._keyed.score
        codes = self._keyed.hash(_as_numpy(x))
        exact = x.new_tensor(np.asarray(score(codes, _as_numpy(y)), np.float32))
        if self._surrogate is None:
            a, b = map(_directions, (x, y))
            return exact, a @ b.T if all_pairs else torch.linalg.vecdot(a, b)
        # Whatever the surrogate does with an overflow, the score and the gradient must be NaN.
        x, y = (one * _nan_unless_finite(one) for one in (x, y))
        x, y = (x[:, None], y[None]) if all_pairs else (x, y)
        smooth = self._surrogate(x, y, self._keyed.parameters)
        if not isinstance(smooth, Tensor) or smooth.shape != exact.shape:
            found = tuple(smooth.shape) if isinstance(smooth, Tensor) else shown(smooth)
            raise ParameterError(
                f"The surrogate must return a tensor of shape {tuple(exact.shape)}, with a score "
                f"for each pair, and returned {found}. Reduce the last axis alone (dim=-1)."
            )
        if (x.requires_grad or y.requires_grad) and not smooth.requires_grad:
            raise ParameterError(
                "The surrogate's scores have no gradient, so nothing would be trained. Compute "
                "them from x and y in torch, without detach, NumPy or comparisons such as x > 0."
            )
        return exact * (_nan_unless_finite(x) * _nan_unless_finite(y))[..., 0], smooth


def _as_numpy(x: Tensor) -> Array:
    """Return embeddings as an array. A placeholder replaces any row that is not finite."""
    values = x.detach().cpu().numpy()
    is_finite = np.isfinite(values).all(axis=-1, keepdims=True)
    return np.where(is_finite, values, np.linspace(0.1, 1, values.shape[-1], dtype=np.float32))


def _nan_unless_finite(x: Tensor) -> Tensor:
    return torch.where(x.isfinite().all(dim=-1, keepdim=True), 1.0, torch.nan)


def _directions(x: Tensor) -> Tensor:
    return functional.normalize(scaled(x), dim=-1)
