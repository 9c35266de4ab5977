"""Holds a layer that computes in floats to its oracle, in any format, dense and pitched."""

from dataclasses import replace

import numpy as np
from oracle.codec import load, store
from oracle.function import finish
from support.engine import assert_same_bits, run_everywhere

from tidl_ep._compiler.graph.ir import RESULT, Graph, Layer, Quantization, Tensor, constant, step
from tidl_ep._compiler.lower.builder import Builder
from tidl_ep._compiler.lower.ops._layers import concat, slice_axes

U8, I16, F32 = map(np.dtype, ("uint8", "int16", "float32"))
SAME = "same"  # as an output's type, the very format of the first input
TYPE_PAIRS = [(F32, F32), (U8, U8), (I16, U8), (U8, F32), (F32, I16)]


def random_format(rng, dtype, channels):
    if dtype == F32:
        return None
    limits, count = np.iinfo(dtype), rng.choice([1, max(channels, 1)])
    scales = 5 * rng.uniform(0.5, 1.5, count) / (limits.max - limits.min)
    zero_points = (limits.min + limits.max) / 2 + rng.uniform(-0.2, 0.2, count) * (limits.max - limits.min)
    return Quantization(dtype, scales.astype(F32), zero_points.astype(np.int32))


def check_layer(oracle, inputs, attributes, types=(F32, F32), function=None, seed=0):
    """The oracle's name is the layer's kind. An input is a shape to draw, floats to use as they are, or a constant.

    `function` is "residual" or "broadcast": the result is then added to a tensor of its shape, or of a larger one.
    """
    rng, stored = np.random.default_rng(seed), {}

    def variable(source, dtype):
        values = rng.uniform(-3, 3, source).astype(F32) if isinstance(source, tuple) else source
        quantization = random_format(rng, dtype, values.shape[-1]) if isinstance(source, tuple) else None
        tensor = Tensor(f"x{len(stored)}", values.shape, quantization=quantization)
        stored[tensor] = store(values, quantization)
        return tensor

    tensors = [source if isinstance(source, Tensor) else variable(source, types[0]) for source in inputs]
    layer = Layer(oracle.__name__, "layer", tensors, [], attributes)
    with np.errstate(all="ignore"):
        results = oracle(layer, *(load(stored.get(t, t.constant), t.quantization) for t in tensors))
    expected = list(results) if isinstance(results, tuple) else [results]
    layer.outputs = [Tensor(f"y{i}", result.shape, result.dtype) for i, result in enumerate(expected)]
    first = layer.outputs[0]
    if function:
        first.shape = (2, *first.shape) if function == "broadcast" else first.shape
        layer.function = step("clamp", step("add", RESULT, variable(first.shape, U8)), -1, 2)
    if first.dtype == F32:
        same = types[1] is SAME
        first.quantization = tensors[0].quantization if same else random_format(rng, types[1], first.channels)
        expected[0] = finish(layer, expected[0], stored)

    actual = run_everywhere(Graph(list(stored), layer.outputs, [layer]), list(stored.values()))
    for ours, theirs in zip(actual, expected, strict=True):
        assert_same_bits(ours, theirs, f"for {attributes} on {[t.shape for t in tensors]}")
    if len(expected) == 1 and first.dtype == F32 and first.shape and 0 not in first.shape + tensors[0].shape:
        assert_same_bits(_run_pitched(layer, stored), expected[0], f"pitched, for {attributes}")


def integers(*values):
    return constant(np.array(values, np.int64))


def _run_pitched(layer, stored):
    """Reads the first input from the left half of a wider tensor, and writes twice, into both halves of another."""
    builder, (x, *others), (y,) = Builder(), layer.inputs, layer.outputs

    def doubled(quantization):
        if quantization is None or quantization.scales.size == 1:
            return quantization
        return Quantization(quantization.dtype, np.tile(quantization.scales, 2), np.tile(quantization.zero_points, 2))

    wide = concat(builder, [x, x], -1)
    half = slice_axes(builder, wide, [-1], [0], [x.channels])
    wide.quantization, half.quantization = doubled(x.quantization), x.quantization
    halves = [replace(y, name=f"half{i}") for i in range(2)]
    builder.graph.layers += [replace(layer, inputs=[half, *others], outputs=[output]) for output in halves]
    joined = concat(builder, halves, -1)
    right = slice_axes(builder, joined, [-1], [y.channels], [2 * y.channels])
    joined.quantization, right.quantization = doubled(y.quantization), y.quantization
    return run_everywhere(Graph(list(stored), [right], builder.graph.layers), list(stored.values()))[0]
