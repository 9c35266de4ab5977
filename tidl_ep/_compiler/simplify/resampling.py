"""Saves passes over memory around pooling and resizing."""

import math
from dataclasses import replace

import numpy as np

from ..graph.ir import Layer
from ..graph.layouts import permuted
from .editor import Editor, rewrites, unnamed

# Planes are resized along their width one value at a time, which pays only if many rows share the result.
_LEAST_GROWTH = 16


@rewrites("transpose")
def transpose_before_resize(editor: Editor, layer: Layer) -> list[Layer] | None:
    """The last step of a segmenter: transpose the scores while they are small."""
    resize = editor.private_producer(layer.inputs[0], "resize", "resize_nearest")
    if not resize or resize.function or not editor.is_output(layer.outputs[0]) or _growth(resize) < _LEAST_GROWTH:
        return None
    order, (source, target) = layer.attributes["order"], resize.inputs
    small = unnamed(source, "transposed", shape=permuted(source.shape, order), prescribed=None)
    attributes = resize.attributes | {"entries": list(permuted(resize.attributes["entries"], order))}
    if "crop" in attributes:
        attributes["crop"] = np.take(attributes["crop"], order, 0)
    return [
        Layer("transpose", f"{resize.name}/transpose", [source], [small], layer.attributes, nodes=layer.nodes),
        replace(resize, kind="resize", inputs=[small, target], outputs=layer.outputs, attributes=attributes),
    ]


@rewrites("sum_pool")
def fold_pool_padding(editor: Editor, layer: Layer) -> list[Layer] | None:
    """A Pad before an average, which is how PyTorch exports count_include_pad."""
    window = layer.attributes
    if window["padding"] != "explicit" or window["ceil_mode"]:
        return None
    pad = editor.private_producer(layer.inputs[0], "pad")
    if not pad or pad.attributes["mode"] != "constant" or (window["divisor"] == "inside" and any(window["pads"])):
        return None
    amounts, fill = (tensor.constant for tensor in pad.inputs[1:])
    if amounts is None or fill is None or fill.any() or amounts.min() < 0 or amounts.reshape(2, -1)[:, [0, -1]].any():
        return None
    pads = np.add(amounts.reshape(2, -1)[:, 1:-1].ravel(), window["pads"]).tolist()
    divisor = "none" if window["divisor"] == "none" else "padded"
    return [replace(layer, inputs=pad.inputs[:1], attributes=window | {"pads": pads, "divisor": divisor})]


def _growth(resize: Layer) -> float:
    """Sizes that come from shapes are, as a rule, those of the model's input, so they count as large."""
    source, target = resize.inputs
    if target.constant is not None and target.dtype.kind == "f":
        return float(target.constant.prod())
    pairs = list(zip(source.shape, resize.outputs[0].shape, strict=True))
    if any(None in pair for pair in pairs[1:]):
        return math.inf
    return math.prod(after / before for before, after in pairs if before and after)
