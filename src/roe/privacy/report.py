"""The result of an audit: its figures, tables and plots."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import astuple, dataclass
from typing import Any

import numpy as np

from roe.evaluation import Report, Table
from roe.privacy.divergence import Unlinkability
from roe.privacy.linkage import MATCHER
from roe.privacy.revocability import Revocability
from roe.privacy.study import Attack
from roe.reports import plots
from roe.reports.tables import Cell

Links = Mapping[str, Unlinkability]
Curves = Mapping[str, Mapping[int, Attack]]

INVERSION, RANDOM_VOICE, POPULATION_MEAN = "Inversion", "Random voice", "Population mean"
ONE_VALUE = "One non-zero value"
PAPER_BITS = 25_088
_ATTACK = {"Cosine": ".3f", "Same %": ".0f", "Renewed %": ".0f", "Unprotected %": ".0f"}


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Report):
    """What `audit` returns: a `Report` with the figures behind its tables, and plots.

    Attributes
    ----------
    without_keys, with_keys : mapping of str to Unlinkability
        By linkage function.
    revocability : Revocability
        Scores after renewing a key.
    irreversibility : mapping of str to Attack
        "Inversion" of one template with its key, and the baselines "Random voice",
        "Population mean" and "One non-zero value", which passes where tied zeros fill the codes.
    multiplicity, side_information : mapping of str to mapping of int to Attack
        By what the attacker holds, then by how many.
    """

    without_keys: Links
    with_keys: Links
    revocability: Revocability
    irreversibility: Mapping[str, Attack]
    multiplicity: Curves
    side_information: Curves

    @property
    def worst_without_keys(self) -> Unlinkability:
        """The most telling linkage function that has no key."""
        return self.without_keys[worst(self.without_keys)]

    @property
    def worst_with_keys(self) -> Unlinkability:
        """The most telling linkage function that has both keys."""
        return self.with_keys[worst(self.with_keys)]

    def plot(self) -> Any:
        """Draw all six plots; return the Figure."""
        axes = plots.grid(3, 2, ", ".join(self.settings["schemes"]))
        histograms = {name: one for name, one in self.without_keys.items() if name != MATCHER}
        for ax, name in zip(
            axes, (MATCHER, worst(histograms), worst(self.with_keys)), strict=False
        ):
            self.plot_unlinkability(ax, function=name)
        self.plot_revocability(axes[3])
        self.plot_multiplicity(axes[4])
        self.plot_side_information(axes[5])
        return axes[0].figure

    def plot_unlinkability(self, ax: Any = None, *, function: str = MATCHER) -> Any:
        """Draw one linkage function's distributions and D(s); return the Axes."""
        found = {**self.without_keys, **self.with_keys}[function]
        title = f"{function}: D_sys {found.d_sys:.3f} (floor {found.noise_floor:.3f})"
        return plots.linkability(found.edges, found.p, found.q, found.d, title=title, ax=ax)

    def plot_revocability(self, ax: Any = None) -> Any:
        """Draw mated, non-mated and pseudo-impostor distributions; return the Axes."""
        found = self.revocability
        scores = {
            "Mated": found.mated,
            "Non-mated": found.non_mated,
            "Pseudo-impostor": found.pseudo_impostor,
            "Non-mated across keys": found.non_mated_across_keys,
        }
        return plots.distributions(scores, title="Revocability", ax=ax)

    def plot_multiplicity(self, ax: Any = None) -> Any:
        """Draw the cosine to the truth against the number of leaked templates; return the Axes."""
        return self._plot_curves(self.multiplicity, "Leaked templates of one person", ax)

    def plot_side_information(self, ax: Any = None) -> Any:
        """Draw the cosine to the truth against attempts or known pairs; return the Axes."""
        return self._plot_curves(self.side_information, "Attempts or known pairs", ax)

    def _plot_curves(self, curves: Curves, xlabel: str, ax: Any) -> Any:
        series = {name: (list(c), [a.cosine for a in c.values()]) for name, c in curves.items()}
        counts = next(iter(series.values()))[0]
        series[POPULATION_MEAN] = (
            counts,
            [self.irreversibility[POPULATION_MEAN].cosine] * len(counts),
        )
        return plots.lines(series, xlabel, "Median cosine to the truth", log_x=True, ax=ax)


def worst(links: Links) -> str:
    """Return the linkage function with the highest D_sys, among those above chance if any are."""
    return max(links, key=lambda name: (links[name].linkable, links[name].d_sys))


def linkage_table(without_keys: Links, with_keys: Links) -> Table:
    """Return every linkage function's figures, with the worst of each kind marked."""
    columns = {"Keys": "", "Linkage function": "", "D_sys": ".3f", "Floor": ".3f"}
    columns |= {"Leakage bits": ".3f", "Leakage floor": ".3f", "Finding": ""}
    rows = []
    for kind, links in (("without", without_keys), ("with", with_keys)):
        for name, one in links.items():
            finding = "LINKABLE" if one.linkable else "at the floor"
            finding += ", worst" if name == worst(links) else ""
            figures = one.d_sys, one.noise_floor, one.max_leakage, one.leakage_floor
            rows.append((kind, name, *figures, finding))
    return Table("Unlinkability", columns, rows)


def revocability_table(found: Revocability) -> Table:
    """Return the overlaps, and how often old codes pass."""
    rows = [
        ("Overlap with non-mated scores across keys", 100 * found.overlap),
        ("Overlap with non-mated scores under one key", 100 * found.overlap_same_key),
        ("Overlap with mated scores", 100 * found.overlap_mated),
        ("Old codes accepted by the new template", 100 * found.old_codes_accepted),
    ]
    return Table("Revocability", {"Pseudo-impostors": "", "Share %": ".2f"}, rows)


def attack_table(title: str, attacks: Mapping[str, Attack]) -> Table:
    """Return one row for each attack."""
    return Table(title, {"Attack": ""} | _ATTACK, [(n, *_cells(a)) for n, a in attacks.items()])


def curve_table(title: str, curves: Curves) -> Table:
    """Return one row for each attack and count."""
    rows: list[list[Cell]] = [
        [name, n, *_cells(attack)] for name, curve in curves.items() for n, attack in curve.items()
    ]
    return Table(title, {"Attack": "", "Count": "d"} | _ATTACK, rows)


def brute_force_table(stored_bits: int, fmr: float) -> Table:
    """Return what bounds a search, beside the paper's figure."""
    rows = [
        ("The paper's claim for RoE with m=512", float(PAPER_BITS)),
        ("Every possible string of this template's codes", float(stored_bits)),
        (f"Trying other voices: 1/FMR = {1 / fmr:,.0f}", float(np.log2(1 / fmr))),
    ]
    return Table("Brute force", {"Search": "", "Guesses, as bits": ",.0f"}, rows)


def _cells(attack: Attack) -> tuple[float, ...]:
    cosine, *rates = astuple(attack)
    return cosine, *(100 * rate for rate in rates)
