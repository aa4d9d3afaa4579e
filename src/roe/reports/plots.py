"""Plots of plain arrays. A new figure fits one column of a paper, and reads in greyscale."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Mapping, Sequence
from itertools import cycle
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import Array, by_name, import_extra, real
from roe.errors import ParameterError
from roe.metrics.rates import as_scores, crossing, error_rates
from roe.reports.styles import COLOURS, Style, line_styles

# Sizes in inches.
WIDTH = 3.5
HEIGHT = 2.5
LEGEND_LINE = 0.14
FONT = 8
SMALL_FONT = 7
ROOMY = "roe"  # marks a figure of roe's own that has room for legends below its axes
LEGEND_OFFSET = (-12, -30)  # points, from the axes' lower left corner
LEGEND_CHARACTERS = 48  # the most in a line
TEXT_WIDTH = 200  # points: the widest that a title or a line of a legend may be
DET_TICKS = np.array([1e-4, 0.001, 0.01, 0.1, 1, 5, 20, 50, 80, 95, 99, 99.9]) / 100
BINS = 60
HISTOGRAM_LOOKS: tuple[Style, ...] = (
    {"fill": True, "alpha": 0.6, "linewidth": 0},
    {"fill": True, "alpha": 0.3, "linewidth": 0},
    {"linewidth": 1.2},
    {"linewidth": 1, "linestyle": ":", "color": "black"},
)


def det(
    curves: Mapping[str, tuple[ArrayLike, ArrayLike]],
    *,
    baselines: Collection[str] = (),
    styles: Mapping[str, Style] | None = None,
    fmr: float | None = None,
    ax: Any = None,
) -> Any:
    """Draw detection error trade-off curves on normal-deviate axes.

    Parameters
    ----------
    curves : mapping of str to (mated, non_mated)
        Scores, each of shape (n,), by name.
    baselines : list of str
        Names to draw black, dashed and on top.
    styles : mapping of str to dict, optional
        Properties of matplotlib lines, such as the colour, by name.
    fmr : float, optional
        A false match rate to mark, and so to include in the frame.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
    """
    from scipy.special import ndtri

    rates = {name: error_rates(*both)[1:] for name, both in by_name(curves, "curves").items()}
    if not rates:
        raise ParameterError("curves needs a name with its mated and non-mated scores.")
    # The frame runs from the lowest FMR of interest to a little past the highest EER.
    fewest = min(x[x > 0].min() for x, _ in rates.values())
    left = min(max(fewest, 1e-4), 0.01, real(fmr, "fmr", 0, 1) / 2 if fmr else 1)
    right = min(0.9, max(0.2, 2 * (fmr or 0), *(2 * crossing(*xy) for xy in rates.values())))
    seen = np.concatenate([np.interp([right, left], x[::-1], y[::-1]) for x, y in rates.values()])
    floor = min(0.01, *(y[y > 0].min() for _, y in rates.values()))
    bottom, top = ndtri(np.clip([seen.min(), seen.max()], [floor, 0.2], [0.2, 0.999]))
    fresh = ax is None
    ax = _axes(ax)
    for (name, xy), style in zip(rates.items(), line_styles(rates, baselines, styles), strict=True):
        x, y = ndtri(np.clip(xy, 1e-9, 1 - 1e-9))
        ax.plot(x, y, label=_legend_text(name), markevery=(0.03 * len(ax.lines), 0.25), **style)
    if fmr:
        ax.vlines(ndtri(fmr), -9, 9, color="0.5", linewidth=0.6)
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_ticks(ndtri(DET_TICKS), [f"{100 * tick:g}" for tick in DET_TICKS])
    ax.set(xlim=ndtri([left, right]), ylim=(bottom - 0.1, top + 0.1))
    return _finish(ax, "False match rate (%)", "False non-match rate (%)", fresh)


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
    fresh = ax is None
    ax = _axes(ax)
    edges = equal_bins(list(sets.values()))
    _histograms(ax, {n: np.histogram(v, edges, density=True)[0] for n, v in sets.items()}, edges)
    return _finish(ax, "Score", "Density", fresh, title)


def lines(
    series: Mapping[str, tuple[ArrayLike | None, ArrayLike]],
    xlabel: str,
    ylabel: str,
    *,
    baselines: Collection[str] = (),
    styles: Mapping[str, Style] | None = None,
    log_x: bool = False,
    ax: Any = None,
) -> Any:
    """Draw one marked line, or one point, for each series.

    Parameters
    ----------
    series : mapping of str to (x, y)
        Values, each of shape (n,), by name. (None, y) is a level line.
    xlabel, ylabel : str
        Names of the axes.
    baselines : list of str
        Names to draw black, dashed and on top.
    styles : mapping of str to dict, optional
        Properties of matplotlib lines, such as the colour, by name.
    log_x : bool
        Whether x doubles from tick to tick.
    ax : matplotlib Axes, optional
        Where to draw; by default a new figure.

    Returns
    -------
    matplotlib Axes
    """
    fresh = ax is None
    ax = _axes(ax)
    series = by_name(series, "series")
    for (name, (x, y)), style in zip(
        series.items(), line_styles(series, baselines, styles), strict=True
    ):
        if x is None:
            ax.axhline(y, label=_legend_text(name), **style)
        else:  # a single point has no line to show its style
            marker = style.pop("marker", "x" if np.size(x) == 1 else "")
            ax.plot(x, y, label=_legend_text(name), marker=marker, **style)
    if log_x:
        ax.set_xscale("log", base=2)
        ax.xaxis.set_major_formatter("{x:g}")
    return _finish(ax, xlabel, ylabel, fresh)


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
    fresh = ax is None
    ax = _axes(ax)
    widths = np.diff(edges)
    if len(widths) == 1:
        ax.text(0.5, 0.5, "Every pair has the same score.", ha="center", fontsize=FONT)
        ax.set_title(_legend_text(title), fontsize=FONT)
        ax.set_axis_off()
        return ax
    _histograms(ax, {"Mated": p / widths, "Non-mated": q / widths}, edges)
    ax.plot([], [], color="black", linewidth=1, label="D(s)")
    right = ax.twinx()
    right.stairs(d, edges, color="black", linewidth=1, baseline=None)
    right.set_ylim(-0.02, 1.02)
    right.set_ylabel("D(s)", fontsize=FONT)
    right.tick_params(labelsize=SMALL_FONT)
    return _finish(ax, "Linkage score", "Density", fresh, title)


class Panel(NamedTuple):
    """One measure in `bars`: a value for each name, their format, and the level to shade up to."""

    title: str
    values: Sequence[Any]
    spec: str
    shaded: float


def bars(names: Sequence[str], panels: Sequence[Panel], colours: Sequence[str], title: str) -> Any:
    """Draw a row of bars for each name, so that none hides another; return the Figure."""
    axes = grid(1, len(panels), height=1)
    figure = axes[0].figure
    figure.set_size_inches(max(2 * WIDTH, 2 + 1.25 * len(panels)), 0.9 + 0.22 * len(names))
    figure.suptitle(title, fontsize=FONT, parse_math=False, wrap=True)
    for ax, panel in zip(axes, panels, strict=True):
        drawn = ax.barh(range(len(names)), panel.values, height=0.65, color=colours)
        ax.bar_label(drawn, fmt=f"{{:{panel.spec}}}", padding=2, fontsize=SMALL_FONT)
        ax.axvspan(0, panel.shaded, color="0.85", linewidth=0, zorder=0)
        ax.set(xticks=[], yticks=[], ylim=(len(names) - 0.5, -0.5))
        ax.set_xlim(min(0, *panel.values), 1.3 * max(panel.values) or 1)
        ax.set_title(panel.title, fontsize=SMALL_FONT, loc="left", parse_math=False)
        ax.spines[["top", "right", "bottom"]].set_visible(False)
    axes[0].set_yticks(range(len(names)), map(_legend_text, names), fontsize=SMALL_FONT)
    return figure


def grid(rows: int, columns: int, title: str = "", height: float = HEIGHT) -> Any:
    """Return a new figure's axes as a flat array."""
    size = WIDTH * columns, height * rows
    figure, axes = import_extra("matplotlib.pyplot", "plot").subplots(
        rows, columns, figsize=size, dpi=200, layout="constrained", squeeze=False
    )
    figure.set_gid(ROOMY if height >= HEIGHT else None)
    if title:
        figure.suptitle(_legend_text(title), fontsize=FONT)
    return axes.ravel()


