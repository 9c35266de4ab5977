import itertools

import numpy as np
import pytest
from support.lowering import assert_lowers, assert_refused
from support.onnx_graphs import GraphBuilder


def with_ties(g):
    """A tensor of few distinct values, in both layouts."""
    x = g.input([2, 5, 4, 6])
    return (x, g.op("MaxPool", x, kernel_shape=[1, 1])), {x: np.rint(2 * g.feeds()[x])}


@pytest.mark.parametrize("op_type", ["ArgMax", "ArgMin"])
def test_ties_in_arg_max(op_type):
    g = GraphBuilder()
    sources, feeds = with_ties(g)
    forms = itertools.product(sources, (0, 1, 2, -1), (0, 1), (0, 1))
    outputs = [g.op(op_type, x, axis=axis, keepdims=keep, select_last_index=last) for x, axis, keep, last in forms]
    assert_lowers(g.model(*outputs), feeds)


def test_arg_max_of_bytes_but_not_of_wider_integers():
    g = GraphBuilder()
    assert_lowers(g.model(g.op("ArgMax", g.input([4, 9], 0, 256, np.uint8), axis=1)), g.feeds())
    assert_refused(g.model(g.op("ArgMax", g.input([4], dtype=np.int32))), "ArgMax", "integers")


@pytest.mark.parametrize("largest", [0, 1])
def test_ties_in_top_k(largest):
    g = GraphBuilder()
    sources, feeds = with_ties(g)
    forms = itertools.product(sources, (1, 2, -1), (1, 3, 4))
    pairs = [g.op("TopK", x, [k], axis=axis, largest=largest, outputs=2) for x, axis, k in forms]
    assert_lowers(g.model(*itertools.chain(*pairs)), feeds)


def test_k_from_an_attribute_or_a_shape_but_not_from_data():
    g = GraphBuilder(9)
    assert_lowers(g.model(g.op("TopK", g.input([3, 70_000]), k=5, outputs=2)[1]), g.feeds())
    g = GraphBuilder()
    x = g.input([9], declared=[None])
    assert_lowers(g.model(*g.op("TopK", x, g.op("Min", g.op("Shape", x), [5]), outputs=2)), g.feeds(), g.feeds(x0=[3]))
    assert_refused(g.model(*g.op("TopK", x, g.input([1], dtype=np.int64), outputs=2)), "TopK", "depends on data")


def test_cumulative_sums():
    g = GraphBuilder()
    forms = itertools.product(with_ties(g)[0], (0, 1, -1), (0, 1), (0, 1))
    outputs = [g.op("CumSum", x, axis, exclusive=exclusive, reverse=reverse) for x, axis, exclusive, reverse in forms]
    assert_lowers(g.model(*outputs), g.feeds())
