"""Record multiplicity: what many templates of one embedding give away together."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

from roe.privacy.attacks import keyless, positions
from roe.privacy.attacks.inversion import JOINT, SCORE_REGRESSION, Combination, with_custom
from roe.privacy.judge import Attack
from roe.privacy.leak import Leak, attempt_all
from roe.privacy.sections.base import (
    RECOVERS,
    Curves,
    Finding,
    Result,
    curve_table,
    output_mark,
    stronger_curve,
)
from roe.privacy.sections.irreversibility import REPEAT_EFFORT, Irreversibility, Lead
from roe.privacy.study import Study
from roe.reports.tables import Table

FAIR_TRIAL = 4  # no method is dropped before it has had this many templates
FAR_BEHIND = 0.05


@dataclass(frozen=True, eq=False)
class Multiplicity(Result):
    """By what the attacker holds, and then by the number of templates."""

    curves: Curves

    def findings(self, study: Study) -> list[Finding]:
        """Return a line for the largest number of templates, without their keys and with them."""
        lines = []
        for holds in ("Without keys", "With keys"):
            count, attack = max(self.curves[holds].items())
            verdict = "INVERTIBLE" if attack.recovers else "not inverted"
            figure = f"cosine {attack.cosine:.3f} from {count} templates{output_mark(attack)}"
            lines.append(Finding(f"Multiplicity {holds.lower()}", verdict, figure, RECOVERS))
        return lines

    def tables(self, study: Study) -> list[Table]:
        """Return the curves."""
        return [curve_table("Record multiplicity", "Templates", self.curves, study.judge)]


def measure_multiplicity(
    study: Study, single: Irreversibility, prepared: keyless.OwnKeys
) -> Multiplicity:
    """Attack more and more templates of each victim."""
    most = study.options.max_leaked
    counts = sorted({*(2**i for i in range(most.bit_length())), most})
    leak = _leak(study)
    without_keys = _without_keys(study, prepared, leak, counts)
    to_invert = leak
    if single.behind_map:
        inner, prepared_inner = single.behind_map
        behind = _leak(inner)
        on_output = _without_keys(inner, prepared_inner, behind, counts)
        without_keys = stronger_curve(without_keys, on_output)
        if output_mark(single.with_key):
            to_invert = behind
    curves = {
        "With keys": _with_keys(single.lead, single.with_key, to_invert, counts),
        "Without keys": without_keys,
    }
    if estimates := list(positions.without_positions(study, leak, counts)):
        rated = map(study.judge.rate, estimates)
        curves["Permutations but no positions"] = dict(zip(counts, rated, strict=True))
    return Multiplicity(curves)


def _leak(study: Study) -> Leak:
    keyed = [study.keys.keyed("leaked", i) for i in range(study.options.max_leaked)]
    return study.leak(keyed, study.people.victims, "multiplicity", REPEAT_EFFORT)


def _without_keys(
    study: Study, prepared: keyless.OwnKeys, leak: Leak, counts: list[int]
) -> dict[int, Attack]:
    guesses = keyless.without_keys(study, prepared, leak.all_codes, counts)
    return dict(zip(counts, map(study.judge.rate_best, guesses), strict=True))


def _with_keys(lead: Lead, single: Attack, leak: Leak, counts: list[int]) -> dict[int, Attack]:
    """Run the methods that take all templates at once, and average those that take one."""
    study = lead.study
    judge = study.judge
    custom = study.options.attacks
    attacks = with_custom(study.options.attacks)
    joint = {name: attacks[name] for name in (*custom, *JOINT) if name in lead.applicable}
    averaged = {
        f"{name}, averaged": Combination(name, attacks[name], leak, judge.mirror)
        for name in dict.fromkeys([*custom, lead.to_repeat, SCORE_REGRESSION])
        if name in lead.applicable and name not in JOINT
    }
    is_learned = lead.to_repeat not in (*custom, SCORE_REGRESSION)
    slow = f"{lead.to_repeat}, averaged" if is_learned else ""
    curve = {1: single}
    best = lead.estimates
    for previous, count in pairwise(counts):
        results = attempt_all(joint, leak.first(count))
        results |= {name: one.estimates(count) for name, one in averaged.items()}
        found = {name: estimates for name, estimates in results.items() if estimates is not None}
        method = judge.choose(found)
        if judge.quality(found[method]) >= judge.quality(best):
            best = found[method]
            curve[count] = judge.rate(best, method + output_mark(single))
        else:  # an attacker can always ignore further templates
            curve[count] = curve[previous]
        # Learning anew under every key is slow, so stop once that method cannot catch up.
        is_behind = slow in found and judge.quality(found[slow]) < judge.quality(best) - FAR_BEHIND
        if is_behind and count >= FAIR_TRIAL:
            del averaged[slow]
    return curve
