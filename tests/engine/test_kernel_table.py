"""Every convolution kernel of every family: which layer reaches it, and that it is right on partial tiles."""

from functools import partial

import numpy as np
import pytest
from support.conv_problems import F32, FUNCTIONS, I8, I16, U8, Problem, depthwise

from tidl_ep import _engine

BYTES, SHORTS, FLOATS = "direct uint8", "direct int16", "direct float32"
ROWS, BANDS, DOT_BANDS = "depthwise", "depthwise bands", "depthwise bands, by dot product"
VNNI, ARM_DOT = ("avxvnni", "avx512vnni"), ("neondot", "neoni8mm")
PLANES = dict.fromkeys(ARM_DOT, "byte planes")
CHANNELS = (17, 24, 29, 32, 44, 61, 64, 67, 72)  # every width of strip, whole and partial


def dense(channels, **details):
    return Problem((1, 1, channels // 3, channels + 2), channels, **details)


def square(side, channels, **details):
    return Problem((1, side, side, 40), channels + 24, (3, 3), pads=(1, 1, 1, 1), **details)


def channelwise(taps, stride, channels, **details):
    return depthwise((1, 7, 11, channels), taps, stride, pads=(1, 2, 2, 1), **details)


def bounded(depth):
    methods = dict.fromkeys(("avx2", "neon"), f"{BYTES}, depth {depth}")
    return partial(dense, depth=depth), BYTES, methods


def bands(taps, types):
    by_pairs = ("avx2", *VNNI) if taps == 3 else ()
    by_dot = VNNI + ARM_DOT if taps <= 5 and types[:2] == (U8, I8) else ()
    return dict.fromkeys(by_pairs, BANDS) | dict.fromkeys(by_dot, DOT_BANDS)


# How to make a layer, the usual method, and the families that take another.
TABLE = {
    "unbounded": (dense, BYTES, {"avx2": SHORTS}),
    **{f"depth {depth}": bounded(depth) for depth in (1, 2, 4)},
    "wide weights": (partial(dense, types=(U8, I16, U8), largest_weight=4000), SHORTS, PLANES),
    "wide input": (partial(dense, types=(I16, I8, I16)), SHORTS, PLANES),
    "both wide": (partial(dense, types=(I16, I16, F32), largest_weight=300), SHORTS, PLANES),
    "wide sums": (partial(dense, types=(I16, I16, U8), largest_weight=30000), SHORTS, PLANES),
    "float": (partial(dense, types=(F32, F32, F32)), FLOATS, {}),
    "float depthwise": (partial(channelwise, 3, 1, types=(F32, F32, F32)), FLOATS, {}),
    "3x3, small image": (partial(square, 6), BYTES, {"avx2": "winograd 2x2"}),
    "3x3": (partial(square, 16), BYTES, dict.fromkeys(("avx2", "neon", *VNNI), "winograd 4x4")),
    **{
        f"depthwise {taps}x{taps}, stride {stride}, {types[0]} by {types[1]}": (
            partial(channelwise, taps, stride, types=types),
            ROWS,
            bands(taps, types),
        )
        for taps in (3, 5, 7)
        for stride in (1, 2)
        for types in ((U8, I8, U8), (U8, I16, U8), (I16, I8, I16))
    },
}


def predicted(problem, family):
    weights = problem.layer.attributes["weights"]
    size = problem.result_shape[:-1]
    bits = {"input_bits": 8 * problem.types[0].itemsize, "weight_bits": 8 * weights.itemsize}
    wide = problem.largest_weight == 30000
    form = (weights.shape, problem.groups, problem.strides, problem.dilations, size)
    return _engine.conv_cost(family, *form, **bits, depth=problem.depth, wide=wide)


@pytest.mark.parametrize("row", TABLE)
def test_each_family_takes_the_method_that_the_compiler_expects(row):
    make, usual, others = TABLE[row]
    for index, channels in enumerate(CHANNELS):
        problem = make(channels, function=FUNCTIONS[(index + len(row)) % len(FUNCTIONS)])
        problem.check()
        for family in _engine.kernel_families():
            assert problem.method(family) == predicted(problem, family)[0], family
    for family in _engine.known_families():
        method, cycles = predicted(problem, family)
        assert method == others.get(family, usual) and 0 < cycles < np.inf, family


@pytest.mark.parametrize(("weight", "splits"), [(32639, True), (32640, False)])
@pytest.mark.parametrize("source", [U8, I16])
def test_byte_planes_are_exact_up_to_their_limits(source, weight, splits):
    """The most terms that they take, and the highest weight whose upper byte is signed."""
    problem = Problem((5, 16384), 9, types=(source, I16, F32), largest_weight=weight, full_scale=True)
    problem.check()
    for family in set(ARM_DOT) & set(_engine.kernel_families()):
        assert problem.method(family) == ("byte planes" if splits else SHORTS)


def test_a_family_that_does_not_exist_is_named():
    with pytest.raises(RuntimeError, match=r"'mmx' is unknown; choose from: scalar, avx2, .*neon"):
        predicted(dense(16), "mmx")


@pytest.mark.parametrize("family", sorted({"avx2", "neon"} & set(_engine.kernel_families())))
def test_a_declared_size_settles_the_method_at_load(family):
    problem = square(16, 16)
    assert problem.method(family) == "winograd 4x4"
    problem.layer.outputs[0].shape = (None, 2, 2, 40)
    assert problem.method(family) != "winograd 4x4"
