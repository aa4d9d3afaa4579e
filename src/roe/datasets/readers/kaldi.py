"""Reading embeddings from Kaldi's ark and scp files, as WeSpeaker and ESPnet write them.

An archive is a run of entries: an id, a space and a vector. A line of an scp file gives an id, an
archive and the offset of the vector. Kaldi's tools would also run a command there; roe never does.
"""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PureWindowsPath
from typing import BinaryIO

import numpy as np

from roe._checks import Array, PathLike, as_path
from roe.datasets.embeddings import Embeddings
from roe.datasets.labels import AUDIO_SUFFIX
from roe.datasets.readers.text import check_unambiguous, is_command, two_columns
from roe.datasets.readers.vectors import from_vectors, reading, with_speakers
from roe.errors import DataError

MAX_VALUES = 2**24  # in one entry, so that a damaged size cannot exhaust memory


def read_kaldi(path: PathLike, utt2spk: PathLike | None = None) -> Embeddings:
    """Read embeddings from a Kaldi archive.

    Parameters
    ----------
    path : str or path
        A binary or text archive, a folder of .ark files, or a .scp file that points into archives.
        An archive that is not where the scp file says is looked for in the scp file's folder and
        its parents. The entry at each offset must have the id that the scp file gives.
    utt2spk : str or path, optional
        Lines of "recording speaker". Without it, `evaluate` needs a trial list.

    Returns
    -------
    Embeddings
    """
    path = as_path(path)
    is_scp = path.suffix.lower() == ".scp"
    if path.is_dir():
        archives = sorted(path.glob("[!.]*.ark"))
    elif is_scp:
        archives = []
    else:
        archives = [path]
    try:
        entries = [(name, x) for archive in archives for _, name, x in _read_ark(archive)]
        if is_scp:
            entries.extend(_read_scp(path))
    except OSError as error:
        raise DataError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    if not entries:
        raise DataError(f"{path} is empty: it holds no embeddings.")
    with reading(path):
        data = from_vectors(entries)
    data.info["file"] = path.name
    return with_speakers(data, utt2spk)


def _read_ark(path: Path) -> Iterator[tuple[int, str, Array]]:
    with path.open("rb") as file:
        while head := file.read(4096):
            if not head.strip():
                continue
            found = re.match(rb"(?:\xef\xbb\xbf)?\s*(\S+)[ \t]", head)
            if not found:
                raise DataError(f"{path} is cut off, or is not a Kaldi archive.")
            offset = file.seek(found.end() - len(head), 1)
            name = found[1].decode(errors="replace")
            yield offset, name, _vector(file, f"{path}, entry {name[:100]!r}")


def _read_scp(path: Path) -> Iterator[tuple[str, Array]]:
    contents = cache(_by_offset)
    places = cache(_candidate_paths)
    written_as: dict[Path, str] = {}
    for number, name, place in two_columns(path):
        where = f"{path}, line {number}"
        if is_command(place):
            raise DataError(
                f"{where}: this is a command, which roe never runs. Write an ark file of "
                "embeddings; a wav.scp lists recordings."
            )
        if AUDIO_SUFFIX.search(place):
            raise DataError(
                f"{where}: this lists recordings, as wav.scp does. Pass the embeddings' list, such "
                "as xvector.scp, or read its folder with roe.datasets.kaldi_data."
            )
        written, offset = re.findall(r"^(.+?)(?::(\d{1,18}))?$", place)[0]
        archives = places(written, path)
        if not archives:
            raise DataError(f"{where}: {written} does not exist, nor is it near the scp file.")
        if not offset:  # a file of one vector holds no id, so it is checked by its path
            if written_as.setdefault(archives[0], written) != written:
                raise DataError(f"{where}: {written} does not exist. Correct its path.")
            with archives[0].open("rb") as file:
                yield name, _vector(file, where)
            continue
        entries = (contents(archive).get(int(offset)) for archive in archives)
        entry = next((found for found in entries if found and found[0] == name), None)
        if entry is None:
            other = contents(archives[0]).get(int(offset))
            raise DataError(
                f"{where}: at offset {offset}, {archives[0]} holds "
                f"{repr(other[0]) if other else 'no whole vector'}, not {name!r}. The scp file is "
                "stale, or the archive is cut off or is a different file of the same name. Read "
                "the .ark itself."
            )
        yield entry


