import io
import json

import matplotlib.pyplot as plt
import pytest

import roe
from roe.privacy.study import Study

from support import population

SMALL = {"n_victims": 8, "n_templates": 400, "max_leaked": 4}


class Keyless(roe.Scheme):
    """Leaks on purpose: the key changes nothing."""

    def hash(self, x, key):
        return x > 0


@pytest.fixture(scope="module")
def dense():
    return roe.privacy.audit(population(), roe.DenseRoE(), **SMALL)


def test_dense_roe_hides_all_without_the_key_and_nothing_with_it(dense):
    assert not dense.worst_without_keys.linkable
    assert dense.worst_with_keys.d_sys > 0.9
    assert dense.revocability.old_codes_accepted == 0
    assert dense.revocability.overlap > 0.9 > 0.1 > dense.revocability.overlap_mated
    inverted, *baselines = dense.irreversibility.values()
    assert (inverted.same, inverted.renewed, inverted.unprotected) == (1, 1, 1)
    assert all(one.same == one.unprotected == 0 for one in baselines)
    assert dense.multiplicity["Without keys"][4].cosine < 0.2
    for curve in dense.side_information.values():
        assert curve[4].cosine < 0.4 < 0.9 < curve[128].cosine


def test_a_scheme_that_leaks_on_purpose_is_flagged():
    report = roe.privacy.audit(population(dim=32), Keyless(), **SMALL)
    assert report.worst_without_keys.d_sys > 0.7
    assert "LINKABLE, worst" in str(report).splitlines()[3]
    assert report.revocability.old_codes_accepted == 1
    assert report.irreversibility["Inversion"].renewed == 1
    assert report.multiplicity["Without keys"][1].cosine > 0.25


def test_roe_loses_the_sign_and_hidden_positions_say_nothing_without_ties():
    report = roe.privacy.audit(population(), roe.RoE(m=256, k=32), **SMALL)
    assert "2 attempts" in str(report)
    assert report.irreversibility["Inversion"].cosine > 0.95
    assert report.side_information["Known pairs under a shared key"][64].cosine > 0.9
    mean = report.irreversibility["Population mean"]
    assert report.multiplicity["Permutations but no positions"][4].cosine == pytest.approx(
        mean.cosine
    )
    assert [row[1] for row in report.tables[-1].rows] == pytest.approx([25_088, 1280, 9.97], 0.001)


def test_the_attacker_knows_no_victim():
    study = Study(population(), roe.DenseRoE(), 8, 1e-3, 0)
    assert not set(study.speakers[study.victims]) & set(study.speakers[study.others])
    assert (study.speakers[study.partners] == study.speakers[study.victims]).all()
    assert (study.sessions[study.partners] != study.sessions[study.victims]).all()


def test_the_report_prints_plots_and_exports(dense):
    assert "no proof" in str(dense)
    assert len(json.loads(dense.to_json())["tables"]) == dense.to_latex().count("caption") == 6
    figure = dense.plot()
    figure.savefig(io.BytesIO())
    assert f"{dense.worst_with_keys.d_sys:.3f}" in figure.axes[2].get_title()
    plt.close(figure)


def test_too_few_speakers():
    with pytest.raises(roe.RoeError, match="6 speakers"):
        roe.privacy.audit(population(speakers=3), roe.DenseRoE())
