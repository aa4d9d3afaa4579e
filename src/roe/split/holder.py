"""The key holder's side."""

from __future__ import annotations

import hmac
import secrets
import threading
import time
from collections import Counter, OrderedDict, deque
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from roe._checks import Array, whole
from roe.errors import HolderError
from roe.keys import Key, as_key
from roe.schemes.masked import MAX_DIM, MODULUS, pad
from roe.split import messages, product
from roe.split.ciphertexts import DEGREE, library
from roe.split.messages import LINK_BYTES, REQUEST, Kind, Message

HOUR = 3600
MAX_UNFINISHED, PATIENCE = 256, 60  # attempts, and seconds for each to go on
REMEMBERED = 2**16  # first messages, so that a repeated one is refused
ID_BYTES, SALT_BYTES, TAG_BYTES = 8, 16, 16


class _Waiting(NamedTuple):
    expects: Kind
    secret: Any
    length: int
    since: float


class KeyHolder:
    """The party that holds the second key. Run it on another machine than the service.

    It learns no voice, score or decision, and needs the "split" extra. Several threads may call
    `answer` at once. It counts attempts in memory, so one process must serve each context.

    Parameters
    ----------
    key : Key
        For new templates.
    previous : list of Key
        Earlier keys, until `rekey` has moved every template off them.
    attempts : int or None
        How many it answers in any hour for one context, passed or not. None means no limit.

    Examples
    --------
    >>> ask, key = roe.split.KeyHolder(roe.Key.generate()).answer, roe.Key.generate()
    >>> template = roe.split.enroll([3.0, 4.0], key, ask, context="alice")
    >>> roe.split.verify(template, [4.0, 3.0], key, ask, threshold=0.9, context="alice")
    True
    """

    def __init__(self, key: Key, previous: Iterable[Key] = (), attempts: int | None = 20) -> None:
        library()
        keys = [key, *([previous] if isinstance(previous, Key) else previous or ())]
        self._key, self._keys = key, {key_id(as_key(one)): one for one in keys}
        self._limit = None if attempts is None else whole(attempts, "attempts", 1)
        self._lock = threading.Lock()
        self._waiting: OrderedDict[bytes, _Waiting] = OrderedDict()
        self._seen: OrderedDict[bytes, None] = OrderedDict()
        self._recent: deque[tuple[float, bytes]] = deque()
        self._counts: Counter[bytes] = Counter()

    def answer(self, message: bytes) -> bytes:
        """Return the reply to a service's message.

        Parameters
        ----------
        message : bytes
            As the service passed it to its ``ask``.

        Raises
        ------
        HolderError
            For a message that is damaged, repeated or out of order. A wrong key and too many
            attempts are replies, which raise at the service.
        """
        request = messages.read(message)
        if request.kind in (Kind.MASKED_SCORE, Kind.MASKED_DECISION):
            return self._go_on(request)
        if request.kind not in (Kind.ENROLL, Kind.REKEY, Kind.ATTEMPT):
            raise HolderError("A message is a holder's reply, and not a service's request.")
        self._check_new(request)
        (label, dim), ticket = REQUEST.unpack_from(request.body), request.body[REQUEST.size :]
        if not 2 <= dim <= MAX_DIM:
            raise HolderError(f"A message asks for {dim} dimensions, and the limit is {MAX_DIM}.")
        old = (
            np.zeros(dim, np.uint16)
            if request.kind == Kind.ENROLL
            else self._open(ticket, label, dim)
        )
        if old is None:
            return messages.write(Kind.UNKNOWN_TICKET, request.checksum)
        if request.kind != Kind.ATTEMPT:
            # The salt is the holder's own, or a service could ask for any template's pad.
            ticket, new = issue(self._key, secrets.token_bytes(SALT_BYTES), label, dim)
            return messages.write(
                Kind.PAD, request.checksum, ticket + (new - old).astype("<u2").tobytes()
            )
        if not self._count(label):
            return messages.write(Kind.TOO_MANY, request.checksum)
        return self._ask(Kind.ENCRYPTED_PAD, request, old)

    def _go_on(self, request: Message) -> bytes:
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
        return self._ask(Kind.ENCRYPTED_PLACE, request, place.astype(np.uint16))

    def _ask(self, kind: Kind, request: Message, vector: Array) -> bytes:
        """Send an encrypted vector, and keep its key until the product comes back."""
        (secret, body), now = product.encrypt(vector), time.monotonic()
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
        """Return a ticket's pad, if it is this holder's: a wrong pad would give a uniform score."""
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

    def _count(self, label: bytes) -> bool:
        """Count an attempt as it starts, and tell whether it is within the limit."""
        if self._limit is None:
            return True
        with self._lock:
            now = time.monotonic()
            while self._recent and self._recent[0][0] <= now - HOUR:
                self._counts[old := self._recent.popleft()[1]] -= 1
                if not self._counts[old]:
                    del self._counts[old]
            if self._counts[label] >= self._limit:
                return False
            self._recent.append((now, label))
            self._counts[label] += 1
            return True

    def __repr__(self) -> str:
        return f"KeyHolder({len(self._keys)} key(s), attempts={self._limit})"


def issue(key: Key, salt: bytes, label: bytes, dim: int) -> tuple[bytes, Array]:
    """Return the ticket and the pad for a salt: the core that known-answer vectors pin."""
    labels = salt, label, str(dim)
    tag = key.derive("split/holder/tag", *labels).to_bytes()[:TAG_BYTES]
    return key_id(key) + salt + tag, pad(key.derive("split/holder/pad", *labels), dim)


def key_id(key: Key) -> bytes:
    """Return what a ticket starts with."""
    return key.derive("split/holder/id").to_bytes()[:ID_BYTES]
