"""Enrolling a voice and verifying a claim."""

import secrets
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import ArrayLike

from roe.errors import EmbeddingError, ParameterError
from roe.errors.checks import Array, real
from roe.hashing.embeddings import checked_embeddings, unit
from roe.keys import Key
from roe.schemes import DenseRoE, Scheme
from roe.schemes.base import as_scheme
from roe.templates.format import SALT_BYTES, Context, Template, seal, template_keys

DEFAULT_SCHEME = DenseRoE()


@dataclass(frozen=True)
class Decision:
    """The outcome of `verify`. ``bool(decision)`` is `accepted`.

    Attributes
    ----------
    score : float
        For the service alone, and so not printed: from their scores, a claimant can rebuild the
        enrolled embedding.
    accepted : bool
        Whether the score reaches the threshold.
    """

    score: float = field(repr=False)
    accepted: bool

    def __bool__(self) -> bool:
        return self.accepted


def enroll(
    x: ArrayLike, key: Key, scheme: Scheme = DEFAULT_SCHEME, *, context: Context
) -> Template:
    """Make a template under a fresh salt, so that no two templates share parameters.

    Parameters
    ----------
    x : array_like of shape (dim,) or (n, dim)
        One person's embeddings. Several are normalised and averaged.
    key : Key
        The service's key.
    scheme : Scheme
        How to hash.
    context : str or tuple of str
        Authenticated and not stored. Give the user's name, ``encoder.id`` and an enrolment
        counter, so that the template fails in another's row, with another encoder, or once revoked.

    Returns
    -------
    Template

    Examples
    --------
    >>> x, key = roe.datasets.builtin().embeddings, roe.Key.generate()
    >>> roe.enroll(x[:3], key, context=("alice", "1"))
    Template(DenseRoE(m=None, k=256), dim=256, 339 bytes)
    """
    return enroll_with_salt(x, key, scheme, context, secrets.token_bytes(SALT_BYTES))


def enroll_with_salt(
    x: ArrayLike, key: Key, scheme: Scheme, context: Context, salt: bytes
) -> Template:
    """Return the template for a given salt: the core that known-answer vectors pin."""
    x = checked_embeddings(x)
    if x.ndim > 2 or not x.size:
        raise EmbeddingError(f"enroll takes shape (dim,) or (n, dim) with n ≥ 1, not {x.shape}.")
    hash_key, tag_key = template_keys(key, salt, context)
    codes = np.asarray(as_scheme(scheme).hash(average(np.atleast_2d(x)), hash_key))
    return seal(scheme, x.shape[-1], salt, codes, tag_key)


def verify(
    template: Template | bytes, y: ArrayLike, key: Key, *, threshold: float, context: Context
) -> Decision:
    """Decide whether a probe is the enrolled voice.

    Parameters
    ----------
    template : Template or bytes
        The claimed user's template.
    y : array_like of shape (dim,)
        The probe's embedding.
    key : Key
        The key given to `enroll`.
    threshold : float
        From `calibrate`, for this encoder, scheme and number of enrolment recordings.
    context : str or tuple of str
        The context given to `enroll`.

    Returns
    -------
    Decision

    Raises
    ------
    AuthenticationError
        For a wrong key or context, or a changed template. None of them gives a low score.

    Examples
    --------
    >>> data, key = roe.datasets.builtin(), roe.Key.generate()
    >>> threshold = roe.calibrate(data.embeddings, data.speakers).threshold
    >>> template = roe.enroll(data.embeddings[0], key, context="alice")
    >>> bool(roe.verify(template, data.embeddings[-1], key, threshold=threshold, context="alice"))
    False
    """
    threshold = real(threshold, "threshold")
    template = template if isinstance(template, Template) else Template.from_bytes(template)
    hash_key = template.derived_key(key, context)
    y = checked_embeddings(y, template.dim)
    if y.size != template.dim:
        raise EmbeddingError(f"verify takes one embedding, not shape {y.shape}. Call it for each.")
    score = float(template.scheme.score(template.codes, y.ravel(), hash_key))
    if not np.isfinite(score):
        raise ParameterError(f"{template.scheme!r} gave the score {score}, which decides nothing.")
    return Decision(score, score >= threshold)


def average(x: Array) -> Array:
    """Return shape (..., dim) from (..., n, dim): one as it is, or several normalised."""
    mean: Array = x[..., 0, :] if x.shape[-2] == 1 else unit(x).mean(axis=-2)
    return mean.astype(np.float32)
