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
from roe.datasets import cache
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
