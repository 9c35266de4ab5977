"""Reads an ONNX model, raw or as ONNX Runtime has rewritten it, and works out what is known of each value."""

from collections.abc import Iterator
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from ..._engine import Error
from ..graph.ir import FLOAT
from .folding import DATA_MOVEMENT, fold
from .inference import Declared, Inference, declared_type
from .selections import mark_selecting
from .source import Node, SourceGraph, Value

# In float32, the engine computes these without error.
_KEEP_EXACT = DATA_MOVEMENT | {"Cast", "CastLike", "Abs", "Neg", "Relu", "Floor", "Ceil", "Round", "Sign"}
_SAME_RANK_AS_INPUT = {
    *("Relu", "LeakyRelu", "PRelu", "Clip", "Sigmoid", "HardSigmoid", "HardSwish", "Tanh", "Elu", "Gelu", "Softmax"),
    *("Identity", "Cast", "BatchNormalization", "InstanceNormalization", "Pad", "Resize", "Slice", "Concat"),
}


def read_graph(model: onnx.ModelProto) -> SourceGraph:
    """External data must already be loaded."""
    return _read(model.graph, {_domain(entry.domain): entry.version for entry in model.opset_import}, [], {})


def _read(graph: onnx.GraphProto, opsets: dict[str, int], outer: list[Value], hints: dict[str, Value]) -> SourceGraph:
    """For a body: `outer` is what it reads from outside, and `hints` has the shapes of inputs that declare none."""
    order = _running_order(graph)
    declared = _declarations(graph, order)
    inference = Inference(declared, opsets)
    values = {value.name: replace(value, factored_shape=None, producer=None, consumers=[]) for value in outer}
    own = {name: _constant(name, array) for name, array in _initializers(graph)}
    inputs = [Value(info.name, *declared[info.name], exact=True) for info in graph.input if info.name not in own]
    for value in inputs:
        if value.known_shape is None and value.name in hints:
            value.known_shape = hints[value.name].known_shape
    values |= own | {value.name: value for value in inputs}

    def find(name: str) -> Value:
        if name not in values:
            raise Error(f"the model reads the tensor '{name}', which nothing defines")
        return values[name]

    nodes = []
    for index in order:
        proto = graph.node[index]
        node = Node(
            index=index,
            name=proto.name or next(filter(None, proto.output), proto.op_type),
            op_type=proto.op_type,
            domain=_domain(proto.domain),
            opset=opsets.get(_domain(proto.domain), 1),
            inputs=[find(name) if name else None for name in proto.input],
            outputs=[Value(name, None, None) if name else None for name in proto.output],
            attributes={
                attribute.name: _attribute(attribute) for attribute in proto.attribute if not _is_note(attribute)
            },
            captured=[find(name) for name in _captured_names(proto)],
            proto=proto,
        )
        bodies = (attribute.g for attribute in proto.attribute if attribute.type == AttributeProto.GRAPH)
        node.bodies = [_read(body, opsets, node.captured, _first_values(node, body)) for body in bodies]
        for value in dict.fromkeys(node.reads):
            value.consumers.append(node)
        for value in node.writes:
            value.producer, values[value.name] = node, value
        inference.infer(node)
        fold(node)
        _mark_origins(node)
        nodes.append(node)

    mark_selecting(nodes)
    outputs = [find(info.name) for info in graph.output]
    for value in outputs:
        value.is_output = True
    return SourceGraph(nodes, inputs, outputs)


def _first_values(node: Node, body: onnx.GraphProto) -> dict[str, Value]:
    """What a Loop carries into its first iteration."""
    pairs = zip(body.input[2:], node.inputs[2:], strict=False) if node.known_type == "Loop" else ()
    return {info.name: value for info, value in pairs if value}


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _constant(name: str, array: np.ndarray) -> Value:
    if array.dtype == object:  # The hash of a subgraph does not cover strings, so none may be folded into it.
        return Value(name, array.dtype, array.shape)
    return Value(name, array.dtype, array.shape, array, from_shapes=True, exact=True)


def _initializers(graph: onnx.GraphProto) -> Iterator[tuple[str, np.ndarray]]:
    yield from ((tensor.name, _array(tensor)) for tensor in graph.initializer)
    yield from ((sparse.values.name, _dense(sparse)) for sparse in graph.sparse_initializer)


def _array(tensor: onnx.TensorProto) -> np.ndarray:
    if tensor.data_type == onnx.TensorProto.STRING:  # onnx would insist on UTF-8
        return np.array(list(tensor.string_data), object).reshape(tuple(tensor.dims))
    return numpy_helper.to_array(tensor)


def _dense(sparse: onnx.SparseTensorProto) -> np.ndarray:
    entries, indices = numpy_helper.to_array(sparse.values), numpy_helper.to_array(sparse.indices)
    array = np.zeros(tuple(sparse.dims), entries.dtype)
    array.flat[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), array.shape)] = entries
    return array


def _is_note(attribute: AttributeProto) -> bool:
    """ONNX lets tools add attributes with such names to any node."""
    return attribute.name.startswith("__")


def _attribute(attribute: AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    match attribute.type:
        case AttributeProto.STRING:
            return value.decode(errors="replace")
        case AttributeProto.STRINGS:
            return [text.decode(errors="replace") for text in value]
        case AttributeProto.TENSOR:
            return _array(value)
        case AttributeProto.SPARSE_TENSOR:
            return _dense(value)
    return value


def _captured_names(node: onnx.NodeProto) -> list[str]:
    names: list[str] = []
    for body in (attribute.g for attribute in node.attribute if attribute.type == AttributeProto.GRAPH):
        own = {"", *(info.name for info in body.input), *(tensor.name for tensor in body.initializer)}
        own.update(sparse.values.name for sparse in body.sparse_initializer)
        own.update(name for inner in body.node for name in inner.output)
        used = [name for inner in body.node for name in (*inner.input, *_captured_names(inner))]
        names += [name for name in (*used, *(info.name for info in body.output)) if name not in own]
    return list(dict.fromkeys(names))


def _running_order(graph: onnx.GraphProto) -> list[int]:
    """The file's own order if it is a valid one, as it is unless an editing tool has appended nodes."""
    writers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    before = {
        index: [writers[name] for name in (*node.input, *_captured_names(node)) if name in writers]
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
        rank = None if _domain(node.domain) else _rank_of_input(node, ranks)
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


def _mark_origins(node: Node) -> None:
    op = node.known_type
    is_random = op.startswith("Random") or op in ("Bernoulli", "Multinomial")
    from_shapes = op in ("Shape", "Size") or (not is_random and all(v.from_shapes for v in node.reads))
    sources = node.reads[:1] if op == "CastLike" else node.reads
    keeps_exact = op in _KEEP_EXACT and all(value.exact for value in sources)
    branches = op == "If" and not all(value.from_shapes for value in node.reads[:1])
    for value in node.writes:
        value.after_branch = branches or any(source.after_branch for source in node.reads)
        value.from_shapes = from_shapes or value.constant is not None
        value.exact = value.from_shapes or keeps_exact or value.dtype != FLOAT
