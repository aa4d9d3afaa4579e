"""What the built-in encoders share: cutting waveforms into pieces, batching and averaging."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array
from roe.audio.waves import SAMPLE_RATE, as_wave
from roe.errors import AudioError, ModelError, NoSpeechError

MIN_SAMPLES = 541  # RawNet3 needs two frames for a variance
WINDOW = 30 * SAMPLE_RATE


class PiecewiseEncoder(ABC):
    """An encoder whose embedding is the mean over pieces of the waveform.

    Attributes
    ----------
    id : str
        Changes with the weights and with any option that changes the embedding.
    dim : int
        Dimension of an embedding.
    device : torch.device or str
        Where it runs. Embeddings always come back as NumPy arrays.
    batch_samples : int
        How many samples of different recordings may share a pass. It is 0 on a CPU, where
        sharing gains nothing; an embedding is then the same to the bit in any batch.
    thread_safe : bool
        True: `embed` may be called from several threads at once.
    """

    id: str
    dim: int
    device: Any
    batch_samples = 0
    thread_safe = True
    _shortest = MIN_SAMPLES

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
        embeddings = self._compute(pieces)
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
        return [_usable(wave, self._shortest) for wave in ([given] if single else given)], single

    @abstractmethod
    def _split(self, wave: Array) -> list[Array]:
        """Return the pieces of a waveform."""

    @abstractmethod
    def _compute(self, pieces: list[Array]) -> Array:
        """Return shape (len(pieces), dim)."""

    def _combine(self, embeddings: Array) -> Array:
        mean: Array = embeddings.mean(axis=0)
        return mean

    def __repr__(self) -> str:
        return f"{type(self).__name__}(id={self.id!r}, dim={self.dim}, device='{self.device}')"


def _usable(given: ArrayLike, shortest: int) -> Array:
    wave = as_wave(given)
    if len(wave) < shortest:
        raise NoSpeechError(
            f"A waveform of {len(wave)} samples is too short to embed: it takes {shortest}. "
            "If that is a count of channels, use roe.preprocess first."
        )
    if wave.min() == wave.max():
        raise NoSpeechError("The waveform is silent, and would match any other silence.")
    return np.ascontiguousarray(wave)


def equal_windows(wave: Array) -> list[Array]:
    """Cut a waveform into equal windows of at most 30 s, which bounds memory; drop silent ones."""
    windows = np.array_split(wave, -(-len(wave) // WINDOW))
    return [window for window in windows if window.min() < window.max()] or windows
