"""Revocability: whether a renewed template looks like a stranger's."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from roe._checks import Array
from roe.privacy.divergence import unlinkability
from roe.privacy.sections.base import Finding, Result
from roe.privacy.study import Study
from roe.reports.tables import Table

RENEWALS = 64
EXCESS = 10  # old codes may pass at up to this multiple of the FMR
OVER_CHANCE = 1.5


@dataclass(frozen=True, eq=False)
class Revocability(Result):
    """Scores before and after renewing a key.

    Attributes
    ----------
    mated, non_mated : ndarray of shape (n,)
        Under one key, as `verify` scores them.
    pseudo_impostor, non_mated_across_keys : ndarray of shape (n,)
        Old codes against a probe under a new key, as `verify` scores it: the enrolled embedding
        itself, and another speaker's.
    overlap, overlap_same_key, overlap_mated : float
        The share that the pseudo-impostors have in common with `non_mated_across_keys`, with
        `non_mated` and with `mated`.
    old_codes_accepted : float
        The share of pseudo-impostors that reach the operating threshold.
    """

    mated: Array = field(repr=False)
    non_mated: Array = field(repr=False)
    pseudo_impostor: Array = field(repr=False)
    non_mated_across_keys: Array = field(repr=False)
    overlap: float
    overlap_same_key: float
    overlap_mated: float
    old_codes_accepted: float

    def findings(self, study: Study) -> list[Finding]:
        """Return how often old codes pass."""
        # A wrong key can give scores that are pure noise, which pass for strangers just as often.
        by_chance = float(np.mean(self.non_mated_across_keys >= study.judge.threshold))
        limit = min(max(EXCESS * study.options.fmr, OVER_CHANCE * by_chance), 0.75)
        verdict = "NOT REVOCABLE" if self.old_codes_accepted > limit else "revocable"
        figure = f"{100 * self.old_codes_accepted:.2f} % of old codes pass"
        return [Finding("Renewal", verdict, figure, f"over {100 * limit:.3g} % pass")]

    def tables(self, study: Study) -> list[Table]:
        """Return the overlaps."""
        shares = {
            "Overlap with the scores of two speakers under two keys": self.overlap,
            "Overlap with the scores of two speakers under one key": self.overlap_same_key,
            "Overlap with the scores of one speaker under one key": self.overlap_mated,
            "Accepted": self.old_codes_accepted,
        }
        columns = {"Old codes against a renewed template": "", "Share %": ".2f"}
        return [Table("Revocability", columns, [(name, 100 * v) for name, v in shares.items()])]


def measure_revocability(study: Study) -> Revocability:
    """Score each victim's old codes under later keys: against their own voice, and another's."""
    people = study.people
    x = people.x[people.victims]
    who = people.speakers[people.victims]
    rng = study.keys.rng("renewal")
    strangers = np.array([rng.choice(np.flatnonzero(who != speaker)) for speaker in who])
    keys = [study.keys.keyed("renewal", i) for i in range(RENEWALS)]
    codes = np.stack([people.enroll(keyed, people.victims) for keyed in keys])

    def old_against_new(probes: Array) -> Array:
        """Under each key, score all earlier codes of each victim against that victim's probe."""
        scores = []
        for new in range(1, RENEWALS):
            old = codes[:new].reshape(-1, codes.shape[2])
            scores.append(keys[new].score_listed(old, x, np.arange(len(old)), np.tile(probes, new)))
        return np.concatenate(scores)

    pseudo = old_against_new(np.arange(len(x)))
    across = old_against_new(strangers)
    scores = study.trials.scores(study.keys.keyed("leaked"))
    mated = scores[study.is_mated]
    non_mated = scores[~study.is_mated]
    with_across, with_same, with_mated = (
        unlinkability(pseudo, other).overlap for other in (across, non_mated, mated)
    )
    accepted = float(np.mean(pseudo >= study.judge.threshold))
    return Revocability(
        mated, non_mated, pseudo, across, with_across, with_same, with_mated, accepted
    )
