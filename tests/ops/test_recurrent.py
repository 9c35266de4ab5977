import numpy as np
import pytest
from support.lowering import assert_lowers, assert_refused
from support.onnx_graphs import GraphBuilder

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
HIDDEN, BATCH = 5, 7


def cell(g, op_type, rest=(), direction="forward", bias=True, **attributes):
    count, width = 1 + (direction == "bidirectional"), GATES[op_type] * HIDDEN
    x = g.input([4, BATCH, 3], declared=[None, BATCH, 3])
    weights = [g.rng.normal(size=(count, *shape)) / 2 for shape in [(width, 3), (width, HIDDEN), (2 * width,)]]
    attributes |= {"hidden_size": HIDDEN, "direction": direction, "outputs": 3 if op_type == "LSTM" else 2}
    return g.model(*g.op(op_type, x, *weights[: 2 + bias], *rest, **attributes))


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(
    ("op_type", "attributes"), [("RNN", {}), ("GRU", {}), ("GRU", {"linear_before_reset": 1}), ("LSTM", {})]
)
def test_cells_with_and_without_bias_and_states(op_type, attributes, direction):
    g = GraphBuilder()
    assert_lowers(cell(g, op_type, (), direction, False, **attributes), g.feeds(), g.feeds(x0=[1, BATCH, 3]))
    g = GraphBuilder()
    states = [g.input([1 + (direction == "bidirectional"), BATCH, HIDDEN]) for _ in range(1 + (op_type == "LSTM"))]
    assert_lowers(cell(g, op_type, [None, *states], direction, **attributes), g.feeds())


@pytest.mark.parametrize("absent", [0, 1])
def test_lstm_with_one_constant_state(absent):
    g = GraphBuilder()
    states = [None] * absent + [g.rng.normal(size=(1, BATCH, HIDDEN))]
    assert_lowers(cell(g, "LSTM", [None, *states]), g.feeds())


def test_other_activations():
    g = GraphBuilder()
    activations = ["Sigmoid", "Relu", "Tanh", "Tanh", "Sigmoid", "Relu"]
    assert_lowers(cell(g, "LSTM", direction="bidirectional", activations=activations), g.feeds())


@pytest.mark.parametrize(
    ("form", "reason"),
    [
        ({"rest": [np.full(BATCH, 2, np.int32)]}, "sequence lengths"),
        ({"rest": [None, None, None, np.ones((1, 3 * HIDDEN))]}, "peepholes"),
        ({"clip": 1.0}, "clips"),
        ({"input_forget": 1}, "couples"),
        ({"activations": ["Sigmoid", "Softsign", "Tanh"]}, "activation"),
    ],
)
def test_refused_forms(form, reason):
    assert_refused(cell(GraphBuilder(), "LSTM", **form), "LSTM", reason)
