"""The result of a verification experiment."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from roe import plots
from roe.datasets import Trials
from roe.errors import ParameterError
from roe.errors.checks import Array, by_name
from roe.evaluation.report import Report
from roe.evaluation.tables import Cell, Table
from roe.metrics import Intervals
from roe.schemes import Scheme


@dataclass(frozen=True, eq=False)
class Row:
    """One scheme in one key scenario. Rates are fractions, and means over the keys.

    Attributes
    ----------
    name : str
        As the table shows it.
    scheme : Scheme or None
        None for the unprotected baseline.
    scenario : {"stolen", "per-user", "none"}
        Whose key an impostor is hashed under.
    eer, tmr, min_dcf, d_prime : float
        As in `roe.metrics`. `tmr` is NaN where there are fewer than 1 / fmr non-mated trials.
    eer_sd, tmr_sd : float
        Standard deviations between keys; NaN with one key or none.
    intervals : Intervals
        95 % intervals from a bootstrap over speakers.
    code_bytes, template_bytes : int
        Size of the codes, and of a whole template. For the baseline, of a float32 embedding.
    scores : ndarray of shape (n_keys, n_trials)
        Every trial's score.
    trials : Trials
        What was scored.
    """

    name: str
    scheme: Scheme | None
    scenario: str
    eer: float
    eer_sd: float
    tmr: float
    tmr_sd: float
    min_dcf: float
    d_prime: float
    intervals: Intervals
    code_bytes: int
    template_bytes: int
    scores: Array = field(repr=False)
    trials: Trials = field(repr=False)

    @property
    def label(self) -> str:
        """The name, with the scenario unless that is the default."""
        return f"{self.name}, per-user keys" if self.scenario == "per-user" else self.name

    @property
    def mated(self) -> Array:
        """Mated scores, of shape (n_keys, n_mated)."""
        return self.scores[:, self.trials.labels]

    @property
    def non_mated(self) -> Array:
        """Non-mated scores, of shape (n_keys, n_non_mated)."""
        return self.scores[:, ~self.trials.labels]


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation(Report):
    """What `roe.evaluate` returns: a `Report` with every score, and plots.

    ``result[scheme]``, ``result[name]`` and ``result[scheme, "per-user"]`` give a `Row`.

    Attributes
    ----------
    rows : sequence of Row
        The unprotected baseline, then each scheme in each scenario.
    """

    rows: Sequence[Row]

    @property
    def baseline(self) -> Row:
        """The unprotected cosine."""
        return self.rows[0]

    def __getitem__(self, which: Scheme | str | tuple[Scheme | str, str]) -> Row:
        if (row := self._find(which)) is None:
            raise ParameterError(f"No row is {which!r}. There are {[r.label for r in self.rows]}.")
        return row

    def __iter__(self) -> Iterator[Row]:
        return iter(self.rows)

    def __contains__(self, which: object) -> bool:
        return self._find(which) is not None

    def _find(self, which: object) -> Row | None:
        wanted, scenario = which if isinstance(which, tuple) else (which, None)
        for row in self.rows:
            if wanted in (row.name, row.scheme) and scenario in (None, row.scenario):
                return row
        return None

    def plot_det(self, ax: Any = None) -> Any:
        """Draw a DET curve for each row, pooled over keys, on `ax` or a new Axes; return that."""
        return plots.det({row.label: (row.mated, row.non_mated) for row in self.rows}, ax=ax)

    def plot_scores(self) -> Any:
        """Draw each row's mated and non-mated distributions; return the Figure."""
        columns = min(2, len(self.rows))
        axes = plots.grid(-(-len(self.rows) // columns), columns)
        for row, ax in zip(self.rows, axes, strict=False):
            scores = {"Mated": row.mated, "Non-mated": row.non_mated}
            plots.distributions(scores, title=row.label, ax=ax)
        for unused in axes[len(self.rows) :]:
            unused.set_visible(False)
        return axes[0].figure

    def plot_size(self, ax: Any = None) -> Any:
        """Draw EER against template bytes, on `ax` or a new Axes; return that."""
        points = {row.label: ([row.template_bytes], [100 * row.eer]) for row in self.rows}
        return plots.lines(points, "Template bytes", "EER (%)", ax=ax)


def compare(results: Mapping[str, Evaluation]) -> Evaluation:
    """Put several evaluations, such as those of two encoders, in one table and one plot.

    Parameters
    ----------
    results : mapping of str to Evaluation
        Each name goes in front of its rows. All must use one fmr.

    Returns
    -------
    Evaluation
    """
    results = by_name(results, "results")
    rates = {result.settings["fmr"] for result in results.values()}
    if len(rates) != 1:
        raise ParameterError(f"compare takes one or more results at one fmr, not at {rates}.")
    rows = [replace(row, name=f"{n}: {row.name}") for n, r in results.items() for row in r.rows]
    notes = [f"{name}: {note}" for name, result in results.items() for note in result.notes]
    fmr, parts = rates.pop(), {name: result.settings for name, result in results.items()}
    return Evaluation([tabulate(rows, fmr)], notes, {"fmr": fmr, "results": parts}, rows)


def tabulate(rows: Iterable[Row], fmr: float) -> Table:
    """Return the table of an evaluation."""
    columns = {"Scheme": "", "Key": "", "Bytes": "d", "EER %": ".2f", "EER sd": ".2f"}
    columns |= {"EER low": ".2f", "EER high": ".2f", "TMR %": ".1f", "TMR sd": ".1f"}
    columns |= {"minDCF": ".3f", "d′": ".2f"}
    cells: list[Sequence[Cell]] = []
    for row in rows:
        percent = [100 * v for v in (row.eer, row.eer_sd, *row.intervals.eer, row.tmr, row.tmr_sd)]
        cells.append(
            [row.name, row.scenario, row.template_bytes, *percent, row.min_dcf, row.d_prime]
        )
    return Table(f"Verification, with TMR at FMR {100 * fmr:g} %", columns, cells)
