"""The messages between a service and its key holder, laid out in docs/two-party-protocol.md.

    "ROEM" | version | kind | link | body | checksum

A link is the checksum of the message that this one answers, or random in the first of an exchange.
So a message fits at one place in one exchange. Checksums catch accidents, not forgers: the
transport must authenticate both ends.
"""

from __future__ import annotations

import hashlib
import struct
from enum import IntEnum
from typing import NamedTuple

from roe.errors import HolderError
from roe.schemes.masked import MAX_DIM
from roe.split.product import QUERY_BYTES, RESULT_BYTES

MAGIC = b"ROEM"
VERSION = 1
LINK_BYTES = LABEL_BYTES = 16
ID_BYTES = 8
TICKET_BYTES = 40  # the holder's key id, salt and tag
REQUEST = struct.Struct(f">{LABEL_BYTES}sH")  # what stands for the context, and the dimension
REFUSAL = struct.Struct(">BI")  # which of the SCOPES, and the seconds to wait
SCOPES = ("context", "total", "rotation")
_HEADER = struct.Struct(f">4sBB{LINK_BYTES}s")


class Kind(IntEnum):
    """The kind of a message. The service sends the odd ones."""

    ENROLL = 1
    PAD = 2
    REKEY = 3
    ATTEMPT = 5
    ENCRYPTED_PAD = 6
    MASKED_SCORE = 7
    ENCRYPTED_PLACE = 8
    MASKED_DECISION = 9
    BIT = 10
    UNKNOWN_TICKET = 12
    TOO_MANY = 14
    ALREADY_ROTATED = 16
    NO_NEW_KEY = 18


_BODIES = {
    Kind.ENROLL: [REQUEST.size],
    Kind.PAD: range(TICKET_BYTES + 4, TICKET_BYTES + 2 * MAX_DIM + 1, 2),
    Kind.REKEY: [REQUEST.size + TICKET_BYTES],
    Kind.ATTEMPT: [REQUEST.size + TICKET_BYTES],
    Kind.ENCRYPTED_PAD: [QUERY_BYTES],
    Kind.MASKED_SCORE: [RESULT_BYTES],
    Kind.ENCRYPTED_PLACE: [QUERY_BYTES],
    Kind.MASKED_DECISION: [RESULT_BYTES],
    Kind.BIT: [1],
    Kind.UNKNOWN_TICKET: [0],
    Kind.TOO_MANY: [REFUSAL.size],
    Kind.ALREADY_ROTATED: [0],
    Kind.NO_NEW_KEY: [0],
}
MAX_BYTES = _HEADER.size + QUERY_BYTES + LINK_BYTES


class Message(NamedTuple):
    """A message that has passed its checks."""

    kind: Kind
    link: bytes
    body: bytes
    checksum: bytes


def write(kind: Kind, link: bytes, body: bytes = b"") -> bytes:
    """Return a message's bytes, which end in its checksum."""
    data = _HEADER.pack(MAGIC, VERSION, kind, link) + body
    return data + hashlib.sha256(data).digest()[:LINK_BYTES]


def read(data: object) -> Message:
    """Return a message that is whole and of its kind's size."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise HolderError(f"A message is bytes, not a {type(data).__name__}. Check the transport.")
    if len(data) > MAX_BYTES:
        raise HolderError(f"A message of {len(data):,} bytes is past the limit of {MAX_BYTES:,}.")
    content = bytes(data)[:-LINK_BYTES]
    checksum = bytes(data)[-LINK_BYTES:]
    if len(content) < _HEADER.size or hashlib.sha256(content).digest()[:LINK_BYTES] != checksum:
        raise HolderError("A message is empty, cut off or damaged. Start the exchange again.")
    magic, version, kind, link = _HEADER.unpack_from(content)
    body = content[_HEADER.size :]
    if (magic, version) != (MAGIC, VERSION):
        raise HolderError(f"A message is not of version {VERSION}. Run one release at both ends.")
    if len(body) not in _BODIES.get(kind, ()):
        raise HolderError("A message is of an unknown kind, or not of its kind's size.")
    return Message(Kind(kind), link, body, checksum)
