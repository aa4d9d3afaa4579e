"""A grid shows one row's figure in each cell, and accounts for every row."""

from dataclasses import dataclass

import numpy as np
import pytest

import roe
from roe.evaluation import compare

from support import Signs, population

SCHEMES = [*(kind(k=k, t=k // 2) for kind in (roe.WTA, roe.RoE) for k in (16, 4)), roe.RoE(k=8)]


@pytest.fixture(scope="module")
def result():
    return roe.evaluate(population(spread=1.5), [*SCHEMES, roe.BioHash()], n_keys=1)


def test_each_cell_is_a_rows_figure(result):
    wta16, wta4, roe16, roe4, roe8 = (100 * result[scheme].eer for scheme in SCHEMES)
    assert result.grid("EER", rows="Family", columns="k").tables[0].records() == [
        {"Family": "WTA", "k=4": wta4, "k=8": None, "k=16": wta16},
        {"Family": "RoE", "k=4": roe4, "k=8": roe8, "k=16": roe16},
    ]
    turned = result.grid("TMR", rows="k", columns="Family")
    assert turned.to_pandas().set_index("k").RoE[8] == 100 * result[SCHEMES[-1]].tmr
    assert "at FMR 0.1 %" in str(turned)


def test_the_other_settings_and_rows_are_named(result):
    text = str(result.grid())
    assert "WTA: m=512, t=2/8, stolen key. RoE: m=512, t=2/2/8, p=2, stolen key." in text
    assert f"Unprotected cosine: {100 * result.baseline.eer:.2f}. BioHash: " in text


def test_rows_that_would_share_a_cell_are_refused_and_never_averaged(result):
    both = compare({"A": result, "B": result})
    with pytest.raises(roe.RoeError, match=r"share a cell.*rows=\['Family', 'Source'\]"):
        both.grid()
    assert len(both.grid(rows=["Family", "Source"]).tables[0].rows) == 4
    keys = roe.evaluate(population(), roe.RoE(k=4), scenarios=["stolen", "per-user"], n_keys=1)
    with pytest.raises(roe.RoeError, match=r"differ in \['Key'\]"):
        keys.grid()


@pytest.mark.parametrize(
    "bad", [{"measure": "Key"}, {"measure": "x"}, {"columns": "q"}, {"rows": "k"}, {"rows": []}]
)
def test_what_a_grid_refuses(result, bad):
    with pytest.raises(roe.RoeError):
        result.grid(**bad)


def test_a_setting_cannot_be_given_twice(result):
    with pytest.raises(roe.RoeError, match="twice"):
        result.grid(rows=["Family", "Family"])


def test_a_setting_whose_value_is_none_in_words_is_listed():
    @dataclass(frozen=True)
    class Padded(Signs):
        k: int = 2
        padding: str = "none"

    assert "padding=none" in str(roe.evaluate(population(), Padded(), n_keys=1).grid())


def test_spoofs_accepted_come_with_their_fmr(result):
    trials = result.baseline.trials
    spoofed = ~trials.labels & (np.arange(len(trials)) % 5 == 0)
    trials = roe.datasets.Trials(trials.labels, trials.enroll, trials.probe, spoofed=spoofed)
    grid = roe.evaluate(population(), roe.RoE(k=4), trials, n_keys=1).grid("Spoofs accepted")
    assert grid.tables[0].title.endswith("at FMR 0.1 %")
