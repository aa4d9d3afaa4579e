"""The result of a verification experiment."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from roe._checks import PathLike, as_list, as_path, by_name, real
from roe.errors import ParameterError
from roe.evaluation import storage
from roe.evaluation.breakdown import break_down
from roe.evaluation.differences import differences
from roe.evaluation.grids import pivot
from roe.evaluation.rows import SIZE, UNPROTECTED, Row, prefixed
from roe.evaluation.sweeps import position, sweep_lines
from roe.evaluation.tabulation import general_notes, tabulate
from roe.reports import plots
from roe.reports.report import Report, joint_notes
from roe.reports.styles import PER_USER, Style, by_family
from roe.schemes import Scheme
from roe.schemes.description import Description
from roe.schemes.identity import Identity


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Report):
    """The error rates of schemes, with every score and plots. It exports as any `Report`.

    ``result[scheme]`` and ``result[name]`` give a `Row`. Add the scenario or the size of enrolment
    where there are several, as in ``result[scheme, "per-user"]`` and ``result[scheme, 5]``.

    Attributes
    ----------
    rows : sequence of Row
        The unprotected baselines, then each scheme in each scenario.
    """

    rows: Sequence[Row]

    @property
    def baseline(self) -> Row:
        """The unprotected cosine: with several sizes of enrolment, at the smallest."""
        if not (rows := [row for row in self.rows if row.scenario == UNPROTECTED]):
            raise ParameterError("This result holds only other systems' scores, and no baseline.")
        return rows[0]

    def __getitem__(self, which: Scheme | str | tuple[Scheme | str | int, ...]) -> Row:
        return _only(self._matching(which), which)

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __contains__(self, which: object) -> bool:
        return bool(self._find(which))

    def _matching(self, which: object) -> list[Row]:
        if not (rows := self._find(which)):
            raise ParameterError(f"No row is {which!r}. There are {[r.label for r in self.rows]}.")
        return rows

    def _at_each_size(self, which: object) -> list[Row]:
        """Return the row that `which` names at each size of enrolment."""
        if isinstance(which, Row):
            return [which]
        by_size = defaultdict(list)
        for row in self._matching(which):
            by_size[row.settings.get(SIZE)].append(row)
        return [_only(rows, which) for rows in by_size.values()]

    def _find(self, which: object) -> list[Row]:
        wanted, *details = which if isinstance(which, tuple) and which else (which,)
        rows = [r for r in self.rows if all(one in (r.scenario, r.n_enroll) for one in details)]
        if isinstance(wanted, str):
            found = [row for row in rows if wanted in (row.name, row.label)]
        elif not isinstance(wanted, Scheme):
            found = []
        else:
            found = [row for row in rows if row.scheme is wanted]
            found = found or [row for row in rows if _is_of(row, wanted)]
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
            In place of `groups`: a label of the probe, such as emotion, in the same form. Every
            trial counts, under the condition of its probe.
        fmr : float, optional
            The rate over all trials that sets the threshold; by default the result's.
        """
        if (groups is None) == (conditions is None):
            raise ParameterError("by takes either the speakers' groups, or conditions=.")
        fmr = self.settings["fmr"] if fmr is None else real(fmr, "fmr", 0, 1)
        labels = groups if conditions is None else conditions
        return break_down(self.rows, labels, conditions is None, fmr, self.settings)

    def differences(self, against: Any = None) -> Report:
        """Test every row's EER against one row's, with Holm's correction for the number of tests.

        Parameters
        ----------
        against : Row, or as in ``result[...]``, optional
            By default the unprotected cosine, at each row's own size of enrolment.

        Returns
        -------
        Report
            Each line has what `difference` gives, and its corrected p-value.
        """
        reference = against if against is None or isinstance(against, Row) else self[against]
        return differences(self.rows, reference, self.settings)

    def grid(
        self,
        measure: str = "EER",
        rows: str | Iterable[str] = "Family",
        columns: str | Iterable[str] = "k",
    ) -> Report:
        """Lay out one measure by two settings, as a paper's table does.

        Each cell holds one row's figure, and never a mean. The other settings are listed below the
        grid. So is any row that lacks one of the two settings, such as the baseline.

        Parameters
        ----------
        measure : str
            A column of the result's table, such as "EER", "TMR", "minDCF" or "Bytes".
        rows, columns : str or list of str
            Settings such as "k", or "Family", "Scheme", "Key" or, after `compare`, "Source".

        Examples
        --------
        >>> schemes = [kind(k=k) for kind in (roe.RoE, roe.IoM) for k in (8, 16)]
        >>> result = roe.evaluate(roe.datasets.builtin(), schemes, n_keys=1)
        >>> list(result.grid("EER", rows="Family", columns="k").tables[0].columns)
        ['Family', 'k=8', 'k=16']
        """
        table = pivot(self.tables[0], self.rows, measure, as_list(rows), as_list(columns))
        if measure.startswith(("TMR", "Spoofs accepted")):
            table = replace(table, title=f"{table.title}, at FMR {100 * self.settings['fmr']:g} %")
        return Report([table], general_notes(self.notes), self.settings)

    def save(self, path: PathLike) -> None:
        """Write the figures, scores and trials to an .npz file, for `roe.evaluation.load`.

        The file holds no pickle, embedding or key. The scores do show who sounds like whom, so on
        POSIX systems only the file's owner can read it.

        Parameters
        ----------
        path : str or path
            Used as it is: no suffix is added.
        """
        storage.write(as_path(path), self.rows, self.notes, self._all_settings())

    def styles(self) -> dict[str, Style]:
        """Return the colour and marker that each row has in every plot, by its label."""
        return _styles({row.label: row for row in self.rows})

    def select(self, rows: Iterable[Any] | None) -> list[Row]:
        """Return the rows that a list names, each as in ``result[...]``. None names all.

        A scheme or a name that is given without a size stands for every size of enrolment.
        """
        if rows is None:
            return list(self.rows)
        if not (wanted := [rows] if isinstance(rows, Scheme) else as_list(rows)):
            raise ParameterError("rows is empty. Leave it out to get every row.")
        return [row for which in wanted for row in self._at_each_size(which)]

    def plot_det(self, ax: Any = None, *, rows: Iterable[Any] | None = None) -> Any:
        """Draw a DET curve for each row, pooled over keys; return the Axes.

        Parameters
        ----------
        ax : matplotlib Axes, optional
            Where to draw; by default a new figure.
        rows : list, optional
            The rows to draw, each as a `Row` or as in ``result[...]``; by default all. A scheme
            without a size stands for every size of enrolment.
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
            scores |= {"Spoofed": row.spoofed} if row.trials.spoofed.any() else {}
            plots.distributions(scores, title=row.label, ax=ax).get_legend().remove()
        place = {"loc": "outside lower center", "ncols": 3, "frameon": False}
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
            "m", "k", "n_enroll", "bytes", or any other setting that is a number. Schemes that
            lack the setting are left out.
        by : str or list of str, optional
            The settings that make a line, besides the kind of scheme. By default they are all the
            others, except one that takes a new value at each of three or more steps, as t=k//2
            does. For "bytes", a line runs through every m and k.
        ax, rows
            As in `plot_det`.
        """
        chosen = self.select(rows)
        lines = sweep_lines(chosen, setting, None if by is None else as_list(by))
        series = {
            name: ([position(row, setting) for row in line], [100 * row.eer for row in line])
            for name, line in lines.items()
        }
        flat = [row for row in chosen if not row.identity and position(row, setting) is None]
        firsts = {row.label: row for row in flat} | {name: line[0] for name, line in lines.items()}
        ax = plots.lines(
            {row.label: (None, 100 * row.eer) for row in flat} | series,
            "Bytes of codes" if setting == "bytes" else setting,
            "EER (%)",
            baselines=[name for name, row in firsts.items() if row.scenario == UNPROTECTED],
            styles=_styles(firsts),
            log_x=setting in ("m", "k"),
            ax=ax,
        )
        if setting == SIZE:
            ax.locator_params(axis="x", integer=True)
        return ax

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


