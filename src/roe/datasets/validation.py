"""The checks of data and trials that every experiment makes, and the notes that it gives.

Each refusal here stands for a mistake in the labels that would give a plausible, wrong rate.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from roe._checks import Array, some
from roe._embeddings import NOBODY, as_embeddings, blocks, map_rows, unit
from roe.datasets.embeddings import Embeddings, as_data, check_encoder, original_ids
from roe.datasets.footprint import Footprint
from roe.datasets.labels import UNKNOWN
from roe.datasets.trials import Trials
from roe.errors import DataError

# Cosine distances below which two embeddings are duplicates, relative to the mean distance.
SAME_RECORDING = 1e-6  # rounding to float16 gives a twentieth of this
TWO_SPEAKERS = 1e-4  # for different speaker labels: also allows for a table with few decimals
FEWEST_DIMENSIONS = 8  # with fewer, two recordings can be that close by chance
PROJECTIONS = 8
NEIGHBOURS = 4


def as_sides(data: Embeddings, probes: Embeddings | None) -> list[Embeddings]:
    """Return the data and, if they are another set from the same encoder, the probes."""
    as_data(data)
    if probes is None or probes is data:
        return [data]
    as_embeddings(as_data(probes, "probes").embeddings, data.embeddings.shape[1])
    check_encoder(data.encoder, "the data", probes, "the probes")
    return [data, probes]


def check_data(
    sides: Sequence[Embeddings],
    seen: Iterable[tuple[str, Footprint]] = (),
    rows: Sequence[Array] | None = None,
) -> list[str]:
    """Refuse a recording under two speakers, and overlap with training or cohort data.

    `seen` pairs each footprint with its owner's name. `rows` lists each side's rows that are in
    use. Return the notes for the result.
    """
    rows = rows or [np.arange(len(side)) for side in sides]
    is_labelled = all(UNKNOWN not in side.speakers for side in sides)
    notes = []
    for owner, footprint in seen:
        for side, used in zip(sides, rows, strict=True):
            footprint.check_apart(owner, side, used)
        if not is_labelled or not len(footprint.speakers):
            notes.append(
                f"Overlap with {owner} was not checked for speakers, because one of the two has no "
                "speaker labels. Speakers in both would make every result optimistic."
            )
    if is_labelled:
        _check_one_speaker_each(sides, rows)
    if unusable := sum(len(side.unusable) for side in sides):
        notes.append(f"{unusable} recordings were unusable, and are in no trial.")
    return list(dict.fromkeys(notes))


def session_notes(sides: Sequence[Embeddings]) -> list[str]:
    """Return a warning if the data has no sessions, so that mated pairs may share one."""
    if all(map(_has_sessions, sides)):
        return []
    return [
        "The data has no groups, or one for each recording, so mated pairs may share a session, "
        "which makes the FNMR and every figure that rests on it optimistic. Give the sessions with "
        "data.with_groups."
    ]


def check_trials(trials: Trials) -> None:
    """Refuse a single kind of trial, self-comparisons, and labels that contradict speakers."""
    if not (trials.labels.any() and trials.is_non_mated.any()):
        raise DataError(f"An evaluation needs mated and non-mated trials, and has {trials}.")
    enrolments, probes = trials.pairs.T
    speakers = None if trials.speakers is None else np.unique_inverse(trials.speakers)[1]
    is_own = np.zeros(len(trials), bool)
    contradicts = np.zeros(len(trials), bool)
    for column in trials.enrolments.T:
        enrolled = column[enrolments]
        is_own |= enrolled == probes
        if speakers is not None:
            is_same = speakers[enrolled] == speakers[probes]
            contradicts |= (enrolled != NOBODY) & (is_same != trials.labels) & ~trials.spoofed
    if is_own.any():
        raise _own_enrolment(trials.ids[probes[is_own]])
    if len(wrong := np.flatnonzero(contradicts)):
        names = trials.enrolment_names()[enrolments[wrong[:5]]], trials.ids[probes[wrong[:5]]]
        examples = [f"{a} and {b}" for a, b in zip(*names, strict=True)]
        raise DataError(
            f"The labels of {len(wrong):,} trials contradict the speakers of their recordings: a "
            "mated trial has two speakers, or a non-mated trial has only one. Correct the labels "
            f"or the speakers. The first are:{some(examples)}"
        )


def check_mated_are_distinct(
    data: Embeddings, probes: Embeddings, members: Array, pairs: Array
) -> None:
    """Refuse mated pairs, as (row of `members`, row of `probes`), of a recording with itself."""
    trial, column = np.nonzero(members[pairs[:, 0]] != NOBODY)
    left = members[pairs[trial, 0], column]
    right = pairs[trial, 1]
    enrolled_ids = original_ids(data)
    probe_ids = enrolled_ids if probes is data else original_ids(probes)
    if (same_id := enrolled_ids[left] == probe_ids[right]).any():
        raise _own_enrolment(probes.ids[right[same_id]])
    same_embedding = np.empty(len(left), bool)
    tolerance = _tolerance(data, SAME_RECORDING)
    for block in blocks(len(left), data.embeddings.shape[1]):
        pair = data.embeddings[left[block]], probes.embeddings[right[block]]
        same_embedding[block] = _are_same(*pair, tolerance)
    if same_embedding.any():
        twins = list(zip(left[same_embedding], right[same_embedding], strict=True))
        if probes is data:  # name them all, or other trials would meet the next pair
            twins += _twins(data, tolerance)
            twins = sorted({(min(pair), max(pair)) for pair in twins})
        raise DataError(
            f"{same_embedding.sum():,} mated trials compare one recording with itself under "
            "another id, which makes every result optimistic. Keep one of each pair, with "
            "data[~np.isin(data.ids, others)] and, for a trial list, "
            "trials.restricted_to(data.ids):"
            + some([f"{data.ids[a]} and {probes.ids[b]}" for a, b in twins])
        )


def _twins(data: Embeddings, tolerance: float) -> list[tuple[Any, Any]]:
    """Return the rows of every two embeddings that are duplicates."""
    x = data.embeddings
    near = _near_pairs([(data, np.arange(len(data)))], tolerance)
    near = near[near[:, 0] < near[:, 1]]
    return list(map(tuple, near[_are_same(x[near[:, 0]], x[near[:, 1]], tolerance)]))


def _own_enrolment(probes: Array) -> DataError:
    return DataError(
        f"In {len(probes):,} trials the probe is part of its own enrolment, and a recording "
        "against itself gives no true rate. Leave these out of the models, or out of the "
        f"trials:{some(np.unique(probes).tolist())}"
    )


def _tolerance(data: Embeddings, share: float) -> float:
    """Return the cosine distance below which two embeddings count as duplicates."""
    x = unit(data.embeddings[:: 1 + len(data) // 1000])
    spread = x.var(axis=0).sum()  # small where all embeddings have a large part in common
    return float(1e-14 + share * spread) if x.shape[1] >= FEWEST_DIMENSIONS else 1e-14


def _are_same(a: Array, b: Array, tolerance: float) -> Array:
    return np.asarray(np.vecdot(unit(a), unit(b)) > 1 - tolerance)


def _near_pairs(used: Sequence[tuple[Embeddings, Array]], tolerance: float) -> Array:
    """Return the pairs among some sets' rows that may be duplicates, the nearest first.

    A k-d tree on a few projections finds them. The rows are numbered through all the sets.
    """
    from scipy.spatial import KDTree

    dim = used[0][0].embeddings.shape[1]
    directions = unit(np.random.default_rng(0).standard_normal((PROJECTIONS, dim))).T
    projected = np.vstack(
        [map_rows(side.embeddings, lambda x: unit(x) @ directions, dim)[own] for side, own in used]
    )
    reach = 2 * np.sqrt(2 * tolerance * PROJECTIONS / dim)
    gaps, others = KDTree(projected).query(projected, 1 + NEIGHBOURS, distance_upper_bound=reach)
    is_near = np.isfinite(gaps)
    near = np.column_stack([is_near.nonzero()[0], others[is_near]])
    return np.asarray(near[np.argsort(gaps[is_near])])


def _check_one_speaker_each(sides: Sequence[Embeddings], rows: Sequence[Array]) -> None:
    """Refuse duplicate embeddings under two speakers."""
    used = list(zip(sides, rows, strict=True))
    speakers = np.concatenate([side.speakers[own] for side, own in used])
    places = np.vstack([np.c_[np.full(len(own), i), own] for i, own in enumerate(rows)])
    tolerance = _tolerance(sides[0], TWO_SPEAKERS)
    near = _near_pairs(used, tolerance)
    suspects = near[speakers[near[:, 0]] != speakers[near[:, 1]]]
    clashes = []
    for pair in suspects[:1000]:
        (a, i), (b, j) = ((sides[side], row) for side, row in places[np.sort(pair)])
        if _are_same(a.embeddings[i, None], b.embeddings[j, None], tolerance).all():
            clashes.append(
                f"{a.ids[i]} (speaker {a.speakers[i]}) and {b.ids[j]} (speaker {b.speakers[j]})"
            )
    if clashes := list(dict.fromkeys(clashes)):
        raise DataError(
            "The same recording is there under two speakers, and would count as a false match. "
            f"Keep one of each pair, and check their speakers' other recordings:{some(clashes, 5)}"
        )


def _has_sessions(data: Embeddings) -> bool:
    """Tell whether any group holds two recordings."""
    return len(np.unique(data.groups)) < len(np.unique(original_ids(data)))
