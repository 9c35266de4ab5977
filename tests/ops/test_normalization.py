import numpy as np
import pytest
from support.lowering import assert_lowers
from support.onnx_graphs import GraphBuilder

SHAPE = [2, 6, 4, 5]


def both_layouts(g, low=2, high=5):
    x = g.input(SHAPE, low, high, declared=[None, *SHAPE[1:]])
    return x, g.op("MaxPool", x, kernel_shape=[1, 1])


@pytest.mark.parametrize("axis", [0, 1, 2, -1])
@pytest.mark.parametrize(
    ("op_type", "count"), [("LayerNormalization", 1), ("LayerNormalization", 2), ("RMSNormalization", 1)]
)
def test_layer_and_rms_normalization(op_type, count, axis):
    g = GraphBuilder(23)
    factors = [g.rng.normal(size=SHAPE[axis:]) for _ in range(count)]
    assert_lowers(g.model(*(g.op(op_type, x, *factors, axis=axis, epsilon=0.01) for x in both_layouts(g))), g.feeds())


def test_layer_normalization_with_statistics_and_variable_factors():
    g = GraphBuilder()
    outputs = g.op("LayerNormalization", both_layouts(g)[1], g.input([4, 5]), g.input([5]), axis=2, outputs=3)
    assert_lowers(g.model(*outputs), g.feeds())


def test_instance_normalization():
    g = GraphBuilder()
    factors = g.rng.normal(size=6), g.input([6])
    outputs = [g.op("InstanceNormalization", x, *factors) for x in (*both_layouts(g), g.input([1, 6, 9]))]
    assert_lowers(g.model(*outputs), g.feeds())


@pytest.mark.parametrize("groups", [1, 2, 6])
def test_group_normalization(groups):
    g = GraphBuilder(21)
    factors = g.rng.normal(size=6), g.input([6])
    outputs = [
        g.op("GroupNormalization", x, *factors, num_groups=groups) for x in (*both_layouts(g), g.input([2, 6, 9]))
    ]
    assert_lowers(g.model(*outputs), g.feeds())


@pytest.mark.parametrize("attributes", [{}, {"axes": [1]}, {"axes": [1, 2, 3]}])
def test_mean_variance_normalization(attributes):
    g = GraphBuilder()
    outputs = [g.op("MeanVarianceNormalization", x, **attributes) for x in both_layouts(g, -1, 1)]
    assert_lowers(g.model(*outputs), g.feeds())


@pytest.mark.parametrize("p", [1, 2])
def test_lp_normalization(p):
    g = GraphBuilder()
    outputs = [g.op("LpNormalization", x, p=p, axis=axis) for x in both_layouts(g, -1, 1) for axis in (0, 1, -1)]
    assert_lowers(g.model(*outputs), g.feeds(), {"x0": np.zeros(SHAPE, np.float32)})
