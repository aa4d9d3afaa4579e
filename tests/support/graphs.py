"""A small ONNX speaker model: a layer for each frame, then the mean over frames."""

import onnx
from onnx import TensorProto, helper, numpy_helper

from support import normal

WEIGHTS = normal(80, 24)


def write_graph(path, names=("feats", "embs"), weights=WEIGHTS, pool=True, **metadata):
    pooling = helper.make_node("ReduceMean", ["b"], names[1:], axes=[1], keepdims=0)
    nodes = [
        helper.make_node("MatMul", [names[0], "w"], ["a"]),
        helper.make_node("Tanh", ["a"], ["b"]),
        pooling if pool else helper.make_node("Identity", ["b"], names[1:]),
    ]
    shapes = ["N", "T", len(weights)], None
    ends = [
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, s)]
        for n, s in zip(names, shapes, strict=True)
    ]
    graph = helper.make_graph(nodes, "test", *ends, [numpy_helper.from_array(weights, "w")])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    helper.set_model_props(model, metadata)
    onnx.save(model, path)
    return path
