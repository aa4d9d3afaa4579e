"""Colours, markers and dashes, which tell lines apart in greyscale too."""

from __future__ import annotations

import colorsys
import zlib
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import count, cycle
from typing import Any, TypeAlias

Style: TypeAlias = dict[str, Any]

COLOURS = (
    *("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"),
    *("#7f7f7f", "#882255", "#332288", "#999933", "#44aa99"),
)
MARKERS = "os^Dv<>Ph*Xp"
# Plain dashes are reserved for baselines, and dots for per-user keys.
LINE_STYLES = ("-", "-.", (0, (8, 2)), (0, (5, 1.5, 1, 1.5, 1, 1.5)))
PER_USER: Style = {"linestyle": ":", "markerfacecolor": "white"}
FAMILIES = (  # in the order of their colours and markers
    *("RoE", "WTA", "IoM", "GRP-IoM", "BioHash"),
    *("IMM", "MLP-Hash", "Dense RoE", "Masked", "Anchored RoE"),
)
BUILT_IN = {family: number for number, family in enumerate(FAMILIES)}


def by_family(families: Mapping[str, str]) -> dict[str, Style]:
    """Give each name its family's colour. Markers and dashes tell a family's members apart."""
    taken = {BUILT_IN[family] for family in families.values() if family in BUILT_IN}
    free = cycle(sorted(range(len(MARKERS)), key=lambda number: (number in taken, -number)))
    members = Counter[str]()
    styles = {}
    for name, family in families.items():
        is_first_of_built_in = family in BUILT_IN and not members[family]
        styles[name] = {
            "color": colour_of(family),
            "marker": MARKERS[BUILT_IN[family] if is_first_of_built_in else next(free)],
            "linestyle": LINE_STYLES[members[family] % len(LINE_STYLES)],
        }
        members[family] += 1
    return styles


def colour_of(family: str) -> str:
    """Return a family's colour, which follows from its name alone."""
    if family in BUILT_IN:
        return COLOURS[BUILT_IN[family]]
    hue = zlib.crc32(family.encode(errors="replace")) / 2**32
    return "#" + bytes(round(255 * part) for part in colorsys.hls_to_rgb(hue, 0.35, 0.75)).hex()


def line_styles(
    names: Collection[str], baselines: Collection[str], given: Mapping[str, Style] | None
) -> list[Style]:
    """Return a style for each name: a baseline's, the given one, or the next."""
    baseline_markers = cycle(["", *"x+12"])
    numbers = count()
    styles = []
    for name in names:
        if name in baselines:
            style: Style = {"color": "black", "linestyle": "--", "zorder": 4}
            style |= {"marker": marker} if (marker := next(baseline_markers)) else {}
        else:
            style = (given or {}).get(name) or _style(next(numbers))
        styles.append({"linewidth": 1, "markersize": 3.5, **style})
    return styles


def _style(number: int) -> Style:
    return {
        "color": COLOURS[number % len(COLOURS)],
        "marker": MARKERS[number % len(MARKERS)],
        "linestyle": LINE_STYLES[number // len(MARKERS) % len(LINE_STYLES)],
    }
