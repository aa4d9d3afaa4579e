"""The key holder's side."""

from __future__ import annotations

import hmac
import logging
import secrets
import time
import warnings
from collections import OrderedDict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from roe._checks import Array, shown
from roe._forks import new_lock
from roe.errors import HolderError, ParameterError, TooManyAttemptsError
from roe.keys import Key, as_key
from roe.schemes.masked import MAX_DIM, MODULUS, pad
from roe.split import messages, product
from roe.split.ciphertexts import DEGREE, library
from roe.split.limiter import Limiter
from roe.split.messages import ID_BYTES, LINK_BYTES, REFUSAL, REQUEST, SCOPES, Kind, Message

TOTAL = "1000/hour"
MAX_UNFINISHED = 256  # attempts
PATIENCE = 60  # seconds that an attempt may wait for its next message
REMEMBERED = 2**16  # first messages, so that a repeated one is refused
SALT_BYTES = TAG_BYTES = 16
MAX_WAIT = 2**32 - 1  # the most seconds that a reply can state


class _Waiting(NamedTuple):
    expects: Kind
    secret: Any
    length: int
    since: float


class KeyHolder:
    """The party that holds the second key. Run it on another machine than the service.

    While it follows the protocol, it learns no voice, score or decision. It does see when each
    context is tried, and whoever takes control of it can read the probes of those who speak
    meanwhile. It needs the "split" extra. Several threads may call `answer` at once.

    Parameters
    ----------
    key : Key
        For new templates. Generate it independently of the service's key.
    previous : list of Key
        Earlier keys, until `rekey` has moved every template off them.
    attempts : str, int or None
        The limits for each context, which count every attempt, passed or not. A whole number means
        so many an hour. None turns off all limits, `total` included.
    total : str, int or None
        The limits over all contexts. They slow a thief who questions the holder about every user.
    storage : str
        Where to count. With ``"redis://host:6379"`` the counts survive a restart and are shared
        between holders that have a key in common. Run Redis with ``appendonly yes`` and
        ``maxmemory-policy noeviction``. If it cannot be reached, the holder refuses.
    on_limit : function, optional
        Called with the `TooManyAttemptsError` of each request that a limit refuses. A ``scope`` of
        "total" may mean a theft. An exception from it is logged, and the request is still refused.

    Examples
    --------
    >>> ask = roe.split.KeyHolder(roe.Key.generate()).answer
    >>> key = roe.Key.generate()
    >>> template = roe.split.enroll([3.0, 4.0], key, ask, context="alice")
    >>> roe.split.verify(template, [4.0, 3.0], key, ask, threshold=0.9, context="alice")
    True
    """

    def __init__(
        self,
        key: Key,
        previous: Iterable[Key] = (),
        attempts: int | str | None = "5/hour;20/day",
        total: int | str | None = TOTAL,
        storage: str = "memory://",
        on_limit: Callable[[TooManyAttemptsError], object] | None = None,
    ) -> None:
        library()
        if on_limit is not None and not callable(on_limit):
            raise ParameterError(
                f"on_limit must be a function of one error, not {shown(on_limit)}."
            )
        if attempts is None and total not in (None, TOTAL):
            warnings.warn("attempts=None turns off all limits, so total is ignored.", stacklevel=2)
        keys = [key, *([previous] if isinstance(previous, Key) else previous or ())]
        self._key = key
        self._keys = {key_id(as_key(one)): one for one in keys}
        ids = [one.hex() for one in reversed(self._keys)]
        self._limiter = None if attempts is None else Limiter(attempts, total, storage, ids)
        self._attempts = attempts
        self._on_limit = on_limit
        self._lock = new_lock()
        self._waiting: OrderedDict[bytes, _Waiting] = OrderedDict()
        self._seen: OrderedDict[bytes, None] = OrderedDict()

    @property
    def key_id(self) -> str:
        """The public id of the newest key. Compare it with `SplitTemplate.holder_key_id`."""
        return key_id(self._key).hex()

    def answer(self, message: bytes) -> bytes:
        """Return the reply to a service's message.

        Parameters
        ----------
        message : bytes
            As the service passed it to its ``ask``.

        Raises
        ------
        HolderError
            For a message that is damaged, repeated or out of order, and if the store of the counts
            cannot be reached. A wrong key and a reached limit are replies, which raise at the
            service.
        """
        request = messages.read(message)
        if request.kind in (Kind.MASKED_SCORE, Kind.MASKED_DECISION):
            return self._continue_attempt(request)
        if request.kind not in (Kind.ENROLL, Kind.REKEY, Kind.ATTEMPT):
            raise HolderError("A message is a holder's reply, and not a service's request.")
        self._check_new(request)
        label, dim = REQUEST.unpack_from(request.body)
        ticket = request.body[REQUEST.size :]
        if not 2 <= dim <= MAX_DIM:
            raise HolderError(f"A message asks for {dim} dimensions, and the limit is {MAX_DIM}.")
        if request.kind == Kind.ENROLL:
            return self._new_ticket(request, label, np.zeros(dim, np.uint16))
        its_pad = self._open(ticket, label, dim)
        if its_pad is None:
            return messages.write(Kind.UNKNOWN_TICKET, request.checksum)
        if request.kind == Kind.REKEY:
            return self._rotate(request, label, ticket, its_pad)
        if self._limiter and (error := self._limiter.count_attempt(label)):
            return self._refuse(request, error)
        return self._send_encrypted(Kind.ENCRYPTED_PAD, request, its_pad)

    def _rotate(self, request: Message, label: bytes, ticket: bytes, old_pad: Array) -> bytes:
        """Move a ticket from a previous key to the newest, and in no other direction."""
        if len(self._keys) == 1:
            return messages.write(Kind.NO_NEW_KEY, request.checksum)
        if ticket.startswith(key_id(self._key)):
            return messages.write(Kind.ALREADY_ROTATED, request.checksum)
        if self._limiter and (error := self._limiter.count_rotation(ticket)):
            return self._refuse(request, error)
        return self._new_ticket(request, label, old_pad)

    def _new_ticket(self, request: Message, label: bytes, old_pad: Array) -> bytes:
        # The salt is the holder's own, or a service could ask for any template's pad.
        ticket, new_pad = issue(self._key, secrets.token_bytes(SALT_BYTES), label, len(old_pad))
        change = (new_pad - old_pad).astype("<u2").tobytes()
        return messages.write(Kind.PAD, request.checksum, ticket + change)

    def _refuse(self, request: Message, error: TooManyAttemptsError) -> bytes:
        body = REFUSAL.pack(SCOPES.index(error.scope), min(error.retry_after, MAX_WAIT))
        if self._on_limit is not None:
            try:
                self._on_limit(error)
            except Exception:
                logging.getLogger(__name__).exception("on_limit failed for: %s", error)
        return messages.write(Kind.TOO_MANY, request.checksum, body)

    def _continue_attempt(self, request: Message) -> bytes:
        with self._lock:
            waiting = self._waiting.pop(request.link, None)
        if (
            not waiting
            or waiting.expects != request.kind
            or time.monotonic() > waiting.since + PATIENCE
        ):
            raise HolderError("A message is repeated, out of order or too late. Start again.")
        value = product.decrypt(waiting.secret, request.body, waiting.length)
        if request.kind == Kind.MASKED_DECISION:
            return messages.write(Kind.BIT, request.checksum, bytes([value & 1]))
        place = np.arange(DEGREE) == value // (MODULUS // DEGREE)
        return self._send_encrypted(Kind.ENCRYPTED_PLACE, request, place.astype(np.uint16))

    def _send_encrypted(self, kind: Kind, request: Message, vector: Array) -> bytes:
        """Send an encrypted vector, and keep its key until the product comes back."""
        secret, body = product.encrypt(vector)
        now = time.monotonic()
        reply = messages.write(kind, request.checksum, body)
        with self._lock:
            self._waiting[reply[-LINK_BYTES:]] = _Waiting(Kind(kind + 1), secret, len(vector), now)
            while (
                len(self._waiting) > MAX_UNFINISHED
                or next(iter(self._waiting.values())).since < now - PATIENCE
            ):
                self._waiting.popitem(last=False)
        return reply

    def _open(self, ticket: bytes, label: bytes, dim: int) -> Array | None:
        """Return a ticket's pad, or None for another holder's, whose score would be random."""
        if (key := self._keys.get(ticket[:ID_BYTES])) is None:
            return None
        expected, its_pad = issue(key, ticket[ID_BYTES:-TAG_BYTES], label, dim)
        return its_pad if hmac.compare_digest(expected, ticket) else None

    def _check_new(self, request: Message) -> None:
        with self._lock:
            if request.checksum in self._seen:
                raise HolderError("A message is repeated. Start the exchange again.")
            self._seen[request.checksum] = None
            if len(self._seen) > REMEMBERED:
                self._seen.popitem(last=False)

    def __repr__(self) -> str:
        keys = f"key_id={self.key_id!r}, {len(self._keys) - 1} previous"
        return f"KeyHolder({keys}, attempts={self._attempts!r})"


def issue(key: Key, salt: bytes, label: bytes, dim: int) -> tuple[bytes, Array]:
    """Return the ticket and the pad for a salt: the core that known-answer vectors pin."""
    labels = salt, label, str(dim)
    tag = key.derive("split/holder/tag", *labels).to_bytes()[:TAG_BYTES]
    return key_id(key) + salt + tag, pad(key.derive("split/holder/pad", *labels), dim)


def key_id(key: Key) -> bytes:
    """Return a key's public id, with which its tickets start."""
    return key.derive("split/holder/id").to_bytes()[:ID_BYTES]
