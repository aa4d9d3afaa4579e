"""RawNet3's published VoxCeleb1 protocol, as a check of the user's set-up."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from roe import metrics
from roe._checks import Array, PathLike
from roe._embeddings import unit
from roe.datasets import Corpus, embed
from roe.errors import DataError, ParameterError
from roe.reports.report import Report
from roe.reports.tables import Table

CROPS = 10
PUBLISHED = ("Published, official weights on veri_test2.txt", 0.8932, 0.0669)
BLOCK_TRIALS = 512


def rawnet3_benchmark(
    corpus: Corpus,
    encoder: Any,
    *,
    cache: PathLike | bool = False,
    n_jobs: int | None = None,
    progress: bool = True,
) -> Report:
    """Run the protocol behind RawNet3's 0.89 %: unprocessed audio and ten crops of 4 s.

    A trial's score is minus the mean of the 100 distances between unit-length crop embeddings.

    Parameters
    ----------
    corpus : Corpus
        From ``voxceleb1(root, "veri_test2.txt")``.
    encoder : RawNet3
        With the official weights, to match the published figure.
    cache, n_jobs, progress
        As in `roe.datasets.embed`.

    Returns
    -------
    Report
        EER and minDCF, beside those that github.com/Jungjee/RawNet publishes.
    """
    if not hasattr(encoder, "embed_crops"):
        raise ParameterError("The published protocol is RawNet3's: pass a roe.RawNet3.")
    if (trials := corpus.trials) is None:
        raise DataError("The corpus needs its trial list: voxceleb1(root, 'veri_test2.txt').")
    crops = _Crops(encoder, f"{encoder.id}/{CROPS}x64000", CROPS * encoder.dim)
    data = embed(corpus, crops, preprocess=False, cache=cache, n_jobs=n_jobs, progress=progress)
    members, pairs = trials.locate(data.ids, data.ids, "the usable recordings")
    x = unit(data.embeddings.reshape(len(data), CROPS, -1))
    blocks = np.array_split(pairs, 1 + len(pairs) // BLOCK_TRIALS)
    scores = np.concatenate([crop_scores(x[members[b[:, 0], 0]], x[b[:, 1]]) for b in blocks])
    both = scores[trials.labels], scores[trials.is_non_mated]
    rows = [("Measured", 100 * metrics.eer(*both), metrics.min_dcf(*both)), PUBLISHED]
    table = Table("RawNet3, ten crops", {"Source": "", "EER %": ".4f", "minDCF": ".4f"}, rows)
    return Report([table], [repr(trials)], {"data": data.describe(), "trials": trials.source})


def crop_scores(a: Array, b: Array) -> Array:
    """Return minus the mean distance between unit-length crops of shape (..., 10, dim)."""
    scores: Array = -np.sqrt(np.maximum(2 - 2 * a @ b.mT, 0)).mean(axis=(-2, -1))
    return scores


@dataclass(frozen=True)
class _Crops:
    """All ten crops as one long embedding, so that they are cached like any other."""

    encoder: Any
    id: str
    dim: int

    @property
    def thread_safe(self) -> bool:
        return getattr(self.encoder, "thread_safe", False) and not self.encoder.batch_samples

    def embed(self, wave: Array) -> Array:
        return np.ravel(self.encoder.embed_crops(wave))
