"""Atomic writes, after which a crash leaves the old file or the new file, and JSON records."""

from __future__ import annotations

import json
import os
import secrets
import stat
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO
from zipfile import BadZipFile

from roe._checks import described
from roe.errors import DataError, RoeError

KEY_FILE_START = "roe-key-1:"
# What json, zipfile and a record's reader raise on bytes that they do not expect.
DAMAGE = (ValueError, TypeError, LookupError, AttributeError, RuntimeError, BadZipFile, zlib.error)


@contextmanager
def atomic_write(path: Path, *, private: bool, replace: bool = True) -> Iterator[BinaryIO]:
    """Yield a file that takes the name `path` only once it is whole and on disk."""
    target = Path(os.path.realpath(path))  # write through a link, not over it
    draft = target.parent / f".roe-{secrets.token_hex(8)}.tmp"
    try:
        old = _replaceable(target) if replace else None
        mode = 0o600 if private or old is not None else 0o666
        file = open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode))  # noqa: SIM115
        try:
            with file:
                if old is not None:
                    _keep_access(draft, old, private)
                yield file
                file.flush()
                os.fsync(file.fileno())
            if replace:
                draft.replace(target)
            else:
                _place_if_free(draft, path)
        finally:
            draft.unlink(missing_ok=True)
        _sync_folder(target.parent)
    except FileExistsError as error:
        raise DataError(f"{path} exists and is never overwritten. Choose another name.") from error
    except OSError as error:
        raise DataError(f"Cannot write {path}: {error.strerror or error}.") from error


def _sync_folder(folder: Path) -> None:
    """Flush a folder's entries to disk, except on Windows and file systems that cannot."""
    with suppress(OSError):
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)


def _place_if_free(draft: Path, path: Path) -> None:
    """Give a file a name, or raise FileExistsError."""
    try:
        os.link(draft, path)
    except FileExistsError:
        raise
    except OSError:  # no hard links, as on FAT and on some cloud drives: reserve the name first
        path.touch(0o600, exist_ok=False)
        draft.replace(path)


def _replaceable(target: Path) -> os.stat_result | None:
    """Return the status of the file that will be replaced, if any. A key file is refused."""
    if not target.is_file():
        return None
    with target.open(encoding="utf-8-sig", errors="replace") as file:
        if file.read(4096).lstrip().startswith(KEY_FILE_START):
            raise DataError(
                f"{target} is a key file, which is never overwritten: everyone enrolled under it "
                "would be locked out. Choose another name."
            )
    return target.stat()


def _keep_access(draft: Path, old: os.stat_result, private: bool) -> None:
    """Let nobody read the new file who could not read the old one."""
    mode = stat.S_IMODE(old.st_mode) & (0o600 if private else 0o777)
    if draft.stat().st_gid != old.st_gid:
        try:
            os.chown(draft, -1, old.st_gid)
        except OSError:
            mode &= ~stat.S_IRWXG
    if stat.S_IMODE(draft.stat().st_mode) != mode:
        draft.chmod(mode)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text, with the usual permissions."""
    with atomic_write(path, private=False) as file:
        file.write(text.encode("utf-8", "surrogateescape"))


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Report an error in the with block as a `DataError` about a missing or damaged file."""
    try:
        yield
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}.") from error
    except RoeError:
        raise
    except DAMAGE as error:
        raise DataError(
            f"{path} is damaged, or is not a saved {kind}: {described(error)}"
        ) from error


def checked_record(text: str | bytes, path: Path, kind: str, newest: int) -> dict[str, Any]:
    """Return the fields of a JSON record, if it is of this kind and of a known version."""
    record: dict[str, Any] = json.loads(text)
    if record.pop("roe", None) != kind or record.pop("format") not in range(1, newest + 1):
        raise DataError(f"{path} is not a saved {kind}, or a later roe wrote it.")
    return record


@contextmanager
def json_record(path: Path, kind: str, newest: int) -> Iterator[dict[str, Any]]:
    """Yield what `write_record` wrote. An error in the caller's block means a damaged file."""
    with reading(path, kind):
        yield checked_record(path.read_bytes(), path, kind, newest)


def write_record(path: Path, kind: str, version: int, record: dict[str, Any]) -> None:
    """Write JSON under its kind and its format's version."""
    write_text(path, json.dumps({"roe": kind, "format": version, **record}, indent=1) + "\n")
