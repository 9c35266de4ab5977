"""Cuts an ONNX model at named tensors, and changes the sizes of its inputs."""

from collections.abc import Sequence

import onnx
from onnx import helper

from .._data.inputs import model_inputs
from .._files import Error
from .interface import Request


class CutError(Error):
    def __init__(self, at_inputs: bool, problem: str) -> None:
        super().__init__(problem)
        self.at_inputs = at_inputs


def cut(model: onnx.ModelProto, inputs: Sequence[str], outputs: Sequence[str]) -> onnx.ModelProto:
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    graph, fed = model.graph, [target.name for target in model_inputs(model)]
    values = {value.name: value for value in (*graph.value_info, *graph.output, *graph.input)}
    writers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    for at_inputs, names in ((True, inputs), (False, outputs)):
        for name in names:
            if name not in writers and name not in fed:
                raise CutError(at_inputs, f"the model has no tensor '{name}'")
        if len(set(names)) < len(names):
            raise CutError(at_inputs, "a tensor is named twice")

    pending = list(outputs or (value.name for value in graph.output))
    new_outputs = [values.get(name, onnx.ValueInfoProto(name=name)) for name in pending]
    needed = set(pending)
    for name in pending:
        if name in writers and name not in inputs:
            sources = _reads(graph.node[writers[name]]) - needed
            needed |= sources
            pending += sources
    if unused := [name for name in inputs if name not in needed or name in (outputs or ())]:
        raise CutError(True, f"no output is computed from '{unused[0]}'")
    if inputs and (left_out := [name for name in fed if name in needed and name not in inputs]):
        raise CutError(True, f"the outputs also depend on the input '{left_out[0]}'")

    kept = sorted({writers[name] for name in needed.difference(inputs) if name in writers})
    untyped = helper.make_tensor_type_proto(onnx.TensorProto.FLOAT, None)
    names = inputs or [name for name in fed if name in needed]
    new_inputs = [values.get(name, helper.make_value_info(name, untyped)) for name in names]
    weights = [tensor for tensor in graph.initializer if tensor.name in needed]
    nodes, sparse = [graph.node[index] for index in kept], list(graph.sparse_initializer)
    graph.CopyFrom(helper.make_graph(nodes, graph.name, new_inputs, new_outputs, weights, sparse_initializer=sparse))
    model.ir_version = max(model.ir_version, 4)  # from which weights need not be inputs
    return model


def _reads(node: onnx.NodeProto) -> set[str]:
    """Its inputs, and whatever its bodies might take from outside."""
    bodies = [attribute.g for attribute in node.attribute if attribute.HasField("g")]
    results = {value.name for body in bodies for value in body.output}
    return results.union(node.input, *(_reads(inner) for body in bodies for inner in body.node))


def resize(model: onnx.ModelProto, request: Request) -> None:
    inputs, graph = model_inputs(model), model.graph
    shapes = {t.name: shape for t, shape in zip(inputs, request.resize(inputs), strict=True) if shape != t.shape}
    if not shapes:
        return
    for value in graph.input:
        if value.name in shapes:
            value.type.CopyFrom(helper.make_tensor_type_proto(value.type.tensor_type.elem_type, shapes[value.name]))
    del graph.value_info[:]
    for value in graph.output:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    try:
        model.CopyFrom(onnx.shape_inference.infer_shapes(model, strict_mode=True, data_prop=True))
    except onnx.shape_inference.InferenceError as error:
        sizes = ", ".join(str(target) for target in model_inputs(model))
        raise Error(
            f"{request.path} cannot take {sizes}; check --shape, or inWidth, inHeight and inNumChannels: {error}"
        ) from error
