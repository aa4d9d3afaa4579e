import struct
import sys

import numpy as np
import pandas as pd
import pytest
import torch

from roe.datasets import Embeddings, Trials, load_embeddings, read_kaldi
from roe.errors import DataError, RoeError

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


def write_ark(path, vectors, text=False):
    """Write an archive, and return the lines of its scp file."""
    data, lines = b"", []
    for name, x in vectors.items():
        data += f"{name} ".encode()
        lines.append(f"{name} {path}:{len(data)}\n")
        if text:
            data += (" [" + "\n" * (x.ndim - 1) + f" {' '.join(map(str, x.ravel()))} ]\n").encode()
        else:
            kind = "FD"[x.itemsize == 8] + "VM"[x.ndim - 1]
            sizes = b"".join(struct.pack("<bi", 4, size) for size in x.shape)
            data += f"\0B{kind} ".encode() + sizes + x.tobytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return "".join(lines)


@pytest.fixture(params=[False, True], ids=["binary", "text"])
def archive(request, tmp_path):
    vectors = {"a": X[0], "b": X[1][None], "c": X[2].astype(float)}
    (tmp_path / "x.scp").write_text(write_ark(tmp_path / "x.ark", vectors, request.param))
    return tmp_path / "x.ark"


def test_archives_of_one_name_in_a_moved_experiment(tmp_path):
    sets = {"enroll": {"a": X[0]}, "eval": {"b": X[1]}, "eval/data": {"c": X[2]}}
    lines = "".join(write_ark(tmp_path / name / "x.ark", own) for name, own in sets.items())
    scp = tmp_path / "eval" / "x.scp"
    scp.write_text(lines.replace(f"{tmp_path}/eval/data", "data").replace(str(tmp_path), "/old"))
    np.testing.assert_array_equal(read_kaldi(scp).embeddings, X)
    (tmp_path / "enroll" / "x.ark").unlink()
    with pytest.raises(DataError, match="line 1.*holds 'b', not 'a'"):
        read_kaldi(scp)


@pytest.mark.parametrize("now", [{"2": X[1], "1": X[0]}, {"11": X[0]}], ids=["order", "suffix"])
def test_a_stale_scp_is_refused(now, tmp_path):
    lines = write_ark(tmp_path / "x.ark", {"1": X[0], "2": X[1]})
    write_ark(tmp_path / "x.ark", now)
    (tmp_path / "x.scp").write_text(lines.replace(":2\n", ":3\n") if "11" in now else lines)
    with pytest.raises(DataError, match="line 1.*stale"):
        read_kaldi(tmp_path / "x.scp")


def test_compressed_matrices(tmp_path):
    head, quartiles = struct.pack("<ffii", -1, 2, 1, 3), struct.pack("<4H", 0, 9, 13_107, 65_535)
    (tmp_path / "x.ark").write_bytes(
        b"a \0BCM2 " + head + struct.pack("<3H", 0, 13_107, 65_535)
        + b"b \0BCM3 " + head + bytes([0, 51, 255])
        + b"c \0BCM " + head + 3 * quartiles + bytes([0, 192, 255])
    )  # fmt: skip
    np.testing.assert_allclose(read_kaldi(tmp_path / "x.ark").embeddings, [[-1, -0.6, 1]] * 3)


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


IDS = ["id1-v-00001", "id1-v-00002", "id2-v-00001"]


@pytest.mark.parametrize(
    "form",
    ["npz", "folder", "pt", "scp", "csv", "excel", "arks", "txt", "mapping", "frame", "wide"],
)
def test_embeddings_as_other_toolkits_save_them(form, tmp_path):
    x, path = X / np.linalg.norm(X, axis=1, keepdims=True), tmp_path / f"x.{form}"
    vectors = dict(zip(IDS, x, strict=True))
    if form == "npz":
        np.savez(path, **{name: vector[None] for name, vector in vectors.items()})
    elif form == "arks":
        for i, name in enumerate(IDS):
            write_ark(path / f"{i}.ark", {name: vectors[name]})
    elif form == "txt":
        write_ark(path, vectors, text=True)
    elif form == "mapping":
        path = vectors
    elif form == "frame":
        path = pd.DataFrame({"ID": IDS, "embedding": x.tolist(), "age": 3})
    elif form == "wide":
        path = pd.DataFrame(x, IDS)
    elif form == "pt":
        torch.save({name: torch.tensor(v)[None, None] for name, v in vectors.items()}, path)
    elif form == "csv":
        pd.DataFrame(x, IDS).to_csv(path)
    elif form == "excel":
        options = {"sep": ";", "decimal": ",", "encoding": "utf-8-sig", "lineterminator": "\r\n"}
        pd.DataFrame(x).assign(id=IDS).to_csv(path := tmp_path / "x.csv", **options)
    else:
        for name, vector in vectors.items():
            np.save(tmp_path / name, vector)
        (tmp_path / "x.scp").write_text("".join(f"{name} /old/{name}.npy\n" for name in IDS))
        path = tmp_path if form == "folder" else path
    (tmp_path / "utt2spk").write_text("".join(f"{name} {name[:3]}\n" for name in IDS))
    data = load_embeddings(path, tmp_path / "utt2spk")
    np.testing.assert_allclose(data.embeddings, x, atol=1e-6)
    assert (data.ids.tolist(), data.speakers.tolist()) == (IDS, ["id1", "id1", "id2"])
    official = Trials([1], ["id1/v/00001.wav"], ["id1/v/00002.wav"])
    assert official.locate(data.ids, data.ids, "here")[1].tolist() == [[0, 1]]


