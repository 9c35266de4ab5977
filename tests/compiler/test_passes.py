"""Each rewrite keeps the values, and leaves the layers that it promises."""

import math

import numpy as np
import pytest
from onnx import TensorProto
from support.lowering import assert_lowers, kinds

from tidl_ep._compiler.graph.ir import RESULT, Step


def inner_layers(g, *outputs):
    """Without the transposes at the two ends, each as its kind followed by its function's steps."""
    graph = assert_lowers(g.model(*outputs), g.feeds())
    ends = {*graph.inputs, *graph.outputs}
    inner = [x for x in graph.layers if x.kind != "transpose" or not ends.intersection(x.inputs + x.outputs)]
    return [" ".join([layer.kind, *steps(layer)]) for layer in inner]


def steps(layer):
    items = layer.function.walk() if layer.function else []
    return [item.op for item in items if isinstance(item, Step) and item is not RESULT]


def features(g, channels=4):
    return g.conv(g.input([1, 3, 6, 6], -3, 3), 3, channels)


def per_channel(g, channels=4):
    return g.rng.uniform(0.5, 2, (channels, 1, 1))


def batch_norm(g, x, channels=4):
    return g.op("BatchNormalization", x, *g.rng.uniform(0.5, 2, (4, channels)))


def erf_gate(op, x):
    return op("Add", op("Erf", op("Div", x, math.sqrt(2))), 1.0)


SPELLINGS = [
    ("silu", lambda op, x: op("Mul", x, op("Sigmoid", x))),
    ("silu", lambda op, x: op("Div", x, op("Add", op("Exp", op("Neg", x)), 1.0))),
    ("silu mul", lambda op, x: op("Mul", op("Sigmoid", op("Mul", x, 1.702)), x)),
    ("hardswish", lambda op, x: op("Mul", x, op("HardSigmoid", x, alpha=1 / 6))),
    ("hardswish", lambda op, x: op("Div", op("Mul", x, op("Clip", op("Add", x, 3.0), 0.0, 6.0)), 6.0)),
    ("hardswish", lambda op, x: op("Mul", op("Mul", op("Min", op("Relu", op("Add", x, 3.0)), 6.0), 1 / 6), x)),
    ("hardswish mul", lambda op, x: op("Mul", x, op("HardSigmoid", x))),
    ("gelu", lambda op, x: op("Mul", op("Mul", x, erf_gate(op, x)), 0.5)),
    ("gelu", lambda op, x: op("Mul", op("Mul", x, 0.5), erf_gate(op, x))),
    ("gelu", lambda op, x: op("Mul", x, op("Mul", 0.5, erf_gate(op, x)))),
    ("clamp", lambda op, x: op("Max", -1.0, op("Min", x, 2.0))),
    ("clamp", lambda op, x: op("Sub", op("Mul", op("Relu", x), 3.0), 1.0)),
    ("clamp", lambda op, x: op("HardSigmoid", x)),
    ("clamp mul", lambda op, x: op("Mul", op("Relu", x), -3.0)),
    ("tanh fma", lambda op, x: op("Sub", 1.0, op("Div", op("Add", op("Tanh", x), 2.0), 4.0))),
]


@pytest.mark.parametrize(("expected", "spell"), SPELLINGS)
def test_activations_are_recognised_after_a_batch_norm(g, expected, spell):
    assert inner_layers(g, spell(g.op, batch_norm(g, features(g)))) == [f"conv {expected}"]


def test_a_gate_on_another_value_is_no_activation(g):
    x = features(g)
    assert inner_layers(g, g.op("Mul", x, g.op("Sigmoid", g.op("Add", x, 1.0)))) == ["conv add sigmoid mul"]


def test_residuals_fuse_before_and_after_the_activation(g):
    x = features(g)
    y = g.op("Relu", g.op("Add", g.conv(x, 4, 4), x))
    z = g.op("Add", y, g.op("Tanh", g.conv(y, 4, 4)))
    assert inner_layers(g, z) == ["conv", "conv add clamp", "conv tanh add"]


def test_each_branch_keeps_its_own_activation(g):
    y = g.op("Add", g.op("Tanh", features(g)), g.op("Sigmoid", features(g)))
    assert [layer for layer in inner_layers(g, y) if "conv" in layer] == ["conv tanh", "conv sigmoid add"]


def test_a_gate_is_not_recomputed_for_every_pixel(g):
    x = features(g)
    gate = g.op("Sigmoid", g.conv(g.op("GlobalAveragePool", x), 4, 4, kernel=1))
    assert inner_layers(g, g.op("Mul", x, gate))[-2:] == ["conv sigmoid", "elementwise mul"]


def test_a_tensor_that_is_also_an_output_is_not_fused_away(g):
    x = features(g)
    assert inner_layers(g, x, g.op("Relu", x)) == ["conv", "elementwise clamp"]


