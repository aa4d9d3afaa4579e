"""RawNet3 as an ordinary PyTorch module, one layer after another, under the official tensor names.

Activations have shape (batch, channels, frames). `network.py` is the same function, made fast.
"""

from __future__ import annotations

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from roe._checks import PathLike, whole
from roe.audio.waves import SAMPLE_RATE
from roe.encoders.rawnet3 import weights
from roe.encoders.rawnet3.network import GROUPS, STRIDE, TAPS, bounded_root, shortest_input
from roe.errors import AudioError

BANDS = 128
WIDTH = 1024
POOLED = 1536


class RawNet3(nn.Module):
    """The paper's encoder as a module that trains. It maps (batch, samples) to (batch, dim).

    It takes 16 kHz waveforms of one length, as they are, so call `roe.preprocess` first. Padding
    changes an embedding: crop or repeat instead. ``roe.RawNet3(net.state_dict())`` gives the fast
    encoder with the same weights.

    Parameters
    ----------
    dim : int
        Dimension of an embedding.
    stride : int
        The filter bank's stride, in samples. The ``state_dict`` does not record it.
    shared_attention : bool
        Whether all channels share their attention weights, which is an option of the trainer.
    """

    def __init__(
        self, dim: int = 256, *, stride: int = STRIDE, shared_attention: bool = False
    ) -> None:
        super().__init__()
        self.stride = whole(stride, "stride", 1, TAPS)
        self.preprocess = nn.Sequential(_PreEmphasis(), nn.InstanceNorm1d(1, 1e-4, affine=True))
        self.conv1 = nn.ModuleDict({"filterbank": _SincFilters()})
        # The official checkpoint has bn1 and bn6, which the network never applies.
        self.bn1 = nn.BatchNorm1d(2 * BANDS).requires_grad_(False)
        self.layer1 = _Block(2 * BANDS, dilation=2, pool=5)
        self.layer2 = _Block(WIDTH, dilation=3, pool=3)
        self.layer3 = _Block(WIDTH, dilation=4, pool=1)
        self.layer4 = nn.Conv1d(3 * WIDTH, POOLED, 1)
        self.attention = nn.Sequential(
            nn.Conv1d(3 * POOLED, 128, 1),
            nn.ReLU(),
            nn.BatchNorm1d(128),
            nn.Conv1d(128, 1 if shared_attention else POOLED, 1),
            nn.Softmax(dim=2),
        )
        self.bn5 = nn.BatchNorm1d(2 * POOLED)
        self.fc6 = nn.Linear(2 * POOLED, whole(dim, "dim", 1))
        self.bn6 = nn.BatchNorm1d(dim).requires_grad_(False)

    @classmethod
    def from_pretrained(cls, path: PathLike | None = None, *, stride: int = STRIDE) -> RawNet3:
        """Load weights as `roe.RawNet3.from_pretrained` does. Call ``.train()`` before training.

        Parameters
        ----------
        path : str or path, optional
            A checkpoint; by default the official one, from the hub.
        stride : int
            The trainer's sinc_stride.
        """
        state = weights.read(path)
        shared = len(state["attention.3.bias"]) == 1
        network = cls(len(state["fc6.bias"]), stride=stride, shared_attention=shared)
        network.load_state_dict(network.state_dict() | state)
        return network.eval()

    def forward(self, waves: Tensor) -> Tensor:
        """Return shape (batch, dim) for floats of shape (batch, samples), with full scale ±1."""
        shortest = shortest_input(self.stride)
        if waves.ndim != 2 or waves.shape[1] < shortest or not waves.is_floating_point():
            raise AudioError(
                f"RawNet3 takes floats of shape (batch, samples), with {shortest} samples or more, "
                f"not {waves.dtype} of shape {tuple(waves.shape)}."
            )
        x1 = self.layer1(self._front_end(waves))
        x2 = self.layer2(x1)
        q = functional.max_pool1d(x1, 3)
        x3 = self.layer3(q + x2)
        h = self.layer4(torch.cat([q, x2, x3], dim=1)).relu()
        global_mean = h.mean(2, keepdim=True).expand_as(h)
        global_deviation = bounded_root(h.var(2, keepdim=True)).expand_as(h)
        attention = self.attention(torch.cat([h, global_mean, global_deviation], dim=1))
        mean = (attention * h).sum(2)
        deviation = bounded_root((attention * h**2).sum(2) - mean**2)
        embeddings: Tensor = self.fc6(self.bn5(torch.cat([mean, deviation], dim=1)))
        return embeddings

    def _front_end(self, waves: Tensor) -> Tensor:
        # The logarithm magnifies rounding, so autocast must not lower this part's precision.
        with torch.autocast(waves.device.type, enabled=False):
            x = self.preprocess(waves[:, None].to(self.fc6.weight.dtype))
            bands = functional.conv1d(x, self.conv1["filterbank"](), stride=self.stride)
            logs = (bands.abs() + 1e-6).log()
            return logs - logs.mean(2, keepdim=True)


