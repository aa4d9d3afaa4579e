"""Linkage functions: ways to tell whether two templates under different keys are one person's."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, as_array
from roe._embeddings import unit
from roe.datasets import Embeddings, make_trials
from roe.errors import ParameterError
from roe.keys import Key
from roe.privacy.divergence import Unlinkability, unlinkability
from roe.schemes import Scheme
from roe.schemes.base import as_scheme

MAX_PAIRS = 20_000
LEVELS = 256
MATCHER = "Matcher across keys"


def link_without_keys(
    scheme: Scheme,
    codes: ArrayLike,
    speakers: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    seed: int = 0,
) -> dict[str, Unlinkability]:
    """Try to link templates by their codes alone.

    Parameters
    ----------
    scheme : Scheme
        The scheme of the codes.
    codes : array_like of shape (n, m)
        Each row under its own key, as ``template.codes`` is.
    speakers, groups : array_like of shape (n,)
        Whose they are, and from which session; mated pairs cross groups.
    seed : int
        Fixes the pairs.

    Returns
    -------
    dict of str to Unlinkability
        For the matcher's score, and for two distances between histograms of codes.
    """
    scheme, codes = as_scheme(scheme), as_array(codes, "Codes")
    if codes.ndim != 2:
        raise ParameterError(f"codes must have shape (n, m), not {codes.shape}.")
    kinds = _pairs(len(codes), speakers, groups, seed)
    scores = {MATCHER: [scheme.match(codes[i], codes[j]) for i, j in kinds]}
    for name, feature in histogram_features(codes, levels_of(codes)).items():
        scores[name] = [-np.linalg.norm(feature[i] - feature[j], axis=1) for i, j in kinds]
    return {name: unlinkability(*both, seed=seed) for name, both in scores.items()}


def link_with_keys(
    scheme: Scheme,
    codes: Array,
    keys: Sequence[Key],
    estimates: Array,
    labels: tuple[Array, Array],
    seed: int,
) -> dict[str, Unlinkability]:
    """Try to link templates by the embeddings recovered from them."""
    directions = unit(estimates)
    against = [
        scheme.score_all(own, estimates, key)[0] for own, key in zip(codes, keys, strict=True)
    ]
    grids = {
        "Cosine after inversion": np.abs(directions @ directions.T),
        "Score of the inverse against the other": np.stack(against),
    }
    kinds = _pairs(len(codes), *labels, seed)
    return {
        name: unlinkability(*(grid[i, j] for i, j in kinds), seed=seed)
        for name, grid in grids.items()
    }


def levels_of(codes: Array) -> Array:
    """Return the lower edges of the bins in which codes are counted."""
    distinct = np.unique(codes)
    return distinct[:: -(-len(distinct) // LEVELS)]


def histogram_features(codes: Array, levels: Array) -> dict[str, Array]:
    """Return each row's histogram, plain and cumulative, by the linkage function that uses it."""
    bins = np.maximum(np.searchsorted(levels, codes, side="right") - 1, 0)
    counts = np.stack([np.bincount(row, minlength=len(levels)) for row in bins])
    return {"Histogram distance": counts, "Cumulative histogram distance": counts.cumsum(axis=1)}


def _pairs(
    count: int, speakers: ArrayLike, groups: ArrayLike | None, seed: int
) -> list[tuple[Array, Array]]:
    """Return mated pairs, and non-mated ones made by re-pairing the same templates.

    Using each template as often in both kinds keeps one odd template from looking like a link.
    """
    rows = Embeddings(np.tile([0, 1], (count, 1)), None, speakers, groups)
    trials = make_trials(rows, max_mated=MAX_PAIRS, max_non_mated=1, seed=seed)
    left, right = (ids[trials.labels].astype(int) for ids in (trials.enroll, trials.probe))
    rng = np.random.default_rng(seed)
    again, others = np.tile(left, 3), rng.permutation(np.tile(right, 3))
    differ = rows.speakers[again] != rows.speakers[others]
    return [(left, right), (again[differ], others[differ])]
