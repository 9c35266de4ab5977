"""Folds scales and shifts into the weights and the bias of the convolution before or after them."""

from dataclasses import replace

import numpy as np

from ..graph.ir import FLOAT, RESULT, Layer, Step, Tensor
from ..graph.layouts import broadcast_shape
from .affine import Affine, Term
from .editor import Editor, rewrites, substitute, unnamed

# The input of a folded step is quantized in place of its result, which must not be much harder.
_MAX_SHIFT = 4.0
_MAX_SCALE_SPREAD = 8.0


@rewrites("conv")
def fold_affine_after(editor: Editor, layer: Layer) -> list[Layer] | None:
    if not layer.function:
        return None
    first, *others = [s for s in layer.function.walk() if isinstance(s, Step) and RESULT in s.arguments] or [RESULT]
    affine, weights = Affine.of(first), layer.attributes["weights"]
    parts = affine.per_channel(len(weights)) if affine.base is RESULT and first is not RESULT and not others else None
    if parts is None:
        return None
    scale, shift = parts
    prescribed = layer.prescribed_weights
    if prescribed:
        codes = prescribed[0] * np.sign(scale).astype(prescribed[0].dtype)[:, None, None, None]
        prescribed = codes, (prescribed[1] * np.where(scale == 0, 1, np.abs(scale))).astype(FLOAT)
    folded = _with_weights(layer, weights * scale[:, None, None, None], layer.attributes["bias"] * scale + shift)
    if folded is None:
        return None
    function = substitute(layer.function, {first: RESULT})
    return [replace(folded, function=None if function is RESULT else function, prescribed_weights=prescribed)]


@rewrites("conv")
def fold_affine_before(editor: Editor, layer: Layer) -> list[Layer] | None:
    """Also across a transpose, as in the normalisation of an image. A shift would change what padding means."""
    if layer.prescribed_weights or layer.inputs[0] in layer.operands:
        return None
    transpose = editor.private_producer(layer.inputs[0], "transpose")
    source = (transpose or layer).inputs[0]
    producer = editor.producer(source)
    if not producer or not producer.function or not editor.is_private(source) or source.prescribed or source.exact:
        return None
    affine = Affine.of(producer.function)
    if affine.base is producer.function or not _fills(affine.base, source):
        return None
    weights, groups = layer.attributes["weights"], layer.attributes["groups"]
    parts = _transposed(affine, transpose).per_channel(weights.shape[-1] * groups)
    is_padded = any(layer.attributes["pads"]) or layer.attributes["padding"] != "explicit"
    if parts is None or (is_padded and affine.shift.any()) or not _is_harmless(affine):
        return None

    scale, shift = (np.repeat(part.reshape(groups, 1, 1, -1), len(weights) // groups, axis=0) for part in parts)
    folded = _with_weights(layer, weights * scale, layer.attributes["bias"] + (weights * shift).sum(axis=(1, 2, 3)))
    if folded is None:
        return None
    plain = replace(producer, outputs=[unnamed(source, "unscaled")], function=None)
    if isinstance(affine.base, Tensor):
        plain.inputs = [affine.base]
    elif affine.base is not RESULT:
        plain.function = affine.base
    layers = [plain]
    if transpose:
        layers.append(replace(transpose, inputs=plain.outputs, outputs=[unnamed(layer.inputs[0], "unscaled")]))
    return [*layers, replace(folded, inputs=layers[-1].outputs[:])]


def _fills(term: Term, tensor: Tensor) -> bool:
    """Whether the term has the tensor's shape by itself, and not only by broadcasting against a scale or a shift."""
    items = term.walk() if isinstance(term, Step) else [term]
    return (
        RESULT in items or broadcast_shape([item.shape for item in items if isinstance(item, Tensor)]) == tensor.shape
    )


def _transposed(affine: Affine, transpose: Layer | None) -> Affine:
    if transpose is None:
        return affine
    order = transpose.attributes["order"]
    scale, shift = (
        a.reshape((1,) * (len(order) - a.ndim) + a.shape).transpose(order) for a in (affine.scale, affine.shift)
    )
    return Affine(affine.base, scale, shift)


def _is_harmless(affine: Affine) -> bool:
    if isinstance(affine.base, Tensor) and affine.base.dtype == np.uint8:
        return True
    gains = np.abs(affine.scale)
    return bool(np.abs(affine.shift).max() <= _MAX_SHIFT and gains.max() <= _MAX_SCALE_SPREAD * gains.min())


def _with_weights(layer: Layer, weights: np.ndarray, bias: np.ndarray) -> Layer | None:
    if max(weights.max(), -weights.min(), np.abs(bias).max()) > np.finfo(FLOAT).max:
        return None
    return replace(layer, attributes={**layer.attributes, "weights": weights.astype(FLOAT), "bias": bias.astype(FLOAT)})
