"""Pooling, resizing and sampling against the oracle, bit for bit."""

import itertools

import numpy as np
import pytest
from oracle import images
from support.float_layers import F32, I16, SAME, TYPE_PAIRS, U8, check_layer, integers

CHANNELS = [1, 3, 8, 16, 19, 32, 70]
FUNCTIONS = [None, None, "residual", None, "broadcast"]
each_type_pair = pytest.mark.parametrize("types", [*TYPE_PAIRS, (U8, SAME), (I16, SAME)], ids=str)


@each_type_pair
@pytest.mark.parametrize("divisor", [None, "none", "inside", "padded"])
def test_pooling(divisor, types):
    for seed in range(14):
        rng, rank = np.random.default_rng(seed), [2, 1, 2, 3][seed % 4]
        kernel = rng.integers(1, 5 if rank < 3 else 3, rank)
        window = {"kernel": kernel, "strides": rng.integers(1, 4, rank), "dilations": rng.integers(1, 3, rank)}
        window |= {"pads": rng.integers(0, 3, 2 * rank), "ceil_mode": seed % 2 * (seed < 10)}
        window |= {"padding": "explicit" if seed < 10 else ["same_upper", "same_lower"][seed % 2]}
        shape = (2, *rng.integers(*(7, 10) if rank < 3 else (3, 5), rank).tolist(), CHANNELS[seed % 7])
        oracle, window = (images.sum_pool, window | {"divisor": divisor}) if divisor else (images.max_pool, window)
        check_layer(oracle, [shape], window, types, FUNCTIONS[seed % 5], seed)


@pytest.mark.parametrize("shape", [(1, 2, 0, 5), (1, 0, 2, 5)])
def test_windows_that_see_only_padding(shape):
    window = {"kernel": [1, 1], "strides": [1, 1], "dilations": [1, 1], "pads": [1] * 4, "ceil_mode": 0}
    check_layer(images.max_pool, [shape], window | {"padding": "explicit"}, (U8, SAME))


@each_type_pair
@pytest.mark.parametrize("method", [{"mode": "floor"}, {"mode": "linear"}, {"mode": "cubic", "antialias": 1}], ids=str)
def test_resizing(method, types):
    cases = [((1, 5, 4, channels), (1, 10, 9, channels)) for channels in CHANNELS]
    cases += [((2, 9, 30, 70), (2, 40, 41, 70)), ((1, 9, 8, 5), (1, 4, 3, 5)), ((3, 1, 1, 8), (3, 4, 4, 8))]
    if types[1] is not SAME:
        cases += [((1, 3, 4, 5), (1, 3, 37, 41)), ((2, 3, 2, 3, 4), (3, 5, 4, 7, 4)), ((7,), (2500,))]
    for seed, (shape, sizes) in enumerate(cases):
        attributes = {"coordinates": ["half_pixel", "asymmetric"][seed % 2], "cubic_coefficient": -0.75}
        attributes |= method | {"entries": list(range(len(shape)))}
        check_layer(images.resize, [shape, integers(*sizes)], attributes, types, FUNCTIONS[seed % 5], seed)


@each_type_pair
def test_nearest_resizing_as_its_own_kind(types):
    def resize_nearest(layer, x, sizes):
        return images.resize(layer, x, sizes)

    attributes = {"mode": "floor", "coordinates": "asymmetric", "entries": [-1, 0, 1, -1]}
    check_layer(resize_nearest, [(1, 3, 4, 19), integers(6, 9)], attributes, types)


@pytest.mark.parametrize("mode", ["floor", "linear"])
def test_infinities_and_nan(mode):
    x = np.float32([[1, np.inf, -np.inf], [-np.nan, 2, -0.0], [3, 4, 5]]).reshape(1, 3, 3, 1).repeat(9, 3)
    attributes = {"mode": mode, "coordinates": "half_pixel", "entries": [-1, 0, 1, -1]}
    check_layer(images.resize, [x, integers(6, 6)], attributes)
    window = {"kernel": [2, 2], "strides": [1, 1], "dilations": [1, 1], "pads": [1] * 4, "ceil_mode": 0}
    check_layer(images.max_pool, [x], window | {"padding": "explicit"})


@pytest.mark.parametrize("types", [(F32, F32), (U8, I16)], ids=str)
def test_grid_sampling(types):
    for mode, padding, align in itertools.product(
        ("nearest", "linear", "cubic"), ("zeros", "border", "reflection"), (0, 1)
    ):
        attributes = {"mode": mode, "padding": padding, "align_corners": align}
        check_layer(images.grid_sample, [(2, 4, 1 + 4 * align, 11), (2, 5, 3, 2)], attributes, types)


@pytest.mark.parametrize("types", [(F32, F32), (U8, U8)], ids=str)
@pytest.mark.parametrize(("groups", "offset_groups", "gains"), [(1, 1, 0), (2, 3, 1)])
def test_deformed_windows(groups, offset_groups, gains, types):
    attributes = {"kernel": [2, 3], "strides": [2, 1], "dilations": [1, 2], "pads": [1, 1, 0, 1]}
    inputs = [(2, 5, 6, 12), (2, 3, 4, 12 * offset_groups), *[(2, 3, 4, 6 * offset_groups)] * gains]
    check_layer(images.deformed_windows, inputs, attributes | {"groups": groups, "offset_groups": offset_groups}, types)
