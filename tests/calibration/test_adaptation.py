"""Adapting a threshold to a channel, and calibrating for two channels."""

import dataclasses
import json
import math

import adapt_threshold
import numpy as np
import pytest

import roe
from roe.datasets import Embeddings

from support import KEY, SCHEMES, SHARED, Signs, cosine, needs_shared, normal, population
from support.custom_schemes import ReliableBits


@pytest.fixture(scope="module")
def point():
    return roe.calibrate(population(60), fmr=0.01)


def on_channel(data, strength=1.0):
    """Return the recordings with a part that all of them share, as a telephone adds one."""
    x = data.embeddings + strength * normal(data.embeddings.shape[1], seed=99)
    return Embeddings(x, data.ids, data.speakers, data.groups)


CALLS = on_channel(population(40, seed=3), 0.7)


def strangers(data, x=None):
    x = data.embeddings if x is None else x
    return cosine(x[:, None], x)[data.speakers[:, None] != data.speakers]


@pytest.mark.parametrize("n_enroll", [1, 3])
@pytest.mark.parametrize("is_fitted", [False, True])
def test_the_shift_follows_the_formula(n_enroll, is_fitted):
    data, sample = population(60), CALLS[:80:8]
    scheme = roe.fit(roe.DenseRoE(), population(seed=7)) if is_fitted else roe.DenseRoE()
    mapped = scheme.fitted_map or (lambda x: x)
    point = roe.calibrate(data, scheme, fmr=0.01, n_enroll=n_enroll)
    adapted = point.adapt(sample)
    x = mapped(data.embeddings)
    before, now = strangers(data, x), strangers(sample, mapped(sample.embeddings))
    own = (x / np.linalg.norm(x, axis=1, keepdims=True)).reshape(60, 8, -1)[:, :n_enroll]
    r = np.linalg.norm(own.mean(axis=1), axis=1).mean()
    shift = (np.median(now) - np.median(before) + 2 * before.std() / 10) / r
    assert adapted.adaptation.shift == pytest.approx(shift, rel=0.01)
    assert adapted.threshold == pytest.approx(point.threshold + shift, abs=0.01)  # a cosine
    rise = 0.85 * (np.median(strangers(sample)) - np.median(strangers(data)))
    assert adapted.adaptation.voice_limit == pytest.approx(point.reference.voice_limit + rise)


@pytest.mark.parametrize("scheme", [*SCHEMES, Signs(), ReliableBits()], ids=repr)
def test_the_rate_holds_on_a_channel_that_calibration_never_saw(scheme):
    point = roe.calibrate(population(20, 4), scheme, fmr=0.02)
    assert point.reference.thresholds[0] == point.threshold
    assert min(np.diff(point.reference.thresholds)) >= 0
    calls = on_channel(population(20, 4, seed=3), 0.7)
    scores = scheme.score_all(scheme.hash(calls.embeddings, KEY), calls.embeddings, KEY)
    impostors = scores[calls.speakers[:, None] != calls.speakers]
    if not isinstance(scheme, roe.MLPHash):  # its errors follow the key more than the channel
        assert np.mean(impostors >= point.threshold) > 0.04
    assert np.mean(impostors >= point.adapt(CALLS[160:]).threshold) < 0.03


@pytest.mark.parametrize("scheme", [roe.RoE(k=32), roe.BioHash()], ids=repr)
def test_the_table_holds_the_rate_for_all_turned_probes_and_not_only_its_sample(scheme):
    data = population(40, 4)
    table = roe.calibrate(data, scheme, fmr=0.01).reference
    x = data.embeddings / np.linalg.norm(data.embeddings, axis=1, keepdims=True)
    e, y = (x[rows] for rows in np.nonzero(data.speakers[:, None] != data.speakers))
    c = cosine(e, y)[:, None]
    across = (y - c * e) / np.sqrt(1 - c**2)
    for step in (2, 6):
        wanted = np.minimum(c + table.shifts[step], 1)
        turned = wanted * e + np.sqrt(1 - wanted**2) * across
        keys = map(roe.Key.from_seed, range(3))
        scores = np.array([scheme.score(scheme.hash(e, key), turned, key) for key in keys])
        threshold = table.thresholds[step]
        assert np.mean(scores >= threshold) < 0.013
        assert np.mean(scores >= np.nextafter(threshold, 0)) > 0.007  # scores tie


def test_it_starts_from_the_calibration_and_never_lowers(point):
    adapted = point.adapt(CALLS)
    assert adapted.threshold > point.threshold + 0.2
    assert adapted.adapt(CALLS) == adapted
    clean = population(seed=5)
    assert adapted.adapt(clean) == point.adapt(clean)
    on_calls = roe.calibrate(CALLS, fmr=0.01)
    lowest = on_calls.adapt(clean)
    assert (lowest.threshold, lowest.adaptation.shift) == (on_calls.threshold, 0)
    assert lowest.adaptation.voice_limit == on_calls.reference.voice_limit