def test_a_long_chain_is_cut_into_functions_that_fit(g):
    x = g.input([5])
    for _ in range(150):
        x = g.op("Sin", x)
    assert kinds(assert_lowers(g.model(x), g.feeds())) == ["elementwise"] * 3


@pytest.mark.parametrize(("kernel", "first"), [(1, "conv tanh"), (3, "conv tanh fma")])
@pytest.mark.parametrize("group", [1, 2])
def test_a_shift_folds_into_the_next_convolution_unless_that_pads(g, kernel, first, group):
    x = g.op("Add", g.op("Mul", g.op("Tanh", features(g)), per_channel(g)), per_channel(g))
    assert inner_layers(g, g.conv(x, 4, 6, kernel, group=group)) == [first, "conv"]


def test_scaling_an_image_costs_nothing(g):
    assert inner_layers(g, g.conv(g.op("Div", g.input([1, 3, 6, 6]), per_channel(g, 3)), 3, 4)) == ["conv"]


def test_features_far_from_zero_are_centred_before_they_are_quantized(g):
    x = g.op("Sub", g.input([2, 3], 1000, 1001), 1000.0)
    assert inner_layers(g, g.op("MatMul", x, g.weights(3, 2))) == ["elementwise sub", "conv"]


def test_bytes_reach_the_first_convolution_unchanged(g):
    x = g.op("Div", g.op("Cast", g.input([1, 3, 6, 6], 0, 256, np.uint8), to=TensorProto.FLOAT), 255.0)
    graph = assert_lowers(g.model(g.conv(x, 3, 4)), g.feeds())
    assert kinds(graph)[:3] == ["elementwise", "transpose", "conv"]
    assert graph.layers[0].outputs[0].prescribed.scales.tolist() == [1]


def test_a_function_rises_above_depth_to_space_and_a_crop(g):
    x = g.op("ConvTranspose", features(g), g.weights(4, 4, 4, 4), strides=[2, 2], pads=[1] * 4)
    y = g.op("PRelu", batch_norm(g, x), per_channel(g))
    assert inner_layers(g, y) == ["conv", "conv prelu", "depth_to_space", "slice"]


def test_a_function_rises_above_a_concat_if_every_part_fuses(g):
    x = features(g)
    fusing = g.op("Concat", g.conv(x, 4, 2), g.conv(x, 4, 5), axis=1)
    assert inner_layers(g, g.op("Relu", batch_norm(g, fusing, 7))) == ["conv", "conv clamp", "conv clamp", "concat"]


def test_a_function_stays_below_a_concat_with_a_shared_part(g):
    x = features(g)
    shared = g.op("Concat", g.conv(x, 4, 2), x, axis=1)
    assert inner_layers(g, g.op("Relu", shared))[-2:] == ["concat", "elementwise clamp"]


def test_one_dimensional_layers_stay_rows_in_between(g):
    x = g.op("Relu", g.op("Conv", g.input([1, 3, 12], declared=[None, 3, None]), g.weights(4, 3, 3)))
    assert inner_layers(g, g.op("Conv", x, g.weights(2, 4, 3))) == ["reshape", "conv clamp", "conv", "reshape"]


@pytest.mark.parametrize("declared", [None, [None, 3, 6, 6]])
def test_flattening_for_a_classifier_moves_nothing(g, declared):
    x = g.op("Flatten", g.conv(g.input([2, 3, 6, 6], declared=declared), 3, 4))
    assert inner_layers(g, g.op("Gemm", x, g.weights(5, 144), transB=1)) == ["conv", "reshape", "conv"]


@pytest.mark.parametrize(("fill", "expected"), [(0.0, ["conv", "conv"]), (1.0, ["conv", "pad", "conv"])])
def test_zero_padding_becomes_the_convolution_s_own(g, fill, expected):
    x = g.op("Pad", features(g), [0, 0, 0, 1, 0, 0, 2, 3], fill)
    assert inner_layers(g, g.conv(x, 4, 4, strides=[2, 2])) == expected


@pytest.mark.parametrize(("kernel", "expected"), [(1, ["conv"]), (3, ["space_to_depth", "conv"])])
def test_space_to_depth_and_a_channel_order_fold_into_the_weights(g, kernel, expected):
    x = g.op("Gather", g.op("SpaceToDepth", g.input([1, 3, 8, 6]), blocksize=2), g.rng.permutation(12), axis=1)
    assert inner_layers(g, g.conv(x, 12, 4, kernel)) == expected


