import io
import json
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pytest

import roe
from roe.privacy.study import Study

from support import Signs, cosine, population

audit = partial(
    roe.privacy.audit, n_victims=8, n_templates=400, max_leaked=4, effort=0.1, progress=False
)
DATA = population(dim=32, spread=0.4)


def findings(report):
    return {row["Property"]: row["Finding"] for row in report.tables[0]}


class Noise(roe.Scheme):
    """Stores nothing but keyed noise."""

    def hash(self, x, key):
        return np.tile(key.normal("noise", 48), (*x.shape[:-1], 1)) > 0


class Keyless(roe.Scheme):
    """Stores [x + r, r], and cannot match code against code."""

    def hash_with(self, x, key):
        r = np.broadcast_to(50 * key.normal("r", x.shape[-1]), x.shape)
        return np.concatenate([x + r, r], axis=-1)

    def score(self, codes, y, key):
        return -np.linalg.norm(np.subtract(*np.split(codes, 2, axis=-1)) - y, axis=-1)


class Wrapped(Keyless):
    """The same modulo 256, which no linear map of the codes undoes."""

    def hash_with(self, x, key):
        r = np.broadcast_to(np.frombuffer(key.stream("r", x.shape[-1]), np.uint8), x.shape)
        return np.concatenate([np.int8(20 * x).view(np.uint8) + r, r], axis=-1)

    def score(self, codes, y, key):
        return cosine(np.subtract(*np.split(codes, 2, axis=-1)).view(np.int8), y)


class Linkable(Noise):
    """Hides a few bits that ignore the key, and that say little of the voice, in the noise."""

    def hash(self, x, key):
        return np.concatenate([super().hash(x, key), x[..., :2] > 0], axis=-1)


@pytest.fixture(scope="module")
def dense():
    return audit(population(), roe.DenseRoE())


def test_dense_roe_hides_all_without_the_key_and_nothing_with_it(dense):
    assert not dense.worst_without_keys.linkable
    assert dense.worst_with_keys.d_sys > 0.9 < dense.unprotected.d_sys
    assert dense.revocability.old_codes_accepted == 0
    assert dense.revocability.overlap > 0.9 > 0.1 > dense.revocability.overlap_mated
    inverted, *baselines = dense.irreversibility.values()
    assert (inverted.same, inverted.renewed, inverted.unprotected) == (1, 1, 1)
    assert all(one.same == one.unprotected == 0 for one in baselines)
    assert dense.multiplicity["Without keys"][4].cosine < 0.2
    for curve in dense.side_information.values():
        assert curve[4].cosine < 0.4 < 0.9 < curve[128].cosine


@pytest.mark.parametrize(
    ("scheme", "flags"),
    [
        (Noise(), []),
        (
            Keyless(),
            ["Linkage without keys", "Inversion without the key", "Inversion with the key"],
        ),
        (
            Wrapped(),
            ["Linkage without keys", "Inversion without the key", "Inversion with the key"],
        ),
        (Linkable(), ["Linkage without keys"]),
        (Signs(), ["Inversion with the key"]),
    ],
    ids=["noise", "keyless", "wrapped", "linkable", "invertible"],
)
def test_the_summary_flags_each_planted_leak_and_nothing_else(scheme, flags):
    report = audit(population(60, dim=64, spread=0.4), scheme, sections="linkage", n_victims=16)
    flagged = [name for name, finding in findings(report).items() if finding.isupper()]
    assert [name for name in flagged if name != "Linkage with keys" or not flags] == flags


def test_keyed_noise_is_flagged_for_nothing_and_draws_no_flat_histogram():
    report = audit(DATA, Noise())
    assert not any(finding.isupper() for finding in findings(report).values())
    assert all("Histogram" not in ax.get_title() for ax in report.plot().axes)
    plt.close("all")


def test_what_needs_codes_to_be_matched_is_not_applicable():
    report = audit(DATA, Keyless())
    assert report.irreversibility["Inversion"].cosine > 0.999 < report.without_key.cosine
    assert findings(report)["Renewal"] == report.tables[1].rows[0][-1] == "not applicable"
    assert list(report.side_information) == ["Scores of own attempts"]


def test_old_codes_that_pass_a_renewed_template_are_flagged():
    class Plain(roe.Scheme):
        def hash(self, x, key):
            return x > 0

    assert findings(audit(DATA, Plain(), sections="revocability")) == {"Renewal": "NOT REVOCABLE"}


def test_roe_loses_the_sign_and_hidden_positions_say_nothing_without_ties(dense):
    report = audit(population(), roe.RoE(m=256, k=32))
    assert "2 attempts" in str(report)
    assert report.irreversibility["Inversion"].cosine > 0.95
    assert report.side_information["Known pairs under a shared key"][64].cosine > 0.9
    hidden = report.multiplicity["Permutations but no positions"][4]
    assert hidden.cosine == pytest.approx(report.population_mean.cosine)
    assert [row[1] for row in report.tables[-1].rows[:3]] == pytest.approx(
        [25_088, 1280, 9.97], 0.001
    )
    assert "paper" not in str(dense)


