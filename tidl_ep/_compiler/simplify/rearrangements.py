"""Cancels and merges transposes and reshapes."""

from dataclasses import replace

import numpy as np

from ..graph.ir import INDEX, Layer, Tensor, constant
from ..graph.layouts import onnx_order, permuted
from .editor import Editor, copy_of, rewrites, unnamed

_Entry = tuple[int, int]  # a size as a reshape takes it, and the axis that a size of 0 copies, or -1


@rewrites("transpose")
def merge_transposes(editor: Editor, layer: Layer) -> list[Layer] | None:
    source, order = layer.inputs[0], layer.attributes["order"]
    if tuple(order) == onnx_order(len(order)):
        return [copy_of(source, layer)]
    inner = editor.producer(source)
    if inner and inner.kind == "transpose" and not source.prescribed:
        combined = list(permuted(inner.attributes["order"], order))
        return [replace(layer, inputs=inner.inputs, attributes={"order": combined})]
    moved = [axis for axis in order if source.shape[axis] != 1]
    if moved == sorted(moved) and not layer.outputs[0].prescribed:
        return [_reshape(layer, source, [(0, axis) for axis in order])]
    return None


@rewrites("transpose")
def transpose_before_pad(editor: Editor, layer: Layer) -> list[Layer] | None:
    """A padded input is transposed first, so that the padding meets the convolution or the pool that can absorb it."""
    pad = editor.private_producer(layer.inputs[0], "pad")
    amounts, target = pad and pad.inputs[1].constant, layer.outputs[0]
    if (
        not pad
        or not isinstance(amounts, np.ndarray)
        or amounts.min() < 0
        or target.prescribed
        or editor.is_output(target)
    ):
        return None
    source, order = pad.inputs[0], list(layer.attributes["order"])
    moved = unnamed(source, "transposed", shape=permuted(source.shape, order), constant=None, prescribed=None)
    inputs = [moved, constant(amounts.reshape(2, -1)[:, order].ravel()), *pad.inputs[2:]]
    return [replace(layer, inputs=[source], outputs=[moved]), replace(pad, inputs=inputs, outputs=[target])]


@rewrites("transpose")
def round_input_while_transposing(editor: Editor, layer: Layer) -> list[Layer] | None:
    """The input of a QDQ model has no layer before it that could do the rounding."""
    rounding = editor.producer(layer.inputs[0])
    if not rounding or rounding.kind != "elementwise" or rounding.function or editor.producer(rounding.inputs[0]):
        return None
    (source,), (target,) = layer.inputs, layer.outputs
    if not (source.prescribed and source.prescribed.scales.size == 1 and editor.is_private(source)):
        return None
    if target.prescribed or target.exact or editor.is_output(target):
        return None
    target.prescribed = source.prescribed
    return [replace(layer, inputs=rounding.inputs)]


@rewrites("reshape")
def merge_reshapes(editor: Editor, layer: Layer) -> list[Layer] | None:
    source, entries = layer.inputs[0], _entries(layer)
    shape = layer.outputs[0].shape
    copies_all = entries is not None and all(
        entry == (0, axis) or entry == (size, -1) for axis, (entry, size) in enumerate(zip(entries, shape, strict=True))
    )
    if shape == source.shape and (copies_all or _static_entries(layer) is not None):
        return [copy_of(source, layer)]
    inner = editor.producer(source)
    if not inner or inner.kind != "reshape" or source.prescribed:
        return None
    if "zero_copies" not in layer.attributes:
        return [replace(layer, inputs=[inner.inputs[0], layer.inputs[1]])]
    merged, earlier = _static_entries(layer), _entries(inner)
    if merged is None and entries is not None and earlier is not None:
        merged = [earlier[axis] if size == 0 and axis >= 0 else (size, -1) for size, axis in entries]
    if merged is None or merged.count((-1, -1)) > 1:
        return None
    return [_reshape(layer, inner.inputs[0], merged)]


@rewrites("reshape")
def reshape_before_product(editor: Editor, layer: Layer) -> list[Layer] | None:
    """ONNX Runtime makes a Gemm between two Reshapes of a linear layer, and the second would stop all fusion."""
    conv = editor.private_producer(layer.inputs[0], "conv")
    if not conv or conv.function or len(layer.inputs[0].shape) != 2 or len(layer.outputs[0].shape) < 2:
        return None
    (rows,), entries = conv.inputs, _static_entries(layer)
    if not entries or not rows.channels or layer.outputs[0].channels != layer.inputs[0].channels:
        return None
    if not (flatten := editor.producer(rows)) or flatten.kind != "reshape":
        return None
    shaped = unnamed(rows, "shaped", shape=(*layer.outputs[0].shape[:-1], rows.channels), prescribed=None)
    early = _reshape(replace(layer, outputs=[shaped]), rows, [*entries[:-1], (rows.channels, -1)])
    return [early, replace(conv, inputs=[shaped], outputs=layer.outputs)]


def _entries(reshape: Layer) -> list[_Entry] | None:
    sizes = reshape.inputs[1].constant
    if sizes is None:
        return None
    copies = reshape.attributes.get("zero_copies", [-1] * sizes.size)
    return [(size, -1 if size else axis) for size, axis in zip(sizes.tolist(), copies, strict=True)]


def _static_entries(reshape: Layer) -> list[_Entry] | None:
    """A target that refers to no other tensor, if at most one size of the result is unknown."""
    shape = reshape.outputs[0].shape
    if shape.count(None) > 1 or (None in shape and 0 in shape):
        return None
    return [(-1 if size is None else size, -1) for size in shape]


def _reshape(layer: Layer, source: Tensor, entries: list[_Entry]) -> Layer:
    sizes, copies = [size for size, _ in entries], [axis for _, axis in entries]
    attributes = {"zero_copies": copies} if max(copies, default=-1) >= 0 else {}
    return replace(layer, kind="reshape", inputs=[source, constant(np.array(sizes, INDEX))], attributes=attributes)
