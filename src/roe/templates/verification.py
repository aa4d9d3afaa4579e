"""Enrolling a voice, verifying a claim and changing the key."""

from __future__ import annotations

import secrets
from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from roe._checks import Array, real
from roe._embeddings import as_matrix, checked_embeddings
from roe.calibration.operating_point import OperatingPoint, difference
from roe.errors import AuthenticationError, EmbeddingError, ParameterError
from roe.keys import Key
from roe.schemes import Scheme
from roe.schemes.base import as_scheme
from roe.schemes.builtin import DEFAULT_SCHEME
from roe.schemes.keyed import Keyed, codes_and_probes
from roe.templates.format import (
    SALT_BYTES,
    Contents,
    Context,
    Template,
    as_stored,
    context_parts,
    holds_builtin_scheme,
    seal,
)


@dataclass(frozen=True, eq=False)
class Decision:
    """The outcome of an attempt. ``bool(decision)`` and ``decision == True`` are `accepted`.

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

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Decision):
            return (self.score, self.accepted) == (other.score, other.accepted)
        return self.accepted == other  # so that `decision == True` works

    def __hash__(self) -> int:
        return hash(self.accepted)


def enroll(
    x: ArrayLike, key: Key, scheme: Scheme = DEFAULT_SCHEME, *, context: Context
) -> Template:
    """Make a template under a fresh hashing key, so that no two templates share parameters.

    Parameters
    ----------
    x : array_like of shape (dim,) or (n, dim)
        One person's embeddings. Several are averaged, unless the scheme defines `enroll_with`.
    key : Key
        The service's key.
    scheme : Scheme
        How to hash.
    context : str, int or a tuple of them
        Authenticated and not stored. Give the user's name, ``encoder.id`` and an enrolment
        counter, so that the template fails in another's row, with another encoder, or once revoked.

    Returns
    -------
    Template

    Examples
    --------
    >>> x, key = roe.datasets.builtin().embeddings, roe.Key.generate()
    >>> roe.enroll(x[:3], key, context=("alice", 1))
    Template(DenseRoE(m=None, k=256), dim=256, 373 bytes)
    """
    salt = secrets.token_bytes(SALT_BYTES)
    return enroll_with_salt(x, key, scheme, context, salt, Key.generate())


def enroll_with_salt(
    x: ArrayLike,
    key: Key,
    scheme: Scheme,
    context: Context,
    salt: bytes,
    hash_key: Key,
) -> Template:
    """Return the template for given randomness: the core that test vectors pin."""
    rows = as_matrix(checked_embeddings(x))
    count, dim = rows.shape
    codes = Keyed(as_scheme(scheme), hash_key, dim).enroll_one(rows)
    return seal(Contents(scheme, dim, count, codes), key, context, salt, hash_key)


def verify(
    template: Template | bytes,
    y: ArrayLike,
    key: Key,
    *,
    threshold: float | OperatingPoint,
    context: Context,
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
    threshold : OperatingPoint or float
        From `calibrate`. A point refuses a template of another scheme or dimension, or of more
        enrolment recordings than it was calibrated for, and a context that does not name its
        encoder. A bare number gets none of these checks.
    context : str, int or a tuple of them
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
    >>> point = roe.calibrate(data)
    >>> context = ("alice", data.encoder, 1)
    >>> template = roe.enroll(data.embeddings[0], key, context=context)
    >>> bool(roe.verify(template, data.embeddings[-1], key, threshold=point, context=context))
    False
    """
    if not isinstance(template, Template):
        data = as_stored(template)
        scheme = threshold.scheme if isinstance(threshold, OperatingPoint) else None
        template = Template(data, None if holds_builtin_scheme(data) else scheme)
    keyed = Keyed(template.scheme, template.derived_key(key, context), template.dim)
    limit = threshold_for(threshold, template.scheme, template.dim, template.n_enroll, context)
    codes, probe = codes_and_probes(template.codes, as_probe(y, template.dim), template.scheme.bits)
    score = float(keyed.score(codes, probe))
    return Decision(score, score >= limit)


def rekey(template: Template | bytes, old_key: Key, new_key: Key, *, context: Context) -> Template:
    """Move a template to another key. Its codes stay as they are, and so does every score.

    A template that is already under `new_key` comes back unchanged, so an interrupted rotation can
    be run again. Delete the old template and its backups: with the old key, they still give the
    voice away, and without any key they can be linked to the new one by their codes.

    Parameters
    ----------
    template : Template or bytes
        In either format. For a fitted or custom scheme, pass a Template and not bytes.
    old_key, new_key : Key
        The template's current key, and the key to move it to.
    context : str, int or a tuple of them
        The context given to `enroll`.

    Returns
    -------
    Template

    Examples
    --------
    >>> x, old, new = roe.datasets.builtin().embeddings[0], roe.Key.generate(), roe.Key.generate()
    >>> template = roe.rekey(roe.enroll(x, old, context="alice"), old, new, context="alice")
    >>> roe.verify(template, x, new, threshold=0.9, context="alice")
    Decision(accepted=True)
    """
    template = template if isinstance(template, Template) else Template.from_bytes(template)
    try:
        hash_key = template.derived_key(old_key, context)
    except AuthenticationError:
        template.derived_key(new_key, context)  # raises if it is under neither key
        return template
    # The salt must be new: in format 1, the old salt and the old key give the hashing key.
    salt = secrets.token_bytes(SALT_BYTES)
    return seal(template._contents, new_key, context, salt, hash_key)


def threshold_for(
    threshold: float | OperatingPoint,
    scheme: Scheme,
    dim: int,
    n_enroll: int | None,
    context: Context,
) -> float:
    """Return a threshold as a number, if it was calibrated for a template like this."""
    if not isinstance(threshold, OperatingPoint):
        return real(threshold, "threshold")
    point = threshold
    if other := difference(point, scheme, dim):
        raise ParameterError(f"The threshold was calibrated for {other}. Calibrate again.")
    if (n_enroll or 0) > point.n_enroll:
        raise ParameterError(
            f"The threshold was calibrated for n_enroll={point.n_enroll}, and the template "
            f"averages {n_enroll} recordings, which raises impostors' scores. Calibrate again."
        )
    if point.encoder is not None and point.encoder not in context_parts(context):
        raise ParameterError(
            f"The threshold was calibrated for the encoder {point.encoder}, and the context does "
            "not name it. With another encoder, it would not hold its rate. Enrol with encoder.id "
            'as a part of the context, as in ("alice", encoder.id, 1). If this template is from '
            "that encoder but lacks its id, pass the number: threshold=point.threshold."
        )
    return point.threshold


def as_probe(y: ArrayLike, dim: int) -> Array:
    """Return one embedding of shape (dim,)."""
    y = checked_embeddings(y, dim)
    if y.size != dim:
        raise EmbeddingError(f"verify takes one embedding, not shape {y.shape}. Call it for each.")
    return y.ravel()
