"""Where RawNet3's weights come from, and which tensors they must hold."""

from __future__ import annotations

import re
from pathlib import Path

from roe._checks import PathLike, as_path
from roe.encoders import hub
from roe.encoders.checkpoints import Layout, State, check_layout, read_checkpoint, read_pinned
from roe.errors import ModelError

REPOSITORY = "jungjee/RawNet3"
FILE = "model.pt"
REVISION = "c89102eea20c3f96917c434de673c0ace0caddc0"
SHA256 = "1ab283bcdf776bfceceea18240e56a8756835b1911b04f9c44f347d47c09f90c"

_LAST_WEIGHT = "fc6.weight"  # locates the network within a larger module
_COMPILED = "_orig_mod."  # the prefix that torch.compile adds to names
_UNUSED = re.compile(r"(__L__|bn1|bn6)\..*|.*\.num_batches_tracked")


def _download() -> Path:
    """Return the official checkpoint, from the hub or its cache."""
    path = hub.download(REPOSITORY, FILE, REVISION, "RawNet3")
    read_pinned(path, SHA256, hub.WRONG_FILE)
    return path


def read(path: PathLike | None) -> State:
    """Return the network's tensors from a checkpoint, or from the official one."""
    file = _download() if path is None else as_path(path)
    state = read_checkpoint(file, ("model", "model_state_dict", "state_dict"))
    try:
        return network_tensors(state)
    except ModelError as error:
        raise ModelError(f"{file}: {error}") from None


def network_tensors(state: State) -> State:
    """Return the tensors that affect the embedding, under the official names."""
    state = {name.replace(_COMPILED, ""): tensor for name, tensor in state.items()}
    prefix = _prefix(state)
    renamed = {name[len(prefix) :]: one for name, one in state.items() if name.startswith(prefix)}
    used = {name: tensor for name, tensor in renamed.items() if not _UNUSED.fullmatch(name)}

    def outputs(name: str, default: int) -> int:
        shape = getattr(used.get(name), "shape", ())
        return int(shape[0]) if shape else default

    # Two of the trainer's options show in the shapes: the embedding's size, and attention that
    # all channels share.
    shared = outputs("attention.3.bias", 1536) == 1
    dim = outputs("fc6.bias", 256)
    return check_layout(used, layout(dim, 1 if shared else 1536), "RawNet3")


def _prefix(state: State) -> str:
    """Return what a trainer or a wrapper has put before all of the network's names."""
    found = [
        name[: -len(_LAST_WEIGHT)] for name in state if f".{name}".endswith(f".{_LAST_WEIGHT}")
    ]
    if len(found) > 1:
        raise ModelError(
            f"The checkpoint holds several networks, under the prefixes {found}. Keep the tensors "
            "of one network, and pass them to roe.RawNet3(state)."
        )
    return found[0] if found else ""


def layout(dim: int, attention: int) -> Layout:
    """Return the shape of each tensor."""
    shapes: dict[str, tuple[int, ...]] = {
        "preprocess.0.flipped_filter": (1, 1, 2),
        "conv1.filterbank.low_hz_": (128, 1),
        "conv1.filterbank.band_hz_": (128, 1),
        "conv1.filterbank.window_": (125,),
        "conv1.filterbank.n_": (1, 125),
        "layer1.residual.0.weight": (1024, 256, 1),
    }
    weights = {
        "preprocess.1": (1,),
        "layer4": (1536, 3072, 1),
        "attention.0": (128, 4608, 1),
        "attention.3": (attention, 128, 1),
        "fc6": (dim, 3072),
    }
    norms = {"attention.2": 128, "bn5": 3072}
    for block, inputs in (("layer1", 256), ("layer2", 1024), ("layer3", 1024)):
        shapes[f"{block}.afms.alpha"] = (1024, 1)
        weights[f"{block}.afms.fc"] = (1024, 1024)
        weights |= {f"{block}.conv1": (1024, inputs, 1), f"{block}.conv3": (1024, 1024, 1)}
        weights |= {f"{block}.convs.{i}": (128, 128, 3) for i in range(7)}
        norms |= {f"{block}.bn1": 1024, f"{block}.bn3": 1024}
        norms |= {f"{block}.bns.{i}": 128 for i in range(7)}
    for name, shape in weights.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    for name, size in norms.items():
        parts = ("weight", "bias", "running_mean", "running_var")
        shapes |= {f"{name}.{part}": (size,) for part in parts}
    return shapes
