"""Estimating a voice from its templates alone, with no key."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np

from roe._checks import Array
from roe._embeddings import unit
from roe.matching.base import matcher_of
from roe.privacy.attacks.averaging import learn_from_averages
from roe.privacy.attacks.linkers import histogram_features, levels_of
from roe.privacy.attacks.regression import Ridge
from roe.privacy.study import Study
from roe.schemes.keyed import Keyed

REFERENCES = 600  # other people's recordings that the attacker compares with
KEYS = 1200
DRAWS_EACH = 12


Estimator = Callable[[Array], Array]  # from codes to embeddings


def regression_without_the_key(study: Study) -> Estimator:
    """Regress under keys of the attacker's own, which works if a scheme ignores its key.

    Codes can carry their own mask in a way that no regression undoes. But then the scheme's score
    undoes it under any key, so the scores against fixed probes are regressed on as well.
    """
    # Where the key only adds something that the codes cancel, it takes more keys than dimensions.
    count = max(2 * study.people.x.shape[1] + 100, int(KEYS * min(1, study.options.effort)))
    x = study.people.prior.sample(count * DRAWS_EACH, study.keys.rng("keyless"))
    codes = np.vstack(
        [study.keys.keyed("own", i).hash(p) for i, p in enumerate(np.split(x, count))]
    )
    direct = Ridge.fit(codes, x)  # it holds out the last keys
    keyed = study.keys.keyed("attacker")
    trial = keyed.score_all(codes[::DRAWS_EACH][:64], x[::DRAWS_EACH][:64])
    if trial.diagonal().mean() - trial.mean() <= trial.std() / 2:  # four standard errors
        return direct
    probes = x[-2 * x.shape[1] :]
    some = slice(0, 8 * x.shape[1])
    scored = Ridge.fit(keyed.score_all(codes[some], probes), x[some])
    if np.trace(direct.errors) <= np.trace(scored.errors):
        return direct
    return partial(_from_scores, scored, keyed, probes)


def _from_scores(ridge: Ridge, keyed: Keyed, probes: Array, codes: Array) -> Array:
    return ridge(keyed.score_all(codes, probes))


def without_keys(
    study: Study, ridge: Estimator, codes: Array, counts: Sequence[int]
) -> Iterator[dict[str, Array]]:
    """Yield estimates by each method, for each count of templates of shape (n_keys, n, m).

    Besides the regressions, they average the other people whose templates link best.
    """
    rows = study.people.strangers[: max(60, int(REFERENCES * study.options.effort))]
    x = study.people.x[rows]
    known = study.keys.templates(rows, "reference")
    levels = levels_of(known)
    flat = codes.reshape(-1, codes.shape[-1])
    leaked, theirs = (histogram_features(rows, levels) for rows in (flat, known))

    def pooled(values: Array, n: int) -> Array:
        return np.asarray(values.reshape(*codes.shape[:2], -1)[:n].mean(axis=0))

    matches = (
        matcher_of(study.scheme.match).grid(flat, known) if study.scheme.matches_codes else None
    )
    regressed = ridge(flat)
    averaging = learn_from_averages(study, codes)
    for n in counts:
        likeness = {} if matches is None else {"the matcher": pooled(matches, n)}
        for name, own in leaked.items():
            likeness[name.lower()] = -np.linalg.norm(
                pooled(own, n)[:, None] - theirs[name], axis=-1
            )
        estimates = {
            "Population mean": study.people.prior.mean,
            "Regression": pooled(regressed, n),
        }
        if averaging:
            estimates["Regression on averaged codes"] = averaging(codes[:n])
        for name, scores in likeness.items():
            nearest = np.argsort(-scores)[:, : max(1, len(x) // 10)]
            estimates[f"Nearest people by {name}"] = unit(x)[nearest].mean(axis=1)
        yield estimates
