"""Makes the ONNX model that an import configuration describes: converted, cut, resized and normalised."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import onnx
from onnx import helper, numpy_helper

from ..._data.frames import Frame, picture_frames, random_frames, raw_frames
from ..._data.image_files import is_image
from ..._data.image_lists import read_image_list
from ..._data.images import Picture, Preprocessing
from ..._data.inputs import Input, declared_shape, model_inputs
from ..._files import Error
from ..interface import Request
from .input_keys import InputPlan, is_channels_last, plan_inputs, resized_shapes
from .keys import Config

_FLOAT = np.dtype(np.float32)
_ENGINE_INTEGERS = tuple(map(np.dtype, (np.uint8, np.int8, np.int16)))
_TO_CHANNELS_LAST, _TO_CHANNELS_FIRST = (0, 2, 3, 1), (0, 3, 1, 2)


@dataclass(frozen=True)
class Prepared:
    model: onnx.ModelProto
    frames: list[Frame]
    images: Preprocessing  # of the first input


def prepare(config: Config) -> Prepared:
    model = _converted(config)
    _resize(model, config)
    originals = model_inputs(model)
    if not originals:
        raise Error(f"{config.model} has no inputs")
    plans = plan_inputs(config, originals)
    for target, plan in zip(originals, plans, strict=True):
        _prepend(model, config, target, plan)
    _order_outputs(model, config)
    return Prepared(model, _frames(config, model_inputs(model), plans), plans[0].images)


def _converted(config: Config) -> onnx.ModelProto:
    inputs, outputs = config.file.names("inDataNamesList"), config.file.names("outDataNamesList")
    request = Request(config.model, config.weights, inputs, outputs, partial(resized_shapes, config))
    model = config.importer.convert(request)
    return _cut(model, config, inputs, outputs) if (inputs or outputs) and not config.importer.cuts else model


def _cut(model: onnx.ModelProto, config: Config, inputs: Sequence[str], outputs: Sequence[str]) -> onnx.ModelProto:
    model = onnx.shape_inference.infer_shapes(model, data_prop=True)
    graph, fed = model.graph, [target.name for target in model_inputs(model)]
    values = {value.name: value for value in (*graph.value_info, *graph.output, *graph.input)}
    writers = {name: index for index, node in enumerate(graph.node) for name in node.output if name}
    for key, names in (("inDataNamesList", inputs), ("outDataNamesList", outputs)):
        for name in names:
            if name not in writers and name not in fed:
                raise config.file.error(key, f"the model has no tensor '{name}'")
        if len(set(names)) < len(names):
            raise config.file.error(key, "a tensor is named twice")

    pending = list(outputs or (value.name for value in graph.output))
    new_outputs = [values.get(name, onnx.ValueInfoProto(name=name)) for name in pending]
    needed = set(pending)
    for name in pending:
        if name in writers and name not in inputs:
            sources = _reads(graph.node[writers[name]]) - needed
            needed |= sources
            pending += sources
    if unused := [name for name in inputs if name not in needed or name in (outputs or ())]:
        raise config.file.error("inDataNamesList", f"no output is computed from '{unused[0]}'")
    if inputs and (left_out := [name for name in fed if name in needed and name not in inputs]):
        raise config.file.error("inDataNamesList", f"the outputs also depend on the input '{left_out[0]}'")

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


def _resize(model: onnx.ModelProto, config: Config) -> None:
    inputs, graph = model_inputs(model), model.graph
    shapes = {
        t.name: shape for t, shape in zip(inputs, resized_shapes(config, inputs), strict=True) if shape != t.shape
    }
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
            f"{config.model} cannot take {sizes}; check inWidth, inHeight and inNumChannels: {error}"
        ) from error


def _unused_name(graph: onnx.GraphProto, wanted: str) -> str:
    taken = {name for node in graph.node for name in (node.name, *node.input, *node.output)}
    taken |= {item.name for item in graph.input} | {item.name for item in graph.initializer}
    while wanted in taken:
        wanted += "_"
    return wanted


def _prepend(model: onnx.ModelProto, config: Config, target: Input, plan: InputPlan) -> None:
    """Put a new input, `<name>_raw`, before the model's own, whose name stays valid for lists of layers."""
    graph, shape = model.graph, target.shape
    normalizes = plan.mean.any() or (plan.scale != 1).any()
    if normalizes and target.dtype != _FLOAT:
        raise Error(f"{config.file.path}: {target} is not float32, so it cannot be normalised or scaled")
    dtype = plan.stored if target.dtype == _FLOAT and plan.stored in _ENGINE_INTEGERS else target.dtype
    steps: list[tuple[str, np.ndarray | None, dict[str, object]]] = []
    if dtype != target.dtype:
        steps.append(("Cast", None, {"to": onnx.TensorProto.FLOAT}))
    last = is_channels_last(config, target)
    if shape and len(shape) == 4 and plan.channels_last != last:
        shape = tuple(shape[axis] for axis in (_TO_CHANNELS_FIRST if last else _TO_CHANNELS_LAST))
        steps.append(("Transpose", None, {"perm": _TO_CHANNELS_LAST if last else _TO_CHANNELS_FIRST}))
    for op_type, values, neutral in (("Sub", plan.mean, 0), ("Mul", plan.scale, 1)):
        if (values != neutral).any():
            if np.abs(values).max() > np.finfo(_FLOAT).max:
                raise Error(f"{config.file.path}: the mean or the scale of {target} is too large")
            steps.append((op_type, values.reshape(() if values.size == 1 else -1 if last else (-1, 1, 1)), {}))
    if not steps:
        return

    source = _unused_name(graph, f"{target.name}_raw")
    declaration = next(value for value in graph.input if value.name == target.name)
    declaration.CopyFrom(helper.make_tensor_value_info(source, helper.np_dtype_to_tensor_dtype(dtype), shape))
    for index, (op_type, operand, attributes) in enumerate(steps):
        name, sources = _unused_name(graph, f"{target.name}/{op_type}"), [source]
        if operand is not None:
            sources.append(_unused_name(graph, f"{name}/operand"))
            graph.initializer.append(numpy_helper.from_array(operand.astype(_FLOAT), sources[1]))
        source = target.name if index == len(steps) - 1 else name
        graph.node.insert(index, helper.make_node(op_type, sources, [source], name, None, None, None, **attributes))
    model.ir_version = max(model.ir_version, 4)


