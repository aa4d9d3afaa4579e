import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import roe
from roe.datasets import Embeddings, Trials, make_trials, read_scores, read_trials
from roe.errors import DataError

from support import KEY, normal, population


def read(content, folder, **options):
    (folder / "trials.txt").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_trials(folder / "trials.txt", **options)


def rows(trials):
    return list(
        zip(trials.labels.tolist(), trials.enroll.tolist(), trials.probe.tolist(), strict=True)
    )


@pytest.mark.parametrize(
    "text",
    [
        "1 a/é.wav b\n0 a/é.wav 007\n",
        "\ufeff1  a/é.wav\tb \r\n\r\n0 a/é.wav 007",
        "1 a/é.wav b\r0 a/é.wav 007\r",
        "# my trials\na/é.wav b target\n# x imp\na/é.wav 007 nontarget\n",
        "a/é.wav\tb\tTGT\na/é.wav\t007\timp\n",
        "#list\n1.000e+00 a/é.wav b\n#1 left out\n0E+00 a/é.wav 007\n",
        "1,a/é.wav,b\n0,a/é.wav,007\n",
        "label,enroll,probe\n1,a/é.wav,b\n0,a/é.wav,007\n",
        ',Probe, ENROLL ,score,Target\n0,b,a/é.wav,"1,5",TRUE\n1,007,a/é.wav,,FALSE\n',
        'sep=;\nTitle;;\n;;\n"probe";"enroll";"label";\nb; a/é.wav;1.0;\n;;\n007;a/é.wav;0.0;\n',
        "a/é.wav*b 1\na/é.wav*007 0\n",
        "model-id evaluation-file-id label\na/é.wav b target\na/é.wav 007 nontarget\n",
        "0,1,2\n1,a/é.wav,b\n0,a/é.wav,007\n",
        "enroll,probe,channel,label\na/é.wav,b,tel,1\na/é.wav,007,mic,0\n",
        "spk\tfilename\tcm-label\tasv-label\na/é.wav\tb\t-\ttarget\na/é.wav\t007\t-\tnontarget",
        "a/é.wav b F bonafide target\na/é.wav 007 M bonafide nontarget\n",
        "# label enroll probe\n1 a/é.wav b\n0 a/é.wav 007\n",
        "modelid\tsegmentid\ttargettype\na/é.wav\tb\ttarget\na/é.wav\t007\tnontarget\n",
    ],
)
def test_lists_as_people_save_them(text, tmp_path):
    assert rows(read(text, tmp_path)) == [(True, "a/é.wav", "b"), (False, "a/é.wav", "007")]


@pytest.mark.parametrize(
    ("text", "count"),
    [
        ("utt1 utt2 target\n", 1),
        ("utt1 utt2 target\nutt1 x nontarget\n", 2),
        ("target,file1,file2\nnontarget,file3,file4\n", 2),
        ("model test target\nmodel other nontarget\n", 2),
        ("enroll probe target\na b target\nenroll probe target\na c nontarget\n", 2),
    ],
)
def test_a_first_trial_is_told_from_a_header(text, count, tmp_path):
    assert len(read(text, tmp_path)) == count


@pytest.mark.parametrize(
    "text",
    [
        "modelid\tsegmentid\tside\ttargettype\nm\tcall\ta\ttarget\nm\tcall\tb\tnontarget\n",
        "m,call,A,target,Y,N\r\nm,call,B,nontarget,Y,N\r\n",
    ],
)
def test_each_side_of_a_call_is_a_probe(text, tmp_path):
    trials, ids = read(text, tmp_path), np.array(["call.sph:B", "m", "call_a"])
    assert rows(trials) == [(True, "m", "call-a"), (False, "m", "call-b")]
    assert trials.locate(ids, ids, "here")[1][:, 1].tolist() == [2, 0]
    assert rows(read(text.rsplit("m", 1)[0], tmp_path)) == [(True, "m", "call")]


