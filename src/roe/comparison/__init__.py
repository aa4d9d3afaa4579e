"""Schemes side by side, on accuracy and on privacy."""

from roe.comparison.measuring import compare_schemes
from roe.comparison.report import Comparison

__all__ = ["Comparison", "compare_schemes"]
