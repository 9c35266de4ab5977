"""The codec, the steps and broadcasting, through the elementwise layer."""

from dataclasses import replace

import numpy as np
import pytest
from oracle.function import BINARY, STEPS, TERNARY, UNARY, elementwise
from support.engine import assert_same_bits, run_everywhere

from tidl_ep._compiler.graph.engine import Executable
from tidl_ep._compiler.graph.ir import RESULT, Graph, Layer, Quantization, Step, Tensor, constant, step
from tidl_ep._compiler.lower.builder import Builder
from tidl_ep._compiler.lower.ops._layers import slice_axes

FORMATS = ["f32", "u8", "u8 by channel", "i16", "i16 by channel"]
WIDTHS = [1, 2, 3, 5, 7, 8, 9, 12, 16, 19, 24, 25, 31, 32, 33, 49, 64, 100]
EDGES = np.float32(
    [0, 1e-45, 1e-38, 1e-7, 0.5, 1, 1.5, 2, 2.5, 3, 87.5, 88.72, 89, 2**24 - 1, 3e9, 3e38, np.inf, np.nan]
)
EDGES = np.concatenate([EDGES, -EDGES])


def arity(op):
    return 1 if op in UNARY else 2 if op in BINARY else 3


def make_tensor(rng, shape, form):
    if form == "f32":
        return Tensor("t", shape)
    dtype = np.dtype(np.uint8 if form.startswith("u8") else np.int16)
    count = shape[-1] if shape and form.endswith("channel") else 1
    scales = np.float32(rng.uniform(4, 12, count) / 256**dtype.itemsize)
    return Tensor("t", shape, quantization=Quantization(dtype, scales, rng.integers(0, 256, count, np.int32)))


def contents(rng, tensor):
    if tensor.quantization is None:
        return np.asarray(rng.normal(0, 3, tensor.shape), np.float32)
    limits = np.iinfo(tensor.quantization.dtype)
    return rng.integers(limits.min, limits.max, tensor.shape, limits.dtype, endpoint=True)


def check(function, stored, output):
    """Without a function, the layer converts the one stored tensor."""
    layer = Layer("elementwise", "layer", [] if function else list(stored), [output], function=function)
    [actual] = run_everywhere(Graph(list(stored), [output], [layer]), list(stored.values()))
    assert_same_bits(actual, elementwise(layer, stored))
    return actual


@pytest.mark.parametrize("source", FORMATS)
@pytest.mark.parametrize("target", FORMATS)
def test_conversion(source, target):
    rng = np.random.default_rng(1)
    for width in WIDTHS:
        shape = (int(rng.integers(1, 40)), width)
        tensor = make_tensor(rng, shape, source)
        check(None, {tensor: contents(rng, tensor)}, make_tensor(rng, shape, target))


@pytest.mark.parametrize("target", FORMATS)
def test_a_closing_clamp_within_the_store(target):
    rng = np.random.default_rng(2)
    for width in WIDTHS:
        shape = (int(rng.integers(1, 200)), width)
        tensor = make_tensor(rng, shape, "f32")
        values = np.where(rng.random(shape) < 0.3, rng.choice(EDGES, shape), contents(rng, tensor))
        for clamped in (tensor, step("neg", tensor)):
            check(
                step("clamp", clamped, -0.5, [2.0, np.inf][width % 2]),
                {tensor: values},
                make_tensor(rng, shape, target),
            )


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
@pytest.mark.parametrize("copies", [1, 9])
def test_stores_round_to_even_and_saturate(dtype, copies):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = [0.5, 1.5, 2.5, high - 0.5, high + 0.5, low - 0.6, 3e9, -3e9, np.inf, -np.inf, np.nan]
    codes = [0, 2, 2, high - 1, high, low, high, low, high, low, low]
    shape = (copies * len(values),)
    output = Tensor("y", shape, quantization=Quantization(np.dtype(dtype), np.float32([1]), np.int32([0])))
    assert check(None, {Tensor("x", shape): np.float32(values * copies)}, output).tolist() == codes * copies


@pytest.mark.parametrize("op", STEPS)
def test_step_on_edges_and_random_bits(op):
    rng = np.random.default_rng(2)
    grid = np.meshgrid(*[EDGES[:: 1 + (op in TERNARY)]] * arity(op))
    stored = {}
    for edges in grid:
        bits = rng.integers(0, 2**32, 1001, np.uint32).view(np.float32)
        values = np.concatenate([edges.ravel(), bits, np.float32(rng.normal(0, 4, 1000))])
        stored[Tensor("x", values.shape)] = values
    check(Step(op, tuple(stored)), stored, Tensor("y", values.shape))


