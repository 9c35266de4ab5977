import numpy as np
import pytest
from support.lowering import assert_lowers, assert_refused, kinds
from support.onnx_graphs import GraphBuilder


def random_window(rng, rank, dilated):
    kernel = rng.integers(1, 5, rank)
    window = {"kernel_shape": kernel.tolist(), "strides": rng.integers(1, 4, rank).tolist()}
    padding = rng.choice(["NOTSET", "NOTSET", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"])
    if padding.startswith("SAME"):
        return window | {"auto_pad": padding, "strides": np.minimum(window["strides"], kernel).tolist()}
    if dilated:
        window["dilations"] = rng.integers(1, 3, rank).tolist()
    if padding == "NOTSET":
        window["pads"] = rng.integers(0, np.tile(kernel, 2)).tolist()
    return window | {"auto_pad": padding, "ceil_mode": int(rng.integers(2))}


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize(
    ("op_type", "opset", "attributes"),
    [
        ("MaxPool", 12, {}),
        ("MaxPool", 22, {}),
        ("AveragePool", 11, {}),
        ("AveragePool", 11, {"count_include_pad": 1}),
        ("AveragePool", 19, {}),
        ("AveragePool", 22, {"count_include_pad": 1}),
        ("LpPool", 18, {"p": 3}),
    ],
)
def test_random_windows(op_type, opset, attributes, rank):
    for seed in range(12):
        g = GraphBuilder(opset, seed)
        shape = [2, 3, *g.rng.integers(7, 11, rank).tolist()]
        x = g.input(shape, -5, -1, declared=shape if seed % 2 else [None, 3, *[None] * rank])
        window = random_window(g.rng, rank, dilated=opset != 11)
        if attributes.get("count_include_pad") and "dilations" in window:
            window["ceil_mode"] = 0
        assert_lowers(g.model(g.op(op_type, x, **window, **attributes)), g.feeds())


@pytest.mark.parametrize("op_type", ["MaxPool", "AveragePool"])
@pytest.mark.parametrize("ceil_mode", [0, 1])
def test_window_larger_than_the_input(op_type, ceil_mode):
    g = GraphBuilder()
    x = g.input([1, 2, 2, 5], declared=[None, 2, None, None])
    y = g.op(op_type, x, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=ceil_mode)
    assert_lowers(g.model(y), g.feeds(), g.feeds(x0=[0, 2, 5, 5]))


def test_pooling_between_convolutions_transposes_nothing():
    g = GraphBuilder(9)
    y = g.op("MaxPool", g.conv(g.input([1, 3, 8, 8]), 3, 4), kernel_shape=[2, 2], strides=[2, 2])
    assert kinds(assert_lowers(g.model(g.conv(y, 4, 4)), g.feeds()))[1:4] == ["conv", "max_pool", "conv"]


def test_indices_are_refused_only_if_they_are_used():
    g = GraphBuilder()
    values, indices = g.op("MaxPool", g.input([1, 2, 4, 4]), kernel_shape=[2, 2], outputs=2)
    assert_lowers(g.model(values), g.feeds())
    assert_refused(g.model(values, indices), "MaxPool", "output")


@pytest.mark.parametrize("window", [{"kernel_shape": [3], "dilations": [2]}, {"kernel_shape": [1], "strides": [4]}])
def test_ambiguous_same_padding_is_refused(window):
    g = GraphBuilder()
    assert_refused(g.model(g.op("MaxPool", g.input([1, 2, 8]), auto_pad="SAME_UPPER", **window)), "MaxPool", "SAME")


def test_a_dilated_average_that_may_overhang_its_padding_is_refused():
    g = GraphBuilder(19)
    window = {"kernel_shape": [5], "strides": [3], "dilations": [2], "ceil_mode": 1, "count_include_pad": 1}
    assert_refused(g.model(g.op("AveragePool", g.input([1, 1, 32]), **window)), "AveragePool", "dilations")


@pytest.mark.parametrize("size", [1, 3, 5])
def test_local_response_normalization(size):
    g = GraphBuilder()
    y = g.op("LRN", g.input([2, 6, 3, 4], -4, 4), size=size, alpha=0.3, beta=0.6, bias=1.5)
    assert_lowers(g.model(y), g.feeds())
