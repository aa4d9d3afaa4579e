"""Attribute leakage: how well a classifier tells sex, emotion or the like from what is stored."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from roe._embeddings import unit
from roe.errors import DataError
from roe.matching.base import matcher_of
from roe.privacy.attacks import classifier
from roe.privacy.sections.base import Finding, Result
from roe.privacy.study import Study
from roe.reports.tables import Table

MAX_RECORDINGS = 1500
DEVIATIONS = 3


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


def measure_attributes(study: Study) -> Attributes:
    """Train a classifier for each attribute, on embeddings and on both kinds of codes."""
    people = study.people
    rows = people.sample(np.arange(len(people.x)), MAX_RECORDINGS, study.keys.rng("attributes"))
    matcher = matcher_of(study.scheme.match) if study.scheme.matches_codes else None
    views = (
        [classifier.linear_kernel(unit(people.x[rows]))],
        classifier.code_kernels(people.enroll(study.keys.keyed("shared"), rows), matcher),
        classifier.code_kernels(study.keys.templates(rows, "attributes"), matcher),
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
        accuracies = (classifier.accuracy(kernels, classes, speakers) for kernels in views)
        unprotected, shared, fresh = accuracies
        chance = 1 / len(sizes)
        # Recordings of one speaker are not independent, so speakers are counted.
        deviation = chance * np.sqrt(chance * (1 - chance) * np.sum(1 / sizes))
        limit = float(min(chance + DEVIATIONS * deviation, 0.95))
        leakage[name] = AttributeLeakage(unprotected, shared, fresh, chance, limit)
    return Attributes(leakage)
