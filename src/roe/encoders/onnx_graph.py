"""Making an ONNX file self-contained, and right under every onnxruntime.

CAM++ averages over segments of 100 frames, of which the last is partial. Before version 1.29,
onnxruntime divides that last sum by the full 100 if the AveragePool node has both ceil_mode and
count_include_pad set. Where the node has no padding, count_include_pad should mean nothing, so it
is cleared.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from pathlib import PureWindowsPath
from typing import Any

from roe._checks import import_extra
from roe.errors import ModelError

MAX_BYTES = 2**31 - 1  # the largest message that Protocol Buffers can hold


class Graph:
    """A parsed ONNX model."""

    def __init__(self, model: bytes) -> None:
        onnx = import_extra("onnx", "onnx")
        try:
            self._model = onnx.load_model_from_string(model)
        except import_extra("google.protobuf.message", "onnx").DecodeError as error:
            raise ModelError(f"This is not a whole ONNX model: {error}") from error
        parts = list(_parts(self._model))
        tensors = (part for part in parts if isinstance(part, onnx.TensorProto))
        self._external = [tensor for tensor in tensors if tensor.data_location == tensor.EXTERNAL]
        nodes = (part for part in parts if isinstance(part, onnx.NodeProto))
        self._pools = [_attributes(node) for node in nodes if node.op_type == "AveragePool"]

    def weight_files(self) -> list[str]:
        """Return the other files that hold weights, relative to the model's folder."""
        names = sorted({_place(tensor).get("location", "") for tensor in self._external})
        for name in names:
            path = PureWindowsPath(name)  # splits at both kinds of slash
            if not name or path.anchor or ".." in path.parts:
                raise ModelError(f"The model names weights outside its own folder, in {name!r}.")
        return names

    def include_weights(self, files: Mapping[str, bytes]) -> None:
        """Copy the weights in from the contents of the `weight_files`."""
        if missing := [name for name in self.weight_files() if name not in files]:
            raise ModelError(f"The model keeps weights in {missing}. Use from_pretrained(path).")
        if sum(map(len, files.values())) + self._model.ByteSize() > MAX_BYTES:
            raise ModelError("The model and its weights are past the limit of 2 GiB.")
        for tensor in self._external:
            place = _place(tensor)
            data = files[place["location"]]
            start = int(place.get("offset", 0))
            stop = start + int(place["length"]) if "length" in place else len(data)
            if not 0 <= start <= stop <= len(data):
                raise ModelError(f"{place['location']} is cut off, or belongs to another model.")
            tensor.raw_data = data[start:stop]
            tensor.data_location = tensor.DEFAULT
            del tensor.external_data[:]

    @property
    def has_partial_windows(self) -> bool:
        """Whether any pool averages a last window that is not full."""
        return any(_is_set(pool, "ceil_mode") for pool in self._pools)

    def repair_pools(self) -> bool:
        """Clear count_include_pad on pools with no padding; tell whether none is left set."""
        repaired_all = True
        for pool in self._pools:
            if _is_set(pool, "ceil_mode") and _is_set(pool, "count_include_pad"):
                if _has_padding(pool):
                    repaired_all = False
                else:
                    pool["count_include_pad"].i = 0
        return repaired_all

    def to_bytes(self) -> bytes:
        """Return the model as one file."""
        return bytes(self._model.SerializeToString())


def _parts(message: Any) -> Iterator[Any]:
    """Yield a message and all within it, so that subgraphs and functions are included."""
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type is None:
            continue
        value = getattr(message, field.name)
        if not hasattr(value, "DESCRIPTOR"):  # a repeated field
            for item in value:
                yield from _parts(item)
        elif message.HasField(field.name):
            yield from _parts(value)


def _place(tensor: Any) -> dict[str, str]:
    return {entry.key: entry.value for entry in tensor.external_data}


def _attributes(node: Any) -> dict[str, Any]:
    return {attribute.name: attribute for attribute in node.attribute}


def _is_set(attributes: Mapping[str, Any], name: str) -> bool:
    return name in attributes and attributes[name].i != 0


def _has_padding(pool: Mapping[str, Any]) -> bool:
    is_automatic = "auto_pad" in pool and pool["auto_pad"].s in (b"SAME_UPPER", b"SAME_LOWER")
    return is_automatic or ("pads" in pool and any(pool["pads"].ints))
