"""Removes copies, conversions that change nothing, and layers that repeat an earlier one."""

import numpy as np

from ..ir import FLOAT, Layer, Quantization, Tensor
from .editor import Editor, copy_of

# These write only values that they read, so they keep a format that has one scale.
_SELECTING = {"transpose", "reshape", "slice", "gather", "depth_to_space", "space_to_depth", "concat", "expand", "tile"}
_SELECTING |= {"max_pool", "resize_nearest"}
_CHEAP_TO_COMPARE = {"elementwise", "cast", "transpose", "reshape", "shape"}


def drop_copy(editor: Editor, layer: Layer) -> list[Layer] | None:
    if layer.kind not in ("elementwise", "cast") or layer.function or layer.inputs[0].dtype != layer.outputs[0].dtype:
        return None
    (source,), (target,) = layer.inputs, layer.outputs
    producer = editor.producer(source)
    if target.pinned and not same_format(target.pinned, pinned_format(editor, source)):
        # A transpose can round as it moves. Rounding that follows arithmetic is fused like any function.
        if not editor.private_producer(source, "transpose") or source.exact:
            return None
        editor.rename(source, target)
    elif not editor.is_output(target):
        source.exact |= target.exact
        editor.redirect(target, source)
    elif producer and not source.pinned and not editor.is_output(source):
        target.exact |= source.exact
        editor.rename(source, target)
    else:
        return None
    return []


def drop_repeat(editor: Editor, layer: Layer) -> list[Layer] | None:
    if layer.kind not in _CHEAP_TO_COMPARE or layer.function or editor.is_output(layer.outputs[0]):
        return None
    for other in editor.readers(layer.inputs[0]):
        if editor.position(other) is not None and not editor.is_output(other.outputs[0]) and _same_work(layer, other):
            return [copy_of(other.outputs[0], layer)] if other.outputs[0] is not layer.inputs[0] else None
    return None


def pinned_format(editor: Editor, tensor: Tensor) -> Quantization | None:
    """The format that the model has rounded the tensor's values to, here or before moving them."""
    found, pending = None, {tensor: None}
    while pending:
        current, _ = pending.popitem()
        layer = editor.producer(current)
        if current.pinned and (current is tensor or current.pinned.scales.size == 1):
            if found and not same_format(found, current.pinned):
                return None
            found = current.pinned
        elif layer and layer.kind in _SELECTING and not layer.function and "fill" not in layer.attributes:
            pending.update(dict.fromkeys(layer.inputs if layer.kind == "concat" else layer.inputs[:1]))
        else:
            return None
    return found


def pin_bytes(editor: Editor, layer: Layer) -> None:
    """Bytes that become floats need no calibration: their own format holds them without error."""
    target = layer.outputs[0]
    is_byte_cast = layer.kind == "elementwise" and not layer.function and layer.inputs[0].dtype == np.uint8
    if is_byte_cast and not (target.pinned or target.exact or editor.is_output(target)):
        target.pinned = Quantization(layer.inputs[0].dtype, np.ones(1, FLOAT), np.zeros(1, np.int32))


def same_format(first: Quantization | None, second: Quantization | None) -> bool:
    if first is None or second is None:
        return first is second
    same_numbers = np.array_equal(first.scales, second.scales) and np.array_equal(first.zero_points, second.zero_points)
    return first.dtype == second.dtype and same_numbers


def _same_work(first: Layer, second: Layer) -> bool:
    if (first.kind, len(first.inputs)) != (second.kind, len(second.inputs)) or second.function:
        return False
    (ours,), (theirs,) = first.outputs, second.outputs
    same_result = (ours.dtype, ours.exact) == (theirs.dtype, theirs.exact) and same_format(ours.pinned, theirs.pinned)
    return same_result and first.attributes == second.attributes and all(map(_same_value, first.inputs, second.inputs))


def _same_value(first: Tensor, second: Tensor) -> bool:
    if first.constant is None or second.constant is None:
        return first is second
    return np.array_equal(first.constant, second.constant)
