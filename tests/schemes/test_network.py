"""Any torch module in front of a scheme."""

import copy
import json
import pickle
import threading

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations, prune

import roe
from roe.datasets import Embeddings

from support import KEY, Signs, adapted, cosine, population, python
from support.custom_schemes import ReliableBits

TRAIN, TEST = population(speakers=50, spread=1.2).split_speakers(0.4)
X = TEST.embeddings


def network(activation=nn.Tanh, width=48, seed=0):
    torch.manual_seed(seed)
    layers = nn.Linear(64, width), nn.BatchNorm1d(width), activation(), nn.Dropout(0.5)
    module = nn.Sequential(*layers, nn.Linear(width, 32))
    module(torch.tensor(TRAIN.embeddings))  # gives the batch norm its statistics
    return module


def by_hand(module, x=X):
    return copy.deepcopy(module).eval()(torch.tensor(x)).detach().numpy()


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


class Loose(nn.Module):
    """Holds a tensor that no state_dict has, and keeps its latest input."""

    def __init__(self):
        super().__init__()
        self.matrix = torch.randn(64, 16)

    def forward(self, x):
        self.latest = x
        return torch.tanh(x @ self.matrix / 8)


@pytest.fixture(scope="module")
def fitted():
    return roe.fit(roe.DenseRoE(), TRAIN, network())


def test_the_scheme_keeps_a_frozen_copy_and_the_module_is_left_alone():
    module = network()
    module[3].eval()
    before, expected = copy.deepcopy(module.state_dict()), by_hand(module)
    scheme = roe.fit(roe.DenseRoE(), TRAIN, module)
    assert [part.training for part in module] == [True, True, True, False, True]
    assert all(one.requires_grad for one in module.parameters())
    torch.testing.assert_close(module.state_dict(), before, rtol=0, atol=0)
    assert scheme == roe.fit(roe.DenseRoE(), TRAIN, module)
    module(torch.tensor(X)).sum().backward()
    torch.optim.SGD(module.parameters(), 1).step()
    np.testing.assert_allclose(scheme.fitted_map(X), expected, atol=1e-5)
    assert scheme != roe.fit(roe.DenseRoE(), TRAIN, module)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda module: prune.l1_unstructured(module[0], "weight", 0.5) and module,
        lambda module: parametrizations.spectral_norm(module[0]) and module,
        lambda module: module.double(),
        nn.DataParallel,
    ],
    ids=["pruned", "parametrized", "double", "parallel"],
)
def test_modules_as_people_train_them_are_copied_pickled_and_saved(wrap, tmp_path):
    module = wrap(network())
    scheme = roe.fit(roe.DenseRoE(), TRAIN, module)
    scheme.save(tmp_path / "net")
    expected = module.eval()(torch.tensor(X).to(next(module.parameters()))).detach().cpu()
    loaded = roe.Fitted.load(tmp_path / "net", module=wrap(network(seed=1)))
    for one in (scheme, pickle.loads(pickle.dumps(scheme)), loaded):
        np.testing.assert_allclose(one.fitted_map(X), expected, atol=1e-4)


def test_a_linear_with_a_hook_is_a_network():
    layer = nn.Linear(64, 32)
    layer.register_forward_hook(lambda _, x, y: y.relu())
    scheme = roe.fit(roe.DenseRoE(), TRAIN, layer)
    np.testing.assert_allclose(scheme.fitted_map(X), by_hand(layer), atol=1e-5)


@pytest.mark.parametrize("inner", [roe.DenseRoE(), Signs()], ids=repr)
def test_an_evaluation_scores_the_networks_output_and_runs_it_once(inner):
    rows = []
    module = nn.Sequential(network(), Function(lambda x: rows.append(len(x)) or x))
    options = {"scenarios": ["stolen", "per-user"], "n_keys": 3}
    scheme = roe.fit(inner, TRAIN, module)
    outputs = Embeddings(by_hand(module), TEST.ids, TEST.speakers, TEST.groups)
    rows.clear()
    found = roe.evaluate(TEST, scheme, **options)
    assert [count for count in rows if count > 50] == [len(TEST)]
    for ours, theirs in zip(found.rows[1:], roe.evaluate(outputs, inner, **options), strict=True):
        assert np.mean(np.abs(ours.scores - theirs.scores) < 1e-4) > 0.99


