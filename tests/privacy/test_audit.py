import io
import json
from dataclasses import replace
from functools import partial

import matplotlib.pyplot as plt
import numpy as np
import pytest

import roe
from roe.experiment.population import Population
from roe.privacy.attacks import ranks
from roe.privacy.attacks.inversion import DIRECT
from roe.privacy.people import People

from support import KEY, Signs, cosine, population
from support.custom_schemes import LargestProjections, ReliableBits

audit = partial(
    roe.privacy.audit, n_victims=8, n_templates=400, max_leaked=4, effort=0.1, progress=False
)
DATA = population(dim=32, spread=0.4)


def findings(report):
    return {row["Property"]: row["Finding"] for row in report.tables[0]}


class Noise(roe.Scheme):
    """Stores nothing but keyed noise."""

    def hash_with(self, x, key):
        return np.tile(key.normal("noise", 48), (*x.shape[:-1], 1)) > 0


class Keyless(roe.Scheme):
    """Stores [x + r, r], and cannot match code against code."""

    def hash_with(self, x, key):
        r = np.broadcast_to(50 * key.normal("r", x.shape[-1]), x.shape)
        return np.concatenate([x + r, r], axis=-1)

    def probe_with(self, y, key):
        return y

    def match_probe(self, codes, y):
        return -np.linalg.norm(np.subtract(*np.split(codes, 2, axis=-1)) - y, axis=-1)


class Wrapped(Keyless):
    """The same modulo 256, which no linear map of the codes undoes."""

    def hash_with(self, x, key):
        r = np.broadcast_to(np.frombuffer(key.stream("r", x.shape[-1]), np.uint8), x.shape)
        return np.concatenate([np.int8(20 * x).view(np.uint8) + r, r], axis=-1)

    def match_probe(self, codes, y):
        return cosine(np.subtract(*np.split(codes, 2, axis=-1)).view(np.int8), y)


class Linkable(Noise):
    """Hides a few bits that ignore the key, and that say little of the voice, in the noise."""

    def hash_with(self, x, key):
        return np.concatenate([super().hash_with(x, key), x[..., :2] > 0], axis=-1)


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


EVERYTHING = ["Linkage without keys", "Linkage with keys"]
EVERYTHING += ["Inversion without the key", "Inversion with the key"]


@pytest.mark.parametrize(
    ("scheme", "flags"),
    [
        (Noise(), []),
        (Keyless(), EVERYTHING),
        (Wrapped(), EVERYTHING),
        (Linkable(), ["Linkage without keys", "Linkage with keys"]),
        (Signs(), ["Linkage with keys", "Inversion with the key"]),
    ],
    ids=["noise", "keyless", "wrapped", "linkable", "invertible"],
)
def test_the_summary_flags_each_planted_leak_and_nothing_else(scheme, flags):
    report = audit(population(60, dim=64, spread=0.4), scheme, sections="linkage", n_victims=16)
    flagged = [name for name, finding in findings(report).items() if finding.isupper()]
    assert flagged == flags


def test_keyed_noise_is_flagged_for_nothing_and_draws_no_flat_histogram():
    report = audit(DATA, Noise())
    assert not any(finding.isupper() for finding in findings(report).values())
    flat = tuple(name for name, link in report.without_keys.items() if len(link.p) == 1)
    assert flat
    assert not any(ax.get_title().startswith(flat) for ax in report.plot().axes)
    plt.close("all")


def test_probes_stand_in_where_codes_cannot_be_matched():
    report = audit(DATA, Keyless())
    assert report.irreversibility["Inversion"].cosine > 0.999 < report.without_key.cosine
    assert findings(report)["Renewal"] == "NOT REVOCABLE"
    assert report.without_keys["Matcher across keys"].d_sys > 0.9
    assert list(report.side_information) == ["Scores of own attempts"]


def test_old_codes_that_pass_a_renewed_template_are_flagged():
    class Plain(roe.Scheme):
        def hash_with(self, x, key):
            return x > 0

    assert findings(audit(DATA, Plain(), sections="revocability")) == {"Renewal": "NOT REVOCABLE"}


