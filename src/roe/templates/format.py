"""The template and its bytes, laid out in docs/template-format.md.

    header | scheme, as JSON | salt | bit-packed codes | HMAC-SHA-256 of all before it

Every later release must open these bytes.
"""

from __future__ import annotations

import hmac
import json
import struct
from functools import lru_cache
from typing import Any

import numpy as np

from roe.errors import AuthenticationError, ParameterError, TemplateError
from roe.errors.checks import Array, whole
from roe.hashing.limits import setting
from roe.keys import Key, as_key
from roe.schemes import WTA, BioHash, DenseRoE, GRPIoM, IoM, RoE, Scheme
from roe.schemes.base import as_scheme, bits_per_code

Context = str | tuple[str, ...]

MAGIC = b"ROE"
VERSION = 1
SALT_BYTES = 16
TAG_BYTES = 32
MAX_DESCRIPTION = 4096

# magic, version, dim, m, type of a code, bits stored of each, length of the scheme's description
_HEADER = struct.Struct(">3sBHIBBH")
_CODE_TYPES = [np.dtype(name) for name in "u1 u2 u4 u8 i1 i2 i4 i8 f2 f4 f8 bool".split()]
_BUILTIN = {kind.__name__: kind for kind in (RoE, WTA, IoM, DenseRoE, GRPIoM, BioHash)}


class Template:
    """A protected voice, as `enroll` returns it. Store `to_bytes`; read it with `from_bytes`.

    Parsing checks the layout alone. The contents are authenticated when a key is presented, by
    `verify` or `derived_key`.
    """

    def __init__(self, data: bytes, scheme: Scheme | None = None) -> None:
        if not isinstance(data, bytes | bytearray | memoryview):
            raise TemplateError(
                f"A stored template is bytes, not a {type(data).__name__}. Keep it in a binary "
                "file or a BLOB column."
            )
        dim, m, dtype, bits, salt_start = _read_header(data)
        self._data, self._dim = bytes(data), dim
        self._scheme = _read_scheme(self._data[_HEADER.size : salt_start], scheme)
        self._salt = self._data[salt_start : salt_start + SALT_BYTES]
        self._codes = _unpack(self._data[salt_start + SALT_BYTES : -TAG_BYTES], m, dtype, bits)

    @classmethod
    def from_bytes(cls, data: bytes, scheme: Scheme | None = None) -> Template:
        """Return the template that `to_bytes` wrote.

        Parameters
        ----------
        data : bytes
            The whole template.
        scheme : Scheme, optional
            Needed for a scheme of one's own, with the settings that it was enrolled with.
        """
        return cls(data, scheme)

    def to_bytes(self) -> bytes:
        """Return the bytes to store. They hold neither the key nor the context."""
        return self._data

    @property
    def scheme(self) -> Scheme:
        """The scheme that made the codes."""
        return self._scheme

    @property
    def dim(self) -> int:
        """Dimension of the enrolled embedding."""
        return self._dim

    @property
    def codes(self) -> Array:
        """The codes, of shape (m,)."""
        return self._codes.copy()

    def derived_key(self, key: Key, context: Context) -> Key:
        """Authenticate the template, and return the key that its codes are hashed under.

        Parameters
        ----------
        key : Key
            The key given to `enroll`.
        context : str or tuple of str
            The context given to `enroll`.
        """
        hash_key, tag_key = template_keys(key, self._salt, context)
        expected = hmac.digest(tag_key.to_bytes(), self._data[:-TAG_BYTES], "sha256")
        if not hmac.compare_digest(expected, self._data[-TAG_BYTES:]):
            raise AuthenticationError(
                "The template was made under another key or context, or has been changed. "
                "Use the key and context given to enroll, or enrol again."
            )
        return hash_key

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Template) and self._data == other._data

    def __hash__(self) -> int:
        return hash(self._data)

    def __repr__(self) -> str:
        return f"Template({self._scheme!r}, dim={self._dim}, {len(self._data)} bytes)"


def template_keys(key: Key, salt: bytes, context: Context) -> tuple[Key, Key]:
    """Return one template's keys for hashing and for authentication."""
    parts = (context,) if isinstance(context, str) else context
    if not isinstance(parts, tuple) or not all(isinstance(p, str) for p in parts) or not any(parts):
        raise ParameterError(
            "context must be a string or a tuple of strings, and not empty: for example "
            f'("alice", encoder.id, "1"), not {context!r}.'
        )
    key = as_key(key)
    return key.derive("template/hash", salt, *parts), key.derive("template/tag", salt, *parts)