def _axes(ax: Any) -> Any:
    if ax is not None and not hasattr(ax, "stairs"):
        raise ParameterError(
            "ax must be one matplotlib Axes. To save a plot: ax.figure.savefig(path)."
        )
    return grid(1, 1)[0] if ax is None else ax


def equal_bins(sets: Sequence[Array]) -> Array:
    """Return bins of equal width. For discrete scores, each bin spans equally many levels."""
    scores = np.concatenate(sets)
    distinct = np.unique(scores)
    span = float(np.ptp(distinct)) or 1.0
    gaps = np.diff(distinct)
    gaps = gaps[gaps > 1e-4 * span / BINS]
    step = float(np.median(gaps)) if len(gaps) else span
    count = min(BINS, max(12, round(2.5 * min(map(len, sets)) ** (1 / 2.5))))
    width = step * np.ceil(span / step / count)
    return np.arange(distinct[0] - step / 2, distinct[-1] + width, width)


def _histograms(ax: Any, densities: Mapping[str, ArrayLike], edges: ArrayLike) -> None:
    """Fill the first two histograms and outline the others, so that none hides another."""
    looks = zip(densities.items(), cycle(COLOURS), cycle(HISTOGRAM_LOOKS))
    for (name, density), colour, look in looks:
        ax.stairs(density, edges, label=_legend_text(name), **{"color": colour, **look})


