"""A saved result does all that the first one did."""

from dataclasses import dataclass, field

import matplotlib.pyplot as plt
import numpy as np
import pytest

import roe
from roe.evaluation import compare, difference, from_scores, load

from support import Signs, population, python

DATA = population(spread=1.5)
GROUPS = {speaker: int(speaker) % 2 for speaker in DATA.speakers}


@dataclass(frozen=True)
class Salted(Signs):
    sizes: tuple = (1, 2)
    secret: str = field(default="do not store", repr=False)


SCHEMES = [roe.RoE(k=4), roe.RoE(k=8), Salted(), roe.fit(roe.DenseRoE(), population(seed=5))]


@pytest.fixture(scope="module")
def result():
    ours = roe.evaluate(DATA, SCHEMES, scenarios=["stolen", "per-user"], n_keys=2)
    models = roe.datasets.Trials([1, 0], ["a", "a"], ["0", "9"]).with_models({"a": ["1", "2"]})
    return compare({"": ours, "Theirs": from_scores(models, {"PLDA": [2.0, 1.0]})})


@pytest.fixture
def path(result, tmp_path):
    result.save(tmp_path / "result")
    return tmp_path / "result"


def test_a_loaded_result_exports_plots_and_finds_its_rows_alike(result, path):
    loaded = load(path)
    assert (str(loaded), loaded.to_json()) == (str(result), result.to_json())
    assert str(loaded.grid(rows=["Family", "Key"])) == str(result.grid(rows=["Family", "Key"]))
    for scheme in SCHEMES:
        assert np.array_equal(loaded[scheme].scores, result[scheme].scores)
    assert [loaded[scheme].scheme for scheme in SCHEMES] == [*SCHEMES[:2], None, None]
    assert Salted(sizes=(3,)) not in loaded
    assert loaded["Theirs: PLDA"].trials.enrolment_names().tolist() == ["a"]
    for draw in (lambda r: r.plot_det(), lambda r: r.plot_sweep("k"), lambda r: r.plot_size()):
        first, second = (
            [(one.get_label(), one.get_color(), list(one.get_ydata())) for one in draw(r).lines]
            for r in (result, loaded)
        )
        assert first == second
    plt.close("all")


def test_another_process_gets_the_same_difference_and_groups(tmp_path):
    result = roe.evaluate(DATA, Salted(), n_keys=2)
    result.save(tmp_path / "r.npz")
    code = f"""
import sys, roe
r = roe.evaluation.load(sys.argv[1])
print(vars(roe.evaluation.difference(r.rows[1], r.baseline)))
print(r.by({ {str(name): group for name, group in GROUPS.items()} }).to_json())
"""
    found = vars(difference(result[Salted()], result.baseline))
    assert python("-c", code, tmp_path / "r.npz") == f"{found}\n{result.by(GROUPS).to_json()}\n"


def test_the_file_holds_no_pickle_embedding_or_secret(path):
    with np.load(path, allow_pickle=False) as file:
        assert all(64 not in file[name].shape for name in file)
        assert "do not store" not in str(file["roe"])


def test_another_file_is_refused(path, tmp_path):
    whole = path.read_bytes()
    DATA.save(tmp_path / "embeddings")
    (tmp_path / "cut").write_bytes(whole[:5000])
    (tmp_path / "changed").write_bytes(whole[:5000] + bytes(50) + whole[5050:])
    (tmp_path / "empty").touch()
    for name in ("embeddings", "cut", "changed", "empty", "absent"):
        with pytest.raises(roe.RoeError, match=name):
            load(tmp_path / name)
