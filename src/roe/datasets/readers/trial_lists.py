"""Reading trial lists, and other systems' scores for them."""

from __future__ import annotations

import re
import warnings
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from roe._checks import Array, PathLike, as_path, some
from roe.datasets.labels import find_ids
from roe.datasets.readers.layouts import SPOOFED, Columns, advice
from roe.datasets.readers.parser import Listing, read_pairs
from roe.datasets.readers.text import find_delimiter, plain_heading, read_lines, split
from roe.datasets.trials import Trials, as_trials
from roe.errors import DataError


def read_trials(
    path: PathLike,
    *,
    models: PathLike | Mapping[str, Sequence[str]] | None = None,
    columns: Columns | None = None,
    spoofs: bool = False,
) -> Trials:
    """Read a trial list.

    Parameters
    ----------
    path : str or path
        UTF-8 text in the layout of VoxCeleb, Kaldi, ESPnet, NIST SRE or ASVspoof, or under a header
        that names the columns label, enroll and probe. Labels are 1/0, target/nontarget, tgt/imp or
        true/false, or spoof. If a list names a side b, each probe's id ends in its side, as in
        "call01-a".
    models : path or mapping, optional
        For trials that name a model: its recordings. A file has a model and one or more of its
        recordings on each line, as Kaldi's spk2utt does.
    columns : list or mapping, optional
        For any other layout: ``["enroll", None, "probe", "label"]``, or by heading or number,
        ``{"Model": "enroll", "Segment": "probe", "Truth": "label"}``. "side" is optional.
    spoofs : bool
        Whether to keep spoofed trials, as a third kind. Otherwise a warning says that they are
        left out.

    Returns
    -------
    Trials
    """
    path = as_path(path)
    listings = read_pairs(path, "label", columns)
    if len(listings) > 1:
        raise DataError(f"{path}: more than one column could be the labels. {advice('label')}")
    labels, ids, pairs, _ = listings[0]
    source = path.name
    left_out = 0 if spoofs else int(np.sum(labels == SPOOFED))
    if left_out:
        message = f"{path}: {left_out:,} spoofed trial(s) are set aside. spoofs=True keeps them."
        warnings.warn(message, stacklevel=2)
        source += f", less {left_out:,} spoofed trial(s)"
        labels, pairs = labels[labels != SPOOFED], pairs[labels != SPOOFED]
    _check_one_label_each(path, labels, ids, pairs)
    trials = Trials._compact(labels == 1, ids, np.arange(len(ids))[:, None], pairs, source)
    trials = trials.replace(spoofed=labels == SPOOFED, is_reduced=left_out > 0)
    if models is None:
        return trials
    if not isinstance(models, Mapping):
        models = _read_models(as_path(models, "models"), set(ids[np.unique(pairs[:, 0])].tolist()))
    return trials.with_models(models)


def _check_one_label_each(path: Path, labels: Array, ids: Array, pairs: Array) -> None:
    keys = _keys(pairs, len(ids))
    # Sorted by pair and then by label, a pair's two labels are neighbours.
    packed = 4 * keys + (labels - SPOOFED).astype(int)
    keys, kinds = np.divmod(np.sort(packed), 4)
    is_clash = (np.diff(keys) == 0) & (np.diff(kinds) != 0)
    if len(clashes := np.unique(keys[1:][is_clash])):
        raise DataError(
            f"{path} has trials that are both mated and non-mated, or both bona fide and spoofed. "
            "If another column tells them apart, pass it as 'side' in columns=:"
            + some([" ".join(ids[list(divmod(key, len(ids)))]) for key in clashes[:21]])
        )


