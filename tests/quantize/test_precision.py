"""Sensitivity, and the trade of noise against time."""

import numpy as np
import pytest
from support.onnx_graphs import GraphBuilder
from support.quantizing import Job, chain, convs, stored_type

from tidl_ep._compiler.calibrate.probing import output_parts
from tidl_ep._compiler.quantize.formats.schemes import Scheme
from tidl_ep._compiler.quantize.precision import sensitivity
from tidl_ep._compiler.quantize.precision.allocation import Offer, Option, Width, within_budget

FAST, SLOW, WIDE = Scheme(8, 4), Scheme(8, 2), Scheme(13)


def allocation(noises, time_factor=None, weight_noises=None):
    """Twenty equal layers, each with its own input."""
    groups = [
        {
            Width.NARROW: Offer(0, noise, {index: [Option(FAST, 100, of_weights), Option(SLOW, 125, of_weights / 8)]}),
            Width.WIDE: Offer(0, 0, {index: [Option(WIDE, 190, 0)]}),
        }
        for index, (noise, of_weights) in enumerate(zip(noises, weight_noises or [0] * 20, strict=True))
    ]
    return within_budget(groups, 1, time_factor)


def promoted(plan):
    return {index for index, pick in enumerate(plan.picks) if pick.width == Width.WIDE}


def schemes(plan):
    return [pick.schemes[index] for index, pick in enumerate(plan.picks)]


def test_the_one_harmful_tensor_is_promoted():
    plan = allocation([1e-5] * 19 + [1e-2])
    assert promoted(plan) == {19} and schemes(plan) == [FAST] * 19 + [WIDE]


def test_promotion_adds_a_tenth_at_most():
    plan = allocation(10.0 ** -np.linspace(0, 9, 20))
    assert promoted(plan) == {0, 1} and plan.cycles <= 1.1 * 2001


def test_an_accurate_network_spends_nothing_unless_told_to():
    assert not promoted(allocation([1e-8] * 20))
    assert len(promoted(allocation([1e-8] * 20, time_factor=1.5))) == 11


def test_only_layers_whose_weights_matter_give_up_depth():
    plan = allocation([1e-4] * 20, weight_noises=[1e-6] * 18 + [5e-4] * 2)
    assert schemes(plan) == [FAST] * 18 + [SLOW] * 2


def test_large_three_by_three_layers_are_left_to_winograd():
    g = GraphBuilder()
    job = Job(g, g.conv(chain(g, g.input([1, 64, 28, 28]), 64, 64, 64), 64, 64, 3, strides=[2, 2]), frames=2)
    depths = [layer.attributes["depth"] for layer in convs(job.quantize(promote=False))]
    assert depths[:2] == [0, 0] and depths[2] >= 2


def fragile_scores(dead_branch=False):
    """Small scores, which rest on the difference of two large channels, joined to large and sturdy boxes."""
    g = GraphBuilder()
    x = g.input([1, 16, 12, 12])
    boxes = g.op("Mul", chain(g, x, 16, 48, 48, 4), 1000.0)
    twins = g.weights(1, 16, 1, 1) + 0.02 * g.weights(4, 16, 1, 1)
    hidden = g.op("Relu", g.op("Conv", x, twins, np.full(4, 3.0)))
    scores = g.op("Conv", hidden, np.reshape([1.0, -1, 1, -1], (1, 4, 1, 1)))
    if dead_branch:
        boxes = g.op("Add", boxes, g.op("Conv", hidden, 1e-41 * g.weights(4, 4, 1, 1)))
    return Job(g, g.op("Concat", boxes, scores, axis=1))


@pytest.mark.parametrize("probes", [100, 3])
def test_each_part_of_an_output_is_judged_on_its_own_scale(monkeypatch, probes):
    monkeypatch.setattr(sensitivity, "MOST_PROBES", probes)
    job = fragile_scores()
    assert sorted(part.channels for part in output_parts(job.graph)) == [1, 4]
    types = {len(layer.attributes["bias"]): stored_type(layer.inputs[0]) for layer in convs(job.quantize())}
    assert (types[1], types[48]) == ("int16", "uint8")


def test_filters_too_small_for_any_scale_do_not_drown_the_other_noise():
    [scores] = (
        layer for layer in convs(fragile_scores(dead_branch=True).quantize()) if len(layer.attributes["bias"]) == 1
    )
    assert stored_type(scores.inputs[0]) == "int16"


def test_short_filters_on_16_bits_never_leave_32():
    g = GraphBuilder()
    job = Job(g, chain(g, g.input([1, 3, 32, 32]), 3, 64, kernel=7))
    [layer] = convs(job.quantize(wide_outputs=("x0",)))
    magnitudes = np.abs(layer.attributes["weights"].astype(int))
    assert stored_type(layer.inputs[0]) == "int16" and magnitudes.max() > 1000
    assert magnitudes.sum(axis=(1, 2, 3)).max() <= 65535


def test_promotion_can_be_forbidden():
    assert {stored_type(layer.inputs[0]) for layer in convs(fragile_scores().quantize(promote=False))} == {"uint8"}


def test_a_residual_stream_with_an_outlier_channel():
    g = GraphBuilder()
    outlier = np.r_[60.0, np.ones(31)]
    stream = g.op("Mul", g.op("MatMul", g.input([1, 24, 32]), g.weights(32, 32)), outlier)
    for _ in range(3):
        normed = g.op("LayerNormalization", stream, 10 / outlier, np.zeros(32))
        hidden = g.op("Relu", g.op("MatMul", normed, g.weights(32, 32)))
        stream = g.op("Add", stream, g.op("MatMul", hidden, g.weights(32, 32)))
    job = Job(g, g.op("LayerNormalization", stream, 10 / outlier, np.zeros(32)))
    result = job.quantize()
    assert {stored_type(layer.inputs[0]) for layer in result.layers if layer.kind == "normalize"} == {"float32"}
    assert job.decibels(result) > 25
