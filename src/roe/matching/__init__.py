"""Matchers: from two sets of codes to scores, where higher is more alike."""

from roe.matching.rank import rank_match
from roe.matching.soft import soft_match

__all__ = ["rank_match", "soft_match"]
