import numpy as np
import pytest
from support.lowering import assert_lowers, assert_refused, kinds
from support.onnx_graphs import GraphBuilder

FOLDS = ["Sum", "Mean", "Max", "Min", "Prod", "SumSquare", "L1", "L2", "LogSum", "LogSumExp"]
REDUCTIONS = [f"Reduce{fold}" for fold in FOLDS]


@pytest.mark.parametrize("op_type", REDUCTIONS)
@pytest.mark.parametrize("keepdims", [0, 1])
def test_any_axes_in_both_layouts(op_type, keepdims):
    g = GraphBuilder(18)
    x = g.input([2, 3, 4, 5], 0.5, 1.5, declared=[None, 3, None, 5])
    sources = x, g.op("MaxPool", x, kernel_shape=[1, 1])
    choices = [None, [0], [1], [-1], [2, 3], [3, 1], [0, 2], [1, 2, 3]]
    outputs = [g.op(op_type, source, axes, keepdims=keepdims) for source in sources for axes in choices]
    assert_lowers(g.model(*outputs), g.feeds(), g.feeds(x0=[1, 3, 9, 5]))


@pytest.mark.parametrize("op_type", REDUCTIONS)
def test_old_opset_scalars_empty_tensors_and_no_axes(op_type):
    g = GraphBuilder(11)
    assert_lowers(g.model(g.op(op_type, g.input([3, 4], 1, 2), axes=[1]), g.op(op_type, g.input([], 1, 2))), g.feeds())
    g = GraphBuilder(18)
    empty = g.input([2, 0, 3])
    nothing = g.op(op_type, g.input([3, 4], 1, 2), noop_with_empty_axes=1)
    assert_lowers(g.model(g.op(op_type, empty, [1]), g.op(op_type, empty, [2]), nothing), g.feeds())


def test_log_sum_exp_does_not_overflow():
    g = GraphBuilder()
    feeds = {g.input([2, 3]): np.float32([[500, 499, -np.inf], [-500, -501, -502]])}
    assert_lowers(g.model(g.op("ReduceLogSumExp", "x0", axes=[1]), g.op("LogSoftmax", "x0")), feeds)


def test_integers_are_reduced_only_if_they_come_from_shapes():
    g = GraphBuilder(18)
    x = g.input([2, 3, 4], declared=[None, 3, None])
    sizes = [g.op(f"Reduce{op}", g.op("Shape", x)) for op in ("Prod", "Sum", "Max", "Min")]
    assert_lowers(g.model(*(g.op("Expand", [1.0], size) for size in sizes), g.op("Relu", x)), g.feeds())
    assert_refused(g.model(g.op("ReduceSum", g.input([3], dtype=np.int64))), "ReduceSum", "integers")


@pytest.mark.parametrize("op_type", ["GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"])
@pytest.mark.parametrize("shape", [[2, 3, 5], [2, 3, 5, 4], [1, 2, 3, 4, 5]])
def test_global_pooling(op_type, shape):
    g = GraphBuilder()
    assert_lowers(g.model(g.op(op_type, g.input(shape))), g.feeds())


@pytest.mark.parametrize("op_type", ["Softmax", "LogSoftmax"])
@pytest.mark.parametrize("opset", [9, 11, 13])
def test_softmax_on_any_axis(op_type, opset):
    g = GraphBuilder(opset)
    x = g.input([2, 3, 4, 11], -30, 30, declared=[None, 3, 4, 11])
    axes = [{}, *({"axis": axis} for axis in range(-2 if opset > 9 else 0, 4))]
    outputs = [g.op(op_type, source, **axis) for source in (x, g.conv(x, 3, 5)) for axis in axes]
    assert_lowers(g.model(*outputs), g.feeds(), g.feeds(x0=[0, 3, 4, 11]))


def test_softmax_over_channels_transposes_nothing():
    g = GraphBuilder()
    y = g.conv(g.op("Softmax", g.conv(g.input([1, 3, 6, 6]), 3, 4), axis=1), 4, 4)
    assert kinds(assert_lowers(g.model(y), g.feeds()))[1:4] == ["conv", "softmax", "conv"]
