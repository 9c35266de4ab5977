"""Statistics, formats, importance and the choice of ranges."""

import numpy as np
import pytest
from support.onnx_graphs import GraphBuilder
from support.quantizing import Job, convs, summary_of

from tidl_ep._compiler.calibrate.holdout import distinct
from tidl_ep._compiler.graph.fixed_point import NARROW, WIDE, Range, format_for, range_of
from tidl_ep._compiler.graph.ir import RESULT, Layer, step
from tidl_ep._compiler.quantize.precision.headroom import MOST_STRETCH, stretches
from tidl_ep._compiler.quantize.precision.sensitivity import Sensitivity
from tidl_ep._compiler.quantize.ranges.importance import weigh_channels
from tidl_ep._compiler.quantize.ranges.search import (
    UNBOUNDED,
    function_bounds,
    saturated_bounds,
    search_range,
    wide_range,
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(("rows", "channels"), [(1, 5), (1001, 3), (77, 3000)])
def test_a_summary_keeps_the_records_of_two_frames(rng, rows, channels):
    frames = rng.normal(size=(5, rows, channels)).astype(np.float32)
    summary = summary_of(frames)
    for peaks, values in ((summary.above, frames), (summary.below, -frames)):
        records = np.sort(np.maximum(values.max(axis=1), 0), axis=0)
        np.testing.assert_array_equal([peaks.second, peaks.first], records[-2:])


def test_a_repeated_frame_counts_once():
    first, second = [np.zeros(4, np.float32)], [np.zeros((2, 2), np.float32)]
    assert len(distinct([{"x": array} for array in (first[0], second[0], first[0].copy())])) == 2


@pytest.mark.parametrize("dtype", [NARROW, WIDE])
@pytest.mark.parametrize(("symmetric", "power_of_two"), [(False, False), (True, False), (True, True)])
def test_a_format_covers_its_range_to_half_a_step(rng, dtype, symmetric, power_of_two):
    below, above = 10 ** rng.uniform(-20, 20, (2, 500)) * rng.integers(2, size=(2, 500))
    form = format_for(Range(-below, above), dtype, symmetric, power_of_two)
    low, high = range_of(form)
    assert np.all(low <= -below + 0.51 * form.scales) and np.all(high >= above - 0.51 * form.scales)
    assert np.all(low <= 0) and np.all(high >= 0) and np.all(form.scales > 0)
    assert not symmetric or set(form.zero_points) <= {0, 128}
    assert not power_of_two or np.all(np.frexp(form.scales)[0] == 0.5)


def test_steady_channels_get_ranges_of_their_own(rng):
    gains = np.logspace(-3, 0, 8)
    summary = summary_of(rng.uniform(0, 1, (16, 400, 8)) * gains)
    span = search_range(summary, gains**-2, UNBOUNDED, per_channel=True).span
    assert np.all(span.high >= summary.above.first) and np.all(span.high <= 1.3 * gains)
    assert not span.low.any()


def test_rarely_active_channels_share_the_room_of_the_others(rng):
    frames = rng.uniform(0, 0.02, (16, 50, 64))
    for channel in range(8):
        frames[channel, :, channel] = rng.uniform(0, 1, 50)
    span = search_range(summary_of(frames), np.ones(64), UNBOUNDED, per_channel=True).span
    assert span.high.min() > 0.9


@pytest.mark.parametrize("count", [1, 2])
def test_few_frames_leave_more_room_than_they_show(rng, count):
    frames = np.abs(rng.normal(size=(count + 50, 100, 32))) * rng.lognormal(0, 0.4, (count + 50, 1, 32))
    summary = summary_of(frames[:count])
    span = search_range(summary, np.ones(32), UNBOUNDED, per_channel=True).span
    assert np.mean(frames[count:] > span.high) < 0.1 * np.mean(frames[count:] > summary.above.first)


def test_ranges_stay_inside_a_clamp(rng):
    layer = Layer("conv", "", [], [], function=step("clamp", RESULT, 0.0, 6.0))
    summary = summary_of(np.abs(rng.normal(size=(4, 100, 8))) * 1.4)
    narrow = search_range(summary, np.ones(8), function_bounds(layer), per_channel=True).span
    wide = wide_range(summary, np.ones(8), function_bounds(layer), per_channel=True)
    assert narrow.high.max() == wide.high.max() == 6 and narrow.low.min() == wide.low.min() == 0


def test_sixteen_bits_have_headroom(rng):
    summary = summary_of(rng.normal(size=(4, 100, 8)))
    assert np.all(wide_range(summary, np.ones(8), UNBOUNDED, per_channel=True).high >= 4 * summary.above.first)


def test_an_extreme_that_frames_share_is_a_bound(rng):
    summary = summary_of(np.maximum(rng.normal(size=(4, 100, 8)), -0.25))
    assert saturated_bounds(summary, UNBOUNDED) == (-0.25, np.inf)


def test_only_harmless_and_inexact_rounding_is_made_coarser():
    groups = {"harmless": Sensitivity(1e-9, 1), "harmful": Sensitivity(1e-2, 1), "pixels": Sensitivity(1e-9, 0)}
    assert stretches(groups, 1e-2) == {"harmless": MOST_STRETCH, "harmful": pytest.approx(1, abs=0.05)}


def test_importance_follows_the_weights_of_the_reader():
    g = GraphBuilder()
    gains = np.logspace(-2, 1, 8)
    x = g.op("Relu", g.conv(g.input([1, 4, 6, 6]), 4, 8))
    job = Job(g, g.op("Conv", x, np.ones((4, 8, 1, 1)) * gains[:, None, None]))
    weights = weigh_channels(job.graph, {}, job.statistics())[convs(job.graph)[1].inputs[0]]
    np.testing.assert_allclose(weights / weights[0], (gains / gains[0]) ** 2, rtol=1e-4)
