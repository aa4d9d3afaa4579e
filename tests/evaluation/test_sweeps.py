"""An ablation's settings become columns, and its rows become lines."""

import io
import json

import pandas as pd
import pytest

import roe

from support import population

GRID = [
    roe.RoE(m, k, p, k // 2) for m in (8, 16, 32, 64, 128) for k in (4, 8, 16) for p in (1, 2, 3)
]


@pytest.fixture(scope="module")
def sweep():
    return roe.evaluate(population()[:64], [*GRID, roe.DenseRoE()], n_keys=1)


def lines(ax):
    return {line.get_label(): list(line.get_ydata()) for line in ax.lines[1:]}


def test_each_setting_is_a_column_of_the_data_exports(sweep):
    rows = json.loads(sweep.to_json())["tables"][0]["rows"]
    for frame in (sweep.to_pandas(), pd.read_csv(io.StringIO(sweep.to_csv())), pd.DataFrame(rows)):
        found = frame[frame.Family == "RoE"][["m", "k", "p", "t"]].to_numpy().tolist()
        assert found == [[one.m, one.k, one.p, one.t] for one in GRID]
        assert frame.m.iloc[-1] == 256
    assert "Family" not in str(sweep) + sweep.to_latex() + sweep.to_markdown()
    assert "& 16 & 8" in " ".join(sweep.to_latex(columns=["m", "k", "t"]).split())


@pytest.mark.parametrize("by", [None, "p", ["m", "p"]])
def test_a_setting_that_follows_the_swept_one_stays_in_its_line(sweep, by):
    ax = sweep.plot_sweep("k", by=by, rows=[sweep.baseline, *GRID[:9]])
    assert lines(ax) == {
        f"RoE (m=8, p={p}), t=2/4/8": [100 * sweep[one].eer for one in GRID[p - 1 : 9 : 3]]
        for p in (1, 2, 3)
    }
    assert len({line.get_color() for line in ax.lines[1:]}) == 1
    assert len({line.get_linestyle() for line in ax.lines[1:]}) == 3
    assert len({line.get_marker() for line in ax.lines}) == 4


def test_what_a_sweep_refuses(sweep):
    with pytest.raises(roe.RoeError, match=r"16 lines.*by="):
        sweep.plot_sweep("k")
    with pytest.raises(roe.RoeError, match=r"several EERs at k=4.*\['m'\]"):
        sweep.plot_sweep("k", by="p")
    with pytest.raises(roe.RoeError, match="by takes settings among"):
        sweep.plot_sweep("k", by="q")
