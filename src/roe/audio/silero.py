"""Silero's voice activity model, run on the weights that the silero-vad package carries.

The package itself is never imported: that would set torch's thread count for the whole process.
The model's convolutions see one frame each, so all frames run as one batch, followed by one LSTM.
"""

from __future__ import annotations

from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch.nn import functional

from roe._checks import Array
from roe._inference import inference, one_thread
from roe.errors import DependencyError

FRAME = 512  # samples for each probability
CONTEXT = 64  # samples of the previous frame that the model also sees
BLOCK_FRAMES = 2048
STRIDES = {"conv1": 1, "conv2": 2, "conv3": 2, "conv4": 1}


def speech_probabilities(wave: Array) -> Array:
    """Return the probability of speech in each frame of a 16 kHz waveform."""
    weights, lstm = _model()
    padded = torch.from_numpy(np.pad(wave, (CONTEXT, -len(wave) % FRAME)))
    state = None
    probabilities = []
    with inference(torch.device("cpu")), one_thread():
        for frames in padded.unfold(0, CONTEXT + FRAME, FRAME).split(BLOCK_FRAMES):
            x = functional.pad(frames[:, None], (0, CONTEXT), "reflect")[:, 0]
            spectra = _product(x.unfold(1, 256, 128), weights["stft_conv.weight"], None)
            x = torch.hypot(*spectra.chunk(2, -1))
            for name, stride in STRIDES.items():
                taps = functional.pad(x, (0, 0, 1, 1)).unfold(1, 3, stride).flatten(2)
                x = _product(taps, weights[f"{name}.weight"], weights[f"{name}.bias"]).relu_()
            x, state = lstm(x[:, 0], state)
            logits = x.relu() @ weights["final_conv.weight"].ravel() + weights["final_conv.bias"]
            probabilities.append(logits.sigmoid())
    return torch.cat(probabilities).numpy()


def _product(taps: torch.Tensor, kernel: torch.Tensor, bias: torch.Tensor | None) -> torch.Tensor:
    """Convolve as one matrix product, which on so few steps is several times as fast."""
    return functional.linear(taps.contiguous(), kernel.flatten(1), bias)


@cache
def _model() -> tuple[dict[str, torch.Tensor], torch.nn.LSTM]:
    package = find_spec("silero_vad")
    path = Path((package and package.origin) or "").parent / "data" / "silero_vad_16k.safetensors"
    if not path.is_file():
        raise DependencyError("Finding speech needs silero-vad: pip install silero-vad==6.3")
    weights = load_file(path)
    lstm = torch.nn.LSTM(128, 128, device="meta")  # the meta device leaves the random state alone
    cell = {name: weights[f"lstm_cell.{name.removesuffix('_l0')}"] for name in lstm.state_dict()}
    lstm.load_state_dict(cell, assign=True)
    return weights, lstm.eval()
