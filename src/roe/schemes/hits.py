"""The result of a search."""

from __future__ import annotations

from typing import NamedTuple

from roe._checks import Array


class Hits(NamedTuple):
    """The best gallery entries, best first; of equal scores, the earlier row comes first.

    Attributes
    ----------
    indices : ndarray of shape (..., n)
        Rows of the gallery.
    scores : ndarray of shape (..., n)
        Their scores, as ``scheme.score`` gives them.
    """

    indices: Array
    scores: Array
