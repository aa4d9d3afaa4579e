"""Every experiment checks its labels alike, and the ways to change labels keep the rest."""

import numpy as np
import pandas as pd
import pytest

import roe
from roe.datasets import Corpus, Embeddings, Trials, kaldi_data, load_embeddings, make_trials
from roe.errors import DataError
from roe.evaluation import from_scores

from support import normal, population

DATA = population()
DATA.info |= {"encoder": "test/1", "corpus": "mine"}
AUDIT = {"sections": "revocability", "n_victims": 2, "progress": False}
EXPERIMENTS = {
    "evaluate": lambda data: roe.evaluate(data, []),
    "calibrate": lambda data: roe.calibrate(data, fmr=0.01),
    "rates": lambda data: roe.calibrate(DATA, fmr=0.01).rates(data),
    "identify": lambda data: roe.evaluation.identify(data, [], n_keys=1),
    "audit": lambda data: roe.privacy.audit(data, roe.BioHash(), fmr=0.01, **AUDIT),
}
each_experiment = pytest.mark.parametrize("run", EXPERIMENTS.values(), ids=EXPERIMENTS)


@each_experiment
@pytest.mark.parametrize("change", [lambda x: x, lambda x: np.float16(3 * x), lambda x: x.round(2)])
def test_rows_that_come_again_under_other_labels_are_refused(change, run):
    again = Embeddings(change(DATA.embeddings[:16]), np.arange(1000, 1016), np.arange(16) // 8 + 99)
    with pytest.raises(DataError, match=r"(?s)under two speakers.*speaker (99|100)"):
        run(Embeddings.concatenate([DATA, again]))


def test_embeddings_with_a_large_common_part_are_not_taken_for_copies():
    shifted = Embeddings(DATA.embeddings + 2000, DATA.ids, DATA.speakers, DATA.groups)
    assert roe.evaluate(shifted, []).baseline.eer < 0.05


def test_labels_with_the_ids_as_their_index_are_taken_by_id():
    by_id = pd.Series(DATA.groups, DATA.ids).sample(frac=1, random_state=0)
    for groups in (by_id, by_id.to_dict()):
        np.testing.assert_array_equal(DATA.with_groups(groups).groups, DATA.groups)
        np.testing.assert_array_equal(
            Embeddings(DATA.embeddings, DATA.ids, groups).speakers, DATA.groups
        )
    with pytest.raises(DataError, match="1 recordings have no groups"):
        DATA.with_groups(by_id[1:])


@each_experiment
def test_one_note_where_the_groups_tell_no_sessions(run):
    def notes(data):
        return [note for note in run(data).notes if "share a session" in note]

    assert not notes(DATA)
    assert len(notes(DATA.with_groups(np.char.add("file-", DATA.ids)))) == 1
    assert len(notes(DATA.with_groups(DATA.ids))) == 1


@each_experiment
def test_only_one_speaker_with_two_groups_is_refused(run):
    with pytest.raises(DataError, match="Only one speaker has two groups"):
        run(DATA.with_groups(np.where(DATA.speakers == "3", DATA.groups, "day 1")))


@pytest.mark.parametrize(
    ("label", "enroll", "probe", "cause"),
    [
        (1, "0", "20", "contradict|different speakers"),
        (0, "0", "7", "contradict"),
        (1, "3", "3", "against itself"),
        (0, "3", "3", "against itself"),
    ],
)
def test_trials_that_cannot_be_right_are_refused_by_both(label, enroll, probe, cause):
    speakers = dict(zip(DATA.ids, DATA.speakers, strict=True))
    good = [1, 0], ["0", "0"], ["5", "9"]
    bad = Trials(
        *([*column, one] for column, one in zip(good, (label, enroll, probe), strict=True))
    )
    assert roe.evaluate(DATA, [], Trials(*good)).baseline.eer == 0
    assert from_scores(Trials(*good), {"a": [0.9, 0.1]}, speakers=speakers)["a"].eer == 0
    with pytest.raises(DataError, match=cause):
        roe.evaluate(DATA, [], bad)
    with pytest.raises(DataError, match=cause):
        from_scores(bad, {"a": [0.9, 0.1, 0.5]}, speakers=speakers)


@pytest.mark.parametrize("pattern", ["{}-100-{}", "wav/{}/video/{}.wav", "C:\\a\\{}_ANG_{}.wav"])
@pytest.mark.parametrize("role", ["map", "cohort"])
def test_without_speakers_the_ids_are_searched_for_those_of_a_map_or_a_cohort(role, pattern):
    def run(speakers):
        ids = [pattern.format(*pair) for pair in zip(speakers[1::2], range(120), strict=True)]
        test = Embeddings(DATA.embeddings[1::2], ids)
        trials = Trials([1, 0], [ids[0], ids[0]], [ids[1], ids[9]])
        train = DATA[::2].with_speaker_prefix("id")
        if role == "map":
            return roe.evaluate(test, roe.fit(roe.DenseRoE(), train), trials, n_keys=1)
        return roe.evaluate(test, [], trials, cohort=train)

    with pytest.raises(DataError, match="ids of these recordings name 2 speakers"):
        run(np.char.add("id", DATA.speakers))
    assert "was not checked" in str(run(np.char.add("other", DATA.speakers)))


def test_new_groups_a_split_and_a_join_keep_the_encoder():
    first, second = DATA.with_groups(np.arange(240) // 2).split_speakers(0.7, seed=1)
    assert (len(set(first.speakers)), len(set(second.speakers))) == (21, 9)
    assert not set(first.speakers) & set(second.speakers)
    assert set(DATA.split_speakers(0.7, seed=2)[0].speakers) != set(first.speakers)
    second.info["corpus"] = "theirs"
    joined = Embeddings.concatenate([first, second])
    assert joined.info == {"encoder": "test/1", "corpus": ["mine", "theirs"]}
    assert (joined.groups.astype(int) == joined.ids.astype(int) // 2).all()
    np.testing.assert_array_equal(joined.embeddings, DATA.embeddings[joined.ids.astype(int)])
    assert DATA.info["corpus"] == "mine"


def test_what_cannot_be_joined_or_split():
    other = Embeddings(normal(2, 64), ["a", "b"], ["x", "y"], info={"encoder": "test/2"})
    cases = {"test/2": other, "distinct": DATA[5:9], "32 dimensions": population(dim=32)}
    for cause, second in cases.items():
        with pytest.raises(roe.RoeError, match=cause):
            Embeddings.concatenate([DATA, second])
    with pytest.raises(DataError, match="leaves a set empty"):
        DATA.split_speakers(0.01)


def test_sets_whose_ids_are_row_numbers_are_numbered_on():
    sets = [Embeddings(normal(2, 8, seed=seed), speakers=["a", "b"]) for seed in (0, 1)]
    joined = Embeddings.concatenate(sets)
    assert joined.ids.tolist() == joined.groups.tolist() == ["0", "1", "2", "3"]
    assert make_trials(joined).labels.sum() == 2


def test_a_corpus_as_people_write_it():
    corpus = Corpus(["a.wav", "b.wav"], ["a", "b"], ["s", "s"], segments=[(1, None), None])
    assert (corpus.groups.tolist(), corpus.segments) == (["a", "b"], ((1, np.inf), (0, np.inf)))
    with pytest.raises(roe.RoeError, match="segments="):
        Corpus(["a.wav"], ["a"], ["s"], ["g"], [(0, 1)])
    with pytest.raises(DataError, match="distinct"):
        Corpus(["a.wav", "b.wav"], ["a", "a"], ["s", "s"])


def test_a_last_column_of_labels_is_no_dimension(tmp_path):
    pd.DataFrame(np.c_[normal(6, 8), [0, 0, 0, 1, 1, 1]]).to_csv(
        path := tmp_path / "a.csv", header=False, index=False
    )
    with pytest.raises(DataError, match="columns={8: 'speakers'}"):
        load_embeddings(path)
    assert load_embeddings(path, columns={8: "speakers"}).speakers.tolist() == list("000111")


def test_a_relative_path_that_names_two_files_is_refused(tmp_path, monkeypatch):
    for name in "AB":
        (tmp_path / name / "wav").mkdir(parents=True)
        (tmp_path / name / "wav" / "1.wav").write_text(name)
        (tmp_path / name / "wav.scp").write_text("one wav/1.wav\n")
        (tmp_path / name / "utt2spk").write_text("one alice\n")
        (tmp_path / name / "x.ark").write_text(f"one [ 1 {ord(name)} ]\n")
        (tmp_path / name / "x.scp").write_text("one x.ark:4\n")
    monkeypatch.chdir(tmp_path / "A")
    assert kaldi_data(".").paths[0].read_text() == "A"
    assert load_embeddings("x.scp").embeddings.tolist() == [[1, 65]]
    for call in (lambda: kaldi_data("../B"), lambda: load_embeddings("../B/x.scp")):
        with pytest.raises(DataError, match="two different files"):
            call()
    monkeypatch.chdir(tmp_path)
    assert kaldi_data("B").paths[0].read_text() == "B"


def test_float16_is_loaded_as_float32():
    assert load_embeddings({"embeddings": np.float16(normal(3, 8))}).embeddings.dtype == np.float32


@each_experiment
def test_results_print_in_the_encoding_of_windows(run):
    result = run(DATA)
    text = str(result) + getattr(result, "to_markdown", str)()
    assert text.encode("cp1252").decode("cp1252") == text


def test_every_duplicate_is_named_at_once():
    data = population()
    data.embeddings[[7, 15]] = data.embeddings[[0, 8]]
    trials = roe.datasets.Trials([1, 0], ["0", "0"], ["7", "20"])
    with pytest.raises(roe.RoeError, match=r"1 mated trials(.|\n)*0 and 7\n  8 and 15"):
        roe.evaluate(data, [], trials)
