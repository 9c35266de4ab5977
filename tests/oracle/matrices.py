"""Products of two variables, attention and recurrent layers."""

import numpy as np
from oracle import transcendental
from oracle.codec import F32, fma, maximum
from oracle.lines import decay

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


def attention(layer, *inputs):
    query, key, value, *mask = (
        _seen(layer, *pair) for pair in zip(("query", "key", "value", "mask"), inputs, strict=False)
    )
    scores = sum(mask, _product(query * F32(layer.attributes["scale"]), key.swapaxes(-1, -2)))
    if layer.attributes.get("causal"):
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, F32(-np.inf))
    largest, total, sums = np.finfo(F32).min, F32(0), F32(0)
    for start in range(0, scores.shape[-1], KEY_BLOCK):
        block, before = scores[..., start : start + KEY_BLOCK], largest
        largest = maximum(block.max(-1, keepdims=True), before)
        weights, correction = decay(block - largest), decay(before - largest)
        total = fma(total, correction, weights.cumsum(-1, dtype=F32)[..., -1:])
        sums = _product(weights, value[..., start : start + KEY_BLOCK, :], sums * correction)
    return _stored(layer, sums * (F32(1) / total))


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