class _PreEmphasis(nn.Module):
    flipped_filter: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("flipped_filter", torch.tensor([[[-0.97, 1.0]]]))

    def forward(self, x: Tensor) -> Tensor:
        return functional.conv1d(functional.pad(x, (1, 0), "reflect"), self.flipped_filter)


class _SincFilters(nn.Module):
    """An even and an odd band-pass filter for each band. New bands are spread on the mel scale."""

    window_: Tensor
    n_: Tensor

    def __init__(self) -> None:
        super().__init__()
        mels = torch.linspace(math.log1p(30 / 700), math.log1p(7900 / 700), BANDS + 1)
        edges = 700 * mels.expm1()
        self.low_hz_ = nn.Parameter(edges[:-1, None].clone())
        self.band_hz_ = nn.Parameter(edges.diff()[:, None])
        steps = torch.arange(TAPS // 2)
        self.register_buffer("window_", 0.54 - 0.46 * (2 * math.pi * steps / (TAPS - 1)).cos())
        self.register_buffer("n_", 2 * math.pi * (steps[None] - TAPS // 2) / SAMPLE_RATE)

    def forward(self) -> Tensor:
        low = 50 + self.low_hz_.abs()
        high = (low + 50 + self.band_hz_.abs()).clamp(max=SAMPLE_RATE / 2)
        scale = self.window_ / (self.n_ * (high - low))
        even = scale * ((high * self.n_).sin() - (low * self.n_).sin())
        odd = scale * ((low * self.n_).cos() - (high * self.n_).cos())
        even = torch.cat([even, torch.ones_like(low), even.flip(1)], dim=1)
        odd = torch.cat([odd, torch.zeros_like(low), -odd.flip(1)], dim=1)
        return torch.cat([even, odd])[:, None]


class _Block(nn.Module):
    """A Res2 block, with pooling and feature-map scaling."""

    def __init__(self, inputs: int, dilation: int, pool: int) -> None:
        super().__init__()
        part = WIDTH // GROUPS
        self.pool = pool
        self.conv1 = nn.Conv1d(inputs, WIDTH, 1)
        self.bn1 = nn.BatchNorm1d(WIDTH)
        self.convs = nn.ModuleList(
            nn.Conv1d(part, part, 3, padding=dilation, dilation=dilation) for _ in range(GROUPS - 1)
        )
        self.bns = nn.ModuleList(nn.BatchNorm1d(part) for _ in range(GROUPS - 1))
        self.conv3 = nn.Conv1d(WIDTH, WIDTH, 1)
        self.bn3 = nn.BatchNorm1d(WIDTH)
        self.afms = _FeatureMapScaling()
        self.residual = nn.Sequential()
        if inputs != WIDTH:
            self.residual.append(nn.Conv1d(inputs, WIDTH, 1, bias=False))

    def forward(self, x: Tensor) -> Tensor:
        *groups, last = self.bn1(self.conv1(x).relu()).chunk(GROUPS, dim=1)
        outputs: list[Tensor] = []
        for group, conv, norm in zip(groups, self.convs, self.bns, strict=True):
            summed = group + outputs[-1] if outputs else group
            outputs.append(norm(conv(summed).relu()))
        y = self.bn3(self.conv3(torch.cat([*outputs, last], dim=1)).relu()) + self.residual(x)
        scaled: Tensor = self.afms(functional.max_pool1d(y, self.pool) if self.pool > 1 else y)
        return scaled


class _FeatureMapScaling(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.alpha = nn.Parameter(torch.ones(WIDTH, 1))
        self.fc = nn.Linear(WIDTH, WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        gate: Tensor = self.fc(x.mean(2)).sigmoid()
        return (x + self.alpha) * gate[..., None]