def _order_outputs(model: onnx.ModelProto, config: Config) -> None:
    """Outputs keep their framework's order of axes unless outLayout asks for the other."""
    layouts, graph = config.file.integers("outLayout", (0, 1)), model.graph
    if len(layouts) not in (0, 1, len(graph.output)):
        raise config.file.error("outLayout", f"there are {len(layouts)} values for {len(graph.output)} output(s)")
    for value, last in zip(graph.output, layouts * len(graph.output), strict=False):
        shape = declared_shape(value)
        if shape and len(shape) == 4 and last != bool(config.importer.channels_last):
            order = _TO_CHANNELS_LAST if last else _TO_CHANNELS_FIRST
            name = _unused_name(graph, f"{value.name}_{'nhwc' if last else 'nchw'}")
            graph.node.append(helper.make_node("Transpose", [value.name], [name], name, perm=order))
            sizes = [shape[axis] for axis in order]
            value.CopyFrom(helper.make_tensor_value_info(name, value.type.tensor_type.elem_type, sizes))


def _frames(config: Config, inputs: Sequence[Input], plans: Sequence[InputPlan]) -> list[Frame]:
    if config.data is None:
        return random_frames(inputs, config.frames or 1)
    if config.data_kind == "raw":
        frames = raw_frames(config.data, inputs, [plan.stored for plan in plans])
    else:
        single = config.data_kind == "image" or is_image(config.data)
        pictures = [Picture((config.data,))] if single else read_image_list(config.data, inputs)
        frames = picture_frames(pictures, inputs, [plan.images for plan in plans])
    if not frames:
        raise config.file.error("inData", "the list is empty")
    if config.frames and config.frames > len(frames):
        key = "numSampleInData" if config.older_dialect else "numFrames"
        config.file.note(key, f"{config.data} has only {len(frames)}")
    return frames[: config.frames]
