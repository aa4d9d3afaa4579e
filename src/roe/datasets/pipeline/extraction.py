"""Embedding a whole corpus."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, islice

import numpy as np

from roe._checks import Array, PathLike, as_array, jobs, real, some, whole
from roe._embeddings import blocks
from roe._work import in_threads, parallel, progress_bar
from roe.datasets.corpus import WHOLE_FILE, Corpus
from roe.datasets.embeddings import Embeddings, copy_id
from roe.datasets.pipeline import cache as disk
from roe.datasets.pipeline.job import AudioFile, Item, Job
from roe.encoders.protocol import Encoder, as_encoder
from roe.errors import DataError, ParameterError

STEPS = ("remove_offset", "level", "keep_speech")
PREPARED = 16  # recordings of one file that a thread prepares ahead. The caller does the rest
LEAD = 256  # files that each thread may finish while a long one holds up the results
CHUNK = 32  # recordings for each task that carries a copy of the encoder to another process


def embed(
    corpus: Corpus,
    encoder: Encoder,
    *,
    preprocess: bool | Mapping[str, bool] = True,
    channel: int | Sequence[int] | None = None,
    track: int | Sequence[int] | None = None,
    degrade: Callable[[Array], Array] | None = None,
    augment: int = 0,
    seed: int = 0,
    cache: PathLike | bool = False,
    max_seconds: float = 3600.0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Embeddings:
    """Embed every recording of a corpus.

    Parameters
    ----------
    corpus : Corpus
        From `folder`, `librispeech`, `voxceleb1`, `timit` or `kaldi_data`.
    encoder : Encoder
        Anything with ``embed``, ``dim`` and ``id``.
    preprocess : bool or mapping
        False embeds the audio as loaded; ``{"keep_speech": False}`` leaves out one step.
    channel : int or list of int, optional
        The channel of every recording, or of each. Without it, a call with a person on each
        channel is unusable.
    track : int or list of int, optional
        Likewise the audio track. Without it, a file that has several is unusable.
    degrade : callable, optional
        Changes each 16 kHz waveform before preprocessing, as `roe.audio.telephone` does.
    augment : int
        How many copies of each recording to add, each through `roe.audio.random_channel`, for
        training `roe.fit`. A copy has its original's speaker and group, and an id like
        "a.wav#copy1".
    seed : int
        Fixes the channels of the copies.
    cache : path or bool
        A folder in which to keep unprotected embeddings, so that a killed run resumes. They are
        keyed by the audio, the preprocessing and ``encoder.id``. By default none are kept.
        True means roe/embeddings under $XDG_CACHE_HOME or ~/.cache.
    max_seconds : float
        Longer recordings are unusable. A file may be longer, if its segments are not.
    n_jobs : int, optional
        How many workers; by default, a thread for each core. The embeddings do not depend on it.
        An encoder or `degrade` without ``thread_safe = True`` is called in order, by one thread.
        joblib's ``parallel_config`` can select processes or a Dask cluster instead.
    progress : bool
        Whether to show a progress bar.

    Returns
    -------
    Embeddings
        Of shape (n_usable, dim). Unusable recordings are listed in ``unusable``, and in a warning.
    """
    if not isinstance(corpus, Corpus):
        raise ParameterError("embed takes a Corpus, as from roe.datasets.folder(root).")
    encoder = as_encoder(encoder)
    copies = whole(augment, "augment", 0)
    seed = whole(seed, "seed", 0)
    sources = _sources(corpus, channel, track)
    steps = _steps(preprocess)
    max_seconds = real(max_seconds, "max_seconds", 0)
    job = Job(encoder, steps, degrade, copies, seed, disk.cache_folder(cache), max_seconds)
    items = []
    with progress_bar(progress, desc="Embedding", total=len(corpus), unit="file") as bar:
        for item in _run(job, sources, jobs(n_jobs)):
            items.append(item)
            bar.update(item.copy == 0)
    info: dict[str, object] = {"corpus": corpus.name, "encoder": encoder.id, "preprocess": steps}
    if degrade:
        info["degraded"] = True
    if copies:
        info |= {"augment": copies, "seed": seed}
    return _collect(corpus, items, info)


def _run(job: Job, sources: list[AudioFile], n_jobs: int | None) -> Iterator[Item]:
    """Spread the recordings over joblib's workers, and yield their results in order."""
    from joblib import effective_n_jobs
    from joblib.parallel import get_active_backend

    n_jobs = n_jobs or get_active_backend()[1]
    if n_jobs is None:
        # A user's degrade may share one random generator between calls, so files must go in order.
        function = getattr(job.degrade, "func", job.degrade)  # within a functools.partial
        n_jobs = -1 if function is None or getattr(function, "thread_safe", False) else 1
    workers = effective_n_jobs(n_jobs)
    backend = get_active_backend(prefer="threads")[0]
    if not getattr(backend, "supports_sharedmem", False):
        yield from _in_processes(job, sources, workers)
    elif job.is_parallel:
        tasks = (partial(job.run, [source]) for source in sources)
        yield from chain.from_iterable(in_threads(tasks, workers, LEAD))
    else:  # the workers only prepare audio, and the calling thread runs the encoder

        def start(source: AudioFile) -> Iterator[Item]:
            items = job.prepare(source)
            prepared = list(islice(items, PREPARED if workers > 1 else 0))
            return chain(prepared, items)

        files = in_threads((partial(start, source) for source in sources), workers)
        yield from job.embed(chain.from_iterable(files))


