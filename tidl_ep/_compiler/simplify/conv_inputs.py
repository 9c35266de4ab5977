"""Lets a convolution read its input as it lies, by changing the weights or the padding instead of moving the data."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..graph.ir import INDEX, Layer, Tensor, constant
from ..graph.layouts import permuted
from .editor import Editor, rewrites, unnamed

_WHOLE_AXIS = 2**31 - 1  # the least that exporters write for "to the end"


@rewrites("conv")
def fold_padding(editor: Editor, layer: Layer) -> list[Layer] | None:
    pad = editor.producer(layer.inputs[0])
    if not pad or pad.kind != "pad" or pad.attributes["mode"] != "constant" or layer.inputs[0].prescribed:
        return None
    amounts, fill = (tensor.constant for tensor in pad.inputs[1:])
    if amounts is None or fill is None or fill.any() or layer.attributes["padding"] != "explicit":
        return None
    if amounts.size != 8 or amounts.min() < 0 or amounts[[0, 3, 4, 7]].any():
        return None
    pads = (amounts[[1, 2, 5, 6]] + layer.attributes["pads"]).tolist()
    return [replace(layer, inputs=pad.inputs[:1], attributes={**layer.attributes, "pads": pads})]


def fold_channel_order(editor: Editor, layer: Layer) -> list[Layer] | None:
    gather = _dense_input(editor, layer, "gather")
    if not gather or (indices := gather.inputs[1].constant) is None:
        return None
    source = gather.inputs[0]
    is_last = gather.attributes["axis"] == len(source.shape) - 1
    if not is_last or indices.ndim != 1 or sorted(indices.tolist()) != list(range(source.channels or 0)):
        return None
    return [_rearranged(layer, source, lambda weights: weights[..., np.argsort(indices)])]


def fold_flatten(editor: Editor, layer: Layer) -> list[Layer] | None:
    """A classifier that flattens an image in ONNX's order can as well flatten it in the engine's."""
    flatten = _dense_input(editor, layer, "reshape")
    transpose = flatten and editor.private_producer(flatten.inputs[0], "transpose")
    if not flatten or not transpose or layer.attributes["weights"].shape[1:3] != (1, 1):
        return None
    order, flat = transpose.attributes["order"], layer.inputs[0]
    first = next((position for position, axis in enumerate(order) if axis != position), 0)
    sizes, width = transpose.outputs[0].shape[first:], layer.attributes["weights"].shape[-1]
    if None in sizes or width % math.prod(size or 1 for size in sizes) or flat.shape[:-1].count(None) > 1:
        return None
    back = [0, *(1 + np.argsort(order[first:]))]
    target = constant(np.array([-1 if size is None else size for size in (*flat.shape[:-1], width)], INDEX))
    plain = replace(flatten, inputs=[transpose.inputs[0], target], outputs=[unnamed(flat, "as_stored")], attributes={})
    return [
        plain,
        _rearranged(layer, plain.outputs[0], lambda w: w.reshape(-1, *sizes).transpose(back).reshape(w.shape)),
    ]


def fold_space_to_depth(editor: Editor, layer: Layer) -> list[Layer] | None:
    """A pointwise convolution of blocks is a strided one of the image. Larger kernels run faster on the blocks."""
    mover, window = _dense_input(editor, layer, "space_to_depth"), layer.attributes
    if not mover or window["weights"].shape[1:3] != (1, 1) or any(window["pads"]) or window["padding"] != "explicit":
        return None
    blocks = mover.attributes["blocks"]
    wider = _rearranged(layer, mover.inputs[0], lambda weights: weights.reshape(len(weights), *blocks, -1))
    wider.attributes["strides"] = np.multiply(window["strides"], blocks).tolist()
    return [wider]


def fold_strided_slices(editor: Editor, layer: Layer) -> list[Layer] | None:
    """space_to_depth spelt as a Concat of every phase of a strided Slice, as in YOLO's Focus layer."""
    transpose = _dense_input(editor, layer, "transpose")
    concat = (
        editor.private_producer(transpose.inputs[0], "concat") if transpose else _dense_input(editor, layer, "concat")
    )
    order = transpose.attributes["order"] if transpose else [0, 1, 2, 3]
    if not concat or len(layer.inputs[0].shape) != 4 or concat.attributes["axis"] != order[3]:
        return None
    sources, starts, steps = zip(*(_phase(editor, part) for part in concat.inputs), strict=True)
    batch, *blocks, channel = permuted(steps[0], order)
    if len(set(sources)) > 1 or len(set(steps)) > 1 or (batch, channel) != (1, 1) or math.prod(blocks) == 1:
        return None
    phases = [start[order[1]] * blocks[1] + start[order[2]] for start in starts]
    if sorted(phases) != list(range(math.prod(blocks))):
        return None

    def by_phase(weights: np.ndarray) -> np.ndarray:
        return weights.reshape(*weights.shape[:3], len(phases), -1)[:, :, :, np.argsort(phases)].reshape(weights.shape)

    image = unnamed(layer.inputs[0], "whole", shape=permuted(sources[0].shape, order))
    moved = Layer("transpose", concat.name, [sources[0]], [image], {"order": list(order)})
    deep = unnamed(layer.inputs[0], "blocks")
    cut = Layer("space_to_depth", concat.name, [image], [deep], {"blocks": blocks})
    return [moved, cut, _rearranged(layer, deep, by_phase)]


