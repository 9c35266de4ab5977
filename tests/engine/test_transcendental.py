"""The stated accuracy of the engine's own functions, against double precision."""

import math
from fractions import Fraction

import numpy as np
import pytest
from oracle.codec import fma

from tidl_ep._compiler.graph.engine import Executable
from tidl_ep._compiler.graph.ir import Graph, Layer, Step, Tensor

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

SPECIAL = np.float32([0, -0.0, np.inf, -np.inf, np.nan, 1, -1])
# The exact function, and the largest relative error.
FUNCTIONS = {
    "exp": (np.exp, 3e-7),
    "expm1": (np.expm1, 3e-7),
    "log": (np.log, 3e-7),
    "log1p": (np.log1p, 4e-7),
    "tanh": (np.tanh, 3e-7),
    "erf": (np.vectorize(math.erf), 3e-7),
    "atan": (np.arctan, 3e-7),
    "sin": (np.sin, 1e-7),
    "cos": (np.cos, 1e-7),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 1.5e-6),
    "silu": (lambda x: np.maximum(x, -1e9) / (1 + np.exp(-x)), 5e-6),
}


def run(op, *arrays):
    inputs, output = [Tensor("x", array.shape) for array in arrays], Tensor("y", arrays[0].shape)
    layer = Layer("elementwise", op, [], [output], function=Step(op, tuple(inputs)))
    return Executable(Graph(inputs, [output], [layer])).run(arrays)[0]


def samples():
    bits = np.random.default_rng(0).integers(0, 2**32, 20_000, np.uint32).view(np.float32)
    return np.concatenate([SPECIAL, bits, *(np.linspace(-end, end, 10_001, dtype=np.float32) for end in (5, 90))])


@pytest.mark.parametrize("op", FUNCTIONS)
def test_accuracy(op):
    function, error = FUNCTIONS[op]
    x = samples()
    expected = function(x.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(run(op, x), expected, rtol=error + 6e-8, atol=1e-36)


@pytest.mark.parametrize("op", FUNCTIONS)
def test_zeros_and_infinities_are_exact(op):
    x = SPECIAL[:4]
    actual, expected = run(op, x), FUNCTIONS[op][0](x.astype(np.float64)).astype(np.float32)
    np.testing.assert_array_equal(actual, expected)
    assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


def test_gelu():
    x = samples()
    bounded = np.maximum(x.astype(np.float64), -1e9)
    expected, actual = bounded * np.vectorize(math.erfc)(-bounded / math.sqrt(2)) / 2, run("gelu", x)
    np.testing.assert_allclose(actual[x > -3], expected[x > -3], rtol=1.2e-5, atol=1e-36)
    np.testing.assert_allclose(actual[~(x > 0)], expected[~(x > 0)], rtol=0, atol=1e-6)
    assert not actual[x < -14].any()


def test_pow():
    rng = np.random.default_rng(0)
    edges = np.concatenate([SPECIAL, np.float32([2, -2, 3, -3, 0.5, -0.5, 1e-42, 1.0000001, 3e38, -3e38, 2**24 - 1])])
    x, y = (grid.ravel() for grid in np.meshgrid(edges, edges))
    x = np.concatenate([x, np.float32(rng.lognormal(0, 3, 5000)), np.float32(rng.normal(0, 9, 5000))])
    y = np.concatenate([y, np.float32(rng.normal(0, 9, 5000)), np.float32(rng.integers(-9, 9, 5000))])
    expected = np.power(x.astype(np.float64), y.astype(np.float64)).astype(np.float32)
    np.testing.assert_allclose(run("pow", x, y), expected, rtol=1.2e-7, atol=2e-45)


def test_whole_powers_are_exact():
    x, y = (grid.ravel() for grid in np.meshgrid(np.arange(-20, 21), np.arange(6)))
    assert run("pow", np.float32(x), np.float32(y)).tolist() == (x**y).tolist()


def test_the_oracle_rounds_fma_once():
    a = np.float32(1 + 2**-12)  # its square lies halfway between two floats
    for nudge, expected in [(2.0**-80, 2**-23), (-(2.0**-80), 0), (0, 0)]:
        assert Fraction(float(fma(a, a, nudge))) == 1 + Fraction(2**-11) + Fraction(expected)
