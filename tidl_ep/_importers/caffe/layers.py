"""Caffe's layers as ONNX nodes. A converter returns one tensor for each top."""

import math
from collections.abc import Callable
from functools import reduce
from itertools import pairwise

import numpy as np
import onnx

from .graph import Layer
from .prototxt import Message

Converter = Callable[[Layer], str | list[str]]
CONVERTERS: dict[str, Converter] = {}
MANY_BOTTOMS = {"concat": None, "eltwise": None, "scale": (1, 2), "bias": (1, 2), "crop": (2,), "axpy": (3,)}


def canonical(layer_type: str) -> str:
    """The older format spells InnerProduct as INNER_PRODUCT."""
    return layer_type.replace("_", "").lower()


def converts(*layer_types: str) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(map(canonical, layer_types), converter))
        return converter

    return register


def _pair(layer: Layer, parameters: Message, name: str, default: int, least: int) -> list[int]:
    """Height and width, from `stride`, two of them, or `stride_h` and `stride_w`."""
    both = parameters.integers(name, least) or [default]
    layer.require(len(both) <= 2, f"{name} has {len(both)} values; only 2-D layers are supported")
    stem = name.removesuffix("_size")
    pair = [parameters.integer(f"{stem}_h", both[0], least), parameters.integer(f"{stem}_w", both[-1], least)]
    layer.require(min(pair) >= least, f"{name} is missing")
    return pair


