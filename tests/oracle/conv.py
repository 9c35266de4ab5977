"""The convolution layer."""

import numpy as np
from oracle.codec import F32, fma, maximum, minimum, store
from oracle.function import finish

from tidl_ep._compiler.graph.ir import RESULT, Tensor


def _taps(x, attributes):
    """For each tap in turn, its place and the input that every output pixel reads there: [N, H, W, group, channel]."""
    kernel, pads = attributes["weights"].shape[1:3], list(attributes["pads"])
    strides, dilations = attributes["strides"], attributes["dilations"]
    reach = [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]
    for axis in range(2) if attributes["padding"] != "explicit" else ():
        size = x.shape[1 + axis]
        total = max((-(-size // strides[axis]) - 1) * strides[axis] + reach[axis] - size, 0)
        pads[axis] = total // 2 if attributes["padding"] == "same_upper" else total - total // 2
        pads[axis + 2] = total - pads[axis]
    padded = np.pad(x, [(0, 0), pads[0::2], pads[1::2], (0, 0)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, reach, axis=(1, 2))[:, :: strides[0], :: strides[1]]
    for row, column in np.ndindex(kernel):
        tap = windows[..., row * dilations[0], column * dilations[1]]
        yield (row, column), tap.reshape(*tap.shape[:3], attributes["groups"], x.shape[3] // attributes["groups"])


def _grouped_weights(attributes):
    weights = attributes["weights"]
    return weights.reshape(attributes["groups"], -1, *weights.shape[1:])


def _float_result(x, attributes):
    weights = _grouped_weights(attributes)
    result = attributes["bias"].reshape(weights.shape[:2])
    for place, tap in _taps(x, attributes):
        for channel in range(weights.shape[-1]):
            result = fma(tap[..., channel, None], weights[:, :, *place, channel], result)
    return result


def _integer_total(centred, attributes):
    weights = _grouped_weights(attributes).astype(np.int64)
    total = sum(np.einsum("nhwgc,goc->nhwgo", tap, weights[:, :, *place]) for place, tap in _taps(centred, attributes))
    return fma((total >> 16).astype(F32), 65536, (total & 0xFFFF).astype(F32))


def _linear_form(layer, shape, stored):
    """The residual and the bounds, if the output is 8 bits and the function is at most clamp(result + residual)."""

    def holds_bytes(tensor):
        return tensor.quantization is not None and tensor.quantization.dtype == np.uint8

    function, residual, low, high = layer.function or RESULT, None, -np.inf, np.inf
    bounds = [getattr(argument, "constant", None) for argument in function.arguments[1:]]
    if function.op == "clamp" and all(bound is not None and bound.size == 1 for bound in bounds):
        function, (low, high) = function.arguments[0], bounds
    if function is not RESULT:
        if isinstance(function, Tensor) or function.op != "add" or RESULT not in function.arguments:
            return None
        residual = function.arguments[function.arguments[0] is RESULT]
        if residual not in stored or not holds_bytes(residual) or stored[residual].shape != shape:
            return None
    return (residual, low, high) if holds_bytes(layer.outputs[0]) else None


def conv(layer, stored):
    """What the layer stores, given the codes or floats of each tensor that it reads."""
    attributes, source = layer.attributes, layer.inputs[0]
    x = stored[source]
    image = x if x.ndim == 4 else x.reshape(1, 1, -1, x.shape[-1])
    if source.quantization is None:
        total = _float_result(image, attributes)
    else:
        total = _integer_total(image.astype(np.int64) - source.quantization.zero_points, attributes)
    total = total.reshape(*(total.shape[:3] if x.ndim == 4 else x.shape[:-1]), len(attributes["bias"]))
    if source.quantization is None:
        return finish(layer, total, stored)
    if (form := _linear_form(layer, total.shape, stored)) is None:
        return finish(layer, fma(total, attributes["scales"], attributes["bias"]), stored)

    residual, low, high = form
    output = layer.outputs[0].quantization
    multipliers = F32(1) / output.scales
    biases = fma(attributes["bias"], multipliers, output.zero_points)
    if residual is not None:
        factors = residual.quantization.scales * multipliers
        biases = fma(-residual.quantization.zero_points, factors, biases)
    codes = fma(total, attributes["scales"] * multipliers, biases)
    if residual is not None:
        codes = fma(stored[residual], factors, codes)
    lowest, highest = (store(np.full(len(biases), bound), output) for bound in (low, high))
    return np.rint(minimum(maximum(minimum(codes, highest), lowest), highest)).astype(np.uint8)
