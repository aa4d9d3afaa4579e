"""Experiments on labelled embeddings, and their results."""

from roe.evaluation.conditions import Robustness, robustness
from roe.evaluation.identification import Identification, identify
from roe.evaluation.published import rawnet3_benchmark
from roe.evaluation.results import Evaluation, compare, load
from roe.evaluation.rows import Row
from roe.evaluation.scoring import score_trials
from roe.evaluation.significance import Difference, difference
from roe.evaluation.verification import evaluate, from_scores
from roe.reports.report import Report
from roe.reports.tables import Table

__all__ = [
    "Difference",
    "Evaluation",
    "Identification",
    "Report",
    "Robustness",
    "Row",
    "Table",
    "compare",
    "difference",
    "evaluate",
    "from_scores",
    "identify",
    "load",
    "rawnet3_benchmark",
    "robustness",
    "score_trials",
]
