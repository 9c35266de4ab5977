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
from ..editing import CutError
from ..formats import convert_model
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
    try:
        return convert_model(config.importer, request)
    except CutError as error:
        raise config.file.error("inDataNamesList" if error.at_inputs else "outDataNamesList", str(error)) from error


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
    takes_codes = normalizes and target.dtype != _FLOAT
    if takes_codes and target.code_format is None:
        problem = "is not float32 and has no scale of its own, so it cannot be normalised or scaled"
        raise Error(f"{config.file.path}: {target} {problem}")
    dtype = target.dtype
    if takes_codes or dtype == _FLOAT:
        dtype = plan.stored if plan.stored in _ENGINE_INTEGERS else _FLOAT
    steps: list[tuple[str, list[np.ndarray], dict[str, object]]] = []
    if dtype != _FLOAT and (takes_codes or dtype != target.dtype):
        steps.append(("Cast", [], {"to": onnx.TensorProto.FLOAT}))
    last = is_channels_last(config, target)
    if shape and len(shape) == 4 and plan.channels_last != last:
        shape = tuple(shape[axis] for axis in (_TO_CHANNELS_FIRST if last else _TO_CHANNELS_LAST))
        steps.append(("Transpose", [], {"perm": _TO_CHANNELS_LAST if last else _TO_CHANNELS_FIRST}))
    for op_type, values, neutral in (("Min", plan.ceiling, np.inf), ("Sub", plan.mean, 0), ("Mul", plan.scale, 1)):
        if (values != neutral).any():
            if np.abs(values).max() > np.finfo(_FLOAT).max:
                raise Error(f"{config.file.path}: the mean or the scale of {target} is too large")
            by_channel = values.reshape(() if values.size == 1 else -1 if last else (-1, 1, 1))
            steps.append((op_type, [by_channel.astype(_FLOAT)], {}))
    if takes_codes and target.code_format:
        scale, zero_point = target.code_format
        steps.append(("QuantizeLinear", [np.array(scale, _FLOAT), np.array(zero_point, target.dtype)], {}))
    if not steps:
        return

    source = _unused_name(graph, f"{target.name}_raw")
    declaration = next(value for value in graph.input if value.name == target.name)
    declaration.CopyFrom(helper.make_tensor_value_info(source, helper.np_dtype_to_tensor_dtype(dtype), shape))
    for index, (op_type, operands, attributes) in enumerate(steps):
        name, sources = _unused_name(graph, f"{target.name}/{op_type}"), [source]
        for operand in operands:
            sources.append(_unused_name(graph, f"{name}/operand"))
            graph.initializer.append(numpy_helper.from_array(operand, sources[-1]))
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
