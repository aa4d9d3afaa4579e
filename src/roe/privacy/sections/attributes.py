"""Attribute leakage: how well a classifier tells sex, emotion or the like from what is stored.

The classifier is a ridge regression on the classes, each of which weighs the same. It takes codes
as numbers, as categories or through the scheme's matcher, whichever does best within the training
folds. No speaker is in two folds.
"""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from roe._checks import Array
from roe._embeddings import unit
from roe.errors import DataError
from roe.matching.base import Matcher, matcher_of
from roe.privacy.attacks.linkers import histogram_features, levels_of
from roe.privacy.attacks.regression import ridge_weights
from roe.privacy.sections.base import Finding, Result
from roe.privacy.study import Study
from roe.reports.tables import Table

MAX_RECORDINGS = 1500
DEVIATIONS = 3
FOLDS = 5
INNER_FOLDS = 3
PENALTIES = (0.1, 1.0, 10.0)


@dataclass(frozen=True)
class AttributeLeakage:
    """Balanced accuracy, as a fraction: the mean over the classes of the share that is recognised.

    Attributes
    ----------
    unprotected : float
        From the embeddings.
    shared_key : float
        From codes under one key, as in a gallery, which the classifier is trained under too.
    fresh_keys : float
        From templates that are each under a key of their own, as `enroll` makes them.
    chance, limit : float
        One over the number of classes, and the most that guessing explains.
    """

    unprotected: float
    shared_key: float
    fresh_keys: float
    chance: float
    limit: float


@dataclass(frozen=True, eq=False)
class Attributes(Result):
    """The leakage of each attribute, by its name."""

    leakage: Mapping[str, AttributeLeakage]

    def findings(self, study: Study) -> list[Finding]:
        """Return two lines for each attribute."""
        return [
            Finding(
                f"Attribute {name}, {keys}",
                "REVEALED" if accuracy > one.limit else "not revealed",
                f"accuracy {100 * accuracy:.0f} %; unprotected {100 * one.unprotected:.0f} %",
                f"accuracy is over {100 * one.limit:.0f} %, which is chance + {DEVIATIONS} sd",
            )
            for name, one in self.leakage.items()
            for keys, accuracy in (("shared key", one.shared_key), ("fresh keys", one.fresh_keys))
        ]

    def tables(self, study: Study) -> list[Table]:
        """Return a row for each attribute."""
        names = ("Embeddings %", "Shared key %", "Fresh keys %", "Chance %")
        rows = [
            (
                name,
                100 * one.unprotected,
                100 * one.shared_key,
                100 * one.fresh_keys,
                100 * one.chance,
            )
            for name, one in self.leakage.items()
        ]
        title = "Attributes: balanced accuracy on speakers that the classifier has not seen"
        return [Table(title, {"Attribute": ""} | dict.fromkeys(names, ".1f"), rows)]


@dataclass(frozen=True, eq=False)
class _Fold:
    train: Array
    test: Array


def measure_attributes(study: Study) -> Attributes:
    """Train a classifier for each attribute, on embeddings and on both kinds of codes."""
    people = study.people
    rows = people.sample(np.arange(len(people.x)), MAX_RECORDINGS, study.keys.rng("attributes"))
    matcher = matcher_of(study.scheme.match) if study.scheme.matches_codes else None
    views = (
        [_linear_kernel(unit(people.x[rows]))],
        _code_kernels(people.enroll(study.keys.keyed("shared"), rows), matcher),
        _code_kernels(study.keys.templates(rows, "attributes"), matcher),
    )
    speakers = people.speakers[rows]
    leakage = {}
    for name, labels in study.options.attributes.items():
        classes = np.unique_inverse(labels[rows])[1]
        sizes = np.bincount(np.unique(np.c_[classes, speakers], axis=0)[:, 0])
        if len(sizes) < 2 or sizes.min() < 2:
            raise DataError(
                f"The attribute {name!r} needs two values or more, each with two speakers or more. "
                "Merge rare values, and put numbers such as ages into a few classes."
            )
        outer = _folds(np.arange(len(classes)), classes, speakers, FOLDS)
        folds = {fold: _folds(fold.train, classes, speakers, INNER_FOLDS) for fold in outer}
        unprotected, shared, fresh = (_accuracy(kernels, classes, folds) for kernels in views)
        chance = 1 / len(sizes)
        # Recordings of one speaker are not independent, so speakers are counted.
        deviation = chance * np.sqrt(chance * (1 - chance) * np.sum(1 / sizes))
        limit = float(min(chance + DEVIATIONS * deviation, 0.95))
        leakage[name] = AttributeLeakage(unprotected, shared, fresh, chance, limit)
    return Attributes(leakage)


