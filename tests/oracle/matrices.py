"""Products of two variables, attention and recurrent layers."""

import numpy as np
from oracle import transcendental
from oracle.codec import F32, fma, maximum
from oracle.lines import decay, fold

KEY_BLOCK = 128
ACTIVATIONS = {"sigmoid": transcendental.sigmoid, "tanh": transcendental.tanh, "relu": lambda x: np.where(x < 0, 0, x)}


def _seen(layer, name, x):
    if size := layer.attributes.get(f"{name}_split"):
        x = x.reshape(*x.shape[:-1], -1, size)
    return x.transpose(layer.attributes.get(f"{name}_order", range(x.ndim)))


def _stored(layer, y):
    y = y.transpose(np.argsort(layer.attributes.get("output_order", range(y.ndim))))
    return y.reshape(*y.shape[:-2], -1) if "output_split" in layer.attributes else y


def _product(a, b, start=0):
    total = np.zeros(np.matmul(a[..., :0], b[..., :0, :]).shape, F32) + start if np.isscalar(start) else start
    for k in range(a.shape[-1]):
        total = fma(a[..., k, None], b[..., None, k, :], total)
    return total


def matmul(layer, a, b):
    return _stored(layer, _product(_seen(layer, "a", a), _seen(layer, "b", b)))


def _operands(layer, inputs):
    return (_seen(layer, *pair) for pair in zip(("query", "key", "value", "mask"), inputs, strict=False))


def _masked(layer, scores, mask):
    scores = sum(mask, scores)
    visible = np.tri(*scores.shape[-2:], dtype=bool) if layer.attributes.get("causal") else True
    return np.where(visible, scores, F32(-np.inf))


def attention(layer, *inputs):
    query, key, value, *mask = _operands(layer, inputs)
    scores = _masked(layer, _product(query * F32(layer.attributes["scale"]), key.swapaxes(-1, -2)), mask)
    largest, total, sums = np.finfo(F32).min, F32(0), F32(0)
    for start in range(0, scores.shape[-1], KEY_BLOCK):
        block, before = scores[..., start : start + KEY_BLOCK], largest
        largest = maximum(block.max(-1, keepdims=True), before)
        weights, correction = decay(block - largest), decay(before - largest)
        total = fma(total, correction, weights.cumsum(-1, dtype=F32)[..., -1:])
        sums = _product(weights, value[..., start : start + KEY_BLOCK, :], sums * correction)
    return _stored(layer, sums * (F32(1) / total))


def _squares(x):
    """Along the last axis, which stays."""
    return fold("sum", (x * x).reshape(-1, x.shape[-1], 1)).reshape(*x.shape[:-1], 1)


def _rounded(x, squares, length):
    """Codes, and the value of 1 in them."""
    actual = np.maximum(np.sqrt(squares), F32(1e-15))
    return np.rint(x * (F32(length) / actual)).astype(np.int64), actual / F32(length)


def _integer_weights(x):
    rounder = F32(12582912 + 127)
    bounded = np.maximum(x, F32(-12))
    shifted = fma(bounded, 1.442695, rounder)
    rest = fma(bounded, 1.442695, rounder - shifted)
    power = fma(fma(fma(F32(1802.1), rest, 7934.8), rest, 22712), rest, 32760)
    return np.rint(power * (shifted.view(np.uint32) << np.uint32(23)).view(F32)).astype(np.int64)


def integer_attention(layer, *inputs):
    query, key, value, *mask = _operands(layer, inputs)
    blocks = [slice(start, start + KEY_BLOCK) for start in range(0, key.shape[-2], KEY_BLOCK)]
    channels = value.swapaxes(-1, -2)
    query, query_unit = _rounded(query, _squares(query), 32767)
    key, key_unit = _rounded(key, _squares(key).max(-2, keepdims=True), 32767)
    channels, value_unit = _rounded(channels, np.max([_squares(channels[..., b]) for b in blocks], axis=0), 5760)
    unit = query_unit * key_unit * F32(layer.attributes["scale"])
    scores = _masked(layer, fma((query @ key.swapaxes(-1, -2)).astype(F32), unit, 0), mask)
    largest, total, sums = np.finfo(F32).min, F32(0), F32(0)
    for block in blocks:
        own, before = maximum(scores[..., block].max(-1, keepdims=True), np.finfo(F32).min), largest
        largest = maximum(own, before)
        weights, share, correction = (
            _integer_weights(scores[..., block] - own),
            decay(own - largest),
            decay(before - largest),
        )
        total = fma(total, correction, weights.sum(-1, keepdims=True).astype(F32) * share)
        sums = sums * correction + fma((weights @ channels[..., block].swapaxes(-1, -2)).astype(F32), share, 0)
    return _stored(layer, sums * value_unit.swapaxes(-1, -2) * (F32(1) / total))


def recurrent(layer, products, *initial):
    cell, weights = layer.attributes["cell"], layer.attributes["weights"]
    gate, candidate, output = (ACTIVATIONS[layer.attributes[role]] for role in ("gate", "candidate", "output"))
    zeros = np.zeros((products.shape[1], len(weights)), F32)
    hidden, memory, *_ = (*initial, zeros, zeros)
    sequence = np.empty((len(products), *zeros.shape), F32)
    for time in range(len(products))[:: -1 if layer.attributes["reverse"] else 1]:
        sums = np.split(_product(hidden, weights, products[time]), weights.shape[1] // len(weights), 1)
        if cell == "rnn":
            hidden = candidate(sums[0])
        elif cell == "lstm":
            memory = gate(sums[2]) * memory + gate(sums[0]) * candidate(sums[3])
            hidden = output(memory) * gate(sums[1])
        else:
            update, reset = gate(sums[0]), gate(sums[1])
            given, last = products[time, :, -len(weights) :], weights[:, -len(weights) :]
            if cell == "gru":
                proposal = _product(reset * hidden, last, given)
            else:
                proposal = given + reset * _product(hidden, last, layer.attributes["bias"])
            hidden = (1 - update) * candidate(proposal) + update * hidden
        sequence[time] = hidden
    return (sequence, hidden, memory)[: 2 + (cell == "lstm")]
