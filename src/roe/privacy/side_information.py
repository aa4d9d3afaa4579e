"""Attacks that need no key: the scores of one's own attempts, and known pairs under a shared key.

Both give an attacker the victim's likeness to recordings whose embeddings they know. They learn,
under a key of their own, how a score follows the cosine, and solve for the embedding. Attempts do
not adapt to earlier scores, so the figures are lower bounds.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from roe._checks import Array
from roe._embeddings import unit
from roe.privacy.inversion.ranks import invert_ranks
from roe.privacy.study import Attack, Study
from roe.schemes import RoE, WindowParameters

SCORES, KNOWN_PAIRS = "Scores of own attempts", "Known pairs under a shared key"
COUNTS = (4, 16, 32, 64, 128, 256)
SOFT = (0.4, 0.2)  # ranks within stand-in windows are never to be trusted exactly


def measure_side_information(study: Study) -> dict[str, dict[int, Attack]]:
    """Return each attack's success, by the number of attempts or of pairs."""
    scheme, known = study.scheme, study.x[study.others[: max(COUNTS)]]
    counts = [n for n in COUNTS if n <= len(known)]
    key, own_key = study.key("leaked"), study.key("attacker")
    victims, codes = scheme.hash(study.x[study.victims], key), scheme.hash(known, key)
    own = scheme.hash(known, own_key)
    from_scores = _solver(study, known, scheme.score_all(own, known, own_key))
    from_matches = _solver(study, known, scheme.match_all(own, own))
    scores, matches = scheme.score_all(victims, known, key), scheme.match_all(victims, codes)
    attacks = {
        SCORES: {n: study.judge(from_scores(scores[:, :n])) for n in counts},
        KNOWN_PAIRS: {n: study.judge(from_matches(matches[:, :n])) for n in counts},
    }
    if type(scheme) is RoE and scheme.p <= 2:
        for n in counts:
            learned = [_learn_windows(study, scheme, known[:n], codes[:n])]
            estimates = [
                invert_ranks(one, learned, [study.prior], study.rng, SOFT) for one in victims
            ]
            tries: Sequence[Attack] = attacks[KNOWN_PAIRS][n], study.judge(np.stack(estimates))
            attacks[KNOWN_PAIRS][n] = max(tries, key=lambda attack: attack.cosine)
    return attacks


def _solver(study: Study, known: Array, rehearsed: Array) -> Callable[[Array], Array]:
    """Return the map from scores against the first n known recordings to estimates."""
    y, pairs = unit(known), np.triu_indices(len(known), 1)
    cosines, scores = (y @ y.T)[pairs], rehearsed[pairs]
    slope, offset = np.polyfit(cosines, scores, 1)
    noise = float(np.var(scores - slope * cosines)) + 1e-12

    def solve(observed: Array) -> Array:
        a = slope * y[: observed.shape[1]]
        return np.stack(
            [study.prior.posterior(a.T @ a, a.T @ (b - offset), noise) for b in observed]
        )

    return solve


def _learn_windows(study: Study, scheme: RoE, known: Array, codes: Array) -> WindowParameters:
    """Find the product that each of RoE's codes follows. The rest of a window is any sample."""
    from scipy.stats import rankdata

    dim, target = known.shape[1], unit((codes - codes.mean(axis=0)).T)
    best, members = np.full(scheme.m, -np.inf), np.zeros((scheme.m, 2), int)
    x = unit(known).T
    for first, factor in enumerate(x if scheme.p == 2 else [np.ones(len(known))]):
        ranks = rankdata(factor * x, "min", axis=1)
        correlations = target @ unit(ranks - ranks.mean(axis=1, keepdims=True)).T
        better = correlations.max(axis=1) > best
        best[better] = correlations.max(axis=1)[better]
        members[better, 0], members[better, 1] = correlations.argmax(axis=1)[better], first
    order = study.rng.integers(dim, size=(scheme.m, scheme.p, scheme.k))
    order[:, :, 0] = members[:, : scheme.p]
    return WindowParameters(dim, order, np.zeros(scheme.m, int))
