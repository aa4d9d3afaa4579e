"""Embedding a whole corpus."""

from __future__ import annotations

import warnings
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from inspect import isclass
from itertools import chain
from typing import Any

import numpy as np

from roe._checks import Array, PathLike, as_array, jobs, some, whole
from roe.datasets import cache as disk
from roe.datasets.corpora import Corpus
from roe.datasets.embeddings import Embeddings
from roe.datasets.job import Job, Source
from roe.encoders import Encoder
from roe.errors import DataError, ParameterError

STEPS = ("remove_offset", "level", "keep_speech")
CHUNK = 32  # recordings for each task that carries a copy of the encoder to another process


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
        An encoder without ``thread_safe = True`` is called in order, from the caller's thread.
        joblib's ``parallel_config`` can select processes or a Dask cluster instead.
    progress : bool
        Whether to show a progress bar.

    Returns
    -------
    Embeddings
        Of shape (n_usable, dim). The others are in its ``unusable``, and in a warning.
    """
    from tqdm import tqdm

    if not (isinstance(corpus, Corpus) and isinstance(encoder, Encoder)) or isclass(encoder):
        raise ParameterError(
            "embed takes a Corpus, as from roe.datasets.folder(root), and an encoder with "
            "embed, dim and id, as from roe.GE2E.from_pretrained()."
        )
    job = Job(encoder, _steps(preprocess), degrade, disk.cache_folder(cache), max_seconds)
    sources = list(zip(corpus.paths, _channels(channel, len(corpus)), strict=True))
    bar = tqdm(
        _run(job, sources, jobs(n_jobs)),
        "Embedding",
        len(corpus),
        unit="file",
        disable=not progress,
    )
    results = list(bar)
    info = {"corpus": corpus.name, "encoder": encoder.id, "preprocess": job.steps}
    return _collect(corpus, results, info | ({"degraded": True} if degrade else {}))


def _run(job: Job, sources: list[Source], n_jobs: int | None) -> Iterator[Array | str]:
    """Spread the recordings over joblib's workers, and yield their results in order."""
    import cloudpickle
    from joblib import Parallel, delayed, effective_n_jobs, parallel

    n_jobs = n_jobs or parallel.get_active_backend()[1]
    if n_jobs is None:
        # A function of the user's may draw random numbers in turn, so it needs the files in order.
        maker = getattr(getattr(job.degrade, "func", job.degrade), "__module__", "")
        n_jobs = -1 if job.degrade is None or maker.startswith("roe.") else 1
    size, workers = 2, effective_n_jobs(n_jobs)
    if not getattr(parallel.get_active_backend(prefer="threads")[0], "supports_sharedmem", False):
        try:
            cloudpickle.dumps(job)
        except Exception as error:  # pickling can raise anything
            raise ParameterError(
                f"The encoder or degrade cannot be sent to another process ({error}). Use threads, "
                "which is the default outside joblib.parallel_config."
            ) from error
        size = min(CHUNK, -(-len(sources) // workers))
    elif not job.is_parallel:  # the threads only prepare, and this one calls the encoder
        with ThreadPoolExecutor(workers) as pool:
            yield from job.embed(_ahead(pool, job.prepare, sources, 2 * workers))
        return
    tasks = (delayed(job.run)(sources[i : i + size]) for i in range(0, len(sources), size))
    yield from chain.from_iterable(Parallel(n_jobs, prefer="threads", return_as="generator")(tasks))


def _ahead(
    pool: Executor, work: Callable[[Any], Any], items: list[Any], lead: int
) -> Iterator[Any]:
    """Map as `pool.map` does, but with only so many results waiting in memory."""
    pending = deque(pool.submit(work, item) for item in items[:lead])
    for item in items[lead:]:
        yield pending.popleft().result()
        pending.append(pool.submit(work, item))
    yield from (future.result() for future in pending)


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