def test_ids_with_spaces_or_that_look_like_labels_or_comments(tmp_path):
    assert rows(read('1 "my file" b\n', tmp_path)) == [(True, "my file", "b")]
    assert rows(read("1,a b c,d e\n", tmp_path)) == [(True, "a b c", "d e")]
    assert rows(read("1 a,b c,d\n", tmp_path)) == [(True, "a,b", "c,d")]
    assert rows(read("1 5 0\n0 3 7\n", tmp_path)) == [(True, "5", "0"), (False, "3", "7")]
    assert rows(read("#1 b tgt\na b imp\n", tmp_path)) == [(True, "#1", "b"), (False, "a", "b")]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1 a b\n\n2 a c\n", "line 3: '2' is not"),
        ("label,enroll,probe\n#N/A,a,b\n1,a,b\n", "line 2: '#N/A' is not"),
        ("1 a b\n0 a\n", "line 2: expected 3 fields"),
        ("1 a b\n0 a b c\n", "line 2: expected 3 fields"),
        ("a b\n1 a b\n", "line 1"),
        ("label,enroll,probe\n1,,b\n", "line 2: a recording's id is empty"),
        ('label,enroll,probe\n1,"a,b\n', "line 2"),
        ("1 a 0\n0 b 1\n", "could be the labels"),
        ("utt1 utt2 target\na b 1\n", "line 1: .*header.*columns="),
        ("verification,enrollment_utterance,label\nb,a,1\n", "line 1: .*columns="),
        ("enroll,enroll,probe,label\nb,a,c,1\n", "line 1: .*columns="),
        (b"\x89HDF\r\n\x1a\n\0\0\x08", r"not a text file.*Trials\("),
        ("1 a b\n0 a b\n", "both mated and non-mated"),
        ("who,with,what\n", "line 1: this is not"),
        ("label,enroll,probe\n", "no trials"),
        ("", "no trials"),
        ("1 a b\n".encode("utf-16"), "Save it as UTF-8"),
        ("1 a b\n".encode("utf-16-le"), "Save it as UTF-8"),
        ("1 a b\n0 é b\n".encode("cp1252"), "line 2: this is not UTF-8"),
    ],
)
def test_a_bad_line_is_named(content, cause, tmp_path):
    with pytest.raises(DataError, match=f"trials.txt.*{cause}"):
        read(content, tmp_path)


@given(
    st.lists(st.sampled_from([*'10ab ,;\t"#\n\r', "label", "enroll", "probe", "tgt"]), max_size=30)
)
def test_any_text_gives_trials_or_a_roe_error(tmp_path_factory, pieces):
    try:
        trials = read("".join(pieces), tmp_path_factory.getbasetemp())
    except DataError:
        return
    assert len(trials) == len(trials.enroll) == len(trials.probe) > 0


def test_missing_recordings_are_listed_and_can_be_left_out():
    trials, ids = (
        Trials([1, 0, 0], ["a.wav", "x", "d\\e"], ["b", "a", "y"]),
        np.array(["a", "b.flac", "d/e"]),
    )
    with pytest.raises(DataError, match="(?s)2 recordings .*\n  x\n  y$"):
        trials.locate(ids, ids, "here")
    members, pairs = trials.restricted_to(ids).locate(ids, ids, "here")
    assert (members.tolist(), pairs.tolist()) == ([[0]], [[0, 1]])
    assert len(trials.restricted_to(["a.flac", "a.mp3", "b"])) == 0  # which a is meant?


