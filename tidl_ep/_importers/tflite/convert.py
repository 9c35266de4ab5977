"""Walks a TFLite network. Inputs and outputs keep their names, types and order of axes."""

from collections.abc import Sequence

import numpy as np
import onnx

from ..._data.inputs import Input
from ..._files import Error
from ..interface import END_EARLIER, Request
from ..onnx_graph import ConversionError, OnnxGraph, Shape
from .operation import FLOAT, Conversion, Operation, Value, native, require
from .operators import CONVERTERS
from .reader import Network, Operator, Tensor, read_network

_OPEN_SIZES = "; the inputs have open sizes, which `tidl-ep convert --shape`, or inWidth and inHeight, can settle"


def convert_tflite(request: Request) -> onnx.ModelProto:
    network, path = read_network(request.path), request.path
    inputs = _named(network, request, request.inputs) or list(dict.fromkeys(network.inputs))
    outputs = _named(network, request, request.outputs) or list(dict.fromkeys(network.outputs))
    if not outputs:
        raise Error(f"{path} has no outputs")
    operators = _needed_for(outputs, inputs, network.operators)
    _refuse_unsupported(request, operators, [*inputs, *outputs])

    graph = OnnxGraph(_opset(network))
    # Names may be empty or repeated. The ends choose first.
    tensors = dict.fromkeys((*inputs, *outputs, *network.tensors))
    conversion = Conversion(graph, {tensor: graph.new_name(tensor.name or "tensor") for tensor in tensors}, set(inputs))
    declared = [Input(conversion.names[tensor], tensor.dtype, _input_shape(tensor)) for tensor in inputs]
    shapes = request.resize(declared)
    subject = ""
    try:
        with np.errstate(all="ignore"):
            for tensor, shape in zip(inputs, shapes, strict=True):
                subject = f"the input '{tensor.name}'"
                _enter(_end(conversion, tensor), shape or ())
            for operator in operators:
                subject = f"the {operator.kind} that writes '{operator.outputs[0].name}'"
                _convert_operator(Operation(conversion, operator))
            results: dict[Tensor, str] = {}
            for tensor in outputs:
                subject = f"the output '{tensor.name}'"
                results[tensor] = _leave(_end(conversion, tensor), set(results.values()))
    except ConversionError as error:
        hint = _OPEN_SIZES if any(None in (shape or ()) for shape in shapes) else ""
        raise Error(f"{path}: {subject}: {error}{hint}") from error
    return _model(conversion, inputs, results)


def _named(network: Network, request: Request, names: Sequence[str]) -> list[Tensor]:
    by_name = {tensor.name: tensor for tensor in network.tensors}
    for name in names:
        if name not in by_name:
            raise Error(f"{request.path} has no tensor '{name}'")
    return [by_name[name] for name in dict.fromkeys(names)]


def _needed_for(outputs: list[Tensor], inputs: list[Tensor], operators: list[Operator]) -> list[Operator]:
    needed, given, kept = set(outputs), set(inputs), []
    for operator in reversed(operators):
        if any(tensor in needed and tensor not in given for tensor in operator.outputs):
            needed.update(filter(None, operator.inputs))
            kept.append(operator)
    return kept[::-1]


def _refuse_unsupported(request: Request, operators: list[Operator], ends: list[Tensor]) -> None:
    unknown = {op.kind: op.outputs[0].name for op in reversed(operators) if op.kind not in CONVERTERS}
    if "edgetpu-custom-op" in unknown:
        raise Error(f"{request.path} is compiled for the Edge TPU (edgetpu-custom-op); use the model from before that")
    if unknown:
        listed = ", ".join(f"{kind} (at '{name}')" for kind, name in sorted(unknown.items())[:20])
        raise Error(f"{request.path} has operators that are not supported: {listed}; {END_EARLIER}")
    for tensor in (*ends, *(tensor for op in operators for tensor in (*op.inputs, *op.outputs))):
        if tensor and tensor.obstacle:
            raise Error(f"{request.path}: the tensor '{tensor.name}' {tensor.obstacle}, which is not supported")


def _opset(network: Network) -> int:
    """16-bit codes need 21, but at 21 ONNX Runtime's CPU provider spoils int8 models as it optimises them."""
    wide = any(t.quantization and t.dtype.itemsize == 2 for t in network.tensors)
    return 21 if wide or any(op.kind == "FAKE_QUANT" for op in network.operators) else 20


