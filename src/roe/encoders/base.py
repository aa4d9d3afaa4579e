"""The base of the built-in encoders: cutting waveforms into pieces, batching and averaging."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from operator import length_hint
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array
from roe._work import in_threads, with_progress
from roe.audio.loading import naming
from roe.audio.sources import File, Recording, Source, as_sources
from roe.audio.waves import MAX_SECONDS, SAMPLE_RATE, as_wave
from roe.encoders.inputs import AudioReader
from roe.errors import ModelError, NoSpeechError, ParameterError

MIN_SAMPLES = 541  # RawNet3 needs two frames for a variance
WINDOW = 30 * SAMPLE_RATE

Loader = Callable[[], tuple[Source, Array]]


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
    _runs_on_one_core = True

    def embed(
        self,
        wave: Recording | Iterable[Recording],
        sample_rate: float | None = None,
        *,
        preprocess: bool = True,
        channel: int | None = None,
        track: int | None = None,
        max_seconds: float = MAX_SECONDS,
        progress: bool = True,
    ) -> Array:
        """Preprocess and embed a recording of one speaker, or each of a collection, on all cores.

        Parameters
        ----------
        wave : recording, or iterable of recordings
            Anything that `roe.preprocess` takes: a file, samples, or samples with their rate. A
            waveform from `roe.preprocess` is embedded as it is. No embedding depends on the others.
        sample_rate : float, optional
            The rate of any samples that come without a rate.
        preprocess : bool
            False only decodes and resamples. Samples are then taken as mono, and as 16 kHz unless
            `sample_rate` says otherwise, and each row of a 2-D array is a recording.
        channel, track, max_seconds
            As in `roe.load_audio`.
        progress : bool
            Whether to show a progress bar, once the work has taken a few seconds.

        Returns
        -------
        ndarray of shape (dim,), or (n, dim) for a collection
        """
        if not isinstance(preprocess, bool | np.bool_):
            raise ParameterError(
                "preprocess is True or False. To leave out one step, pass "
                "roe.preprocess(recording, keep_speech=False) or the like."
            )
        sources, single = as_sources(wave, sample_rate, rows_are_recordings=not preprocess)
        reader = AudioReader(channel, track, max_seconds)
        read = reader.preprocessed if preprocess else reader.unprocessed
        if single:
            source = next(sources)
            return self._embed_one(lambda: (source, read(source)))
        loaders = (_loader(read, source) for source in sources)
        if self._runs_on_one_core and not self.batch_samples:
            embeddings = in_threads(partial(self._embed_one, load) for load in loaders)
        else:  # the threads only read ahead
            embeddings = self._in_batches(in_threads(loaders))
        rows = list(with_progress(embeddings, "Embedding", progress, length_hint(wave) or None))
        return np.stack(rows) if rows else np.empty((0, self.dim), np.float32)

    def _embed_one(self, load: Loader) -> Array:
        (embedding,) = self._in_batches([load()])
        return embedding

    def _in_batches(self, recordings: Iterable[tuple[Source, Array]]) -> Iterator[Array]:
        waves = []
        for source, wave in recordings:
            waves.append(self._usable(wave))
            if sum(map(len, waves)) > self.batch_samples:
                with naming(source if len(waves) == 1 else None):
                    embeddings = self._embed_together(waves)
                yield from embeddings
                waves = []
        if waves:
            yield from self._embed_together(waves)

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

    def _usable(self, given: ArrayLike) -> Array:
        wave = as_wave(given)
        if len(wave) < self._shortest:
            raise NoSpeechError(
                f"A waveform of {len(wave)} samples is too short to embed: it takes "
                f"{self._shortest}. If that is a count of channels, use roe.load_audio first."
            )
        if wave.min() == wave.max():
            raise NoSpeechError("The waveform is silent, and would match any other silence.")
        return np.ascontiguousarray(wave)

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


def _loader(read: Callable[[Source], Array], source: Source) -> Loader:
    """Return a call that gives a recording and its waveform, in any thread.

    Only a path is read lazily. Anything else is read now, because the caller's iterator may close
    a file or reuse a buffer when it is asked for the next recording.
    """
    if isinstance(source, File) and source.is_path:
        return lambda: (source, read(source))
    wave = np.array(read(source))
    return lambda: (source, wave)


def equal_windows(wave: Array) -> list[Array]:
    """Cut a waveform into equal windows of at most 30 s, which bounds memory; drop silent ones."""
    windows = np.array_split(wave, -(-len(wave) // WINDOW))
    return [window for window in windows if window.min() < window.max()] or windows
