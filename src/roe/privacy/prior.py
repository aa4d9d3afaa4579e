"""The attacker's prior over embeddings: a Gaussian fitted to other speakers."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from roe._checks import Array
from roe._embeddings import unit

SHRINKAGE = 0.3  # toward a sphere: a few dozen speakers do not span the space of voices


@dataclass(frozen=True, eq=False)
class Prior:
    """The mean, covariance and expected sorted values of embeddings at unit length."""

    mean: Array
    covariance: Array
    quantiles: Array
    non_negative: bool = False
    length: float = 1.0
    zeros: float = 0.0
    known: Array = field(default_factory=lambda: np.empty((0, 0)))

    @classmethod
    def fit(cls, embeddings: Array) -> Prior:
        """Return the prior of embeddings of shape (n, dim)."""
        x = unit(embeddings)
        lengths = np.linalg.norm(embeddings.astype(np.float64), axis=1)
        covariance = shrunk(np.cov(x.T, bias=True))
        return cls(
            mean=x.mean(axis=0),
            covariance=covariance,
            quantiles=np.sort(x).mean(axis=0),
            non_negative=bool(x.min() >= 0),
            length=float(np.median(lengths)),
            zeros=float(np.mean(x == 0)),
            known=embeddings,
        )

    @classmethod
    def ignorant(cls, dim: int, *, non_negative: bool = False) -> Prior:
        """Return the prior of independent normal values, or of their positive parts."""
        from scipy.special import ndtri

        share = 1 / np.pi if non_negative else 0.0  # of the energy, in the mean
        mean = np.full(dim, np.sqrt(share / dim))
        covariance = np.eye(dim) * (1 - share) / dim
        values = ndtri((np.arange(dim) + 0.5) / dim).clip(0 if non_negative else -np.inf)
        return cls(mean, covariance, unit(values), non_negative)

    @cached_property
    def precision(self) -> Array:
        """The inverse of the covariance."""
        return np.linalg.inv(self.covariance)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """Return plausible embeddings: draws from the Gaussian, half of them near known ones."""
        x = rng.standard_normal((count, len(self.mean))) @ np.linalg.cholesky(self.covariance).T
        if len(self.known):
            near = unit(self.known[rng.integers(len(self.known), size=count // 2)]) - self.mean
            x[1::2] = np.sqrt(0.5) * (x[1::2] + near)
        x += self.mean
        return self.as_probes(np.maximum(x, 0) if self.non_negative else x)

    def as_probes(self, x: Array) -> Array:
        """Return guesses at the usual length, and never so flat that a scheme would refuse them."""
        lengths = np.sqrt(np.einsum("...i,...i", x, x, dtype=np.float64, casting="same_kind"))
        out: Array = (x * (self.length / np.maximum(lengths, 1e-30))[..., None]).astype(np.float32)
        out[..., 0] += 1e-3 * self.length * (np.ptp(out, axis=-1) < 1e-6 * self.length)
        return out

    def posterior(self, gram: Array, moment: Array, noise: float) -> Array:
        """Return the expected x given b = A x + noise, from AᵀA, Aᵀb and the noise's variance."""
        surprise = (moment - gram @ self.mean) / noise
        estimate: Array = self.mean + np.linalg.solve(self.precision + gram / noise, surprise)
        return np.maximum(estimate, 0) if self.non_negative else estimate


def with_zeros(x: Array, share: float) -> Array:
    """Set the smallest values to exactly zero. Where zeros tie, ranks depend on that."""
    return np.where(np.abs(x) < np.quantile(np.abs(x), share, axis=-1, keepdims=True), 0, x)


def shrunk(covariance: Array) -> Array:
    """Return a covariance shrunk toward the identity, which makes it invertible."""
    sphere = np.eye(len(covariance)) * max(np.trace(covariance), 1e-6) / len(covariance)
    pulled: Array = (1 - SHRINKAGE) * covariance + SHRINKAGE * sphere
    return pulled
