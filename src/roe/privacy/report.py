"""The result of an audit: its figures, tables and plots."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from roe._checks import Array, shown
from roe.errors import ParameterError
from roe.privacy.attacks.linkers import MATCHER
from roe.privacy.divergence import Unlinkability
from roe.privacy.judge import TIE, Attack
from roe.privacy.sections.attributes import AttributeLeakage, Attributes
from roe.privacy.sections.base import POPULATION_MEAN, Curves, Result, explain_recovers
from roe.privacy.sections.claimant import Claimant
from roe.privacy.sections.irreversibility import Irreversibility
from roe.privacy.sections.multiplicity import Multiplicity
from roe.privacy.sections.revocability import Revocability
from roe.privacy.sections.side_information import SideInformation
from roe.privacy.sections.unlinkability import Linkage, Links, worst
from roe.privacy.study import Study
from roe.reports import plots
from roe.reports.report import Report, joint_notes
from roe.reports.tables import Table

LEAST_PLOTTED_SHARE = 0.01

Kind = TypeVar("Kind", bound=Result)

SUMMARY_COLUMNS = {"Property": "", "Finding": "", "Figure": "", "Flagged if": ""}


@dataclass(frozen=True, eq=False, repr=False)
class Audit(Report):
    """The results of all attacks on one scheme, with plots. It exports as any `Report`.

    The properties of a section that was not run are empty, or None.

    Attributes
    ----------
    true_embedding, population_mean : Attack
        The ratings of a perfect estimate, and of a guess that knows nothing of the victim.
    sections : mapping of str to object
        Each section's result, by its name. The properties below pick from these.
    """

    true_embedding: Attack
    population_mean: Attack
    sections: Mapping[str, Result]

    def _result(self, kind: type[Kind]) -> Kind | None:
        return next((one for one in self.sections.values() if isinstance(one, kind)), None)

    @property
    def without_keys(self) -> Links:
        """The `Unlinkability` under each linkage function that has no key."""
        return found.without_keys if (found := self._result(Linkage)) else {}

    @property
    def with_keys(self) -> Links:
        """The `Unlinkability` under each linkage function that has both keys."""
        return found.with_keys if (found := self._result(Linkage)) else {}

    @property
    def unprotected(self) -> Unlinkability | None:
        """The `Unlinkability` of the embeddings themselves."""
        return found.unprotected if (found := self._result(Linkage)) else None

    @property
    def irreversibility(self) -> Mapping[str, Attack]:
        """The "Inversion" of one template with its key, by the chosen method, and three guesses.

        The guesses are "Random voice", "Population mean" and "One non-zero value". The last passes
        where tied zeros fill the codes.
        """
        found = self._result(Irreversibility)
        return {"Inversion": found.with_key, **found.guesses} if found else {}

    @property
    def inversions(self) -> Mapping[str, Attack]:
        """Every method that applied to one template with its key."""
        found = self._result(Irreversibility)
        return {name: one for name, one in found.inversions.items() if one} if found else {}

    @property
    def without_key(self) -> Attack | None:
        """The inversion of one template without its key."""
        return found.without_key if (found := self._result(Irreversibility)) else None

    @property
    def revocability(self) -> Revocability | None:
        """The scores after renewing a key."""
        return self._result(Revocability)

    @property
    def multiplicity(self) -> Curves:
        """An `Attack` by what the attacker holds, and then by the number of templates."""
        return found.curves if (found := self._result(Multiplicity)) else {}

    @property
    def side_information(self) -> Curves:
        """An `Attack` by what the attacker holds, and then by how many scores or known pairs."""
        return found.curves if (found := self._result(SideInformation)) else {}

    @property
    def claimant(self) -> Claimant | None:
        """Master probes, and the attack that sees only decisions."""
        return self._result(Claimant)

    @property
    def attributes(self) -> Mapping[str, AttributeLeakage]:
        """The `AttributeLeakage` of each attribute, by its name."""
        return found.leakage if (found := self._result(Attributes)) else {}

    @property
    def summary(self) -> Report:
        """The first table alone: one line for each property."""
        return Report(self.tables[:1], [], self.settings)

    @property
    def worst_without_keys(self) -> Unlinkability:
        """The strongest linkage function that has no key."""
        return self.without_keys[worst(_measured(self.without_keys, "linkage"))]

    @property
    def worst_with_keys(self) -> Unlinkability:
        """The strongest linkage function that has both keys."""
        return self.with_keys[worst(_measured(self.with_keys, "linkage"))]

    def plot(self) -> Any:
        """Draw every plot that has something to show, in two columns; return the Figure."""
        kinds = [
            {n: one for n, one in links.items() if len(one.p) > 1}
            for links in (self.without_keys, self.with_keys)
        ]
        panels: list[Any] = [
            partial(self.plot_unlinkability, function=worst(k)) for k in kinds if k
        ]
        if self.revocability:
            panels.append(self.plot_revocability)
        if self.multiplicity:
            panels.append(self.plot_multiplicity)
        if self.side_information or self.claimant:
            panels.append(self.plot_side_information)
        count = len(_measured(panels, "linkage"))
        title = ", ".join(self.settings["schemes"])
        axes = plots.grid((count + 1) // 2, min(2, count), title, height=3.2)
        for draw, ax in zip(panels, axes, strict=False):
            draw(ax)
        for unused in axes[count:]:
            unused.set_visible(False)
        return axes[0].figure

    def plot_unlinkability(self, ax: Any = None, *, function: str | None = None) -> Any:
        """Draw a linkage function's distributions and D(s), by default the matcher's."""
        links = {**_measured(self.without_keys, "linkage"), **self.with_keys}
        function = function or MATCHER
        if function not in links:
            raise ParameterError(f"function is one of {list(links)}, not {shown(function)}.")
        found = links[function]
        holds = "both keys" if function in self.with_keys else "no key"
        figures = f"D_sys\xa0{found.d_sys:.3f}\xa0(by\xa0chance\xa0{found.noise_floor:.3f})"
        title = f"{function}, with {holds}: {figures}"
        return plots.linkability(*_plotted_bins(found), title=title, ax=ax)

    def plot_revocability(self, ax: Any = None) -> Any:
        """Draw mated, non-mated and pseudo-impostor distributions; return the Axes."""
        found = _measured(self.revocability, "revocability")
        scores = {
            "Mated": found.mated,
            "Non-mated": found.non_mated,
            "Pseudo-impostor": found.pseudo_impostor,
            "Non-mated across keys": found.non_mated_across_keys,
        }
        return plots.distributions(scores, title="Revocability", ax=ax)

    def plot_multiplicity(self, ax: Any = None) -> Any:
        """Draw the cosine to the truth against the number of leaked templates; return the Axes."""
        curves = _measured(self.multiplicity, "multiplicity")
        return self._plot_curves(curves, "Leaked templates of one person", ax)

    def plot_side_information(self, ax: Any = None) -> Any:
        """Draw the cosine to the truth against attempts or known pairs; return the Axes."""
        curves = _measured(self._side_curves(), "side_information")
        return self._plot_curves(curves, "Attempts or known pairs", ax)

    def _side_curves(self) -> Curves:
        return {**self.side_information, **(self.claimant.curves if self.claimant else {})}

    def _plot_curves(self, curves: Curves, xlabel: str, ax: Any) -> Any:
        series: dict[str, Any] = {
            n: (list(c), [a.cosine for a in c.values()]) for n, c in curves.items()
        }
        series[POPULATION_MEAN] = None, self.population_mean.cosine
        ylabel = "Median cosine to the truth"
        return plots.lines(series, xlabel, ylabel, baselines=[POPULATION_MEAN], log_x=True, ax=ax)

    @classmethod
    def combine(cls, audits: Mapping[str, Audit]) -> Report:
        """Return the summaries of several audits as one table, for `compare`."""
        lines = [(row[0], name, *row[1:]) for name, a in audits.items() for row in a.tables[0].rows]
        order = list(dict.fromkeys(line[0] for line in lines))
        lines.sort(key=lambda line: order.index(line[0]))
        summaries = [one.tables[0] for one in audits.values()]
        columns = {"Property": "", "Scheme": ""} | dict(summaries[0].columns)
        rules = {
            name: Report([], list(a.tables[0].legend.values()), {}) for name, a in audits.items()
        }
        settings = {"results": {name: one.settings for name, one in audits.items()}}
        legend = {"Finding": " ".join(joint_notes(rules))}
        table = Table("Summary of the audits", columns, lines, legend)
        return Report([table], joint_notes(audits), settings)


def assemble(study: Study, results: Mapping[str, Result], settings: Mapping[str, Any]) -> Audit:
    """Return the audit of what its sections found."""
    judge = study.judge
    findings = [finding for result in results.values() for finding in result.findings(study)]
    legend = {"Flagged if": f"A finding in capitals is a weakness. {explain_recovers(judge)}"}
    for result in results.values():
        legend |= result.legend()
    summary = Table(f"Summary: {', '.join(settings['schemes'])}", SUMMARY_COLUMNS, findings, legend)
    tables = [summary, *(table for result in results.values() for table in result.tables(study))]
    notes = _notes(study)
    return Audit(tables, notes, settings, judge.true_embedding, judge.population_mean, results)


def _notes(study: Study) -> list[str]:
    notes = [
        f"{len(study.people.victims)} templates of victims are attacked. The attacker knows only "
        "other speakers. Where several methods apply, the strongest is reported, or a "
        f"simpler one within {TIE}.",
        f"To pass is to be accepted at an FMR of {100 * study.options.fmr:g} %. Another session is "
        "another recording of the victim, by the plain cosine, which even the true embedding may "
        "not pass.",
    ]
    if study.options.n_enroll > 1:
        notes.append(
            f"Each template is made from {study.options.n_enroll} recordings, and the truth is "
            "their average."
        )
    if inner := study.behind_map:
        notes.append(
            "The attacker knows the fitted map, so a leak of its output counts as a leak of the "
            "voice. Estimates of that output are rated with its mean taken off: guessing gives "
            f"about 0, and an attack must reach {inner.judge.needed:.2f}. Attacks that adapt may "
            "submit any output."
        )
    if study.judge.mirror:
        notes.append("The codes lose the sign, so each guess is tried both ways: 2 attempts.")
    if not study.scheme.matches_codes:
        notes.append(
            "Codes cannot be matched with codes. So the matcher across keys is "
            "measured with probes, and the attack by known pairs is not applicable."
        )
    if study.options.effort < 1:
        notes.append(f"The attacks ran at effort={study.options.effort:g}. At 1 they are stronger.")
    return [
        *notes,
        *study.notes,
        "These attacks are lower bounds: a failure to invert or to link is no proof of safety.",
    ]


def _plotted_bins(found: Unlinkability) -> tuple[Array, Array, Array, Array]:
    """Return edges of equal width, both kinds' shares between them, and D(s) in each bin."""
    if len(found.p) == 1:
        return found.edges, found.p, found.q, found.d
    edges = plots.equal_bins([found.mated, found.non_mated])
    p, q = (np.histogram(one, edges)[0] / len(one) for one in (found.mated, found.non_mated))
    # In a nearly empty bin, one stray score would show as a spike to 1.
    total = np.where(p + q >= LEAST_PLOTTED_SHARE, p + q, np.nan)
    return edges, p, q, np.maximum(p - q, 0) / total


def _measured(found: Any, section: str) -> Any:
    if not found:
        raise ParameterError(f"This needs the section {section!r}, which did not run or apply.")
    return found
