"""Attacks on a victim's likeness to recordings whose embeddings the attacker knows.

That likeness comes from the scores of attempts that are fixed beforehand, or from the codes of
known recordings under a shared key. The attacker learns, under a key of their own, how a score
follows the cosine, and solves for the embedding.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from roe._checks import Array
from roe._embeddings import unit
from roe.matching.base import matcher_of
from roe.privacy.attacks.positions import has_positions
from roe.privacy.attacks.ranks import invert_ranks
from roe.privacy.prior import Prior
from roe.privacy.study import Study
from roe.schemes import WindowParameters

KNOWN = 256
SOFT = (0.4, 0.2)  # ranks within the estimated windows are only approximate


def from_fixed_attempts(study: Study, counts: Sequence[int]) -> Iterator[Array]:
    """Yield estimates of the victims from each count of scores."""
    people = study.people
    rows = people.others[:KNOWN]
    known = people.x[rows]
    keyed = study.keys.keyed("leaked")
    own = study.keys.keyed("attacker")
    solve = _solver(study, known, own.score_all(people.enroll(own, rows), known))
    scores = keyed.score_all(people.enroll(keyed, people.victims), known)
    return (solve(scores[:, :n]) for n in counts)


def from_known_pairs(study: Study, counts: Sequence[int]) -> Iterator[dict[str, Array]]:
    """Yield estimates of the victims by each method, from each count of known pairs."""
    people = study.people
    rows = people.others[:KNOWN]
    known = people.x[rows]
    keyed = study.keys.keyed("leaked")
    own = study.keys.keyed("attacker")
    targets = people.enroll(keyed, people.victims)
    codes = people.enroll(keyed, rows)
    own_codes = people.enroll(own, rows)
    matcher = matcher_of(study.scheme.match)
    rng = study.keys.rng("known pairs")
    solve = _solver(study, known, matcher.grid(own_codes, own_codes))
    matches = matcher.grid(targets, codes)
    shape = own.parameters.permutations.shape if has_positions(own) else (0, 0, 0)
    has_ranks = shape[0] == codes.shape[1] and shape[1] <= 2 and codes.dtype.kind == "u"
    for n in counts:
        estimates = {"Least squares": solve(matches[:, :n])}
        if has_ranks and targets.max() < shape[2]:
            learned = [_learn_windows(shape, known[:n], codes[:n], rng)]
            fits = [invert_ranks(one, learned, [study.people.prior], rng, SOFT) for one in targets]
            estimates["Learned windows"] = np.stack(fits)
        else:
            estimates["Least squares on codes"] = _from_code_products(
                people.prior, known[:n], codes[:n], targets
            )
        yield estimates


def _solver(study: Study, known: Array, own_scores: Array) -> Callable[[Array], Array]:
    """Return the map from scores against the first n known recordings to estimates."""
    y = unit(known)
    pairs = np.triu_indices(len(known), 1)
    cosines = (y @ y.T)[pairs]
    scores = own_scores[pairs]
    slope, offset = np.polyfit(cosines, scores, 1)
    noise = float(np.var(scores - slope * cosines)) + 1e-12

    def solve(observed: Array) -> Array:
        a = slope * y[: observed.shape[1]]
        return np.stack(
            [study.people.prior.posterior(a.T @ a, a.T @ (b - offset), noise) for b in observed]
        )

    return solve


def _from_code_products(prior: Prior, known: Array, codes: Array, targets: Array) -> Array:
    """Estimate as if codes were linear in the embedding. A narrow matcher would hide that.

    The dot products of centred codes are then proportional to those of centred embeddings.
    """
    y = unit(known)
    centre = codes.mean(axis=0)
    voices = y - y.mean(axis=0)
    products = (codes - centre) @ (codes - centre).T
    apart = ~np.eye(len(y), dtype=bool)
    slope, _ = np.polyfit((voices @ voices.T)[apart], products[apart], 1)
    if slope <= 0:
        return prior.mean
    noise = np.var(products[apart] / slope - (voices @ voices.T)[apart]) + 1e-6
    observed = ((targets - centre) @ (codes - centre).T) / slope + voices @ y.mean(axis=0)
    return np.stack([prior.posterior(voices.T @ voices, voices.T @ b, noise) for b in observed])


def _learn_windows(
    shape: tuple[int, ...], known: Array, codes: Array, rng: np.random.Generator
) -> WindowParameters:
    """Find the product that each of RoE's codes follows, and fill its window at random."""
    from scipy.stats import rankdata

    m, p, _ = shape
    dim = known.shape[1]
    target = unit((codes - codes.mean(axis=0)).T)
    best = np.full(m, -np.inf)
    members = np.zeros((m, 2), int)
    x = unit(known).T
    for first, factor in enumerate(x if p == 2 else [np.ones(len(known))]):
        ranks = rankdata(factor * x, "min", axis=1)
        correlations = target @ unit(ranks - ranks.mean(axis=1, keepdims=True)).T
        better = correlations.max(axis=1) > best
        best[better] = correlations.max(axis=1)[better]
        members[better, 0] = correlations.argmax(axis=1)[better]
        members[better, 1] = first
    order = rng.integers(dim, size=shape)
    order[:, :, 0] = members[:, :p]
    return WindowParameters(dim, order, np.zeros(m, int))
