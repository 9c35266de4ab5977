"""Holds lowerings to ONNX Runtime, in float and without a provider."""

import numpy as np
from support.onnx_graphs import run_on_cpu

from tidl_ep._compiler.graph.engine import Executable
from tidl_ep._compiler.lower import lower
from tidl_ep._compiler.partition import partition
from tidl_ep._compiler.read.reader import read_graph
from tidl_ep._compiler.simplify import simplify


def lower_whole(model):
    """The engine's graph of a model, which must be offloaded as one subgraph with nothing on the CPU."""
    placement = partition(read_graph(model))
    assert not placement.refusals, {node.name: why.reason for node, why in placement.refusals.items()}
    (group,) = placement.groups
    return simplify(lower(group))


def assert_lowers(model, *feeds, tolerance=1e-4):
    """Check placement, and values for each set of feeds. Returns the engine's graph.

    Integers must be equal. The tolerance for floats is relative to the largest finite value expected.
    """
    graph = lower_whole(model)
    executable = Executable(graph)
    for feed in feeds:
        results = executable.run([feed[tensor.name] for tensor in graph.inputs])
        actual = {tensor.name: result for tensor, result in zip(graph.outputs, results, strict=True)}
        for info, expected in zip(model.graph.output, run_on_cpu(model, feed), strict=True):
            assert_close(actual[info.name], expected, tolerance, info.name)
    return graph


def assert_close(actual, expected, tolerance, label=""):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype), f"{label}: {actual.shape} {actual.dtype}"
    if expected.dtype.kind == "f":
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=1e-6)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * largest, err_msg=label)
    else:
        np.testing.assert_array_equal(actual, expected, err_msg=label)


def assert_refused(model, op_type, reason=""):
    """A node of that type stays on the CPU, for a reason that contains the text."""
    refusals = partition(read_graph(model)).refusals
    reasons = [why.reason for node, why in refusals.items() if node.op_type == op_type]
    assert any(reason in text for text in reasons), reasons or f"{op_type} was offloaded"


def kinds(graph):
    return [layer.kind for layer in graph.layers]
