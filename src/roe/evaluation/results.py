"""The result of a verification experiment."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from roe._checks import by_name, real
from roe.errors import ParameterError
from roe.evaluation.breakdown import break_down
from roe.evaluation.rows import OUTSIDE, UNPROTECTED, Row, prefixed, tabulate
from roe.evaluation.scoring import scheme_styles
from roe.evaluation.sweeps import position, sweep_lines
from roe.reports import plots
from roe.reports.report import Report, joint_notes
from roe.reports.styles import COLOURS, PER_USER, Style
from roe.schemes import Scheme
from roe.schemes.description import Description


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Report):
    """The error rates of schemes, with every score and plots. It exports as any `Report`.

    ``result[scheme]``, ``result[name]`` and ``result[scheme, "per-user"]`` give a `Row`.

    Attributes
    ----------
    rows : sequence of Row
        The unprotected baselines, then each scheme in each scenario.
    """

    rows: Sequence[Row]

    @property
    def baseline(self) -> Row:
        """The unprotected cosine."""
        if not (rows := [row for row in self.rows if row.scenario == UNPROTECTED]):
            raise ParameterError("This result holds only other systems' scores, and no baseline.")
        return rows[0]

    def __getitem__(self, which: Scheme | str | tuple[Scheme | str, str]) -> Row:
        if not (rows := self._find(which)):
            raise ParameterError(f"No row is {which!r}. There are {[r.label for r in self.rows]}.")
        if not all(np.array_equal(row.scores, rows[0].scores) for row in rows[1:]):
            raise ParameterError(
                f"{which!r} fits several rows. Name one: {[r.name for r in rows]}."
            )
        return rows[0]

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __contains__(self, which: object) -> bool:
        return bool(self._find(which))

    def _find(self, which: object) -> list[Row]:
        wanted, scenario = which if isinstance(which, tuple) and len(which) == 2 else (which, None)
        rows = [row for row in self.rows if scenario in (None, row.scenario)]
        if isinstance(wanted, str):
            found = [row for row in rows if wanted in (row.name, row.label)]
        elif not isinstance(wanted, Scheme):
            found = []
        else:
            found = [row for row in rows if row.scheme is wanted]
            found = found or [
                row
                for row in rows
                if type(row.scheme) is type(wanted)
                and Description(row.scheme) == Description(wanted)
            ]
        return [row for row in found if row.scenario != "per-user"] or found

    def by(
        self,
        groups: Mapping[str, Any] | None = None,
        *,
        conditions: Mapping[str, Any] | None = None,
        fmr: float | None = None,
    ) -> Report:
        """Give the EER in each group or condition, and FMR and FNMR at one shared threshold.

        Parameters
        ----------
        groups : mapping of str to label
            A label that belongs to the speaker, such as sex: by speaker, or by each recording's id.
            Only trials within a group count, and a second table gives the FDR and GARBE.
        conditions : mapping of str to label
            Or a label of the probe, such as emotion, given alike. Every trial counts, under the
            condition of its probe.
        fmr : float, optional
            The rate over all trials that sets the threshold; by default the result's.
        """
        if (groups is None) == (conditions is None):
            raise ParameterError("by takes either the speakers' groups, or conditions=.")
        fmr = self.settings["fmr"] if fmr is None else real(fmr, "fmr", 0, 1)
        labels = groups if conditions is None else conditions
        return break_down(self.rows, labels, conditions is None, fmr, self.settings)

    def styles(self) -> dict[str, Style]:
        """Return the colour and marker that each row has in every plot, by its label."""
        return _styles(row for row in self.rows if row.scenario != UNPROTECTED)

    def select(self, rows: Iterable[Any] | None) -> list[Row]:
        """Return the rows that a list names, each as in ``result[...]``. None names all."""
        if rows is None:
            return list(self.rows)
        wanted = [rows] if isinstance(rows, str | Scheme | Row) else rows
        return [which if isinstance(which, Row) else self[which] for which in wanted]

    def plot_det(self, ax: Any = None, *, rows: Iterable[Any] | None = None) -> Any:
        """Draw a DET curve for each row, pooled over keys; return the Axes.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default a new figure.
        rows : list, optional
            Those to draw, each as a `Row` or as in ``result[...]``; by default all.
        """
        chosen = self.select(rows)
        curves = {row.label: (row.mated, row.non_mated) for row in chosen}
        baselines = [row.label for row in chosen if row.scenario == UNPROTECTED]
        fmr = self.settings["fmr"]
        return plots.det(curves, baselines=baselines, styles=self.styles(), fmr=fmr, ax=ax)

    def plot_scores(self, *, rows: Iterable[Any] | None = None) -> Any:
        """Draw the mated and non-mated distributions of `rows`, or of all; return the Figure."""
        chosen = self.select(rows)
        axes = plots.grid(len(chosen), 1, height=1.5)
        for row, ax in zip(chosen, axes, strict=True):
            scores = {"Mated": row.mated, "Non-mated": row.non_mated}
            plots.distributions(scores, title=row.label, ax=ax).get_legend().remove()
        place = {"loc": "outside lower center", "ncols": 2, "frameon": False}
        axes[0].figure.legend(
            *axes[0].get_legend_handles_labels(), fontsize=plots.SMALL_FONT, **place
        )
        return axes[0].figure

    def plot_size(self, ax: Any = None, *, rows: Iterable[Any] | None = None) -> Any:
        """Draw EER against the size of the codes, as `plot_sweep` does; return the Axes."""
        return self.plot_sweep("bytes", ax, rows=rows)

    def plot_sweep(
        self,
        setting: str,
        ax: Any = None,
        *,
        by: str | Iterable[str] | None = None,
        rows: Iterable[Any] | None = None,
    ) -> Any:
        """Draw EER against a setting, in up to 12 lines; return the Axes.

        Parameters
        ----------
        setting : str
            "m", "k", "bytes", or any other setting that is a number.
        by : str or list of str, optional
            The settings that make a line, besides the kind of scheme. By default they are all the
            others, except one that takes a new value at each of three or more steps, as t=k//2
            does. For "bytes", a line runs through every m and k.
        ax, rows
            As in `plot_det`.
        """
        chosen = self.select(rows)
        names = by if by is None else [by] if isinstance(by, str) else list(by)
        lines = sweep_lines(chosen, setting, names)
        series = {
            name: ([position(row, setting) for row in line], [100 * row.eer for row in line])
            for name, line in lines.items()
        }
        # Each line has its first row's style, unless there are so many rows that styles repeat.
        firsts = {name: min(line, key=chosen.index) for name, line in lines.items()}
        known = _styles(firsts.values()) if len(self.rows) > len(COLOURS) else self.styles()
        styles = self.styles() | {name: known[row.label] for name, row in firsts.items()}
        flat = [row for row in chosen if row.scenario in (UNPROTECTED, OUTSIDE)]
        return plots.lines(
            {row.label: (None, 100 * row.eer) for row in flat} | series,
            "Bytes of codes" if setting == "bytes" else setting,
            "EER (%)",
            baselines=[row.label for row in flat if row.scenario == UNPROTECTED],
            styles=styles,
            log_x=setting in ("m", "k"),
            ax=ax,
        )

    @classmethod
    def combine(cls, results: Mapping[str, Any]) -> Evaluation:
        """Return several evaluations as one, for `compare`."""
        points = {(one.settings["fmr"], one.settings["p_target"]) for one in results.values()}
        if len(points) != 1:
            raise ParameterError(f"compare takes results at one fmr and p_target, not at {points}.")
        rows = [
            replace(row, name=prefixed(name, row.name), source=prefixed(name, row.source))
            for name, result in results.items()
            for row in result.rows
        ]
        fmr, p_target = points.pop()
        parts = {n: one.settings for n, one in results.items()}
        settings = {"fmr": fmr, "p_target": p_target, "results": parts}
        return cls([tabulate(rows, fmr, p_target)], joint_notes(results), settings, rows)


def compare(results: Mapping[str, Report]) -> Any:
    """Put several evaluations in one table and one plot, or several audits in one table.

    Parameters
    ----------
    results : mapping of str to Evaluation, or to Audit
        Each name, unless it is empty, goes in front of its rows. Evaluations must use one fmr and
        one p_target.

    Returns
    -------
    Evaluation, or Report for audits
    """
    named = by_name(results, "results")
    kinds = {type(result) for result in named.values()}
    if len(kinds) != 1 or not hasattr(kind := kinds.pop(), "combine"):
        raise ParameterError("compare takes one or more evaluations, or one or more audits.")
    return kind.combine(named)


def _styles(rows: Iterable[Row]) -> dict[str, Style]:
    rows = list(rows)
    styles = scheme_styles({row.name: row.scheme for row in rows})
    return {
        row.label: styles[row.name] | (PER_USER if row.scenario == "per-user" else {})
        for row in rows
    }
