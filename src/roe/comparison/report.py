"""The table and the figure of a comparison."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from roe.evaluation import Evaluation
from roe.evaluation.tabulation import general_notes, with_settings
from roe.privacy import Audit
from roe.privacy.sections.base import output_mark
from roe.reports import plots
from roe.reports.report import Report
from roe.reports.tables import Cell, Table

COLUMNS = {"Scheme": "", "EER %": ".2f", "EER %, own keys": ".2f", "Bytes": "d", "Hash ms": ".2f"}
COLUMNS |= {"D_sys": ".3f", "Authors' D_sys": ".3f", "Inversion": ".3f"}
BRIEF = ("Scheme", "EER %", "Bytes", "D_sys", "Inversion")
LOWER_BOUNDS = "The attacks are lower bounds: a failure to invert or to link is no proof of safety."


@dataclass(frozen=True, eq=False, repr=False)
class Comparison(Report):
    """A table of accuracy and privacy, with a row for each scheme. It exports as any `Report`.

    Attributes
    ----------
    evaluation : Evaluation
        The scores and intervals behind the error rates, in both key scenarios.
    audits : mapping of str to Audit
        Every attack's result, by the scheme's name.
    """

    evaluation: Evaluation
    audits: Mapping[str, Audit]

    def plot(self) -> Any:
        """Draw a row for each scheme, and a panel for each measure; return the Figure."""
        table = self.tables[0]
        first = next(iter(self.audits.values()))
        panels = {
            "EER %": ("Equal error rate (%)", 0.0),
            "Inversion": ("Inversion with the key\n(cosine)", first.population_mean.cosine),
            "D_sys": ("Linkage without keys\n(D_sys)", _chance_limit(self.audits)),
        }
        for name, leak in first.attributes.items():
            column = _attribute_columns(name, first)[0]
            panels[column] = f"Shared key reveals\n{name} (%)", 100 * leak.chance
        records = table.records()
        styles = self.evaluation.styles()
        return plots.bars(
            [str(record["Scheme"]) for record in records],
            [
                plots.Panel(
                    title, [record[column] for record in records], table.columns[column], low
                )
                for column, (title, low) in panels.items()
            ],
            ["black", *(styles[name]["color"] for name in self.audits)],
            f"{table.title}: shorter is better, and grey is what guessing gives",
        )


def assemble(
    accuracy: Evaluation,
    audits: Mapping[str, Audit],
    seconds: Mapping[str, float],
    effort: float,
    notes: list[str],
) -> Comparison:
    """Return the report, with a row for the unprotected embeddings and one for each scheme."""
    first = next(iter(audits.values()))
    plain = accuracy.baseline
    columns = dict(COLUMNS)
    cells: list[Cell] = [plain.name, 100 * plain.eer, None, plain.code_bytes, None]
    assert first.unprotected is not None
    cells += [first.unprotected.d_sys, first.unprotected.authors_d_sys, 1.0]
    for name, leak in first.attributes.items():
        columns |= dict.fromkeys(_attribute_columns(name, first), ".0f")
        cells += [100 * leak.unprotected] * 2
    rows = [cells, *(_row(name, accuracy, audits[name], seconds[name]) for name in audits)]
    warning = f" (a quick look at effort {effort:g}: not for publication)" if effort < 1 else ""
    table = Table(
        f"Protection schemes compared{warning}", columns, rows, _legend(audits), brief=BRIEF
    )
    table = with_settings(table, [plain, *(accuracy[name, "stolen"] for name in audits)])
    notes = [LOWER_BOUNDS, *notes, *general_notes(accuracy.notes)]
    settings = {**accuracy.settings, "effort": effort, "attributes": list(first.attributes)}
    return Comparison([table], notes, settings, accuracy, audits)


def _row(name: str, accuracy: Evaluation, audit: Audit, seconds: float) -> list[Cell]:
    stolen = accuracy[name, "stolen"]
    link = audit.worst_without_keys
    cells: list[Cell] = [name + " *" * link.linkable]
    cells += [100 * stolen.eer, 100 * accuracy[name, "per-user"].eer]
    cells += [stolen.code_bytes, 1000 * seconds, link.d_sys, link.authors_d_sys]
    cells.append(audit.irreversibility["Inversion"].cosine)
    for leak in audit.attributes.values():
        cells += [100 * leak.shared_key, 100 * leak.fresh_keys]
    return cells


def _attribute_columns(name: str, audit: Audit) -> list[str]:
    subject = "Attribute" if len(audit.attributes) == 1 else name
    return [f"{subject} %, shared key", f"{subject} %, fresh keys"]


def _chance_limit(audits: Mapping[str, Audit]) -> float:
    """Return the highest D_sys that chance explains. It is higher at a low effort."""
    return max(audit.worst_without_keys.noise_limit for audit in audits.values())


def _legend(audits: Mapping[str, Audit]) -> dict[str, str]:
    first = next(iter(audits.values()))
    legend = {
        "EER %": "EER: the impostor has the victim's key.",
        "EER %, own keys": "Own keys: everyone has a key of their own.",
        "Hash ms": "Hash ms: one embedding under a new key, on this machine.",
        "D_sys": "D_sys: the strongest linkage without keys. Chance alone gives up to "
        f"{_chance_limit(audits):.3f}, and * marks a scheme that is above its own chance level.",
        "Authors' D_sys": "Authors' D_sys: the same by the code of Gomez-Barrero et al., where "
        "there are enough scores for that.",
        "Inversion": "Inversion: median cosine to the truth, from one template and its key. "
        f"Guessing the average voice gives {first.population_mean.cosine:.2f}.",
    }
    behind_map = [
        name for name, audit in audits.items() if output_mark(audit.irreversibility["Inversion"])
    ]
    if behind_map:
        legend["Inversion"] += (
            f" For {' and '.join(behind_map)}, the truth is the fitted map's output less its mean, "
            "and guessing gives about 0."
        )
    for name, leak in first.attributes.items():
        legend[_attribute_columns(name, first)[0]] = (
            f"Attribute: balanced accuracy for {name}, where chance is {100 * leak.chance:.0f} %."
        )
    return legend
