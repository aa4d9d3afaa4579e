"""Writing a file so that a killed process leaves the old one or the new one."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from roe.errors import DataError


@contextmanager
def atomic_write(path: Path, *, private: bool, replace: bool = True) -> Iterator[BinaryIO]:
    """Yield a file that takes the name `path` only once it is whole and on disk."""
    target = Path(os.path.realpath(path))  # write through a link, not over it
    draft = target.parent / f".roe-{secrets.token_hex(8)}.tmp"
    mode = 0o600 if private else 0o666
    try:
        file = open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
        try:
            with file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            if replace:
                draft.replace(target)
            else:
                os.link(draft, path)
        finally:
            draft.unlink(missing_ok=True)
    except FileExistsError as error:
        raise DataError(f"{path} exists and is never overwritten. Choose another name.") from error
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror or error}.") from error
