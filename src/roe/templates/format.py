"""The template and its bytes, laid out in docs/template-format.md.

    header | recordings | scheme, as JSON | salt | wrapped key | bit-packed codes | HMAC-SHA-256

The codes are hashed under a key of their own, which is stored wrapped, so that another service key
can take over without touching them. Format 1 has neither that key nor the count of recordings: its
hashing key is derived from the salt. Every later release must open both formats.
"""

from __future__ import annotations

import hmac
import struct
from typing import Any, NamedTuple

import numpy as np

from roe._checks import Array, shown, whole
from roe._limits import setting
from roe.errors import AuthenticationError, ParameterError, TemplateError
from roe.keys import KEY_BYTES, Key, as_key
from roe.schemes.base import Scheme, as_scheme
from roe.schemes.checks import checked_bits
from roe.schemes.description import Description, is_builtin
from roe.schemes.identity import Identity

Context = str | int | tuple[str | int, ...]

MAGIC = b"ROE"
VERSION = 2
SALT_BYTES = 16
TAG_BYTES = 32
MAX_DESCRIPTION = 4096
MAX_RECORDINGS = 65_535

# magic, version, dim, m, type of a code, bits stored of each, length of the scheme's description
_HEADER = struct.Struct(">3sBHIBBH")
_CODE_TYPES = [np.dtype(name) for name in "u1 u2 u4 u8 i1 i2 i4 i8 f2 f4 f8 bool".split()]


class Contents(NamedTuple):
    """The parts of a template that a new key leaves alone. n_enroll is 0 where it is not known."""

    scheme: Scheme
    dim: int
    n_enroll: int
    codes: Array


class _Header(NamedTuple):
    version: int
    dim: int
    m: int
    dtype: np.dtype[Any]
    bits: int
    description_bytes: int

    def fields(self, data: bytes) -> tuple[bytes, ...]:
        layout = _layout(self.version, self.description_bytes, self.m * self.bits)
        return struct.unpack_from(layout, data, _HEADER.size)


class Template:
    """A protected voice, as `enroll` returns it. Store `to_bytes`; read it with `from_bytes`.

    Parsing checks the layout alone. The contents are authenticated when a key is presented, by
    `verify`, `rekey` or `derived_key`.
    """

    def __init__(self, data: bytes, scheme: Scheme | None = None) -> None:
        self._data = as_stored(data)
        header = _read_header(self._data)
        self._version = header.version
        count, description, self._salt, self._wrapped, packed, _ = header.fields(self._data)
        remedy = "Template.from_bytes(data, scheme=...)"
        scheme = Identity(description).scheme(scheme and as_scheme(scheme), remedy)
        codes = _unpack(packed, header.m, header.dtype, header.bits)
        self._contents = Contents(scheme, header.dim, int.from_bytes(count, "big"), codes)

    @classmethod
    def from_bytes(cls, data: bytes, scheme: Scheme | None = None) -> Template:
        """Return the template that `to_bytes` wrote.

        Parameters
        ----------
        data : bytes
            The whole template.
        scheme : Scheme, optional
            Needed for a fitted or custom scheme: the scheme that was given to `enroll`.
        """
        return cls(data, scheme)

    def to_bytes(self) -> bytes:
        """Return the bytes to store. They hold neither the service's key nor the context."""
        return self._data

    @property
    def scheme(self) -> Scheme:
        """The scheme that made the codes."""
        return self._contents.scheme

    @property
    def dim(self) -> int:
        """Dimension of the enrolled embedding."""
        return self._contents.dim

    @property
    def n_enroll(self) -> int | None:
        """How many recordings were enrolled; None for a template of format 1."""
        return self._contents.n_enroll or None

    @property
    def codes(self) -> Array:
        """The codes, of shape (m,)."""
        return self._contents.codes.copy()

    def derived_key(self, key: Key, context: Context) -> Key:
        """Authenticate the template, and return the key that its codes are hashed under.

        Parameters
        ----------
        key : Key
            The key given to `enroll`.
        context : str, int or a tuple of them
            The context given to `enroll`.
        """
        labels: tuple[bytes | str, ...] = (self._salt, *context_parts(context))
        body = self._data[:-TAG_BYTES]
        if self._version == 1:
            tags = [_tag(as_key(key).derive("template/tag", *labels), body)]
        else:
            descriptions = Description(self.scheme).authenticated
            tags = [_tag(_tag_key(as_key(key), one, labels), body) for one in descriptions]
        if not any(hmac.compare_digest(tag, self._data[-TAG_BYTES:]) for tag in tags):
            raise AuthenticationError(
                "The template was made under another key or context, or has been changed. Use "
                "the context given to enroll, and the key from enroll or from the last rekey."
                + _about_attributes(self.scheme)
            )
        if self._version == 1:
            return key.derive("template/hash", *labels)
        return Key(_wrap(self._wrapped, key, labels))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Template) and self._data == other._data

    def __hash__(self) -> int:
        return hash(self._data)

    def __repr__(self) -> str:
        return f"Template({self.scheme!r}, dim={self.dim}, {len(self._data)} bytes)"


def context_parts(context: Context) -> tuple[str, ...]:
    """Return a context as text. An integer counts as its decimal digits."""
    parts = context if isinstance(context, tuple) else (context,)
    usable = all(isinstance(p, str | int | np.integer) and not isinstance(p, bool) for p in parts)
    if not usable or not any(map(str, parts)):
        raise ParameterError(
            "context must be a string or a tuple of strings and integers, and not empty: for "
            f'example ("alice", encoder.id, 1), not {shown(context)}.'
        )
    return tuple(p if isinstance(p, str) else str(int(p)) for p in parts)


