import sys

import kaldiio
import numpy as np
import pytest

from roe.datasets import load_embeddings, read_kaldi
from roe.errors import DataError

from support import normal, population

X = normal(3, 8)


def test_npz_round_trip(tmp_path):
    data, path = population(), tmp_path / "no suffix"
    data.save(path)
    assert load_embeddings(path).describe() == data.describe()
    assert sys.platform == "win32" or path.stat().st_mode & 0o777 == 0o600


def test_npz_from_elsewhere(tmp_path):
    np.savez(
        tmp_path / "a.npz", embeddings=X, speakers=[7, 7, 8], ids=[b"a", b"b", b"c"], more=[{}]
    )
    data = load_embeddings(tmp_path / "a.npz")
    assert (data.speakers.tolist(), data.groups.tolist()) == (["7", "7", "8"], ["a", "b", "c"])


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"x": X}, "no array named 'embeddings'"),
        ({"embeddings": X, "ids": np.array(list("abc"), object)}, "dtype=str"),
        ({"embeddings": X, "ids": list("aab")}, "distinct"),
        ({"embeddings": X, "speakers": ["a"]}, "one each"),
        ({"embeddings": X * [[1], [0], [1]]}, "Embedding 1 is all zeros"),
        ({"embeddings": X, "roe": '{"format": 2}'}, "later roe"),
    ],
)
def test_bad_npz(arrays, cause, tmp_path):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(DataError, match=f"a.npz.*{cause}"):
        load_embeddings(tmp_path / "a.npz")


@pytest.fixture(params=[False, True], ids=["binary", "text"])
def archive(request, tmp_path):
    vectors = {"a": X[0], "b": X[1][None], "c": X[2].astype(float)}
    kaldiio.save_ark(str(tmp_path / "x.ark"), vectors, str(tmp_path / "x.scp"), text=request.param)
    return tmp_path / "x.ark"


def test_kaldi_archives_also_after_a_move(archive, tmp_path):
    (tmp_path / "utt2spk").write_bytes(b"\xef\xbb\xbfc two\r\na one\r\n\r\nb\tone \r\n")
    scp = archive.with_suffix(".scp")
    moved = tmp_path / "moved.scp"
    moved.write_text(scp.read_text().replace(str(tmp_path), "/where/it/was"))
    for path in (archive, scp, moved):
        data = read_kaldi(path, tmp_path / "utt2spk")
        np.testing.assert_allclose(data.embeddings, X, rtol=1e-6)
        assert (data.ids.tolist(), data.speakers.tolist()) == (list("abc"), ["one", "one", "two"])


def test_a_text_vector_that_starts_with_a_whole_number(tmp_path):
    (tmp_path / "x.ark").write_text("a  [ 0 1.5 ]\n")
    assert read_kaldi(tmp_path / "x.ark").embeddings.tolist() == [[0, 1.5]]


def test_kaldi_files_that_are_not_whole(archive, tmp_path):
    (tmp_path / "utt2spk").write_text("a one\n")
    with pytest.raises(DataError, match="no speaker for 2"):
        read_kaldi(archive, tmp_path / "utt2spk")
    archive.write_bytes(archive.read_bytes()[:-16])
    with pytest.raises(DataError, match="entry 'c'"):
        read_kaldi(archive)


def test_kaldi_files_run_nothing(tmp_path):
    (tmp_path / "x.scp").write_text(f"a touch {tmp_path}/ran |\n")
    (tmp_path / "x.ark").write_bytes(f"a PKLcos\nmkdir\n(V{tmp_path}/ran\ntR.".encode())
    for name, cause in [("x.scp", "line 1: this is a command"), ("x.ark", "not a whole Kaldi")]:
        with pytest.raises(DataError, match=cause):
            read_kaldi(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["x.ark", "x.scp"])
def test_an_empty_kaldi_file_is_called_empty(name, tmp_path):
    (tmp_path / name).write_text("\n")
    with pytest.raises(DataError, match=f"{name} is empty"):
        read_kaldi(tmp_path / name)
