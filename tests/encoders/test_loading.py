import os
import socket

import huggingface_hub
import numpy as np
import pytest
import torch

import roe
from roe.errors import ModelError

from support import normal

WAVE = 0.1 * normal(4000)


def load(content, tmp_path):
    torch.save(content, tmp_path / "given.model")
    return roe.RawNet3.from_pretrained(tmp_path / "given.model")


@pytest.mark.parametrize("prefix", ["__S__.", "module.__S__."])
def test_the_trainers_checkpoints(prefix, state, rawnet3, tmp_path, monkeypatch):
    monkeypatch.setattr(socket.socket, "connect", None)  # any use of the network would fail
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", None)
    tensors = {prefix + name: tensor for name, tensor in state.items()}
    tensors[prefix.replace("__S__", "__L__") + "weight"] = torch.ones(7, 256)
    for content in (tensors, {"model_state_dict": tensors, "optimizer_state_dict": {}, "epoch": 3}):
        encoder = load(content, tmp_path)
        assert encoder.id == rawnet3.id
        np.testing.assert_array_equal(
            encoder.embed(WAVE, preprocess=False), rawnet3.embed(WAVE, preprocess=False)
        )


def test_weights_from_wrappers_load_under_their_prefix(state, rawnet3, tmp_path):
    network = roe.nn.RawNet3()
    network.load_state_dict(
        {name: state[name] for name in network.state_dict() if name in state}, strict=False
    )
    averaged = torch.optim.swa_utils.AveragedModel(network).state_dict()
    compiled = {f"_orig_mod.{name}": tensor for name, tensor in state.items()}
    within = {f"system.encoder.{name}": tensor for name, tensor in compiled.items()}
    lightning = {"epoch": 1, "state_dict": within | {"system.loss.weight": torch.ones(7, 256)}}
    assert [load(one, tmp_path).id for one in (averaged, compiled, lightning)] == [rawnet3.id] * 3
    with pytest.raises(roe.RoeError, match=r"several networks.*\['module.', 'system.encoder.'\]"):
        roe.RawNet3(averaged | within)
    with pytest.raises(roe.RoeError, match="fc7.weight is unexpected"):
        roe.RawNet3(averaged | {"module.fc7.weight": torch.ones(1)})


@pytest.mark.filterwarnings("ignore")
def test_a_checkpoint_from_lightning_itself(tmp_path):
    lightning = pytest.importorskip("lightning")
    system = lightning.LightningModule()
    system.encoder, system.loss = torch.compile(roe.nn.RawNet3()), torch.nn.Linear(256, 7)
    trainer = lightning.Trainer(accelerator="cpu", logger=False, enable_checkpointing=False)
    trainer.strategy.connect(system)
    trainer.save_checkpoint(tmp_path / "last.ckpt")
    expected = roe.RawNet3(system.encoder._orig_mod.state_dict()).id
    assert roe.RawNet3.from_pretrained(tmp_path / "last.ckpt").id == expected


def test_the_trainers_options_that_show_in_shapes(state):
    changed = {f"fc6.{part}": state[f"fc6.{part}"][:100] for part in ("weight", "bias")}
    one = {f"attention.3.{part}": state[f"attention.3.{part}"][:1] for part in ("weight", "bias")}
    repeated = {name: tensor.expand(1536, *tensor.shape[1:]) for name, tensor in one.items()}
    shared, spelled_out = (roe.RawNet3(state | changed | more) for more in (one, repeated))
    assert shared.dim == 100
    np.testing.assert_allclose(
        shared.embed(WAVE, preprocess=False),
        spelled_out.embed(WAVE, preprocess=False),
        rtol=1e-3,
        atol=1e-3,
    )


def test_the_id_follows_weights_and_options(state, rawnet3):
    assert rawnet3.id == "rawnet3-a88f19370505af94-stride10-float32"  # contexts hold this
    assert roe.RawNet3(state | {"bn6.bias": torch.zeros(256)}).id == rawnet3.id
    assert roe.RawNet3(state | {"fc6.bias": torch.zeros(256)}).id != rawnet3.id
    assert roe.RawNet3(state, stride=16).id != rawnet3.id


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda s: {n: t for n, t in s.items() if n != "layer2.bn1.bias"}, "bn1.bias is missing"),
        (lambda s: s | {"layer5.weight": torch.ones(1)}, "layer5.weight is unexpected"),
        (lambda s: s | {"layer4.bias": torch.ones(3)}, r"has shape \(3,\)"),
        (lambda s: s | {"fc6.bias": torch.full((256,), torch.nan)}, "not finite"),
        (lambda s: s | {"bn5.running_var": -torch.ones(3072)}, "negative"),
        (lambda s: {"weight": torch.ones(2)}, "another architecture"),
        (lambda s: [torch.ones(2)], "no dictionary"),
    ],
)
def test_loading_is_strict(change, cause, state, tmp_path):
    with pytest.raises(ModelError, match=f"(?s)given.model.*{cause}"):
        load(change(state), tmp_path)


def test_a_checkpoint_never_runs_code(tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(ModelError, match="holds code"):
        load({"model": Payload()}, tmp_path)
    assert not (tmp_path / "ran").exists()


def test_files_that_are_not_whole_checkpoints(checkpoint, tmp_path):
    pointer, half = (
        b"version https://git-lfs.github.com/spec/v1\n",
        checkpoint.read_bytes()[:999_999],
    )
    for content, cause in [(pointer, "Git LFS"), (half, "half downloaded"), (b"", "not a whole")]:
        (tmp_path / "model.pt").write_bytes(content)
        with pytest.raises(ModelError, match=cause):
            roe.RawNet3.from_pretrained(tmp_path / "model.pt")
    with pytest.raises(ModelError, match="No such file"):
        roe.RawNet3.from_pretrained(tmp_path / "absent.pt")
    with pytest.raises(ModelError, match="SHA-256"):
        roe.GE2E.from_pretrained(checkpoint)
