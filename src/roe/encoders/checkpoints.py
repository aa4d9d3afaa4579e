"""Reading weights strictly: tensors only, all of them, in the right shapes."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import torch

from roe._checks import some
from roe.errors import ModelError

State = dict[str, torch.Tensor]
Layout = Mapping[str, tuple[int, ...]]


def load_tensors(path: Path) -> object:
    """Return a torch file's tensors and plain values. roe never runs a pickle."""
    with _opened(path) as file:
        try:
            return torch.load(file, map_location="cpu", weights_only=True)
        except Exception as error:  # a damaged pickle or archive can raise nearly anything
            if refused := _unsafe_objects(path):
                raise ModelError(
                    f"{path} holds code or objects beside its tensors ({', '.join(refused)}), and "
                    "roe never runs a pickle. Have its maker save the tensors alone."
                ) from error
            raise ModelError(
                f"{path} is not a whole checkpoint of plain tensors. If it is half downloaded or "
                "damaged, download it again. If it predates torch 1.6, have it saved anew."
            ) from error


def _unsafe_objects(path: Path) -> list[str]:
    try:
        return sorted(torch.serialization.get_unsafe_globals_in_checkpoint(path))
    except Exception:  # it is damaged, which the caller reports
        return []


def read_checkpoint(path: Path, containers: tuple[str, ...]) -> State:
    """Return a checkpoint's tensors, from the top level or from under one of `containers`."""
    content = load_tensors(path)
    if isinstance(content, Mapping):
        content = next((content[name] for name in containers if name in content), content)
    if not isinstance(content, Mapping) or not all(isinstance(name, str) for name in content):
        raise ModelError(f"{path} holds no dictionary of tensors, so it is not a checkpoint.")
    return dict(content)


def check_layout(state: State, layout: Layout, architecture: str) -> State:
    """Return exactly the tensors of a layout, as float32, or name all that differ from it."""
    faults = [f"{name} is missing" for name in layout if name not in state]
    for name, tensor in state.items():
        if name not in layout:
            faults.append(f"{name} is unexpected")
        elif not isinstance(tensor, torch.Tensor) or not tensor.is_floating_point():
            faults.append(f"{name} is not a tensor of floats")
        elif tensor.shape != layout[name]:
            faults.append(f"{name} has shape {tuple(tensor.shape)}, not {layout[name]}")
        elif not tensor.isfinite().all():
            faults.append(f"{name} is not finite")
        elif name.endswith("running_var") and tensor.min() < 0:
            faults.append(f"{name} is negative")
    if faults:
        raise ModelError(
            f"The checkpoint is not a whole {architecture}: it is for another architecture, or "
            f"damaged.{some(faults, 5)}"
        )
    # Copies, so that further training cannot change an encoder under its id.
    return {name: state[name].detach().to("cpu", torch.float32, copy=True) for name in layout}


def fingerprint(state: State) -> str:
    """Return a digest of the weights. Templates hold it in their context, so it never changes."""
    digest = hashlib.sha256()
    for name in sorted(state):
        digest.update(name.encode() + state[name].numpy().astype("<f4").tobytes())
    return digest.hexdigest()[:16]


def as_weights(data: object) -> bytes:
    """Return a file's bytes, as an encoder's constructor takes them."""
    if not isinstance(data, bytes):
        raise ModelError("This takes a file's bytes. For a path, call from_pretrained(path).")
    return data


def read_weights(path: Path) -> bytes:
    """Return a file's bytes."""
    with _opened(path) as file:
        return file.read()


def read_pinned(path: Path, sha256: str, remedy: str) -> bytes:
    """Return a file's bytes if they have the pinned SHA-256."""
    data = read_weights(path)
    if (found := hashlib.sha256(data).hexdigest()) != sha256:
        raise ModelError(f"{path} has the SHA-256 {found}, not the pinned {sha256}. {remedy}")
    return data


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    try:
        with path.open("rb") as file:
            if file.read(23) == b"version https://git-lfs":
                raise ModelError(f"{path} is a Git LFS pointer, not weights. Run 'git lfs pull'.")
            file.seek(0)
            yield file
    except OSError as error:
        raise ModelError(f"Cannot read the weights in {path}: {error.strerror}.") from error
