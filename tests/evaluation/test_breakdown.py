import math

import numpy as np
import pytest

import roe
from roe import metrics
from roe.datasets import Embeddings

from support import normal, population

DATA = population(spread=1.5)


def test_conditions_share_one_threshold():
    hard = np.arange(len(DATA)) % 2 == 1
    x = DATA.embeddings + 2 * hard[:, None] * normal(240, 64, seed=5)
    result = roe.evaluate(Embeddings(x, None, DATA.speakers, DATA.groups), [], fmr=0.01)
    row, conditions = result.baseline, dict(zip(DATA.ids, np.where(hard, "b", "a"), strict=True))
    easy, found = result.by(conditions=conditions).tables[0].records()
    chosen, labels, (scores,) = hard[row.trials.probe.astype(int)], row.trials.labels, row.scores
    mated, non_mated = scores[chosen & labels], scores[chosen & ~labels]
    threshold = metrics.threshold_at_fmr(scores[~labels], 0.01)
    expected = (
        metrics.eer(mated, non_mated),
        np.mean(non_mated >= threshold),
        np.mean(mated < threshold),
    )
    assert [found[f"{n} %"] / 100 for n in ("EER", "FMR", "FNMR")] == pytest.approx(expected)
    assert found["FNMR %"] > easy["FNMR %"]
    with pytest.raises(roe.RoeError, match="239 recordings have no condition"):
        result.by(conditions={"0": "a"})


def two_groups(sizes):
    """Return data in which each group sounds alike to the same degree, and its speakers' labels."""
    data = population(speakers=sum(sizes), spread=1.2)
    group = np.repeat([0, 1], sizes)
    data.embeddings += 0.5 * np.repeat(np.where(group, 1, -1), 8)[:, None]
    return data, {str(speaker): "ab"[label] for speaker, label in enumerate(group)}


def test_identical_groups_of_unequal_size_have_equal_rates():
    data, groups = two_groups([100, 25])
    result = roe.evaluate(data, [], fmr=0.02)
    report = result.by(groups)
    large, small = report.tables[0].records()
    assert "speaker's group" in report.tables[0].title
    assert large["FMR %"] == pytest.approx(small["FMR %"], rel=0.3)
    assert (
        small["FMR low"] < large["FMR low"] < large["FMR %"] < large["FMR high"] < small["FMR high"]
    )
    by_recording = {name: groups[who] for name, who in zip(data.ids, data.speakers, strict=True)}
    assert result.by(by_recording).to_json() == report.to_json()
    by_recording["0"] = "b"
    with pytest.raises(roe.RoeError, match=r"1 speaker\(s\) have two.*conditions="):
        result.by(by_recording)
    assert "probe's condition" in result.by(conditions=groups).tables[0].title
    with pytest.raises(roe.RoeError, match="either"):
        result.by(groups, conditions=groups)


def test_disparity_follows_its_definition():
    report = roe.evaluate(DATA, [], fmr=0.01).by({speaker: speaker % 3 for speaker in range(30)})
    rates = [np.array([row[n] / 100 for row in report.tables[0]]) for n in ("FMR %", "FNMR %")]
    gini = [3 / 2 * np.abs(x[:, None] - x).sum() / (2 * 9 * x.mean()) for x in rates]
    (found,) = report.tables[1].records()
    assert found["FDR"] == pytest.approx(1 - np.mean([np.ptp(x) for x in rates]))
    assert found["GARBE"] == pytest.approx(np.mean(gini))


def test_a_group_of_one_speaker_has_no_impostors():
    report = roe.evaluate(DATA, []).by({speaker: speaker for speaker in range(30)})
    assert {(row["Mated"], row["Non-mated"], row["FMR %"]) for row in report.tables[0]} == {
        (16, 0, None)
    }
    assert math.isnan(report.tables[1].rows[0][1])


def test_keys_that_are_missing_or_ambiguous():
    result = roe.evaluate(DATA, [])
    with pytest.raises(roe.RoeError, match="recordings or speakers"):
        result.by({number: number % 2 for number in range(999)})
    named = roe.evaluate(DATA.with_speaker_prefix("s"), [])
    with pytest.raises(roe.RoeError, match="(?s)1 speakers have no group.*s29"):
        named.by({f"s{number}": number % 2 for number in range(29)})
