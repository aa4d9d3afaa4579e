"""Finding the recordings of a corpus, and who speaks in each."""

from __future__ import annotations

import filecmp
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from roe._checks import PathLike, as_path, shown
from roe.audio.decoding import has_audio
from roe.datasets.corpus import Corpus
from roe.datasets.labels import AUDIO_SUFFIX, find_ids
from roe.datasets.readers.trial_lists import read_trials
from roe.datasets.trials import Trials
from roe.errors import DataError, ParameterError

AUDIO_SUFFIXES = set(
    ".3gp .aac .aif .aiff .amr .au .caf .flac .m4a .mka .mov .mp3 .mp4 .oga .ogg .opus .sph .w64 "
    ".wav .webm .wma".split()
)
SYSTEM_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN"}

Entry = tuple[str, str, str]  # id, speaker, group


def folder(root: PathLike, names: str | None = None) -> Corpus:
    """Read a folder with one subfolder for each speaker, or with the speaker in each name.

    Parameters
    ----------
    root : str or path
        Holds ``speaker/recording`` or ``speaker/session/recording``. A recording is any file with
        an audio suffix or an audio track, and its id is its path below the root.
    names : str, optional
        Where the speaker, and perhaps the group, stand in a file's name without its suffix, such
        as ``"{speaker}_*"`` for CREMA-D or ``"*-{speaker}-{group}-*"``.

    Returns
    -------
    Corpus
    """
    root = as_path(root)
    pattern = None if names is None else _name_pattern(names)

    def describe(path: Path) -> Entry | None:
        if path.suffix.lower() not in AUDIO_SUFFIXES and not _has_audio(path):
            return None
        parts = path.relative_to(root.absolute()).parts
        name = "/".join(parts)
        if pattern is not None:
            if not (found := pattern.fullmatch(path.stem)):
                raise DataError(f"The name of {path} does not fit names={names!r}.")
            return name, found["speaker"], found.groupdict().get("group", name)
        if len(parts) == 1:
            raise DataError(
                f"{path} is in no speaker's subfolder. Move it or, if the names hold the speaker, "
                'say where, as in names="{speaker}_*".'
            )
        return name, parts[0], "/".join(parts[:2])

    return _corpus(_scan(root, describe, "speaker/recording"), root.resolve().name)


def librispeech(root: PathLike) -> Corpus:
    """Read LibriSpeech, with chapters as groups.

    Parameters
    ----------
    root : str or path
        The whole corpus or one part, such as dev-clean. Ids are like 84-121123-0001.

    Returns
    -------
    Corpus
    """

    def describe(path: Path) -> Entry | None:
        found = re.fullmatch(r"((\d+)-\d+)-\d+", path.stem)
        if not found or path.suffix.lower() not in AUDIO_SUFFIXES:
            return None
        return found[0], found[2], found[1]

    return _corpus(_scan(as_path(root), describe, "speaker-chapter-number.flac"), "LibriSpeech")


def voxceleb1(root: PathLike, trials: Trials | PathLike | None = None) -> Corpus:
    """Read VoxCeleb1, with videos as groups.

    Parameters
    ----------
    root : str or path
        Any folder above the speakers. Ids are like id10270/x6uYqmx31kE/00001.wav.
    trials : Trials or path, optional
        A list such as veri_test2.txt. The corpus then holds just its recordings, and has it as
        ``corpus.trials``. Missing recordings are listed in an error.

    Returns
    -------
    Corpus
    """

    def describe(path: Path) -> Entry | None:
        found = re.search(r"/((id\d+)/[^/]+)/[^/]+$", path.as_posix())
        if not found or path.suffix.lower() not in AUDIO_SUFFIXES:
            return None
        return found[0][1:], found[2], found[1]

    found = _scan(as_path(root), describe, "id10270/video/00001.wav")
    if trials is not None:
        trials = trials if isinstance(trials, Trials) else read_trials(trials)
        ids = np.array([entry[0] for entry, _ in found])
        enrolments, pairs = trials.locate(ids, ids, str(root))
        found = [found[row] for row in np.union1d(enrolments[enrolments >= 0], pairs[:, 1])]
        speakers = np.array([entry[1] for entry, _ in found])
        rows = find_ids(trials.ids, [entry[0] for entry, _ in found])
        trials = trials.replace(speakers=speakers[rows])
    return _corpus(found, "VoxCeleb1", trials)


