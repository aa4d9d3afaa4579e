"""Secret keys, and the key derivation function behind all keyed randomness.

With ⟨s⟩ the length of s as 8 big-endian bytes followed by s, every output is

    SHAKE-256(⟨"roe/1"⟩ ⟨purpose⟩ ⟨secret⟩ ⟨label⟩ ⟨label⟩ …)

Stored templates depend on these bytes, so they never change.
"""

from __future__ import annotations

import hashlib
import hmac
import math
import re
import secrets
from functools import cache

import numpy as np

from roe._checks import Array, PathLike, as_path, whole
from roe._files import KEY_FILE_START, atomic_write
from roe.errors import InvalidKeyError, ParameterError

KEY_BYTES = 32
LOOK_UPS = 8192
_KEY_FILE = re.compile(KEY_FILE_START + r"([0-9a-f]{64}):([0-9a-f]{8})")


class Key:
    """32 secret bytes, held by the service and stored apart from its templates.

    Parameters
    ----------
    secret : bytes
        32 bytes, such as those of `to_bytes` kept in a secrets manager.

    Examples
    --------
    >>> key = roe.Key.generate()
    >>> key
    Key(<secret>)
    >>> key.derive("service-a") == key.derive("service-b")
    False
    """

    def __init__(self, secret: bytes) -> None:
        if (
            not isinstance(secret, bytes | bytearray | memoryview)
            or len(bytes(secret)) != KEY_BYTES
        ):
            raise InvalidKeyError(f"A key is exactly {KEY_BYTES} bytes. Use roe.Key.generate().")
        self._secret = bytes(secret)

    @classmethod
    def generate(cls) -> Key:
        """Return a new key from the operating system's random source."""
        return cls(secrets.token_bytes(KEY_BYTES))

    @classmethod
    def from_seed(cls, seed: int) -> Key:
        """Return a repeatable key, for experiments only: anyone can guess it.

        Parameters
        ----------
        seed : int
            Zero or more.
        """
        return cls(_shake(KEY_BYTES, "seed", b"", str(whole(seed, "seed", 0))))

    def derive(self, *labels: str | bytes) -> Key:
        """Return a key that is independent of this key, and of keys derived with other labels.

        Parameters
        ----------
        *labels : str or bytes
            One or more. Text counts as its UTF-8 bytes.
        """
        if not labels:
            raise ParameterError('derive needs a label, as in key.derive("service-a").')
        return Key(_shake(KEY_BYTES, "derive", self._secret, *labels))

    def stream(self, label: str | bytes, n: int) -> bytes:
        """Return keyed random bytes, for a custom scheme.

        Parameters
        ----------
        label : str or bytes
            Name the scheme and its settings here; other labels give independent bytes.
        n : int
            How many bytes, at most 2**28. A longer stream starts with the shorter one.
        """
        return _shake(whole(n, "n", 0, 2**28), "stream", self._secret, label)

    def normal(self, label: str | bytes, shape: int | tuple[int, ...]) -> Array:
        """Return keyed standard normal numbers, the same on every machine and in every release.

        Parameters
        ----------
        label : str or bytes
            As in `stream`.
        shape : int or tuple of int
            The shape of the result, which holds at most 2**27 numbers.
        """
        axes = shape if isinstance(shape, tuple | list) else [shape]
        sizes = [whole(n, "shape", 0) for n in axes]
        count = whole(math.prod(sizes), "The product of shape", 0, 2**27)
        return as_normal(_shake(2 * count, "normal", self._secret, label)).reshape(sizes)

    def permutation(self, label: str | bytes, n: int) -> Array:
        """Return a keyed permutation of 0 … n − 1, the same on every machine and in every release.

        Parameters
        ----------
        label : str or bytes
            As in `stream`.
        n : int
            At most 2**25.
        """
        size = 8 * whole(n, "n", 0, 2**25)
        data = _shake(size, "permutation", self._secret, label, str(n))
        return np.argsort(np.frombuffer(data, "<u8"), kind="stable")

    def to_bytes(self) -> bytes:
        """Return the 32 secret bytes; ``Key(secret)`` takes them back."""
        return self._secret

    def save(self, path: PathLike) -> None:
        """Write a key file. On POSIX systems, only its owner can read it.

        Parameters
        ----------
        path : str or path
            Must not exist: overwriting a key would lock out everyone enrolled under it.
        """
        with atomic_write(as_path(path), private=True, replace=False) as file:
            file.write(f"{KEY_FILE_START}{self._secret.hex()}:{self._checksum()}\n".encode())

    @classmethod
    def load(cls, path: PathLike) -> Key:
        """Return the key in a file that `save` wrote.

        Parameters
        ----------
        path : str or path
            The key file.
        """
        try:
            with as_path(path).open(encoding="utf-8-sig", errors="replace") as file:
                found = _KEY_FILE.fullmatch(file.read(4096).strip())
        except OSError as error:
            raise InvalidKeyError(f"Cannot read the key file {path}: {error.strerror}.") from error
        if not found:
            raise InvalidKeyError(
                f"{path} is not a whole key file: that is one line of UTF-8 text, written by "
                "Key.save, that starts with 'roe-key-1:'."
            )
        key = cls(bytes.fromhex(found[1]))
        if key._checksum() != found[2]:
            raise InvalidKeyError(f"{path} is damaged: its checksum is wrong. Restore a backup.")
        return key

    def _checksum(self) -> str:
        return _shake(4, "checksum", self._secret).hex()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Key) and hmac.compare_digest(self._secret, other._secret)

    def __hash__(self) -> int:
        return hash(self._checksum())

    def __repr__(self) -> str:
        return "Key(<secret>)"


def as_key(key: object) -> Key:
    """Check that `key` is a `Key`. The error never shows the value, which may be secret."""
    if not isinstance(key, Key):
        raise InvalidKeyError(
            f"key must be a roe.Key, not a {type(key).__name__}. Use roe.Key.generate(), "
            "roe.Key.load(path) or, for an experiment, roe.Key.from_seed(0)."
        )
    return key


def as_normal(data: bytes) -> Array:
    """Return standard normal numbers, each the quantile that 16 bits select."""
    words = np.frombuffer(data, "<u2")
    values = np.empty(len(words))
    # NumPy copies indices to 64 bits. In one piece, allocating that copy would dominate the time.
    for start in range(0, len(words), LOOK_UPS):
        some = slice(start, start + LOOK_UPS)
        _quantiles().take(words[some], out=values[some], mode="clip")
    return values


@cache
def _quantiles() -> Array:
    from scipy.special import ndtri

    # Rounding removes the last bits, in which mathematical libraries differ.
    table: Array = np.round(ndtri((np.arange(65_536) + 0.5) / 65_536) * 65_536) / 65_536
    return table


def _shake(n: int, *parts: str | bytes) -> bytes:
    state = hashlib.shake_256()
    for part in ("roe/1", *parts):
        data = part.encode("utf-8", "surrogatepass") if isinstance(part, str) else part
        if not isinstance(data, bytes):
            raise ParameterError(f"A label is a string or bytes, not a {type(part).__name__}.")
        state.update(len(data).to_bytes(8, "big") + data)
    return state.digest(n)
