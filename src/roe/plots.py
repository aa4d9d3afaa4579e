"""Plots of plain arrays. They need the "plot" extra; results call them through their methods."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from roe.errors import ParameterError
from roe.errors.checks import by_name, import_extra
from roe.metrics.rates import as_scores, error_rates

__all__ = ["det", "distributions", "lines", "linkability"]

DET_TICKS = np.array([0.001, 0.01, 0.1, 1, 5, 20, 50, 80]) / 100
LINE_STYLES = ("-", "--", ":", "-.")


def det(curves: Mapping[str, tuple[ArrayLike, ArrayLike]], *, ax: Any = None) -> Any:
    """Draw detection error trade-off curves on normal-deviate axes.

    Parameters
    ----------
    curves : mapping of str to (mated, non_mated)
        Scores, each of shape (n,), by name.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
    """
    from scipy.special import ndtri

    ax, lowest = _axes(ax), np.full(2, 0.01)
    for i, (name, (mated, non_mated)) in enumerate(by_name(curves, "curves").items()):
        rates = np.stack(error_rates(mated, non_mated)[1:])
        lowest = np.minimum(lowest, np.where(rates > 0, rates, 1).min(axis=1))
        ax.plot(*ndtri(np.clip(rates, 1e-9, 1 - 1e-9)), label=_text(name), **_style(i))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(ndtri(DET_TICKS), [f"{100 * tick:g}" for tick in DET_TICKS])
    left, bottom = ndtri(np.maximum(lowest, [1e-4, 1e-3]))
    ax.set(xlim=(left, ndtri(0.6)), ylim=(bottom, ndtri(0.9)))
    return _finish(ax, "False match rate (%)", "False non-match rate (%)", outside=True)


def distributions(scores: Mapping[str, ArrayLike], *, title: str = "", ax: Any = None) -> Any:
    """Draw histograms of scores over shared bins.

    Parameters
    ----------
    scores : mapping of str to array_like of shape (n,)
        Scores by name.
    title : str
        Shown above.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
    """
    sets = {name: as_scores(values, name) for name, values in by_name(scores, "scores").items()}
    ax = _axes(ax)
    distinct = np.unique(np.concatenate(list(sets.values())).round(12))
    span = np.ptp(distinct) or 1.0
    step = np.diff(distinct).min(initial=span)
    width = step * np.ceil(span / step / 60)  # whole steps, so that discrete scores show no comb
    edges = np.arange(distinct[0] - step / 2, distinct[-1] + width, width)
    for name, values in sets.items():
        density, _ = np.histogram(values, edges, density=True)
        ax.stairs(density, edges, fill=True, alpha=0.5, label=_text(name))
    ax.set_title(_text(title), fontsize="medium")
    return _finish(ax, "Score", "Density")


def lines(
    series: Mapping[str, tuple[ArrayLike, ArrayLike]],
    xlabel: str,
    ylabel: str,
    *,
    log_x: bool = False,
    ax: Any = None,
) -> Any:
    """Draw one marked line, or one point, for each series.

    Parameters
    ----------
    series : mapping of str to (x, y)
        Values, each of shape (n,), by name.
    xlabel, ylabel : str
        Names of the axes.
    log_x : bool
        Whether x doubles from tick to tick.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
    """
    outside, ax = ax is None, _axes(ax)
    for i, (name, (x, y)) in enumerate(by_name(series, "series").items()):
        size = 7 if np.size(x) == 1 else 4
        ax.plot(x, y, marker="os^Dv<>"[i % 7], markersize=size, label=_text(name), **_style(i))
    if log_x:
        ax.set_xscale("log", base=2)
        ax.xaxis.set_major_formatter("{x:g}")
    return _finish(ax, xlabel, ylabel, outside=outside)


def linkability(
    edges: ArrayLike, p: ArrayLike, q: ArrayLike, d: ArrayLike, *, title: str = "", ax: Any = None
) -> Any:
    """Draw mated and non-mated densities with D(s) over them, as Gomez-Barrero et al. do.

    Parameters
    ----------
    edges : array_like of shape (n_bins + 1,)
        Of the bins.
    p, q, d : array_like of shape (n_bins,)
        Mated shares, non-mated shares and D(s), as in `roe.privacy.Unlinkability`.
    title : str
        Shown above.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
    """
    ax = _axes(ax)
    for name, shares in (("Mated", p), ("Non-mated", q)):
        ax.stairs(shares / np.diff(edges), edges, fill=True, alpha=0.5, label=name)
    ax.plot([], [], color="black", label="D(s)")
    right = ax.twinx()
    right.stairs(d, edges, color="black", baseline=None)
    right.set(ylabel="D(s)", ylim=(-0.02, 1.02))
    ax.set_title(_text(title), fontsize="medium")
    return _finish(ax, "Linkage score", "Density")


def grid(rows: int, columns: int, title: str = "") -> Any:
    """Return a new figure's axes as a flat array."""
    figure, axes = _pyplot().subplots(
        rows, columns, figsize=(5 * columns, 3.6 * rows), layout="constrained", squeeze=False
    )
    figure.suptitle(_text(title))
    return axes.ravel()


def _pyplot() -> Any:
    return import_extra("matplotlib.pyplot", "plot")


def _axes(ax: Any) -> Any:
    if ax is not None and not hasattr(ax, "stairs"):
        raise ParameterError(
            "ax must be one matplotlib Axes. To save a plot: ax.figure.savefig(path)."
        )
    return _pyplot().subplots(figsize=(8, 4.5), layout="constrained")[1] if ax is None else ax


def _style(i: int) -> dict[str, str]:
    return {"color": f"C{i % 10}", "linestyle": LINE_STYLES[i // 10 % len(LINE_STYLES)]}


def _text(name: str) -> str:
    """Keep a name from being read as mathematics, or hidden for its leading underscore."""
    return "\u200b" * name.startswith("_") + name.replace("$", r"\$")


def _finish(ax: Any, xlabel: str, ylabel: str, *, outside: bool = False) -> Any:
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.grid(alpha=0.3)
    beside = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False}
    ax.legend(fontsize="small", **(beside if outside else {}))
    return ax