def timit(root: PathLike, *, subset: str | None = None, include_sa: bool = False) -> Corpus:
    """Read TIMIT, in upper or lower case. ``SA1.WAV.wav`` beside ``SA1.WAV`` counts once.

    Parameters
    ----------
    root : str or path
        Any folder above the speakers. Ids are like train/dr1/fcjf0/si648.
    subset : {"train", "test"}, optional
        By default, both.
    include_sa : bool
        Whether to keep the two sentences that everyone reads.

    Returns
    -------
    Corpus
        TIMIT has one session for each speaker, so each recording is a group of its own.
    """
    if subset not in (None, "train", "test"):
        raise ParameterError(f"subset is 'train', 'test' or None, not {shown(subset)}.")
    layout = rf"/((?:{subset or 'train|test'})/dr[1-8]/([^/]+)/(s[aix])\d+)\.wav(\.wav)?$"

    def describe(path: Path) -> Entry | None:
        found = re.search(layout, path.as_posix().lower())
        if not found or (found[3] == "sa" and not include_sa):
            return None
        return found[1], found[2], found[1]

    return _corpus(_scan(as_path(root), describe, "train/dr1/speaker/si648.wav"), "TIMIT")


def _name_pattern(names: str) -> re.Pattern[str]:
    """Compile a file name pattern. Each field and each * matches as few characters as it can."""
    if not isinstance(names, str) or names.count("{speaker}") != 1 or names.count("{group}") > 1:
        raise ParameterError('names must hold {speaker} once, as in "{speaker}_*".')
    fields = {"{speaker}": "(?P<speaker>.+?)", "{group}": "(?P<group>.+?)"}
    parts = re.split(r"(\{\w*\}|\*)", AUDIO_SUFFIX.sub("", names))
    return re.compile(
        "".join(fields.get(p, ".*?") if i % 2 else re.escape(p) for i, p in enumerate(parts))
    )


def _scan(
    root: Path, describe: Callable[[Path], Entry | None], layout: str
) -> list[tuple[Entry, Path]]:
    """Return the files in order of id. A copy counts once; two different files need two ids."""
    found: dict[str, tuple[Entry, Path]] = {}
    for path in _files(root.absolute(), ()):
        if entry := describe(path):
            first = found.setdefault(entry[0], (entry, path))[1]
            converted = path.with_suffix("") == first  # TIMIT's SA1.WAV.wav
            if not (path == first or converted or filecmp.cmp(first, path, shallow=False)):
                raise DataError(
                    f"Two different files have the id {entry[0]}: {first} and {path}. Pass a "
                    "folder that holds one of them, or give them ids of their own in a Corpus."
                )
    if not found:
        raise DataError(f"{root} holds no recordings laid out as {layout}. Check the path.")
    return sorted(found.values())


def _files(directory: Path, ancestors: tuple[Path, ...]) -> Iterator[Path]:
    """Yield the files that are not hidden. Links are followed, unless they form a loop."""
    try:
        with os.scandir(directory) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        raise DataError(f"Cannot read the folder {directory}: {error.strerror}.") from error
    ancestors = (*ancestors, directory.resolve())
    for entry in entries:
        if entry.name.startswith(".") or entry.name in SYSTEM_FOLDERS:
            continue
        if not entry.is_dir():
            yield Path(entry)
        elif Path(entry).resolve() not in ancestors:
            yield from _files(Path(entry), ancestors)


def _has_audio(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return has_audio(file)
    except OSError:
        return True  # it may be a recording: embedding will report it


def _corpus(found: list[tuple[Entry, Path]], name: str, trials: Trials | None = None) -> Corpus:
    ids, speakers, groups = np.array([entry for entry, _ in found]).T
    return Corpus(tuple(path for _, path in found), ids, speakers, groups, name, trials)