@pytest.mark.parametrize(("offset", "scale"), [(100, 1), (-100, 1), (0, 0.01)])
@pytest.mark.parametrize("is_keyed", [False, True])
def test_renewal_is_judged_by_the_score_that_verify_gives(is_keyed, offset, scale):
    class Rescaled(Signs):
        def parameters(self, key, dim):
            return super().parameters(key if is_keyed else KEY, dim)

        def match(self, a, b):
            return offset + scale * np.mean(a == b, axis=-1)

        def match_probe(self, codes, probes):
            return np.mean(codes == probes, axis=-1)

    verdict = findings(audit(DATA, Rescaled(), sections="revocability"))["Renewal"]
    assert verdict == ("revocable" if is_keyed else "NOT REVOCABLE")


def test_noise_under_a_wrong_key_is_not_taken_for_a_failure_to_revoke():
    report = audit(DATA, roe.split.Masked(), sections="revocability")
    assert report.revocability.old_codes_accepted > 0.1
    assert findings(report) == {"Renewal": "revocable"}


class FaintTrace(Signs):
    def hash_with(self, x, matrix):
        direction = x / np.linalg.norm(x, axis=-1, keepdims=True)
        trace = direction + matrix[:, -1] / 128 > 0
        return np.concatenate([super().hash_with(x, matrix[:, :64]), trace], axis=-1)


def test_a_faint_trace_adds_up_over_many_templates_without_their_keys():
    report = audit(DATA, FaintTrace(), sections="multiplicity", max_leaked=128)
    curve = report.multiplicity["Without keys"]
    assert curve[1].cosine < 0.35 < 0.65 < curve[128].cosine
    assert curve[128].method == "Regression on averaged codes"
    assert findings(report)["Multiplicity without keys"] == "INVERTIBLE"


def test_a_helper_data_scheme_gets_whole_enrolments_everywhere():
    class NeedsThree(ReliableBits):
        def enroll_with(self, x, pad):
            assert len(np.unique(x, axis=0)) == 3
            return super().enroll_with(x, pad)

    data = population(dim=32, spread=1.0)[3:]  # the first speaker has no two enrolments
    data = data[(data.speakers != "1") | (np.arange(len(data)) < 7)]  # and the second has none
    report = audit(data, NeedsThree(12), n_enroll=3, effort=0.01, max_leaked=2)
    assert report.settings["n_enroll"] == 3
    assert findings(report)["Linkage without keys"] == "LINKABLE"
    single = audit(data, ReliableBits(12), sections="linkage_without_keys")
    assert report.worst_without_keys.d_sys > single.worst_without_keys.d_sys + 0.1


def test_linked_enrolments_share_no_recording_and_a_partner_is_in_none():
    people = People(Population(population(), 3), 8, 0)
    assert (people.speakers[people.members] == people.speakers[:, None]).all()
    assert len(np.unique(people.members[people.disjoint])) == 3 * len(people.disjoint) == 180
    assert not (people.members[people.victims] == people.partners[:, None]).any()


def test_linkage_without_keys_runs_no_inversion(dense):
    report = audit(
        population(), roe.DenseRoE(), sections="linkage_without_keys", attacks=[lambda _: 1 / 0]
    )
    assert list(findings(report)) == ["Linkage without keys"]
    assert report.worst_without_keys.d_sys == dense.worst_without_keys.d_sys
    assert (report.with_keys, report.inversions) == ({}, {})


def test_the_claimants_curve_reaches_the_last_attempt():
    found = audit(DATA, Signs(), sections="claimant", effort=0.05).claimant
    assert max(found.estimates) == max(found.passed) == found.attempts > 800


@pytest.mark.slow
def test_learned_inversions_run_unless_one_of_roes_own_is_exact():
    def truth(leak):  # a custom attack, however good, is there to be compared with all the others
        codes = leak.scheme.hash(DATA.embeddings, leak.key)
        return DATA.embeddings[leak.scheme.match_all(leak.codes, codes).argmax(axis=1)]

    exact = audit(DATA, roe.schemes.Masked(), sections="irreversibility")
    rough = audit(DATA, roe.BioHash(), sections="irreversibility", attacks=[truth])
    assert exact.irreversibility["Inversion"].cosine > 0.99
    assert exact.inversions.keys() <= DIRECT.keys()
    assert "not needed" in str(exact)
    assert rough.inversions["truth"].cosine > 0.99
    assert rough.inversions.keys() >= {"Linear regression", "Search by score"}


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
    assert 25_088 not in [row[1] for row in dense.tables[-1].rows]


