"""From what a verifier is given, recordings or embeddings, to checked embeddings."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext
from itertools import islice
from typing import Any

import numpy as np

from roe._checks import Array
from roe._embeddings import as_matrix, checked_embeddings
from roe._forks import new_lock
from roe.audio.loading import naming
from roe.audio.sources import Samples, Source, as_sources, is_file
from roe.audio.waveform import READY, with_origin
from roe.encoders.inputs import AudioReader
from roe.encoders.protocol import Encoder, embed_waves
from roe.errors import AudioError, ParameterError
from roe.templates.verification import as_probe
from roe.verifier import voices


class Embedder:
    """Embeds recordings or, without an encoder, takes embeddings as they are."""

    def __init__(self, encoder: Encoder | None, dim: int, voice_limit: float) -> None:
        self._encoder = encoder
        self._dim = dim
        self._limit = voice_limit
        is_safe = getattr(encoder, "thread_safe", False)
        self._turn: AbstractContextManager[Any] = nullcontext() if is_safe else new_lock()

    def probe(self, given: Any, sample_rate: float | None) -> Array:
        """Return the embedding of one recording."""
        if self._encoder is None:
            _refuse_audio(given, sample_rate)
            return as_probe(given, self._dim)
        sources = list(islice(as_sources(given, sample_rate)[0], 2))
        if len(sources) != 1:
            raise ParameterError(f"An attempt is one recording, not {'several' if sources else 0}.")
        wave = self._speech(sources[0])
        with naming(sources[0]):
            return self._embed(wave)

    def enrolment(self, given: Any, sample_rate: float | None) -> tuple[Array, list[str]]:
        """Return the embeddings of recordings that hold one voice, and their names for messages."""
        if self._encoder is None:
            _refuse_audio(given, sample_rate)
            x = as_matrix(checked_embeddings(given, self._dim))
            labels = [f"recordings[{number}]" for number in range(len(x))]
        else:
            sources = enumerate(as_sources(given, sample_rate)[0])
            embedded = dict(self._one_voice(number, source) for number, source in sources)
            if not embedded:
                raise ParameterError("An enrolment needs at least one recording.")
            x = np.stack(list(embedded.values()))
            labels = list(embedded)
        voices.check_recordings(x, self._limit, labels)
        return x, labels

    def _one_voice(self, number: int, source: Source) -> tuple[str, Array]:
        """Return a recording's name for messages, and its embedding."""
        label = f"recordings[{number}]" + (f" ({source.name})" if source.name else "")
        try:
            wave = self._speech(source)
            voices.check_recording(wave, self._embed, self._limit, label)
            return label, self._embed(wave)
        except AudioError as error:
            error.args = (f"In recordings[{number}]: {error}",)
            raise

    def _speech(self, source: Source) -> Array:
        bare = source.values if isinstance(source, Samples) and source.rate is None else ()
        if np.shape(bare)[-1:] == (self._dim,):
            raise ParameterError(
                "This looks like an embedding, and a verifier with an encoder takes recordings. "
                "For embeddings, open it without one."
            )
        return AudioReader().preprocessed(source)

    def _embed(self, wave: Array) -> Array:
        assert self._encoder is not None
        with self._turn:
            return np.asarray(embed_waves(self._encoder, [with_origin(wave, READY)])[0])


def _refuse_audio(given: Any, sample_rate: float | None) -> None:
    first = given[0] if isinstance(given, list | tuple) and given else given
    if sample_rate is not None or is_file(first) or hasattr(first, "origin"):
        raise ParameterError(
            "This verifier has no encoder, so it takes embeddings. For recordings, open it as "
            "roe.Verifier(key, point, encoder)."
        )