def _accuracy(kernels: list[Array], classes: Array, folds: Mapping[_Fold, list[_Fold]]) -> float:
    """Return the balanced accuracy. Each fold chooses a kernel and a penalty on its inner folds."""
    predicted = np.empty_like(classes)
    choices = [(kernel, penalty) for kernel in kernels for penalty in PENALTIES]
    for fold, inner in folds.items():
        truth = np.concatenate([classes[one.test] for one in inner])
        guesses = ([_predict(*choice, classes, one) for one in inner] for choice in choices)
        merits = [_balanced_accuracy(truth, np.concatenate(one)) for one in guesses]
        predicted[fold.test] = _predict(*choices[np.argmax(merits)], classes, fold)
    return _balanced_accuracy(classes, predicted)


def _balanced_accuracy(truth: Array, guesses: Array) -> float:
    return float(np.mean([np.mean(guesses[truth == one] == one) for one in np.unique(truth)]))


def _code_kernels(codes: Array, matcher: Matcher | None) -> list[Array]:
    """Return several measures of how alike each pair of templates is."""
    kernels = [_linear_kernel(codes), _centred(Matcher().grid(codes, codes))]
    kernels += map(_linear_kernel, histogram_features(codes, levels_of(codes)).values())
    if matcher is not None:
        scores = matcher.grid(codes, codes)
        kernels.append(_centred((scores + scores.T) / 2))
    return kernels


def _linear_kernel(values: Array) -> Array:
    """Return the products of rows whose columns are standardised."""
    values = values.astype(np.float64)
    spread = values.std(axis=0)
    scaled = (values - values.mean(axis=0)) / np.where(spread > 0, spread, 1)
    return _centred(scaled @ scaled.T)


def _centred(kernel: Array) -> Array:
    """Centre a kernel, and scale it so that one list of penalties suits all."""
    kernel = kernel - kernel.mean(axis=0) - kernel.mean(axis=1, keepdims=True) + kernel.mean()
    return np.asarray(kernel / max(float(np.mean(np.diag(kernel))), 1e-12))


def _folds(rows: Array, classes: Array, speakers: Array, count: int) -> list[_Fold]:
    """Divide rows into folds, each with speakers of its own."""
    from sklearn.model_selection import StratifiedGroupKFold

    count = min(count, len(np.unique(speakers[rows])), int(np.bincount(classes[rows]).max()))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # it is in fewer folds
        folds = list(StratifiedGroupKFold(count).split(rows, classes[rows], speakers[rows]))
    return [_Fold(rows[train], rows[test]) for train, test in folds if len(test)]


def _predict(kernel: Array, penalty: float, classes: Array, fold: _Fold) -> Array:
    train = fold.train
    present, own, counts = np.unique(classes[train], return_inverse=True, return_counts=True)
    weights = len(train) / len(present) / counts[own]
    targets = np.eye(len(present))[own] - 1 / len(present)
    # The added constant gives the regression an intercept.
    dual = ridge_weights(kernel[train].take(train, axis=1) + 1, targets, penalty / weights)
    votes = (kernel[fold.test].take(train, axis=1) + 1) @ dual
    return np.asarray(present[votes.argmax(axis=1)])
