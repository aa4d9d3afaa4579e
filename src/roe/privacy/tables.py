"""The audit's tables of detail."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import groupby

from roe.privacy.claimant import Claimant
from roe.privacy.divergence import Unlinkability
from roe.privacy.linkage import MATCHER
from roe.privacy.revocability import Revocability
from roe.privacy.study import Attack
from roe.reports.tables import Cell, Table

Links = Mapping[str, Unlinkability]
Curves = Mapping[str, Mapping[int, Attack]]

INVERSION, RANDOM_VOICE, POPULATION_MEAN = "Inversion", "Random voice", "Population mean"
ONE_VALUE, TRUTH = "One non-zero value", "The true embedding"
WITH_KEYS, WITHOUT_KEYS, NO_POSITIONS = "With keys", "Without keys", "Permutations but no positions"
SCORES, KNOWN_PAIRS = "Scores of own attempts", "Known pairs under a shared key"
DECISIONS, NOT_APPLICABLE = "Decisions on own attempts", "not applicable"
PAPER_BITS = 25_088
_ATTACK = {
    "Cosine to truth": ".3f",
    "Passes this template %": ".0f",
    "Passes a renewed one %": ".0f",
    "Passes another session %": ".0f",
}


def worst(links: Links) -> str:
    """Return the linkage function with the highest D_sys, among those above chance if any are."""
    return max(links, key=lambda name: (links[name].linkable, links[name].d_sys))


def linkage_table(without_keys: Links, with_keys: Links, unprotected: Unlinkability) -> Table:
    """Return every linkage function's figures, with the worst of each kind marked."""
    columns = {
        "Attacker holds": "",
        "Linkage function": "",
        "D_sys": ".3f",
        "D_sys by chance": ".3f",
    }
    columns |= {"Leakage bits": ".3f", "Bits by chance": ".3f", "Finding": ""}
    rows: list[list[Cell]] = []
    if MATCHER not in without_keys:
        rows.append(["no key", MATCHER, None, None, None, None, NOT_APPLICABLE])
    kinds = {
        "no key": without_keys,
        "both keys": with_keys,
        "embeddings": {"Cosine, unprotected": unprotected},
    }
    for kind, links in kinds.items():
        alike: dict[tuple[Cell, ...], list[str]] = {}
        for name, one in links.items():
            figures = one.d_sys, one.noise_floor, one.max_leakage, one.leakage_floor
            alike.setdefault((*figures, "LINKABLE" if one.linkable else "at the floor"), []).append(
                name
            )
        for (*cells, finding), names in alike.items():
            mark = ", worst" if worst(links) in names and len(alike) > 1 else ""
            rows.append([kind, "; ".join(names), *cells, f"{finding}{mark}"])
    return Table("Unlinkability", columns, rows)


def revocability_table(found: Revocability) -> Table:
    """Return the overlaps, and how often old codes pass."""
    rows = [
        ("Overlap with the scores of two speakers under two keys", 100 * found.overlap),
        ("Overlap with the scores of two speakers under one key", 100 * found.overlap_same_key),
        ("Overlap with the scores of one speaker under one key", 100 * found.overlap_mated),
        ("Accepted", 100 * found.old_codes_accepted),
    ]
    return Table(
        "Revocability", {"Old codes against a renewed template": "", "Share %": ".2f"}, rows
    )


def attack_table(title: str, attacks: Mapping[str, Attack]) -> Table:
    """Return one row for each attack."""
    return Table(title, {"Attack": ""} | _ATTACK, [(n, *_cells(a)) for n, a in attacks.items()])


def curve_table(title: str, counted: str, curves: Curves, truth: Attack) -> Table:
    """Return a row for each attack and count, or run of counts that read the same."""
    rows: list[list[Cell]] = []
    for name, curve in curves.items():
        for _, run in groupby(curve, lambda n: [*map(format, _cells(curve[n]), _ATTACK.values())]):  # noqa: B023
            first, *rest = run
            rows.append(
                [name, f"{first} to {rest[-1]}" if rest else str(first), *_cells(curve[first])]
            )
    return Table(
        title, {"Attack": "", counted: ""} | _ATTACK, [*rows, [TRUTH, None, *_cells(truth)]]
    )


def claimant_table(found: Claimant, fmr: float) -> Table:
    """Return how many templates fall to how many attempts."""
    kinds = {
        POPULATION_MEAN: {1: found.population_mean},
        "Master probes": found.master_probes,
        "Master probes, then adapting to decisions": found.passed,
    }
    rows = [
        (name, n, 100 * share, 100 * (1 - (1 - fmr) ** n))
        for name, shares in kinds.items()
        for n, share in shares.items()
    ]
    columns = {
        "Attack": "",
        "Attempts": "d",
        "Templates passed %": ".1f",
        "If each passed at the FMR %": ".1f",
    }
    return Table("A claimant with no leak", columns, rows)


def brute_force_table(stored_bits: int, is_roe: bool, fmr: float, found: Claimant) -> Table:
    """Return what bounds a search."""
    rows = [("The paper's claim for RoE with m=512", float(PAPER_BITS))] * is_roe + [
        ("Every possible string of this template's codes", float(stored_bits)),
        (f"Trying other voices: 1/FMR = {1 / fmr:,.0f}", math.log2(1 / fmr)),
    ]
    if math.isfinite(measured := found.attempts_to_pass):
        rows.append(
            (
                f"Measured, to pass a quarter of the victims: {measured:,.0f} attempts",
                math.log2(measured),
            )
        )
    return Table("Brute force", {"Search": "", "Guesses, as bits": ",.0f"}, rows)


def _cells(attack: Attack) -> tuple[float, ...]:
    return attack.cosine, 100 * attack.same, 100 * attack.renewed, 100 * attack.unprotected
