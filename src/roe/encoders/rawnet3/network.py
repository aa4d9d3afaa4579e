"""RawNet3's arithmetic, for inference only.

Activations have shape (batch, frames, channels). The function is the published one, rearranged:

- convolutions run channels-last, and each block writes its groups back in place;
- blocks run in overlapping chunks of frames, which stay in the cache and bound the memory;
- a block's last additive term moves past its pooling, and the attention's global statistics
  become one bias for each recording.

Recordings of different lengths share a batch through masks, so padding reaches no result.
"""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from roe.encoders.checkpoints import State

TAPS = 251
STRIDE = 10
GROUPS = 8
CHUNK_FRAMES = 3210  # a multiple of every pool size


class FrontEnd:
    """Pre-emphasis, normalisation, the analytic sinc filterbank and its logarithm."""

    def __init__(self, state: State, stride: int) -> None:
        self.stride = stride
        self.emphasis = state["preprocess.0.flipped_filter"].ravel()
        self.gain = state["preprocess.1.weight"]
        self.bias = state["preprocess.1.bias"]
        low = 50 + state["conv1.filterbank.low_hz_"].abs()
        high = (low + 50 + state["conv1.filterbank.band_hz_"].abs()).clamp(max=8000)
        time = state["conv1.filterbank.n_"]
        scale = state["conv1.filterbank.window_"] / (time * (high - low))
        even = scale * ((high * time).sin() - (low * time).sin())
        odd = scale * ((low * time).cos() - (high * time).cos())
        even = torch.cat([even, torch.ones_like(low), even.flip(1)], 1)
        odd = torch.cat([odd, torch.zeros_like(low), -odd.flip(1)], 1)
        self.filterbank = _Conv(torch.cat([even, odd])[..., None], None, even.dtype)

    def __call__(self, wave: Tensor) -> Tensor:
        """Return shape (frames, 256) for one waveform."""
        x = wave.to(self.gain.dtype)
        x = self.emphasis[1] * x + self.emphasis[0] * torch.cat([x[1:2], x[:-1]])
        x = (x - x.mean()) / (x.var(correction=0) + 1e-4).sqrt() * self.gain + self.bias
        frames = x.unfold(0, TAPS, self.stride).contiguous()
        x = self.filterbank(frames[None])[0].abs_().add_(1e-6).log_()
        return x.sub_(x.mean(0))