def seal(scheme: Scheme, dim: int, salt: bytes, codes: Array, tag_key: Key) -> Template:
    """Return the authenticated template of codes."""
    if codes.ndim != 1 or codes.dtype not in _CODE_TYPES:
        raise ParameterError(
            f"{scheme!r} must hash one embedding to numbers of shape (m,), not to "
            f"{codes.dtype} of shape {codes.shape}."
        )
    m, description = setting("m", len(codes)), _describe(scheme)
    bits = whole(bits_per_code(scheme, codes), "bits", 1, 8 * codes.itemsize)
    kind = _CODE_TYPES.index(codes.dtype)
    header = _HEADER.pack(MAGIC, VERSION, dim, m, kind, bits, len(description))
    body = header + description + salt + _pack(codes, bits)
    template = Template(body + hmac.digest(tag_key.to_bytes(), body, "sha256"), scheme)
    if not np.array_equal(template.codes, codes):
        raise ParameterError(f"The codes of {scheme!r} are NaN, or do not fit in {bits} bits.")
    return template


def stored_size(scheme: Scheme, codes: Array) -> tuple[int, int]:
    """Return the bytes that one embedding's codes take, alone and in a whole template."""
    packed = (codes.shape[-1] * bits_per_code(scheme, codes) + 7) // 8
    description = _description(scheme, default=repr)
    return packed, _HEADER.size + len(description) + SALT_BYTES + packed + TAG_BYTES


def _read_header(data: bytes | bytearray | memoryview) -> tuple[int, int, Any, int, int]:
    if data[:3] != MAGIC or len(data) < _HEADER.size:
        raise TemplateError("These bytes are not a roe template, or only the start of one.")
    _, version, dim, m, kind, bits, length = _HEADER.unpack_from(data)
    if version != VERSION:
        raise TemplateError(
            f"The template has format version {version}, and this release reads {VERSION}. "
            "It is damaged, or roe needs upgrading."
        )
    try:
        dtype = _CODE_TYPES[whole(kind, "code type", 0, len(_CODE_TYPES) - 1)]
        whole(bits, "bits", 1, 8 * dtype.itemsize)
        setting("dim", dim)
        setting("m", m)
        salt_start = _HEADER.size + whole(length, "scheme length", 1, MAX_DESCRIPTION)
    except ParameterError as error:
        raise TemplateError(f"The template's header is damaged: {error}") from error
    size = salt_start + SALT_BYTES + (m * bits + 7) // 8 + TAG_BYTES
    if len(data) != size:
        raise TemplateError(
            f"The template has {len(data)} bytes where its header needs {size}: it is cut off, "
            "padded or damaged."
        )
    return dim, m, dtype, bits, salt_start


def _description(scheme: Scheme, default: Any) -> bytes:
    name = type(scheme).__name__
    name = name if _BUILTIN.get(name) is type(scheme) else f"custom:{name}"
    values = [name, *scheme.settings().values()]
    return json.dumps(values, separators=(",", ":"), default=default).encode()


def _describe(scheme: Scheme) -> bytes:
    def plain(value: object) -> object:
        if isinstance(value, np.generic):
            return value.item()
        raise ParameterError(
            f"A template cannot record the {type(value).__name__} among the settings of "
            f"{type(scheme).__name__}. Define settings() to return numbers and strings."
        )

    description = _description(scheme, plain)
    whole(len(description), "The length of the scheme's settings", 1, MAX_DESCRIPTION)
    return description


def _read_scheme(description: bytes, given: Scheme | None) -> Scheme:
    if given is None:
        return _builtin_scheme(description)
    if _describe(as_scheme(given)) != description:
        raise TemplateError(f"The template's scheme is {description[:200]!r}, not {given!r}.")
    return given


@lru_cache(maxsize=64)
def _builtin_scheme(description: bytes) -> Scheme:
    if description.startswith(b'["custom:'):
        raise TemplateError(
            f"The template's scheme, {description[:200]!r}, is not built in. "
            "Pass it: Template.from_bytes(data, scheme=...)."
        )
    try:
        name, *values = json.loads(description)
        return _BUILTIN[name](*values)
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise TemplateError(f"The template's scheme is damaged or unknown: {error}") from error


def _pack(codes: Array, bits: int) -> bytes:
    data = codes.astype(codes.dtype.newbyteorder(">")).view(np.uint8)
    return np.packbits(np.unpackbits(data).reshape(len(codes), -1)[:, -bits:]).tobytes()


def _unpack(data: bytes, m: int, dtype: np.dtype[Any], bits: int) -> Array:
    wide = np.zeros((m, 8 * dtype.itemsize), np.uint8)
    wide[:, -bits:] = np.unpackbits(np.frombuffer(data, np.uint8), count=m * bits).reshape(m, bits)
    return np.packbits(wide).view(dtype.newbyteorder(">")).astype(dtype)