@pytest.mark.slow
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
    assert "Rank fitting (not applicable)" in str(other)


def test_a_fault_in_an_attack_is_not_taken_for_privacy(monkeypatch):
    monkeypatch.setattr(ranks, "invert_ranks", lambda *_: None + 1)
    with pytest.raises(TypeError):
        audit(DATA, roe.RoE(64, 8), sections="irreversibility")


def test_more_templates_of_a_custom_scheme_never_give_less():
    report = audit(DATA, LargestProjections(16, 96), sections="multiplicity", max_leaked=32)
    curve = [attack.cosine for attack in report.multiplicity["With keys"].values()]
    assert np.diff(curve).min() > -0.01
    assert curve[0] < 0.9 < 0.97 < curve[-1]


@pytest.mark.slow
def test_the_estimates_of_a_custom_attack_are_combined():
    class Hidden(roe.Scheme):
        """Only its author can read it, and each template tells little."""

        def hash_with(self, x, key):
            return np.uint32(1000 * (x + 2 * key.normal("noise", 32) + 50)) * np.uint32(
                2_654_435_761
            )

    def decode(leak):
        return leak.codes * np.uint32(pow(2_654_435_761, -1, 2**32)) / 1000 - 50

    scheme = type("Scored", (Hidden,), {"match": lambda self, a, b: np.mean(a == b, axis=-1)})()
    report = audit(DATA, scheme, attacks=[decode], sections="multiplicity", max_leaked=32)
    assert report.multiplicity["With keys"][32].method == "decode, averaged"
    assert (
        report.inversions["decode"].cosine < 0.7 < 0.9 < report.multiplicity["With keys"][32].cosine
    )


@pytest.mark.slow
def test_stored_positions_link_as_a_set_and_a_custom_linker_runs():
    def same_first(a, b):
        return a[..., 0] == b[..., 0]

    data = population(dim=128, spread=0.3)
    report = audit(data, ReliableBits(), sections=["linkage", "revocability"], linkers=[same_first])
    d_sys = {name: one.d_sys for name, one in report.without_keys.items()}
    assert d_sys["Overlap as sets"] > 0.9 > d_sys["same_first"] > 0.2
    assert not report.without_keys["Matcher across keys"].linkable
    assert findings(report)["Renewal"] == "revocable"


@pytest.mark.parametrize("scheme", [roe.DenseRoE(), roe.IMM()], ids=repr)
@pytest.mark.slow
def test_attributes_leak_under_a_shared_key_alone(scheme):
    data = population(60, dim=32)
    sex = np.arange(60) % 3 == 0
    data.embeddings[:, :8] += 2 * np.repeat(sex, 8)[:, None]
    noise = np.random.default_rng(1).integers(3, size=len(data))
    attributes = {"sex": dict(enumerate(sex)), "noise": dict(zip(data.ids, noise, strict=True))}
    report = audit(data, scheme, attributes=attributes, sections="attributes")
    found, chance = report.attributes.values()
    assert min(found.unprotected, found.shared_key) > 0.85 > 0.6 > found.fresh_keys > 0.4
    assert chance.chance == 1 / 3 == pytest.approx(chance.unprotected, abs=0.08)
    assert [name for name, word in findings(report).items() if word.isupper()] == [
        "Attribute sex, shared key"
    ]


@pytest.mark.slow
def test_the_classifier_cannot_learn_an_attribute_by_recognising_speakers():
    labels = dict(enumerate(np.random.default_rng(0).integers(2, size=100)))
    report = audit(
        population(100, spread=0.1), Signs(), attributes={"a": labels}, sections="attributes"
    )
    assert report.attributes["a"].unprotected < 0.65


@pytest.mark.parametrize(
    ("attributes", "cause"),
    [
        (None, "needs attributes="),
        ({"age": {i: i for i in range(30)}}, "two speakers or more"),
        ({"sex": {str(i): "f" for i in range(1000, 1003)}}, "240 recordings have no sex"),
    ],
)
def test_attributes_that_cannot_be_measured(attributes, cause):
    with pytest.raises(roe.RoeError, match=cause):
        audit(DATA, Signs(), attributes=attributes, sections="attributes")


