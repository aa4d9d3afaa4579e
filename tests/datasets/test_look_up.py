"""Labels with keys or an index of their own are looked up or refused, and never taken in order."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import roe
from roe.datasets import Corpus, Embeddings, Trials

from support import population

DATA = population(12, 4)
X, SPEAKERS = DATA.embeddings, DATA.speakers
NUMBERS = 100 + np.arange(len(DATA))
NAMES = np.char.add("clips/", NUMBERS.astype(str))
FRAME = pd.DataFrame({"id": NAMES, "speaker": SPEAKERS})
KEYS = {
    "numbers": (NUMBERS, NUMBERS),
    "floats": (NUMBERS, NUMBERS.astype(float)),
    "paths": (NAMES, list(map(Path, NAMES))),
    "file names": (NAMES, np.char.add(NAMES, ".wav")),
}
TAKERS = {
    "speakers": lambda ids, labels: Embeddings(X, ids, labels).speakers,
    "groups": lambda ids, labels: Embeddings(X, ids, None, labels).groups,
    "with_groups": lambda ids, labels: Embeddings(X, ids).with_groups(labels).groups,
    "Corpus": lambda ids, labels: Corpus(["a.wav"] * len(X), ids, labels).speakers,
}
each_taker = pytest.mark.parametrize("take", TAKERS.values(), ids=TAKERS)


def shuffled(table):
    return table.sample(frac=1, random_state=0)


@each_taker
@pytest.mark.parametrize(("ids", "keys"), KEYS.values(), ids=KEYS)
def test_labels_in_another_order_are_looked_up(ids, keys, take):
    series = shuffled(pd.Series(SPEAKERS, keys))
    for labels in (series, series.to_dict()):
        np.testing.assert_array_equal(take(ids, labels), SPEAKERS)


@each_taker
def test_the_default_index_is_only_an_order(take):
    for ids in (NAMES, NUMBERS, np.arange(len(X)), 1 + np.arange(len(X))):
        np.testing.assert_array_equal(take(ids, FRAME["speaker"]), SPEAKERS)


@each_taker
@pytest.mark.parametrize(
    ("ids", "labels", "cause"),
    [
        (NAMES, shuffled(FRAME)["speaker"], "looked up by id.*to_numpy"),
        (NAMES, pd.Series(SPEAKERS, np.char.add("/data/", NAMES)), "48 recordings have no"),
        (np.arange(48), shuffled(FRAME)["speaker"], "another order.*to_numpy.*to_dict"),
        (np.arange(48)[::-1], FRAME["speaker"], "another order"),
        (np.arange(48), pd.Series(np.arange(60)), "or others too"),
        (NAMES, pd.Series([*SPEAKERS, "other"], [*NAMES, NAMES[0]]), "two different labels"),
        (NAMES, pd.Series([None, *SPEAKERS[1:]], NAMES), "1 recordings have no"),
        (NAMES, FRAME.set_index("id"), "one column of a data frame"),
    ],
)
def test_what_cannot_be_looked_up_is_refused(ids, labels, cause, take):
    with pytest.raises(roe.RoeError, match=cause):
        take(ids, labels)


def test_the_columns_of_one_frame_belong_together_whatever_its_index():
    frame = shuffled(pd.concat([FRAME, pd.DataFrame(X)], axis=1))
    x, expected = frame[list(range(64))], frame["speaker"].to_numpy()
    for rows, ids in ((x, None), (x, frame["id"]), (x.to_numpy(), frame["id"])):
        np.testing.assert_array_equal(Embeddings(rows, ids, frame["speaker"]).speakers, expected)
    corpus = Corpus(frame["id"], frame["id"], frame["speaker"])
    np.testing.assert_array_equal(corpus.speakers, expected)
    for ids, speakers in ((FRAME["id"], None), (frame["id"], FRAME["speaker"])):
        with pytest.raises(roe.RoeError, match="to_numpy"):
            Embeddings(x, ids, speakers)


def test_xarrays_labels_are_looked_up():
    xarray = pytest.importorskip("xarray")
    labels = xarray.DataArray(SPEAKERS[::-1], {"id": NAMES[::-1]})
    np.testing.assert_array_equal(Embeddings(X, NAMES, labels).speakers, SPEAKERS)


def test_other_values_that_go_by_position_refuse_an_index_of_their_own():
    trials = roe.datasets.make_trials(DATA)
    table = pd.DataFrame({"label": trials.labels, "a": trials.enroll, "b": trials.probe})
    table["score"] = np.arange(len(table)) + 1000.0 * trials.labels
    mixed = shuffled(table)
    assert Trials(mixed["label"], mixed["a"], mixed["b"]).labels.sum() == trials.labels.sum()
    assert roe.evaluation.from_scores(trials, table[["score"]])["score"].eer < 0.2
    assert len(DATA[FRAME["speaker"] == "3"]) == 4
    calls = [
        lambda: Trials(mixed["label"], table["a"], table["b"]),
        lambda: roe.evaluation.from_scores(trials, {"mine": mixed["score"]}),
        lambda: DATA[shuffled(FRAME)["speaker"] == "3"],
        lambda: roe.metrics.threshold_intervals(table["score"], mixed[["a", "b"]], fmr=0.1),
        lambda: Corpus(NAMES, NAMES, SPEAKERS, segments=shuffled(pd.DataFrame([(0, 1)] * 48))),
    ]
    for call in calls:
        with pytest.raises(roe.RoeError, match="index of its own"):
            call()


@pytest.mark.parametrize(("ids", "keys"), KEYS.values(), ids=KEYS)
def test_a_breakdown_looks_labels_up_in_the_same_way(ids, keys):
    result = roe.evaluate(Embeddings(X, ids, SPEAKERS, DATA.groups), [], fmr=0.01)
    halves = SPEAKERS.astype(int) % 2
    expected = str(result.by(dict(zip(SPEAKERS, halves, strict=True))))
    assert str(result.by(shuffled(pd.Series(halves, keys)))) == expected
    with pytest.raises(roe.RoeError, match="48 recordings have no group"):
        result.by(pd.Series(halves))  # its row numbers include the speakers' numbers by chance


def test_attributes_may_be_a_data_frame():
    data = population(12, 4, 16)
    frame = shuffled(pd.DataFrame({"odd": np.arange(12) % 2, "low": np.arange(12) < 6}))
    options = {"fmr": 0.1, "effort": 0.01, "progress": False}
    audits = [
        roe.privacy.audit(data, roe.BioHash(), sections="attributes", attributes=one, **options)
        for one in (frame, frame.to_dict())
    ]
    assert list(audits[0].attributes) == ["odd", "low"]
    assert audits[0].attributes == audits[1].attributes
    comparison = roe.compare_schemes(data, roe.BioHash(), attributes=frame, n_jobs=1, **options)
    assert comparison.audits["BioHash"].attributes == audits[0].attributes


@pytest.mark.parametrize("end", ["", " |"])
def test_librispeechs_table_of_speakers(end, tmp_path):
    lines = [
        ";ID  |SEX| SUBSET    |MINUTES| NAME",
        '14   | F | dev-clean | 25.03 | "First" reader; aloud',
        "60   | M | dev-other | 20.18 | |A|Second",
    ]
    comments = "; Fields are separated by a bar (|), as follows\n;\n; id: a number\n;\n"
    (tmp_path / "SPEAKERS.TXT").write_text(comments + "".join(f"{line}{end}\n" for line in lines))
    found = roe.datasets.read_attributes(tmp_path / "SPEAKERS.TXT")
    assert list(found) == ["sex", "subset", "minutes", "name"]
    assert found["sex"] == {"14": "f", "60": "m"}
    assert found["name"] == {"14": '"first" reader; aloud', "60": "|a|second"}


def test_a_semicolon_table_with_an_unnamed_index_has_no_comment(tmp_path):
    (tmp_path / "a.csv").write_text(";sex\n14;F\n")
    assert roe.datasets.read_attributes(tmp_path / "a.csv") == {"sex": {"14": "f"}}
