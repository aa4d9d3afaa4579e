"""Verification metrics over mated and non-mated scores.

Rates are fractions, and a trial is accepted when its score is at least the threshold.
"""

from roe.metrics.disclosure import Zebra, zebra
from roe.metrics.intervals import Intervals, confidence_intervals, threshold_intervals
from roe.metrics.likelihood import cllr, min_cllr
from roe.metrics.rates import d_prime, eer, error_rates, min_dcf, threshold_at_fmr, tmr_at_fmr
from roe.metrics.spoofing import min_a_dcf

__all__ = [
    "Intervals",
    "Zebra",
    "cllr",
    "confidence_intervals",
    "d_prime",
    "eer",
    "error_rates",
    "min_a_dcf",
    "min_cllr",
    "min_dcf",
    "threshold_at_fmr",
    "threshold_intervals",
    "tmr_at_fmr",
    "zebra",
]
