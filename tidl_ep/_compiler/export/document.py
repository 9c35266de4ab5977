"""A model whose nodes and constants are edited as the reader gives them, and then written out again."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..graph.ir import FLOAT
from ..read.forms.recipe import Names
from ..read.reader import read_graph
from ..read.source import Node, Value


class Document:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, self.graph = model, read_graph(model, with_plain_form=False)
        self.names = Names(_names_in(model.graph))

    def set_constant(self, node: Node, position: int, array: np.ndarray) -> None:
        """Other readers of the old constant keep it."""
        old = node.optional(position)
        if old and old.consumers == [node] and node.inputs.count(old) == 1 and not old.is_output:
            name = old.name
        else:
            name = self.names.new(old.name if old else f"{node.name}/bias")
        node.inputs += [None] * (position + 1 - len(node.inputs))
        node.inputs[position] = Value(name, FLOAT, array.shape, array.astype(FLOAT), from_shapes=True, consumers=[node])

    def written(
        self, protos: Sequence[onnx.NodeProto] | None = None, arrays: Mapping[str, np.ndarray] | None = None
    ) -> onnx.ModelProto:
        """With the graph's own nodes, or with others that may also read `arrays`."""
        graph, source = self.graph, self.model.graph
        protos = list(map(proto_of, graph.nodes)) if protos is None else protos
        computed = {name for proto in protos for name in proto.output}
        captured = [value for node in graph.nodes for value in node.captured]
        needed = {name for proto in protos for name in proto.input} | {value.name for value in captured + graph.outputs}
        needed -= computed
        values = [value for node in graph.nodes for value in node.reads] + graph.outputs
        constants = {value.name: value.constant for value in values if value.constant is not None} | dict(arrays or {})
        inputs = {value.name for value in graph.inputs}

        result = helper.make_graph(
            protos,
            source.name or "model",
            [info for info in source.input if info.name in inputs],
            list(map(_with_shape, source.output, graph.outputs)),
            [numpy_helper.from_array(array, name) for name, array in constants.items() if name in needed],
            source.doc_string,
            [info for info in source.value_info if info.name in computed],
        )
        result.initializer.extend(t for t in source.initializer if t.name in needed and t.name not in constants)
        kept = {
            field.name: value
            for field, value in self.model.ListFields()
            if field.name not in ("graph", "training_info")
        }
        return onnx.ModelProto(graph=result, **kept)


def proto_of(node: Node) -> onnx.NodeProto:
    proto = onnx.NodeProto()
    proto.CopyFrom(node.proto)
    proto.input[:] = [value.name if value else "" for value in node.inputs]
    proto.output[:] = [value.name if value else "" for value in node.outputs]
    return proto


def _with_shape(info: onnx.ValueInfoProto, value: Value) -> onnx.ValueInfoProto:
    """ONNX Runtime takes an output without one, but ONNX's checker does not."""
    if info.type.tensor_type.HasField("shape") or value.dtype is None or value.known_shape is None:
        return info
    return helper.make_tensor_value_info(info.name, helper.np_dtype_to_tensor_dtype(value.dtype), value.known_shape)


def _names_in(graph: onnx.GraphProto) -> Iterator[str]:
    yield from (item.name for item in (*graph.input, *graph.initializer))
    yield from (sparse.values.name for sparse in graph.sparse_initializer)
    for node in graph.node:
        yield from (node.name, *node.output)
        for attribute in node.attribute:
            yield from _names_in(attribute.g)
