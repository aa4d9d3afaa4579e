"""Embedding a whole corpus."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from inspect import isclass
from pathlib import Path

import numpy as np

from roe.datasets import cache as disk
from roe.datasets.corpora import Corpus
from roe.datasets.embeddings import Embeddings
from roe.encoders import Encoder
from roe.errors import AudioError, DataError, EmbeddingError, ParameterError
from roe.errors.checks import Array, PathLike, as_array, jobs, some
from roe.hashing.embeddings import checked_embeddings

STEPS = ("remove_offset", "level", "keep_speech")
CHUNK = 32  # recordings for each task, which carries a copy of the encoder to its worker


def embed(
    corpus: Corpus,
    encoder: Encoder,
    *,
    preprocess: bool | Mapping[str, bool] = True,
    degrade: Callable[[Array], Array] | None = None,
    cache: PathLike | bool = True,
    max_seconds: float = 3600.0,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Embeddings:
    """Embed every recording of a corpus. A killed run resumes from its cache.

    Parameters
    ----------
    corpus : Corpus
        From `folder`, `librispeech`, `voxceleb1` or `timit`.
    encoder : Encoder
        Anything with ``embed``, ``dim`` and ``id``.
    preprocess : bool or mapping
        False embeds the audio as loaded; ``{"keep_speech": False}`` leaves out one step.
    degrade : callable, optional
        Changes each 16 kHz waveform before preprocessing, as `roe.audio.telephone` does.
    cache : path or bool
        A folder of unprotected embeddings, keyed by the audio, the preprocessing and
        ``encoder.id``. True means roe/embeddings under $XDG_CACHE_HOME or ~/.cache.
    max_seconds : float
        Longer recordings are unusable.
    n_jobs : int, optional
        For joblib, whose ``parallel_config`` can also select a Dask cluster.
    progress : bool
        Whether to show a progress bar.

    Returns
    -------
    Embeddings
        Of shape (n_usable, dim). The others are in its ``unusable``, and in a warning.
    """
    from joblib import Parallel, delayed
    from tqdm.auto import tqdm

    if not (isinstance(corpus, Corpus) and isinstance(encoder, Encoder)) or isclass(encoder):
        raise ParameterError(
            "embed takes a Corpus, as from roe.datasets.folder(root), and an encoder with "
            "embed, dim and id, as from roe.GE2E.from_pretrained()."
        )
    job = _Job(encoder, _steps(preprocess), degrade, disk.cache_folder(cache), max_seconds)
    tasks = (delayed(job.run)(corpus.paths[i : i + CHUNK]) for i in range(0, len(corpus), CHUNK))
    results: list[Array | str] = []
    with tqdm(total=len(corpus), desc="Embedding", unit="file", disable=not progress) as bar:
        for chunk in Parallel(jobs(n_jobs), return_as="generator")(tasks):
            results += chunk
            bar.update(len(chunk))
    info = {"corpus": corpus.name, "encoder": encoder.id, "preprocess": job.steps}
    return _collect(corpus, results, info | ({"degraded": True} if degrade else {}))


def _steps(preprocess: bool | Mapping[str, bool]) -> dict[str, bool] | None:
    if preprocess is False:
        return None
    chosen = {} if preprocess is True else preprocess
    if not isinstance(chosen, Mapping) or set(chosen) - set(STEPS):
        raise ParameterError(f"preprocess is True, False or a mapping with keys among {STEPS}.")
    return {step: bool(chosen.get(step, True)) for step in STEPS}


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
    labels = corpus.ids[kept], corpus.speakers[kept], corpus.groups[kept]
    return Embeddings(np.stack([results[i] for i in kept]), *labels, info=info, unusable=unusable)


@dataclass(frozen=True)
class _Job:
    encoder: Encoder
    steps: dict[str, bool] | None
    degrade: Callable[[Array], Array] | None
    folder: Path | None
    max_seconds: float

    def run(self, paths: Sequence[Path]) -> list[Array | str]:
        """Return an embedding, or the cause of there being none, for each path."""
        done: dict[Path, Array | str] = {}
        waiting: dict[Path, tuple[Array, Path | None]] = {}
        for path in paths:
            try:
                wave, entry = self._load(path)
                if entry and (cached := disk.read(entry)) is not None:
                    done[path] = cached
                else:
                    waiting[path] = self._prepare(wave), entry
            except AudioError as error:
                done[path] = f"{path}: {str(error).removeprefix(f'{path}: ')}"
            samples = sum(len(wave) for wave, _ in waiting.values())
            if waiting and (
                samples > getattr(self.encoder, "batch_samples", 0) or path is paths[-1]
            ):
                done |= self._embed(waiting)
                waiting = {}
        return [done[path] for path in paths]

    def _load(self, path: Path) -> tuple[Array, Path | None]:
        from roe.audio import load_audio
        from roe.audio.preprocessing import VERSION

        wave = load_audio(path, max_seconds=self.max_seconds)
        wave = as_array(self.degrade(wave), "Degraded audio") if self.degrade else wave
        recipe = repr((self.encoder.id, self.encoder.dim, self.steps, VERSION))
        return wave, self.folder and disk.entry(self.folder, wave, recipe)

    def _prepare(self, wave: Array) -> Array:
        from roe.audio import SAMPLE_RATE, preprocess

        if self.steps is None:
            return wave
        return preprocess(wave, SAMPLE_RATE, max_seconds=self.max_seconds + 1, **self.steps)

    def _embed(self, waiting: dict[Path, tuple[Array, Path | None]]) -> dict[Path, Array | str]:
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
                return {path: f"{path}: {error}" for path in waiting}
            return {path: self._embed({path: item})[path] for path, item in waiting.items()}
        for (_, entry), embedding in zip(waiting.values(), embeddings, strict=True):
            if entry:
                disk.write(entry, embedding)
        return dict(zip(waiting, embeddings.astype(np.float32), strict=True))
