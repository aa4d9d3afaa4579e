"""The comparison's table holds what evaluate and the audit measure."""

import numpy as np
import pytest

import roe
from roe.comparison.measuring import _after_built_in
from roe.evaluation.tabulation import INTERVALS, SPREADS
from roe.schemes.registry import standalone_schemes

from support import population
from support.custom_schemes import ReliableBits


def test_the_table_and_the_figure_hold_the_measured_figures():
    data = population(dim=32, spread=1)
    data.embeddings[:, :4] += np.where(data.speakers.astype(int) % 2, 2, -2)[:, None]
    labels = {"sex": {str(i): i % 2 for i in range(30)}, "$a": {str(i): i < 15 for i in range(30)}}
    schemes = {"$x": roe.BioHash(), "Mine": ReliableBits()}
    report = roe.compare_schemes(data, schemes, attributes=labels, effort=0.01, progress=False)
    plain, first, mine = report.tables[0].records()
    assert (first["Scheme"], mine["Scheme"], mine["count"]) == ("$x", "Mine *", 24)
    alone = roe.evaluate(data, roe.BioHash())
    assert (plain["EER %"], first["EER %"]) == pytest.approx([100 * row.eer for row in alone])
    assert first["sex %, shared key"] > 90 > 70 > first["sex %, fresh keys"]
    assert first["Inversion"] == report.audits["$x"].irreversibility["Inversion"].cosine > 0.7
    assert "not for publication" in report.to_latex()
    figure = report.plot()
    figure.canvas.draw()
    assert [bar.get_width() for bar in figure.axes[1].containers[0]] == [
        row["Inversion"] for row in (plain, first, mine)
    ]
    with pytest.raises(roe.RoeError, match="schemes is empty"):
        roe.compare_schemes(data, [])


def test_a_name_never_replaces_another_row():
    data = population()
    for name in ("BioHash", "Unprotected cosine"):
        with pytest.raises(roe.RoeError, match=f"The name '{name}' is"):
            roe.compare_schemes(data, {name: roe.BioHash(m=8)}, with_built_in=True)
    with pytest.raises(roe.RoeError, match="one name twice"):
        roe.compare_schemes(data, {1: roe.BioHash(), "1": roe.RoE()})
    named = _after_built_in({"BioHash": roe.BioHash(), "Mine": roe.BioHash(m=8)})
    assert list(named.values()) == [
        *(kind() for kind in standalone_schemes().values()),
        roe.BioHash(m=8),
    ]


def test_a_note_on_ties_is_kept_whatever_the_scheme_is_called():
    schemes = {"One interval": roe.BioHash(m=2)}
    report = roe.compare_schemes(population(dim=8), schemes, effort=0.01, progress=False)
    assert "One interval: its scores tie" in str(report)
    left_out = set(report.evaluation.notes) - set(report.notes)
    assert left_out == {
        INTERVALS,
        f"Means over 5 key(s){SPREADS}",
    }  # of columns that it does not have


@pytest.mark.parametrize("delimiter", [",", ";", "\t", ", "])
def test_attributes_are_read_as_spreadsheets_save_them(delimiter, tmp_path):
    path = tmp_path / "a.csv"
    text = "Speaker id,Sex ,Age group\r\n1,Male,very old\r\n\r\n2,female,\r\n3,male\r\n,\r\n"
    path.write_bytes(text.replace(",", delimiter).encode("utf-8-sig"))
    sex = {"1": "male", "2": "female", "3": "male"}
    assert roe.datasets.read_attributes(path) == {"sex": sex, "age group": {"1": "very old"}}
    assert roe.datasets.read_attributes(path, "SEX") == {"sex": sex}
    with pytest.raises(roe.RoeError, match="no column 'mood'"):
        roe.datasets.read_attributes(path, "mood")
    path.write_bytes(f"Report of May,,\n{text}".replace(",", delimiter).encode())
    with pytest.raises(roe.RoeError, match="must start with a header"):
        roe.datasets.read_attributes(path)
    for row, cause in (("3,female", "line 7: this gives '3' two labels"), ("4,a,b,c", "not fit")):
        path.write_bytes((text + row).replace(",", delimiter).encode())
        with pytest.raises(roe.RoeError, match=cause):
            roe.datasets.read_attributes(path)
