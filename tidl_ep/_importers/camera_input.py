"""Makes a model take a camera's frames, by putting their preparation in front of it in standard operators."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper, version_converter

from .._data.cameras import LUMA, MAX_SIDE, METADATA_PREFIX, NODE_MARK, Camera, Intake, Size
from .._data.images import Preprocessing, image_axes, window_of
from .._data.inputs import Input, model_inputs
from .._files import Error

_LEAST_OPSET = 11  # the first whose Resize takes sizes, and places samples as OpenCV does
_TO_CHANNELS_FIRST, _TO_CHANNELS_LAST = (0, 3, 1, 2), (0, 2, 3, 1)


def with_camera_input(model: onnx.ModelProto, camera: Camera, rule: Preprocessing) -> onnx.ModelProto:
    """The image input keeps its name. Others of its very shape, as in stereo, take frames too."""
    if rule.keep_values:
        raise Error("--keep-values is for images of more than 8 bits, and a camera's frames here are bytes")
    inputs = model_inputs(model)
    if any(target.intake for target in inputs):
        raise Error("the model takes a camera's frames already; leave out --input-format, or start from the original")
    images = sorted(filter(_takes_pictures, inputs), key=lambda target: -image_axes(target)[1])
    if not images:
        raise Error(
            f"--input-format needs an input for images of 1 or 3 channels; there is {', '.join(map(str, inputs))}"
        )
    model = _upgraded(model)
    for target in images:
        if (target.shape, target.dtype) == (images[0].shape, images[0].dtype):
            _Front(model, target).build(camera, rule)
    return model


def _takes_pictures(target: Input) -> bool:
    try:
        return image_axes(target)[1] in (1, 3) and target.dtype.kind in "fiu"
    except Error:
        return False


def _opset(model: onnx.ModelProto) -> int:
    return max((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), default=0)


def _upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    if not _opset(model):
        model.opset_import.append(helper.make_opsetid("", _LEAST_OPSET))
    elif (opset := _opset(model)) < _LEAST_OPSET:
        try:
            model = version_converter.convert_version(model, _LEAST_OPSET)
        except (RuntimeError, version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
            raise Error(
                f"--input-format needs opset {_LEAST_OPSET}; export the model again, since ONNX cannot convert it "
                f"from {opset}: {error}"
            ) from error
    if model.ir_version < 4:  # which had to list its weights as inputs; later ones would take them for variables
        weights = {tensor.name for tensor in model.graph.initializer}
        for value in [value for value in model.graph.input if value.name in weights]:
            model.graph.input.remove(value)
    model.ir_version = max(model.ir_version, 6)
    return model


class _Front:
    """The nodes before one input, in the order that the compiler gathers into one layer. They work on NCHW."""

    def __init__(self, model: onnx.ModelProto, target: Input) -> None:
        self._model, self._target = model, target
        self._batch, self._channels, self._height, self._width = image_axes(target)
        self._nodes: list[onnx.NodeProto] = []
        self._prefix = target.name + NODE_MARK

    def build(self, camera: Camera, rule: Preprocessing) -> None:
        size = self._network_size(camera, rule)
        camera = replace(camera, size=(frame := camera.size or size))
        left, top, right, bottom = window_of(frame, size, rule)
        resized = round(right - left), round(bottom - top)
        if max(resized) > MAX_SIDE or self._target.is_too_large((*frame, 3)):
            raise Error(f"frames of {frame[0]}x{frame[1]}, resized to {resized[0]}x{resized[1]}, are too large")
        left, top = round(left), round(top)
        pads = top, left, size[1] - top - resized[1], size[0] - left - resized[0]

        matrix, bias = self._colours(camera, rule.bgr)
        is_swap = camera.format != "nv12" and matrix.shape == (3, 3) and matrix[0, 0] == 0
        mixes = not np.array_equal(matrix, np.eye(self._channels)) and not (
            is_swap and resized == frame and not any(pads)
        )
        planes = self._planes(camera, frame)
        if mixes or any(pads) or resized != frame:
            planes = [
                self._resized(plane, channels, resized)
                for plane, channels in zip(planes, (1, 2) if len(planes) > 1 else (camera.channels,), strict=True)
            ]
        x = self._op("Concat", *planes, axis=1) if len(planes) > 1 else planes[0]
        if mixes:
            x = self._op("Conv", x, matrix[..., None, None].astype(np.float32), bias.astype(np.float32))
            x = self._op("Clip", x, np.float32(0), np.float32(255))
        if any(pads):
            x = self._op("Pad", x, np.array([0, 0, *pads[:2], 0, 0, *pads[2:]]), np.float32(rule.pad_value))
        x = self._as_input(x, rule, size, swaps=is_swap and not mixes)
        self._attach(x, Intake(camera, size, (left, top, left + resized[0], top + resized[1])), camera.shape(frame))

    def _network_size(self, camera: Camera, rule: Preprocessing) -> Size:
        wanted = rule.size or camera.size or (0, 0)
        size = self._width or wanted[0], self._height or wanted[1]
        if not 0 < min(size) <= max(size) <= MAX_SIDE:
            raise Error(f"{self._target} needs sides of 1 to {MAX_SIDE} pixels; give --frame-size, and perhaps --size")
        if rule.size and rule.size != size:
            raise Error(f"the size {wanted[0]}x{wanted[1]} does not fit {self._target}")
        if (outer := rule.resize_to) and (outer[0] < size[0] or outer[1] < size[1]):
            raise Error(f"cannot crop {size[0]}x{size[1]} from an image that is resized to {outer[0]}x{outer[1]}")
        return size

    def _colours(self, camera: Camera, bgr: bool) -> tuple[np.ndarray, np.ndarray]:
        """The matrix and the bias that make the network's channels from the frame's."""
        if camera.format == "gray":
            return np.ones((self._channels, 1)), np.zeros(self._channels)
        encoding, offsets = camera.from_rgb()
        matrix = np.linalg.inv(encoding).round(7)
        if self._channels == 1:
            matrix = np.array([LUMA["bt601"]]) @ matrix
        matrix = matrix[::-1] if bgr else matrix
        return matrix, -matrix @ offsets

    def _planes(self, camera: Camera, frame: Size) -> list[str]:
        (width, height), planes = frame, [self._target.name]
        if camera.format == "nv12":
            cuts = (0, height, (height, width, 1)), (height, height * 3 // 2, (height // 2, width // 2, 2))
            planes = [
                self._op(
                    "Reshape",
                    self._op("Slice", planes[0], *np.array([[start], [end], [1]])),
                    np.array([self._batch, *shape]),
                )
                for start, end, shape in cuts
            ]
        return [
            self._op("Transpose", self._op("Cast", x, to=onnx.TensorProto.FLOAT), perm=_TO_CHANNELS_FIRST)
            for x in planes
        ]

    def _resized(self, x: str, channels: int, size: Size) -> str:
        absent: Any = "" if _opset(self._model) >= 13 else np.zeros(0, np.float32)
        return self._op("Resize", x, absent, absent, np.array([self._batch, channels, size[1], size[0]]), mode="linear")

    def _as_input(self, x: str, rule: Preprocessing, size: Size, swaps: bool) -> str:
        """Normalised, and in the input's order and type. A swap comes last, where a convolution absorbs it."""
        target = self._target
        mean, scale = (
            self._per_channel(name, numbers) for name, numbers in (("mean", rule.mean), ("scale", rule.scale))
        )
        if target.dtype.kind != "f":
            mean, scale = self._for_codes(mean, scale)
        for op_type, numbers, neutral in (("Sub", mean, 0), ("Mul", scale, 1)):
            if (numbers != neutral).any():
                x = self._op(op_type, x, numbers[:: -1 if swaps else 1].astype(np.float32).reshape(1, -1, 1, 1))
        if swaps:
            x = self._op("Gather", x, np.array([2, 1, 0]), axis=1)
        if target.channels_last:
            x = self._op("Transpose", x, perm=_TO_CHANNELS_LAST)
        if target.shape and len(target.shape) == 3:
            x = self._op(
                "Reshape", x, np.array([size[1], size[0], -1] if target.channels_last else [-1, size[1], size[0]])
            )
        if target.dtype.kind != "f":
            step, zero_point = target.code_format or (1, 0)
            return self._op("QuantizeLinear", x, np.float32(step), np.array(zero_point, target.dtype))
        return (
            x if target.dtype == np.float32 else self._op("Cast", x, to=helper.np_dtype_to_tensor_dtype(target.dtype))
        )

    def _per_channel(self, name: str, numbers: Sequence[float]) -> np.ndarray:
        if len(numbers) not in (1, self._channels):
            raise Error(f"the {name} has {len(numbers)} numbers, but {self._target} has {self._channels} channels")
        return np.array(numbers, np.float64)

    def _for_codes(self, mean: np.ndarray, scale: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As for images: flags that give the input's integers mean those, and others what the integers stand for."""
        target = self._target
        if target.dtype.itemsize > 1:
            raise Error(f"--input-format cannot feed {target}; it needs an input of floats or bytes")
        if target.dtype == np.int8 and not mean.any() and (scale == 1).all():
            mean = np.array([128.0])
        limits, possible = np.iinfo(target.dtype), (np.arange(256)[:, None] - mean) * scale
        if np.array_equal(possible, np.rint(possible).clip(limits.min, limits.max)):
            step, zero_point = target.code_format or (1, 0)
            return mean + zero_point / np.where(scale == 0, 1, scale), scale * step
        if target.code_format is None:
            raise Error(f"{target} cannot hold pixels after this mean and scale; leave those out")
        return mean, scale

    def _attach(self, last: str, intake: Intake, shape: tuple[int, ...]) -> None:
        graph, name = self._model.graph, self._target.name
        _rename_reads(graph, name, last)
        for value in [value for value in graph.value_info if value.name == name]:
            graph.value_info.remove(value)
        frames = helper.make_tensor_value_info(name, onnx.TensorProto.UINT8, (self._batch, *shape))
        next(value for value in graph.input if value.name == name).CopyFrom(frames)
        for position, node in enumerate(self._nodes):
            graph.node.insert(position, node)
        self._model.metadata_props.add(key=METADATA_PREFIX + name, value=intake.to_json())

    def _op(self, op_type: str, *operands: str | np.ndarray | np.generic, **attributes: Any) -> str:
        name, inputs = f"{self._prefix}/{op_type}_{len(self._nodes)}", []
        for position, operand in enumerate(operands):
            inputs.append(operand if isinstance(operand, str) else f"{name}/{position}")
            if not isinstance(operand, str):
                self._model.graph.initializer.append(numpy_helper.from_array(np.asarray(operand), inputs[-1]))
        self._nodes.append(helper.make_node(op_type, inputs, [name], name, **attributes))
        return name


def _bodies(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _rename_reads(graph: onnx.GraphProto, old: str, new: str) -> None:
    for node in graph.node:
        node.input[:] = [new if name == old else name for name in node.input]
        for body in _bodies(node):
            if old not in {value.name for value in body.input}:
                _rename_reads(body, old, new)
    for value in graph.output:
        value.name = new if value.name == old else value.name