def load(path: PathLike) -> Evaluation:
    """Return the result that `Evaluation.save` wrote.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    Evaluation
        A custom or a fitted scheme still finds its row, but that row's `scheme` is None.
    """
    rows, notes, settings = storage.read(as_path(path))
    table = tabulate(rows, settings["fmr"], settings["p_target"])
    return Evaluation([table], notes, settings, rows)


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


def _only(rows: Sequence[Row], which: object) -> Row:
    """Return the one row that was found. Rows with the same scores count as one."""
    if not all(np.array_equal(row.scores, rows[0].scores) for row in rows[1:]):
        raise ParameterError(f"{which!r} fits several rows. Name one: {[r.label for r in rows]}.")
    return rows[0]


def _is_of(row: Row, scheme: Scheme) -> bool:
    if row.scheme is not None:
        return type(row.scheme) is type(scheme) and Description(row.scheme) == Description(scheme)
    return row.identity == Identity.with_weights(scheme)


def _styles(rows: Mapping[str, Row]) -> dict[str, Style]:
    """Return each line's style. A scheme has one marker in both key scenarios."""
    lines = {label: row for label, row in rows.items() if row.scenario != UNPROTECTED}
    names = {label: replace(row, scenario="stolen").label for label, row in lines.items()}
    styles = by_family({names[label]: row.family for label, row in lines.items()})
    return {
        label: styles[names[label]] | (PER_USER if row.scenario == "per-user" else {})
        for label, row in lines.items()
    }
