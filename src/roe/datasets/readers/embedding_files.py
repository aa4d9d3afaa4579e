"""Reading embeddings as roe and other toolkits save them."""

from __future__ import annotations

import json
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from roe._checks import Array, PathLike, as_path, shown
from roe.datasets.embeddings import FORMAT, Embeddings
from roe.datasets.readers import tables
from roe.datasets.readers.kaldi import read_kaldi
from roe.datasets.readers.text import is_blank, read_lines
from roe.datasets.readers.vectors import from_vectors, reading, with_speakers
from roe.errors import DataError, ParameterError, RoeError

BUILTIN = ("ge2e", "campp")
ARRAYS = ("embeddings", "ids", "speakers", "groups")
READABLE = (
    ".npz, .npy, .pt, .ark, .scp, .csv, .tsv and .txt files, and folders of .npy or .ark files"
)


def load_embeddings(
    path: PathLike | Mapping[str, Any] | Any,
    utt2spk: PathLike | None = None,
    *,
    columns: tables.Roles | None = None,
) -> Embeddings:
    """Read embeddings from a file, a folder, a mapping or a data frame. No code is ever run.

    Parameters
    ----------
    path : str or path, mapping or data frame
        A .npz or .pt file, or a mapping, that holds a vector for each id or else ``embeddings``
        and perhaps ``ids``, ``speakers`` and ``groups``. A Kaldi .ark or .scp file. A folder of
        .ark files, or with a .npy file for each id. A .npy matrix. A .csv or .tsv file, or a data
        frame, with a row for each recording and perhaps the columns id, speaker and group. A data
        frame may hold its vectors in the column embedding.
    utt2spk : str or path, optional
        Lines of "recording speaker".
    columns : mapping, optional
        For a table, the columns that are not dimensions, by heading or number:
        ``{"file": "ids", "who": "speakers", "day": "groups", "age": None}``. In a data frame, a
        column of vectors is "embeddings".

    Returns
    -------
    Embeddings

    Examples
    --------
    >>> roe.datasets.load_embeddings({"a.wav": [0.1, 0.9, 0.3], "b.wav": [0.5, 0.2, 0.7]})
    Embeddings(2 × 3, 0 speakers)
    """
    if hasattr(path, "columns"):
        if not hasattr(path, "to_numpy"):
            raise ParameterError("Convert this table to a data frame first, as with .to_pandas().")
        data = tables.from_frame(path, columns or {})
    elif hasattr(path, "items"):
        data = _from_mapping(path)
    else:
        data = _from_file(as_path(path), columns or {})
    if data.embeddings.dtype == np.float16:  # small on disk, but torch will not mix it with float32
        data.embeddings = data.embeddings.astype(np.float32)
    return with_speakers(data, utt2spk)


def builtin(encoder: str = "ge2e") -> Embeddings:
    """Return embeddings of 416 LibriSpeech recordings: 8 from each of 52 people.

    The recordings went through `preprocess` and the encoder. LibriSpeech is by Vassil Panayotov and
    others, under CC BY 4.0. A threshold set on this data does not keep its FMR on other recordings.

    Parameters
    ----------
    encoder : {"ge2e", "campp"}
        `GE2E`, with 256 dimensions, or 3D-Speaker's CAM++, a modern encoder, with 192.

    Returns
    -------
    Embeddings
        In float32, with chapters as groups.
    """
    if not isinstance(encoder, str) or encoder not in BUILTIN:
        raise ParameterError(f"The built-in embeddings are {BUILTIN}, not {shown(encoder)}.")
    return load_embeddings(Path(__file__).parents[1] / f"librispeech-{encoder}.npz")


def _from_mapping(content: Any) -> Embeddings:
    if "embeddings" in content:
        return Embeddings(**{name: content[name] for name in ARRAYS if name in content})
    return from_vectors(content.items())


def _from_file(path: Path, columns: tables.Roles) -> Embeddings:
    suffix = path.suffix.lower()
    if path.is_dir():
        data = _read_folder(path)
    elif suffix == ".npz" or _holds_arrays(path):  # save takes a name with any suffix
        return _read_npz(path)
    elif suffix in (".ark", ".scp"):
        data = read_kaldi(path)
    elif suffix in (".csv", ".tsv", ".txt"):
        data = _read_text(path, columns)
    elif suffix in (".pt", ".pth"):
        data = _read_tensors(path)
    elif suffix == ".npy":
        matrix = _read_npy(path)
        with reading(path):
            data = Embeddings(np.atleast_2d(matrix))
    else:
        raise DataError(
            f"{path} is in a format that roe has no reader for. It reads {READABLE}. "
            f"{tables.IN_MEMORY}"
        )
    data.info["file"] = path.name
    return data


@contextmanager
def _parsing(path: Path, form: str) -> Iterator[None]:
    with reading(path):
        try:
            yield
        except (FileNotFoundError, PermissionError, RoeError):
            raise
        except Exception as error:  # a damaged archive can raise nearly anything
            raise DataError(f"This is not {form}: {error}") from error


def _holds_arrays(path: Path) -> bool:
    with reading(path), path.open("rb") as file:
        try:
            names = zipfile.ZipFile(file).namelist()
        except zipfile.BadZipFile:
            return False
    return all(name.endswith(".npy") for name in names)


def _read_folder(path: Path) -> Embeddings:
    files = sorted(path.rglob("[!.]*.npy"))
    if not files:
        if not any(path.glob("[!.]*.ark")):
            raise DataError(f"{path} holds no .npy or .ark files. roe reads {READABLE}.")
        return read_kaldi(path)
    entries = [
        (file.relative_to(path).with_suffix("").as_posix(), _read_npy(file)) for file in files
    ]
    with reading(path):
        return from_vectors(entries)


def _read_text(path: Path, columns: tables.Roles) -> Embeddings:
    lines = read_lines(path, tables.IN_MEMORY)
    first = next((line for line in lines if not is_blank(line)), "")
    if first.split()[1:2] == ["["]:  # Kaldi's text form: an id, and a vector in brackets
        return read_kaldi(path)
    with reading(path):
        return tables.from_lines(lines, path, columns)


def _read_npy(path: Path) -> Array:
    with _parsing(path, "a whole .npy file of numbers"), path.open("rb") as file:
        return np.lib.format.read_array(file)


def _read_npz(path: Path) -> Embeddings:
    form = "a whole .npz file of plain arrays, whose labels need dtype=str"
    with _parsing(path, form), path.open("rb") as raw, np.lib.npyio.NpzFile(raw) as file:
        if "roe" not in file or "embeddings" not in file:
            data = _from_mapping(file)
            data.info["file"] = path.name
            return data
        about = json.loads(str(file["roe"]))
        if not isinstance(about, dict) or about.get("format") != FORMAT:
            raise DataError("It is damaged, or was written by a later roe. Upgrade roe.")
        arrays = {name: file[name] for name in ARRAYS if name in file}
        info = about.get("info", {"file": path.name})
        return Embeddings._as_saved(**arrays, info=info, unusable=about.get("unusable"))


def _read_tensors(path: Path) -> Embeddings:
    from roe.encoders.checkpoints import load_tensors

    try:
        content: Any = load_tensors(path)
    except RoeError as error:
        raise DataError(str(error)) from error
    with reading(path):
        return _from_mapping(content) if isinstance(content, Mapping) else Embeddings(content)