@pytest.mark.parametrize("inner", [roe.DenseRoE(), ReliableBits()], ids=repr)
def test_an_evaluation_gives_the_scores_of_verify(inner):
    scheme = roe.fit(inner, TRAIN, network())
    row = roe.evaluate(TEST, scheme, n_enroll=3, n_keys=1)[scheme]
    trials = row.trials._kept(np.arange(len(row.trials)) % 500 == 0)
    key = roe.Key.from_seed(0).derive("0")
    expected = roe.evaluation.score_trials(TEST, trials, scheme, key)
    assert row.scores[0, ::500] == pytest.approx(expected, abs=1e-3)


def test_every_experiment_refuses_the_training_speakers(fitted):
    others = Embeddings(TRAIN.embeddings + 1, speakers=TRAIN.speakers, groups=TRAIN.groups)
    point = roe.calibrate(TEST, fitted)
    for call in (
        lambda: roe.evaluate(others, fitted),
        lambda: roe.calibrate(others, fitted),
        lambda: point.adapt(others),
        lambda: roe.privacy.audit(others, fitted),
        lambda: roe.compare_schemes(others, fitted),
    ):
        with pytest.raises(roe.RoeError, match="was fitted on"):
            call()


def test_a_verifier_and_two_parties_take_it(fitted, tmp_path):
    adapted(TEST, fitted).save(tmp_path / "point")
    point = roe.OperatingPoint.load(tmp_path / "point", module=network(seed=1))
    roe.Verifier(KEY, point, path=tmp_path / "db").enroll("a", X[0])
    users = roe.Verifier(KEY, adapted(TEST, fitted), path=tmp_path / "db")
    assert users.verify("a", X[0]).score > 0.95
    masked = roe.fit(roe.split.Masked(), TRAIN, network())
    ask = roe.split.KeyHolder(KEY.derive("holder")).answer
    template = roe.split.enroll(X[0], KEY, ask, context="a", scheme=masked)
    verify = roe.split.verify
    decisions = [
        verify(template, y, KEY, ask, threshold=0.95, context="a", scheme=masked) for y in X[[0, 9]]
    ]
    assert list(map(bool, decisions)) == [True, False]


@pytest.mark.slow
def test_other_processes_give_the_same_figures(fitted):
    first, second = (
        roe.compare_schemes(TEST, fitted, effort=0.01, n_jobs=n, progress=False)
        .tables[0]
        .records()[1]
        for n in (1, 2)
    )
    assert first | {"Hash ms": 0} == pytest.approx(second | {"Hash ms": 0}, abs=1e-3)


@pytest.mark.slow
def test_it_is_saved_and_opens_its_templates_in_a_new_process(fitted, tmp_path):
    fitted.save(tmp_path / "net")
    (tmp_path / "template").write_bytes(
        roe.enroll(np.arange(64), KEY, fitted, context="a").to_bytes()
    )
    code = """
import numpy as np, roe
from torch import nn
layers = nn.Linear(64, 48), nn.BatchNorm1d(48), nn.Tanh(), nn.Dropout(), nn.Linear(48, 32)
scheme = roe.Fitted.load("net", module=nn.Sequential(*layers))
template = roe.Template.from_bytes(open("template", "rb").read(), scheme)
print(roe.verify(template, np.arange(64), roe.Key.from_seed(1), threshold=0, context="a").score)
"""
    assert float(python("-c", code, cwd=tmp_path)) > 0.95


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (network(nn.ReLU), "such as an activation"),
        (network(nn.Hardtanh), "such as an activation"),
        (network(width=40), r"0.weight is \(40, 64\), and the saved one is \(48, 64\)"),
        (network()[:4], "4.weight is missing"),
        (nn.Sequential(*network(), nn.Linear(32, 32)), "the saved one is missing"),
        ("a network", "torch.nn.Module"),
    ],
)
def test_another_architecture_is_refused(fitted, module, cause, tmp_path):
    fitted.save(tmp_path / "net")
    roe.calibrate(TEST, fitted).save(tmp_path / "point")
    for load, name in ((roe.Fitted.load, "net"), (roe.OperatingPoint.load, "point")):
        with pytest.raises(roe.RoeError, match=cause):
            load(tmp_path / name, module=module)


def test_a_file_needs_its_module_and_must_be_whole(fitted, tmp_path):
    fitted.save(path := tmp_path / "net")
    with pytest.raises(roe.RoeError, match="module="):
        roe.Fitted.load(path)
    module = network(seed=1)
    before = by_hand(module)
    assert roe.Fitted.load(path, module=module) == roe.Fitted.load(path, fitted) == fitted
    assert np.array_equal(by_hand(module), before)
    record = json.loads(path.read_text())
    record["network"]["tensors"]["0.bias"] = record["network"]["tensors"]["1.bias"]
    path.write_text(json.dumps(record))
    with pytest.raises(roe.RoeError, match="damaged"):
        roe.Fitted.load(path, module=module)


