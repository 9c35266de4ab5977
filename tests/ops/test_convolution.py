import numpy as np
import pytest
from support.lowering import assert_lowers, assert_refused, kinds
from support.onnx_graphs import GraphBuilder

PADDINGS = ["NOTSET", "NOTSET", "NOTSET", "SAME_UPPER", "SAME_LOWER", "VALID"]


def random_convolution(op_type, seed):
    g = GraphBuilder(seed=seed)

    def draw(low, high, count=None):
        return g.rng.integers(low, high + 1, count).tolist()

    count, groups, inputs, outputs = 1 + seed % 3, draw(1, 3), draw(1, 3), draw(1, 3)
    kernel, strides, mode = draw(1, 4, count), draw(1, 3, count), PADDINGS[draw(0, 5)]
    attributes = {"group": groups, "strides": strides, "auto_pad": mode}
    if mode == "NOTSET":
        attributes |= {"pads": draw(0, 3, 2 * count), "dilations": draw(1, 2, count)}
    shape = [draw(1, 2), groups * inputs, *draw(7, 9, count)]
    declared = [None, shape[1], *shape[2:-2], *[None] * min(count, 2)] if draw(0, 1) else shape
    if op_type == "Conv":
        weights = g.weights(groups * outputs, inputs, *kernel)
    else:
        weights = g.weights(groups * inputs, outputs, *kernel)
        if mode == "NOTSET":
            attributes["output_padding"] = [draw(0, stride - 1) for stride in strides]
    bias = g.rng.normal(size=groups * outputs) if draw(0, 1) else None
    y = g.op(op_type, g.input(shape, declared=declared), weights, bias, **attributes)
    return g.model(g.op("PRelu", y, g.rng.normal(size=[groups * outputs] + [1] * count))), g.feeds()


@pytest.mark.parametrize("op_type", ["Conv", "ConvTranspose"])
def test_random_forms(op_type):
    for seed in range(90):
        assert_lowers(*random_convolution(op_type, seed))


@pytest.mark.parametrize("mode", ["NOTSET", "SAME_UPPER", "SAME_LOWER"])
@pytest.mark.parametrize("output_shape", [[10, 8], [9, 7], [8, 6]])
def test_transposed_output_shape(mode, output_shape):
    g = GraphBuilder()
    attributes = {"strides": [3, 2], "output_shape": output_shape, "auto_pad": mode}
    y = g.op("ConvTranspose", g.input([1, 2, 3, 3]), g.weights(2, 3, 3, 3), [1.0, 2.0, 3.0], **attributes)
    assert_lowers(g.model(y), g.feeds())


def test_upsampling_by_whole_blocks_crops_nothing():
    g = GraphBuilder()
    y = g.op("Relu", g.op("ConvTranspose", g.input([1, 4, 5, 5]), g.weights(4, 3, 2, 2), strides=[2, 2]))
    assert kinds(assert_lowers(g.model(y), g.feeds())) == ["transpose", "conv", "depth_to_space", "transpose"]


def test_variable_bias():
    g = GraphBuilder()
    y = g.op("Conv", g.input([1, 2, 5, 5]), g.weights(3, 2, 3, 3), g.input([3]))
    assert_lowers(g.model(y), g.feeds())


def test_variable_weights_of_a_transposed_convolution_are_refused():
    g = GraphBuilder()
    assert_refused(
        g.model(g.op("ConvTranspose", g.input([1, 2, 5, 5]), g.input([2, 3, 3, 3]))), "ConvTranspose", "not constant"
    )


def test_weights_that_are_not_finite_are_refused():
    g = GraphBuilder()
    assert_refused(g.model(g.op("Conv", g.input([1, 1, 5, 5]), np.full((1, 1, 1, 1), np.nan))), "Conv", "NaN")
