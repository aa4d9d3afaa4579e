import csv
import io
import json
from unittest.mock import ANY

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy.special import ndtr

import roe
from roe.evaluation import compare
from roe.reports.styles import FAMILIES
from roe.schemes import REGISTRY

from support import Signs, population

NAME = '=cmd|"<b>" & \\input{x}_$1$ 5%;@a\n[x](y)'


@pytest.fixture(scope="module")
def result():
    schemes = {NAME: roe.RoE(k=8), "_two": roe.DenseRoE()}
    return roe.evaluate(population(spread=1.5), schemes, n_keys=2, seed=3)


def test_json_holds_what_it_takes_to_repeat(result, tmp_path):
    result.to_json(tmp_path / "result.json")
    content = json.loads((tmp_path / "result.json").read_text(), parse_constant=pytest.fail)
    settings = content["settings"]
    schemes = {n: getattr(roe, s.pop("class"))(**s) for n, s in settings["schemes"].items()}
    options = {name: settings[name] for name in ("scenarios", "n_keys", "fmr", "seed")}
    again = roe.evaluate(population(spread=1.5), schemes, **options)
    assert again.to_json() == result.to_json()
    assert content["tables"][0]["rows"][1]["EER %"] == 100 * result[NAME].eer
    for text in (result.to_markdown(), result.to_latex(), result.to_csv()):
        assert settings["trials"]["sha256"] in text


def test_names_stay_text_in_csv(result):
    rows = list(csv.DictReader(io.StringIO(result.to_csv())))
    assert rows[1]["Scheme"] == "'=cmd|\"<b>\" & \\input{x}_$1$ 5%;'@a [x](y)"
    assert float(rows[1]["TMR %"]) == 100 * result[NAME].tmr


def test_names_stay_text_in_markup(result):
    assert "&lt;b&gt;" in result._repr_html_()
    assert "<b>" not in result._repr_html_()
    latex = r'=cmd\textbar{}"\textless{}b\textgreater{}" \& \textbackslash{}input\{x\}\_\$1\$ 5\%'
    assert latex in result.to_latex(wide=True).replace(r"\allowbreak{}", "")
    assert result.to_latex().isascii()
    assert r'=cmd\|"\<b\>" \& \\input{x}\_\$1\$ 5%;@a \[x\](y)' in result.to_markdown()
    assert f"{100 * result[NAME].eer:.2f}" in str(result).splitlines()[4]


def test_plots_show_the_results_figures(result):
    det, size, scores = result.plot_det(), result.plot_size(), result.plot_scores()
    fmr, fnmr = ndtr(det.lines[0].get_xydata().T)
    assert fmr[np.argmin(abs(fmr - fnmr))] == pytest.approx(result.baseline.eer, abs=0.003)
    assert size.lines[2].get_xydata().tolist() == [[256, 100 * result["_two"].eer]]
    assert len(det.get_legend().texts) == sum(ax.get_visible() for ax in scores.axes) == 3
    for figure in (det.figure, size.figure, scores):
        figure.savefig(io.BytesIO())
    plt.close("all")


def test_two_encoders_side_by_side(result):
    other = roe.evaluate(population(dim=16), [])
    both = compare({"A": result, "B": other})
    assert both["B: Unprotected cosine"].eer == other.baseline.eer
    assert len(both.tables[0].rows) == 4
    assert both.notes == [*result.notes[:2], *(f"A: {n}" for n in result.notes[2:]), ANY]


def test_a_frame_has_the_unrounded_figures(result):
    frames = result.to_pandas(), pd.DataFrame(result.tables[0])
    assert [frame["EER %"][1] for frame in frames] == [100 * result[NAME].eer] * 2