def _input_shape(tensor: Tensor) -> Shape:
    """An open batch size is the stored one, as in an interpreter."""
    return (*(max(size, 1) for size in tensor.shape[:1]), *tensor.open_shape[1:])


def _end(conversion: Conversion, tensor: Tensor) -> Operation:
    return Operation(conversion, Operator("", [tensor], [tensor], {}, b""))


def _enter(op: Operation, shape: Shape) -> None:
    tensor = op.tensor(0)
    require(0 not in shape and tensor.constant is None, "it is empty or constant")
    op.graph.declare(op.name, shape, tensor.dtype)
    if tensor.quantization:
        require(tensor.quantization.scales.size == 1 and tensor.dtype.itemsize <= 2, "its format is not supported")
        real = op.dequantized(op.name, tensor.quantization)
    else:
        real = op.cast(op.name, FLOAT) if tensor.dtype.kind == "f" else op.name
    op.conversion.values[tensor] = Value(real, native(len(shape)))


def _convert_operator(op: Operation) -> None:
    first = len(op.graph.nodes)
    converted = CONVERTERS[op.operator.kind](op)
    own = [node.name for node in op.graph.nodes[first:] if node.op_type not in ("Transpose", "DequantizeLinear")]
    op.conversion.node_names |= dict.fromkeys(own[:1], op.name)
    if converted is None:
        return
    results, tensors = converted if isinstance(converted, list) else [converted], op.operator.outputs
    require(len(results) == len(tensors), f"it has {len(tensors)} outputs, but computes {len(results)}")
    for tensor, result in zip(tensors, results, strict=True):
        require(tensor.constant is None, "it writes a constant")
        if tensor not in op.conversion.inputs:  # or else the network is cut here
            require(tensor not in op.conversion.values, "another operator writes that tensor too")
            op.conversion.values[tensor] = _in_format(op, tensor, result)
            op.conversion.writers[tensor] = op


def _in_format(op: Operation, tensor: Tensor, result: Value | str) -> Value:
    name = result if isinstance(result, str) else result.name
    shape, dtype = op.graph.shapes[name], op.graph.dtypes[name]
    shape = (None,) * len(tensor.shape) if shape is None else shape
    order = native(len(shape)) if isinstance(result, str) else result.order
    require(len(order) == len(shape), "its inputs and parameters do not fit together")
    if len(shape) == len(tensor.shape) and tensor.open_shape[1:] != tensor.shape[1:]:
        # What follows from a computed shape, only the file can tell.
        shape = tuple(size or tensor.open_shape[axis] or None for size, axis in zip(shape, order, strict=True))
    op.graph.declare(name, shape, dtype)
    if tensor.quantization and dtype == FLOAT:
        return Value(op.dequantized(op.quantized(name, tensor.quantization), tensor.quantization), order)
    kinds = {dtype.kind, tensor.dtype.kind}
    require(not tensor.quantization or tensor.dtype.itemsize > 2, "it gives a scale to integers that have none")
    require(len(kinds) == 1 or kinds == {"i", "u"}, f"it computes {dtype}, but its output is {tensor.dtype}")
    return Value(name if dtype.kind == "f" else op.cast(name, tensor.dtype), order)


def _leave(op: Operation, taken: set[str]) -> str:
    tensor, result = op.operator.outputs[0], op.read()
    if tensor.quantization and op.dtype() == FLOAT:
        return op.quantized(result, tensor.quantization)
    result = op.cast(result, tensor.dtype)
    is_another = result in taken or (result != op.name and result in op.conversion.names.values())
    return op.graph.add(op.name, "Identity", result)[0] if is_another or result in op.graph.constants else result


def _model(conversion: Conversion, inputs: list[Tensor], results: dict[Tensor, str]) -> onnx.ModelProto:
    """A TFLite tensor's name goes to the ONNX tensor that holds it, and to the first node of its operator."""
    names, sources = conversion.names, [conversion.names[tensor] for tensor in inputs]
    fed = conversion.inputs
    tensor_names = {name: name for name in sources}
    tensor_names |= {result: names[tensor] for tensor, result in results.items() if tensor not in fed}
    for tensor, value in conversion.values.items():
        if tensor not in results and tensor not in fed:
            tensor_names.setdefault(value.name, names[tensor])
    return conversion.graph.model("tflite", sources, list(results.values()), tensor_names, conversion.node_names)
