import math
import shutil

import numpy as np
import pytest

import roe
from roe import metrics
from roe.datasets import Embeddings, Trials, make_trials
from roe.evaluation import identify, rawnet3_benchmark, robustness, score_trials

from support import KEY, SCHEMES, VOICES, Bands, Signs, cosine, population

DATA = population(spread=1.2)


@pytest.mark.parametrize("scheme", [*SCHEMES, Signs()], ids=repr)
@pytest.mark.parametrize("n_enroll", [1, 3])
def test_every_score_is_the_one_that_verify_gives(scheme, n_enroll):
    trials = make_trials(DATA, n_enroll=n_enroll, max_mated=3, max_non_mated=3)
    for i, (enrolled, probe) in enumerate(zip(trials.enroll, trials.probe, strict=True)):
        template = roe.enroll(DATA.embeddings[enrolled.astype(int)], KEY, scheme, context="a")
        decision = roe.verify(template, DATA.embeddings[int(probe)], KEY, threshold=0, context="a")
        scores = score_trials(DATA, trials, scheme, template.derived_key(KEY, "a"))
        assert scores[i] == pytest.approx(decision.score)


def test_rows_hold_the_figures_of_their_scores():
    result = roe.evaluate(DATA, {"dense": roe.DenseRoE(), "mine": Signs()}, n_keys=3)
    trials, row = result.baseline.trials, result["dense"]
    ends = (DATA.embeddings[ids.astype(int)] for ids in (trials.enroll, trials.probe))
    np.testing.assert_allclose(result.baseline.scores[0], cosine(*ends), atol=1e-9)
    eers = list(map(metrics.eer, row.mated, row.non_mated))
    assert (row.eer, row.eer_sd) == pytest.approx((np.mean(eers), np.std(eers, ddof=1)))
    assert row.intervals.eer[0] < row.eer < row.intervals.eer[1]
    assert row is result[roe.DenseRoE(), "stolen"]
    for row in result.rows[1:]:
        template = roe.enroll(DATA.embeddings[0], KEY, row.scheme, context="a")
        assert row.template_bytes == len(template.to_bytes())
    assert result["mine"].code_bytes == 16


def test_own_keys_push_impostors_to_chance_and_leave_owners_alone():
    alike = Embeddings(DATA.embeddings + 2, DATA.ids, DATA.speakers, DATA.groups)
    _, stolen, own = roe.evaluate(alike, roe.DenseRoE(), scenarios=["stolen", "per-user"]).rows
    assert stolen.non_mated.mean() > 0.5 > 0.01 > abs(own.non_mated.mean())
    assert own.mated.mean() == pytest.approx(stolen.mated.mean(), abs=0.01)


def test_a_trial_list_is_enough_without_speakers():
    trials = make_trials(DATA)
    bare, full = (roe.evaluate(d, [], trials).baseline for d in (Embeddings(DATA.embeddings), DATA))
    assert bare.eer == full.eer
    assert bare.intervals.eer == pytest.approx(full.intervals.eer, abs=0.01)


def test_too_few_trials_give_no_tmr():
    result = roe.evaluate(population(speakers=4), [roe.DenseRoE()])
    assert math.isnan(result.rows[1].tmr)
    assert "too few non-mated" in str(result)


class Unreduced(Signs):
    def match(self, a, b):
        return np.mean(a == b)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"data": DATA.embeddings}, "must be roe.datasets.Embeddings"),
        ({"schemes": [roe.RoE]}, "instance"),
        ({"schemes": Unreduced()}, "axis=-1"),
        ({"scenarios": "shared"}, "scenarios are among"),
        ({"trials": Trials([1], ["0"], ["1"])}, "mated and non-mated"),
        ({"trials": Trials([1], ["0"], ["absent"])}, "absent"),
        ({"n_keys": 0}, "n_keys"),
    ],
)
def test_bad_experiments(arguments, cause):
    with pytest.raises(roe.RoeError, match=cause):
        roe.evaluate(**{"data": DATA, "schemes": []} | arguments)


def test_identification_ranks_and_counts_ties_against_the_probe():
    class Blind(roe.Scheme):
        def hash_with(self, x, key):
            return np.zeros((*x.shape[:-1], 4), int)

    result = identify(DATA, {"dense": roe.DenseRoE(), "blind": Blind()})
    plain, dense, blind = result.cmc.values()
    assert 0.5 < plain[0] < plain[4] <= plain[-1] == 1
    assert dense[0] == pytest.approx(plain[0], abs=0.03)
    assert blind.tolist() == [0] * 29 + [1]
    assert len(result.plot_cmc().lines) == 3


def test_noise_lowers_mated_scores_and_refusals_are_counted(ge2e):
    gains = iter([0] + 11 * [1])
    channels = {"Gaps": lambda wave: wave * next(gains)}
    with pytest.warns(UserWarning, match="1 of 12"):
        result = robustness(
            roe.datasets.folder(VOICES),
            ge2e,
            roe.RoE(),
            snrs=[5],
            channels=channels,
            progress=False,
        )
    clean, noisy, gaps = (one.baseline.mated for one in result.results.values())
    assert noisy.mean() < clean.mean() - 0.1
    assert gaps.size < clean.size
    assert "Gaps: 1." in str(result)
    assert result.plot_snr().lines[0].get_xydata().tolist() == [
        [5, 100 * result.results["SNR 5 dB"].baseline.eer]
    ]


def test_the_published_protocol_scores_crops_of_unprocessed_audio(tmp_path):
    lengths = []

    class Cropping(Bands):
        def embed_crops(self, wave):
            lengths.append(len(wave))
            return np.stack([self.embed(wave)] * 10)

    for name, voice in [("id1/a", "john"), ("id1/b", "john"), ("id2/a", "cori")]:
        shutil.copytree(VOICES / f"synthetic-{voice}", tmp_path / name)
    trials = Trials([1, 0], ["id1/a/1.opus"] * 2, ["id1/b/1.opus", "id2/a/1.opus"])
    corpus = roe.datasets.voxceleb1(tmp_path, trials)
    report = rawnet3_benchmark(corpus, Cropping(), cache=False, progress=False)
    assert lengths == [len(roe.load_audio(path)) for path in corpus.paths]
    assert [row["EER %"] for row in report.tables[0].records()] == [0, 0.8932]
