"""Operators that models spell out become one layer, and look-alikes keep their meaning."""

import numpy as np
import pytest
from support.lowering import assert_lowers, kinds
from support.onnx_graphs import GraphBuilder


def computing(graph):
    return [kind for kind in kinds(graph) if kind not in ("conv", "reshape")]


def normalized(g, x, centre, square="Pow", divide="Div", axes=(-1, -1), again=False):
    mean = g.op("ReduceMean", x, axes=[axes[0]]) if centre else None
    d = g.op("Sub", x, mean) if centre else x
    variance = g.op("ReduceMean", g.op(square, d, 2.0 if square == "Pow" else d), axes=[axes[1]])
    total, d = g.op("Add", variance, 1e-3), g.op("Sub", x, mean) if again else d
    if divide == "Div":
        return g.op("Div", d, g.op("Sqrt", total))
    return g.op("Mul", g.op("Pow", total, -0.5) if divide == "Pow" else g.op("Reciprocal", g.op("Sqrt", total)), d)


@pytest.mark.parametrize("centre", [False, True])
@pytest.mark.parametrize("square", ["Pow", "Mul"])
@pytest.mark.parametrize("divide", ["Div", "Pow", "Reciprocal"])
def test_normalization(centre, square, divide):
    g = GraphBuilder(13)
    y = normalized(g, g.input([2, 5, 8], 1, 3), centre, square, divide, again=centre and square == "Mul")
    y = g.op("Add", g.op("Mul", y, g.rng.normal(size=8)), g.rng.normal(size=8))
    assert kinds(assert_lowers(g.model(y), g.feeds())) == ["normalize"]


def test_a_mean_along_another_axis_is_not_absorbed():
    g = GraphBuilder(13)
    assert "reduce" in kinds(assert_lowers(g.model(normalized(g, g.input([5, 5]), True, axes=(0, 1))), g.feeds()))


@pytest.mark.parametrize(("shift_axis", "expected"), [(None, 1), (1, 1), (0, 3)])
def test_softmax(shift_axis, expected):
    g = GraphBuilder(12)
    x = g.input([6, 6], -5, 5)
    powers = g.op("Exp", x if shift_axis is None else g.op("Sub", x, g.op("ReduceMax", x, axes=[shift_axis])))
    graph = assert_lowers(g.model(g.op("Div", powers, g.op("ReduceSum", powers, axes=[1]))), g.feeds())
    assert kinds(graph)[-1] == "softmax" and len(graph.layers) == expected


@pytest.mark.parametrize("batch", [2, None])
@pytest.mark.parametrize(
    ("sizes", "scale", "recognised"),
    [([0, 3, -1], 1.0, True), ([0, 3, -1], 2.0, False), ([0, 4, -1], 1.0, False), ([-1, 3, 20], 1.0, False)],
)
def test_group_normalization_as_pytorch_exports_it(batch, sizes, scale, recognised):
    g = GraphBuilder()
    x = g.conv(g.input([2, 3, 4, 5], declared=[batch, 3, 4, 5]), 3, 6)
    y = g.op("InstanceNormalization", g.op("Reshape", x, sizes), np.full(sizes[1], scale), np.zeros(sizes[1]))
    y = g.op("Mul", g.op("Reshape", y, g.op("Shape", x)), g.rng.normal(size=(6, 1, 1)))
    graph = assert_lowers(g.model(g.conv(g.op("Relu", y), 6, 2)), g.feeds())
    assert (kinds(graph) == ["transpose", "conv", "normalize", "conv", "transpose"]) == recognised


def multi_head(g, adjust, declared=None):
    x = g.input([2, 9, 12], declared=declared)

    def heads(order):
        return g.op("Transpose", g.op("Reshape", g.op("MatMul", x, g.weights(12, 12)), [0, 0, 3, 4]), perm=order)

    weights = g.op("Softmax", adjust(g.op("MatMul", heads([0, 2, 1, 3]), heads([0, 2, 3, 1]))))
    y = g.op("Transpose", g.op("MatMul", weights, heads([0, 2, 1, 3])), perm=[0, 2, 1, 3])
    return g.op("MatMul", g.op("Reshape", y, [0, 0, 12]), g.weights(12, 12)), weights


