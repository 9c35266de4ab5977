"""Lowering and every pass together, in float, where any fault shows as a wrong value."""

from dataclasses import replace

import numpy as np
import onnx
from support.lowering import assert_close, assert_lowers, lower_whole
from support.onnx_graphs import run_on_cpu
from support.random_graphs import RandomGraph

from tidl_ep._compiler.graph.engine import Executable
from tidl_ep._compiler.graph.ir import Layer


def test_random_graphs_are_offloaded_whole_and_keep_their_values():
    for seed in range(50):
        network = RandomGraph(seed, dynamic=seed % 3)
        assert_lowers(network.model, network.g.feeds())


def check_names(network):
    graph, feeds, model = lower_whole(network.model), network.g.feeds(), network.model
    assert {name for layer in graph.layers for name in layer.nodes} == {node.name for node in model.graph.node}
    held = {}
    Executable(graph).run([feeds["x0"]], observe=lambda tensor, array: held.setdefault(tensor, array.copy()))
    named = [tensor for tensor in held if tensor.onnx_name and tensor not in graph.inputs]
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in {tensor.onnx_name for tensor in named})
    expected = dict(zip((info.name for info in model.graph.output), run_on_cpu(model, feeds), strict=True))
    for tensor in named:
        assert_close(held[tensor], expected[tensor.onnx_name].transpose(tensor.layout), 1e-4, tensor.name)


def test_every_node_has_a_layer_and_every_named_tensor_holds_its_namesake():
    for seed in range(50, 70):
        check_names(RandomGraph(seed))


def with_prescribed_rounding(graph):
    """The float graph, in which each prescribed tensor makes a round trip through its format."""
    layers = []
    for layer in graph.layers:
        layers.append(layer)
        for position, tensor in enumerate(layer.outputs):
            if tensor.prescribed:
                layer.outputs[position], codes = replace(tensor), replace(tensor, quantization=tensor.prescribed)
                layers.append(Layer("elementwise", "round", [layer.outputs[position]], [codes]))
                layers.append(Layer("elementwise", "widen", [codes], [tensor]))
    return replace(graph, layers=layers)


def share_of_equal_values(seed):
    network = RandomGraph(seed, dynamic=seed % 2, rounding=True)
    graph, feeds = with_prescribed_rounding(lower_whole(network.model)), network.g.feeds()
    results = dict(zip((tensor.name for tensor in graph.outputs), Executable(graph).run([feeds["x0"]]), strict=True))
    pairs = zip(network.model.graph.output, run_on_cpu(network.model, feeds), strict=True)
    return min(np.isclose(results[info.name], expected, atol=1e-4).mean() for info, expected in pairs)


def test_no_pass_loses_the_rounding_of_a_qdq_model():
    # Values that were rounded once often lie exactly halfway at the next rounding, where the last bit decides.
    assert min(map(share_of_equal_values, range(20))) > 0.8
