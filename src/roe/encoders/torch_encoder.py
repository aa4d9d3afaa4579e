"""Running the pieces of waveforms through a torch network, in batches."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator

import numpy as np
import torch

from roe._checks import Array
from roe._inference import inference
from roe.audio.waves import SAMPLE_RATE
from roe.encoders.base import PiecewiseEncoder
from roe.errors import ParameterError


class TorchEncoder(PiecewiseEncoder):
    """An encoder whose network runs in torch."""

    _own_batch_samples: int  # the batch size in samples, within one recording
    _accelerator_samples = 240 * SAMPLE_RATE

    def __init__(self, device: str | torch.device) -> None:
        try:
            self.device = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError, TypeError, ImportError) as error:
            raise ParameterError(f"torch cannot use device={device!r}: {error}") from error
        self.batch_samples = 0 if self.device.type == "cpu" else self._accelerator_samples

    def _compute(self, pieces: list[Array]) -> Array:
        out: dict[int, Array] = {}
        with inference(self.device):
            for batch in _batches(pieces, self.batch_samples or self._own_batch_samples):
                tensors = [torch.tensor(pieces[i], device=self.device) for i in batch]
                out.update(zip(batch, self._forward(tensors).cpu().numpy(), strict=True))
        return np.stack([out[i] for i in range(len(pieces))])

    @abstractmethod
    def _forward(self, pieces: list[torch.Tensor]) -> torch.Tensor:
        """Return shape (len(pieces), dim)."""


def _batches(pieces: list[Array], samples: int) -> Iterator[list[int]]:
    """Group pieces of similar length, so that each group, padded, stays within `samples`."""
    order = sorted(range(len(pieces)), key=lambda i: -len(pieces[i]))
    start = 0
    while start < len(order):
        count = max(1, samples // len(pieces[order[start]]))
        yield order[start : start + count]
        start += count
