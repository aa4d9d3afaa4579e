"""Reading a Kaldi data directory, as Kaldi, WeSpeaker, 3D-Speaker and ESPnet prepare it."""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from roe._checks import PathLike, as_path, some
from roe.datasets.corpus import WHOLE_FILE, Corpus, Segment
from roe.datasets.readers.text import (
    check_unambiguous,
    is_command,
    parse_number,
    read_table,
    read_utt2spk,
)
from roe.errors import DataError


class _Utterance(NamedTuple):
    recording: str
    segment: Segment


def kaldi_data(root: PathLike) -> Corpus:
    """Read a Kaldi data directory. A command in its wav.scp is refused, and never run.

    Parameters
    ----------
    root : str or path
        Holds ``wav.scp``, ``utt2spk`` and perhaps ``segments``. A relative path in wav.scp starts
        from the working directory, as in Kaldi, or else from `root` or a folder above it.

    Returns
    -------
    Corpus
        Each file of wav.scp is a group, so two segments of one file are never a mated trial.
    """
    root = as_path(root, "root")
    files = _read_files(root / "wav.scp")
    speakers = read_utt2spk(root / "utt2spk")
    has_segments = (root / "segments").exists()
    if has_segments:
        utterances = _read_segments(root / "segments", files)
    else:
        utterances = {name: _Utterance(name, WHOLE_FILE) for name in files}
    listing = "segments" if has_segments else "wav.scp"
    if missing := [name for name in utterances if name not in speakers]:
        raise DataError(f"{root / 'utt2spk'} has no speaker for these of {listing}:{some(missing)}")
    if missing := [name for name in speakers if name not in utterances]:
        raise DataError(f"{root / listing} has no audio for these of utt2spk:{some(missing)}")
    return Corpus(
        paths=tuple(files[one.recording] for one in utterances.values()),
        ids=np.array(list(utterances)),
        speakers=np.array([speakers[name] for name in utterances]),
        groups=np.array([one.recording for one in utterances.values()]),
        name=root.resolve().name,
        segments=tuple(one.segment for one in utterances.values()) if has_segments else None,
    )


def _read_files(path: Path) -> dict[str, Path]:
    table = read_table(path)
    for where, written in table.values():
        if is_command(written):
            raise DataError(
                f"{where}: this is a command, which roe never runs. List the audio file itself: "
                "roe decodes and resamples it, and embed takes channel=."
            )
        if re.search(r"\.ark:\d+$", written):
            raise DataError(f"{where}: roe reads no audio from an archive. List the audio files.")
    written_paths = {name: as_path(written) for name, (_, written) in table.items()}
    # One folder serves all lines, so that files of two copies of a corpus are never mixed.
    relative = [file for file in written_paths.values() if not file.is_absolute()]
    for file in relative:
        check_unambiguous(file, path)
    folders = [Path.cwd(), *path.resolve().parents, *path.absolute().parents]
    found = (folder for folder in folders if any((folder / file).is_file() for file in relative))
    start = next(found, Path.cwd())
    return {name: start / file for name, file in written_paths.items()}


def _read_segments(path: Path, files: dict[str, Path]) -> dict[str, _Utterance]:
    utterances = {}
    for name, (where, rest) in read_table(path).items():
        recording, *times = rest.split()
        if len(times) != 2:
            raise DataError(
                f"{where}: expected an utterance, a recording, a start and an end. A channel is "
                "not read from here: give embed channel=."
            )
        if recording not in files:
            raise DataError(f"{where}: wav.scp has no recording {recording}.")
        try:
            start, end = map(parse_number, times)
        except DataError as error:
            raise DataError(f"{where}: {error}") from None
        end = math.inf if end == -1 else end  # Kaldi's mark for the end of the file
        if not 0 <= start < end:
            raise DataError(f"{where}: a segment must start at 0 or later, and end after that.")
        utterances[name] = _Utterance(recording, (start, end))
    return utterances
