"""What can be told, while compiling, about the entries of a tensor of sizes.

A dynamic export builds a target such as [batch, 12, -1] from Shape, Gather and Concat. Following those layers back
keeps the 12 static, and shows that the first entry is an axis of a certain tensor.
"""

from dataclasses import dataclass
from math import prod
from weakref import WeakKeyDictionary

import numpy as np

from ...graph.ir import INDEX, Layer, Tensor
from ..builder import Builder

_MAX_ENTRIES = 64
_MAX_DEPTH = 20


@dataclass(frozen=True)
class Axis:
    """The run-time size of one axis of a tensor."""

    tensor: Tensor
    position: int


Entry = int | Axis | None

# Each size of a reshape leads back to all sizes of the one before, so the paths multiply unless they are remembered.
_followed: WeakKeyDictionary[Tensor, list[Entry]] = WeakKeyDictionary()


def producer_of(builder: Builder, tensor: Tensor) -> Layer | None:
    return next((layer for layer in reversed(builder.graph.layers) if tensor in layer.outputs), None)


def axes_of(builder: Builder, tensor: Tensor, depth: int = _MAX_DEPTH) -> list[Entry]:
    """The tensor's sizes. One that a reshape took from another tensor is named as that tensor's axis."""
    layer = producer_of(builder, tensor) if None in tensor.shape and depth else None
    given = entries_of(builder, layer.inputs[1], depth - 1) if layer and layer.kind == "reshape" else None
    return [
        size if size is not None else entry if isinstance(entry, Axis) else Axis(tensor, position)
        for position, (size, entry) in enumerate(zip(tensor.shape, given or tensor.shape, strict=True))
    ]


def entries_of(builder: Builder, tensor: Tensor, depth: int = _MAX_DEPTH) -> list[Entry] | None:
    """The elements of a short integer tensor, or None if not even their number is known."""
    known = [size for size in tensor.shape if size is not None]
    if len(known) < len(tensor.shape) or prod(known) > _MAX_ENTRIES:
        return None
    if tensor.constant is not None:
        return [int(entry) for entry in tensor.constant.flat]
    if tensor not in _followed:
        layer = producer_of(builder, tensor)
        entries = _follow(builder, layer, depth - 1) if layer and depth and tensor.dtype == INDEX else None
        _followed[tensor] = entries if entries is not None and len(entries) == prod(known) else [None] * prod(known)
    return _followed[tensor]


def _follow(builder: Builder, layer: Layer, depth: int) -> list[Entry] | None:
    if layer.kind == "shape":
        return axes_of(builder, layer.inputs[0], depth)
    if layer.kind not in ("reshape", "concat", "gather", "slice") or len(layer.inputs[0].shape) > 1:
        return None
    if layer.kind == "concat":
        return [entry for part in layer.inputs for entry in entries_of(builder, part, depth) or ()]
    source = entries_of(builder, layer.inputs[0], depth)
    if source is None or layer.kind == "reshape":
        return source
    arguments = [argument.constant.ravel().tolist() for argument in layer.inputs[1:] if argument.constant is not None]
    if len(arguments) < len(layer.inputs) - 1:
        return None
    if layer.kind == "gather":
        return [source[index] for index in arguments[0] if -len(source) <= index < len(source)]
    return [source[index] for index in slice_range(len(source), *np.ravel(arguments).tolist())]


def slice_range(size: int, start: int, end: int, step: int) -> range:
    """The indices that ONNX's Slice takes. Unlike Python's, a backward slice that starts too far back takes index 0."""
    start, end = (bound + size if bound < 0 else bound for bound in (start, end))
    if step > 0:
        return range(min(max(start, 0), size), min(max(end, 0), size), step)
    return range(min(max(start, 0), size - 1), min(max(end, -1), size - 1), step)
