"""Record multiplicity: what many leaked templates of one embedding give away together."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from roe._checks import Array
from roe._embeddings import unit
from roe.keys import Key
from roe.privacy.linkage import histogram_features, levels_of
from roe.privacy.prior import shrunk
from roe.privacy.study import Attack, Study
from roe.schemes import RoE

WITH_KEYS, WITHOUT_KEYS, NO_POSITIONS = "With keys", "Without keys", "Permutations but no positions"
REFERENCES = 600  # other people's recordings that an attacker without keys compares with


def measure_multiplicity(study: Study, counts: Sequence[int]) -> dict[str, dict[int, Attack]]:
    """Return each kind of attacker's success, by the number of templates."""
    keys = [study.key("leaked", i) for i in range(max(counts))]
    codes = np.stack([study.scheme.hash(study.x[study.victims], key) for key in keys])
    attacks = {
        WITH_KEYS: {n: study.judge(study.invert(codes[:n], keys[:n])) for n in counts},
        WITHOUT_KEYS: _without_keys(study, codes, counts),
    }
    if isinstance(study.scheme, RoE):
        estimates = enumerate(_without_positions(study, codes, keys, counts))
        attacks[NO_POSITIONS] = {counts[i]: study.judge(estimate) for i, estimate in estimates}
    return attacks


def _without_keys(study: Study, codes: Array, counts: Sequence[int]) -> dict[int, Attack]:
    """Average the other people whose templates link best, under the best linkage function."""
    x = study.x[study.others[:REFERENCES]]
    known = np.stack([study.scheme.hash(one, study.key("reference", i)) for i, one in enumerate(x)])
    levels, flat = levels_of(known), codes.reshape(-1, codes.shape[-1])
    matches = study.scheme.match_all(flat, known).reshape(*codes.shape[:2], -1)
    features = [histogram_features(rows, levels).values() for rows in (flat, known)]
    attacks = {}
    for n in counts:
        likeness = [matches[:n].mean(axis=0)]
        for leaked, theirs in zip(*features, strict=True):
            pooled = leaked.reshape(*codes.shape[:2], -1)[:n].mean(axis=0)
            likeness.append(-np.linalg.norm(pooled[:, None] - theirs, axis=-1))
        nearest = [np.argsort(-scores)[:, : max(1, len(x) // 10)] for scores in likeness]
        tries = [study.judge(unit(x)[rows].mean(axis=1)) for rows in nearest]
        attacks[n] = max(*tries, study.judge(study.prior.mean), key=lambda attack: attack.cosine)
    return attacks


def _without_positions(
    study: Study, codes: Array, keys: list[Key], counts: Sequence[int]
) -> Iterator[Array]:
    """Yield the best linear estimates from which of RoE's codes are zero.

    The rank at an unknown position is uniform unless values tie, and then says nothing: the
    estimate is the population mean. In non-negative embeddings zeros tie for last place, so a
    code is above zero as often as its window's products are, which shows which elements are zero.
    """
    x, dim = unit(study.x[study.others]), study.x.shape[1]
    present = (x > 0) if study.prior.non_negative else np.ones(x.shape)
    usual = np.maximum(present.mean(axis=0), 1e-3)
    joint = np.cov(x.T, present.T, bias=True)
    precision = np.linalg.inv(shrunk(joint[dim:, dim:]))
    noise = max(float(np.var(codes > 0)), 1e-6)
    gram, moments = np.zeros((dim, dim)), np.zeros((dim, codes.shape[1]))
    for count, (key, batch) in enumerate(zip(keys, codes, strict=True), 1):
        order = study.scheme.parameters(key, dim).permutations
        m, _, k = order.shape
        shares = usual[order].prod(axis=1, keepdims=True) / k
        cells = (np.arange(m)[:, None, None] * dim + order).ravel()
        slopes = np.bincount(cells, (shares / usual[order]).ravel(), m * dim).reshape(m, dim)
        gram += slopes.T @ slopes
        moments += slopes.T @ ((batch > 0) - shares.sum(axis=(1, 2))).T
        if count in counts:
            change = np.linalg.solve(precision + gram / noise, moments / noise)
            yield study.prior.mean + (joint[:dim, dim:] @ precision @ change).T