def test_no_label_is_clipped():
    names = ["W" * 60, "MAXIMUM MARGIN NETWORK WITH WHITENING (m=512, k=128, p=2, t=2)", "A"]
    data, schemes = population(spread=1.5), dict.fromkeys(names, roe.RoE(k=8))
    result = roe.evaluate(data, schemes, scenarios=["stolen", "per-user"], n_keys=1)
    cmc = roe.evaluation.identify(data, schemes, n_keys=1).plot_cmc()
    for figure in (result.plot_det().figure, result.plot_scores(), cmc.figure):
        figure.canvas.draw()
        box, (width, height) = figure.get_tightbbox(), figure.get_size_inches()
        assert 0 <= box.x0 < box.x1 <= width == 3.5
        assert 0 <= box.y0 < box.y1 <= height
    plt.close("all")


def test_a_family_has_one_colour_in_every_result():
    def colours(*schemes):
        result = compare({"A": roe.evaluate(population(), schemes, n_keys=1)})
        return [line.get_color() for line in result.plot_det().lines[1:]]

    first, second, custom = colours(roe.RoE(k=4), roe.RoE(k=8), Signs())
    assert first == second != custom
    assert colours(Signs(), roe.WTA(k=4), roe.RoE(k=16))[::2] == [custom, first]
    assert set(FAMILIES) == set(REGISTRY.values()) - {"Fitted"}
    plt.close("all")


def test_figures_fit_a_column_and_read_without_colour():
    schemes = [kind(k=k) for k in (16, 4, 8) for kind in (roe.RoE, roe.WTA, roe.DenseRoE)]
    result = roe.evaluate(population(spread=1.5), schemes, n_keys=1, fmr=1e-4)
    det, sweep = result.plot_det(), result.plot_sweep("k")
    assert ndtr(det.get_xlim()[0]) < 1e-4
    assert [list(line.get_xdata()) for line in sweep.lines[1:]] == [[4, 8, 16]] * 3
    for ax in (det, sweep, result.plot_size()):
        baseline, *others = ax.lines
        assert (baseline.get_color(), baseline.get_linestyle()) == ("black", "--")
        assert all(line.zorder < baseline.zorder for line in others)
        assert len({(x.get_marker(), x.get_linestyle()) for x in ax.lines}) == len(ax.lines)
        ax.figure.canvas.draw()
        box, (width, height) = ax.figure.get_tightbbox(), ax.figure.get_size_inches()
        assert 0 <= box.x0 < box.x1 <= width == 3.5
        assert 0 <= box.y0 < box.y1 <= height
    plt.close("all")


def test_a_scheme_keeps_its_look_in_every_plot():
    def looks(ax):
        return {line.get_label(): (line.get_color(), line.get_marker()) for line in ax.lines}

    data, schemes = population(spread=1.5), [roe.RoE(k=8), roe.RoE(k=4), roe.BioHash()]
    result = roe.evaluate(data, schemes, scenarios=["stolen", "per-user"], n_keys=1)
    every = looks(result.plot_det())
    assert every["BioHash"] == every["BioHash, per-user keys"]
    assert len(set(every.values())) == 4
    chosen = looks(result.plot_det(rows=[schemes[1], (schemes[2], "per-user")]))
    assert len(chosen) == 2
    assert chosen.items() <= every.items()
    alone = roe.evaluation.identify(data, schemes[::-1], n_keys=1).plot_cmc(rows=[roe.BioHash()])
    assert (
        looks(alone) == looks(result.plot_size(rows=["BioHash"])) == {"BioHash": every["BioHash"]}
    )
    assert len(result.plot_scores(rows=[result.baseline]).axes) == 1
    plt.close("all")


def test_bytes_are_those_of_the_codes_whatever_the_name():
    schemes = [type(name, (roe.BioHash,), {})() for name in ("A", "AVeryLongName")]
    assert [row["Bytes"] for row in roe.evaluate(population(), schemes).tables[0]] == [256, 8, 8]


def test_a_sweep_of_m_is_drawn_at_the_setting_and_not_at_the_number_of_codes():
    result = roe.evaluate(population(), [roe.IMM(m=50), roe.IMM(m=200)], n_keys=1)
    assert list(result.plot_sweep("m").lines[-1].get_xdata()) == [50, 200]
