"""Estimating a voice from its templates alone, with no key."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from roe._checks import Array
from roe._embeddings import unit
from roe.matching.base import matcher_of
from roe.privacy.attacks.linkers import histogram_features, levels_of
from roe.privacy.attacks.regression import Features, Ridge
from roe.privacy.study import Study
from roe.schemes.keyed import Keyed

REFERENCES = 600  # other people's recordings that the attacker compares with
KEYS = 1200
DRAWS_EACH = 12


Estimator = Callable[[Array], Array]  # from codes to embeddings
VOICES = 4000
KEYS_EACH_TURN = 4  # voices must differ in their keys, or the keys' noise would look constant
TELLING = 1.1  # an averaged feature is used if its variance is over this multiple of the noise's
# Standard errors by which two halves must agree: over all features, or in any one.
OVERALL = 4
SINGLE = 6


@dataclass(frozen=True, eq=False)
class OwnKeys:
    """What an attacker prepares under keys of their own: a regression, and known templates."""

    regression: Estimator
    embeddings: Array
    templates: Array


def prepare_with_own_keys(study: Study) -> OwnKeys:
    """Hash made-up voices and other people's recordings, expanding each key once for both."""
    people = study.people
    effort = study.options.effort
    # Where the key only adds something that the codes cancel, it takes more keys than dimensions.
    count = max(2 * people.x.shape[1] + 100, int(KEYS * min(1, effort)))
    x = people.prior.sample(count * DRAWS_EACH, study.keys.rng("keyless"))
    references = people.others[: max(60, int(REFERENCES * effort))]
    codes = []
    templates = []
    shares = zip(np.split(x, count), np.array_split(references, count), strict=True)
    for number, (voices, rows) in enumerate(shares):
        keyed = study.keys.keyed("own", number)
        codes.append(keyed.hash(voices))
        if len(rows):
            templates.append(people.enroll(keyed, rows))
    regression = _regression(study, np.vstack(codes), x)
    return OwnKeys(regression, people.x[references], np.vstack(templates))


def _regression(study: Study, codes: Array, x: Array) -> Estimator:
    """Regress on codes under many keys, which works if a scheme ignores its key.

    Codes can carry their own mask in a way that no regression undoes. The scheme's score then
    removes the mask under any key, so a regression on scores against fixed probes is tried too.
    """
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
    study: Study, prepared: OwnKeys, codes: Array, counts: Sequence[int]
) -> Iterator[dict[str, Array]]:
    """Yield estimates by each method, for each count of templates of shape (n_keys, n, m).

    The methods are regressions, and averages of the known people whose templates link best.
    """
    x = prepared.embeddings
    known = prepared.templates
    levels = levels_of(known)
    flat = codes.reshape(-1, codes.shape[-1])
    leaked, theirs = (histogram_features(rows, levels) for rows in (flat, known))

    def pooled(values: Array, n: int) -> Array:
        return np.asarray(values.reshape(*codes.shape[:2], -1)[:n].mean(axis=0))

    matches = (
        matcher_of(study.scheme.match).grid(flat, known) if study.scheme.matches_codes else None
    )
    regressed = prepared.regression(flat)
    averaging = _learn_from_averages(study, codes)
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


def _learn_from_averages(study: Study, codes: Array) -> Callable[[Array], Array] | None:
    """Return a map from codes of shape (n_keys, n, m) to estimates, unless averages say nothing.

    A trace of the voice can be too faint to learn from single templates. Averaging many templates
    first removes the keys' noise, and leaves the trace.
    """
    n_keys = len(codes)
    if n_keys < 2:
        return None
    features = Features(codes.reshape(-1, codes.shape[-1]))

    def averaged(codes: Array) -> Array:
        return np.asarray(sum(map(features, codes)) / len(codes))

    if not _agree(averaged(codes[::2]), averaged(codes[1::2])):
        return None
    x, averages = _examples(study, features, n_keys)
    telling = n_keys * averages.var(axis=0) > TELLING
    ridge = Ridge.fit(averages[:, telling], x)
    explained = float(np.clip(1 - np.trace(ridge.errors) / unit(x).var(axis=0).sum(), 0, 1))

    def estimate(codes: Array) -> Array:
        # Fewer templates than it was trained for leave more noise, so trust it less.
        trust = 1 / (explained + (1 - explained) * n_keys / len(codes))
        return np.asarray(ridge.mean + trust * (ridge(averaged(codes)[:, telling]) - ridge.mean))

    return estimate


def _agree(first: Array, second: Array) -> bool:
    """Tell whether two averages of the same people's features vary together between people."""
    a, b = (unit((half - half.mean(axis=0)).T) for half in (first, second))
    correlations = np.vecdot(a, b).clip(-0.999, 0.999)
    t = correlations * np.sqrt((len(first) - 2) / (1 - correlations**2))
    return bool(t.sum() > OVERALL * np.sqrt(len(t)) or t.max() > SINGLE)


def _examples(study: Study, features: Features, n_keys: int) -> tuple[Array, Array]:
    """Return made-up voices, and their average features under keys of the attacker's own."""
    rng = study.keys.rng("averages")
    x = study.people.prior.sample(int(VOICES * np.clip(5 * study.options.effort, 0.5, 1)), rng)
    total = np.zeros((len(x), features.count))
    for turn in range(n_keys):
        for number, rows in enumerate(np.array_split(rng.permutation(len(x)), KEYS_EACH_TURN)):
            total[rows] += features(study.keys.keyed(f"average {turn}", number).hash(x[rows]))
    return x, total / n_keys
