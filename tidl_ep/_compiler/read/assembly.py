"""Builds a source graph node by node, and works out what is known of each value."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, helper, numpy_helper

from ..._engine import Error
from ..graph.ir import FLOAT
from .folding import DATA_MOVEMENT, fold
from .inference import Declared, Inference
from .model_files import bodies_of
from .selections import mark_selecting
from .source import Node, SourceGraph, Value

# In float32, the engine computes these without error.
_KEEP_EXACT = DATA_MOVEMENT | {"Cast", "CastLike", "Abs", "Neg", "Relu", "Floor", "Ceil", "Round", "Sign"}


class Assembly:
    def __init__(self, values: dict[str, Value], declared: dict[str, Declared], opsets: dict[str, int]) -> None:
        """`values` are those that no node computes."""
        self.values, self._opsets = values, opsets
        self.nodes: list[Node] = []
        self._inference = Inference(declared, opsets)

    def find(self, name: str) -> Value:
        if name not in self.values:
            raise Error(f"the model reads the tensor '{name}', which nothing defines")
        return self.values[name]

    def add(
        self,
        proto: onnx.NodeProto,
        index: int,
        bodies: Callable[[Node], list[SourceGraph]],
        known: Mapping[str, np.ndarray] | None = None,
    ) -> Node:
        """`known` has results that need not be computed again."""
        node = Node(
            index=index,
            name=proto.name or next(filter(None, proto.output), proto.op_type),
            op_type=proto.op_type,
            domain=domain_of(proto.domain),
            opset=self._opsets.get(domain_of(proto.domain), 1),
            inputs=[self.find(name) if name else None for name in proto.input],
            outputs=[Value(name, None, None) if name else None for name in proto.output],
            attributes={
                attribute.name: _attribute(attribute) for attribute in proto.attribute if not _is_note(attribute)
            },
            captured=[self.find(name) for name in captured_names(proto)],
            proto=proto,
        )
        node.bodies = bodies(node)
        for value in dict.fromkeys(node.reads):
            value.consumers.append(node)
        for value in node.writes:
            value.producer, self.values[value.name] = node, value
        self._inference.infer(node)
        for value in node.writes:
            if known and (array := known.get(value.name)) is not None:
                value.constant, value.dtype, value.known_shape = array, array.dtype, array.shape
        fold(node)
        _mark_origins(node)
        self.nodes.append(node)
        return node

    def finish(self, inputs: list[Value], output_names: list[str]) -> SourceGraph:
        mark_selecting(self.nodes)
        outputs = list(map(self.find, output_names))
        for value in outputs:
            value.is_output = True
        return SourceGraph(self.nodes, inputs, outputs)


def domain_of(name: str) -> str:
    return "" if name == "ai.onnx" else name


def constant_value(name: str, array: np.ndarray) -> Value:
    if array.dtype == object:  # The hash of a subgraph does not cover strings, so none may be folded into it.
        return Value(name, array.dtype, array.shape)
    return Value(name, array.dtype, array.shape, array, from_shapes=True, exact=True)


def array_of(tensor: onnx.TensorProto) -> np.ndarray:
    if tensor.data_type == onnx.TensorProto.STRING:  # onnx would insist on UTF-8
        return np.array(list(tensor.string_data), object).reshape(tuple(tensor.dims))
    return numpy_helper.to_array(tensor)


def dense_array(sparse: onnx.SparseTensorProto) -> np.ndarray:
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
            return array_of(value)
        case AttributeProto.SPARSE_TENSOR:
            return dense_array(value)
    return value


def captured_names(node: onnx.NodeProto) -> list[str]:
    names: list[str] = []
    for body in bodies_of(node):
        own = {"", *(info.name for info in body.input), *(tensor.name for tensor in body.initializer)}
        own.update(sparse.values.name for sparse in body.sparse_initializer)
        own.update(name for inner in body.node for name in inner.output)
        used = [name for inner in body.node for name in (*inner.input, *captured_names(inner))]
        names += [name for name in (*used, *(info.name for info in body.output)) if name not in own]
    return list(dict.fromkeys(names))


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
