"""The service's side. `ask` takes bytes to the holder, and returns its reply."""

from __future__ import annotations

import secrets
import warnings
from collections.abc import Callable
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from roe._checks import described, whole
from roe._embeddings import as_matrix, average_of, checked_embeddings
from roe.calibration.operating_point import OperatingPoint
from roe.errors import (
    AuthenticationError,
    HolderError,
    ParameterError,
    RoeError,
    TemplateError,
    TooManyAttemptsError,
)
from roe.keys import Key, as_key
from roe.schemes import Fitted, Scheme
from roe.schemes.fitted import after_map
from roe.schemes.identity import Identity
from roe.schemes.masked import MAX_DIM, MODULUS, Masked, as_score, quantised
from roe.split import messages, product
from roe.split.ciphertexts import DEGREE, library
from roe.split.format import DIGEST_BYTES, Share, SplitTemplate, open_share, seal
from roe.split.holder import key_id
from roe.split.messages import (
    LABEL_BYTES,
    LINK_BYTES,
    REFUSAL,
    REQUEST,
    SCOPES,
    TICKET_BYTES,
    Kind,
    Message,
)
from roe.templates.format import SALT_BYTES, Context, context_parts
from roe.templates.verification import as_probe, threshold_for

Ask: TypeAlias = Callable[[bytes], bytes]

PLAIN = Masked()


def enroll(
    x: ArrayLike, key: Key, ask: Ask, *, context: Context, scheme: Scheme = PLAIN
) -> SplitTemplate:
    """Make a template that neither party can open alone.

    Parameters
    ----------
    x : array_like of shape (dim,) or (n, dim)
        One person's embeddings, of at most 4,096 dimensions. Several are averaged.
    key : Key
        The service's own key.
    ask : function of bytes
        Reaches `KeyHolder.answer`, over a transport that is authenticated and encrypted.
    context : str, int or a tuple of them
        As in `roe.enroll`. The holder sees only a keyed digest of it.
    scheme : Scheme
        `Masked`, or ``roe.fit(Masked(), train)``.

    Returns
    -------
    SplitTemplate
    """
    library()
    _check(scheme)
    rows = as_matrix(checked_embeddings(x))
    q = quantised(after_map(scheme, average_of(rows)))
    label = as_key(key).derive("split/label", *context_parts(context)).to_bytes()[:LABEL_BYTES]
    whole(len(q), "dim", 2, MAX_DIM)
    share = Share(len(rows), _digest(scheme), label, b"", q)
    reply = _begin(ask, Kind.ENROLL, share, Kind.PAD)
    return _seal(_with_ticket(share, reply), key, context)


def verify(
    template: SplitTemplate | bytes,
    y: ArrayLike,
    key: Key,
    ask: Ask,
    *,
    threshold: float | OperatingPoint,
    context: Context,
    scheme: Scheme | None = None,
) -> bool:
    """Decide whether a probe is the enrolled voice. Neither party sees the score.

    The decision is `Masked`'s, except that it can reject a score up to 0.0005 above the threshold.

    Parameters
    ----------
    template : SplitTemplate or bytes
        The claimed user's template.
    y : array_like of shape (dim,)
        The probe's embedding.
    key : Key
        The service's key: the key given to `enroll`, or the latest ``new_key`` given to `rekey`.
    ask, context
        As given to `enroll`.
    threshold : OperatingPoint or float
        From ``roe.calibrate(data, scheme=Masked())``.
    scheme : Scheme, optional
        The fitted scheme given to `enroll`, if the threshold is a bare number.

    Returns
    -------
    bool

    Raises
    ------
    AuthenticationError
        For a wrong key on either side, a wrong context or a changed template.
    TooManyAttemptsError
        If one of the holder's limits is reached. Its ``retry_after`` gives the seconds to wait.
    HolderError
        If the holder does not answer, or a message is damaged.
    """
    library()
    share = open_share(template, key, context)
    scheme = scheme or getattr(threshold, "scheme", None) or PLAIN
    _check(scheme)
    if _digest(scheme) != share.digest:
        raise TemplateError(
            f"The template was not enrolled with {scheme!r}, but with another map. Pass that as "
            "scheme=, or a point that was calibrated with it."
        )
    dim = scheme.fitted_map.shape[0] if scheme.fitted_map else len(share.values)
    limit = threshold_for(threshold, scheme, dim, share.n_enroll, context)
    probe = quantised(after_map(scheme, as_probe(y, dim)))

    # The holder adds pad·y, and so learns u = q·y + shift, which is uniform.
    reply = _begin(ask, Kind.ATTEMPT, share, Kind.ENCRYPTED_PAD)
    shift = _uniform()
    offset = (shift + int(share.values.astype(np.int64) @ probe)) % MODULUS
    score = product.multiply(reply.body, probe, offset)
    reply = _exchange(ask, Kind.MASKED_SCORE, reply.checksum, score, Kind.ENCRYPTED_PLACE)

    # The holder secretly selects the block of 16 that holds u. A block passes if all its scores do.
    blocks = as_score(np.arange(MODULUS) - shift).reshape(DEGREE, -1)
    passes = 2 + (blocks.min(axis=1) >= limit)  # SEAL refuses a product with zero, hence the 2
    # The mask is uniform over all 16 bits. With a one-bit mask, a carry would show the decision.
    cover = _uniform()
    decision = product.multiply(reply.body, passes.astype(np.uint16), cover)
    reply = _exchange(ask, Kind.MASKED_DECISION, reply.checksum, decision, Kind.BIT)
    if reply.body[0] > 1:
        raise HolderError("The holder's last message is not one bit.")
    return bool((reply.body[0] ^ cover) & 1)


