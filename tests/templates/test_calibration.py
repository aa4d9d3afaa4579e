import numpy as np
import pytest

import roe

from support import KEY, population


@pytest.mark.parametrize("n_enroll", [1, 5])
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
