"""A fault of the compiler is loud and owned. Only a node that is really malformed is blamed on the model."""

import numpy as np
import pytest
from support.onnx_graphs import GraphBuilder
from support.sessions import Refusal, assert_offloads, compile_model

from tidl_ep._compiler.lower.ops import LOWERINGS
from tidl_ep._compiler.partition import partition
from tidl_ep._compiler.read.reader import read_graph


def break_lowering(monkeypatch, op_type, error):
    def lowering(*_):
        raise error("a slip")

    monkeypatch.setitem(LOWERINGS, ("", op_type), lowering)


@pytest.mark.parametrize("error", [KeyError, ValueError, ZeroDivisionError, TypeError, AttributeError, RuntimeError])
@pytest.mark.parametrize("declared", [None, [1, "channels", "height", "width"]])
def test_a_fault_in_a_lowering_stops_the_compilation(g, tmp_path, monkeypatch, error, declared):
    break_lowering(monkeypatch, "MaxPool", error)
    x = g.conv(g.input([1, 3, 6, 6], declared=declared), 3, 4)
    model, frames = g.model(g.op("MaxPool", x, kernel_shape=[3, 3], name="pool")), g.frames(2)
    with pytest.raises(Refusal, match=r"(?s)node 'pool' \(MaxPool\). This is a fault of tidl-ep.*a slip"):
        compile_model(model, tmp_path, frames)
    assert_offloads(model, frames, {"deny_list:layer_name": "pool"}, on_cpu=["MaxPool"])


def test_a_node_that_onnx_runtime_refuses_too_is_called_malformed(g, monkeypatch):
    break_lowering(monkeypatch, "Conv", ValueError)
    (why,) = partition(read_graph(g.model(g.conv(g.input([1, 3, 6, 6]), 5, 4)))).refusals.values()
    assert "it is malformed, and ONNX Runtime refuses it too: " in why.reason and "channels" in why.reason


def ones(*shape):
    return np.ones(shape, "f")


MALFORMED = [
    ("Conv", [ones(2, 2, 3, 3)], {"strides": [1]}),
    ("Conv", [ones(2, 2, 3, 3)], {"pads": [1, 1]}),
    ("Conv", [ones(2, 2, 3, 3)], {"group": 0}),
    ("Conv", [ones(2, 2, 3, 3), ones(3)], {}),
    ("ConvTranspose", [ones(2, 2, 3, 3)], {"group": 0}),
    ("ConvTranspose", [ones(2, 2, 3, 3)], {"group": 3}),
    ("ConvTranspose", [ones(2, 2, 3, 3)], {"output_padding": [1]}),
    ("MaxPool", [], {"kernel_shape": [2, 2], "strides": [0, 0]}),
    ("MaxPool", [], {"kernel_shape": [2]}),
    ("BatchNormalization", [ones(2), ones(3), ones(2), ones(2)], {}),
    ("Einsum", [], {"equation": "abcd->ax"}),
    ("Einsum", [], {"equation": "abc,d->a"}),
    ("Einsum", [], {"equation": "abcde->a"}),
    ("Gemm", [ones(2, 2)], {}),
    ("Resize", [None, ones(3)], {}),
    ("Resize", [None, np.float32([1, 1, np.inf, -1])], {}),
    ("Transpose", [], {"perm": [0, 1, 1, 7]}),
    ("Squeeze", [[9]], {}),
    ("Slice", [[0], [1, 2], [9], [0]], {}),
    ("Pad", [[1, 1]], {"mode": "reflect"}),
    ("Tile", [[1, 2]], {}),
    ("Reshape", [[-1, -1]], {}),
    ("DepthToSpace", [], {"blocksize": 3, "mode": "CRD"}),
    ("Concat", [ones(2)], {"axis": 0}),
    ("Flatten", [], {"axis": 9}),
    ("Softmax", [], {"axis": 9}),
    ("LSTM", [ones(1, 8, 3), ones(1, 8, 2)], {"hidden_size": 2}),
]


@pytest.mark.parametrize(("op_type", "constants", "attributes"), MALFORMED)
@pytest.mark.parametrize("declared", [None, ["batch", 2, "height", "width"]])
def test_a_malformed_node_gets_a_reason_in_words(op_type, constants, attributes, declared):
    g = GraphBuilder()
    model = g.model(g.op(op_type, g.input([1, 2, 6, 6], declared=declared), *constants, **attributes))
    (why,) = partition(read_graph(model)).refusals.values()
    assert why.reason.startswith(("it", "a ", "one of", "the ")) and "Error" not in why.reason