def test_an_attack_of_ones_own_wins_if_it_does_best():
    class Cubed(roe.Scheme):
        def hash_with(self, x, key):
            return np.roll(x**9, 1, axis=-1)

        def match(self, a, b):
            return np.mean(np.sign(a) == np.sign(b), axis=-1)

    def ninth_root(leak):
        return np.roll(np.sign(leak.codes) * np.abs(leak.codes) ** (1 / 9), -1, axis=-1)

    def half_right(leak):
        return np.vstack([ninth_root(leak)[:3], leak.known[: len(leak.codes) - 3]])

    report = audit(DATA, Cubed(), attacks=[half_right, ninth_root], sections="irreversibility")
    assert report.inversions["half_right"].cosine < 0.9 < report.inversions["ninth_root"].cosine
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
    assert found.security_bits <= -np.log2(found.population_mean) < -np.log2(1e-3)
    assert f"{found.security_bits:.1f} bits" == findings(report)["Security against guessing"]
    none = {"master_probes": {1: 0, 10: 0}, "passed": {16: 0}, "population_mean": 0}
    assert replace(found, **none).security_bits == pytest.approx(np.log2(1000))
    assert replace(found, **none | {"passed": {16: 0.5}}).security_bits == 5
    rare = replace(found, **none, fmr=1e-4)
    assert rare.findings(None)[0].figure.endswith(" 0.01 % of templates")
    scores, pairs = (curve[256] for curve in report.side_information.values())
    assert scores.method == "Adaptive attempts"
    assert scores.cosine > pairs.cosine


@pytest.mark.slow
def test_the_summary_has_the_strongest_attack():
    data, scheme = roe.datasets.builtin("campp"), roe.IoM(128, 16, 3)
    report = roe.privacy.audit(data, scheme, sections="irreversibility", effort=0.3)
    strongest = max(attack.cosine for attack in report.inversions.values())
    assert report.irreversibility["Inversion"].cosine == pytest.approx(strongest, abs=0.003)
    assert strongest > 0.85


def test_the_attacker_knows_no_victim():
    study = People(Population(population(), 1), 8, 0)
    assert not set(study.speakers[study.victims]) & set(study.speakers[study.others])
    assert (study.speakers[study.partners] == study.speakers[study.victims]).all()
    assert (study.sessions[study.partners] != study.sessions[study.victims]).all()


@pytest.mark.slow
def test_sections_and_workers_change_no_figure(dense, capsys):
    part = audit(population(), roe.DenseRoE(), sections="linkage", n_jobs=2, progress=True)
    assert part.tables[1] == dense.tables[1]
    assert (part.claimant, "100%" in capsys.readouterr().err) == (None, True)
    with pytest.raises(roe.RoeError, match="section 'multiplicity'"):
        part.plot_multiplicity()


def test_the_effort_is_fixed_and_a_lower_one_is_stated(dense):
    report = roe.privacy.audit(DATA, Signs(), sections="revocability", progress=False)
    assert (report.settings["effort"], "effort=" in str(report)) == (1, False)
    assert "effort=0.1" in str(dense)


def test_the_report_prints_plots_compares_and_exports(dense):
    assert str(dense).startswith("Summary")
    assert str(dense).count("The true embedding") == 4
    assert ["With keys", "2 to 4"] in [list(row[:2]) for row in dense.tables[4].rows]
    assert len(json.loads(dense.to_json())["tables"]) == dense.to_latex().count("caption") == 9
    both = roe.evaluation.compare({"A": dense, "B": dense})
    assert [row["Scheme"] for row in both.tables[0]] == ["A", "B"] * 11
    assert str(both).count("no proof") == 1
    figure = dense.plot()
    figure.savefig(io.BytesIO())
    assert f"{dense.worst_with_keys.d_sys:.3f}" in figure.axes[1].get_title()
    plt.close(figure)


def test_too_few_speakers():
    with pytest.raises(roe.RoeError, match="6 speakers"):
        roe.privacy.audit(population(speakers=3), roe.DenseRoE())


def test_a_stray_score_draws_no_spike_in_the_linkage_plot():
    scores = np.random.default_rng(0).normal(size=(2, 20_000))
    scores[0, 0] = 6
    found = roe.privacy.unlinkability(*scores)
    assert found.d[-1] == 1
    assert np.nanmax(roe.privacy.report._plotted_bins(found)[3]) < 0.2
