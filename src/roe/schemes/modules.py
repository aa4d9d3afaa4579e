"""Copying a user's torch module, running the copy, and getting and setting its tensors."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy
from torch.nn.utils import parametrize

from roe._checks import Array, as_array, described, shown
from roe._inference import inference
from roe._limits import MAX_DIM
from roe.errors import ParameterError, RoeError, TemplateError

CPU = torch.device("cpu")
WRAPPERS = (nn.DataParallel, nn.parallel.DistributedDataParallel)


def frozen(module: Any) -> nn.Module:
    """Return a copy that shares nothing with the module: on the CPU, and in evaluation mode."""
    if not isinstance(module, nn.Module):
        raise ParameterError(f"This takes a torch.nn.Module, not {shown(module)}.")
    while isinstance(module, WRAPPERS) or hasattr(module, "_orig_mod"):  # from torch.compile
        module = next(module.children())
    if any(map(is_lazy, tensors_of(module).values())):
        raise ParameterError(
            "The module has a lazy layer, whose shape is not set yet. Call the module once on a "
            "batch of embeddings."
        )
    with _as_module_error("cannot be copied"), torch.inference_mode(False), torch.no_grad():
        # deepcopy refuses a tensor with a history, such as a pruned layer's weight.
        copies = {id(one): one.detach().cpu().clone() for one in _loose_tensors(module).values()}
        own: nn.Module = copy.deepcopy(module, copies)
        own.cpu()
        own.eval()  # not chained, because an overridden train() often returns None
        for parameter in own.parameters():  # TorchScript refuses requires_grad_()
            parameter.requires_grad = False
        for part in filter(parametrize.is_parametrized, list(own.modules())):
            _fix_parametrized(part)
    return own


def _fix_parametrized(part: Any) -> None:
    """Replace parametrized tensors with their values, since such a module cannot be pickled.

    `remove_parametrizations` would change the class, which the copy shares with the original.
    """
    values = {name: getattr(part, name) for name in part.parametrizations}
    part.__class__ = parametrize.type_before_parametrizations(part)
    del part.parametrizations
    for name, value in values.items():
        part.register_buffer(name, value)


def _registered_tensors(module: nn.Module) -> dict[str, Tensor]:
    """Return the parameters and the buffers."""
    return dict([*module.named_parameters(), *module.named_buffers()])


def _loose_tensors(module: nn.Module) -> dict[str, Tensor]:
    """Return the tensors that are plain attributes, and neither parameters nor buffers."""
    return {
        f"{prefix}.{name}".lstrip("."): value
        for prefix, part in module.named_modules()
        for name, value in vars(part).items()
        if isinstance(value, Tensor)
    }


def tensors_of(module: nn.Module) -> dict[str, Tensor]:
    """Return the parameters, the buffers and the loose tensors, by name."""
    return _registered_tensors(module) | _loose_tensors(module)


def assign(module: nn.Module, saved: dict[str, Array]) -> None:
    """Put saved tensors in a module, whose parameters and buffers must all be among them."""
    registered = _registered_tensors(module)
    parts = dict(module.named_modules())
    for name in {**registered, **saved}:
        prefix, _, attribute = name.rpartition(".")
        own = tuple(registered[name].shape) if name in registered else None
        stored = saved[name].shape if name in saved else None
        if own == stored:
            registered[name].data = torch.tensor(saved[name])
        elif own is None and prefix in parts and attribute not in parts[prefix]._parameters:
            setattr(parts[prefix], attribute, torch.tensor(saved[name]))
        else:
            raise TemplateError(
                f"This module has another architecture than the one that was fitted: its {name} "
                f"is {own or 'missing'}, and the saved one is {stored or 'missing'}."
            )


def run(module: nn.Module, rows: Array) -> Array:
    """Return the outputs for shape (n, dim), if the module gives a finite vector for each row."""
    with _as_module_error(f"fails on embeddings of shape {rows.shape}"), inference(CPU):
        output = module(torch.tensor(rows, dtype=torch.float32))
    shape = tuple(output.shape) if isinstance(output, Tensor) else ()
    if len(shape) != 2 or shape[0] != len(rows) or not 2 <= shape[1] <= MAX_DIM:
        raise ParameterError(
            f"The module must map shape {rows.shape} to one tensor of shape ({len(rows)}, n), with "
            f"n from 2 to {MAX_DIM}. It returned {shape or shown(output)}."
        )
    values = as_array(output, "The module's output").astype(np.float32)
    if not np.isfinite(values).all():
        raise ParameterError("The module's output is not finite. Has its training diverged?")
    return values


def check_self_contained(module: nn.Module, rows: Array) -> None:
    """Refuse a frozen copy that still reaches the original's weights, which may train on."""
    with torch.inference_mode(False), torch.enable_grad():
        if module(torch.tensor(rows, dtype=torch.float32)).requires_grad:
            raise ParameterError(
                "The module uses trainable tensors that a copy does not get, as through a lambda "
                "or a global variable. Make them its attributes, and reach them from a method."
            )


def linear_weights(module: nn.Module, x: Array) -> tuple[Array, Array] | None:
    """Return a Linear's matrix and bias, or None if a hook or a subclass alters its output."""
    if not isinstance(module, nn.Linear):
        return None
    if module.in_features != x.shape[1] or module.out_features < 2:
        raise ParameterError(
            f"The layer is a Linear({module.in_features}, {module.out_features}), and these "
            f"embeddings need a Linear({x.shape[1]}, n) with n of 2 or more."
        )
    inputs = torch.tensor(np.vstack([x, -2 * x]), dtype=module.weight.dtype)
    with _as_module_error(f"fails on embeddings of shape {x.shape}"), inference(CPU):
        output = module(inputs.clone())  # first, because a pruned layer updates its weight then
        plain = nn.functional.linear(inputs, module.weight, module.bias)
    is_plain = isinstance(output, Tensor) and torch.equal(output, plain)
    if not is_plain or not plain.isfinite().all():
        return None
    matrix = as_array(module.weight, "The weight").astype(np.float64).T.copy()
    bias = np.zeros(matrix.shape[1]) if module.bias is None else as_array(module.bias, "The bias")
    return matrix, bias


@contextmanager
def _as_module_error(fault: str) -> Iterator[None]:
    try:
        yield
    except RoeError:
        raise
    except Exception as error:  # the module's code is the user's, and may raise anything
        raise ParameterError(f"The module {fault}: {described(error)}") from error