def _in_processes(job: Job, sources: list[AudioFile], workers: int) -> Iterator[Item]:
    import cloudpickle
    from joblib import delayed

    try:
        cloudpickle.dumps(job)
    except Exception as error:  # pickling can raise anything
        raise ParameterError(
            f"The encoder or degrade cannot be sent to another process ({error}). Use threads, "
            "which is the default outside joblib.parallel_config."
        ) from error
    size = min(CHUNK, -(-len(sources) // workers))
    tasks = (delayed(job.run)(sources[part]) for part in blocks(len(sources), 1, size))
    return chain.from_iterable(parallel(workers)(tasks))


def _steps(preprocess: bool | Mapping[str, bool]) -> dict[str, bool] | None:
    if preprocess is False:
        return None
    chosen = {} if preprocess is True else preprocess
    if not isinstance(chosen, Mapping) or set(chosen) - set(STEPS):
        raise ParameterError(f"preprocess is True, False or a mapping with keys among {STEPS}.")
    return {step: bool(chosen.get(step, True)) for step in STEPS}


def _for_each(value: int | Sequence[int] | None, name: str, count: int) -> list[int | None]:
    if value is None:
        return [None] * count
    each = [value] * count if np.ndim(value) == 0 else as_array(value, name).tolist()
    if len(each) != count:
        raise ParameterError(f"{name} is one number, or one for each of {count} recordings.")
    return [whole(one, name, 0) for one in each]


def _sources(
    corpus: Corpus, channel: int | Sequence[int] | None, track: int | Sequence[int] | None
) -> list[AudioFile]:
    """Gather the segments of each file, so that it is decoded once."""
    channels = _for_each(channel, "channel", len(corpus))
    tracks = _for_each(track, "track", len(corpus))
    segments = corpus.segments or [WHOLE_FILE] * len(corpus)
    files = list(zip(corpus.paths, channels, tracks, strict=True))
    _check_one_speaker_each(corpus, enumerate(zip(files, segments, strict=True)))
    sources: dict[object, AudioFile] = {}
    for row, file in enumerate(files):
        source = sources.setdefault(file, AudioFile(*file, {}))
        source.segments[row] = segments[row]
    return list(sources.values())


def _check_one_speaker_each(corpus: Corpus, audio: Iterable[tuple[int, Hashable]]) -> None:
    """Refuse two rows with the same audio and different speakers."""
    first_rows: dict[Hashable, int] = {}
    clashes = []
    for row, identity in audio:
        first = first_rows.setdefault(identity, row)
        if corpus.speakers[first] != corpus.speakers[row]:
            names = (f"{corpus.ids[i]} (speaker {corpus.speakers[i]})" for i in (first, row))
            clashes.append(" and ".join(names))
    if clashes:
        raise DataError(
            "The same audio is listed under two speakers, and would count as a false match. Remove "
            f"one or, if they are parts of one file, give segments=, channel= or track=:"
            f"{some(clashes)}"
        )


def _collect(corpus: Corpus, items: list[Item], info: Mapping[str, object]) -> Embeddings:
    def name(item: Item) -> str:
        return copy_id(str(corpus.ids[item.row]), item.copy)

    items = sorted(items, key=lambda item: (item.row, item.copy))
    unusable = {name(item): item.result for item in items if isinstance(item.result, str)}
    kept = [item for item in items if not isinstance(item.result, str)]
    if not kept:
        raise DataError(f"No recording is usable:{some(list(unusable.values()))}")
    _check_one_speaker_each(corpus, ((one.row, one.audio_digest) for one in kept if not one.copy))
    if unusable:
        warnings.warn(
            f"{len(unusable)} of {len(items)} recordings are unusable; the result's .unusable "
            f"lists them all:{some(list(unusable.values()))}",
            stacklevel=3,
        )
    rows = [item.row for item in kept]
    return Embeddings._as_saved(
        np.array([item.result for item in kept]),
        ids=np.array([name(item) for item in kept]),
        speakers=corpus.speakers[rows],
        groups=corpus.groups[rows],
        info=info,
        unusable=unusable,
    )
