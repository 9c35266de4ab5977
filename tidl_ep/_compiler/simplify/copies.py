"""Removes copies, conversions that change nothing, and layers that repeat an earlier one."""

import numpy as np

from ..graph.fixed_point import same_format
from ..graph.ir import FLOAT, Layer, Quantization, Tensor
from ..graph.queries import data_inputs
from ..graph.schema import Trait
from .editor import Editor, copy_of, rewrites


@rewrites("elementwise", "cast")
def drop_copy(editor: Editor, layer: Layer) -> list[Layer] | None:
    if layer.function or layer.inputs[0].dtype != layer.outputs[0].dtype:
        return None
    (source,), (target,) = layer.inputs, layer.outputs
    producer = editor.producer(source)
    if target.prescribed and not same_format(target.prescribed, prescribed_format(editor, source)):
        # A transpose can round as it moves. Rounding that follows arithmetic is fused like any function.
        if not editor.private_producer(source, "transpose") or source.exact:
            return None
        editor.rename(source, target)
    elif not editor.is_output(target):
        source.exact |= target.exact
        editor.redirect(target, source)
    elif producer and not source.prescribed and not editor.is_output(source):
        target.exact |= source.exact
        editor.rename(source, target)
    else:
        return None
    return []


def drop_repeat(editor: Editor, layer: Layer) -> list[Layer] | None:
    if not layer.has(Trait.CHEAP) or layer.function or editor.is_output(layer.outputs[0]):
        return None
    for other in editor.readers(layer.inputs[0]):
        if editor.position(other) is not None and not editor.is_output(other.outputs[0]) and _same_work(layer, other):
            return [copy_of(other.outputs[0], layer)] if other.outputs[0] is not layer.inputs[0] else None
    return None


def prescribed_format(editor: Editor, tensor: Tensor) -> Quantization | None:
    """The format that the model has rounded the tensor's values to, here or before moving them."""
    found, pending = None, {tensor: None}
    while pending:
        current, _ = pending.popitem()
        layer = editor.producer(current)
        if current.prescribed and (current is tensor or current.prescribed.scales.size == 1):
            if found and not same_format(found, current.prescribed):
                return None
            found = current.prescribed
        elif layer and layer.has(Trait.SELECTS) and not layer.function and "fill" not in layer.attributes:
            pending.update(dict.fromkeys(data_inputs(layer)))
        else:
            return None
    return found


def keep_bytes_as_codes(editor: Editor, layer: Layer) -> None:
    """Bytes that become floats need no calibration: their own format holds them without error."""
    target = layer.outputs[0]
    is_byte_cast = layer.is_conversion and layer.inputs[0].dtype == np.uint8
    if is_byte_cast and not (target.prescribed or target.exact or editor.is_output(target)):
        target.prescribed = Quantization(layer.inputs[0].dtype, np.ones(1, FLOAT), np.zeros(1, np.int32))


def _same_work(first: Layer, second: Layer) -> bool:
    if (first.kind, len(first.inputs)) != (second.kind, len(second.inputs)) or second.function:
        return False
    (ours,), (theirs,) = first.outputs, second.outputs
    same_result = (ours.dtype, ours.exact) == (theirs.dtype, theirs.exact) and same_format(
        ours.prescribed, theirs.prescribed
    )
    return same_result and first.attributes == second.attributes and all(map(_same_value, first.inputs, second.inputs))


def _same_value(first: Tensor, second: Tensor) -> bool:
    if first.constant is None or second.constant is None:
        return first is second
    return np.array_equal(first.constant, second.constant)