@pytest.mark.parametrize(
    ("phases", "folds"), [([(0, 0), (1, 0), (0, 1), (1, 1)], True), ([(0, 0), (1, 0), (0, 1), (0, 0)], False)]
)
def test_a_focus_layer_is_space_to_depth(g, phases, folds):
    x = g.input([1, 3, 8, 6], declared=[None, 3, None, None])

    def every_other(tensor, axis, start):
        return g.op("Slice", tensor, [start], [2**63 - 1], [axis], [2])

    parts = [every_other(every_other(x, 2, row), 3, column) for row, column in phases]
    assert (inner_layers(g, g.conv(g.op("Concat", *parts, axis=1), 12, 4)) == ["space_to_depth", "conv"]) == folds


def test_a_fused_layer_knows_its_nodes_and_tensors(g):
    x = features(g)
    y = g.op("Relu", g.op("Identity", batch_norm(g, x)))
    graph = assert_lowers(g.model(g.conv(y, 4, 4)), g.feeds())
    fused = graph.layers[1]
    assert sorted(fused.nodes) == ["BatchNormalization_1", "Conv_0", "Identity_2", "Relu_3"]
    assert sorted(fused.onnx_names) == ["BatchNormalization_1:0", x, "Identity_2:0"]
    assert (fused.name, fused.outputs[0].onnx_name, fused.outputs[0].layout) == ("Conv_0", y, (0, 2, 3, 1))


@pytest.mark.parametrize(
    ("mode", "expected"), [("linear", ["conv", "resize prelu"]), ("nearest", ["conv prelu", "resize_nearest"])]
)
@pytest.mark.parametrize("target", [([1.0, 1.0, 2.0, 1.5],), (None, [1, 4, 12, 9])])
def test_a_pointwise_convolution_moves_before_upsampling(g, mode, expected, target):
    y = g.conv(g.op("Resize", features(g), None, *target, mode=mode), 4, 6, kernel=1)
    assert inner_layers(g, g.op("PRelu", y, per_channel(g, 6)))[1:] == expected


def test_a_constant_addend_of_gemm_becomes_the_bias(g):
    assert inner_layers(g, g.op("Gemm", g.input([2, 3]), g.weights(3, 4), g.weights(4), beta=2.0)) == ["conv"]


def test_a_gemm_between_reshapes_still_takes_its_residual(g):
    x = g.op("Tanh", g.input([1, 5, 4]))
    y = g.op("Reshape", g.op("Gemm", g.op("Reshape", x, [5, 4]), g.weights(4, 4), g.weights(4)), [1, 5, 4])
    assert inner_layers(g, g.op("Add", x, y)) == ["elementwise tanh", "conv add"]


def test_the_guard_against_fully_masked_rows_does_not_stop_attention_from_fusing(g):
    mask = np.where(np.tri(4, k=-1), 0, -np.inf)
    weights = g.op("Softmax", g.op("Add", g.op("MatMul", g.input([2, 4, 8]), g.input([2, 8, 4])), mask))
    y = g.op("MatMul", g.op("Where", g.op("IsNaN", weights), 0.0, weights), g.input([2, 4, 8]))
    assert inner_layers(g, y) == ["attention equal select"]


def test_tokens_become_an_image_again_without_moving(g):
    image = g.conv(g.input([2, 3, 6, 6], declared=[None, 3, None, None]), 3, 4)
    tokens = g.op("MatMul", g.op("Transpose", g.op("Reshape", image, [0, 4, -1]), perm=[0, 2, 1]), g.weights(4, 4))
    again = g.op("Reshape", g.op("Transpose", tokens, perm=[0, 2, 1]), g.op("Shape", image))
    assert "transpose" not in inner_layers(g, g.conv(again, 4, 4))


def test_a_scale_that_makes_the_channels_is_not_folded_away(g):
    x = g.op("Mul", features(g, channels=1), per_channel(g))
    assert inner_layers(g, g.conv(x, 4, 4)) == ["conv", "elementwise mul", "conv"]


def test_a_fused_result_may_turn_out_to_be_the_one_that_broadcasts(g):
    small, large = (g.input([size, 4], declared=[None, 4]) for size in (1, 5))
    assert inner_layers(g, g.op("Add", g.op("MatMul", small, g.weights(4, 4)), large)) == ["conv add"]


def test_a_residual_stream_adopts_the_layout_of_its_branches(g):
    x = g.op("Transpose", g.op("Tanh", g.input([2, 4, 5])), perm=[0, 2, 1])
    for _ in range(3):
        x = g.op("Add", x, g.op("MatMul", x, g.weights(4, 4)))
    assert inner_layers(g, x) == ["elementwise tanh", "transpose", *["conv add"] * 3]


def test_a_channel_that_training_has_killed_does_not_stop_folding(g):
    assert inner_layers(g, g.op("Mul", features(g), np.reshape([1, 2, 1e-40, 0], (4, 1, 1)))) == ["conv"]