def test_a_schemes_own_method_reaches_its_subclasses_and_fitted_forms():
    class Same(roe.RoE):
        pass

    class Other(roe.RoE):
        def hash_with(self, x, parameters):
            return super().hash_with(x, parameters)[..., ::2]

    shifted = population(dim=32, seed=9)
    shifted.embeddings += 0.3
    schemes = roe.RoE(128, 16), Same(128, 16), roe.fit(Same(128, 16), shifted), Other(128, 16)
    own, same, fitted, other = (
        audit(DATA, s, sections="irreversibility", effort=0.02) for s in schemes
    )
    assert same.inversions["Rank fitting"] == own.inversions["Rank fitting"]
    assert fitted.inversions["Rank fitting"].cosine > 0.93
    assert "Rank fitting" not in other.inversions


def test_an_attack_of_ones_own_wins_if_it_does_best_on_the_attackers_recordings():
    class Cubed(roe.Scheme):
        def hash(self, x, key):
            return np.roll(x**9, 1, axis=-1)

        def match(self, a, b):
            return np.mean(np.sign(a) == np.sign(b), axis=-1)

    def ninth_root(leak):
        return np.roll(np.sign(leak.codes) * np.abs(leak.codes) ** (1 / 9), -1, axis=-1)

    def told_the_victims(leak):
        return np.vstack([ninth_root(leak)[:8], leak.known[: len(leak.codes) - 8]])

    report = audit(
        DATA, Cubed(), attacks=[told_the_victims, ninth_root], sections="irreversibility"
    )
    assert report.inversions["told_the_victims"].cosine > 0.9999
    assert report.irreversibility["Inversion"].method == "ninth_root"
    assert "by ninth_root" in str(report.summary)
    with pytest.raises(roe.RoeError, match="'flat' must return"):
        audit(DATA, Cubed(), attacks={"flat": lambda leak: leak.codes[0]})


def test_a_claimant_needs_no_leak_where_voices_crowd():
    data, sections = roe.datasets.builtin(), ["claimant", "side_information"]
    report = audit(data, roe.DenseRoE(), sections=sections, n_victims=16)
    found = report.claimant
    assert 0.01 < found.population_mean < found.master_probes[10] < found.master_probes[100]
    assert found.attempts_to_pass < 100 < found.attempts_to_recover < 1000
    scores, pairs = (curve[128] for curve in report.side_information.values())
    assert scores.method == "Adaptive attempts"
    assert scores.cosine > pairs.cosine


def test_the_attacker_knows_no_victim():
    study = Study(population(), roe.DenseRoE(), 8, 1e-3, 0, 1)
    attackers = np.concatenate([study.others, study.targets[8:]])
    assert not set(study.speakers[study.victims]) & set(study.speakers[attackers])
    assert not set(study.speakers[study.targets]) & set(study.speakers[study.strangers])
    assert (study.speakers[study.partners] == study.speakers[study.victims]).all()
    assert (study.sessions[study.partners] != study.sessions[study.victims]).all()


def test_sections_and_workers_change_no_figure(dense, capsys):
    part = audit(population(), roe.DenseRoE(), sections="linkage", n_jobs=2, progress=True)
    assert part.tables[1] == dense.tables[1]
    assert (part.claimant, "100%" in capsys.readouterr().err) == (None, True)
    with pytest.raises(roe.RoeError, match="section 'multiplicity'"):
        part.plot_multiplicity()


def test_a_slow_scheme_gets_less_effort(monkeypatch):
    monkeypatch.setattr(roe.privacy.auditing, "SECONDS", 1e-9)
    own, built_in = (
        audit(DATA, scheme, sections="revocability", effort=None)
        for scheme in (Signs(), roe.BioHash())
    )
    assert (own.settings["effort"], built_in.settings["effort"]) == (1 / 64, 1)
    assert "effort=0.015625" in str(own)


def test_the_report_prints_plots_compares_and_exports(dense):
    assert str(dense).startswith("Summary")
    assert str(dense).count("The true embedding") == 3
    assert ["Without keys", "1 to 4"] in [list(row[:2]) for row in dense.tables[4].rows]
    assert len(json.loads(dense.to_json())["tables"]) == dense.to_latex().count("caption") == 8
    both = roe.evaluation.compare({"A": dense, "B": dense})
    assert [row["Scheme"] for row in both.tables[0]] == ["A", "B"] * 8
    assert str(both).count("no proof") == 1
    figure = dense.plot()
    figure.savefig(io.BytesIO())
    assert f"{dense.worst_with_keys.d_sys:.3f}" in figure.axes[1].get_title()
    plt.close(figure)


def test_too_few_speakers():
    with pytest.raises(roe.RoeError, match="6 speakers"):
        roe.privacy.audit(population(speakers=3), roe.DenseRoE())
