"""From a file to the embeddings of its recordings, or to the reason why each is unusable."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from roe._checks import Array, as_array
from roe.audio.augmentation import random_channel
from roe.audio.excerpts import Excerpts
from roe.audio.preprocessing import VERSION, preprocess
from roe.audio.sources import File
from roe.audio.waveform import UNPROCESSED, with_origin
from roe.audio.waves import SAMPLE_RATE
from roe.datasets.corpus import Segment
from roe.datasets.pipeline import cache as disk
from roe.encoders.protocol import Encoder, embed_waves
from roe.errors import AudioError, EmbeddingError

DRAWS = 5  # channels to try for each copy, since a harsh channel can leave too little speech


class AudioFile(NamedTuple):
    """A file's channel, which is decoded once, and its segments by their row in the corpus."""

    path: Path
    channel: int | None
    track: int | None
    segments: dict[int, Segment]


@dataclass
class Item:
    """A recording, or one of its degraded copies, on its way to a result."""

    path: Path
    row: int
    copy: int = 0  # 0 is the recording itself
    audio_digest: bytes = b""
    wave: Array | None = None
    entry: Path | None = None
    result: Array | str | None = None

    def refuse(self, error: Exception) -> None:
        """Store an error as the result."""
        self.result = f"{self.path}: {error}"


@dataclass(frozen=True)
class Job:
    """All that a worker needs."""

    encoder: Encoder
    steps: dict[str, bool] | None
    degrade: Callable[[Array], Array] | None
    augment: int
    seed: int
    folder: Path | None
    max_seconds: float

    @property
    def is_parallel(self) -> bool:
        """Whether several threads may call the encoder. On a GPU, one thread fills the batches."""
        is_safe = getattr(self.encoder, "thread_safe", False)
        return is_safe and not getattr(self.encoder, "batch_samples", 0)

    def run(self, sources: list[AudioFile]) -> list[Item]:
        """Return the finished items of some files."""
        return list(self.embed(item for source in sources for item in self.prepare(source)))

    def prepare(self, source: AudioFile) -> Iterator[Item]:
        """Yield each recording and copy: preprocessed, found in the cache, or refused."""
        items = [Item(source.path, row) for row in source.segments]
        try:
            segments = list(source.segments.values())
            audio = Excerpts(
                File(source.path), segments, source.channel, source.track, self.max_seconds
            )
        except AudioError as error:
            for item in items:
                item.result = str(error)  # the error already names the file
            yield from items
            return
        for item in items:
            try:
                wave = audio.cut(*source.segments[item.row])
                item.audio_digest = hashlib.sha256(np.ascontiguousarray(wave).data).digest()
                wave = as_array(self.degrade(wave), "Degraded audio") if self.degrade else wave
                self._fill(item, wave)
            except AudioError as error:
                item.refuse(error)
                yield item
            else:
                copies = [self._copy(item, wave, copy + 1) for copy in range(self.augment)]
                yield from (item, *copies)

    def _copy(self, original: Item, wave: Array, copy: int) -> Item:
        for draw in range(DRAWS):
            item = Item(original.path, original.row, copy)
            seed = np.random.SeedSequence([self.seed, copy, draw]).generate_state(1)[0]
            try:
                self._fill(item, random_channel(wave, seed=seed))
                break
            except AudioError as error:
                item.refuse(error)
        return item

    def _fill(self, item: Item, wave: Array) -> None:
        """Give an item its embedding from the cache, or else the waveform to embed."""
        if self.folder:
            recipe = repr((self.encoder.id, self.encoder.dim, self.steps, VERSION))
            item.entry = disk.entry(self.folder, wave, recipe)
            item.result = disk.read(item.entry)
        if item.result is not None:
            return
        if self.steps is None:
            item.wave = with_origin(wave, UNPROCESSED)
        else:
            options: dict[str, Any] = {"max_seconds": self.max_seconds + 1, **self.steps}
            item.wave = preprocess(wave, SAMPLE_RATE, **options)

    def embed(self, items: Iterable[Item]) -> Iterator[Item]:
        """Yield each item with its result, gathering as large batches as the encoder takes."""
        batch: list[Item] = []
        samples = 0
        for item in items:
            batch.append(item)
            samples += 0 if item.wave is None else len(item.wave)
            if samples == 0 or samples > getattr(self.encoder, "batch_samples", 0):
                yield from self._finish(batch)
                batch = []
                samples = 0
        yield from self._finish(batch)

    def _finish(self, batch: list[Item]) -> list[Item]:
        waiting = [item for item in batch if item.result is None]
        try:
            for item, embedding in zip(waiting, self._encode(waiting), strict=True):
                item.result = embedding
                if item.entry:
                    disk.write(item.entry, embedding)
        except (AudioError, EmbeddingError) as error:
            if len(waiting) > 1:  # retry one by one, to find the recording at fault
                return [done for item in batch for done in self._finish([item])]
            waiting[0].refuse(error)
        for item in batch:
            item.wave = None
        return batch

    def _encode(self, items: list[Item]) -> Array:
        waves = [item.wave for item in items]
        if not waves:
            return np.empty((0, self.encoder.dim))
        with self._threads():
            return embed_waves(self.encoder, waves)

    def _threads(self) -> AbstractContextManager[object]:
        """Give a file one core, so that no worker waits on another."""
        if not self.is_parallel:
            return nullcontext()
        from roe._inference import one_thread  # here, because it loads torch

        return one_thread()
