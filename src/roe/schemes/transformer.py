"""Any scheme as a scikit-learn transformer."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, TransformerMixin

from roe._checks import Array
from roe.keys import Key
from roe.schemes.base import Scheme, as_scheme


class HashTransformer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Hash embeddings as a step of a scikit-learn ``Pipeline``. It has nothing to learn.

    Parameters
    ----------
    scheme : Scheme
        The hash.
    key : Key
        Shared by all rows. A pickled pipeline contains it.

    Examples
    --------
    >>> from sklearn.decomposition import PCA
    >>> from sklearn.pipeline import make_pipeline
    >>> hashing = roe.HashTransformer(roe.RoE(k=8), roe.Key.from_seed(0))
    >>> make_pipeline(PCA(32), hashing).fit_transform(roe.datasets.builtin().embeddings).shape
    (416, 512)
    """

    def __init__(self, scheme: Scheme, key: Key) -> None:
        self.scheme = scheme
        self.key = key

    def fit(self, X: ArrayLike, y: object = None) -> HashTransformer:
        """Return this transformer unchanged."""
        return self

    def transform(self, X: ArrayLike) -> Array:
        """Return codes of shape (n, m) for embeddings of shape (n, dim)."""
        return as_scheme(self.scheme).hash(X, self.key)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.transformer_tags.preserves_dtype = []
        return tags
