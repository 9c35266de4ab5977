"""Windows, scales, rounding and the fit of whole layers."""

import numpy as np
import pytest
from support.onnx_graphs import GraphBuilder
from support.quantizing import Job, chain, convs

from tidl_ep._compiler.graph.ir import Layer, Quantization
from tidl_ep._compiler.graph.running import LayerRunner
from tidl_ep._compiler.graph.windows import Windows
from tidl_ep._compiler.quantize import Settings
from tidl_ep._compiler.quantize.formats.schemes import (
    DEPTHS,
    WIDE_DEPTHWISE,
    Scheme,
    choose_scales,
    deepest_bound,
    relieve_sets,
    set_numbers,
    tap_shape,
)
from tidl_ep._compiler.quantize.weights.layer import Samples, fit_weights
from tidl_ep._compiler.quantize.weights.rounding import round_weights

UNIT = Quantization(np.dtype(np.uint8), np.ones(1, np.float32), np.zeros(1, np.int32))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def largest_set_sum(codes, depth):
    """The engine's rule, spelt out."""
    worst = 0
    for start in range(0, codes.shape[3], 4 * depth):
        block = codes[..., start : start + 4 * depth].astype(int)
        for members in (np.arange(block.shape[3]) % 4 < 2, np.arange(block.shape[3]) % 4 >= 2):
            for sign in (1, -1):
                worst = max(worst, np.maximum(sign * block[..., members], 0).sum(axis=3).max())
    return worst


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"strides": [2, 3], "pads": [0, 2, 1, 0]},
        {"dilations": [2, 1], "group": 2},
        {"auto_pad": "SAME_LOWER", "strides": [2, 2], "group": 8},
        {"auto_pad": "SAME_UPPER", "strides": [2, 2]},
    ],
)
def test_windows_are_those_that_the_engine_reads(rng, attributes):
    g = GraphBuilder()
    (layer,) = convs(Job(g, g.conv(g.input([2, 8, 8, 10]), 8, 8, **attributes)).graph)
    image = rng.normal(size=(2, 8, 10, 8)).astype(np.float32)
    expected = LayerRunner(layer)({layer.inputs[0]: image})[layer.outputs[0]].reshape(-1, 8) - layer.attributes["bias"]
    windows, groups = Windows(layer, image.shape, 10**6, rng), layer.attributes["groups"]
    matrix = layer.attributes["weights"].reshape(groups, 8 // groups, -1).transpose(0, 2, 1)
    np.testing.assert_allclose(np.hstack(windows.sample(image + 3, 3) @ matrix), expected, atol=1e-5)
    np.testing.assert_allclose((windows.mean(image + 3, 3) @ matrix).ravel(), expected.mean(axis=0), atol=1e-5)


@pytest.mark.parametrize("depth", DEPTHS)
@pytest.mark.parametrize("channels", [5, 32, 70])
def test_rounding_keeps_the_bound_whatever_it_is_offered(rng, depth, channels):
    shape, inputs = (6, 1, 3, channels), 3 * channels
    weights = rng.normal(0, 90, (1, inputs, 6)).astype(np.float32)
    feedback = rng.normal(0, 0.1, (1, inputs, inputs)).astype(np.float32)
    codes = round_weights(weights, weights, 127, feedback, set_numbers(shape, depth))[0].T.reshape(shape)
    assert largest_set_sum(codes, depth) == 128 and np.abs(codes).max() <= 127
    assert deepest_bound(codes) >= depth and largest_set_sum(codes, deepest_bound(codes)) <= 128


def test_a_rare_large_set_does_not_set_the_scale(rng):
    weights = rng.normal(size=(8, 1, 1, 4096)).astype(np.float32)
    (plain, plain_error), (searched, error) = (choose_scales(weights, Scheme(8, 4), clip) for clip in (False, True))
    assert np.all(searched <= plain) and error.sum() < 0.95 * plain_error.sum()


def test_an_overfull_set_shares_its_excess():
    weights = np.array([50, 50, 9, -70, 60, -5, 9, -70, 1], np.float32).reshape(1, 1, 1, -1)
    expected = [50 - 32 / 3, 50 - 32 / 3, 9, -64, 60 - 32 / 3, -5, 9, -64, 1]
    np.testing.assert_allclose(relieve_sets(weights, 2).ravel(), expected, rtol=1e-6)


def test_wide_depthwise_weights_cannot_overflow(rng):
    weights = rng.normal(size=(16, 7, 7, 1)).astype(np.float32)
    steps, _ = choose_scales(weights, WIDE_DEPTHWISE, may_clip=True)
    assert np.abs(np.rint(weights / steps[:, None, None, None])).sum(axis=(1, 2, 3)).max() <= 65535


def error_after_fit(rng, spoil=lambda x: x, frames=16, **settings):
    """The mean squared error of a pointwise layer on fresh, correlated inputs."""
    mixing = rng.normal(size=(64, 64)) * np.logspace(0.7, -1, 64)[:, None]
    weights = rng.normal(size=(16, 1, 1, 64)).astype(np.float32)
    attributes = {"weights": weights, "bias": np.zeros(16), "groups": 1, "strides": [1, 1], "dilations": [1, 1]}
    layer = Layer("conv", "", [], [], attributes)
    seen, fresh = (100 + rng.normal(size=(2, frames, 200, 64)) @ mixing).astype(np.float32)
    windows, means = seen.reshape(1, -1, 64), seen.mean(axis=1)[None]
    fit_weights(
        layer, UNIT, Scheme(8, 8), Samples(spoil(windows), spoil(means), means, windows.shape[1]), Settings(**settings)
    )
    assert largest_set_sum(attributes["weights"], 8) <= 128
    actual = spoil(fresh) @ attributes["weights"][:, 0, 0].T * attributes["scales"] + attributes["bias"]
    return np.mean((actual - fresh @ weights[:, 0, 0].T) ** 2)


def test_bias_correction_and_compensation_each_reduce_the_error():
    nearest, corrected, compensated = (
        error_after_fit(np.random.default_rng(0), compensate_rounding=compensate, correct_bias=correct)
        for compensate, correct in ((False, False), (False, True), (True, True))
    )
    assert compensated < corrected / 2 and corrected < nearest / 2


def test_a_bias_undoes_the_mean_error_of_its_input():
    clean, shifted = (error_after_fit(np.random.default_rng(0), lambda x, by=by: x + by) for by in (0, 5))
    assert shifted < 1.1 * clean


@pytest.mark.parametrize(("channels", "kernel"), [(3, 7), (3, 3), (1, 5), (40, 1)])
def test_the_engine_accepts_the_promised_depth(channels, kernel):
    g = GraphBuilder()
    job = Job(g, g.conv(g.input([1, channels, 12, 12]), channels, 16, kernel))
    result = job.quantize(promote=False)
    depth = convs(result)[0].attributes["depth"]
    codes = convs(result)[0].attributes["weights"].reshape(tap_shape(convs(result)[0])).astype(int)
    sets = set_numbers(codes.shape, depth)
    loads = [np.bincount(sets, np.maximum(sign * row.ravel(), 0)).max() for row in codes for sign in (1, -1)]
    assert depth > 0 and 100 < max(loads) <= 128
    assert job.decibels(result) > 30


@pytest.mark.parametrize("bits", [8, 16])
def test_zero_filters_dead_channels_and_tiny_weights(bits):
    g = GraphBuilder()
    gains = np.array([0, 1e-30, 1e-9, 1, 1, 1, 1, 1])[:, None, None, None]
    first = g.op("Conv", g.input([1, 8, 6, 6]), gains * g.weights(8, 8, 1, 1), [2.0, 0, 3, -100, 0, 0, 0, 0])
    job = Job(g, g.conv(g.op("Relu", first), 8, 8))
    assert job.decibels(job.quantize(bits=bits)) > {8: 35, 16: 60}[bits]


def test_frames_of_zeros_give_a_working_graph():
    g = GraphBuilder()
    job = Job(g, chain(g, g.input([1, 8, 6, 6]), 8, 8, 8))
    job.frames = [[np.zeros((1, 8, 6, 6), np.float32)]] * 2
    assert job.decibels(job.quantize(), job.frames) > 35


def test_one_unusual_frame_does_not_spoil_the_bias():
    def spoil_one_frame(x):
        spoilt = x.copy()
        if x.shape[1] == 16 and x.shape[0] == 1:  # the frames' means
            spoilt[0, 3] += 50
        return spoilt

    assert error_after_fit(np.random.default_rng(0), spoil_one_frame) < 1.1 * error_after_fit(np.random.default_rng(0))


def test_a_layer_does_not_depend_on_how_earlier_weights_were_rounded():
    g = GraphBuilder()
    first = g.conv(g.input([1, 8, 12, 12]), 8, 16, 3)
    job = Job(g, g.conv(g.op("Relu", first), 16, 16, 1))
    fixed_plan = {"promote": False, "search_ranges": False, "compensate_rounding": False}
    plain, widened = (convs(job.quantize(**fixed_plan, wide_weights=names)) for names in ((), (first,)))
    assert plain[0].attributes["weights"].dtype != widened[0].attributes["weights"].dtype
    np.testing.assert_array_equal(plain[1].attributes["bias"], widened[1].attributes["bias"])