def test_a_template_tells_two_activations_with_the_same_weights_apart(fitted):
    stored = roe.enroll(X[0], KEY, fitted, context="a").to_bytes()
    with pytest.raises(roe.errors.TemplateError):
        roe.Template.from_bytes(stored, roe.fit(roe.DenseRoE(), TRAIN, network(nn.ReLU)))


def test_a_loose_tensor_is_saved_and_a_kept_input_is_not(tmp_path):
    module = Loose()
    module(torch.tensor(TRAIN.embeddings))
    scheme = roe.fit(Signs(), TRAIN, module)
    scheme.fitted_map(X)
    scheme.save(tmp_path / "net")
    loaded = roe.Fitted.load(tmp_path / "net", Signs(), Loose())
    np.testing.assert_allclose(loaded.fitted_map(X), by_hand(module), atol=1e-5)
    kept = loaded.fitted_map.tensors["latest"]
    assert cosine(kept[:, None], np.vstack([TRAIN.embeddings, X])).max() < 0.7


@pytest.mark.parametrize(
    ("module", "cause"),
    [
        (Function(lambda x: x - x.mean(0)), "alone and among others"),
        (Function(nn.functional.dropout), "alone and among others"),
        (Function(lambda x: (x, x)), "one tensor of shape"),
        (Function(lambda x: x[:, :1]), "n from 2"),
        (Function(lambda x: x / 0), "not finite"),
        (Function(lambda x, layer=nn.Linear(64, 8): layer(x)), "that a copy does not get"),  # noqa: B008
        (Function(threading.Lock()), "cannot be copied"),
        (nn.Sequential(nn.Linear(8, 4)), "fails on embeddings of shape"),
        (nn.Linear(8, 4), r"is a Linear\(8, 4\).* need a Linear\(64, n\)"),
    ],
)
def test_what_cannot_be_fitted(module, cause):
    with pytest.raises(roe.RoeError, match=cause):
        roe.fit(roe.DenseRoE(), TRAIN, module)


@pytest.mark.parametrize(
    "module",
    [
        nn.Sequential(nn.Linear(64, 64), Function(lambda x: torch.sin(50 * x))),
        nn.Sequential(nn.Linear(64, 8), nn.Tanh()),
        nn.Linear(64, 8),
    ],
    ids=["chaotic", "narrow", "narrow and affine"],
)
@pytest.mark.slow
def test_a_map_that_is_hard_to_undo_does_not_look_safer(module):
    scheme = roe.fit(roe.DenseRoE(), TRAIN, module)
    options = {"sections": "multiplicity", "max_leaked": 2, "effort": 0.02, "progress": False}
    audit = roe.privacy.audit(TEST, scheme, **options)
    assert audit.inversions["Least squares"].cosine < 0.6
    assert audit.irreversibility["Inversion"].cosine > 0.98
    assert audit.multiplicity["With keys"][2].cosine > 0.98
    assert [row["Finding"] for row in audit.tables[0]] == ["not inverted", "INVERTIBLE"] * 2


def test_scores_known_pairs_and_decisions_leak_the_output_of_a_map_that_is_hard_to_undo():
    scheme = roe.fit(roe.DenseRoE(), TRAIN, nn.Sequential(network(width=8), nn.Tanh()))
    options = {"sections": ["side_information", "claimant"], "effort": 0.1, "progress": False}
    audit = roe.privacy.audit(TEST, scheme, **options)
    assert all(curve[64].cosine > 0.9 for curve in audit.side_information.values())
    scores, *_, decisions = audit.tables[0].records()
    assert scores["Finding"] == "SCORES LEAK"
    assert scores["Figure"].endswith("(the map's output)")
    assert decisions["Finding"] == "DECISIONS LEAK"
    assert audit.claimant.attempts_to_pass <= audit.claimant.attempts_to_recover
    assert "Decisions on own attempts (the map's output)" in str(audit)


