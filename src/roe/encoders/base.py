"""What the built-in encoders share: cutting waveforms into pieces, batching and averaging."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike

from roe.audio.inference import inference
from roe.audio.waves import SAMPLE_RATE, as_wave
from roe.errors import AudioError, ModelError, NoSpeechError, ParameterError
from roe.errors.checks import Array

MIN_SAMPLES = 541  # RawNet3 needs two frames for a variance
ACCELERATOR_BATCH = 240 * SAMPLE_RATE


class TorchEncoder(ABC):
    """An encoder whose embedding is the mean over pieces of the waveform.

    Attributes
    ----------
    id : str
        Changes with the weights and with any option that changes the embedding.
    dim : int
        Dimension of an embedding.
    device : torch.device
        Where it runs. Embeddings always come back as NumPy arrays.
    batch_samples : int
        How many samples of different recordings may share a pass. It is 0 on a CPU, where
        sharing gains nothing; an embedding is then the same to the bit in any batch.
    """

    id: str
    dim: int
    _own_batch_samples: int  # the same, for the pieces of one recording

    def __init__(self, device: str | torch.device) -> None:
        try:
            self.device = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError, TypeError, ImportError) as error:
            raise ParameterError(f"torch cannot use device={device!r}: {error}") from error
        self.batch_samples = 0 if self.device.type == "cpu" else ACCELERATOR_BATCH

    def embed(self, wave: ArrayLike | Sequence[ArrayLike]) -> Array:
        """Embed waveforms as they are given.

        Parameters
        ----------
        wave : array_like of shape (n,), or a list of them
            Mono at 16 kHz, as `preprocess` and `load_audio` return it. Lengths may differ, and
            no embedding depends on the others.

        Returns
        -------
        ndarray of shape (dim,), or (len(wave), dim)
        """
        waves, single = self._waves(wave)
        if not waves:
            return np.empty((0, self.dim), np.float32)
        groups = [waves] if self.batch_samples else [[one] for one in waves]
        embeddings = np.stack([mean for group in groups for mean in self._embed_together(group)])
        return embeddings[0] if single else embeddings

    def _embed_together(self, waves: list[Array]) -> list[Array]:
        pieces = [self._split(wave) for wave in waves]
        embeddings = self._embed_pieces([piece for some in pieces for piece in some])
        ends = np.cumsum([len(some) for some in pieces])
        return [self._combine(some) for some in np.split(embeddings, ends[:-1])]

    def _embed_pieces(self, pieces: list[Array]) -> Array:
        out: dict[int, Array] = {}
        with inference(self.device):
            for batch in _batches(pieces, self.batch_samples or self._own_batch_samples):
                tensors = [torch.tensor(pieces[i], device=self.device) for i in batch]
                out.update(zip(batch, self._forward(tensors).cpu().numpy(), strict=True))
        embeddings = np.stack([out[i] for i in range(len(pieces))])
        if not np.isfinite(embeddings).all():
            raise ModelError(f"{self.id} gave values that are not finite. Is full scale ±1?")
        return embeddings

    def _waves(self, given: Any) -> tuple[list[Array], bool]:
        if isinstance(given, list | tuple):
            scalars = [np.isscalar(item) and not isinstance(item, str) for item in given[:2]]
            if len(set(scalars)) > 1:
                raise AudioError(
                    "This looks like (samples, rate). An encoder takes 16 kHz only: pass "
                    "roe.preprocess(samples, sample_rate=rate)."
                )
            single = any(scalars)
        else:
            single = getattr(given, "ndim", 1) < 2
        return [_usable(wave) for wave in ([given] if single else given)], single

    @abstractmethod
    def _split(self, wave: Array) -> list[Array]:
        """Return the pieces of a waveform."""

    @abstractmethod
    def _forward(self, pieces: list[torch.Tensor]) -> torch.Tensor:
        """Return shape (len(pieces), dim)."""

    def _combine(self, embeddings: Array) -> Array:
        mean: Array = embeddings.mean(axis=0)
        return mean

    def __repr__(self) -> str:
        return f"{type(self).__name__}(id={self.id!r}, dim={self.dim}, device='{self.device}')"


def _usable(given: ArrayLike) -> Array:
    wave = as_wave(given)
    if len(wave) < MIN_SAMPLES:
        raise NoSpeechError(
            f"A waveform of {len(wave)} samples is too short to embed: it takes {MIN_SAMPLES}. "
            "If that is a count of channels, use roe.preprocess first."
        )
    if wave.min() == wave.max():
        raise NoSpeechError("The waveform is silent, and would match any other silence.")
    return np.ascontiguousarray(wave)


def _batches(pieces: list[Array], samples: int) -> Iterator[list[int]]:
    """Group pieces of like length, so that each group, padded, stays within `samples`."""
    order = sorted(range(len(pieces)), key=lambda i: -len(pieces[i]))
    start = 0
    while start < len(order):
        count = max(1, samples // len(pieces[order[start]]))
        yield order[start : start + count]
        start += count