def test_an_array_has_one_row_for_each_person(point):
    sample = CALLS[:80:8]
    assert point.adapt(sample.embeddings) == point.adapt(sample)
    assert point.adapt(sample.embeddings.tolist()).adaptation.n_people == 10
    assert point.adapt(CALLS[:80]).adaptation.n_people == 10


def test_a_sample_needs_no_sessions(point):
    groups = np.where(np.arange(80) == 0, "another", "one")
    assert point.adapt(CALLS[:80].with_groups(groups)) == point.adapt(CALLS[:80])


def test_probes_give_the_cosines_across_two_channels(point):
    people = population(10, 2, seed=3)[::2]
    first, second = on_channel(people, 0.9), on_channel(people, 0.3)
    across = cosine(first.embeddings[:, None], second.embeddings)[~np.eye(10, dtype=bool)]
    reference = point.reference
    adapted = point.adapt(first, probes=second)
    shift = np.median(across) - reference.median + 2 * reference.deviation / 10
    assert adapted.adaptation.shift == pytest.approx(shift)
    assert adapted.adaptation.voice_limit == point.adapt(first).adaptation.voice_limit
    assert point.adapt(first.embeddings, second.embeddings) == adapted


def test_embeddings_with_a_large_common_part_can_be_adapted():
    data = on_channel(population(), 10)
    point = roe.calibrate(data, roe.split.Masked(), fmr=0.01)
    assert point.threshold <= point.adapt(data[:24]).threshold < 1


@pytest.mark.parametrize(
    ("sample", "cause"),
    [
        (CALLS[:16], "has 2 speaker"),
        (CALLS.embeddings[:1], "has 1 speaker"),
        (CALLS.embeddings[:8], "one voice in every row, .*wrong sample rate, or a prompt"),
        (CALLS.embeddings[[0, 0, 0]], "one voice in every row"),
        (CALLS.embeddings[[0, 0, 8, 16, 24]], "same recording is there under two speakers"),
        (on_channel(CALLS, 2), "too alike"),
        (Embeddings(CALLS.embeddings), "a speaker for every"),
        (population(dim=32), "32 dimensions"),
        (["a.wav", "b.wav", "c.wav"], "adapt takes embeddings"),
    ],
)
def test_samples_that_are_refused(sample, cause, point):
    with pytest.raises(roe.RoeError, match=cause):
        point.adapt(sample)


def test_another_encoder_and_a_maps_own_speakers_are_refused(point):
    sample = Embeddings(CALLS.embeddings, None, CALLS.speakers, info={"encoder": "b"})
    with pytest.raises(roe.RoeError, match="encoder of the data is b"):
        dataclasses.replace(point, encoder="a").adapt(sample)
    train = population(seed=7)
    fitted = roe.calibrate(population(), roe.fit(roe.DenseRoE(), train), fmr=0.01)
    for sample in (train, train.embeddings[::8]):
        with pytest.raises(roe.RoeError, match="also in the data that the scheme was fitted on"):
            fitted.adapt(sample)


def test_no_adapted_threshold_is_out_of_everyones_reach():
    point = roe.calibrate(population(), roe.BioHash(m=12), fmr=0.01)
    assert max(point.reference.thresholds) <= 1
    with pytest.raises(roe.RoeError, match="too alike"):
        point.adapt(on_channel(CALLS, 0.8))


def test_it_shows_its_sample_and_not_the_calibrations_rates(point):
    adapted = point.adapt(CALLS[:80])
    text = str(adapted)
    assert f"sample of 10 people: up {adapted.threshold - point.threshold:.3g} from" in text
    assert text.count("%") == text.count("aims at an FMR of 1 %") == 1
    assert all(map(math.isnan, (adapted.fmr, adapted.fnmr, *adapted.interval)))
    assert adapted.rates(CALLS[80:]).fmr < 0.01 < 0.2 < point.rates(CALLS[80:]).fmr


def test_it_is_saved_with_the_point(point, tmp_path):
    path = tmp_path / "point"
    for saved in (point, point.adapt(CALLS)):
        saved.save(path)
        loaded = roe.OperatingPoint.load(path)
        assert (loaded, str(loaded)) == (saved, str(saved))
        assert loaded.adapt(CALLS[:40]) == point.adapt(CALLS[:40])
    record = json.loads(path.read_text(), parse_constant=pytest.fail)
    record["reference"]["thresholds"].reverse()
    path.write_text(json.dumps(record))
    with pytest.raises(roe.RoeError, match="damaged.*never fall"):
        roe.OperatingPoint.load(path)


