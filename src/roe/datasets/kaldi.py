"""Reading embeddings from Kaldi's ark and scp files, as WeSpeaker and ESPnet write them.

kaldiio's own loaders run the commands in an scp file and unpickle objects in an ark file. These
are data, so only its parsers of plain vectors are used.
"""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from roe.datasets.embeddings import Embeddings
from roe.datasets.text import read_lines
from roe.errors import DataError, RoeError
from roe.errors.checks import Array, PathLike, as_path, import_extra, some


def read_kaldi(path: PathLike, utt2spk: PathLike | None = None) -> Embeddings:
    """Read embeddings from a Kaldi archive. This needs the "kaldi" extra.

    Parameters
    ----------
    path : str or path
        A binary or text .ark file, or a .scp file that points into such files. An archive that is
        not where the scp file says is looked for beside it.
    utt2spk : str or path, optional
        Lines of "recording speaker". Without it, `evaluate` needs a trial list.

    Returns
    -------
    Embeddings
    """
    path, parsers = as_path(path), import_extra("kaldiio.matio", "kaldi")
    try:
        entries = list((_read_scp if path.suffix.lower() == ".scp" else _read_ark)(path, parsers))
    except OSError as error:
        raise DataError(f"Cannot read {error.filename or path}: {error.strerror}.") from error
    if not entries:
        raise DataError(f"{path} is empty: it holds no embeddings.")
    ids, sizes = [name for name, _ in entries], sorted({len(vector) for _, vector in entries})
    if len(sizes) > 1:
        raise DataError(f"{path} must hold vectors of one length, but has the lengths {sizes}.")
    speakers = None if utt2spk is None else _speakers(as_path(utt2spk), ids)
    try:
        return Embeddings(
            np.stack([v for _, v in entries]), ids, speakers, info={"file": path.name}
        )
    except RoeError as error:
        raise DataError(f"{path}: {error}") from error


def _read_ark(path: Path, parsers: Any) -> Iterator[tuple[str, Array]]:
    with path.open("rb") as file:
        while head := file.read(4096):
            if not head.strip():
                continue
            found = re.match(rb"(?:\xef\xbb\xbf)?\s*(\S+)[ \t]", head)
            if not found:
                raise DataError(f"{path} is cut off, or is not a Kaldi archive.")
            file.seek(found.end() - len(head), 1)
            name = found[1].decode(errors="replace")
            yield name, _vector(file, parsers, f"{path}, entry {name[:100]!r}")


def _read_scp(path: Path, parsers: Any) -> Iterator[tuple[str, Array]]:
    for number, name, place in _two_columns(path):
        where = f"{path}, line {number}"
        if place.endswith("|") or place.startswith("|"):
            raise DataError(f"{where}: this is a command, which roe never runs. Write an ark file.")
        archive, offset = re.findall(r"^(.+?)(?::(\d{1,18}))?$", place)[0]
        beside = path.with_name(Path(archive).name or path.name)
        if not Path(archive).is_file() and not beside.is_file():
            raise DataError(f"{where}: {archive} does not exist, nor is it beside the scp file.")
        with (Path(archive) if Path(archive).is_file() else beside).open("rb") as file:
            file.seek(int(offset or 0))
            yield name, _vector(file, parsers, where)


def _vector(file: BinaryIO, parsers: Any, where: str) -> Array:
    start = file.tell()
    head = file.read(10)
    file.seek(start)
    try:
        parse = parsers.read_matrix_or_vector if head[:2] == b"\0B" else _text_vector
        values = np.asarray(parse(file))
    except Exception as error:  # kaldiio signals damage with assertions, among others
        raise DataError(f"{where}: this is not a whole Kaldi vector of numbers.") from error
    if head[3:4] == b"V" and values.size != int.from_bytes(head[6:], "little"):
        raise DataError(f"{where}: the archive is cut off.")
    if values.squeeze().ndim != 1:
        raise DataError(f"{where}: expected one embedding, and found shape {values.shape}.")
    return values.ravel()


def _text_vector(file: BinaryIO) -> Array:
    """Parse "[ 1 2.5 ]", which kaldiio would take for integers because of its first value."""
    text = file.readline()
    while b"]" not in text and text.lstrip().startswith(b"[") and (more := file.readline()):
        text += more
    (inside,) = re.findall(rb"^\s*\[(.*)\]\s*$", text, re.DOTALL)
    return np.array([row.split() for row in inside.strip().splitlines()], np.float32)


def _speakers(path: Path, ids: list[str]) -> list[str]:
    speakers: dict[str, str] = {}
    for number, name, speaker in _two_columns(path):
        if len(speaker.split()) > 1 or speakers.setdefault(name, speaker) != speaker:
            raise DataError(f"{path}, line {number}: {name} has two speakers. Is this spk2utt?")
    if missing := [name for name in ids if name not in speakers]:
        raise DataError(f"{path} gives no speaker for {len(missing)} recordings:{some(missing)}")
    return [speakers[name] for name in ids]


def _two_columns(path: Path) -> Iterator[tuple[int, str, str]]:
    for number, line in read_lines(path):
        fields = line.strip().split(maxsplit=1)
        if len(fields) != 2:
            raise DataError(f"{path}, line {number}: expected two fields in {line[:200]!r}.")
        yield number, fields[0], fields[1]
