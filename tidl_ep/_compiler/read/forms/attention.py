"""ONNX Runtime's own attention operators, spelt out as exporters write them. A pass makes one layer of that."""

import math
from collections.abc import Sequence

import numpy as np
from onnx import TensorProto

from ...graph.ir import FLOAT
from ..source import Node, UnsupportedError, Value, require
from .recipe import Recipe, Results, Term, attributes_of, defines

_COMMON = ("num_heads", "scale", "mask_filter_value", "unidirectional")
_HEADS_FIRST = [0, 2, 1, 3]
_NO_CACHE = "it has a cache of keys and values"


@defines("Attention")
def projecting_attention(r: Recipe, node: Node) -> Results:
    """Constant weights. Causal or not, with a bias on the scores and a mask of lengths, of ends and starts, or of rank
    2 or 3. No cache and no rotary embedding."""
    require(not node.optional(4) and not node.optional(6), _NO_CACHE)
    weights = node.input(1).require_constant("weight tensor")
    return projected_attention(r, node, node.input(), [weights], node.optional(3), node.optional(5))


def projected_attention(
    r: Recipe, node: Node, x: Term, weights: Sequence[Term], mask: Value | None, score_bias: Value | None
) -> Term:
    """`weights` are the matrices for queries, keys and values, or one constant that holds all three."""
    tokens, widths = node.input(), projection_widths(node)
    require(tokens.rank == 3, "its input is not of rank 3")
    if isinstance(whole := weights[0], np.ndarray) and len(weights) == 1:
        weights = np.split(whole, np.cumsum(widths[:2]), axis=1)
    biases = _split_bias(node.optional(2), widths)
    query, key, value = (
        _in_heads(r, node, r.plus(r.op("MatMul", x, matrix), bias), width)
        for matrix, bias, width in zip(weights, biases, widths, strict=True)
    )
    return _attend(r, node, (query, key, value), widths, [score_bias, _hiding(r, node, mask, tokens, 1)])


def projection_widths(node: Node) -> list[int]:
    given = attributes_of(node, *_COMMON, "qkv_hidden_sizes", "past_present_share_buffer").get("qkv_hidden_sizes")
    _, columns = node.input(1).require_constant("weight tensor").shape
    widths = list(given or [columns // 3] * 3)
    require(len(widths) == 3 and sum(widths) == columns, "its weights do not hold three projections")
    return widths


@defines("MultiHeadAttention")
def attention(r: Recipe, node: Node) -> Results:
    """Separate queries, keys and values with static heads, and the masks of Attention. No cache."""
    heads = attributes_of(node, *_COMMON).get("num_heads", 0)
    require(not any(node.inputs[6:]), _NO_CACHE)
    require(node.optional(1) and node.optional(2), "its keys or values are packed with another input")
    query, key, value = (node.input(position) for position in range(3))
    require(query.rank == 3 and key.rank == value.rank in (3, 4), "its inputs are not of rank 3, or keys of rank 4")
    widths = [(x.shape[-1] or 0) * (heads if x.rank == 4 else 1) for x in (query, key, value)]
    if not all(widths):
        raise UnsupportedError("its heads are not static", "declare the shapes of the model's inputs")
    # Keys and values that come in heads have had their bias.
    query_heads, key_heads, value_heads = (
        x if x.rank == 4 else _in_heads(r, node, r.plus(x, bias), width)
        for x, bias, width in zip((query, key, value), _split_bias(node.optional(3), widths), widths, strict=True)
    )
    hiding = _hiding(r, node, node.optional(4), key, key.rank - 2)
    return _attend(r, node, (query_heads, key_heads, value_heads), widths, [node.optional(5), hiding])


def _split_bias(bias: Value | None, widths: Sequence[int]) -> Sequence[np.ndarray | None]:
    if bias is None:
        return [None] * 3
    array = bias.require_constant("bias")
    require(array.shape == (sum(widths),), "its bias does not fit its queries, keys and values")
    return np.split(array, np.cumsum(widths[:2]))


def _in_heads(r: Recipe, node: Node, x: Term, width: int) -> Term:
    heads = node.attributes.get("num_heads", 0)
    require(heads > 0 and width > 0 and width % heads == 0, "its channels do not divide into its heads")
    return r.transposed(r.op("Reshape", x, np.array([0, 0, heads, width // heads], np.int64)), _HEADS_FIRST)


def _attend(
    r: Recipe, node: Node, inputs: tuple[Term, Term, Term], widths: Sequence[int], addends: Sequence[Term | None]
) -> Term:
    query, key, value = inputs
    require(widths[0] == widths[1], "its queries and keys differ in their channels")
    scale = node.attributes.get("scale") or 1 / math.sqrt(widths[0] // node.attributes["num_heads"])
    scores = r.times(r.op("MatMul", query, r.transposed(key, [0, 1, 3, 2])), scale)
    for addend in addends:
        scores = r.plus(scores, addend)
    mixed = r.op("MatMul", r.op("Softmax", scores, axis=3), value)
    return r.op("Reshape", r.transposed(mixed, _HEADS_FIRST), np.array([0, 0, widths[2]], np.int64))


def _hiding(r: Recipe, node: Node, mask: Value | None, keys: Value, axis: int) -> Term | None:
    """What the masks add to the scores. The keys lie along that axis."""
    result: Term | None = None
    if mask:
        low = np.float32(node.attributes.get("mask_filter_value", -10000))
        result = r.op("Where", _visible(r, mask, keys, axis), np.float32(0), low)
    if node.attributes.get("unidirectional"):
        require(
            keys is node.input() or _same_size(node.input(), 1, keys, axis),
            "it is causal, but its queries and keys may differ in number",
        )
        positions = r.positions(keys, axis)
        later = r.op("Greater", positions, r.op("Unsqueeze", positions, axes=[1]))
        result = r.op("Where", later, np.finfo(FLOAT).min, np.float32(0) if result is None else result)
    return result


def _visible(r: Recipe, mask: Value, keys: Value, axis: int) -> Term:
    """Of rank 4, as the scores are."""
    require(1 <= mask.rank <= 3, f"its mask has rank {mask.rank}")
    if mask.rank > 1:
        return r.op("Greater", r.op("Unsqueeze", mask, axes=[1, 2][: 4 - mask.rank]), np.int32(0))
    bounds = r.op("Unsqueeze", r.op("Cast", mask, to=TensorProto.INT64), axes=[1, 2, 3])
    positions = r.positions(keys, axis)
    if _same_size(mask, 0, keys, 0):
        return r.op("Less", positions, bounds)
    # Each sequence's end comes first. Only a mask of twice the batch's length then has their starts.
    batch, count = r.length(keys, 0), r.length(mask, 0)
    ends, starts = (
        r.op("Slice", bounds, np.array([0], np.int64), batch),
        r.op("Slice", bounds, r.op("Sub", count, batch), count),
    )
    too_early = r.op("And", r.op("Less", positions, starts), r.op("Equal", count, r.op("Add", batch, batch)))
    return r.op("And", r.op("Less", positions, ends), r.op("Not", too_early))


def _same_size(first: Value, first_axis: int, second: Value, second_axis: int) -> bool:
    if first.shape[first_axis] is not None:
        return first.shape[first_axis] == second.shape[second_axis]
    ours, theirs = first.factored_shape, second.factored_shape
    return bool(ours and theirs and ours[first_axis] == theirs[second_axis])
