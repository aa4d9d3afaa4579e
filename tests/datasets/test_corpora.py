import pytest

from roe import datasets
from roe.errors import DataError

from support import encode, normal

LITTER = [".DS_Store", "._1.wav", "Thumbs.db", "notes.txt", "__MACOSX/1.wav", ".trash/1.wav"]


def tree(root, names):
    for name in names:
        for path in [root / name, *((root / name).parent / litter for litter in LITTER)]:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text("not looked at")
    return root


def entries(corpus):
    return list(zip(corpus.ids, corpus.speakers, corpus.groups, strict=True))


def test_a_plain_folder(tmp_path):
    tree(tmp_path, ["zoë/1.WAV", "bob/day 1/a.m4a", "bob/day 1/b.m4a"])
    (tmp_path / "zoë" / "memo").write_bytes(encode(0.1 * normal(999)))
    (tmp_path / "bob" / "loop").symlink_to(tmp_path)
    assert entries(datasets.folder(tmp_path)) == [
        ("bob/day 1/a.m4a", "bob", "bob/day 1"),
        ("bob/day 1/b.m4a", "bob", "bob/day 1"),
        ("zoë/1.WAV", "zoë", "zoë/1.WAV"),
        ("zoë/memo", "zoë", "zoë/memo"),
    ]
    with pytest.raises(DataError, match="no speaker's subfolder"):
        datasets.folder(tmp_path / "zoë")


def test_a_flat_folder_whose_names_hold_the_speaker(tmp_path):
    tree(tmp_path, ["1001_DFA_ANG_XX.wav", "1002_IEO_SAD_HI.wav"])
    assert datasets.folder(tmp_path, names="{speaker}_*").speakers.tolist() == ["1001", "1002"]
    corpus = datasets.folder(tmp_path, names="{speaker}_{sentence}_{group}_*.wav")
    assert entries(corpus)[1] == ("1002_IEO_SAD_HI.wav", "1002", "SAD")
    with pytest.raises(DataError, match="1001_DFA_ANG_XX.wav does not fit"):
        datasets.folder(tmp_path, names="{speaker}-*")


def test_librispeech(tmp_path):
    tree(tmp_path, ["dev-clean/84/12/84-12-0001.flac", "dev-clean/84/12/84-12.trans.txt"])
    assert entries(datasets.librispeech(tmp_path)) == [("84-12-0001", "84", "84-12")]


def test_a_copy_counts_once_and_two_files_never_share_an_id(tmp_path):
    tree(tmp_path, ["one/84-12-0001.flac", "two/84-12-0001.flac"])
    assert len(datasets.librispeech(tmp_path)) == 1
    (tmp_path / "two" / "84-12-0001.flac").write_text("another voice")
    with pytest.raises(DataError, match="one/84-12-0001.flac and .*two/84-12-0001.flac"):
        datasets.librispeech(tmp_path)


@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_timit(case, tmp_path):
    stems = ["train/dr1/fcjf0/sa1", "train/dr1/fcjf0/si648", "test/dr8/mjln0/sx99"]
    names = [case(f"{stem}.{suffix}") for stem in stems for suffix in ("wav", "phn")]
    tree(tmp_path / "data", [*names, case("train/dr1/fcjf0/si648.wav") + ".wav"])
    corpus = datasets.timit(tmp_path)
    assert entries(corpus) == [(stems[2], "mjln0", stems[2]), (stems[1], "fcjf0", stems[1])]
    assert corpus.paths[1].name == case("si648.wav")
    assert datasets.timit(tmp_path, subset="train", include_sa=True).ids.tolist() == stems[:2]


def test_voxceleb1_with_its_trial_list(tmp_path):
    ids = ["id10270/x6u/00001.wav", "id10270/8jE/00008.wav", "id10300/ize/00003.wav"]
    root, path = tree(tmp_path / "wav", ids).parent, tmp_path / "veri_test2.txt"
    assert len(datasets.voxceleb1(root)) == 3
    path.write_bytes(f"0 {ids[0]} {ids[2]}\r\n".encode())
    corpus = datasets.voxceleb1(root, path)
    assert entries(corpus) == [
        (ids[0], "id10270", "id10270/x6u"),
        (ids[2], "id10300", "id10300/ize"),
    ]
    assert len(corpus.trials) == 1
    path.write_text(f"0 {ids[0]} id1/v/9.wav\n0 id2/v/9.wav {ids[0]}")
    with pytest.raises(DataError, match="(?s)2 recordings.*id1/v/9.wav.*id2/v/9.wav"):
        datasets.voxceleb1(root, path)


@pytest.mark.parametrize("reader", [datasets.folder, datasets.timit, datasets.librispeech])
def test_a_wrong_root(reader, tmp_path):
    with pytest.raises(DataError, match="holds no recordings"):
        reader(tmp_path)
    with pytest.raises(DataError, match="Cannot read"):
        reader(tmp_path / "absent")
