"""The operators into which ONNX Runtime's optimisers fuse products, activations and normalisations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from ..source import Node, require
from .recipe import MICROSOFT, Recipe, Results, Term, attributes_of, defines

WINDOW = ("auto_pad", "dilations", "group", "kernel_shape", "pads", "strides")

# With their parameters, in the order in which FusedConv lists them.
_ACTIVATIONS = {
    **dict.fromkeys(("Relu", "Sigmoid", "Tanh", "Softplus", "Softsign", "Silu", "HardSwish"), ()),
    **dict.fromkeys(("LeakyRelu", "Elu", "ThresholdedRelu"), ("alpha",)),
    "HardSigmoid": ("alpha", "beta"),
    "Selu": ("alpha", "gamma"),
    "Clip": ("min", "max"),
}
_EPSILON = 1e-12


@defines("FusedConv")
def fused_convolution(r: Recipe, node: Node) -> Results:
    """As Conv, with any activation and the added input."""
    window = attributes_of(node, *WINDOW, "activation", "activation_params")
    activation, numbers = window.pop("activation", ""), window.pop("activation_params", [])
    y = r.plus(r.op("Conv", *node.inputs[:3], **window), node.optional(3))
    return _activated(r, y, activation, dict(zip(_ACTIVATIONS.get(activation, ()), numbers, strict=False)))


@defines("FusedGemm")
def fused_general_product(r: Recipe, node: Node) -> Results:
    """As Gemm, with any activation that ONNX has as an operator."""
    keys = {f"activation_{key}": key for key in ("alpha", "beta", "gamma")}
    given = attributes_of(node, "alpha", "beta", "transA", "transB", "activation", *keys)
    activation, parameters = given.pop("activation", ""), {keys[key]: given.pop(key) for key in keys if key in given}
    return _activated(
        r,
        r.op("Gemm", *node.inputs[:2], node.optional(2) or np.array([0], np.float32), **given),
        activation,
        parameters,
    )


def _activated(r: Recipe, x: Term, activation: str, parameters: Mapping[str, Any]) -> Term:
    if not activation:
        return x
    require(activation in _ACTIVATIONS, f"its activation {activation} is not supported")
    require(parameters.keys() >= set(_ACTIVATIONS[activation]), f"its activation {activation} lacks a parameter")
    if activation == "Silu":
        return r.op("Mul", x, r.op("Sigmoid", x))
    if activation == "HardSwish":
        return r.op("Mul", x, r.op("HardSigmoid", x, alpha=1 / 6, beta=0.5))
    return r.op(activation, x, **{key: parameters[key] for key in _ACTIVATIONS[activation]})


@defines("FusedMatMul", "TransposeMatMul")
def fused_matrix_product(r: Recipe, node: Node) -> Results:
    """As MatMul, with every transposition."""
    given = attributes_of(node, "alpha", "transA", "transB", "transBatchA", "transBatchB")
    factors = []
    for letter, value in (("A", node.input()), ("B", node.input(1))):
        order = list(range(value.rank))
        if given.get(f"transBatch{letter}"):
            require(node.input().rank == node.input(1).rank > 2, "it transposes a batch that its inputs do not share")
            order.insert(-1, order.pop(0))
        if given.get(f"trans{letter}"):
            order[-2:] = order[-2:][::-1]
        factors.append(r.transposed(value, order))
    return r.times(r.op("MatMul", *factors), given.get("alpha", 1))


@defines("BiasGelu", "FastGelu")
def biased_gelu(r: Recipe, node: Node) -> Results:
    """No limits."""
    attributes_of(node)
    x = r.plus(node.input(), node.optional(1))
    if node.op_type == "BiasGelu":
        return r.op("Gelu", x, domain=MICROSOFT)
    if r.opset >= 20:
        return r.op("Gelu", x, approximate="tanh")
    cubic = r.op("Mul", x, r.plus(r.times(r.op("Mul", x, x), 0.044715), np.float32(1)))
    return r.op("Mul", x, r.op("Sigmoid", r.times(cubic, 2 * np.sqrt(2 / np.pi))))  # (1 + tanh(u)) / 2 is sigmoid(2 u)


@defines("SkipLayerNormalization", "SkipSimplifiedLayerNormalization")
def skip_normalization(r: Recipe, node: Node) -> Results:
    """With the sum as a further output, but not the statistics."""
    epsilon, centres = attributes_of(node, "epsilon").get("epsilon", _EPSILON), "Simplified" not in node.op_type
    x, skip = node.input(), node.input(1)
    if skip.producer and skip.producer.op_type == "MatMul":  # the bias can join that product
        x, skip = skip, x
    total = r.op("Add", r.plus(x, node.optional(4 if centres else 3)), skip)
    factors = node.inputs[2 : 4 if centres else 3]
    return [r.op(node.op_type.removeprefix("Skip"), total, *factors, axis=-1, epsilon=epsilon), None, None, total]


@defines("EmbedLayerNormalization")
def embedding(r: Recipe, node: Node) -> Results:
    """With or without segments, a mask and positions."""
    return embedded(r, node, [node.optional(position) for position in range(2, 7)], node.optional(8))


def embedded(r: Recipe, node: Node, weights: list[Any], positions: Term | None) -> Results:
    """`weights` are the tables of words, positions and segments, then the normalisation's scale and bias."""
    epsilon = attributes_of(node, "epsilon", "mask_index_type").get("epsilon", _EPSILON)
    words, places, segments, scale, bias = weights
    tokens, kinds, mask = node.input(), node.optional(1), node.optional(7)
    require(tokens.rank == 2 and (kinds is None) == (segments is None), "its tokens or segments are not valid")
    positions = r.positions(tokens, 1) if positions is None else positions
    total = r.op("Add", r.op("Gather", words, tokens), r.op("Gather", places, positions))
    total = r.op("Add", total, r.op("Gather", segments, kinds)) if kinds else total
    if mask:
        ones = r.op("Cast", r.op("Equal", mask, np.int32(1)), to=TensorProto.INT32)
        lengths = r.op("ReduceSum", ones, axes=[1], keepdims=0)
    else:
        lengths = r.op("ConstantOfShape", r.length(tokens, 0), value=numpy_helper.from_array(np.array([0], np.int32)))
    return [r.op("LayerNormalization", total, scale, bias, axis=-1, epsilon=epsilon), lengths, total]
