"""Reading embeddings as roe and other toolkits save them."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from roe._checks import Array, PathLike, as_array, as_path, some
from roe.datasets.embeddings import FORMAT, Embeddings, from_vectors, with_speakers
from roe.datasets.kaldi import read_kaldi
from roe.datasets.spreadsheets import read_spreadsheet
from roe.errors import DataError, ParameterError, RoeError

BUILTIN = ("ge2e", "campp")
MAX_CROPS = 32
_ARRAYS = {"embeddings", "ids", "speakers", "groups", "roe"}


def load_embeddings(
    path: PathLike,
    utt2spk: PathLike | None = None,
    *,
    columns: Mapping[str | int, str | None] | None = None,
) -> Embeddings:
    """Read embeddings from a file or a folder. No code in a file is ever run.

    Parameters
    ----------
    path : str or path
        A .npz file with ``embeddings`` and, optionally, ``ids``, ``speakers`` and ``groups``, or
        with an array for each id (ESPnet); a folder with a .npy file for each id, or a .pt file
        with a dictionary of tensors (SpeechBrain); an .ark or .scp file (Kaldi, WeSpeaker); a .npy
        matrix; or a .csv or .tsv table with a row for each recording.
    utt2spk : str or path, optional
        Lines of "recording speaker".
    columns : mapping, optional
        For a table, the columns that are not dimensions, by heading or number:
        ``{"file": "ids", "who": "speakers", "day": "groups", "age": None}``.

    Returns
    -------
    Embeddings
    """
    path, suffix = as_path(path), as_path(path).suffix.lower()
    if path.is_dir():
        files = [file for file in sorted(path.rglob("*.npy")) if not file.name.startswith(".")]
        ids = (file.relative_to(path).as_posix().removesuffix(".npy") for file in files)
        data = from_vectors(list(zip(ids, map(_read_npy, files), strict=True)), path)
    elif _is_npz(path):
        data = _read_npz(path)
    elif suffix in (".ark", ".scp"):
        data = read_kaldi(path)
    elif suffix in (".csv", ".tsv", ".txt"):
        data = read_spreadsheet(path, columns or {})
    elif suffix in (".pt", ".pth"):
        data = _read_tensors(path)
    elif suffix == ".npy":
        with _reading(path, "a matrix"):
            data = Embeddings(np.atleast_2d(_read_npy(path)), info={"file": path.name})
    else:
        data = _read_npz(path)
    return with_speakers(data, utt2spk)


def builtin(encoder: str = "ge2e") -> Embeddings:
    """Return embeddings of 416 LibriSpeech recordings: 8 from each of 52 people.

    They went through `preprocess` and the encoder. LibriSpeech is by Vassil Panayotov and others,
    under CC BY 4.0. A threshold set on them does not hold its rate on other recordings.

    Parameters
    ----------
    encoder : {"ge2e", "campp"}
        `GE2E`, with 256 dimensions, or 3D-Speaker's CAM++, a modern encoder, with 192.

    Returns
    -------
    Embeddings
        With chapters as groups.
    """
    if encoder not in BUILTIN:
        raise ParameterError(f"The built-in embeddings are {BUILTIN}, not {encoder!r}.")
    return load_embeddings(Path(__file__).with_name(f"librispeech-{encoder}.npz"))


@contextmanager
def _reading(path: Path, form: str) -> Iterator[None]:
    try:
        yield
    except (FileNotFoundError, PermissionError) as error:
        raise DataError(f"Cannot read {path}: {error.strerror}.") from error
    except RoeError as error:
        raise error if str(path) in str(error) else DataError(f"{path}: {error}") from None
    except Exception as error:  # a damaged archive can raise nearly anything
        raise DataError(f"Cannot read {path} as {form}: {error}") from error


def _is_npz(path: Path) -> bool:
    """Tell whether `save` may have written a file: it takes a name with any suffix."""
    with _reading(path, "a file"), path.open("rb") as file:
        start = file.read(64)
    return start.startswith(b"PK") and b"embeddings.npy" in start


def _read_npy(path: Path) -> Array:
    with _reading(path, "a whole .npy file of numbers"), path.open("rb") as file:
        return as_array(np.lib.format.read_array(file), "An embedding")


def _read_npz(path: Path) -> Embeddings:
    form = "a whole .npz file of plain arrays, whose labels need dtype=str"
    with _reading(path, form), path.open("rb") as raw, np.lib.npyio.NpzFile(raw) as file:
        if "embeddings" not in file:
            entries = [(name, file[name]) for name in file]
            if len(entries) > 2 and len({x.shape for _, x in entries}) == 1 and "arr_0" not in file:
                entries = [(name, _without_crops(x)) for name, x in entries]
            if any(x.dtype.kind != "f" or x.squeeze().ndim != 1 for _, x in entries):
                raise DataError(
                    f"{path} has no array named 'embeddings', nor one vector for each id. "
                    f"It has:{some([f'{name}, of shape {x.shape}' for name, x in entries])}"
                )
            return from_vectors(entries, path)
        arrays = {name: file[name] for name in _ARRAYS.intersection(file)}
        is_roes = "roe" in arrays
        about = json.loads(str(arrays.pop("roe"))) if is_roes else {"format": FORMAT}
        if not isinstance(about, dict) or about.get("format") != FORMAT:
            raise DataError(f"{path} is damaged, or was written by a later roe. Upgrade roe.")
        build: Any = Embeddings._as_saved if is_roes else Embeddings
        info = about.get("info", {"file": path.name})
        data: Embeddings = build(**arrays, info=info, unusable=about.get("unusable"))
        return data


def _without_crops(x: Array) -> Array:
    """Average what ESPnet saves for a recording: an embedding of unit length for each crop."""
    if x.ndim == 2 and x.dtype.kind == "f" and len(x) <= MAX_CROPS:
        return x.mean(axis=0) if np.allclose(np.linalg.norm(x, axis=1), 1, atol=1e-3) else x
    return x


def _read_tensors(path: Path) -> Embeddings:
    from roe.encoders.checkpoints import load_tensors

    with _reading(path, "tensors"):
        content: Any = load_tensors(path)
        if not isinstance(content, Mapping):
            return Embeddings(content, info={"file": path.name})
        if "embeddings" in content:
            arrays = {name: content[name] for name in _ARRAYS.intersection(content) - {"roe"}}
            return Embeddings(**arrays, info={"file": path.name})
        entries = [(str(name), as_array(x, f"The entry {name!r}")) for name, x in content.items()]
        return from_vectors(entries, path)
