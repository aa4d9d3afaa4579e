"""Experiments on labelled embeddings, and their results."""

from roe.evaluation.conditions import Robustness, robustness
from roe.evaluation.identification import Identification, identify
from roe.evaluation.published import rawnet3_benchmark
from roe.evaluation.report import Report
from roe.evaluation.results import Evaluation, Row, compare
from roe.evaluation.scoring import score_trials
from roe.evaluation.tables import Table
from roe.evaluation.verification import evaluate

__all__ = [
    "Evaluation",
    "Identification",
    "Report",
    "Robustness",
    "Row",
    "Table",
    "compare",
    "evaluate",
    "identify",
    "rawnet3_benchmark",
    "robustness",
    "score_trials",
]
