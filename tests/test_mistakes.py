"""Natural mistakes get a RoeError that names the cause, never a wrong figure."""

import io

import numpy as np
import pytest

import roe
from roe.datasets import Embeddings, Trials, embed, folder, load_embeddings, make_trials

from support import VOICES, Bands, Signs, normal, population

DATA = population(dim=16)


class Pooled(Signs):
    def match(self, a, b):
        return np.mean(a == b)


@pytest.mark.parametrize("gap", [None, np.nan, ""])
def test_missing_labels_do_not_become_one_speaker_or_session(gap):
    labels = DATA.speakers.tolist()
    labels[7] = labels[70] = gap
    for call in (
        lambda: Embeddings(DATA.embeddings, speakers=labels),
        lambda: Embeddings(
            DATA.embeddings, speakers=DATA.speakers, groups=np.array(labels, object)
        ),
        lambda: roe.calibrate(DATA.embeddings, labels),
    ):
        with pytest.raises(roe.RoeError, match="missing value at position 7"):
            call()


def test_names_that_only_look_missing_are_kept():
    data = Embeddings(normal(3, 4), speakers=["nan", "None", "José".encode()])
    assert data.speakers.tolist() == ["nan", "None", "José"]


def test_a_whole_float_is_the_same_label_as_its_integer():
    data = Embeddings(normal(5, 4), speakers=[3, 3.0, np.float32(3), "3", 3.5])
    assert data.speakers.tolist() == ["3", "3", "3", "3", "3.5"]


def test_a_result_says_when_mated_pairs_may_share_a_session():
    ungrouped = Embeddings(DATA.embeddings, speakers=DATA.speakers)
    with_groups, without = (roe.evaluate(data, []).notes for data in (DATA, ungrouped))
    assert [
        sum("share a session" in note for note in notes) for notes in (with_groups, without)
    ] == [0, 1]


def test_an_encoder_that_forgets_to_pool_is_refused_and_caches_nothing(tmp_path):
    class Frames(Bands):
        def embed(self, wave):
            return normal(3, self.dim)

    options = {"cache": tmp_path, "preprocess": False, "progress": False}
    with pytest.raises(roe.RoeError, match=r"gave shape \(3, 32\)"):
        embed(folder(VOICES), Frames(), **options)
    assert embed(folder(VOICES), Bands(), **options).embeddings.shape == (12, 32)


def test_a_file_at_its_end_is_not_called_empty():
    file = io.BytesIO()
    file.write((VOICES / "synthetic-cori" / "1.opus").read_bytes())
    with pytest.raises(roe.RoeError, match=r"seek\(0\)"):
        roe.load_audio(file)


def test_a_result_lists_its_rows():
    result = roe.evaluate(DATA, roe.BioHash(), n_keys=1)
    assert [row.scheme for row in result] == [None, roe.BioHash()]
    assert roe.BioHash() in result
    assert "RoE" not in result
    assert (roe.BioHash(), "stolen") in result
    assert (roe.BioHash(), "per-user") not in result


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: roe.load_audio(bytes(64), 16_000), "frombuffer"),
        (lambda: roe.load_audio(["a.wav", "b.wav"]), "list of files"),
        (lambda: load_embeddings("absent.npz"), r"No such file or directory\.$"),
        (lambda: embed(folder(VOICES), roe.GE2E), "from_pretrained"),
        (lambda: Trials([1, 0], [["a", "b"], ["a"]], ["c", "d"]), "rectangular"),
        (lambda: Trials([1, 0], ["a", "a"], ["c", None]), "missing value"),
        (lambda: make_trials(DATA).restricted_to(DATA), "data.ids"),
        (lambda: roe.calibrate(DATA.embeddings, DATA.speakers, Pooled()), "axis=-1"),
        (lambda: roe.evaluate(DATA, [], scenarios=None), "scenarios"),
        (lambda: roe.evaluate(DATA, [], n_jobs=0), "n_jobs"),
        (lambda: roe.evaluate(DATA, []).plot_det("det.png"), "savefig"),
        (lambda: roe.evaluation.compare([roe.evaluate(DATA, [])]), "dict"),
        (lambda: roe.plots.det(([1], [0])), "dict"),
        (lambda: roe.plots.distributions([[1], [0]]), "dict"),
    ],
)
def test_the_cause_is_named(call, cause):
    with pytest.raises(roe.RoeError, match=cause):
        call()