def read_scores(path: PathLike, trials: Trials, *, columns: Columns | None = None) -> Array:
    """Read another system's scores, matched to the trials by their ids.

    Parameters
    ----------
    path : str or path
        UTF-8 text in any order: "enroll probe score", the layouts of VoxSRC, WeSpeaker,
        SpeechBrain, 3D-Speaker, ESPnet or NIST SRE, or columns under a header. Other trials' scores
        are skipped.
    trials : Trials
        Each trial needs a score, and may not be scored more often than it is listed.
    columns : list or mapping, optional
        As in `read_trials`, with "score" in place of "label".

    Returns
    -------
    ndarray of shape (len(trials),)
    """
    path = as_path(path)
    trials = as_trials(trials)
    found = []
    errors = []
    # Where ids are numbers, several layouts can fit the text. The trials' ids then decide.
    for listing in read_pairs(path, "score", columns):
        try:
            found.append((_scores_of(trials, listing, path), listing))
        except DataError as error:
            errors.append(error)
    if not found:
        raise errors[0]
    scores, listing = found[0]
    if any(not np.array_equal(other, scores) for other, _ in found[1:]):
        raise DataError(f"{path}: more than one column could be the scores. {advice('score')}")
    is_trial_list = listing.first_value in ("0", "1") and np.array_equal(scores, trials.labels)
    if is_trial_list and len(trials) > 2 and columns is None:
        raise DataError(
            f"The scores in {path} are the trials' labels. Is it the trial list? If they are "
            "scores, say so with columns=."
        )
    return scores


def _scores_of(trials: Trials, listing: Listing, path: Path) -> Array:
    scores, ids, pairs, _ = listing
    ends = [find_ids(names, ids) for names in (trials.enrolment_names(), trials.ids)]
    wanted = np.column_stack([end[rows] for end, rows in zip(ends, trials.pairs.T, strict=True)])
    wanted_keys = np.where(wanted.min(axis=1) < 0, -1, _keys(wanted, len(ids)))
    keys, first, which, given = np.unique_all(_keys(pairs, len(ids)))
    place = np.searchsorted(keys, wanted_keys).clip(max=len(keys) - 1)
    listed = np.bincount(place, minlength=len(keys))
    differs = np.bincount(which, scores != scores[first][which])
    for fault, rows in (
        ("no score", np.flatnonzero(keys[place] != wanted_keys)),
        ("repeated scores", np.flatnonzero(((given > listed) | (differs > 0))[place])),
    ):
        if len(rows):
            names = trials.enrolment_names()[trials.pairs[rows, 0]], trials.probe[rows]
            lines = [f"{a} {b}" for a, b in zip(*names, strict=True)]
            raise DataError(f"{path} has {fault} for {len(rows):,} of the trials:{some(lines)}")
    return np.asarray(scores[first[place]])


def _keys(pairs: Array, count: int) -> Array:
    return pairs[:, 0].astype(np.int64) * count + pairs[:, 1]


def _read_models(path: Path, wanted: set[str]) -> dict[str, list[str]]:
    """Return the recordings of each model. An SRE's list has a header, and may name sides."""
    lines = read_lines(path, "Read it with its own library, and pass models= a mapping.")
    named = [line for line in lines if re.split(r'[\s,;|"]+', line.strip('" \t'))[0] in wanted]
    delimiter = find_delimiter(named or lines, wanted.__contains__)
    rows = [row for line in lines if len(row := split(line, delimiter)) > 1]
    if wanted.isdisjoint(row[0] for row in rows):
        raise DataError(
            f"{path} names none of the trials' models at the start of a line. It takes 'model "
            "recording recording …', as in spk2utt, and not utt2spk."
        )
    headings = next((row for row in rows if plain_heading(row[1]) == "segmentid"), [])
    rows = [row for row in rows if row[0] in wanted]
    if headings:
        sides = [
            dict(zip(map(plain_heading, headings), row, strict=False)).get("side", "a").lower()
            for row in rows
        ]
        has_sides = set(sides) != {"a"}
        rows = [
            [row[0], f"{row[1]}-{side}" if has_sides else row[1]]
            for row, side in zip(rows, sides, strict=True)
        ]
    models: dict[str, list[str]] = defaultdict(list)
    for model, *recordings in rows:
        models[model] += filter(None, ",".join(recordings).split(","))  # as ASVspoof joins them
    return models