def test_a_point_without_its_fitted_custom_scheme_is_not_saved_without_the_map(tmp_path):
    path = tmp_path / "point"
    roe.calibrate(population(), roe.fit(Signs(), population(seed=7)), fmr=0.1).save(path)
    bare = roe.OperatingPoint.load(path)
    for call in (lambda: bare.save(path), lambda: bare.adapt(CALLS)):
        with pytest.raises(roe.RoeError, match="needs the scheme"):
            call()
    assert roe.OperatingPoint.load(path, Signs()).scheme.fitted_map


def test_verify_and_two_parties_use_the_adapted_threshold():
    point = roe.calibrate(population(), roe.split.Masked(), fmr=0.01)
    adapted = point.adapt(CALLS)
    x, others = CALLS.embeddings[0], CALLS.embeddings[8:]
    halfway = (point.threshold + adapted.threshold) / 2
    stranger = others[np.abs(cosine(x, others) - halfway).argmin()]
    ask = roe.split.KeyHolder(KEY.derive("holder")).answer
    alone = roe.enroll(x, KEY, point.scheme, context="a")
    shared = roe.split.enroll(x, KEY, ask, context="a")
    for used, y, expected in (
        (point, stranger, True),
        (adapted, stranger, False),
        (adapted, x, True),
    ):
        assert roe.verify(alone, y, KEY, threshold=used, context="a") == expected
        assert roe.split.verify(shared, y, KEY, ask, threshold=used, context="a") == expected


def test_two_channels_need_a_threshold_of_their_own():
    clean, others = population(60), population(60, seed=3)
    on_calls = roe.calibrate(on_channel(clean, 2), fmr=0.01)
    assert on_calls.rates(others, probes=on_channel(others, 2)).fnmr > 0.95
    paired = roe.calibrate(clean, probes=on_channel(clean, 2), fmr=0.01)
    rates = paired.rates(others, probes=on_channel(others, 2))
    assert rates.fmr == pytest.approx(0.01, rel=0.5)
    assert rates.fnmr == pytest.approx(paired.fnmr, abs=0.1)
    assert rates.fnmr < 0.4
    assert paired.reference.voice_limit == roe.calibrate(clean, fmr=0.01).reference.voice_limit


def test_a_recording_is_never_tried_against_its_own_copy():
    data = population(20, 4, spread=3)
    copies = data.embeddings + 0.01 * normal(80, 64, seed=5)
    plain = roe.calibrate(Embeddings(data.embeddings, None, data.speakers), fmr=0.01)
    studio, phone = (
        Embeddings(x, None, data.speakers, [group] * 80)
        for x, group in ((data.embeddings, "studio"), (copies, "phone"))
    )
    assert roe.calibrate(studio, probes=phone, fmr=0.01).fnmr == pytest.approx(plain.fnmr, abs=0.03)


def test_probes_that_do_not_belong_to_the_data_are_refused(point):
    data = population()
    named = Embeddings(data.embeddings, None, data.speakers, info={"encoder": "a"})
    cases = {
        "share no speaker": population(seed=1),
        "32 dimensions": population(dim=32),
        "encoder of the probes is b": Embeddings(
            data.embeddings, None, data.speakers, info={"encoder": "b"}
        ),
        "must be roe.datasets.Embeddings": data.embeddings,
        "a speaker for every": Embeddings(data.embeddings),
    }
    for cause, probes in cases.items():
        for call in (roe.calibrate, point.rates):
            with pytest.raises(roe.RoeError, match=cause):
                call(named, probes=probes)


def real(corpus):
    data = roe.datasets.load_embeddings(SHARED / "embeddings" / f"{corpus}-campp.npz")
    return data.with_speaker_prefix(corpus)


@needs_shared
@pytest.mark.slow
@pytest.mark.parametrize("kind", ["dense", "roe", "fitted"])
def test_a_few_people_hold_the_rate_on_other_corpora(kind):
    known = roe.datasets.builtin("campp")
    scheme = roe.RoE() if kind == "roe" else roe.DenseRoE()
    if kind == "fitted":
        train, known = known.split_speakers()
        scheme = roe.fit(scheme, train)
    point = roe.calibrate(known, scheme)
    for corpus in ("telephone", "children", "crema"):
        fmr, fnmr = adapt_threshold.simulate(point, real(corpus), 10, 300).mean(axis=0)
        assert fmr <= 0.0045
        assert fnmr <= 0.15 or (kind, corpus) != ("dense", "telephone")
        with_three = adapt_threshold.simulate(point, real(corpus), 3, 300)
        assert with_three[:, 0].mean() <= 0.01
        assert len(with_three) >= 250


@needs_shared
def test_adapting_costs_owners_little_on_clean_speech():
    point = roe.calibrate(roe.datasets.builtin("campp"))
    data = real("librispeech")
    before = adapt_threshold.Outcomes(point, data).rates(point.threshold)[1]
    after = adapt_threshold.simulate(point, data, 10, 100)[:, 1].mean()
    assert before < after <= before + 0.025
