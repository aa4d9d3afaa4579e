"""Starting onnxruntime: on one thread, on the device that was asked for, without telemetry."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import Any

from roe._checks import import_extra, shown
from roe.encoders.onnx_graph import Graph
from roe.errors import ModelError, ParameterError

FIRST_WITH_RIGHT_POOLS = (1, 29)


def import_runtime() -> Any:
    """Import onnxruntime, which by default reports to Microsoft and stores an id of the device."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read when it starts, also in child processes
    runtime = import_extra("onnxruntime", "onnx")
    runtime.disable_telemetry_events()  # the only switch left if onnxruntime was already imported
    return runtime


def new_session(model: bytes, weights: Mapping[str, bytes], device: str) -> Any:
    """Return a session that runs on the calling thread, so it is safe to fork."""
    runtime = import_runtime()
    provider, provider_options = _provider(device)
    graph = Graph(model)
    graph.include_weights(weights)
    version = tuple(map(int, runtime.__version__.split(".")[:2]))
    if not graph.repair_pools() and version < FIRST_WITH_RIGHT_POOLS:
        raise ModelError(
            f"onnxruntime {runtime.__version__} miscomputes this model's padded AveragePool. "
            "Use onnxruntime 1.29 or later, which needs Python 3.11 or later."
        )
    # Exports from torch 1.x pad before they pool. Fusing the two sets count_include_pad again.
    disabled = ["Pad_Fusion"] if graph.has_partial_windows else []
    options = runtime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False
    options.log_severity_level = 4
    if provider in runtime.get_available_providers():
        try:
            session = runtime.InferenceSession(
                graph.to_bytes(),
                options,
                [(provider, provider_options)],
                disabled_optimizers=disabled,
            )
        except Exception as error:  # onnxruntime's errors have no common base
            raise ModelError(f"This is not a whole ONNX model: {error}") from error
        if provider in session.get_providers():  # otherwise onnxruntime fell back to the CPU
            return session
    raise ParameterError(
        f"onnxruntime cannot use device={shown(device)}: that takes onnxruntime-gpu, and a working "
        "GPU. The two packages overwrite each other's files, so run: pip uninstall -y onnxruntime "
        "onnxruntime-gpu && pip install onnxruntime-gpu"
    )


def _provider(device: str) -> tuple[str, dict[str, object]]:
    if device == "cpu":
        return "CPUExecutionProvider", {}
    if found := re.fullmatch(r"cuda(?::(\d+))?", device):
        # "EXHAUSTIVE" would search again at every new length, and "DEFAULT" is a slow fallback.
        options = {
            "device_id": int(found[1] or 0),
            "use_tf32": 0,
            "cudnn_conv_algo_search": "HEURISTIC",
        }
        return "CUDAExecutionProvider", options
    raise ParameterError(f"device is 'cpu', 'cuda' or the like of 'cuda:1', not {shown(device)}.")
