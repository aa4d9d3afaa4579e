import numpy as np
import pytest

import roe

from support import KEY, Signs, population


@pytest.mark.parametrize("n_enroll", [1, 5])
@pytest.mark.slow
def test_the_threshold_holds_its_fmr_through_verify(n_enroll):
    data, rng = roe.datasets.builtin(), np.random.default_rng(0)
    point = roe.calibrate(data.embeddings, data.speakers, fmr=0.01, n_enroll=n_enroll)
    accepted = []
    for speaker in data.speakers:
        own = data.speakers == speaker
        template = roe.enroll(rng.permutation(data.embeddings[own])[:n_enroll], KEY, context="a")
        for y in rng.permutation(data.embeddings[~own])[:100]:
            accepted.append(roe.verify(template, y, KEY, threshold=point.threshold, context="a"))
    assert np.mean([bool(decision) for decision in accepted]) == pytest.approx(0.01, rel=0.25)
    assert point.interval[0] < point.threshold < point.interval[1]
    assert point.fmr_interval[0] < point.fmr <= 0.01 < point.fmr_interval[1]


def test_averaging_needs_a_higher_threshold_and_a_seed_repeats():
    x, speakers = roe.datasets.builtin().embeddings, roe.datasets.builtin().speakers
    one = roe.calibrate(x, speakers)
    assert roe.calibrate(x, speakers, n_enroll=5).threshold > one.threshold + 0.02
    assert roe.calibrate(x, speakers) == one


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "give 96, and it takes 3,000"),
        ({"fmr": 0.1, "n_enroll": 5}, "No speaker has"),
        ({"fmr": 0}, "fmr"),
        ({"fmr": 0.1, "scheme": roe.RoE}, "instance"),
        ({"speakers": [1, 2]}, "one each"),
    ],
)
def test_what_cannot_be_calibrated(options, cause):
    data = population(speakers=4, each=4)
    with pytest.raises(roe.RoeError, match=cause):
        roe.calibrate(data.embeddings, **{"speakers": data.speakers} | options)


def test_owners_are_tried_across_groups():
    data = roe.datasets.builtin()
    point, row = roe.calibrate(data), roe.evaluate(data, roe.DenseRoE())[roe.DenseRoE()]
    assert point.fnmr == pytest.approx(np.mean(row.mated < point.threshold), abs=0.01)
    assert point.fnmr_interval[0] < point.fnmr < point.fnmr_interval[1]
    assert roe.calibrate(data.embeddings, data.speakers).fnmr < point.fnmr - 0.1
    assert f"(FNMR):   {100 * point.fnmr:.3g} %" in str(point)


def test_a_point_measures_itself_on_other_recordings():
    point = roe.calibrate(population(100), fmr=0.01)
    alike = point.rates(population(100, seed=5))
    assert alike.fmr == pytest.approx(0.01, rel=0.15)
    assert alike.fmr_interval[0] < alike.fmr < alike.fmr_interval[1]
    other = population(100, spread=1.5, seed=5)
    assert point.rates(other).fnmr > alike.fnmr + 0.2
    other.embeddings += 0.5  # a channel that all share
    assert point.rates(other).fmr > 0.02
    with pytest.raises(roe.RoeError, match="32 dimensions"):
        point.rates(population(dim=32))


def test_many_speakers_and_a_low_rate_give_the_quantile_of_all_scores():
    data = population(speakers=700, each=2, dim=32)
    scheme, point = roe.DenseRoE(), roe.calibrate(data, fmr=2e-3)
    scores = scheme.score_all(scheme.hash(data.embeddings, KEY), data.embeddings, KEY)
    non_mated = scores[data.speakers[:, None] != data.speakers]
    assert np.mean(non_mated >= point.threshold) == pytest.approx(2e-3, rel=0.1)


def test_a_threshold_that_nobody_can_pass_is_refused():
    with pytest.raises(roe.RoeError, match="Nobody can pass"):
        roe.calibrate(population(), scheme=roe.BioHash(m=4))
    with pytest.raises(roe.RoeError, match="Nobody can pass"):
        roe.calibrate(population().embeddings, range(240), roe.BioHash(m=4))
    assert np.isnan(roe.calibrate(population().embeddings, range(240)).fnmr)


@pytest.mark.parametrize("kind", ["built in", "own", "fitted"])
def test_a_point_is_saved_and_guards_verify(kind, tmp_path):
    data, scheme = population(), Signs() if kind == "own" else roe.DenseRoE()
    scheme = roe.fit(scheme, population(seed=9)) if kind == "fitted" else scheme
    point = roe.calibrate(data, scheme=scheme, fmr=0.01, n_enroll=2)
    point.save(tmp_path / "point.json")
    loaded = roe.OperatingPoint.load(tmp_path / "point.json")
    assert (loaded, loaded.fnmr_interval) == (point, point.fnmr_interval)
    given = roe.OperatingPoint.load(tmp_path / "point.json", scheme) if kind == "own" else loaded
    assert given.rates(data) == point.rates(data)

    def verify(x, used=scheme):
        template = roe.enroll(x, KEY, used, context="a")
        return roe.verify(template, x[0], KEY, threshold=loaded, context="a")

    assert verify(data.embeddings[:1])
    assert verify(data.embeddings[:2])
    with pytest.raises(roe.RoeError, match="n_enroll=2, and the template averages 3"):
        verify(data.embeddings[:3])
    with pytest.raises(roe.RoeError, match="scheme in use is DenseRoE.m=None, k=16"):
        verify(data.embeddings[:1], roe.DenseRoE(k=16))
    with pytest.raises(roe.RoeError, match="dimensions"):
        verify(data.embeddings[:1, :32])


@pytest.mark.parametrize("text", ["", "[]", '{"roe": "operating point", "format": 1}'])
def test_a_damaged_point(text, tmp_path):
    (tmp_path / "point.json").write_text(text)
    with pytest.raises(roe.RoeError, match="point.json is"):
        roe.OperatingPoint.load(tmp_path / "point.json")


@pytest.mark.parametrize(("fmr", "needed"), [(0.1, 3), (0.01, 7), (0.001, 20), (0.0001, 62)])
def test_the_number_of_speakers_that_a_rate_takes(fmr, needed):
    assert roe.calibrate(population(needed, each=4, dim=16), fmr=fmr).n_speakers == needed
    with pytest.raises(roe.RoeError, match=f"have {needed - 1}, and it takes {needed},"):
        roe.calibrate(population(needed - 1, each=40, dim=16), fmr=fmr)


def test_speakers_with_many_recordings_do_not_set_the_threshold_alone():
    data = population(speakers=40, each=100)
    who = data.speakers.astype(int)
    few = data[(who < 2) | (np.arange(len(data)) % 100 < 4)]
    few.embeddings[100:200] += 0.3 * few.embeddings[:100].mean(axis=0)  # these two sound alike
    assert 0.005 < roe.calibrate(few, fmr=0.01).rates(population(100, seed=3)).fmr < 0.015


def test_data_without_groups_is_noted_as_evaluate_notes_it(tmp_path):
    data = population()
    bare = roe.datasets.Embeddings(data.embeddings, None, data.speakers)
    roe.calibrate(bare).save(tmp_path / "point.json")
    point = roe.OperatingPoint.load(tmp_path / "point.json")
    (note,) = point.notes
    assert note in str(point)
    assert note in roe.evaluate(bare, []).notes
    assert (point.rates(bare).notes, roe.calibrate(data).notes) == ((note,), ())