@rewrites("conv")
def convolve_before_upsampling(editor: Editor, layer: Layer) -> list[Layer] | None:
    """Interpolation and a pointwise convolution commute, and the small image is the cheaper one to convolve."""
    resize = editor.private_producer(layer.inputs[0], "resize", "resize_nearest")
    if not resize or resize.function or layer.function or layer.prescribed_weights or "crop" in resize.attributes:
        return None
    (small, target), window, entries = resize.inputs, layer.attributes, resize.attributes["entries"]
    is_pointwise = window["weights"].shape[1:3] == (1, 1) and window["strides"] == [1, 1] and not any(window["pads"])
    keeps_channels = small.channels is not None and small.channels == layer.inputs[0].channels
    if not (
        is_pointwise and keeps_channels and entries[-1] < max(entries) and resize.attributes["policy"] == "stretch"
    ):
        return None
    growth = math.prod(b / a for a, b in zip(small.shape, layer.inputs[0].shape, strict=True) if a and b)
    if target.constant is not None and target.dtype.kind == "f":
        growth = target.constant.prod()
    if growth < 2:
        return None
    early = unnamed(layer.outputs[0], "small", shape=(*small.shape[:-1], len(window["weights"])), prescribed=None)
    attributes = resize.attributes | {"entries": [*entries[:-1], -1]}
    return [
        replace(layer, inputs=[small], outputs=[early]),
        replace(resize, inputs=[early, target], outputs=layer.outputs, attributes=attributes),
    ]


def _phase(editor: Editor, tensor: Tensor) -> tuple[Tensor, tuple[int, ...], tuple[int, ...]]:
    """The tensor of which this one takes every nth element, with each axis's start and step."""
    starts, steps = [0] * 4, [1] * 4
    while (layer := editor.producer(tensor)) and layer.kind == "slice" and not tensor.prescribed:
        bounds = [bound.constant.tolist() for bound in layer.inputs[1:] if bound.constant is not None]
        cuts = list(zip(layer.attributes["axes"], *bounds, strict=True)) if len(bounds) == 3 else []
        sizes = [size or _WHOLE_AXIS for size in layer.inputs[0].shape]
        if not cuts or not all(steps[a] == 1 and 0 <= s < step and e >= sizes[a] for a, s, e, step in cuts):
            break
        for axis, start, _, step in cuts:
            starts[axis], steps[axis] = start, step
        tensor = layer.inputs[0]
    return tensor, tuple(starts), tuple(steps)


def _dense_input(editor: Editor, layer: Layer, kind: str) -> Layer | None:
    is_dense = layer.kind == "conv" and layer.attributes["groups"] == 1
    return editor.private_producer(layer.inputs[0], kind) if is_dense else None


def _rearranged(layer: Layer, source: Tensor, rearrange: Callable[[np.ndarray], np.ndarray]) -> Layer:
    weights, prescribed = np.ascontiguousarray(rearrange(layer.attributes["weights"])), layer.prescribed_weights
    prescribed = prescribed and (np.ascontiguousarray(rearrange(prescribed[0])), prescribed[1])
    return replace(
        layer, inputs=[source], attributes={**layer.attributes, "weights": weights}, prescribed_weights=prescribed
    )
