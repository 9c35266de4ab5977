"""Attention multiplies in integers where that is quicker, and its noise hides behind the network's."""

import pytest
from support.onnx_graphs import GraphBuilder
from support.quantizing import Job


def transformer(tokens=100, gain=0.25):
    g = GraphBuilder()
    x = g.input([1, tokens, 32])
    query, key, value = (g.op("MatMul", x, g.weights(32, 32)) for _ in range(3))
    scores = g.op("Mul", g.op("MatMul", query, g.op("Transpose", key, perm=[0, 2, 1])), float(gain))
    return Job(g, g.op("MatMul", g.op("MatMul", g.op("Softmax", scores), value), g.weights(32, 8)))


def attention_kinds(graph):
    return [layer.kind for layer in graph.layers if "attention" in layer.kind]


def test_it_is_the_default():
    job = transformer()
    graph = job.quantize()
    assert attention_kinds(graph) == ["integer_attention"]
    assert job.decibels(graph) > 30


@pytest.mark.parametrize(
    ("shape", "settings"),
    [({}, {"bits": 16}), ({"tokens": 40}, {}), ({"gain": 100}, {})],
    ids=["16 bits", "few queries", "huge scores"],
)
def test_otherwise_it_stays_in_float(shape, settings):
    assert attention_kinds(transformer(**shape).quantize(**settings)) == ["attention"]
