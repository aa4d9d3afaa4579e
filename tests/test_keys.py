import errno
import pickle
import sys

import pytest

import roe

from support import KEY, plain


def test_every_output_is_the_documented_shake():
    secret = plain.shake(32, "seed", b"", "1")
    assert KEY.to_bytes() == secret
    assert KEY.derive("é", b"\0").to_bytes() == plain.shake(32, "derive", secret, "é", b"\0")
    assert KEY.stream("a", 100) == plain.shake(100, "stream", secret, "a")


def test_labels_cannot_run_together():
    keys = [KEY, KEY.derive("ab"), KEY.derive("a", "b"), KEY.derive("a").derive("b")]
    keys += [KEY.derive("ab", ""), roe.Key(KEY.stream("ab", 32)), roe.Key.generate()]
    assert len({*keys, roe.Key.generate()}) == 8


def test_secrets_stay_out_of_reprs_and_messages():
    assert repr(KEY) == "Key(<secret>)"
    assert repr(roe.RoE().parameters(KEY, 256)) == "WindowParameters(dim=256)"
    assert repr(roe.DenseRoE().parameters(KEY, 256)) == "DenseParameters(dim=256)"
    with pytest.raises(roe.RoeError, match="must be a roe.Key") as caught:
        roe.dense_roe_hash([1, 2], "hunter2")
    assert "hunter2" not in str(caught.value)


def test_a_key_file_is_private_and_never_overwritten(tmp_path):
    path = tmp_path / "service.key"
    KEY.save(path)
    assert sys.platform == "win32" or path.stat().st_mode & 0o777 == 0o600
    with pytest.raises(roe.RoeError, match="never overwritten"):
        roe.Key.generate().save(path)
    assert roe.Key.load(path) == KEY == pickle.loads(pickle.dumps(KEY))
    assert list(tmp_path.iterdir()) == [path]


def test_a_key_file_survives_an_editor_but_not_damage(tmp_path):
    path = tmp_path / "service.key"
    KEY.save(path)
    line = path.read_bytes().strip()
    path.write_bytes(b"\xef\xbb\xbf" + line + b" \r\n\r\n")
    assert roe.Key.load(path) == KEY
    changed = line[:20] + (b"0" if line[20:21] != b"0" else b"1") + line[21:]
    for content, cause in [(changed, "checksum"), (line[:-1], "whole"), (b"\xff" * 32, "whole")]:
        path.write_bytes(content)
        with pytest.raises(roe.RoeError, match=cause):
            roe.Key.load(path)


@pytest.mark.parametrize(
    "call",
    [
        lambda: roe.Key(b"short"),
        lambda: roe.Key(32),
        lambda: roe.Key.from_seed(-1),
        lambda: roe.Key.from_seed(1.5),
        lambda: roe.Key.load("absent.key"),
        lambda: KEY.save("absent/folder/a.key"),
        lambda: KEY.derive(),
        lambda: KEY.derive(3),
        lambda: KEY.stream("a", 2**40),
    ],
)
def test_bad_arguments_are_roe_errors(call):
    with pytest.raises(roe.RoeError):
        call()


def test_keyed_draws():
    x, order = KEY.normal("a", (300, 200)), KEY.permutation("a", 70_000)
    assert (x.shape, x.mean(), x.std()) == (
        (300, 200),
        pytest.approx(0, abs=0.02),
        pytest.approx(1, 0.02),
    )
    assert sorted(order) == list(range(70_000)) != order.tolist()
    assert abs((x * KEY.normal("b", x.shape)).mean()) < 0.02
    assert KEY.permutation("a", 20).tolist() != KEY.permutation("b", 20).tolist()
    with pytest.raises(roe.RoeError, match="limit"):
        KEY.normal("a", (10**6, 10**6))


def test_a_key_is_saved_on_a_disk_without_hard_links_and_never_over_another(tmp_path, monkeypatch):
    def no_links(*_):
        raise OSError(errno.EOPNOTSUPP, "Operation not supported")

    monkeypatch.setattr("os.link", no_links)
    key = roe.Key.generate()
    key.save(tmp_path / "key")
    with pytest.raises(roe.RoeError, match="never overwritten"):
        roe.Key.generate().save(tmp_path / "key")
    assert roe.Key.load(tmp_path / "key") == key
    assert [path.name for path in tmp_path.iterdir()] == ["key"]
