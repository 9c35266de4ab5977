"""Converts frozen TensorFlow graphs through tf2onnx, which is an optional dependency."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from .._data.inputs import Input
from .._files import Error
from .interface import END_EARLIER, Importer, Request

OPSET = 17
_LAST_WITHOUT_SCALAR_SHAPES = 21  # of GraphDef's versions


def _require(module: str, path: Path) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        remedy = 'run `pip install ".[tensorflow]"` in the source folder of tidl-ep'
        raise Error(f"converting {path} needs TensorFlow and tf2onnx ({error}); {remedy}") from error


def _convert_frozen_graph(request: Request) -> onnx.ModelProto:
    """Without names, the inputs are the placeholders and the outputs are what nothing reads."""
    path, inputs, outputs = request.path, request.inputs, request.outputs
    try:
        content = path.read_bytes()
    except OSError as error:
        raise Error(f"cannot read the model {path}: {error.strerror}") from error
    graph = _require("tensorflow", path).compat.v1.GraphDef()
    try:
        graph.ParseFromString(content)
    except DecodeError:
        graph.Clear()
    if not graph.node:
        raise Error(f"{path} is not a frozen TensorFlow graph; a SavedModel must be frozen first")
    read = {name.lstrip("^").partition(":")[0] for node in graph.node for name in node.input}
    inputs = inputs or [node.name for node in graph.node if node.op == "Placeholder" and node.name in read]
    no_results = ("Const", "NoOp", "Placeholder", "Assert")
    outputs = outputs or [node.name for node in graph.node if node.name not in read and node.op not in no_results]
    missing = {name.partition(":")[0] for name in (*inputs, *outputs)} - {node.name for node in graph.node}
    if missing:
        raise Error(f"{path} has no node '{min(missing)}' at which to cut it")
    inputs, outputs = ([name if ":" in name else f"{name}:0" for name in names] for names in (inputs, outputs))
    _settle_placeholders(graph, inputs, request)
    return _convert(path, graph, inputs, outputs)


def _settle_placeholders(graph: Any, inputs: Sequence[str], request: Request) -> None:
    """tf2onnx needs to know ranks, and a placeholder may have no shape."""
    nodes = {f"{node.name}:0": node for node in graph.node if node.op == "Placeholder"}
    if not all(name in nodes for name in inputs):  # the sizes are those of the cut
        return
    declared = []
    for name in inputs:
        attributes = nodes[name].attr
        known = "shape" in attributes and not attributes["shape"].shape.unknown_rank
        sizes = [size.size if size.size > 0 else None for size in attributes["shape"].shape.dim] if known else []
        # Old graphs write an unknown shape like a scalar's.
        unknown = not known or (not sizes and graph.versions.producer <= _LAST_WITHOUT_SCALAR_SHAPES)
        dtype = _require("tensorflow", request.path).as_dtype(attributes["dtype"].type).as_numpy_dtype
        declared.append(Input(name, np.dtype(dtype), None if unknown else tuple(sizes)))
    for target, shape in zip(declared, request.resize(declared), strict=True):
        if target.shape is None and shape is not None:
            stored = nodes[target.name].attr["shape"].shape
            stored.Clear()
            for size in shape:
                stored.dim.add(size=size or -1)
            nodes[target.name].attr.pop("_output_shapes", None)


def _convert(path: Path, graph: Any, inputs: Sequence[str], outputs: Sequence[str]) -> onnx.ModelProto:
    convert = _require("tf2onnx.convert", path).from_graph_def
    try:
        model, _ = convert(graph, input_names=list(inputs), output_names=list(outputs), opset=OPSET)
    except Exception as error:  # tf2onnx has no error type of its own
        raise Error(f"tf2onnx cannot convert {path}: {error}") from error
    for node in model.graph.node:
        if not node.domain and not onnx.defs.has(node.op_type):  # tf2onnx only logs these
            raise Error(f"{path}: tf2onnx cannot convert the {node.op_type} node '{node.name}'; {END_EARLIER}")
    return model


IMPORTER = Importer("tensorflow", (".pb",), _convert_frozen_graph, channels_last=True, cuts=True)
