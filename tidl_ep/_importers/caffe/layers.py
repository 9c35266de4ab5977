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
MANY_BOTTOMS = {
    "upsample": (1, 2),
    "concat": None,
    "eltwise": None,
    "scale": (1, 2),
    "bias": (1, 2),
    "crop": (2,),
    "axpy": (3,),
}


def canonical(layer_type: str) -> str:
    """The older format spells InnerProduct as INNER_PRODUCT."""
    return layer_type.replace("_", "").lower()


def converts(*layer_types: str) -> Callable[[Converter], Converter]:
    def register(converter: Converter) -> Converter:
        CONVERTERS.update(dict.fromkeys(map(canonical, layer_types), converter))
        return converter

    return register


def height_and_width(layer: Layer, parameters: Message, name: str, default: int, least: int) -> list[int]:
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
    kernel = height_and_width(layer, parameters, "kernel_size", 0, 1)
    leading = (outputs, channels // groups) if op_type == "Conv" else (channels, outputs // groups)
    return layer.node(
        op_type,
        layer.x,
        layer.blob(0, *leading, *kernel),
        *([layer.blob(1, outputs)] if parameters.flag("bias_term", True) else []),
        kernel_shape=kernel,
        group=groups,
        strides=height_and_width(layer, parameters, "stride", 1, 1),
        dilations=height_and_width(layer, parameters, "dilation", 1, 1),
        pads=height_and_width(layer, parameters, "pad", 0, 0) * 2,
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
    epsilon, places = parameters.number("eps", 1e-5), _blob_order(layer, parameters.flag("scale_bias", False))
    mean, variance, *affine = (_channel_values(layer, index, shared=False).ravel() for index in places)
    count = 0.0 if affine else float(layer.blob(2, 1)[0])
    if count:  # BVLC stores sums, and their weight. The forks store averages, and write 0 or 1 here.
        mean, variance = mean / count, variance / count
    elif places[0] == 0:  # from 0.16 on
        epsilon = max(epsilon, 1e-5)
    scale, bias = affine or (np.ones_like(mean), np.zeros_like(mean))
    return layer.node("BatchNormalization", layer.x, scale, bias, mean, variance, epsilon=epsilon)


def _blob_order(layer: Layer, scale_bias: bool) -> tuple[int, ...]:
    """Where the mean, the variance, the scale and the bias lie. NVIDIA's fork, and so TI's, has moved them twice."""
    blobs = layer.blobs
    if len(blobs) != 5:
        layer.require(len(blobs) in (0, 3), f"it has {len(blobs)} blobs in the .caffemodel, not 3 or 5")
        return (0, 1, 3, 4) if scale_bias else (0, 1)
    if blobs[0].size == 1:
        layer.require(scale_bias, "with one channel, the order of its blobs cannot be told; use Caffe 0.16 or later")
    elif blobs[4].size == 1:  # 0.15
        return 2, 3, 0, 1
    elif blobs[0].shape == (1, blobs[0].size, 1, 1):  # 0.14 with cuDNN
        return 3, 4, 0, 1
    return 0, 1, 3, 4


def _aligned_operand(layer: Layer, parameters: Message, blob: int) -> str | np.ndarray:
    """The second bottom or a blob, shaped to line up with the first bottom from `axis` on."""
    axis, count = layer.axis(parameters, 1), parameters.integer("num_axes", 1, -1)
    if len(layer.bottoms) == 2:
        sizes = layer.shape_of(layer.bottoms[1])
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
    layer.require(op_type != "Mul" or set(factors) == {1}, "a product takes no coeff")
    factors = factors if op_type == "Add" else [1.0] * len(factors)  # Caffe ignores those of a maximum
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
    parameters, like = layer.message.child("crop_param"), layer.shape_of(layer.bottoms[1])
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
    layer.require(math.prod(layer.shape_of(y)) == math.prod(layer.shape), "it changes the number of elements")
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
