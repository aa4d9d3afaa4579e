import subprocess
import sys

import numpy as np
import pytest

import roe

from support import population

# The process dies when all is written but nothing has its final name.
KILLED = """
import os, sys, numpy as np, roe
from pathlib import Path
from roe.datasets.pipeline import cache
os.fsync = lambda _: os._exit(9)
path = Path(sys.argv[1])
"""


def kill_while(statement, path):
    assert subprocess.run([sys.executable, "-c", KILLED + statement, path]).returncode == 9


@pytest.mark.parametrize(
    "statement", ["roe.Key.generate().save(path)", "cache.write(path, np.ones(4))"]
)
def test_a_killed_first_write_leaves_no_file(tmp_path, statement):
    kill_while(statement, tmp_path / "new")
    assert not (tmp_path / "new").exists()


def test_a_killed_write_leaves_the_old_embeddings(tmp_path):
    old, path = population(), tmp_path / "data.npz"
    old.save(path)
    kill_while("roe.datasets.builtin().save(path)", path)
    np.testing.assert_array_equal(roe.datasets.load_embeddings(path).embeddings, old.embeddings)


@pytest.mark.skipif(sys.platform == "win32", reason="uses POSIX modes")
@pytest.mark.parametrize("mode", [0o600, 0o640, 0o400, 0o664])
def test_writing_again_never_loosens_a_mode(mode, tmp_path):
    (path := tmp_path / "file").touch()
    path.chmod(mode)
    roe.evaluation.Report([], ["note"], {}).to_json(path)
    assert path.stat().st_mode & 0o777 == mode
    population().save(path)
    assert path.stat().st_mode & 0o777 == mode & 0o600


def test_nothing_overwrites_a_key_file(tmp_path):
    (key := roe.Key.generate()).save(tmp_path / "secret")
    (tmp_path / "link").symlink_to(tmp_path / "secret")
    for write in (population().save, roe.evaluation.Report([], [], {}).to_csv):
        for name in ("secret", "link"):
            with pytest.raises(roe.RoeError, match="is a key file"):
                write(tmp_path / name)
    assert roe.Key.load(tmp_path / "secret") == key


@pytest.mark.parametrize("kind", [roe.Fitted, roe.OperatingPoint])
def test_a_binary_file_is_refused_without_its_content(kind, tmp_path):
    (tmp_path / "head.pt").write_bytes(b"PK\x03\x04\x80" + b"secret" * 1000)
    with pytest.raises(roe.RoeError, match="is not a saved") as refusal:
        kind.load(tmp_path / "head.pt")
    assert "secret" not in str(refusal.value)
