"""Normalising by other users, and calibrating for two channels."""

import dataclasses

import numpy as np
import pytest

import roe
from roe.datasets import Embeddings

from support import KEY, SHARED, needs_shared, normal, population


@pytest.fixture(scope="module")
def point():
    return roe.calibrate(population(60), fmr=0.01)


def on_channel(data, strength=1.0):
    """Return the recordings with a part that all of them share, as a telephone adds one."""
    x = data.embeddings + strength * normal(data.embeddings.shape[1], seed=99)
    return Embeddings(x, data.ids, data.speakers, data.groups)


def through_verifiers(point, data, size, rounds, probes=None):
    """Return the FMR and FNMR of real verifiers, with impostors who are not enrolled."""
    probes = probes or data
    rng = np.random.default_rng(0)
    impostors, owners = [], []
    for _ in range(rounds):
        users = roe.Verifier(KEY, point, max_failures=None)
        later = {}
        for name in rng.permutation(np.unique(data.speakers))[:size]:
            row = rng.choice(np.flatnonzero(data.speakers == name))
            users.enroll(name, data.embeddings[row])
            is_later = (probes.speakers == name) & (probes.groups != data.groups[row])
            later[name] = rng.permutation(probes.embeddings[is_later])[:2]
        strangers = rng.permutation(probes.embeddings[~np.isin(probes.speakers, list(users))])
        impostors += [len(users.find(y)) / size for y in strangers[:40]]
        owners += [not users.verify(name, y) for name in later for y in later[name]]
    return np.mean(impostors), np.mean(owners)


@pytest.mark.parametrize("size", [0, 1, 2, 9, 200])
def test_verify_follows_the_formula(size, point):
    found = point.normalisation
    x = normal(64)
    template = roe.enroll(x, KEY, context="a")
    cohort = np.random.default_rng(size).normal(0.3, 0.15, size)
    mean = (found.mean + cohort.sum()) / (1 + size)
    scatter = size * cohort.var() if size else 0
    variance = (40 * found.deviation**2 + scatter) / (40 + max(size - 1, 0))
    z = np.interp(np.log(size), np.log(found.sizes), found.thresholds) if size else -np.inf
    bar = max(point.threshold, mean + z * variance**0.5)
    assert (bar > point.threshold) == (size > 0)
    decisions = [
        roe.verify(template, y, KEY, threshold=point, context="a", cohort=cohort)
        for y in x + np.geomspace(0.1, 10, 300)[:, None] * normal(64, seed=1)
    ]
    assert [one.accepted for one in decisions] == [one.score >= bar for one in decisions]
    assert 0 < sum(map(bool, decisions)) < 300


def test_a_cohort_of_unlike_voices_gains_nothing(point):
    users = roe.Verifier(KEY, point, max_failures=None)
    victim, attacker = normal(2, 64)
    users.enroll("victim", victim)
    for number, noise in enumerate(normal(60, 64, seed=1)):
        users.enroll(str(number), 0.1 * noise - attacker)
    shares = np.linspace(0, 1, 50)[:, None]
    decisions = [users.verify("victim", y) for y in attacker + shares * victim]
    assert [one.accepted for one in decisions] == [d.score >= point.threshold for d in decisions]
    assert 0 < sum(map(bool, decisions)) < 50


@pytest.mark.parametrize("cohort", [[np.nan], [[0.1]], 0.1, [True], ["a"]])
def test_a_cohort_is_a_list_of_scores(cohort, point):
    template = roe.enroll(normal(64), KEY, context="a")
    with pytest.raises(roe.RoeError, match="cohort must"):
        roe.verify(template, normal(64), KEY, threshold=point, context="a", cohort=cohort)


def test_a_cohort_needs_a_point_that_was_calibrated_for_it(point):
    template = roe.enroll(normal(64), KEY, context="a")
    old = dataclasses.replace(point, normalisation=None)
    for threshold, cause in ((0.5, "whole OperatingPoint"), (old, "Calibrate again")):
        with pytest.raises(roe.RoeError, match=cause):
            roe.verify(template, normal(64), KEY, threshold=threshold, context="a", cohort=[0.1])
    with pytest.raises(roe.RoeError, match="Calibrate again"):
        old.rates(population(), users=5)


def test_the_numbers_are_saved(point, tmp_path):
    point.save(tmp_path / "point")
    loaded = roe.OperatingPoint.load(tmp_path / "point")
    assert loaded.normalisation == point.normalisation
    assert loaded.stranger_limits == point.stranger_limits
    assert point.normalisation.deviation == pytest.approx(64**-0.5, rel=0.05)
    assert point.normalisation.thresholds[-1] == pytest.approx(2.33, abs=0.12)  # the normal's


def test_the_rate_holds_on_a_channel_that_calibration_never_saw(point):
    calls = on_channel(population(40, seed=3))
    assert point.rates(calls).fmr > 0.5
    assert point.rates(calls, users=1).fmr == pytest.approx(point.rates(calls).fmr, abs=0.02)
    assert point.rates(calls, users=20).fmr < 0.015


@pytest.mark.parametrize("size", [3, 12])
@pytest.mark.slow
def test_rates_are_those_of_real_verifiers(size, point):
    data = on_channel(population(30, spread=1.0, seed=3), 0.5)
    probes = on_channel(data, 1.0)
    rates = point.rates(data, probes=probes, users=size)
    fmr, fnmr = through_verifiers(point, data, size, 900 // size, probes)
    assert rates.fmr == pytest.approx(fmr, rel=0.25)
    assert rates.fnmr == pytest.approx(fnmr, abs=0.04)
    assert 0.1 < fnmr < 0.9


def test_more_users_than_speakers_are_refused_up_to_a_full_cohort(point):
    with pytest.raises(roe.RoeError, match="users=30 takes 31 speakers"):
        point.rates(population(30), users=30)
    assert point.rates(population(52), users=10_000) == point.rates(population(52), users=51)


def test_two_channels_need_a_threshold_of_their_own():
    clean, others = population(60), population(60, seed=3)
    on_calls = roe.calibrate(on_channel(clean, 2), fmr=0.01)
    assert on_calls.rates(others, probes=on_channel(others, 2)).fnmr > 0.95
    paired = roe.calibrate(clean, probes=on_channel(clean, 2), fmr=0.01)
    rates = paired.rates(others, probes=on_channel(others, 2))
    assert rates.fmr == pytest.approx(0.01, rel=0.5)
    assert rates.fnmr == pytest.approx(paired.fnmr, abs=0.1)
    assert rates.fnmr < 0.4
    assert paired.stranger_limits.cosine == pytest.approx(
        roe.calibrate(clean, fmr=0.01).stranger_limits.cosine
    )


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


@needs_shared
@pytest.mark.parametrize("corpus", ["telephone", "children", "crema"])
def test_twenty_users_hold_the_rate_on_other_corpora(corpus):
    point = roe.calibrate(roe.datasets.builtin("campp"))
    data = roe.datasets.load_embeddings(SHARED / "embeddings" / f"{corpus}-campp.npz")
    assert point.rates(data, users=20).fmr < 0.004 < point.rates(data).fmr
    assert through_verifiers(point, data, 20, 8)[0] < 0.004


def test_twenty_users_cost_owners_little_on_clean_speech():
    data = roe.datasets.builtin("campp")
    point = roe.calibrate(data)
    assert point.fnmr <= point.rates(data, users=20).fnmr < point.fnmr + 0.025
