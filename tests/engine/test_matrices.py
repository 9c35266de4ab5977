"""Products, attention and recurrent layers against the oracle, bit for bit."""

import numpy as np
import pytest
from oracle import matrices
from support.engine import run_everywhere
from support.float_layers import F32, I16, TYPE_PAIRS, U8, check_layer

from tidl_ep._compiler.graph.ir import Graph, Layer, Tensor

FLIPPED, HEADS_FIRST = [0, 2, 1], [0, 2, 1, 3]


@pytest.fixture(params=[matrices.attention, matrices.integer_attention], ids=["floats", "integers"])
def attention(request):
    return request.param


@pytest.mark.parametrize("rows", [1, 2, 5, 6, 8, 10, 15])
def test_partial_tiles(rows):
    for columns in (1, 7, 8, 16, 29, 75):
        check_layer(matrices.matmul, [(rows, 3), (3, columns)], {})


@pytest.mark.parametrize("types", TYPE_PAIRS, ids=str)
@pytest.mark.parametrize(
    ("a", "b", "views"),
    [
        ((2, 1, 4, 5), (3, 5, 6), {}),
        ((3, 0), (0, 4), {}),
        ((2, 5, 1), (2, 1, 1), {}),
        ((2, 9, 4), (1, 11, 9), {"a_order": FLIPPED, "b_order": FLIPPED, "output_order": FLIPPED}),
        ((2, 1, 4), (2, 1, 1), {"a_order": FLIPPED, "output_order": FLIPPED}),
        ((2, 5, 3, 4), (2, 7, 12), {"a_order": HEADS_FIRST, "b_order": [0, 2, 3, 1], "b_split": 4}),
        (
            (2, 3, 5, 7),
            (1, 7, 12),
            {"b_order": HEADS_FIRST, "b_split": 4, "output_order": HEADS_FIRST, "output_split": 4},
        ),
    ],
)
def test_broadcasting_and_views(a, b, views, types):
    check_layer(matrices.matmul, [a, b], views, types, "residual")


def test_more_than_one_block_each_way():
    check_layer(matrices.matmul, [(1, 98, 131), (1, 149, 131)], {"b_order": FLIPPED}, (U8, I16))


@pytest.mark.parametrize("types", [(F32, F32), (U8, U8), (I16, F32)], ids=str)
def test_attention_by_heads(attention, types):
    attributes = {"scale": 0.4}
    for name, size in (("query", 4), ("key", 4), ("value", 7), ("output", 7)):
        attributes |= {f"{name}_split": size, f"{name}_order": HEADS_FIRST}
    check_layer(attention, [(2, 21, 12), (2, 133, 12), (2, 133, 21)], attributes, types, "residual")


def test_attention_on_transposed_matrices_in_several_tasks(attention):
    views = {f"{name}_order": FLIPPED for name in ("query", "key", "value", "output")}
    check_layer(attention, [(1, 3, 270), (2, 3, 9), (1, 5, 9)], views | {"scale": 1.0})


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("shape", [(26, 140), (2, 1, 140), (3, 1, 26, 1), (1, 1)])
def test_masks_of_minus_infinity(attention, shape, causal):
    rng = np.random.default_rng(0)
    mask = np.where(rng.random(shape) < 0.7, rng.normal(size=shape), -np.inf).astype(F32)
    mask[..., : 130 * (shape == (2, 1, 140))] = -np.inf  # a whole block is hidden
    check_layer(attention, [(2, 26, 3), (2, 140, 3), (2, 140, 2), mask], {"scale": 2.0, "causal": causal})


def test_attention_whose_result_is_broadcast(attention):
    check_layer(attention, [(40, 5), (130, 5), (130, 3)], {"scale": 1.0}, function="broadcast")


@pytest.mark.parametrize("sign", [1, -1])
def test_integer_attention_at_the_edge_of_32_bits(sign):
    """Equal scores give every key the largest weight, and equal values all add up."""
    inputs = [np.ones((3, 64), F32), np.full((256, 64), sign, F32), np.full((256, 2), sign * 7, F32)]
    check_layer(matrices.integer_attention, inputs, {"scale": 1.0})
    assert np.allclose(attend("integer_attention", inputs), sign * 7, rtol=1e-3)


@pytest.mark.parametrize("size", [1e-9, 1, 1e9])
@pytest.mark.parametrize("sharpness", [0.1, 1, 4])
def test_integer_attention_is_close_to_float_at_any_size(size, sharpness):
    query, key, value = np.random.default_rng(0).normal(size=(3, 300, 32)).astype(F32)
    inputs = [query * (sharpness / size / 32**0.5), key * size, value * size]
    exact, rounded = (attend(kind, inputs).astype(float) for kind in ("attention", "integer_attention"))
    assert np.sum((rounded - exact) ** 2) < 1e-6 * np.sum(exact**2)


@pytest.mark.parametrize("spoilt", [0, 1, 2])
@pytest.mark.parametrize("poison", [np.nan, np.inf])
def test_integer_attention_hides_no_nan_or_infinity(spoilt, poison):
    inputs = list(np.random.default_rng(0).normal(size=(3, 140, 4)).astype(F32))
    inputs[spoilt][135, 1] = poison
    assert not np.isfinite(attend("integer_attention", inputs)[135, 1])


def test_attention_to_no_keys_is_zero(attention):
    result = attend(attention.__name__, [np.ones((3, 4), F32), np.ones((0, 4), F32), np.ones((0, 2), F32)])
    assert result.tolist() == [[0, 0]] * 3


def attend(kind, inputs):
    tensors, result = [Tensor(name, x.shape) for name, x in zip("qkv", inputs, strict=True)], Tensor("y", (None, None))
    return run_everywhere(Graph(tensors, [result], [Layer(kind, kind, tensors, [result], {"scale": 1.0})]), inputs)[0]


@pytest.mark.parametrize(("cell", "gates"), [("rnn", 1), ("gru", 3), ("gru_reset_last", 3), ("lstm", 4)])
def test_recurrent_cells(cell, gates):
    rng = np.random.default_rng(0)
    for reverse, (batch, hidden) in enumerate([(1, 19), (8, 5)]):
        attributes = {"cell": cell, "reverse": reverse, "gate": "sigmoid", "output": "tanh"}
        attributes |= {"candidate": ["tanh", "relu"][reverse], "bias": rng.normal(size=hidden).astype(F32)}
        attributes["weights"] = rng.normal(0, 0.3, (hidden, gates * hidden)).astype(F32)
        states = [(batch, hidden)] * reverse * (1 + (cell == "lstm"))
        check_layer(matrices.recurrent, [(3, batch, gates * hidden), *states], attributes)
