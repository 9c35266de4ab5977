"""Reductions, softmax, normalisation and ranking against the oracle, bit for bit."""

import numpy as np
import pytest
from oracle import lines
from support.float_layers import F32, I16, TYPE_PAIRS, U8, check_layer, integers

from tidl_ep import _engine

# Lines along the last axis, short and long; side by side, in one tile and several; across rows; and empty.
GEOMETRIES = [
    ((2300, 2), [1, 2]),
    ((3, 5, 77), [2, 3]),
    ((3, 2100), [1, 2]),
    ((2, 9, 5, 19), [1, 3]),
    ((1, 1100, 37), [1, 2]),
    ((2, 300, 5, 7), [1, 2]),
    ((530, 2, 140), [0, 1]),
    ((5, 33, 31), [1, 3]),
    ((4, 3), [0, 2]),
    ((4, 3), [1, 1]),
    ((0, 3, 4), [1, 2]),
]
each_type_pair = pytest.mark.parametrize("types", TYPE_PAIRS, ids=str)


@each_type_pair
@pytest.mark.parametrize("op", ["sum", "mean", "sum_of_squares", "max", "min", "product"])
def test_reductions(op, types):
    for seed, (shape, axes) in enumerate([*GEOMETRIES, ((2, 0, 4), [1, 2]), ((2, 0), [1, 2])]):
        check_layer(lines.reduce, [shape], {"op": op, "axes": axes, "keep_axes": seed % 2}, types, seed=seed)


@pytest.mark.parametrize("dtype", [U8, I16])
@pytest.mark.parametrize("shape", [(2, 1031, 24), (1, 49, 1280), (1, 70_001, 1), (3, 130, 16)])
def test_exact_sums_of_codes(shape, dtype):
    check_layer(lines.reduce, [shape], {"op": "mean", "axes": [1, 2], "keep_axes": 1}, (dtype, F32), "residual")


@each_type_pair
def test_softmax_and_running_sums(types):
    for seed, (shape, axes) in enumerate(GEOMETRIES):
        check_layer(lines.softmax, [shape], {"axes": axes}, types, seed=seed)
        check_layer(
            lines.cumulative_sum, [shape], {"axes": axes, "exclusive": seed % 2, "reverse": seed // 2 % 2}, types
        )


def test_infinities_and_nan():
    x = np.random.default_rng(0).uniform(-90, 90, (12, 12)).astype(F32)
    x[0], x[1, ::2], x[2, 3], x[3, 9] = -np.inf, -np.inf, np.inf, np.nan
    for values, axes in ((x, [1, 2]), (x.T.copy(), [0, 1])):
        check_layer(lines.softmax, [values], {"axes": axes})
        for op in ("max", "min", "sum"):
            check_layer(lines.reduce, [values], {"op": op, "axes": axes, "keep_axes": 0})


def test_the_exponential_is_accurate():
    x = np.linspace(-64, 0, 100_001, dtype=F32)
    np.testing.assert_allclose(lines.decay(x), np.exp(x.astype(np.float64)), rtol=4e-7)


@each_type_pair
def test_normalization(types):
    for seed, (shape, axes) in enumerate(GEOMETRIES[:-1]):
        attributes = {"axes": axes, "centre": seed % 2, "epsilon": 0.01}
        check_layer(lines.normalize, [shape], attributes, types, [None, "residual", "broadcast"][seed % 3], seed)
    for group in (3, 20, 60):
        check_layer(
            lines.normalize, [(2, 300, 60)], {"axes": [1, 2], "centre": 1, "epsilon": 0.0, "group": group}, types
        )


@each_type_pair
def test_ranking(types):
    for seed, (shape, axes) in enumerate(GEOMETRIES):
        order = {"axes": axes, "largest": seed % 2}
        check_layer(lines.arg_extreme, [shape], order | {"last": seed // 2 % 2, "keep_axes": seed % 2}, types)
        check_layer(lines.top_k, [shape, integers(min(np.prod(shape[slice(*axes)]), 5))], order, types)


@pytest.mark.parametrize(
    ("kind", "attributes", "message"),
    [
        ("softmax", {"axes": [1, 3]}, "no axis 2"),
        ("normalize", {"axes": [0, 1], "centre": 1, "epsilon": 0.0, "group": 2}, "groups of 2"),
    ],
)
def test_attributes_that_do_not_fit_the_input(kind, attributes, message):
    def unchanged(layer, x):
        return x

    unchanged.__name__ = kind
    with pytest.raises(_engine.Error, match=message):
        check_layer(unchanged, [(4, 3)], attributes)