def _legend_text(name: str) -> str:
    """Wrap a name, and keep it from being read as mathematics, or hidden for its underscore."""
    forms = (textwrap.fill(name, count) for count in range(LEGEND_CHARACTERS, 0, -4))
    wrapped = next(form for form in forms if max(map(_points, form.split("\n"))) <= TEXT_WIDTH)
    return "\u200b" * name.startswith("_") + wrapped.replace("$", r"\$")


def _points(line: str) -> float:
    """Return the width of a line of text."""
    font = import_extra("matplotlib.font_manager", "plot").FontProperties(size=FONT)
    paths = import_extra("matplotlib.textpath", "plot").text_to_path
    return float(paths.get_text_width_height_descent(line, font, ismath=False)[0])


def _finish(ax: Any, xlabel: str, ylabel: str, fresh: bool, title: str = "") -> Any:
    """Label the axes. On a new figure the legend goes below them, and the figure grows to suit."""
    ax.set_title(_legend_text(title), fontsize=FONT)
    ax.set_xlabel(xlabel, fontsize=FONT)
    ax.set_ylabel(ylabel, fontsize=FONT)
    ax.tick_params(labelsize=SMALL_FONT)
    ax.grid(alpha=0.3, linewidth=0.5)
    names = ax.get_legend_handles_labels()[1]
    place = dict[str, Any]()
    if ax.figure.get_gid() == ROOMY and names:
        widest = max(_points(line) for name in names for line in name.split("\n"))
        columns = 2 if widest <= 0.4 * TEXT_WIDTH else 1
        count = -(-sum(name.count("\n") + 1 for name in names) // columns)
        if fresh:
            ax.figure.set_figheight(HEIGHT + LEGEND_LINE * count)
        offset_copy = import_extra("matplotlib.transforms", "plot").offset_copy
        below = offset_copy(ax.transAxes, ax.figure, *LEGEND_OFFSET, units="points")
        place = {"loc": "upper left", "bbox_to_anchor": (0, 0), "bbox_transform": below}
        place |= {"ncols": columns, "frameon": False, "labelspacing": 0.35, "borderaxespad": 0}
    ax.legend(fontsize=SMALL_FONT, handlelength=2.6, **place)
    return ax
