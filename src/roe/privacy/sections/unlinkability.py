"""Unlinkability: whether two templates under different keys can be told to be one person's."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np

from roe._checks import Array
from roe._embeddings import rows_by_label, unit
from roe.privacy.attacks import linkers
from roe.privacy.attacks.inversion import with_custom
from roe.privacy.attacks.keyless import OwnKeys
from roe.privacy.divergence import DEVIATIONS, Unlinkability
from roe.privacy.leak import attempt
from roe.privacy.mirror import with_mirror
from roe.privacy.sections.base import Finding, Result
from roe.privacy.sections.irreversibility import REPEAT_EFFORT, Irreversibility
from roe.privacy.study import Study
from roe.reports.tables import Cell, Table

Links: TypeAlias = Mapping[str, Unlinkability]

INVERTED_PER_VICTIM = 5
LINKED_KEYS = 4
COLUMNS = {"Attacker holds": "", "Linkage function": "", "D_sys": ".3f", "D_sys by chance": ".3f"}
COLUMNS |= {"Authors' D_sys": ".3f", "Authors' by chance": ".3f"}
COLUMNS |= {"Leakage bits": ".3f", "Bits by chance": ".3f", "Finding": ""}
AUTHORS = (
    "Authors' D_sys follows the code of Gomez-Barrero et al., as published figures do. Its many "
    "narrow bins read higher by chance. It is left out where there are too few scores for its "
    "bins, since it would then read as little as half of the true figure."
)


@dataclass(frozen=True, eq=False)
class Linkage(Result):
    """By linkage function, without keys and with them, and for the embeddings themselves."""

    without_keys: Links
    with_keys: Links
    unprotected: Unlinkability

    def findings(self, study: Study) -> list[Finding]:
        """Return the most telling function of each kind."""
        lines = []
        for holds, links in (("without", self.without_keys), ("with", self.with_keys)):
            if not links:
                continue
            one = links[worst(links)]
            verdict = "LINKABLE" if one.linkable else "no link found"
            rule = f"D_sys is over {one.noise_limit:.3f}, which is chance + {DEVIATIONS} sd"
            lines.append(Finding(f"Linkage {holds} keys", verdict, f"D_sys {one.d_sys:.3f}", rule))
        return lines

    def tables(self, study: Study) -> list[Table]:
        """Return every function's figures, with the worst of each kind marked."""
        kinds = {
            "no key": self.without_keys,
            "both keys": self.with_keys,
            "embeddings": {"Cosine, unprotected": self.unprotected},
        }
        rows: list[list[Cell]] = []
        for kind, links in kinds.items():
            alike: dict[tuple[Cell, ...], list[str]] = {}
            for name, one in links.items():
                alike.setdefault(_cells(one), []).append(name)
            for (*figures, verdict), names in alike.items():
                mark = ", worst" if worst(links) in names and len(alike) > 1 else ""
                rows.append([kind, "; ".join(names), *figures, f"{verdict}{mark}"])
        return [Table("Unlinkability", COLUMNS, rows, {"Authors' D_sys": AUTHORS})]


def worst(links: Links) -> str:
    """Return the linkage function with the highest D_sys, among those above chance if any are."""
    return max(links, key=lambda name: (links[name].linkable, links[name].d_sys))


def measure_without_keys(study: Study, prepared: OwnKeys) -> Linkage:
    """Try to link templates that are each under a fresh key, by their codes alone."""
    people = study.people
    seed = study.options.seed
    count = study.options.n_templates
    rows = np.resize(people.sample(people.disjoint, count, study.keys.rng("linkage")), count)
    x = people.x[rows]
    labels = people.speakers[rows], people.sessions[rows]
    codes = study.keys.templates(rows, "linkage")
    pairs = linkers.draw_pairs(*labels, seed)
    links = linkers.link_without_keys(
        study.scheme, codes, *labels, linkers=study.options.linkers, seed=seed
    )
    if not study.scheme.matches_codes:
        scores = _scores_across_keys(study, codes, x, pairs)
        links = {linkers.MATCHER: linkers.measure(scores, seed), **links}
    regressed = prepared.regression(codes) - people.prior.mean
    links["Regression"] = linkers.by_cosine(regressed, pairs, seed)
    return Linkage(links, {}, linkers.by_cosine(x, pairs, seed))


def measure_linkage(study: Study, without_keys: Linkage, inverted: Irreversibility) -> Linkage:
    """Add what an attacker who has the keys can link."""
    return replace(without_keys, with_keys=_with_keys(inverted.lead.study, inverted.lead.to_repeat))


def _scores_across_keys(study: Study, codes: Array, x: Array, pairs: linkers.Pairs) -> list[Array]:
    """Score each pair's first template against the second's embedding, as a probe under its key."""
    left, right = np.hstack(pairs)
    scores = np.empty(len(left))
    for probe, own in rows_by_label(right).items():
        keyed = study.keys.keyed("linkage", probe)
        scores[own] = keyed.score_all(codes[left[own]], x[probe][None]).ravel()
    return list(np.split(scores, [len(pairs[0][0])]))


def _with_keys(study: Study, method: str) -> Links:
    """Link templates under different keys by the embeddings that are recovered from them."""
    people = study.people
    seed = study.options.seed
    attack = with_custom(study.options.attacks)[method]
    rng = study.keys.rng("linkage with keys")
    count = INVERTED_PER_VICTIM * len(people.victims)
    rows = people.sample(people.disjoint[people.is_victim[people.disjoint]], count, rng)
    key_of = rng.permutation(len(rows)) % LINKED_KEYS
    leaks = [
        study.leak([study.keys.keyed("linked", i)], rows[key_of == i], f"linked {i}", REPEAT_EFFORT)
        for i in range(LINKED_KEYS)
    ]
    estimates = np.zeros(people.x[rows].shape)
    for i, leak in enumerate(leaks):
        found = attempt(method, attack, leak)
        estimates[key_of == i] = people.prior.mean if found is None else found
    probes = people.prior.as_probes(estimates)
    scores = np.empty((len(rows), len(rows)))
    for i, leak in enumerate(leaks):
        scores[key_of == i] = leak.keyed[0].score_all(leak.codes, probes)
    forms = with_mirror(probes, study.judge.mirror)
    grids = {
        "Cosine after inversion": np.max([unit(x) @ unit(probes).T for x in forms], axis=0),
        "Score of the inverse against the other": scores,
    }
    pairs = linkers.draw_pairs(people.speakers[rows], people.sessions[rows], seed)
    pairs = [(i[key_of[i] != key_of[j]], j[key_of[i] != key_of[j]]) for i, j in pairs]
    return {
        name: linkers.measure([grid[i, j] for i, j in pairs], seed) for name, grid in grids.items()
    }


def _cells(one: Unlinkability) -> tuple[Cell, ...]:
    return (
        *(one.d_sys, one.noise_floor),
        *((None, None) if np.isnan(one.authors_d_sys) else (one.authors_d_sys, one.authors_floor)),
        *(one.max_leakage, one.leakage_floor),
        "LINKABLE" if one.linkable else "at chance",
    )