def holds_builtin_scheme(data: bytes) -> bool:
    """Tell whether a template's bytes are enough to make its scheme."""
    return Identity(_read_header(data).fields(data)[1]).builtin() is not None


def as_stored(data: object) -> bytes:
    """Return a stored template's bytes."""
    # A template of the wrong kind is converted too, so that its first bytes give a clear error.
    if hasattr(data, "to_bytes") and hasattr(data, "codes"):
        data = data.to_bytes()
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TemplateError(
            f"A stored template is bytes, not a {type(data).__name__}. Keep it in a binary "
            "file or a BLOB column."
        )
    return bytes(data)


def seal(contents: Contents, key: Key, context: Context, salt: bytes, hash_key: Key) -> Template:
    """Return the authenticated template."""
    scheme, dim, n_enroll, codes = contents
    if codes.ndim != 1 or codes.dtype not in _CODE_TYPES:
        raise ParameterError(
            f"{scheme!r} must hash one embedding to numbers of shape (m,), not to "
            f"{codes.dtype} of shape {codes.shape}."
        )
    m = setting("m", len(codes))
    description = Description(scheme)
    length = whole(len(description.stored), "The length of the settings", 1, MAX_DESCRIPTION)
    bits = checked_bits(scheme, codes)
    labels: tuple[bytes | str, ...] = (salt, *context_parts(context))
    body = b"".join(
        [
            _HEADER.pack(MAGIC, VERSION, dim, m, _CODE_TYPES.index(codes.dtype), bits, length),
            min(n_enroll, MAX_RECORDINGS).to_bytes(2, "big"),
            description.stored,
            salt,
            _wrap(hash_key.to_bytes(), as_key(key), labels),
            _pack(codes, bits),
        ]
    )
    tag = _tag(_tag_key(key, description.authenticated[0], labels), body)
    return Template(body + tag, scheme)


def stored_size(scheme: Scheme, codes: Array) -> tuple[int, int]:
    """Return the bytes that one embedding's codes take, alone and in a whole template."""
    bits = codes.shape[-1] * checked_bits(scheme, codes)
    layout = _layout(VERSION, len(Description(scheme).stored), bits)
    return (bits + 7) // 8, _HEADER.size + struct.calcsize(layout)


def _layout(version: int, description: int, bits: int) -> str:
    """Return the sizes of all that follows the header."""
    count, wrapped = (0, 0) if version == 1 else (2, KEY_BYTES)
    return f"{count}s{description}s{SALT_BYTES}s{wrapped}s{(bits + 7) // 8}s{TAG_BYTES}s"


def _wrap(secret: bytes, key: Key, labels: tuple[bytes | str, ...]) -> bytes:
    """Wrap or unwrap. The labels include a fresh salt, so no pad is used twice."""
    pad = key.derive("template/2/wrap", *labels).to_bytes()
    return bytes(a ^ b for a, b in zip(secret, pad, strict=True))


def _tag_key(key: Key, description: bytes, labels: tuple[bytes | str, ...]) -> Key:
    return key.derive("template/2/tag", description, *labels)


def _tag(tag_key: Key, body: bytes) -> bytes:
    return hmac.digest(tag_key.to_bytes(), body, "sha256")


def _about_attributes(scheme: Scheme) -> str:
    if is_builtin(scheme):
        return ""
    return (
        " The scheme's secret fields and public attributes must also be as they were then. Start "
        "the name of one that changes, such as a counter or a cache, with an underscore."
    )


def _read_header(data: bytes) -> _Header:
    if data[:3] == b"RO2":
        raise TemplateError("This template is for two parties. Pass it to roe.split's functions.")
    if data[:3] != MAGIC or len(data) < _HEADER.size:
        raise TemplateError("These bytes are not a roe template, or only the start of one.")
    _, version, dim, m, kind, bits, length = _HEADER.unpack_from(data)
    if not 1 <= version <= VERSION:
        raise TemplateError(
            f"The template has format version {version}, and this release reads 1 to {VERSION}. "
            "It is damaged, or roe needs upgrading."
        )
    try:
        dtype = _CODE_TYPES[whole(kind, "code type", 0, len(_CODE_TYPES) - 1)]
        whole(bits, "bits", 1, 8 * dtype.itemsize)
        setting("dim", dim)
        setting("m", m)
        whole(length, "scheme length", 1, MAX_DESCRIPTION)
    except ParameterError as error:
        raise TemplateError(f"The template's header is damaged: {error}") from error
    size = _HEADER.size + struct.calcsize(_layout(version, length, m * bits))
    if len(data) != size:
        raise TemplateError(
            f"The template has {len(data)} bytes where its header needs {size}: it is cut off, "
            "padded or damaged."
        )
    return _Header(version, dim, m, dtype, bits, length)


def _pack(codes: Array, bits: int) -> bytes:
    data = codes.astype(codes.dtype.newbyteorder(">")).view(np.uint8)
    return np.packbits(np.unpackbits(data).reshape(len(codes), -1)[:, -bits:]).tobytes()


def _unpack(data: bytes, m: int, dtype: np.dtype[Any], bits: int) -> Array:
    wide = np.zeros((m, 8 * dtype.itemsize), np.uint8)
    wide[:, -bits:] = np.unpackbits(np.frombuffer(data, np.uint8), count=m * bits).reshape(m, bits)
    return np.packbits(wide).view(dtype.newbyteorder(">")).astype(dtype)
