"""The two-party template and its bytes, laid out in docs/two-party-protocol.md.

    header | scheme's digest | salt | masked label | holder's ticket | q − both pads | HMAC-SHA-256

Every later release must open these bytes.
"""

from __future__ import annotations

import hmac
import struct
from typing import NamedTuple

import numpy as np

from roe._checks import Array
from roe.errors import AuthenticationError, TemplateError
from roe.keys import Key, as_key
from roe.schemes.masked import MAX_DIM, pad
from roe.split.messages import ID_BYTES, LABEL_BYTES, TICKET_BYTES
from roe.templates.format import (
    MAX_RECORDINGS,
    SALT_BYTES,
    TAG_BYTES,
    Context,
    as_stored,
    context_parts,
)

MAGIC = b"RO2"
VERSION = 1
DIGEST_BYTES = 8
# magic, version, dim, recordings, and the fields named above
_HEAD = struct.Struct(f">3sBHH{DIGEST_BYTES}s{SALT_BYTES}s{LABEL_BYTES}s{TICKET_BYTES}s")


class Share(NamedTuple):
    """A template with the service's pad taken off. `values` still has the holder's pad."""

    n_enroll: int
    digest: bytes
    label: bytes
    ticket: bytes
    values: Array


class SplitTemplate:
    """A voice under two parties' pads. Store `to_bytes`; `verify` and `rekey` take those too."""

    def __init__(self, data: bytes) -> None:
        self._data = as_stored(data)
        if self._data[:3] != MAGIC or len(self._data) < _HEAD.size:
            raise TemplateError(
                "This is not a template of roe.split, or only its start. "
                "One from roe.enroll goes to roe.verify."
            )
        _, version, self._dim, self._n_enroll, *_ = _HEAD.unpack_from(self._data)
        if version != VERSION:
            raise TemplateError(
                f"The template has format version {version}, and this release reads {VERSION}. "
                "It is damaged, or roe needs upgrading."
            )
        if not 2 <= self.dim <= MAX_DIM or len(self._data) != _HEAD.size + 2 * self.dim + TAG_BYTES:
            raise TemplateError("The template is cut off, padded or damaged.")

    @classmethod
    def from_bytes(cls, data: bytes) -> SplitTemplate:
        """Return the template that `to_bytes` wrote."""
        return cls(data)

    def to_bytes(self) -> bytes:
        """Return the bytes to store. They hold neither key, nor the context."""
        return self._data

    @property
    def dim(self) -> int:
        """The number of stored values: the embedding's dimension, after any fitted map."""
        return int(self._dim)

    @property
    def n_enroll(self) -> int:
        """How many recordings were enrolled."""
        return int(self._n_enroll)

    @property
    def holder_key_id(self) -> str:
        """The `KeyHolder.key_id` of the holder's key that the template is under."""
        ticket: bytes = _HEAD.unpack_from(self._data)[-1]
        return ticket[:ID_BYTES].hex()

    @property
    def codes(self) -> Array:
        """The stored numbers, of shape (dim,)."""
        return np.frombuffer(self._data, "<u2", self.dim, _HEAD.size).astype(np.uint16)

    def is_under(self, key: Key, *, context: Context) -> bool:
        """Tell whether a service key opens this template. The check needs no holder or voice.

        Parameters
        ----------
        key : Key
            A key of the service's.
        context : str, int or a tuple of them
            As given to `enroll`.
        """
        *_, salt, _label, _ticket = _HEAD.unpack_from(self._data)
        expected = _tag(_own_key(key, salt, context), self._data[:-TAG_BYTES])
        return hmac.compare_digest(expected, self._data[-TAG_BYTES:])

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SplitTemplate) and self._data == other._data

    def __hash__(self) -> int:
        return hash(self._data)

    def __repr__(self) -> str:
        return f"SplitTemplate(dim={self.dim}, {len(self._data)} bytes)"


def seal(share: Share, key: Key, context: Context, salt: bytes) -> SplitTemplate:
    """Return the template for a given salt: the core that known-answer vectors pin."""
    own = _own_key(key, salt, context)
    dim = len(share.values)
    fields = min(share.n_enroll, MAX_RECORDINGS), share.digest, salt, _mask(share.label, own)
    body = _HEAD.pack(MAGIC, VERSION, dim, *fields, share.ticket)
    body += (share.values - pad(own, dim)).astype("<u2").tobytes()
    return SplitTemplate(body + _tag(own, body))


def open_share(template: SplitTemplate | bytes, key: Key, context: Context) -> Share:
    """Authenticate a template, and take the service's pad off it."""
    template = template if isinstance(template, SplitTemplate) else SplitTemplate(template)
    if not template.is_under(key, context=context):
        raise AuthenticationError(
            "The template is under another key or context, or has been changed. Use the context "
            "given to enroll, and the service's key from enroll or from the template's last rekey. "
            "If a rotation was interrupted, run it again with the same keys."
        )
    *_, n_enroll, digest, salt, label, ticket = _HEAD.unpack_from(template.to_bytes())
    own = _own_key(key, salt, context)
    return Share(
        n_enroll, digest, _mask(label, own), ticket, template.codes + pad(own, template.dim)
    )


def _own_key(key: Key, salt: bytes, context: Context) -> Key:
    return as_key(key).derive("split/service", salt, *context_parts(context))


def _mask(label: bytes, own: Key) -> bytes:
    return bytes(a ^ b for a, b in zip(label, own.stream("label", LABEL_BYTES), strict=True))


def _tag(own: Key, body: bytes) -> bytes:
    return hmac.digest(own.stream("tag", TAG_BYTES), body, "sha256")
