"""Linkage functions: ways to tell whether two templates under different keys are one person's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, as_array, as_labels, named_functions
from roe._embeddings import blocks, unit
from roe.datasets.sampling import draw_trials, session_index
from roe.errors import DataError, ParameterError
from roe.matching.base import matcher_of
from roe.privacy.attacks.regression import Features, ridge_weights
from roe.privacy.divergence import Unlinkability, unlinkability
from roe.privacy.leak import Linker
from roe.schemes.base import Scheme, as_scheme

Pairs = list[tuple[Array, Array]]  # the rows of the mated pairs, and of the non-mated ones


MAX_PAIRS = 20_000
LEVELS = 256
LEARNED_FEATURES = 512
FEWEST_SPEAKERS = 6
MATCHER = "Matcher across keys"
SET_OVERLAP = "Overlap as sets"
LEARNED = "Learned function"


def link_without_keys(
    scheme: Scheme,
    codes: ArrayLike,
    speakers: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    linkers: Iterable[Linker] | Mapping[str, Linker] = (),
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
    linkers : list of functions, or mapping of str to function
        Custom linkage functions. Like a scheme's ``match``, each takes two arrays of codes of shape
        (n_pairs, m), and returns a score for each pair.
    seed : int
        Fixes the pairs.

    Returns
    -------
    dict of str to Unlinkability
        For the matcher's score, if the scheme can match codes; for two distances between
        histograms of codes; for their overlap as sets; with six speakers, for a function that is
        learned on half of them; and for `linkers`.
    """
    scheme = as_scheme(scheme)
    codes = as_array(codes, "Codes")
    if codes.ndim != 2:
        raise ParameterError(f"codes must have shape (n, m), not {codes.shape}.")
    who = np.unique_inverse(as_labels(speakers, "speakers", len(codes)))[1]
    groups = np.arange(len(codes)) if groups is None else as_labels(groups, "groups", len(codes))
    sessions = session_index(who, groups, np.arange(len(codes)))
    pairs = draw_pairs(who, sessions, seed)
    scores = {}
    if scheme.matches_codes:
        scores[MATCHER] = [matcher_of(scheme.match).listed(codes, codes, i, j) for i, j in pairs]
    histograms = histogram_features(codes, levels_of(codes))
    for name, feature in histograms.items():
        scores[name] = [-_distances(feature, i, j) for i, j in pairs]
    scores[SET_OVERLAP] = [_overlap_as_sets(codes, i, j) for i, j in pairs]
    # Alternate speakers, among those who have mated pairs, make the two halves.
    linked = np.unique(who[pairs[0][0]])
    if len(linked) >= FEWEST_SPEAKERS:
        x = np.hstack([Features(part)(part) for part in (codes, *histograms.values())])
        first = np.isin(who, linked[::2])
        halves = [_learned_linkage(x, who, sessions, half, seed) for half in (first, ~first)]
        scores[LEARNED] = [np.concatenate(kind) for kind in zip(*halves, strict=True)]
    custom = named_functions(linkers, "linker", [*scores, MATCHER, "Regression"])
    for name, linker in custom.items():
        scores[name] = [matcher_of(linker).listed(codes, codes, i, j) for i, j in pairs]
    return {name: measure(both, seed) for name, both in scores.items()}


def _distances(rows: Array, left: Array, right: Array) -> Array:
    gaps = (rows[left[some]] - rows[right[some]] for some in blocks(len(left), 1, 1024))
    return np.concatenate([np.sqrt(np.einsum("ij,ij->i", gap, gap)) for gap in gaps])


def _overlap_as_sets(codes: Array, left: Array, right: Array) -> Array:
    """Return the Jaccard index of the values in two templates, such as their stored positions."""
    from scipy.sparse import csr_array

    values = np.unique_inverse(codes)[1].ravel()
    rows = np.repeat(np.arange(len(codes)), codes.shape[1])
    counts = csr_array((np.ones(len(rows), np.float32), (rows, values)))
    sets = (counts > 0).astype(np.float32)
    sizes = sets.sum(axis=1)
    parts = blocks(len(left), codes.shape[1])
    shared = np.concatenate([(sets[left[p]] * sets[right[p]]).sum(axis=1) for p in parts])
    return np.asarray(shared / (sizes[left] + sizes[right] - shared))


def _learned_linkage(
    x: Array, who: Array, sessions: Array, tested: Array, seed: int
) -> list[Array]:
    """Train a speaker classifier on other speakers, and compare templates by its outputs."""
    train = x[~tested]
    members = who[~tested, None] == np.unique(who[~tested])[:500]
    means = members.T @ train / members.sum(axis=0)[:, None]
    # A feature counts by how much more of its variance lies between speakers than chance gives.
    between = members.sum(axis=0) @ means**2 / members.sum() - len(means) / members.sum()
    best = np.argsort(-between)[:LEARNED_FEATURES]
    weights = np.maximum(between[best], 0) / max(between.max(), 1e-9)
    train = train[:, best] * weights
    moments = train.T @ (members - members.mean(axis=0))
    resemblance = ridge_weights(train.T @ train, moments, 0.3 * len(train))
    vectors = unit(x[tested][:, best] * weights @ resemblance)
    pairs = draw_pairs(who[tested], sessions[tested], seed, MAX_PAIRS // 2)
    return [np.sum(vectors[i] * vectors[j], axis=1) for i, j in pairs]


def by_cosine(vectors: Array, pairs: Pairs, seed: int) -> Unlinkability:
    """Measure the cosine of vectors as a linkage function."""
    vectors = unit(vectors).astype(np.float32)
    return measure([np.einsum("ij,ij->i", vectors[i], vectors[j]) for i, j in pairs], seed)


def measure(scores: Sequence[Array], seed: int) -> Unlinkability:
    """Measure a linkage function's mated and non-mated scores. Rounding errors link nobody."""
    both = [np.asarray(one, np.float64) for one in scores]
    step = 1e-6 * max(np.abs(one).max() for one in both) or 1.0
    return unlinkability(*(np.round(one / step) * step for one in both), seed=seed)


def levels_of(codes: Array) -> Array:
    """Return the lower edges of the bins in which codes are counted."""
    distinct = np.unique(codes)
    return distinct[:: -(-len(distinct) // LEVELS)]


def histogram_features(codes: Array, levels: Array) -> dict[str, Array]:
    """Return each row's histogram, plain and cumulative, by the linkage function that uses it."""
    bins = np.maximum(np.searchsorted(levels, codes, side="right") - 1, 0)
    counts = np.stack([np.bincount(row, minlength=len(levels)) for row in bins])
    return {"Histogram distance": counts, "Cumulative histogram distance": counts.cumsum(axis=1)}


def draw_pairs(speakers: Array, sessions: Array, seed: int, most: int = MAX_PAIRS) -> Pairs:
    """Return mated pairs, and non-mated ones made by re-pairing the same templates.

    Using each template as often in both kinds keeps one odd template from looking like a link.
    """
    rng = np.random.default_rng(seed)
    speakers, sessions = (np.unique_inverse(labels)[1] for labels in (speakers, sessions))
    members, mated, _ = draw_trials(speakers, sessions, 1, most, 0, rng)
    left = members[mated[:, 0], 0]
    right = mated[:, 1]
    again = np.tile(left, 3)
    others = rng.permutation(np.tile(right, 3))
    if not (differ := speakers[again] != speakers[others]).any():
        raise DataError("Linkage needs two speakers who each have templates from two groups.")
    return [(left, right), (again[differ], others[differ])]