def _candidate_paths(written: str, scp: Path) -> list[Path]:
    """Return the paths that an archive may have, with the closest to the written one first."""
    with suppress(OSError):
        check_unambiguous(Path(written), scp)
    parts = PureWindowsPath(written).parts
    folders = scp.absolute().parents
    moved = [
        folder.joinpath(*parts[start:])
        for start in range(len(parts))
        for folder in (folders if start < len(parts) - 1 else folders[:1])
    ]
    found = []
    for place in [Path(written), *moved]:
        with suppress(OSError, ValueError):
            if place.is_file():
                found.append(place.resolve())
    return list(dict.fromkeys(found))


def _by_offset(path: Path) -> dict[int, tuple[str, Array]]:
    entries = {}
    with suppress(DataError):  # a line that points at or past the damage reports it
        for offset, name, vector in _read_ark(path):
            entries[offset] = name, vector
    return entries


def _vector(file: BinaryIO, where: str) -> Array:
    try:
        start = file.read(2)
        if start == b"\x93N":  # ESPnet lists .npy files
            file.seek(-2, 1)
            values = np.lib.format.read_array(file)
        elif start == b"\0B":
            values = _parse_binary(file)
        else:
            values = _text(start + file.readline(), file)
    except (ValueError, KeyError, struct.error) as error:
        raise DataError(f"{where}: this is not a whole Kaldi vector of numbers.") from error
    if values.squeeze().ndim != 1:
        raise DataError(f"{where}: expected one embedding, and found shape {values.shape}.")
    return values.ravel()


def _parse_binary(file: BinaryIO) -> Array:
    """Parse a vector or matrix of floats or doubles, or a matrix compressed to integers."""

    def numbers(dtype: str, *shape: int) -> Array:
        count = shape[0] * shape[1]
        if min(shape) < 1 or count > MAX_VALUES:
            raise ValueError(shape)
        return np.frombuffer(file.read(count * np.dtype(dtype).itemsize), dtype).reshape(shape)

    kind = file.read(3)
    if kind[:2] != b"CM":
        dtype = {b"F": "<f4", b"D": "<f8"}[kind[:1]]
        axes = {b"V ": 1, b"M ": 2}[kind[1:]]
        shape = struct.unpack("<" + "xi" * axes, file.read(5 * axes))
        rows, columns = shape if axes == 2 else (1, *shape)
        return numbers(dtype, rows, columns)
    if kind != b"CM ":
        file.read(1)  # the space after CM2 or CM3
    low, span, rows, columns = struct.unpack("<ffii", file.read(16))
    if kind != b"CM ":
        codes = numbers({b"CM2": "<u2", b"CM3": "u1"}[kind], rows, columns)
        return np.asarray(low + span * (codes / np.iinfo(codes.dtype).max), np.float32)
    quartiles = low + span * (numbers("<u2", columns, 4) / 65_535)  # 0, 25, 75 and 100 %
    pairs = zip(numbers("u1", columns, rows), quartiles, strict=True)
    return np.array([np.interp(codes, [0, 64, 192, 255], q) for codes, q in pairs], np.float32).T


def _text(text: bytes, file: BinaryIO) -> Array:
    lines = [text]
    while b"]" not in lines[-1] and text.lstrip().startswith(b"[") and (more := file.readline()):
        lines.append(more)
    (inside,) = re.findall(rb"^\s*\[(.*)\]\s*$", b"".join(lines), re.DOTALL)
    return np.array([row.split() for row in inside.strip().splitlines()], np.float32)