def random_operand(rng, shape, stored):
    own = tuple(size if rng.random() < 0.6 else 1 for size in shape)[rng.integers(0, len(shape) + 1) :]
    tensor = make_tensor(rng, own if stored else shape, rng.choice(FORMATS))
    if stored and rng.random() < 0.4:
        tensor.constant = contents(rng, tensor)
    else:
        stored[tensor] = contents(rng, tensor)
    return tensor


def random_function(rng, first, shape, stored):
    """A chain from `first` that reads new operands and earlier values."""
    values = [first]
    for op in rng.choice(["add", "sub", "mul", "max", "prelu", "fma", "clamp", "select", "neg"], rng.integers(1, 7)):
        others = [
            values[rng.integers(len(values))] if rng.random() < 0.3 else random_operand(rng, shape, stored)
            for _ in range(arity(op) - 1)
        ]
        arguments = [values[-1], *others]
        values.append(Step(str(op), tuple(arguments[i] for i in rng.permutation(len(arguments)))))
    return values[-1]


@pytest.mark.parametrize("seed", range(150))
def test_random_function_with_broadcasting(seed):
    rng = np.random.default_rng(seed)
    shape = (*rng.integers(1, 6, rng.integers(0, 5)).tolist(), int(rng.choice(WIDTHS)))
    if seed % 15 == 0:
        shape = [(2, 37, 41, 19), (3, 2, 9001), (2, 20000, 1)][seed % 45 // 15]  # several pieces and several tasks
    stored = {}
    function = random_function(rng, random_operand(rng, shape, stored), shape, stored)
    check(function, stored, make_tensor(rng, shape, rng.choice(FORMATS)))


@pytest.mark.parametrize("shape", [(), (1,), (0,), (0, 5), (3, 0, 2)])
def test_scalars_and_empty_tensors(shape):
    x = Tensor("x", shape)
    check(step("fma", x, 2, 1), {x: np.ones(shape, np.float32)}, Tensor("y", shape))


def test_operands_broadcast_against_each_other():
    rng = np.random.default_rng(3)
    a, b = make_tensor(rng, (2, 1, 300, 1), "u8"), make_tensor(rng, (3, 1, 11), "i16 by channel")
    check(step("sub", a, b), {a: contents(rng, a), b: contents(rng, b)}, Tensor("y", (2, 3, 300, 11)))


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("width", [1, 3, 8, 12, 19, 32, 41, 57])
def test_pitched_tensors(form, width):
    """The planner makes the slices views of their source, and places the results inside their concatenation."""
    rng, builder, rows = np.random.default_rng(4), Builder(), 70
    x, y = (make_tensor(rng, (rows, 2 * width), form) for _ in range(2))
    source, joined = replace(x), replace(y)

    def half(whole, first):
        quantization = whole.quantization
        if quantization and quantization.scales.size > 1:
            part = slice(first, first + width)
            return Quantization(quantization.dtype, quantization.scales[part], quantization.zero_points[part])
        return quantization

    stored, expected, results = {x: contents(rng, x)}, [], []
    builder.graph.layers.append(Layer("elementwise", "in", [x], [source]))
    for first in (0, width):
        part = slice_axes(builder, source, [-1], [first], [first + width])
        part.quantization = half(x, first)
        results.append(Tensor("result", part.shape, quantization=half(y, first)))
        function = step("mul", part, constant(np.float32(rng.normal(0, 1, width))))
        builder.graph.layers.append(Layer("elementwise", "layer", [], results[-1:], function=function))
        expected.append(elementwise(builder.graph.layers[-1], {part: stored[x][:, first : first + width]}))
    builder.graph.layers += [
        Layer("concat", "join", results, [joined], {"axis": 1}),
        Layer("elementwise", "out", [joined], [y]),
    ]
    [actual] = run_everywhere(Graph([x], [y], builder.graph.layers), [stored[x]])
    assert_same_bits(actual, np.concatenate(expected, axis=1))


def chain(x, length):
    for _ in range(length):
        x = step("neg", x)
    return x


X = Tensor("x", (2, 3))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (step("cosh", X), "unknown step 'cosh'"),
        (step("add", X), "lacks an argument"),
        (step("neg", X, X), "more arguments"),
        (step("add", X, RESULT), "'arguments' holds 0"),
        (chain(X, 65), "more than 64 steps"),
        (step("add", X, constant(np.ones(2, np.float32))), "do not broadcast"),
        (step("add", X, constant(np.int64(1))), "not int64"),
    ],
)
def test_bad_function_is_refused(function, message):
    y = Tensor("y", X.shape)
    with pytest.raises(Exception, match=message):
        Executable(Graph([X], [y], [Layer("elementwise", "layer", [], [y], function=function)])).run(
            [np.ones(X.shape, np.float32)]
        )
