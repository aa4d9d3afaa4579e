"""Error rates for each group of speakers, or each condition of the probe.

A label that belongs to the speaker, such as sex, makes groups. A group's trials have that label on
both sides, since an impostor from another group is easy to reject. A condition, such as emotion,
counts for the probe alone.

With the groups' rates at one threshold, and with G the Gini coefficient scaled to [0, 1]:

    FDR = 1 − (range of the FMRs + range of the FNMRs) / 2        1 means equal rates
    GARBE = (G(FMRs) + G(FNMRs)) / 2                              0 means equal rates
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from roe import metrics
from roe._checks import Array, some
from roe._embeddings import rows_by_label
from roe.datasets.labels import UNKNOWN, look_up
from roe.datasets.speakers import speaker_numbers
from roe.datasets.trials import Trials
from roe.errors import DataError
from roe.evaluation.rows import NO_SPEAKERS, Row
from roe.evaluation.tabulation import tie_notes
from roe.metrics.binomial import NO_INTERVAL, Scores
from roe.metrics.intervals import eer_interval
from roe.metrics.rates import can_show, crossing
from roe.reports.report import Report
from roe.reports.tables import Cell, Table

NO_LABEL = -1
NO_TRIALS = np.empty(0, int)
COLUMNS = {"Scheme": "", "Condition": "", "Mated": "d", "Non-mated": "d"}
COLUMNS |= {f"EER {part}": ".2f" for part in ("%", "low", "high")}
COLUMNS |= {f"FMR {part}": ".3f" for part in ("%", "low", "high")}
COLUMNS |= {f"FNMR {part}": ".1f" for part in ("%", "low", "high")}
LIMITS = {f"{rate} %": (f"{rate} low", f"{rate} high") for rate in ("EER", "FMR", "FNMR")}


class Labelling(NamedTuple):
    """The distinct labels, and the trials of each."""

    names: list[str]
    trials: list[Array]


def break_down(
    rows: Sequence[Row], labels: Any, by_speaker: bool, fmr: float, settings: Mapping[str, Any]
) -> Report:
    """Return each row's EER under each label, and its rates there at one shared threshold."""
    notes = [
        "Each EER has its own threshold. FMR and FNMR share one for each scheme and key.",
        "Low and high bound a 95 % interval.",
    ]
    fewest = min(int(row.trials.is_non_mated.sum()) for row in rows)
    if not can_show(fewest, fmr):
        notes.append(f"There are too few non-mated trials for an FMR of {100 * fmr:g} %.")
        fmr = min(0.5, 1 / fewest)
    if not all(row.knows_speakers for row in rows):
        notes.append(NO_SPEAKERS)
    if any(row.trials.spoofed.any() for row in rows):
        notes.append("Spoofed trials are left out.")
    labellings = {
        trials: _labelling(trials.bona_fide(), labels, by_speaker)
        for trials in {row.trials for row in rows}
    }
    cells: list[list[Cell]] = []
    disparities: list[list[Cell]] = []
    for row in rows:
        lines, fmrs, fnmrs = _measure(row.bona_fide(), labellings[row.trials], fmr)
        cells += lines
        disparities.append([row.label, *_disparity(fmrs, fnmrs)])
    threshold = f"with FMR and FNMR at an overall FMR of {100 * fmr:.3g} %"
    if by_speaker:
        tables = [
            _table(f"By the speaker's group, on trials within each, {threshold}", cells),
            Table(
                "Disparity between groups",
                {"Scheme": "", "FDR": ".4f", "GARBE": ".3f"},
                disparities,
            ),
        ]
        notes.append(
            "Equal rates give an FDR of 1 and a GARBE of 0. Both need mated and non-mated trials "
            "in every group, and chance alone moves them."
        )
    else:
        tables = [_table(f"By the probe's condition, {threshold}", cells)]
    return Report(tables, notes + tie_notes(rows), {**settings, "fmr": fmr})


def _table(title: str, cells: list[list[Cell]]) -> Table:
    return Table(title, COLUMNS, cells, intervals=LIMITS, brief=["Scheme", "Condition", *LIMITS])


def _measure(row: Row, labelling: Labelling, fmr: float) -> tuple[list[list[Cell]], Array, Array]:
    """Return a row's lines of the table, and the FMR and FNMR under each label."""
    thresholds = [metrics.threshold_at_fmr(one, fmr) for one in row.non_mated]
    lines: list[list[Cell]] = []
    rates = []
    for name, chosen in zip(labelling.names, labelling.trials, strict=True):
        scores = row.scores[:, chosen]
        labels = row.trials.labels[chosen]
        speakers = row.speakers[chosen] if row.knows_speakers else None
        eer = _equal_error_rate(scores, labels, speakers)
        false_matches, misses = _rates_at(thresholds, scores, labels, speakers)
        counts = int(labels.sum()), int(np.sum(~labels))
        lines.append([row.label, name, *counts, *_percent(eer, false_matches, misses)])
        rates.append((false_matches.value, misses.value))
    fmrs, fnmrs = np.transpose(rates)
    return lines, fmrs, fnmrs