class Trunk:
    """Three Res2 blocks, attentive statistics pooling and the projection."""

    def __init__(self, state: State, dtype: torch.dtype) -> None:
        self.dtype = dtype
        wide = state["fc6.weight"].dtype
        self.layer1 = _Block(state, "layer1", dilation=2, pool=5, dtype=dtype)
        self.layer2 = _Block(state, "layer2", dilation=3, pool=3, dtype=dtype)
        self.layer3 = _Block(state, "layer3", dilation=4, pool=1, dtype=dtype)
        self.layer4 = _Conv(state["layer4.weight"], state["layer4.bias"], dtype)
        local, overall = state["attention.0.weight"].tensor_split([1536], dim=1)
        self.attend_local = _Conv(local, state["attention.0.bias"], wide)
        self.attend_overall = overall[..., 0].contiguous()
        self.attend_norm = _norm(state, "attention.2", wide)
        self.attend_out = _Conv(state["attention.3.weight"], state["attention.3.bias"], wide)
        self.pooled_norm = _norm(state, "bn5", wide)
        self.projection = state["fc6.weight"], state["fc6.bias"]

    def __call__(self, features: list[Tensor]) -> Tensor:
        """Return shape (len(features), dim) from the front end's outputs."""
        lengths = [len(one) for one in features]
        padded = torch.nn.utils.rnn.pad_sequence
        x = padded(features, batch_first=True) if len(features) > 1 else features[0][None]
        x1 = self.layer1(x.to(self.dtype), lengths)
        x2 = self.layer2(x1, [n // 5 for n in lengths])
        q = _pool(x1, 3)
        lengths = [n // 15 for n in lengths]
        x3 = self.layer3(q + x2, lengths)
        h = self.layer4(torch.cat([q, x2, x3], -1)).relu_().to(self.attend_overall.dtype)
        pooled = torch.cat([self._statistics(h[i, None, :n]) for i, n in enumerate(lengths)])
        return functional.linear(_affine(pooled, self.pooled_norm), *self.projection)

    def _statistics(self, h: Tensor) -> Tensor:
        mean = h.mean(1)
        variance = (h - mean).square_().sum(1) / (h.shape[1] - 1)
        overall = functional.linear(
            torch.cat([mean, bounded_root(variance)], -1), self.attend_overall
        )
        hidden = _affine(self.attend_local(h).add_(overall).relu_(), self.attend_norm)
        weighted = self.attend_out(hidden).softmax(1) * h
        mean = weighted.sum(1)
        return torch.cat([mean, bounded_root(weighted.mul_(h).sum(1) - mean.square())], -1)


class _Conv:
    """A length-keeping convolution over (batch, frames, channels)."""

    def __init__(self, weight: Tensor, bias: Tensor | None, dtype: torch.dtype, dilation: int = 1):
        self.weight = weight[:, :, None].to(dtype, memory_format=torch.channels_last, copy=True)
        self.bias = None if bias is None else bias.to(dtype)
        self.dilation = (1, dilation)
        self.padding = (0, dilation * (weight.shape[-1] // 2))

    def __call__(self, x: Tensor) -> Tensor:
        x = x[:, None].permute(0, 3, 1, 2)
        x = functional.conv2d(x, self.weight, self.bias, 1, self.padding, self.dilation)
        return x.permute(0, 2, 3, 1)[:, 0]


class _Block:
    """A Res2 block with pooling and feature-map scaling."""

    def __init__(self, state: State, name: str, dilation: int, pool: int, dtype: torch.dtype):
        def conv(part: str, dilation: int = 1) -> _Conv:
            bias = state.get(f"{name}.{part}.bias")
            return _Conv(state[f"{name}.{part}.weight"], bias, dtype, dilation)

        self.pool = pool
        self.reach = (GROUPS - 1) * dilation
        self.expand = conv("conv1")
        self.expand_norm = _norm(state, f"{name}.bn1", dtype)
        self.convs = [conv(f"convs.{i}", dilation) for i in range(GROUPS - 1)]
        self.norms = [_norm(state, f"{name}.bns.{i}", dtype) for i in range(GROUPS - 1)]
        self.shortcut = conv("residual.0") if f"{name}.residual.0.weight" in state else None
        weight = state[f"{name}.afms.fc.weight"]
        bias = state[f"{name}.afms.fc.bias"]
        scale, shift = _norm(state, f"{name}.bn3", weight.dtype)
        self.mix = conv("conv3")
        self.mix_scale = scale.to(dtype)
        self.gate = weight, bias + weight @ shift
        self.alpha = state[f"{name}.afms.alpha"][:, 0] + shift

    def __call__(self, x: Tensor, lengths: list[int]) -> Tensor:
        frames = x.shape[1]
        mask = None
        if min(lengths) < frames:
            ends = torch.tensor(lengths, device=x.device)
            mask = torch.arange(frames, device=x.device)[:, None] < ends[:, None, None]
        usable = frames - frames % self.pool
        z = x.new_empty(len(x), usable // self.pool, len(self.alpha))
        for start in range(0, usable, CHUNK_FRAMES):
            stop = min(start + CHUNK_FRAMES, usable)
            z[:, start // self.pool : stop // self.pool] = self._chunk(x, mask, start, stop)
        wide = self.alpha.dtype
        means = [z[i, : n // self.pool].mean(0, dtype=wide) for i, n in enumerate(lengths)]
        gate = functional.linear(torch.stack(means), *self.gate).sigmoid()[:, None]
        return _affine(z, (gate.to(z.dtype), (gate * self.alpha).to(z.dtype)))

    def _chunk(self, x: Tensor, mask: Tensor | None, start: int, stop: int) -> Tensor:
        around = slice(max(0, start - self.reach), stop + self.reach)
        u = _affine(self.expand(x[:, around]).relu_(), self.expand_norm)
        groups = u.chunk(GROUPS, -1)
        for i, (conv, (scale, shift)) in enumerate(zip(self.convs, self.norms, strict=True)):
            a = groups[i] + groups[i - 1] if i else groups[0].contiguous()
            a = a if mask is None else a * mask[:, around]
            torch.addcmul(shift, conv(a).relu_(), scale, out=groups[i])
        y = self.mix(u[:, start - around.start : stop - around.start]).relu_()
        x = x[:, start:stop]
        shortcut = self.shortcut(x) if self.shortcut else x
        return _pool(torch.addcmul(shortcut, y, self.mix_scale, out=y), self.pool)


def _norm(state: State, name: str, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Return a batch normalisation as a scale and a shift."""
    scale = state[f"{name}.weight"] / (state[f"{name}.running_var"] + 1e-5).sqrt()
    shift = state[f"{name}.bias"] - state[f"{name}.running_mean"] * scale
    return scale.to(dtype), shift.to(dtype)


def _affine(x: Tensor, scale_and_shift: tuple[Tensor, Tensor]) -> Tensor:
    scale, shift = scale_and_shift
    return torch.addcmul(shift, x, scale, out=x)


def _pool(x: Tensor, size: int) -> Tensor:
    usable = x.shape[1] - x.shape[1] % size
    return x if size == 1 else x[:, :usable].unflatten(1, (-1, size)).amax(2)


def bounded_root(variance: Tensor) -> Tensor:
    """Return a standard deviation, within the bounds that the network sets."""
    return variance.clamp(1e-4, 1e4).sqrt()


def shortest_input(stride: int) -> int:
    """Return the samples that leave two frames after the poolings, as a variance needs."""
    return TAPS + (2 * 15 - 1) * stride
