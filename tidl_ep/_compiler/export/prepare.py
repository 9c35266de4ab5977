"""Rewrites that keep what a model computes, and after which each rounding is one that an accelerator makes too."""

from collections.abc import Collection
from difflib import get_close_matches

import numpy as np
import onnx
from onnx import inliner, version_converter

from ..._engine import Error
from ..read.source import Node, Value
from .document import Document
from .products import Product

OPSET, IR_VERSION = 13, 7  # the first with a scale for each channel

_QUANTIZED = ("QuantizeLinear", "DynamicQuantize", "QLinear", "ConvInteger", "MatMulInteger", "QGemm")


def names_of(node: Node) -> set[str]:
    return {node.name, *(value.name for value in node.writes[:1])}


def prepared(model: onnx.ModelProto, keep_float: Collection[str]) -> onnx.ModelProto:
    document = Document(_upgraded(inliner.inline_local_functions(model) if model.functions else model))
    graph = document.graph
    known = {name for node in graph.nodes for name in names_of(node)}
    for name in sorted(set(keep_float) - known):
        near = "".join(f"; did you mean '{match}'?" for match in get_close_matches(name, known, 1))
        raise Error(f"the model has no node '{name}' to keep in float{near}")
    graph.nodes = [node for node in graph.nodes if not node.is_folded]
    for node in graph.nodes:
        if node.known_type.startswith(_QUANTIZED):
            raise Error(f"the model is quantized already, as its node '{node.name}' shows; export its float form")

    absorbed: set[Node] = set()
    for product in filter(None, map(Product.of, graph.nodes)):
        _fold_factors(document, product)
        while product.takes_bias and (follower := _only_reader(product.node.output())):
            if (names_of(follower) | names_of(product.node)) & set(keep_float) or not _absorb(
                document, product, follower
            ):
                break
            absorbed.add(follower)
    graph.nodes = [node for node in graph.nodes if node not in absorbed]
    result = document.written()
    result.ir_version = max(result.ir_version, IR_VERSION)
    return result


def _upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    version = next((entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx")), OPSET)
    if version >= OPSET:
        return model
    try:
        # The converter needs the nodes in running order, and the weights apart from the inputs.
        ordered = Document(model).written()
        ordered.ir_version = max(ordered.ir_version, IR_VERSION)
        return version_converter.convert_version(ordered, OPSET)
    except (RuntimeError, version_converter.ConvertError, onnx.shape_inference.InferenceError) as error:
        raise Error(
            f"ONNX cannot convert the model from opset {version} to {OPSET}; save it with {OPSET} or later: {error}"
        ) from error


def _only_reader(value: Value) -> Node | None:
    return value.consumers[0] if len(value.consumers) == 1 and not value.is_output else None


def _fold_factors(document: Document, product: Product) -> None:
    """Gemm's alpha and beta."""
    node = product.node
    if (alpha := node.attributes.get("alpha", 1)) != 1:
        document.set_constant(node, 1, product.weights * alpha)
    if (beta := node.attributes.get("beta", 1)) != 1 and node.optional(2):
        document.set_constant(node, 2, product.bias * beta)
    for attribute in node.proto.attribute:
        if attribute.name in ("alpha", "beta"):
            node.proto = _with_one(node.proto, attribute.name)


def _with_one(proto: onnx.NodeProto, name: str) -> onnx.NodeProto:
    """A copy, since the model is the caller's."""
    copy = onnx.NodeProto()
    copy.CopyFrom(proto)
    next(attribute for attribute in copy.attribute if attribute.name == name).f = 1
    return copy


def _absorb(document: Document, product: Product, follower: Node) -> bool:
    node = product.node
    affine = _affine(follower, node.output(), product.weights.ndim, product.filters)
    if affine is None:
        return False
    weights, bias = product.scaled(1, affine[0]), product.bias * affine[0] + affine[1]
    if not (np.isfinite(weights).all() and np.isfinite(bias).all()):
        return False
    document.set_constant(node, 1, weights)
    document.set_constant(node, 2, bias)
    node.outputs = follower.outputs[:1]
    return True


def _affine(node: Node, source: Value, rank: int, channels: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The scale and the shift that the node applies to each channel of `source`, if that is all it does."""
    others = [value.constant for value in node.reads if value is not source]
    constants = [array.astype(np.float64) for array in others if array is not None]
    if node.domain or len(constants) != len(node.reads) - 1 or len(node.writes) != 1:
        return None
    if node.op_type == "BatchNormalization" and not node.attributes.get("training_mode"):
        gain, shift, mean, variance = constants
        gain = gain / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
        return gain, shift - mean * gain
    if node.op_type not in ("Add", "Sub", "Mul", "Div") or constants[0].ndim > rank:
        return None
    shape = (1,) * (rank - constants[0].ndim) + constants[0].shape
    if constants[0].size != shape[1] or shape[1] not in (1, channels):
        return None
    operand, one, zero = constants[0].ravel(), np.ones(1), np.zeros(1)
    if node.input() is source:
        return {"Add": (one, operand), "Sub": (one, -operand), "Mul": (operand, zero), "Div": (1 / operand, zero)}[
            node.op_type
        ]
    return {"Add": (one, operand), "Sub": (-one, operand), "Mul": (operand, zero)}.get(node.op_type)
