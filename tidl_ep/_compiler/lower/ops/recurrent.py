"""RNN, GRU and LSTM. The products with the sequence are one convolution for each direction."""

import numpy as np

from ...graph.ir import FLOAT, Tensor, constant
from ...read.source import Node, Value, require
from ..builder import Builder
from ._checks import calculate, checked, length
from ._functions import require_float
from ._layers import concat, expand, gather, insert_axes, keep_axes, shape_of
from ._weights import Weights, conv
from .registry import lowers

DIRECTIONS = {"forward": [0], "reverse": [1], "bidirectional": [0, 1]}  # whether each runs backwards
# What each operator's activations are for, in ONNX's order, and their defaults.
ACTIVATIONS = {
    "RNN": {"candidate": "tanh"},
    "GRU": {"gate": "sigmoid", "candidate": "tanh"},
    "LSTM": {"gate": "sigmoid", "candidate": "tanh", "output": "tanh"},
}


@lowers(*ACTIVATIONS)
def recurrent(builder: Builder, node: Node) -> None:
    """Floats, with constant weights and Sigmoid, Tanh or Relu. No sequence lengths, peepholes or clip."""
    require(not node.optional(4), "it has sequence lengths", "leave them out if all sequences are whole")
    require_float(*node.reads)
    require(not node.optional(7), "it has peepholes")
    require("clip" not in node.attributes, "it clips its gates")
    require(not node.attributes.get("input_forget"), "it couples its input and forget gates")
    require(not node.attributes.get("layout"), "its batch comes before its time axis")
    directions = DIRECTIONS.get(node.attributes.get("direction", "forward"), [])
    ranks = [node.input(position).rank for position in range(3)]
    require(ranks == [3] * 3 and node.input(1).shape[0] == len(directions), "its weights do not fit its directions")
    runs = [_one_direction(builder, node, index, reverse) for index, reverse in enumerate(directions)]
    for position, value in enumerate(node.outputs):
        if value and value.is_used:
            # Directions lie side by side in the sequence, as the layer that usually follows wants them.
            axis, layout = (2, (0, 2, 1, 3)) if position == 0 else (0, (0, 1, 2))
            parts = [insert_axes(builder, run[position], axis) for run in runs]
            builder.write(value, concat(builder, parts, axis), layout)


def _one_direction(builder: Builder, node: Node, index: int, reverse: int) -> list[Tensor]:
    weights, recurrence = Weights.of(node.input(1)), Weights.of(node.input(2)).values[index]
    (width, hidden), given = recurrence.shape, node.optional(3)
    biases = given.require_constant("bias")[index] if given else np.zeros(2 * width, FLOAT)
    require(biases.shape == (2 * width,), "its bias does not fit its weights")
    bias, cell, extra = biases[:width] + biases[width:], node.op_type.lower(), {}
    if node.attributes.get("linear_before_reset"):
        bias[-hidden:] = biases[width - hidden : width]
        cell, extra = "gru_reset_last", {"bias": biases[-hidden:]}
    gates = conv(builder, builder.read(node.input()), weights.map(lambda array: array[index, :, None, None]), bias)

    time, batch, _ = gates.shape
    initial = [node.optional(5), node.optional(6)][: 2 if cell == "lstm" else 1]
    outputs = [((time, batch, hidden), FLOAT), *[((batch, hidden), FLOAT)] * len(initial)]
    states = [_initial_state(builder, value, index, len(weights.values)) for value in initial if value]
    if states and not initial[0]:
        states.insert(0, expand(builder, constant(np.float32(0)), shape_of(builder, states[0])))
    inputs = [gates, *states]
    attributes = {"cell": cell, "reverse": reverse, "weights": np.ascontiguousarray(recurrence.T)}
    return builder.layer_with_outputs("recurrent", inputs, outputs, **attributes, **extra, **_activations(node, index))


def _initial_state(builder: Builder, value: Value, index: int, directions: int) -> Tensor:
    require(value.rank == 3, f"its initial state '{value.name}' does not have three axes")
    fits = calculate(builder, "equal", length(builder, value, 0), directions)
    states = checked(builder, builder.read(value), fits, "it does not have an initial state for each direction")
    return keep_axes(builder, gather(builder, states, [index], 0), [1, 2])


def _activations(node: Node, index: int) -> dict[str, str]:
    roles = ACTIVATIONS[node.op_type]
    given = [name.lower() for name in node.attributes.get("activations", [])][index * len(roles) :]
    require(set(given) <= {"sigmoid", "tanh", "relu"}, "it has an activation other than Sigmoid, Tanh and Relu")
    return ACTIVATIONS["LSTM"] | dict(zip(roles, given, strict=False))
