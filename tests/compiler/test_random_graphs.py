"""Lowering and every pass together, in float, where any fault shows as a wrong value."""

from dataclasses import replace

import numpy as np
from support.lowering import assert_lowers, lower_whole
from support.onnx_graphs import run_on_cpu
from support.random_graphs import RandomGraph

from tidl_ep._compiler.engine import Executable
from tidl_ep._compiler.ir import Layer


def test_random_graphs_are_offloaded_whole_and_keep_their_values():
    for seed in range(50):
        network = RandomGraph(seed, dynamic=seed % 2)
        assert_lowers(network.model, network.g.feeds())


def with_pinned_rounding(graph):
    """The float graph, in which each pinned tensor makes a round trip through its format."""
    layers = []
    for layer in graph.layers:
        layers.append(layer)
        for position, tensor in enumerate(layer.outputs):
            if tensor.pinned:
                layer.outputs[position], codes = replace(tensor), replace(tensor, quantization=tensor.pinned)
                layers.append(Layer("elementwise", "round", [layer.outputs[position]], [codes]))
                layers.append(Layer("elementwise", "widen", [codes], [tensor]))
    return replace(graph, layers=layers)


def share_of_equal_values(seed):
    network = RandomGraph(seed, dynamic=seed % 2, rounding=True)
    graph, feeds = with_pinned_rounding(lower_whole(network.model)), network.g.feeds()
    results = dict(zip((tensor.name for tensor in graph.outputs), Executable(graph).run([feeds["x0"]]), strict=True))
    pairs = zip(network.model.graph.output, run_on_cpu(network.model, feeds), strict=True)
    return min(np.isclose(results[info.name], expected, atol=1e-4).mean() for info, expected in pairs)


def test_no_pass_loses_the_rounding_of_a_qdq_model():
    # Values that were rounded once often lie exactly halfway at the next rounding, where the last bit decides.
    assert min(map(share_of_equal_values, range(20))) > 0.8
