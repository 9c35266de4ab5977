"""Reads an ONNX model, raw or as ONNX Runtime has rewritten it, and works out what is known of each value."""

from collections.abc import Iterator
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

import numpy as np
import onnx

from ..._engine import Error
from .assembly import Assembly, array_of, captured_names, constant_value, dense_array, domain_of
from .forms import add_plain_form
from .inference import Declared, declared_type
from .model_files import bodies_of
from .source import Node, SourceGraph, Value

_SAME_RANK_AS_INPUT = {
    *("Relu", "LeakyRelu", "PRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Elu", "Gelu", "Softmax"),
    *("Identity", "Cast", "BatchNormalization", "InstanceNormalization", "Pad", "Resize", "Slice", "Concat"),
}


def read_graph(model: onnx.ModelProto, with_plain_form: bool = True) -> SourceGraph:
    """External data must already be loaded. A graph that will be edited must do without its plain form."""
    opsets = {domain_of(entry.domain): entry.version for entry in model.opset_import}
    graph = _read(model.graph, opsets, [], {})
    if with_plain_form:
        _add_plain_forms(graph, opsets)
    return graph


def _add_plain_forms(graph: SourceGraph, opsets: dict[str, int]) -> None:
    add_plain_form(graph, opsets)
    for body in (body for node in graph.nodes for body in node.bodies):
        _add_plain_forms(body, opsets)


def _read(graph: onnx.GraphProto, opsets: dict[str, int], outer: list[Value], hints: dict[str, Value]) -> SourceGraph:
    """For a body: `outer` is what it reads from outside, and `hints` has the shapes of inputs that declare none."""
    order = _running_order(graph)
    declared = _declarations(graph, order)
    values = {value.name: replace(value, factored_shape=None, producer=None, consumers=[]) for value in outer}
    own = {name: constant_value(name, array) for name, array in _initializers(graph)}
    inputs = [Value(info.name, *declared[info.name], exact=True) for info in graph.input if info.name not in own]
    for value in inputs:
        if value.known_shape is None and value.name in hints:
            value.known_shape = hints[value.name].known_shape
    values |= own | {value.name: value for value in inputs}
    assembly = Assembly(values, declared, opsets)

    def bodies(node: Node) -> list[SourceGraph]:
        return [_read(body, opsets, node.captured, _first_values(node, body)) for body in bodies_of(node.proto)]

    for index in order:
        assembly.add(graph.node[index], index, bodies)
    return assembly.finish(inputs, [info.name for info in graph.output])


def _first_values(node: Node, body: onnx.GraphProto) -> dict[str, Value]:
    """What a Loop carries into its first iteration."""
    pairs = zip(body.input[2:], node.inputs[2:], strict=False) if node.known_type == "Loop" else ()
    return {info.name: value for info, value in pairs if value}


def _initializers(graph: onnx.GraphProto) -> Iterator[tuple[str, np.ndarray]]:
    yield from ((tensor.name, array_of(tensor)) for tensor in graph.initializer)
    yield from ((sparse.values.name, dense_array(sparse)) for sparse in graph.sparse_initializer)


def _running_order(graph: onnx.GraphProto) -> list[int]:
    """The file's own order if it is a valid one, as it is unless an editing tool has appended nodes."""
    writers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    before = {
        index: [writers[name] for name in (*node.input, *captured_names(node)) if name in writers]
        for index, node in enumerate(graph.node)
    }
    if all(earlier < index for index, needed in before.items() for earlier in needed):
        return list(before)
    try:
        return list(TopologicalSorter(before).static_order())
    except CycleError as error:
        raise Error(f"the model has a cycle through the node '{graph.node[error.args[1][0]].name}'") from None


def _declarations(graph: onnx.GraphProto, order: list[int]) -> dict[str, Declared]:
    """A rank that is left out, as behind a custom operator, is recovered from the nodes that read the tensor."""
    declared = {info.name: declared_type(info) for info in (*graph.value_info, *graph.output, *graph.input)}
    ranks = {name: len(shape) for name, (_, shape) in declared.items() if shape is not None}
    ranks |= {tensor.name: len(tensor.dims) for tensor in graph.initializer}
    for node in (graph.node[index] for index in reversed(order)):
        rank = None if domain_of(node.domain) else _rank_of_input(node, ranks)
        for name in node.input if node.op_type == "Concat" else node.input[:1]:
            if rank and name not in ranks and name in declared and (dtype := declared[name][0]) is not None:
                ranks[name], declared[name] = rank, (dtype, (None,) * rank)
    return declared


def _rank_of_input(node: onnx.NodeProto, ranks: dict[str, int]) -> int | None:
    lists = {attribute.name: attribute.ints for attribute in node.attribute}
    match node.op_type:
        case "Conv" | "ConvTranspose" if len(node.input) > 1:
            return ranks.get(node.input[1])
        case "MaxPool" | "AveragePool" if "kernel_shape" in lists:
            return len(lists["kernel_shape"]) + 2
        case "Transpose" if "perm" in lists:
            return len(lists["perm"])
        case "Gemm":
            return 2
    return ranks.get(node.output[0]) if node.op_type in _SAME_RANK_AS_INPUT else None
