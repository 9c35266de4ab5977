"""The Attention operator. Attention that is spelt out is recognised by a pass."""

import math
from typing import Any

import numpy as np

from ...graph.ir import FLOAT, Tensor, constant
from ...read.source import Node, UnsupportedError, Value, require
from ..builder import Builder
from ._checks import all_hold, calculate, checked, length, same_length
from ._functions import require_float, unquantized
from ._layers import gather
from .registry import lowers

HEADS_FIRST = [0, 2, 1, 3]


@lowers("Attention")
def attention(builder: Builder, node: Node) -> None:
    """Floats with static heads, causal or with a constant mask. No cache, no softcap and no further outputs."""
    query, key, value = (node.input(position) for position in range(3))
    require_float(query, key, value)
    require(not any(node.inputs[4:]), "it has a cache of keys and values, or their lengths")
    require(not node.attributes.get("softcap"), "it caps its scores")
    windows = (node.attributes.get(f"{side}_window_size", -1) for side in ("left", "right"))
    require(all(size < 0 for size in windows), "it has a sliding window")
    require(query.rank == key.rank == value.rank in (3, 4), "its inputs are not all of rank 3 or all of rank 4")
    heads, depth = _heads(query, node.attributes.get("q_num_heads"))
    shared_heads, channels = _heads(value, node.attributes.get("kv_num_heads"))
    require(heads % shared_heads == 0, "its query heads do not divide among its key heads")

    inputs = [builder.read(query)]
    for tensor, size in ((builder.read(key), depth), (builder.read(value), channels)):
        owners = np.arange(heads) // (heads // shared_heads)
        columns = (owners[:, None] * size + np.arange(size)).ravel()
        indices, axis = (owners, 1) if query.rank == 4 else (columns, 2)
        inputs.append(tensor if shared_heads in (1, heads) else gather(builder, tensor, indices.tolist(), axis))
    causal = int(bool(node.attributes.get("is_causal", 0)))
    if mask := node.optional(3):
        inputs.append(_mask(builder, mask, key.shape[-2], causal))

    # The layer would broadcast where the operator does not.
    fits = [same_length(builder, query, 0, key, 0), same_length(builder, key, 0, value, 0)]
    fits += [same_length(builder, key, 1, value, 1)] if query.rank == 4 else []
    if mask and (rows := mask.shape[-2]) != 1:
        fits.append(calculate(builder, "equal", length(builder, query, -2), rows or 0))
    failure = "its queries, keys, values and mask differ in their batch, heads or length"

    views: dict[str, Any] = {}
    if query.rank == 3:
        for name, size in (("query", depth), ("key", depth), ("value", channels), ("output", channels)):
            views |= {f"{name}_split": size, f"{name}_order": HEADS_FIRST}
    shape = (*query.shape[:-1], channels if query.rank == 4 else heads * channels)
    scale = float(node.attributes.get("scale", 1 / math.sqrt(depth)))
    result = builder.layer("attention", inputs, shape, scale=scale, causal=causal, **views)
    builder.write(node.output(), checked(builder, result, all_hold(builder, fits), failure))


def _heads(value: Value, declared: int | None) -> tuple[int, int]:
    """Their number and their size."""
    count, width = value.shape[1] if value.rank == 4 else declared, value.shape[-1]
    if not count or not width or (value.rank == 3 and width % count):
        raise UnsupportedError(
            f"the heads of '{value.name}' are not static", "declare the shapes of the model's inputs"
        )
    return count, width if value.rank == 4 else width // count


def _mask(builder: Builder, mask: Value, keys: int | None, causal: int) -> Tensor:
    array = mask.require_constant("mask")
    require(array.ndim >= 2 and array.shape[-1] == keys, "its mask is not known to cover all keys")
    array = np.where(array, 0, -np.inf).astype(FLOAT) if array.dtype == np.bool_ else array
    # Versions of ONNX and of ONNX Runtime differ on what such a query gives.
    visible = np.tril(array > np.finfo(FLOAT).min) if causal else array > np.finfo(FLOAT).min
    require(visible.any(axis=-1).all(), "its mask hides every key from some query")
    return unquantized(builder, constant(array, mask.name))
