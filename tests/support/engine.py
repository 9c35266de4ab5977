"""Runs a graph in every way that must give the same bits."""

import numpy as np

from tidl_ep import _engine
from tidl_ep._compiler.graph.engine import Executable


def assert_same_bits(actual, expected, context=""):
    """Stricter than equality: the sign of zero and the payload of NaN count, and so do type and shape."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), context
    bits = f"u{actual.itemsize}"
    if wrong := np.argwhere(np.atleast_1d(actual.view(bits) != expected.view(bits))).tolist():
        first = tuple(wrong[0][: actual.ndim])
        raise AssertionError(
            f"{len(wrong)} of {actual.size} elements differ, the first at {first}: "
            f"{actual[first]!r} instead of {expected[first]!r} {context}"
        )


def run_everywhere(graph, inputs):
    """The outputs, after asserting that every kernel family gives the same on 1 to 3 threads."""
    expected = None
    for isa in _engine.kernel_families():
        executable = Executable(graph, isa)
        for threads in (1, 2, 3):
            outputs = executable.run(inputs, threads)
            expected = expected or outputs
            for tensor, actual, first in zip(graph.outputs, outputs, expected, strict=True):
                assert_same_bits(actual, first, f"in '{tensor.name}' on {isa} with {threads} threads")
    return expected
