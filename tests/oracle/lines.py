"""Layers that work along a range of axes. Like their neighbours, these take the layer and its inputs as floats."""

import math

import numpy as np
from oracle.codec import F32, fma

SPAN, PARTIALS = 1024, 8
FOLDS = {
    "sum": (np.add, 0),
    "product": (np.multiply, 1),
    "max": (lambda result, value: np.where((value > result) | np.isnan(value), value, result), -np.inf),
    "min": (lambda result, value: np.where((value < result) | np.isnan(value), value, result), np.inf),
}


def decay(x):
    """The softmax's exponential."""
    rounder = F32(12582912 + 127)
    shifted = fma(x, 1.44269502, rounder)
    rest, series = fma(shifted - rounder, -0.693147182, x), F32(0.00829028897)
    for coefficient in (0.0418981202, 0.166676372, 0.499991477, 0.999999702, 1):
        series = fma(series, rest, coefficient)
    return np.where(x < -64, F32(0), series * (shifted.view(np.uint32) << np.uint32(23)).view(F32))


def fold(op, lines):
    """[outer, length, inner] to [outer, 1, inner]."""
    combine, identity = FOLDS[op]
    empty = np.full((lines.shape[0], 1, lines.shape[2]), identity, F32)

    def in_order(parts):
        result = empty
        for part in parts:
            result = combine(result, part)
        return result

    def of_span(span):
        partials = empty.repeat(PARTIALS, 1)
        for start in range(0, span.shape[1], PARTIALS):
            part = span[:, start : start + PARTIALS]
            partials[:, : part.shape[1]] = combine(partials[:, : part.shape[1]], part)
        return in_order(np.split(partials, PARTIALS, 1))

    return in_order(of_span(lines[:, start : start + SPAN]) for start in range(0, lines.shape[1], SPAN))


def _lines(layer, x):
    first, end = layer.attributes["axes"]
    return x.reshape([math.prod(sizes) for sizes in (x.shape[:first], x.shape[first:end], x.shape[end:])])


def _reshaped(layer, x, result, sizes=None):
    first, end = layer.attributes["axes"]
    sizes = sizes or [1] * (end - first) * layer.attributes["keep_axes"]
    return result.reshape((*x.shape[:first], *sizes, *x.shape[end:]))


def reduce(layer, x):
    op, lines, quantization = layer.attributes["op"], _lines(layer, x), layer.inputs[0].quantization
    if quantization and op in ("sum", "mean") and layer.attributes["axes"][1] == x.ndim - 1:
        centred_codes = np.rint(lines.astype(np.float64) / quantization.scales).astype(np.int64)
        result = centred_codes.sum(1).astype(F32) * quantization.scales
    else:
        result = fold(op if op in FOLDS else "sum", lines * lines if op == "sum_of_squares" else lines)
    return _reshaped(layer, x, result / F32(max(lines.shape[1], 1)) if op == "mean" else result)


def softmax(layer, x):
    lines = _lines(layer, x)
    powers = decay(lines - fold("max", lines))
    return (powers * (F32(1) / fold("sum", powers))).reshape(x.shape)


def normalize(layer, x):
    lines, group = _lines(layer, x), layer.attributes.get("group", 1)

    def average(values):
        sums = fold("sum", values).reshape(len(values), 1, -1, group).cumsum(-1, dtype=F32)[..., -1]
        return (sums / F32(lines.shape[1] * group)).repeat(group, -1)

    if layer.attributes["centre"]:
        lines = lines - average(lines)
    return (lines * (F32(1) / np.sqrt(average(lines * lines) + F32(layer.attributes["epsilon"])))).reshape(x.shape)


def cumulative_sum(layer, x):
    direction = -1 if layer.attributes["reverse"] else 1
    sums = np.pad(_lines(layer, x)[:, ::direction], [(0, 0), (1, 0), (0, 0)]).cumsum(1, dtype=F32)
    return (sums[:, :-1] if layer.attributes["exclusive"] else sums[:, 1:])[:, ::direction].reshape(x.shape)


def arg_extreme(layer, x):
    lines = _lines(layer, x if layer.attributes["largest"] else -x)
    last = lines.shape[1] - 1 - lines[:, ::-1].argmax(1)
    return _reshaped(layer, x, last if layer.attributes["last"] else lines.argmax(1))


def top_k(layer, x, k):
    lines, k = _lines(layer, x), int(k[0])
    indices = np.argsort(-lines if layer.attributes["largest"] else lines, 1, kind="stable")[:, :k]
    return tuple(_reshaped(layer, x, result, [k]) for result in (np.take_along_axis(lines, indices, 1), indices))