def _convolve(layer: Layer, op_type: str, default_groups: int) -> str:
    parameters, channels = layer.message.child("convolution_param"), layer.image_shape()[1]
    outputs, groups = parameters.integer("num_output", 0, 1), parameters.integer("group", default_groups, 1)
    layer.require(outputs, "num_output is missing")
    layer.require(layer.axis(parameters, 1) == 1, "only axis 1 is supported")
    layer.require(channels % groups == outputs % groups == 0, f"{groups} groups do not divide its channels")
    kernel = _pair(layer, parameters, "kernel_size", 0, 1)
    leading = (outputs, channels // groups) if op_type == "Conv" else (channels, outputs // groups)
    return layer.node(
        op_type,
        layer.x,
        layer.blob(0, *leading, *kernel),
        *([layer.blob(1, outputs)] if parameters.flag("bias_term", True) else []),
        kernel_shape=kernel,
        group=groups,
        strides=_pair(layer, parameters, "stride", 1, 1),
        dilations=_pair(layer, parameters, "dilation", 1, 1),
        pads=_pair(layer, parameters, "pad", 0, 0) * 2,
    )


converts("Convolution")(lambda layer: _convolve(layer, "Conv", 1))
converts("Deconvolution")(lambda layer: _convolve(layer, "ConvTranspose", 1))
converts("ConvolutionDepthwise", "DepthwiseConvolution")(lambda layer: _convolve(layer, "Conv", layer.image_shape()[1]))


@converts("InnerProduct")
def _inner_product(layer: Layer) -> str:
    parameters = layer.message.child("inner_product_param")
    axis, outputs = layer.axis(parameters, 1), parameters.integer("num_output", 0, 1)
    depth = math.prod(layer.shape[axis:])
    weights = layer.blob(0, depth, outputs).T if parameters.flag("transpose", False) else layer.blob(0, outputs, depth)
    bias = [layer.blob(1, outputs)] if parameters.flag("bias_term", True) else []
    y = layer.node("Gemm", layer.node("Flatten", layer.x, axis=axis), weights, *bias, transB=1)
    return y if axis == 1 else layer.node("Reshape", y, [*layer.shape[:axis], outputs])


@converts("Pooling")
def _pooling(layer: Layer) -> str:
    parameters, sizes = layer.message.child("pooling_param"), layer.image_shape()[2:]
    op_type = "MaxPool" if parameters.choice("pool", ["MAX", "AVE"], "MAX") == "MAX" else "AveragePool"
    strides, pads = _pair(layer, parameters, "stride", 1, 1), _pair(layer, parameters, "pad", 0, 0)
    rounding = parameters.choice("round_mode", ["CEIL", "FLOOR"], "CEIL")
    round_up = parameters.flag("ceil_mode", rounding == "CEIL")
    if parameters.flag("global_pooling", False):
        return layer.node(f"Global{op_type}", layer.x)
    kernel = _pair(layer, parameters, "kernel_size", 0, 1)
    # ONNX's ceil_mode has changed its meaning over time, so the last window's overhang is explicit padding.
    ends, counted = [], []
    for size, window, stride, pad in zip(sizes, kernel, strides, pads, strict=True):
        layer.require(
            pad < window < size + 2 * pad + stride, f"a window of {window} does not fit its input and padding"
        )
        starts = range(0, min(size + 2 * pad - window + (stride if round_up else 1), size + pad), stride)
        layer.require(starts, f"a window of {window} does not fit its input")
        ends.append(max(0, starts[-1] + window - size - pad))
        counted.append((len(starts), min(window, size + 2 * pad - starts[-1]) / window))
    attributes = {"kernel_shape": kernel, "strides": strides, "pads": pads + ends}
    if op_type == "MaxPool" or not any(pads):
        return layer.node(op_type, layer.x, **attributes)
    # Caffe's average counts the padding, but not the overhang.
    y = layer.node(op_type, layer.x, count_include_pad=1, **attributes)
    for (count, share), shape in zip(counted, ((-1, 1), (-1,)), strict=True):
        if share < 1:
            y = layer.node("Mul", y, np.append(np.ones(count - 1), 1 / share).reshape(shape))
    return y


@converts("ReLU")
def _relu(layer: Layer) -> str:
    slope = layer.message.child("relu_param").number("negative_slope", 0)
    return layer.node("LeakyRelu", layer.x, alpha=slope) if slope else layer.node("Relu", layer.x)


converts("ReLU6")(lambda layer: layer.node("Clip", layer.x, 0.0, 6.0))
converts("Sigmoid")(lambda layer: layer.node("Sigmoid", layer.x))
converts("TanH")(lambda layer: layer.node("Tanh", layer.x))
converts("AbsVal")(lambda layer: layer.node("Abs", layer.x))
converts("BNLL")(lambda layer: layer.node("Softplus", layer.x))
converts("ELU")(lambda layer: layer.node("Elu", layer.x, alpha=layer.message.child("elu_param").number("alpha", 1)))
converts("Split")(lambda layer: [layer.node("Identity", layer.x) for _ in range(layer.top_count)])


@converts("Dropout")
def _dropout(layer: Layer) -> str:
    parameters = layer.message.child("dropout_param")
    kept = 1 - parameters.number("dropout_ratio", 0.5)
    return layer.node("Identity", layer.x) if parameters.flag("scale_train", True) else layer.node("Mul", layer.x, kept)


@converts("Clip")
def _clip(layer: Layer) -> str:
    parameters = layer.message.child("clip_param")
    layer.require("min" in parameters and "max" in parameters, "min and max must both be given")
    return layer.node("Clip", layer.x, parameters.number("min", 0), parameters.number("max", 0))


@converts("Swish")
def _swish(layer: Layer) -> str:
    beta = layer.message.child("swish_param").number("beta", 1)
    return layer.node("Mul", layer.x, layer.node("Sigmoid", layer.node("Mul", layer.x, beta)))


@converts("Power")
def _power(layer: Layer) -> str:
    parameters = layer.message.child("power_param")
    y = layer.node("Add", layer.node("Mul", layer.x, parameters.number("scale", 1)), parameters.number("shift", 0))
    power = parameters.number("power", 1)
    return y if power == 1 else layer.node("Pow", y, power)


def _channel_values(layer: Layer, index: int, shared: bool) -> np.ndarray:
    layer.require(len(layer.shape) >= 2, "its input has no channels")
    return layer.blob(index, 1 if shared else layer.shape[1], *[1] * (len(layer.shape) - 2))


@converts("PReLU")
def _prelu(layer: Layer) -> str:
    shared = layer.message.child("prelu_param").flag("channel_shared", False)
    return layer.node("PRelu", layer.x, _channel_values(layer, 0, shared))


@converts("BatchNorm")
def _batch_norm(layer: Layer) -> str:
    parameters = layer.message.child("batch_norm_param")
    layer.require(parameters.flag("use_global_stats", True), "use_global_stats is false, which is for training")
    # NVIDIA's and TI's forks add a scale and a bias: behind the statistics, or in earlier versions before them.
    affine = parameters.flag("scale_bias", False) or len(layer.blobs) == 5
    first = 2 if len(layer.blobs) == 5 and layer.blobs[2].size > 1 else 0
    mean, variance = (_channel_values(layer, first + i, shared=False).ravel() for i in range(2))
    scale, bias = np.ones_like(mean), np.zeros_like(mean)
    if affine:
        scale, bias = (layer.blob((0 if first else 3) + i, mean.size) for i in range(2))
    if first or not affine:  # sums, with their weight; the later forks store plain averages
        count = float(layer.blob(first + 2, 1)[0])
        mean, variance = (values * (1 / count if count else 0) for values in (mean, variance))
    epsilon = parameters.number("eps", 1e-5)
    return layer.node("BatchNormalization", layer.x, scale, bias, mean, variance, epsilon=epsilon)


def _aligned_operand(layer: Layer, parameters: Message, blob: int) -> str | np.ndarray:
    """The second bottom or a blob, shaped to line up with the first bottom from `axis` on."""
    axis, count = layer.axis(parameters, 1), parameters.integer("num_axes", 1, -1)
    if len(layer.bottoms) == 2:
        sizes = layer.graph.shapes[layer.bottoms[1]]
    else:
        sizes = layer.shape[axis:] if count < 0 else layer.shape[axis : axis + count]
    shape = [*sizes, *[1] * (len(layer.shape) - axis - len(sizes))]
    return layer.blob(blob, *shape) if blob >= 0 else layer.node("Reshape", layer.bottoms[1], shape)


@converts("Scale")
def _scale(layer: Layer) -> str:
    parameters, first = layer.message.child("scale_param"), 1 - len(layer.bottoms)
    y = layer.node("Mul", layer.x, _aligned_operand(layer, parameters, first))
    if parameters.flag("bias_term", False):
        return layer.node("Add", y, _aligned_operand(layer, parameters, first + 1))
    return y


@converts("Bias")
def _bias(layer: Layer) -> str:
    operand = _aligned_operand(layer, layer.message.child("bias_param"), 1 - len(layer.bottoms))
    return layer.node("Add", layer.x, operand)


@converts("Eltwise")
def _eltwise(layer: Layer) -> str:
    parameters = layer.message.child("eltwise_param")
    op_type = {"PROD": "Mul", "SUM": "Add", "MAX": "Max"}[parameters.choice("operation", ["PROD", "SUM", "MAX"], "SUM")]
    factors = parameters.numbers("coeff") or [1.0] * len(layer.bottoms)
    layer.require(len(factors) == len(layer.bottoms) > 1, "it needs two or more bottoms, and a coeff for all or none")
    terms = [
        x if factor == 1 else layer.node("Mul", x, factor) for x, factor in zip(layer.bottoms, factors, strict=True)
    ]
    return reduce(lambda a, b: layer.node(op_type, a, b), terms)


converts("Axpy")(lambda layer: layer.node("Add", layer.node("Mul", *layer.bottoms[:2]), layer.bottoms[2]))


@converts("LRN")
def _lrn(layer: Layer) -> str:
    parameters = layer.message.child("lrn_param")
    size, bias = parameters.integer("local_size", 5, 1), parameters.number("k", 1)
    alpha, beta = parameters.number("alpha", 1), parameters.number("beta", 0.75)
    layer.require(size % 2 and layer.image_shape(), "local_size must be odd")
    if parameters.choice("norm_region", ["ACROSS_CHANNELS", "WITHIN_CHANNEL"], "0") == "ACROSS_CHANNELS":
        return layer.node("LRN", layer.x, size=size, alpha=alpha, beta=beta, bias=bias)
    squares = layer.node("Mul", layer.x, layer.x)
    mean = layer.node("AveragePool", squares, kernel_shape=[size] * 2, pads=[size // 2] * 4, count_include_pad=1)
    return layer.node("Mul", layer.x, layer.node("Pow", layer.node("Add", layer.node("Mul", mean, alpha), 1.0), -beta))


@converts("Normalize")
def _normalize(layer: Layer) -> str:
    parameters = layer.message.child("norm_param")
    scale = _channel_values(layer, 0, parameters.flag("channel_shared", True))
    axes = list(range(1, len(layer.shape))) if parameters.flag("across_spatial", True) else [1]
    energy = layer.node("ReduceSum", layer.node("Mul", layer.x, layer.x), axes)
    length = layer.node("Sqrt", layer.node("Add", energy, parameters.number("eps", 1e-10)))
    return layer.node("Mul", layer.node("Div", layer.x, length), scale)


@converts("Softmax")
def _softmax(layer: Layer) -> str:
    return layer.node("Softmax", layer.x, axis=layer.axis(layer.message.child("softmax_param"), 1))


@converts("ArgMax")
def _argmax(layer: Layer) -> str:
    parameters = layer.message.child("argmax_param")
    plain = parameters.integer("top_k", 1) == 1 and not parameters.flag("out_max_val", False)
    layer.require(plain, "top_k and out_max_val are not supported")
    if "axis" in parameters:
        x, axis = layer.x, layer.axis(parameters, 1)
    else:
        x, axis = layer.node("Reshape", layer.x, [layer.shape[0], -1, *[1] * max(len(layer.shape) - 2, 1)]), 1
    return layer.node("Cast", layer.node("ArgMax", x, axis=axis, select_last_index=1), to=onnx.TensorProto.FLOAT)


@converts("Concat")
def _concat(layer: Layer) -> str:
    parameters = layer.message.child("concat_param")
    return layer.node("Concat", *layer.bottoms, axis=layer.axis(parameters, parameters.integer("concat_dim", 1)))


@converts("Slice")
def _slice(layer: Layer) -> list[str]:
    parameters = layer.message.child("slice_param")
    axis = layer.axis(parameters, parameters.integer("slice_dim", 1))
    size, points = layer.shape[axis], parameters.integers("slice_point", 1)
    if not points:
        layer.require(size % layer.top_count == 0, f"{size} does not divide into {layer.top_count} equal parts")
        points = list(range(0, size, size // layer.top_count))[1:]
    return [layer.node("Slice", layer.x, [start], [end], [axis]) for start, end in pairwise([0, *points, size])]


@converts("Crop")
def _crop(layer: Layer) -> str:
    parameters, like = layer.message.child("crop_param"), layer.graph.shapes[layer.bottoms[1]]
    axes = list(range(layer.axis(parameters, 2), len(layer.shape)))
    starts = parameters.integers("offset", 0) or [0]
    starts *= len(axes) if len(starts) == 1 else 1
    layer.require(len(starts) == len(axes) and len(like) == len(layer.shape), "its offsets or bottoms do not match")
    ends = [start + like[axis] for start, axis in zip(starts, axes, strict=True)]
    layer.require(all(end <= layer.shape[a] for end, a in zip(ends, axes, strict=True)), "the crop leaves the input")
    return layer.node("Slice", layer.x, starts, ends, axes)


@converts("Flatten")
def _flatten(layer: Layer) -> str:
    parameters = layer.message.child("flatten_param")
    first, last = layer.axis(parameters, 1), layer.axis(parameters, -1, "end_axis")
    layer.require(first <= last, "end_axis lies before axis")
    return layer.node("Reshape", layer.x, [*layer.shape[:first], -1, *layer.shape[last + 1 :]])


@converts("Reshape")
def _reshape(layer: Layer) -> str:
    parameters, rank = layer.message.child("reshape_param"), len(layer.shape)
    axis, count = parameters.integer("axis", 0), parameters.integer("num_axes", -1, -1)
    start = axis if axis >= 0 else rank + axis + 1
    end = rank if count < 0 else start + count
    layer.require(0 <= start <= end <= rank, "axis and num_axes lie outside its input")
    shape = [*layer.shape[:start], *parameters.child("shape").integers("dim", -1), *layer.shape[end:]]
    layer.require(0 < len(shape) <= 32 and math.prod(filter(None, shape)) ** 2 < 1 << 62, "its shape is out of range")
    y = layer.node("Reshape", layer.x, shape)
    layer.require(math.prod(layer.graph.shapes[y]) == math.prod(layer.shape), "it changes the number of elements")
    return y


@converts("Permute")
def _permute(layer: Layer) -> str:
    order, axes = layer.message.child("permute_param").integers("order", 0), range(len(layer.shape))
    order += [axis for axis in axes if axis not in order]
    layer.require(sorted(order) == list(axes), "order must name each axis at most once")
    return layer.node("Transpose", layer.x, perm=order)


@converts("ShuffleChannel")
def _shuffle_channel(layer: Layer) -> str:
    batch, channels, height, width = layer.image_shape()
    groups = layer.message.child("shuffle_channel_param").integer("group", 1, 1)
    layer.require(channels % groups == 0, f"{groups} groups do not divide its channels")
    grouped = layer.node("Reshape", layer.x, [batch, groups, channels // groups, height, width])
    return layer.node("Reshape", layer.node("Transpose", grouped, perm=[0, 2, 1, 3, 4]), list(layer.shape))


@converts("Interp")
def _interp(layer: Layer) -> str:
    parameters, shape = layer.message.child("interp_param"), layer.image_shape()
    layer.require(not parameters.integer("pad_beg", 0) and not parameters.integer("pad_end", 0), "it must not crop")
    shrink, zoom = parameters.integer("shrink_factor", 1, 1), parameters.integer("zoom_factor", 1, 1)
    height, width = ((size - 1) // shrink * zoom + 1 for size in shape[2:])
    sizes = [*shape[:2], parameters.integer("height", height, 1), parameters.integer("width", width, 1)]
    return layer.node("Resize", layer.x, "", "", sizes, mode="linear", coordinate_transformation_mode="align_corners")
