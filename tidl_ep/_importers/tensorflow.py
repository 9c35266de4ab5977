"""Converts frozen TensorFlow graphs through tf2onnx, which is an optional dependency."""

from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from .._files import Error
from .interface import Importer, Request

OPSET = 17


def _require(module: str, path: Path) -> Any:
    try:
        return import_module(module)
    except ImportError as error:
        remedy = 'run `pip install ".[tensorflow]"` in the source folder of tidl-ep'
        raise Error(f"converting {path} needs TensorFlow and tf2onnx ({error}); {remedy}") from error


def _convert_frozen_graph(request: Request) -> onnx.ModelProto:
    """Without names, the inputs are the placeholders and the outputs are what nothing reads."""
    path, inputs, outputs = request.path, request.inputs, request.outputs
    graph = _require("tensorflow", path).compat.v1.GraphDef()
    try:
        graph.ParseFromString(path.read_bytes())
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
        raise Error(f"{path} has no node '{min(missing)}'; see inDataNamesList and outDataNamesList")
    inputs, outputs = ([name if ":" in name else f"{name}:0" for name in names] for names in (inputs, outputs))
    return _convert(path, "from_graph_def", graph, inputs, outputs)


def _convert(path: Path, function: str, source: Any, inputs: Sequence[str], outputs: Sequence[str]) -> onnx.ModelProto:
    convert = getattr(_require("tf2onnx.convert", path), function)
    try:
        model, _ = convert(source, input_names=list(inputs) or None, output_names=list(outputs) or None, opset=OPSET)
    except Exception as error:  # tf2onnx has no error type of its own
        raise Error(f"tf2onnx cannot convert {path}: {error}") from error
    for node in model.graph.node:
        if not node.domain and not onnx.defs.has(node.op_type):  # tf2onnx only logs these
            remedy = "outDataNamesList can end the network earlier"
            raise Error(f"{path}: tf2onnx cannot convert the {node.op_type} node '{node.name}'; {remedy}")
    return model


IMPORTER = Importer("tensorflow", (".pb",), _convert_frozen_graph, channels_last=True, cuts=True)
