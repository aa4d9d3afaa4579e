"""Tables go into a two-column paper as they are."""

import re
import shutil
import subprocess

import pytest

import roe
from roe.evaluation import Report, Table

from support import population

LONG = "A_name_with_no_spaces_WWWWWWWWWWWWWWWWWWWWWWWW & 5% $x$"
PAPER = r"""\documentclass[twocolumn]{article}\usepackage{booktabs}
\begin{document}Text.\input{tables}\end{document}"""


@pytest.fixture(scope="module")
def result():
    schemes = [roe.AnchoredRoE(k=64), *(roe.RoE(k=k) for k in range(4, 28, 2))]
    return roe.evaluate(population(spread=1.5), schemes, n_keys=2, p_target=0.01)


def cells(latex):
    body = latex.split(r"\midrule")[1].split(r"\bottomrule")[0]
    lines = body.replace(r"\raggedright", "").replace(r"\\", "").strip().splitlines()
    return [[cell.strip() for cell in line.split(" & ")] for line in lines]


def test_an_interval_stands_in_its_values_cell(result):
    row = result[roe.RoE(k=8)]
    eer = "{:.2f} [{:.2f}, {:.2f}]".format(*(100 * x for x in (row.eer, *row.intervals.eer)))
    latex = result.to_latex()
    assert [row.name, "192", eer, f"{100 * row.tmr:.1f}"] in cells(latex)
    assert re.findall(r"\\(\w+)rule", latex) == ["top", "mid", "bottom"]
    assert "victim's key. Brackets hold 95~\\% intervals." in latex
    assert "table*" not in latex
    apart = result.to_latex(columns=["Scheme", "EER", "EER low", "EER high"])
    assert "[" not in apart.split(r"\midrule")[1]


def test_a_wide_table_has_every_figure(result):
    row, latex = result[roe.RoE(k=8)], result.to_latex(wide=True)
    assert (latex.count("{table*}"), latex.count(r"\toprule")) == (2, 1)
    assert rf"{100 * row.tmr:.1f} $\pm$ {100 * row.tmr_sd:.1f} & {row.min_dcf:.3f}" in latex
    assert r"$\pm$ is the standard deviation between keys" in latex


def test_per_user_keys_are_never_left_unsaid():
    result = roe.evaluate(population(), roe.BioHash(), scenarios="per-user", n_keys=1)
    assert cells(result.to_latex())[1][:2] == ["BioHash", "per-user"]


def test_a_caption_is_text_unless_it_is_raw(result):
    assert "\\caption{50 \\% of \\$k\\$}\n\\label{tab:eer}" in result.to_latex(
        caption="50 % of $k$", label="tab:eer"
    )
    assert r"\caption{With $k$}" in result.to_latex(caption="With $k$", raw_caption=True)
    two = Report([Table("5 %", {"a": ""}, [["b"]])] * 2, [], {})
    assert two.to_latex(caption="$k$", raw_caption=True).count(r"\caption{$k$: 5 \%}") == 2
    for bad in ({"label": "}\\input{x"}, {"columns": ["absent"]}, {"columns": []}):
        with pytest.raises(roe.RoeError):
            result.to_latex(**bad)


def test_a_caption_does_not_remove_what_the_figures_mean(result):
    assert "TMR at FMR 0.1~\\%" in result.to_latex(caption="Mine").split(r"\bottomrule")[1]
    assert result.to_latex().count("TMR at FMR") == 1


def test_a_long_setting_stands_once_above_its_values():
    sizes = roe.evaluate(population(each=12), [], n_enroll=[1, 2, 3, 4, 5])
    latex = sizes.grid(columns="n_enroll").to_latex()
    assert "& \\multicolumn{5}{r}{n\\_enroll} \\\\\nFamily & 1 & 2 & 3 & 4 & 5" in latex


def test_a_table_that_cannot_fit_is_set_in_parts_and_loses_nothing(result):
    latex = result.grid().to_latex()
    assert latex.count(r"\toprule") > 1
    assert all(f"{100 * row.eer:.2f}" in latex for row in result)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs LaTeX")
@pytest.mark.slow
def test_a_two_column_paper_has_no_overfull_box(result, tmp_path):
    data = population(spread=1.5)
    named = {LONG: roe.RoE(k=8), "[Two]": roe.BioHash()}
    both = roe.evaluate(data, named, scenarios=["stolen", "per-user"], n_keys=2)
    comparison = roe.compare_schemes(data, named, effort=0.01, progress=False)
    groups = both.by({speaker: int(speaker) % 2 for speaker in data.speakers})
    reports = result, result.grid(), both, groups, comparison, comparison.audits[LONG]
    tables = [report.to_latex(wide=wide) for report in reports for wide in (False, True)]
    (tmp_path / "tables.tex").write_text("\\clearpage\n".join(tables))
    (tmp_path / "paper.tex").write_text(PAPER)
    command = ["pdflatex", "-interaction=nonstopmode", "paper.tex"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "Overfull \\hbox" not in done.stdout


def test_columns_are_chosen_in_those_tables_that_have_them():
    first = roe.evaluation.Table("First", {"Name": "", "EER %": ".1f", "TMR": "d"}, [("a", 1, 2)])
    second = roe.evaluation.Table("Second", {"Name": "", "FDR": ".1f"}, [("a", 3)])
    report = roe.evaluation.Report([first, second], [], {})
    text = report.to_latex(columns=["Name", "EER"])
    assert r"a & 1.0 \\" in text
    assert r"a & 3.0 \\" in text
    with pytest.raises(roe.RoeError, match="no column 'x'"):
        report.to_latex(columns=["Name", "x"])


def test_per_cent_signs_and_powers_of_ten_in_numbers_are_typeset():
    table = roe.evaluation.Table("T", {"a": ".1%", "b": "g", "c": ".0e"}, [(0.5, 1e7, 2.0)])
    text = roe.evaluation.Report([table], [], {}).to_latex()
    assert r"50.0\% & 1${\times}10^{7}$ & 2${\times}10^{0}$" in text


@pytest.mark.parametrize("name", ["caption", "label", "columns"])
def test_an_option_that_is_not_text_is_refused(result, name):
    with pytest.raises(roe.RoeError, match="3"):
        result.to_latex(**{name: 3})