HIDDEN = np.triu(np.ones((9, 9), bool), 1)
ADJUSTMENTS = {
    "none": lambda g, s: s,
    "scale": lambda g, s: g.op("Mul", 0.5, s),
    "infinite mask": lambda g, s: g.op("Add", g.op("Div", s, 2.0), np.where(HIDDEN, -np.inf, 0)),
    "where": lambda g, s: g.op("Where", HIDDEN, -np.inf, g.op("Add", s, g.rng.normal(size=(3, 9, 9)))),
    "variable mask": lambda g, s: g.op("Add", g.input([2, 1, 1, 9]), s),
    "scaled masks": lambda g, s: g.op(
        "Mul", g.op("Add", g.op("Add", s, g.input([1, 1, 9, 9])), g.rng.normal(size=9)), -2.0
    ),
}


@pytest.mark.parametrize("name", ADJUSTMENTS)
def test_attention_needs_no_transpose_or_reshape(name):
    g = GraphBuilder()
    graph = assert_lowers(g.model(multi_head(g, lambda s: ADJUSTMENTS[name](g, s))[0]), g.feeds())
    assert [kind for kind in kinds(graph) if kind != "elementwise"] == ["conv"] * 3 + ["attention", "conv"]


def test_attention_with_dynamic_batch_and_length():
    g = GraphBuilder()
    model = g.model(multi_head(g, lambda s: s, [None, None, 12])[0])
    assert kinds(assert_lowers(model, g.feeds(), g.feeds(x0=[1, 150, 12]))) == ["conv"] * 3 + ["attention", "conv"]


def test_weights_that_are_also_an_output_are_not_fused():
    g = GraphBuilder()
    assert computing(assert_lowers(g.model(*multi_head(g, lambda s: s)), g.feeds())) == ["matmul", "softmax", "matmul"]


@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.parametrize("flip_scores", [False, True])
@pytest.mark.parametrize("flip_weights", [False, True])
@pytest.mark.parametrize("weights_first", [False, True])
def test_attention_is_fused_only_where_the_softmax_is_along_the_summed_axis(
    axis, flip_scores, flip_weights, weights_first
):
    g = GraphBuilder()

    def flipped(x, flip):
        return g.op("Transpose", x, perm=[0, 2, 1]) if flip else x

    scores = flipped(g.op("MatMul", g.input([2, 6, 3]), g.input([2, 3, 6])), flip_scores)
    weights = flipped(g.op("Softmax", g.op("Add", scores, g.rng.normal(size=(6, 6))), axis=axis), flip_weights)
    y = g.op("MatMul", weights, g.input([2, 6, 4])) if weights_first else g.op("MatMul", g.input([2, 4, 6]), weights)
    summed = 2 if weights_first != flip_weights else 1
    assert ("attention" in kinds(assert_lowers(g.model(y), g.feeds()))) == (axis == summed)


def test_a_transpose_that_leaves_no_contiguous_axis_stays():
    g = GraphBuilder()
    y = g.op("MatMul", g.op("Transpose", g.input([4, 5, 3]), perm=[2, 0, 1]), g.input([3, 5, 2]))
    assert kinds(assert_lowers(g.model(y), g.feeds())) == ["transpose", "matmul"]


@pytest.mark.parametrize(("scale", "last"), [(8.0, "resize"), (2.0, "transpose")])
def test_a_large_output_is_transposed_before_it_is_resized(scale, last):
    g = GraphBuilder()
    y = g.op("Resize", g.conv(g.input([1, 3, 5, 4]), 3, 4), None, [1, 1, scale, scale], mode="linear")
    assert kinds(assert_lowers(g.model(y), g.feeds()))[-1] == last


@pytest.mark.parametrize(
    ("value", "attributes", "folded"),
    [
        (0.0, {}, True),
        (0.0, {"pads": [1, 1, 0, 1], "count_include_pad": 1}, True),
        (0.0, {"pads": [1, 1, 0, 1]}, False),
        (0.0, {"ceil_mode": 1}, False),
        (1.0, {}, False),
    ],
)
def test_padding_before_an_average(value, attributes, folded):
    for source in (lambda g, x: x, lambda g, x: g.conv(x, 3, 3)):
        g = GraphBuilder()
        padded = g.op("Pad", source(g, g.input([1, 3, 7, 8])), [0, 0, 1, 4, 0, 0, 2, 0], value)
        y = g.op("AveragePool", padded, kernel_shape=[3, 3], strides=[2, 2], **attributes)
        assert ("pad" not in kinds(assert_lowers(g.model(y), g.feeds()))) == folded