def test_many_templates_without_keys_leak_the_output_of_a_map_that_is_hard_to_undo():
    class Keyless(roe.Scheme):
        def hash_with(self, x, key):
            return x > 0

    chaotic = nn.Sequential(nn.Linear(64, 64), Function(lambda x: torch.sin(50 * x)))
    options = {"sections": "multiplicity", "max_leaked": 2, "effort": 0.02, "progress": False}
    audit = roe.privacy.audit(TEST, roe.fit(Keyless(), TRAIN, chaotic), **options)
    assert audit.multiplicity["Without keys"][2].cosine > 0.8
    assert all(row["Finding"] == "INVERTIBLE" for row in audit.tables[0])
    assert all(row["Figure"].endswith("(the map's output)") for row in audit.tables[0])


def test_a_common_part_of_the_outputs_is_no_leak():
    class Noise(roe.Scheme):
        def hash_with(self, x, key):
            return np.broadcast_to(key.normal("noise", 48) > 0, (*x.shape[:-1], 48))

    scheme = roe.fit(Noise(), TRAIN, nn.Sequential(network(), nn.Sigmoid()))
    sections = ["multiplicity", "side_information", "claimant"]
    options = {"sections": sections, "max_leaked": 2, "effort": 0.02, "progress": False}
    audit = roe.privacy.audit(TEST, scheme, **options)
    assert audit.irreversibility["Inversion"].cosine < 0.2
    curves = [*audit.multiplicity.values(), *audit.side_information.values()]
    assert not any(attack.recovers for curve in curves for attack in curve.values())
    assert audit.claimant.attempts_to_recover == np.inf


@pytest.mark.slow
def test_a_lucky_guess_at_few_outputs_is_no_leak_and_an_inversion_is():
    train, test = roe.datasets.builtin("campp").split_speakers(0.5)
    options = {"sections": "irreversibility", "fmr": 0.05, "effort": 0.01, "progress": False}
    for seed in range(10):
        torch.manual_seed(seed)
        scheme = roe.fit(Signs(), train, nn.Linear(192, 8))
        few = test[np.isin(test.speakers, np.unique(test.speakers)[seed:][:8])]
        audit = roe.privacy.audit(few.with_groups(few.ids), scheme, seed=seed, **options)
        assert [row["Finding"] for row in audit.tables[0]] == ["not inverted", "INVERTIBLE"]


class TrainReturnsNothing(nn.Sequential):
    def train(self, mode=True):
        super().train(mode)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
@pytest.mark.parametrize(
    "make", [lambda: TrainReturnsNothing(*network()), lambda: torch.jit.script(network())]
)
def test_unusual_modules_are_fitted_and_loaded(make, tmp_path):
    module = make()
    scheme = roe.fit(roe.DenseRoE(), TRAIN, module)
    assert module.training
    assert all(one.requires_grad for one in module.parameters())
    scheme.save(tmp_path / "map")
    loaded = roe.Fitted.load(tmp_path / "map", module=make())
    module.eval()
    assert loaded.fitted_map(X) == pytest.approx(module(torch.tensor(X)).detach().numpy(), abs=1e-5)


@pytest.mark.filterwarnings("ignore:Lazy modules")
def test_a_lazy_module_that_has_never_run_is_refused():
    module = nn.Sequential(nn.LazyLinear(16), nn.LazyBatchNorm1d(), nn.Tanh())
    with pytest.raises(roe.RoeError, match="Call the module once"):
        roe.fit(roe.DenseRoE(), TRAIN, module)
    module(torch.tensor(TRAIN.embeddings))
    assert roe.fit(roe.DenseRoE(), TRAIN, module).fitted_map.shape == (64, 16)


def test_a_modules_own_assertion_is_reported():
    def needs_three(x):
        assert x.shape[1] == 3

    with pytest.raises(roe.RoeError, match="fails on embeddings.*AssertionError"):
        roe.fit(roe.DenseRoE(), TRAIN, Function(needs_three))


@pytest.mark.parametrize("kind", [roe.Fitted, roe.OperatingPoint])
def test_a_module_in_the_place_of_the_scheme_does_not_blame_the_file(fitted, kind, tmp_path):
    saved = fitted if kind is roe.Fitted else roe.calibrate(TEST, fitted, fmr=0.1)
    saved.save(tmp_path / "file")
    with pytest.raises(roe.RoeError, match="module="):
        kind.load(tmp_path / "file", network())
    with pytest.raises(roe.RoeError, match="A scheme is"):
        kind.load(tmp_path / "file", "DenseRoE")


@pytest.mark.slow
def test_a_comparison_says_when_an_inversion_is_of_the_maps_output(fitted):
    text = str(roe.compare_schemes(TEST, {"Mine": fitted}, effort=0.02, fmr=0.01))
    assert "For Mine, the truth is the fitted map's output" in text
