"""SEAL's BFV parameters, and its ciphertexts and public keys as bytes of a fixed size.

A message holds only an object's coefficients and its seed. The frame that SEAL expects around them
is taken from an object made here, so SEAL never parses sizes, or inflates data, that the other
party chose. TenSEAL serialises only through files, which never see a secret key or a plaintext.
"""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from roe._checks import import_extra
from roe.errors import HolderError
from roe.schemes.masked import MODULUS

DEGREE = 4096
PRIMES = (536_813_569, 1_152_921_504_606_830_593, 1_032_193)  # of 29, 60 and 20 bits
SEED_BYTES = 64
_HEADER = 16  # SEAL's, with the compression at byte 5 and the size at byte 8
_SEED_FRAME = _HEADER + 1


@cache
def library() -> tuple[Any, Any]:
    """Return SEAL's binding, and a context that SEAL checks for 128 bits of security."""
    seal = import_extra("tenseal.sealapi", "split")
    _ = import_extra("zstandard", "split")
    parameters = seal.EncryptionParameters(seal.SCHEME_TYPE.BFV)
    parameters.set_poly_modulus_degree(DEGREE)
    parameters.set_coeff_modulus([seal.Modulus(prime) for prime in PRIMES])
    parameters.set_plain_modulus(MODULUS)
    return seal, seal.SEALContext(parameters, True, seal.SEC_LEVEL_TYPE.TC128)


@dataclass(frozen=True)
class Form:
    """A kind of object: its polynomials' primes, and whether a seed stands for its second one."""

    kind: str
    primes: tuple[int, ...]
    is_seeded: bool
    example: Callable[[], Any]

    @property
    def size(self) -> int:
        """The object's size in a message, in bytes."""
        return DEGREE * sum(p.bit_length() for p in self.primes) // 8 + SEED_BYTES * self.is_seeded

    def pack(self, value: Any) -> bytes:
        """Return each coefficient in as few bits as its prime needs, and then the seed."""
        _, words, tail = self._parts(_saved(value))
        rows = np.frombuffer(words, np.uint8).reshape(len(self.primes), DEGREE, 8)
        parts = []
        for row, prime in zip(rows, self.primes, strict=True):
            whole, rest = divmod(prime.bit_length(), 8)
            planes = np.packbits(row[:, whole] >> np.arange(rest, dtype=np.uint8)[:, None] & 1)
            parts += [row[:, :whole].tobytes(), planes.tobytes()]
        return b"".join(parts) + tail[_SEED_FRAME:]

    def unpack(self, data: bytes) -> Any:
        """Return SEAL's object for `size` bytes."""
        seal, context = library()
        head, seed_frame = _frame(self)
        rows = np.zeros((len(self.primes), DEGREE, 8), np.uint8)
        at = 0
        for row, prime in zip(rows, self.primes, strict=True):
            whole, rest = divmod(prime.bit_length(), 8)
            part = np.frombuffer(data, np.uint8, DEGREE * prime.bit_length() // 8, at)
            row[:, :whole] = part[: DEGREE * whole].reshape(DEGREE, -1)
            at = at + part.size
            planes = np.unpackbits(part[DEGREE * whole :]).reshape(rest, DEGREE)
            row[:, whole] = (planes << np.arange(rest, dtype=np.uint8)[:, None]).sum(0, np.uint8)
            if not 0 < row.view("<u8").max() < prime:
                raise HolderError("A message holds something that is not a ciphertext.")
        value = getattr(seal, self.kind)()
        with _scratch_file() as path:
            path.write_bytes(head + rows.tobytes() + seed_frame + data[at:])
            value.load(context, str(path))
        return value

    def _parts(self, saved: bytes) -> tuple[bytes, bytes, bytes]:
        stop = len(saved) - (_SEED_FRAME + SEED_BYTES) * self.is_seeded
        start = stop - 8 * DEGREE * len(self.primes)
        return saved[:start], saved[start:stop], saved[stop:]


@cache
def _frame(form: Form) -> tuple[bytes, bytes]:
    head, _, tail = form._parts(_saved(form.example()))
    return head, tail[:_SEED_FRAME]


@contextmanager
def _scratch_file() -> Iterator[Path]:
    """Yield a private path: on Linux in memory, which saves a fifth of an attempt's time."""
    if sys.platform == "linux" and hasattr(os, "memfd_create"):
        with os.fdopen(os.memfd_create("roe"), "rb") as file:
            yield Path(f"/proc/self/fd/{file.fileno()}")
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield Path(folder) / "object"


def _saved(value: Any) -> bytes:
    """Return SEAL's serialisation, without the compression that the binding always applies."""
    with _scratch_file() as path:
        value.save(str(path))
        data = path.read_bytes()
    inflater = import_extra("zstandard", "split").ZstdDecompressor().decompressobj()
    body: bytes = inflater.decompress(data[_HEADER:])
    return data[:5] + bytes(3) + (_HEADER + len(body)).to_bytes(8, "little") + body


def public_key(generator: Any) -> Any:
    """Return a key generator's public key. The binding cannot give it as a seed."""
    generator.create_public_key(key := library()[0].PublicKey())
    return key


def _generator() -> Any:
    seal, context = library()
    return seal.KeyGenerator(context)


def _query() -> Any:
    seal, context = library()
    return seal.Encryptor(context, _generator().secret_key()).encrypt_zero_symmetric()


def _result() -> Any:
    seal, context = library()
    encryptor = seal.Encryptor(context, _generator().secret_key())
    value = seal.Ciphertext()
    encryptor.encrypt_zero_symmetric(context.last_parms_id(), value)
    return value


PUBLIC_KEY = Form("PublicKey", PRIMES * 2, False, lambda: public_key(_generator()))
QUERY = Form("Ciphertext", PRIMES[:2], True, _query)
RESULT = Form("Ciphertext", PRIMES[:1] * 2, False, _result)
