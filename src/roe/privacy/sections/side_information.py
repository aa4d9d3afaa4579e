"""Side information: attacks that see their own scores, or known pairs under a shared key."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from roe.privacy.attacks import adaptive, known_pairs
from roe.privacy.judge import Attack
from roe.privacy.sections.base import (
    RECOVERS,
    Curves,
    Finding,
    Result,
    curve_table,
    output_mark,
    stronger_curve,
)
from roe.privacy.study import Study
from roe.reports.tables import Table

COUNTS = (4, 16, 32, 64, 128, 256)
SUMMARY_ATTEMPTS = 64


@dataclass(frozen=True, eq=False)
class SideInformation(Result):
    """By the number of attempts or of pairs. Known pairs need codes that match codes."""

    scores: Mapping[int, Attack]
    known_pairs: Mapping[int, Attack]

    @property
    def curves(self) -> Curves:
        """The curves that were measured, by name."""
        named = {
            "Scores of own attempts": self.scores,
            "Known pairs under a shared key": self.known_pairs,
        }
        return {name: curve for name, curve in named.items() if curve}

    def findings(self, study: Study) -> list[Finding]:
        """Return a line for a claimant who is shown their scores."""
        if not self.scores:
            return []
        count = max(n for n in self.scores if n <= SUMMARY_ATTEMPTS)
        attack = self.scores[count]
        verdict = "SCORES LEAK" if attack.recovers else "no leak found"
        figure = f"cosine {attack.cosine:.3f} after {count} attempts{output_mark(attack)}"
        return [Finding("Showing scores", verdict, figure, RECOVERS)]

    def tables(self, study: Study) -> list[Table]:
        """Return the curves."""
        return [curve_table("Side information, without the key", "Count", self.curves, study.judge)]


def measure_side_information(study: Study) -> SideInformation:
    """Attack with more and more scores, and with more and more known pairs."""
    counts = [n for n in COUNTS if n <= len(study.people.others)]
    scores = _from_scores(study, counts)
    pairs = _from_known_pairs(study, counts)
    if inner := study.behind_map:
        scores = stronger_curve(scores, _from_scores(inner, counts))
        pairs = stronger_curve(pairs, _from_known_pairs(inner, counts))
    return SideInformation(scores, pairs)


def _from_scores(study: Study, counts: list[int]) -> dict[int, Attack]:
    adapted = dict(adaptive.from_scores(study, study.people.victims, max(counts, default=0)))
    return {
        n: study.judge.rate_best({"Fixed attempts": fixed, "Adaptive attempts": adapted[n]})
        for n, fixed in zip(counts, known_pairs.from_fixed_attempts(study, counts), strict=True)
    }


def _from_known_pairs(study: Study, counts: list[int]) -> dict[int, Attack]:
    if not study.scheme.matches_codes:
        return {}
    rated = map(study.judge.rate_best, known_pairs.from_known_pairs(study, counts))
    return dict(zip(counts, rated, strict=True))