def test_made_trials_are_every_pair_across_groups_once():
    data = population(speakers=5, each=6)
    made = {(label, *sorted(map(int, pair))) for label, *pair in rows(make_trials(data))}
    pairs = itertools.combinations(range(30), 2)
    assert made == {(i // 6 == j // 6, i, j) for i, j in pairs if i // 3 != j // 3}
    assert len(make_trials(data)) == len(made)


@pytest.mark.parametrize("n_enroll", [1, 3, 4])
def test_sampled_trials_are_distinct_and_follow_the_seed(n_enroll):
    data, options = population(), {"n_enroll": n_enroll, "max_mated": 90, "max_non_mated": 900}
    trials = make_trials(data, **options)
    enrolled, probe = trials.enroll.astype(int).reshape(990, -1), trials.probe.astype(int)[:, None]
    assert (enrolled.shape[1], trials.labels.sum()) == (n_enroll, 90)
    assert ((enrolled // 8 == probe // 8) == trials.labels[:, None]).all()
    assert (enrolled // 4 != probe // 4).all()
    assert len(np.unique(np.hstack([enrolled, probe]), axis=0)) == 990
    digests = [make_trials(data, **options, seed=seed).digest() for seed in (0, 1)]
    assert digests[0] == trials.digest() != digests[1]


def test_one_group_for_each_speaker_is_used_with_a_warning():
    with pytest.warns(UserWarning, match="optimistic"):
        trials = make_trials(Embeddings(normal(4, 3), None, list("aabb"), list("xxxx")))
    assert trials.labels.sum() == 2


@pytest.mark.parametrize("speakers", [None, list("aaaa"), list("abcd")])
def test_trials_need_speakers_who_recur(speakers):
    with pytest.raises(roe.RoeError, match="speaker"):
        make_trials(Embeddings(normal(4, 3), speakers=speakers))


def test_spoofed_trials_are_set_aside_openly(tmp_path):
    with pytest.warns(UserWarning, match="1 spoofed"):
        trials = read("s a bonafide target\ns c A01 spoof\ns b bonafide nontarget\n", tmp_path)
    assert rows(trials) == [(True, "s", "a"), (False, "s", "b")]


@pytest.mark.parametrize(
    ("header", "columns"),
    [
        ("", ["probe", None, "label", "enroll"]),
        ("Clip,Sex,Label,Claim\n", ["probe", None, "label", "enroll"]),
        ("", {0: "probe", 2: "label", 3: "enroll"}),
        (
            "Clip,Sex,Truth,Claim\n",
            {"clip": "probe", "Sex": None, "Truth": "label", "Claim": "enroll"},
        ),
    ],
)
def test_any_other_layout_takes_columns(header, columns, tmp_path):
    assert rows(read(header + "b,f,1,a\n", tmp_path, columns=columns)) == [(True, "a", "b")]
    with pytest.raises(DataError, match="columns="):
        read(header + "b,f,1,a\n", tmp_path)


def test_columns_in_the_other_direction_are_refused_with_the_right_mapping(tmp_path):
    with pytest.raises(roe.RoeError, match="columns={'A': 'enroll', 'B': 'probe', 'C': 'label'}"):
        read("A,B,C\na,b,1\n", tmp_path, columns={"enroll": "A", "probe": "B", "label": "C"})
    (tmp_path / "x.csv").write_text("who,a,b\nx,0.5,0.1\n")
    with pytest.raises(roe.RoeError, match="columns={'who': 'speakers'}"):
        roe.datasets.load_embeddings(tmp_path / "x.csv", columns={"speakers": "who"})


def test_whole_blocks_read_as_single_lines_do(tmp_path, monkeypatch):
    monkeypatch.setattr("roe.datasets.readers.parser.BLOCK_LINES", 4)
    lines = [f"{i % 2} a{i % 5} b{i}" for i in range(30)]
    assert rows(read("\n".join(lines), tmp_path)) == rows(read(" \n".join(lines), tmp_path))
    lines[9:11] = "1 a", "b 0 c d"
    with pytest.raises(DataError, match="line 10"):
        read("\n".join(lines), tmp_path)


@pytest.mark.parametrize(
    "models",
    [
        "m 0 1 2\nn 8\nunused 9\n",
        "\ufeffm,0,1,2\r\nn,8,,\r\n",
        "m 0\nm 1\nn 8\nm 2\n",
        "modelid\tsegmentid\tside\nm\t0\ta\nm\t1\ta\nm\t2\ta\nn\t8\ta\n",
        "m 0,1,2\nn 8\n",
        {"m": {0, 1, 2}, "n": ["8"]},
    ],
)
def test_models_of_unequal_size_score_as_enroll_does(models, tmp_path):
    if isinstance(models, str):
        (tmp_path / "spk2utt").write_bytes(models.encode())
        models = tmp_path / "spk2utt"
    data, text = population(), "m 5 target\nn 5 nontarget\n"
    trials = read(text, tmp_path, models=models)
    assert trials.enroll.tolist() == [["0", "1", "2"], ["8", "", ""]]
    assert len(trials.restricted_to(["1", "2", "5", "8"])) == 1
    for i, own in enumerate(([0, 1, 2], [8])):
        template = roe.enroll(data.embeddings[own], KEY, context="a")
        key = template.derived_key(KEY, "a")
        score = roe.verify(template, data.embeddings[5], KEY, threshold=0, context="a").score
        assert roe.evaluation.score_trials(data, trials, roe.DenseRoE(), key)[i] == score
    with pytest.raises(DataError, match="models='spk2utt'"):
        roe.evaluate(data, [], read(text, tmp_path))


@pytest.mark.parametrize("n_enroll", [1, 2])
def test_trials_from_chosen_enrolments_to_chosen_probes(n_enroll):
    data, every = population(speakers=5), np.arange(40)
    trials = make_trials(data, enroll=every % 8 < 2, probe=every % 2 == 1, n_enroll=n_enroll)
    enrolled = trials.enroll.astype(int).reshape(len(trials), -1)[:, 0] // n_enroll * n_enroll
    made = zip(trials.labels, enrolled, trials.probe.astype(int), strict=True)
    pairs = itertools.product(every[every % 8 < 3 - n_enroll], every[1::2])
    assert sorted(made) == sorted((i // 8 == j // 8, i, j) for i, j in pairs if i // 4 != j // 4)


@pytest.mark.parametrize(
    "text",
    [
        "a c -2\nx y 9\na b 1.5\n",
        "1.5 a b\n-2e0 a c\n",
        "a.wav b.wav 1.5 target\na.wav c.wav -2 nontarget\n",
        "a b 1 1.5\na c 0 -2\n",
        "a b 1.5 target 21.3 19.8 0.3 0.2\na c -2 nontarget 21.3 19.8 0.3 0.2\n",
        "a b 1,5\na c -2\n",
        "a*b 1.5 1\na*c -2 0\n",
        "\ufeffScore;Probe;Enroll\r\n1,5;b;a\r\n;;\r\n-2;c;a\r\n",
        "modelid\tsegmentid\tside\tLLR\na\tb\ta\t1.5\na\tc\ta\t-2\n",
    ],
)
def test_scores_are_matched_by_ids(text, tmp_path):
    (tmp_path / "scores").write_bytes(text.encode())
    trials = Trials([1, 0], ["a", "a"], ["b", "c"])
    assert roe.datasets.read_scores(tmp_path / "scores", trials).tolist() == [1.5, -2]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a b 1\nc a 2\n", "no score for 1.*a c"),
        ("a b 1\na c 2\na b 1\n", "repeated scores for 1.*a b"),
        ("a b 1\na c nan\n", "line 2"),
    ],
)
def test_bad_scores(text, cause, tmp_path):
    (tmp_path / "scores").write_text(text)
    with pytest.raises(DataError, match=f"(?s){cause}"):
        roe.datasets.read_scores(tmp_path / "scores", Trials([1, 0], ["a", "a"], ["b", "c"]))


def test_one_of_several_score_columns_is_picked_by_columns(tmp_path):
    (path := tmp_path / "scores").write_text("spk\tfilename\tcm-score\tasv-score\na\tb\t3\t0.5\n")
    trials = Trials([1], ["a"], ["b"])
    with pytest.raises(DataError, match="'cm-score', 'asv-score'.*columns="):
        read_scores(path, trials)
    columns = {"spk": "enroll", "filename": "probe", "asv-score": "score"}
    assert read_scores(path, trials, columns=columns).tolist() == [0.5]
    path.write_text("a b 0.5 other columns\n")
    assert read_scores(path, trials, columns=["enroll", "probe", "score"]).tolist() == [0.5]


@pytest.mark.parametrize(
    "names", [["1", "0", "70001"], ["#1", "a b", "c,d;e"], ["a*b", "1.5", '"']]
)
@pytest.mark.parametrize("values", [[0.5, -2, 1e-9, 3], [1, 0, 0, 1]])
def test_what_write_scores_wrote_is_read_back(names, values, tmp_path):
    trials = Trials([1, 0, 0, 1], names[:2] * 2, [names[2]] * 2 + ["7"] * 2)
    roe.evaluation.from_scores(trials, {"a": values})["a"].write_scores(tmp_path / "scores")
    assert read_scores(tmp_path / "scores", trials).tolist() == values


def test_advice_about_missing_recordings_can_work():
    trials, ids = Trials([1, 0], ["m", "m"], ["s/1", "s/2"]), np.array(["s/1", "s/2", "s/3"])

    def message(trials, ids):
        with pytest.raises(DataError) as caught:
            trials.locate(ids, ids, "here")
        assert Trials.restricted_to.__name__ not in str(caught.value)
        return str(caught.value)

    assert message(trials.with_models({"m": ["07", "s/3"]}), ids).endswith("\n  07")
    renamed = message(trials, np.char.replace(ids, "/", "@"))
    assert ["'s/1'" in renamed, "'s@1'" in renamed, "models=" in renamed] == [True, True, False]
