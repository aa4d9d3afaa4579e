"""Embedding a whole corpus."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from inspect import isclass
from pathlib import Path
from typing import Any

import numpy as np

from roe._checks import Array, PathLike, as_array, jobs, some, whole
from roe._embeddings import checked_embeddings
from roe.datasets import cache as disk
from roe.datasets.corpora import Corpus
from roe.datasets.embeddings import Embeddings
from roe.encoders import Encoder
from roe.errors import AudioError, DataError, EmbeddingError, ParameterError, RoeError

STEPS = ("remove_offset", "level", "keep_speech")
CHUNK = 32  # recordings for a task that carries a copy of the encoder, or fills a GPU's batch
_TURNS = threading.Lock()  # for an encoder that may not be called from two threads at once


def embed(
    corpus: Corpus,
    encoder: Encoder,
    *,
    preprocess: bool | Mapping[str, bool] = True,
    channel: int | Sequence[int] | None = None,
    degrade: Callable[[Array], Array] | None = None,
    cache: PathLike | bool = False,
    max_seconds: float = 3600.0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Embeddings:
    """Embed every recording of a corpus.

    Parameters
    ----------
    corpus : Corpus
        From `folder`, `librispeech`, `voxceleb1` or `timit`.
    encoder : Encoder
        Anything with ``embed``, ``dim`` and ``id``.
    preprocess : bool or mapping
        False embeds the audio as loaded; ``{"keep_speech": False}`` leaves out one step.
    channel : int or list of int, optional
        The channel of every recording, or of each. Without it, a call with a person on each
        channel is unusable.
    degrade : callable, optional
        Changes each 16 kHz waveform before preprocessing, as `roe.audio.telephone` does.
    cache : path or bool
        A folder in which to keep unprotected embeddings, so that a killed run resumes. They are
        keyed by the audio, the preprocessing and ``encoder.id``. By default none are kept.
        True means roe/embeddings under $XDG_CACHE_HOME or ~/.cache.
    max_seconds : float
        Longer recordings are unusable.
    n_jobs : int, optional
        How many workers; by default, a thread for each core. The embeddings do not depend on it.
        joblib's ``parallel_config`` can select processes or a Dask cluster instead.
    progress : bool
        Whether to show a progress bar.

    Returns
    -------
    Embeddings
        Of shape (n_usable, dim). The others are in its ``unusable``, and in a warning.
    """
    from joblib import delayed
    from tqdm.auto import tqdm

    if not (isinstance(corpus, Corpus) and isinstance(encoder, Encoder)) or isclass(encoder):
        raise ParameterError(
            "embed takes a Corpus, as from roe.datasets.folder(root), and an encoder with "
            "embed, dim and id, as from roe.GE2E.from_pretrained()."
        )
    job = _Job(encoder, _steps(preprocess), degrade, disk.cache_folder(cache), max_seconds)
    parallel, size = _workers(job, jobs(n_jobs), len(corpus))
    sources = list(zip(corpus.paths, _channels(channel, len(corpus)), strict=True))
    tasks = (delayed(job.run)(sources[i : i + size]) for i in range(0, len(corpus), size))
    results: list[Array | str] = []
    with tqdm(total=len(corpus), desc="Embedding", unit="file", disable=not progress) as bar:
        for chunk in parallel(tasks):
            results += chunk
            bar.update(len(chunk))
    info = {"corpus": corpus.name, "encoder": encoder.id, "preprocess": job.steps}
    return _collect(corpus, results, info | ({"degraded": True} if degrade else {}))


def _workers(job: _Job, n_jobs: int | None, count: int) -> tuple[Any, int]:
    """Return joblib's workers, and how many recordings to give one at a time."""
    import cloudpickle
    from joblib import Parallel, effective_n_jobs, parallel

    backend = parallel.get_active_backend(prefer="threads")[0]
    n_jobs = n_jobs or parallel.get_active_backend()[1]
    if n_jobs is None:
        # A function of the user's may draw random numbers in turn, so it needs the files in order.
        maker = getattr(getattr(job.degrade, "func", job.degrade), "__module__", "")
        n_jobs = -1 if job.degrade is None or maker.startswith("roe.") else 1
    workers = Parallel(n_jobs, prefer="threads", return_as="generator")
    if getattr(backend, "supports_sharedmem", False):
        return workers, CHUNK if getattr(job.encoder, "batch_samples", 0) else 2
    try:
        cloudpickle.dumps(job)
    except Exception as error:  # pickling can raise anything
        raise ParameterError(
            f"The encoder or degrade cannot be sent to another process ({error}). Use threads, "
            "which is the default outside joblib.parallel_config."
        ) from error
    return workers, min(CHUNK, -(-count // effective_n_jobs(n_jobs)))


def _steps(preprocess: bool | Mapping[str, bool]) -> dict[str, bool] | None:
    if preprocess is False:
        return None
    chosen = {} if preprocess is True else preprocess
    if not isinstance(chosen, Mapping) or set(chosen) - set(STEPS):
        raise ParameterError(f"preprocess is True, False or a mapping with keys among {STEPS}.")
    return {step: bool(chosen.get(step, True)) for step in STEPS}


def _channels(channel: int | Sequence[int] | None, count: int) -> list[int | None]:
    if channel is None:
        return [None] * count
    each = [channel] * count if np.ndim(channel) == 0 else as_array(channel, "channel").tolist()
    if len(each) != count:
        raise ParameterError(f"channel is one number, or one for each of {count} recordings.")
    return [whole(one, "channel", 0) for one in each]


def _collect(corpus: Corpus, results: list[Array | str], info: Mapping[str, object]) -> Embeddings:
    unusable = {str(i): r for i, r in zip(corpus.ids, results, strict=True) if isinstance(r, str)}
    if len(unusable) == len(corpus):
        raise DataError(f"No recording is usable:{some(list(unusable.values()))}")
    if unusable:
        warnings.warn(
            f"{len(unusable)} of {len(corpus)} recordings are unusable; the result's .unusable "
            f"lists them all:{some(list(unusable.values()))}",
            stacklevel=3,
        )
    kept = [i for i, result in enumerate(results) if not isinstance(result, str)]
    labels = {name: getattr(corpus, name)[kept] for name in ("ids", "speakers", "groups")}
    x = np.stack([results[i] for i in kept])
    return Embeddings._as_saved(x, **labels, info=info, unusable=unusable)


@dataclass(frozen=True)
class _Job:
    encoder: Encoder
    steps: dict[str, bool] | None
    degrade: Callable[[Array], Array] | None
    folder: Path | None
    max_seconds: float

    def run(self, sources: Sequence[tuple[Path, int | None]]) -> list[Array | str]:
        """Return an embedding, or the cause of there being none, for each file and channel."""
        done: dict[int, Array | RoeError] = {}
        waiting: dict[int, tuple[Array, Path | None]] = {}
        for i, source in enumerate(sources):
            try:
                wave, entry = self._load(*source)
                if entry and (cached := disk.read(entry)) is not None:
                    done[i] = cached
                else:
                    waiting[i] = self._prepare(wave), entry
            except AudioError as error:
                done[i] = error.with_traceback(None)
            samples = sum(len(wave) for wave, _ in waiting.values())
            is_due = samples > getattr(self.encoder, "batch_samples", 0) or i == len(sources) - 1
            if waiting and is_due:
                with self._turn():
                    done |= self._embed(waiting)
                waiting = {}
        results = ((path, done[i]) for i, (path, _) in enumerate(sources))
        return [
            f"{path}: {str(r).removeprefix(f'{path}: ')}" if isinstance(r, RoeError) else r
            for path, r in results
        ]

    def _turn(self) -> Any:
        """Return the context in which to embed: one core for each file, or one file at a time."""
        if getattr(self.encoder, "batch_samples", 0) or not getattr(self.encoder, "thread_safe", 0):
            return _TURNS
        from roe.audio.inference import one_thread

        return one_thread()

    def _load(self, path: Path, channel: int | None) -> tuple[Array, Path | None]:
        from roe.audio.preprocessing import VERSION, load_one_voice

        wave = load_one_voice(path, None, channel, self.max_seconds)
        wave = as_array(self.degrade(wave), "Degraded audio") if self.degrade else wave
        recipe = repr((self.encoder.id, self.encoder.dim, self.steps, VERSION))
        return wave, self.folder and disk.entry(self.folder, wave, recipe)

    def _prepare(self, wave: Array) -> Array:
        from roe.audio import SAMPLE_RATE, preprocess

        if self.steps is None:
            return wave
        limit = self.max_seconds + 1
        return preprocess(wave, SAMPLE_RATE, channel=None, max_seconds=limit, **self.steps)

    def _embed(self, waiting: dict[int, tuple[Array, Path | None]]) -> dict[int, Array | RoeError]:
        waves = [wave for wave, _ in waiting.values()]
        try:
            raw = as_array(
                self.encoder.embed(waves if len(waves) > 1 else waves[0]), "An embedding"
            )
            if raw.size != len(waves) * self.encoder.dim:
                raise ParameterError(
                    f"The encoder {self.encoder.id} gave shape {raw.shape} for {len(waves)} "
                    f"recording(s). It must give one embedding of dim={self.encoder.dim} for each."
                )
            embeddings = checked_embeddings(raw, self.encoder.dim).reshape(len(waves), -1)
        except (AudioError, EmbeddingError) as error:
            if len(waves) == 1:
                return dict.fromkeys(waiting, error.with_traceback(None))
            return {i: self._embed({i: item})[i] for i, item in waiting.items()}
        for (_, entry), embedding in zip(waiting.values(), embeddings, strict=True):
            if entry:
                disk.write(entry, embedding)
        return dict(zip(waiting, embeddings.astype(np.float32), strict=True))
