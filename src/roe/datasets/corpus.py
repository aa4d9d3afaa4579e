"""Recordings on disk, with their labels."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from roe._checks import Array, as_path, as_selection, check_in_order, index_of
from roe.datasets.embeddings import check_distinct
from roe.datasets.labels import as_ids, labels_for
from roe.datasets.trials import Trials
from roe.errors import ParameterError

Segment: TypeAlias = tuple[float, float]

WHOLE_FILE = (0.0, math.inf)


@dataclass(frozen=True, eq=False, repr=False)
class Corpus:
    """Recordings on disk, with their labels. ``corpus[mask]`` picks some of them.

    Attributes
    ----------
    paths : tuple of Path
        The files. A file may be listed once for each of its segments or channels.
    ids, speakers, groups : ndarray of shape (n,)
        Text labels. A group is a session, such as a chapter or a video. By default each
        recording is its own.
    name : str
        For a result's settings.
    trials : Trials or None
        The corpus's own trial list, if one was given.
    segments : tuple of (float, float), or None
        Where each recording starts and ends in its file, in seconds. An end of None or
        ``math.inf`` is the end of the file, and an entry of None is the whole file.
    """

    paths: tuple[Path, ...]
    ids: Array
    speakers: Array
    groups: Array = None  # type: ignore[assignment]
    name: str = "corpus"
    trials: Trials | None = None
    segments: tuple[Segment, ...] | None = None

    def __post_init__(self) -> None:
        rows = self.paths if index_of(self.paths) is not None else self.ids
        object.__setattr__(self, "paths", tuple(map(as_path, self.paths)))
        if not isinstance(self.name, str) or not isinstance(self.trials, Trials | None):
            raise ParameterError(
                "After the groups, a Corpus takes its name and its trials. Pass segments by "
                "keyword, as in Corpus(paths, ids, speakers, segments=...)."
            )
        object.__setattr__(self, "ids", as_ids(self.ids, len(self.paths), rows))
        if self.groups is None:
            object.__setattr__(self, "groups", self.ids)
        for name in ("speakers", "groups"):
            object.__setattr__(self, name, labels_for(self.ids, getattr(self, name), name, rows))
        check_distinct(self.ids)
        if self.segments is not None:
            check_in_order(self.segments, "segments", rows)
            object.__setattr__(self, "segments", _as_segments(self.segments, self.ids))

    def __getitem__(self, which: Any) -> Corpus:
        """Return the recordings that a mask, a slice or row numbers pick, and their trials."""
        rows = as_selection(which, len(self), "The index")
        return replace(
            self,
            paths=tuple(self.paths[row] for row in rows),
            ids=self.ids[rows],
            speakers=self.speakers[rows],
            groups=self.groups[rows],
            trials=None if self.trials is None else self.trials.restricted_to(self.ids[rows]),
            segments=self.segments and tuple(self.segments[row] for row in rows),
        )

    __iter__ = None  # or indexing would make it look like a sequence of corpora

    def __len__(self) -> int:
        return len(self.paths)

    def __repr__(self) -> str:
        return f"Corpus({self.name!r}, {len(self)} recordings, {len(set(self.speakers))} speakers)"


def _as_segments(given: Any, ids: Array) -> tuple[Segment, ...]:
    try:
        pairs = np.asarray(given) if hasattr(given, "shape") else given
        pairs = (WHOLE_FILE if pair is None else pair for pair in pairs)
        times = np.array([(a, math.inf if b is None else b) for a, b in pairs], float)
    except (ValueError, TypeError) as error:
        raise ParameterError("segments must be pairs of a start and an end, in seconds.") from error
    if times.shape != (len(ids), 2):
        raise ParameterError(
            f"segments must hold a start and an end for each of {len(ids)} recordings, not shape "
            f"{times.shape}."
        )
    for name, (start, end) in zip(ids, times, strict=True):
        if not 0 <= start < end:
            raise ParameterError(
                f"The segment of {name} runs from {start:g} to {end:g} s. It must start at 0 or "
                "later, and end after that. For the end of the file, give math.inf."
            )
    return tuple((start, end) for start, end in times.tolist())