def test_numbered_columns_are_read_in_the_order_of_their_numbers(tmp_path):
    (tmp_path / "x.csv").write_text("id,e1,e10,e2\na,0.5,−2.5,1.5\n", "utf-8")
    assert load_embeddings(tmp_path / "x.csv").embeddings.tolist() == [[0.5, 1.5, -2.5]]


def test_what_is_not_one_recordings_dimensions_is_refused(tmp_path):
    pd.DataFrame(X).assign(duration=[1.5, 2.5, 3.5]).to_csv(path := tmp_path / "x.csv")
    with pytest.raises(DataError, match="'duration' is not named"):
        load_embeddings(path)
    assert load_embeddings(path, columns={"duration": None}).embeddings.shape == X.shape
    units = X / np.linalg.norm(X, axis=1, keepdims=True)
    np.savez(path := tmp_path / "x.npz", enroll=units, test=units)
    with pytest.raises(DataError, match="nor one vector for each id"):
        load_embeddings(path)


def test_an_index_never_becomes_a_dimension(tmp_path):
    pd.DataFrame(X).to_csv(path := tmp_path / "x.csv")
    assert load_embeddings(path).embeddings.shape == X.shape
    with pytest.raises(RoeError, match="Column 'Unnamed: 0'"):
        Embeddings(pd.read_csv(path))
    pd.DataFrame(X).to_csv(path, header=False)
    with pytest.raises(RoeError, match="Column 0"):
        load_embeddings(path)
    assert load_embeddings(path, columns={0: "speakers"}).speakers.tolist() == ["0", "1", "2"]
    assert len(Embeddings(np.round(20 * X))) == len(Embeddings(pd.DataFrame(X))) == 3


def test_what_is_wrong_with_a_file_is_named(tmp_path):
    write_ark(tmp_path / "x.ark", {"good": X[0], "bad": X[1] * np.nan})
    (tmp_path / "wav.scp").write_text("a a.wav\n")
    torch.save({"a": torch.ones(3), "loss": np.float64(1)}, tmp_path / "x.pt")
    (tmp_path / "x.csv").write_text("a,1.5,2\nb,2.5,1\n")
    causes = {"x.ark": "Embedding bad", "wav.scp": "lists recordings", "x.pt": "numpy.*scalar"}
    for name, cause in (causes | {"x.csv": "line 1, column 0.*columns="}).items():
        with pytest.raises(RoeError, match=f"{name}.*{cause}"):
            load_embeddings(tmp_path / name)


def test_recordings_are_picked_by_mask_numbers_or_slice():
    data = population()
    for which in (np.arange(240) // 4 == 1, [4, 5, 6, -233], slice(4, 8)):
        assert data[which].ids.tolist() == ["4", "5", "6", "7"]
        np.testing.assert_array_equal(data[which].embeddings, data.embeddings[4:8])
    for bad in ([True], [999], np.zeros(240, bool), np.arange(240) % 2, "a"):
        with pytest.raises(RoeError):
            data[bad]


def test_a_data_frame_gives_its_labels_or_names_the_column_at_fault():
    frame = pd.DataFrame({"file": IDS, "speaker": [7, 7, 8], "group": list("xyz"), "v": list(X)})
    with pytest.raises(DataError, match="'file' does not hold numbers.*columns="):
        load_embeddings(frame.drop(columns="v"))
    with pytest.raises(DataError, match="columns={'v': 'embeddings'}"):
        load_embeddings(frame)
    data = load_embeddings(frame, columns={"file": "ids", "v": "embeddings"})
    assert [a.tolist() for a in (data.ids, data.speakers, data.groups)] == [
        IDS,
        list("778"),
        list("xyz"),
    ]
    np.testing.assert_array_equal(data.embeddings, X)


def test_one_value_a_line_is_one_embedding(tmp_path):
    np.savetxt(tmp_path / "alice.txt", X[0])
    np.testing.assert_array_equal(load_embeddings(tmp_path / "alice.txt").embeddings, X[:1])


def test_splits_are_not_averaged_into_recordings(tmp_path):
    units = X / np.linalg.norm(X, axis=1, keepdims=True)
    np.savez(tmp_path / "x.npz", train=units, dev=units, test=units)
    with pytest.raises(DataError, match=r"(?s)train, of shape \(3, 8\).*dev.*test"):
        load_embeddings(tmp_path / "x.npz")


def test_what_roe_has_no_reader_for_is_told_to_pass_a_mapping(tmp_path):
    frame = pd.DataFrame({"id": IDS, "embedding": X.tolist()})
    frame.to_pickle(tmp_path / "x.pkl")
    frame.to_csv(tmp_path / "a.csv", index=False)
    frame.to_csv(tmp_path / "b.csv", header=False)
    for name in ("x.pkl", "a.csv", "b.csv"):
        with pytest.raises(DataError, match=f"{name}.*a mapping.*a data frame"):
            load_embeddings(tmp_path / name)