def _disparity(fmrs: Array, fnmrs: Array) -> tuple[float, float]:
    if len(fmrs) < 2 or np.isnan([fmrs, fnmrs]).any():
        return math.nan, math.nan
    return float(1 - (np.ptp(fmrs) + np.ptp(fnmrs)) / 2), (_gini(fmrs) + _gini(fnmrs)) / 2


def _gini(rates: Array) -> float:
    if not np.ptp(rates):
        return 0.0
    n = len(rates)
    gaps = np.sort(rates) @ (2 * np.arange(n) - n + 1)  # half of the sum of all |xᵢ − xⱼ|
    return float(gaps / ((n - 1) * rates.sum()))


def _labelling(trials: Trials, mapping: Any, by_speaker: bool) -> Labelling:
    used = np.unique(trials.ends())
    probes = np.unique(trials.pairs[:, 1])
    role = "group" if by_speaker else "condition"
    advice = ""
    if trials.speakers is None:
        advice = "To label speakers, pass from_scores speakers=, or give the Embeddings speakers. "
    labels = look_up(trials.ids, mapping, role, trials.speakers, probes, advice)
    used = used[labels[used] != UNKNOWN]
    names, numbers = np.unique_inverse(labels[used])
    label_of = np.full(len(labels), NO_LABEL)
    label_of[used] = numbers
    which = _common_group(trials, label_of) if by_speaker else label_of[trials.pairs[:, 1]]
    parts = rows_by_label(which)
    shown = np.unique(label_of[probes]).tolist()
    return Labelling(names[shown].tolist(), [parts.get(i, NO_TRIALS) for i in shown])


def _common_group(trials: Trials, label_of: Array) -> Array:
    """Return the group of each trial's two speakers, or `NO_LABEL` if their groups differ."""
    who = speaker_numbers(trials)
    labelled = np.flatnonzero(label_of != NO_LABEL)
    of_speaker = np.full(who.max() + 1, NO_LABEL)
    of_speaker[who[labelled]] = label_of[labelled]
    disagrees = of_speaker[who[labelled]] != label_of[labelled]
    mixed = who[labelled[disagrees]]
    if len(mixed):
        own = trials.ids[labelled[who[labelled] == mixed[0]]]
        raise DataError(
            f"A group belongs to the speaker, and {len(np.unique(mixed)):,} speaker(s) have two. "
            "Correct the labels or, for a label of each recording such as emotion, use "
            f"by(conditions=labels). These recordings are of one such speaker:{some(own.tolist())}"
        )
    enrolled, probed = of_speaker[who[trials.ends()]].T
    if len(missing := np.unique(trials.ends()[enrolled == NO_LABEL, 0])):
        raise DataError(
            "Enrolled speakers need a group too. These recordings have none:"
            + some(trials.ids[missing].tolist())
        )
    return np.where(enrolled == probed, probed, NO_LABEL)


class Estimate(NamedTuple):
    """A rate and its 95 % interval. NaN stands for what cannot be measured."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan


def _percent(*estimates: Estimate) -> list[float]:
    """Return estimates as the cells of a table."""
    return [100 * number for estimate in estimates for number in estimate]


def _equal_error_rate(scores: Array, labels: Array, speakers: Array | None) -> Estimate:
    """Return the mean EER of scores of shape (n_keys, n_trials), if both kinds occur."""
    if labels.all() or not labels.any():
        return Estimate()
    found = []
    for one in scores:
        curve = metrics.error_rates(one[labels], one[~labels])
        interval = NO_INTERVAL
        if speakers is not None:
            owners = Scores.of(one[labels], speakers[labels, 1])
            interval = eer_interval(curve, owners, Scores.of(one[~labels], speakers[~labels]))
        found.append((crossing(*curve[1:]), *interval))
    return Estimate(*np.mean(found, axis=0).tolist())


def _rates_at(
    thresholds: Sequence[float], scores: Array, labels: Array, speakers: Array | None
) -> tuple[Estimate, Estimate]:
    """Return the FMR and the FNMR, given a threshold for each key."""
    estimates = []
    for is_mated in (False, True):
        chosen = labels == is_mated
        if not chosen.any():
            estimates.append(Estimate())
        elif speakers is None:
            accepted = scores[:, chosen] >= np.array(thresholds)[:, None]
            estimates.append(Estimate(float(np.mean(accepted != is_mated))))
        else:
            who = speakers[chosen, 1] if is_mated else speakers[chosen]
            measure = Scores.fnmr if is_mated else Scores.fmr
            limits = [
                measure(Scores.of(one, who), np.array([threshold]))
                for one, threshold in zip(scores[:, chosen], thresholds, strict=True)
            ]
            estimates.append(Estimate(*np.mean(limits, axis=0).ravel().tolist()))
    return estimates[0], estimates[1]
