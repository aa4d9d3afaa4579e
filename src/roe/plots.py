"""Plots of plain arrays. They need the "plot" extra; results call them through their methods."""

from __future__ import annotations

from roe.reports.plots import det, distributions, lines, linkability

__all__ = ["det", "distributions", "lines", "linkability"]
