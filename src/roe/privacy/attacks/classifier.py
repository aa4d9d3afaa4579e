"""Telling an attribute, such as sex or emotion, from embeddings or codes.

The classifier is a ridge regression on the classes, each of which weighs the same. It takes codes
as numbers, as categories or through the scheme's matcher, whichever does best within the training
folds. No speaker is in two folds.
"""

from __future__ import annotations

import warnings

import numpy as np

from roe._checks import Array
from roe.matching.base import Matcher
from roe.privacy.attacks.linkers import histogram_features, levels_of
from roe.privacy.attacks.regression import ridge_weights

FOLDS = 5
INNER_FOLDS = 3
PENALTIES = (0.1, 1.0, 10.0)


def accuracy(kernels: list[Array], classes: Array, speakers: Array) -> float:
    """Return the balanced accuracy, choosing a kernel and a penalty within each training set."""
    from sklearn.metrics import balanced_accuracy_score

    predicted = np.empty_like(classes)
    choices = [(kernel, penalty) for kernel in kernels for penalty in PENALTIES]
    for train, test in _folds(np.arange(len(classes)), classes, speakers, FOLDS):
        inner = _folds(train, classes, speakers, INNER_FOLDS)
        truth = np.concatenate([classes[rows] for _, rows in inner])
        guesses = ([_predict(*choice, classes, *fold) for fold in inner] for choice in choices)
        merits = [balanced_accuracy_score(truth, np.concatenate(one)) for one in guesses]
        predicted[test] = _predict(*choices[np.argmax(merits)], classes, train, test)
    return float(balanced_accuracy_score(classes, predicted))


def code_kernels(codes: Array, matcher: Matcher | None) -> list[Array]:
    """Return several measures of how alike each pair of templates is."""
    kernels = [linear_kernel(codes), _centred(Matcher().grid(codes, codes))]
    kernels += map(linear_kernel, histogram_features(codes, levels_of(codes)).values())
    if matcher is not None:
        scores = matcher.grid(codes, codes)
        kernels.append(_centred((scores + scores.T) / 2))
    return kernels


def linear_kernel(values: Array) -> Array:
    """Return the products of rows whose columns are standardised."""
    values = values.astype(np.float64)
    spread = values.std(axis=0)
    scaled = (values - values.mean(axis=0)) / np.where(spread > 0, spread, 1)
    return _centred(scaled @ scaled.T)


def _centred(kernel: Array) -> Array:
    """Centre a kernel, and scale it so that one list of penalties suits all."""
    kernel = kernel - kernel.mean(axis=0) - kernel.mean(axis=1, keepdims=True) + kernel.mean()
    return np.asarray(kernel / max(float(np.mean(np.diag(kernel))), 1e-12))


def _folds(rows: Array, classes: Array, speakers: Array, count: int) -> list[tuple[Array, Array]]:
    """Return each fold's training and test rows."""
    from sklearn.model_selection import StratifiedGroupKFold

    count = min(count, len(np.unique(speakers[rows])), int(np.bincount(classes[rows]).max()))
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")  # it is in fewer folds
        folds = list(StratifiedGroupKFold(count).split(rows, classes[rows], speakers[rows]))
    return [(rows[train], rows[test]) for train, test in folds if len(test)]


def _predict(kernel: Array, penalty: float, classes: Array, train: Array, test: Array) -> Array:
    present, own, counts = np.unique(classes[train], return_inverse=True, return_counts=True)
    weights = len(train) / len(present) / counts[own]
    targets = np.eye(len(present))[own] - 1 / len(present)
    # The added constant gives the regression an intercept.
    dual = ridge_weights(kernel[np.ix_(train, train)] + 1, targets, penalty / weights)
    votes = (kernel[np.ix_(test, train)] + 1) @ dual
    return np.asarray(present[votes.argmax(axis=1)])