def rekey(
    template: SplitTemplate | bytes,
    key: Key,
    ask: Ask | None = None,
    *,
    context: Context,
    new_key: Key | None = None,
) -> SplitTemplate:
    """Move a template to new keys. Scores do not change, and nobody sees the voice.

    A template already under the new keys comes back unchanged, so an interrupted rotation can be
    run again. After a theft, cut the thief's access to the holder and rotate **both** keys: the
    key that was not stolen would open the thief's copy, if it leaked later. Then check each
    template's ``is_under`` and ``holder_key_id``, and destroy the old keys and templates.

    Parameters
    ----------
    template : SplitTemplate or bytes
        Under the old keys or the new ones.
    key : Key
        The service's key before this rotation.
    context : str, int or a tuple of them
        As given to `enroll`.
    ask : function of bytes, optional
        Reaches a holder that has its new key, and the old one among ``previous``. Leave it out to
        change the service's key alone.
    new_key : Key, optional
        The service's new key.

    Returns
    -------
    SplitTemplate

    Raises
    ------
    HolderError
        If there is nothing to rotate to: no `new_key`, and a holder with one key.
    """
    template = template if isinstance(template, SplitTemplate) else SplitTemplate(template)
    target = as_key(key if new_key is None else new_key)
    is_new_key = target != as_key(key)
    if ask is None and not is_new_key:
        raise ParameterError("There is nothing to rotate to. Pass ask, a new_key, or both.")
    needs_sealing = not template.is_under(target, context=context)
    share = open_share(template, key if needs_sealing else target, context)

    if ask is not None:
        reply = _begin(ask, Kind.REKEY, share, Kind.PAD, Kind.ALREADY_ROTATED, Kind.NO_NEW_KEY)
        if reply.kind == Kind.PAD:
            return _seal(_with_ticket(share, reply), target, context)
        if reply.kind == Kind.NO_NEW_KEY:
            cause = (
                f"The holder has only the key that the template is under, {template.holder_key_id}"
                ": do not delete it. To rotate it, start KeyHolder(new, previous=[old])."
            )
            if not is_new_key:
                raise HolderError(f"There is nothing to rotate to. {cause}")
            if needs_sealing:
                message = f"Only the service's key changes. {cause} Or leave out ask."
                warnings.warn(message, stacklevel=2)
    return _seal(share, target, context) if needs_sealing else template


def _with_ticket(share: Share, reply: Message) -> Share:
    """Take the holder's new ticket, and subtract the change in the holder's pad."""
    change = np.frombuffer(reply.body[TICKET_BYTES:], "<u2")
    if len(change) != len(share.values):
        raise HolderError("The holder's pad is not of the length that was asked for.")
    return share._replace(ticket=reply.body[:TICKET_BYTES], values=share.values - change)


def _seal(share: Share, key: Key, context: Context) -> SplitTemplate:
    if share.ticket.startswith(key_id(key)):
        raise ParameterError(
            "The holder has the service's key, so one theft would reveal every voice. Generate a "
            "key for each party."
        )
    return seal(share, key, context, secrets.token_bytes(SALT_BYTES))


def _begin(ask: Ask, kind: Kind, share: Share, *expected: Kind) -> Message:
    body = REQUEST.pack(share.label, len(share.values)) + share.ticket
    return _exchange(ask, kind, secrets.token_bytes(LINK_BYTES), body, *expected)


def _exchange(ask: Ask, kind: Kind, link: bytes, body: bytes, *expected: Kind) -> Message:
    if not callable(ask):
        raise ParameterError(
            "ask must be a function that reaches the holder, such as holder.answer."
        )
    request = messages.write(kind, link, body)
    try:
        answer = ask(request)
    except RoeError:
        raise
    except Exception as error:  # the transport is the caller's, and so are its errors
        raise HolderError(f"The key holder did not answer: {described(error)}") from error
    reply = messages.read(answer)
    if reply.link == request[-LINK_BYTES:]:
        if reply.kind in expected:
            return reply
        if reply.kind == Kind.UNKNOWN_TICKET:
            raise AuthenticationError(
                "The holder does not have the key that this template's holder_key_id names. If "
                "its rotation is not finished, give the holder that key among previous=. If it is, "
                "this is an old or stolen copy, which must keep failing."
            )
        if reply.kind == Kind.TOO_MANY and reply.body[0] < len(SCOPES):
            scope, retry_after = REFUSAL.unpack(reply.body)
            raise TooManyAttemptsError(SCOPES[scope], retry_after)
    raise HolderError("The holder's reply is to another message, or out of order. Start again.")


def _check(scheme: Scheme) -> None:
    if (scheme.scheme if isinstance(scheme, Fitted) else scheme) != PLAIN:
        raise ParameterError(
            f"Two parties compute Masked(), plain or fitted, and not {scheme!r}. Calibrate with "
            "scheme=roe.split.Masked()."
        )


def _digest(scheme: Scheme) -> bytes:
    return Identity.of(scheme).digest[:DIGEST_BYTES]


def _uniform() -> int:
    return int.from_bytes(secrets.token_bytes(2), "big")
