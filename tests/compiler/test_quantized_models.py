"""QDQ and QAT models keep their own formats, so they are calibrated here on a frame of zeros."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from support.lowering import assert_refused, kinds, lower_whole
from support.onnx_graphs import GraphBuilder, run_on_cpu
from support.sessions import Level, assert_offloads, compile_model, run_with_placement, settings, signal_to_noise


def rounded(g, x, scale, zero, **attributes):
    return g.op("DequantizeLinear", g.op("QuantizeLinear", x, scale, zero, **attributes), scale, zero, **attributes)


def stored_weights(g, shape, axis=0, dtype=np.int8):
    limits, count = np.iinfo(dtype), shape[axis]
    codes = g.rng.integers(limits.min, limits.max + 1, shape).astype(dtype)
    zeros = np.full(count, (limits.min + limits.max + 1) // 2, dtype)
    return g.op("DequantizeLinear", codes, g.rng.uniform(0.001, 0.003, count), zeros, axis=axis)


def zeros_like(feeds):
    return {name: np.zeros_like(array) for name, array in feeds.items()}


def assert_keeps_formats(g, model, folder, level=Level.ORT_ENABLE_BASIC, min_db=35):
    feeds = g.feeds()
    compile_model(model, folder, [zeros_like(feeds)], session_settings=settings(level))
    outcome = run_with_placement(model, folder, [feeds], session_settings=settings(level))
    assert (outcome.subgraphs, outcome.on_cpu) == (1, set())
    for expected, actual in zip(run_on_cpu(model, feeds), outcome.results[0], strict=True):
        assert signal_to_noise(expected, actual) >= min_db


@pytest.mark.parametrize("level", [Level.ORT_DISABLE_ALL, Level.ORT_ENABLE_ALL])
@pytest.mark.parametrize(
    ("zero", "stored"), [(np.uint8(120), np.int8), (np.int8(-3), np.uint8), (np.uint16(3e4), np.int8)]
)
def test_every_kind_of_product(tmp_path, level, zero, stored):
    g = GraphBuilder(opset=21)
    step = 5.1 / 256**zero.itemsize
    x = rounded(g, g.input([1, 8, 8, 8], -2, 2), step, zero)
    bias = g.op("DequantizeLinear", g.rng.integers(-999, 999, 8).astype(np.int32), 1e-4)
    y = rounded(g, g.op("Conv", x, stored_weights(g, [8, 8, 3, 3], 0, stored), bias, pads=[1] * 4), 1.3 * step, zero)
    y = rounded(g, g.op("Add", x, y), 1.7 * step, zero)
    y = rounded(g, g.op("ConvTranspose", y, stored_weights(g, [8, 4, 2, 2], 1, stored), strides=[2, 2]), step, zero)
    y = rounded(g, g.op("MaxPool", y, kernel_shape=[4, 4], strides=[4, 4]), step, zero)
    y = g.op("MatMul", g.op("Flatten", y), stored_weights(g, [64, 10], 1, stored))
    model = g.model(y)
    assert all(layer.prescribed_weights for layer in lower_whole(model).layers if layer.kind == "conv")
    assert_keeps_formats(g, model, tmp_path, level)


def test_a_pytorch_export_rounds_float_weights_and_leaves_batch_norm_apart(tmp_path):
    g = GraphBuilder()
    weights = rounded(g, g.weights(8, 3, 3, 3), np.full(8, 0.01), np.zeros(8, np.int8), axis=0)
    y = g.op("Conv", rounded(g, g.input([1, 3, 8, 8]), 0.008, np.uint8(128)), weights)
    y = g.op("BatchNormalization", y, g.rng.normal(size=8), *g.rng.uniform(0.5, 1, (3, 8)))
    model = g.model(rounded(g, g.op("Relu", y), 0.01, np.uint8(0)))
    assert kinds(lower_whole(model)) == ["transpose", "conv", "transpose"]
    assert_keeps_formats(g, model, tmp_path, min_db=50)


def test_saturation_stands_in_for_a_removed_activation(tmp_path):
    g = GraphBuilder()
    x = rounded(g, g.input([1, 4, 8, 8]), 0.008, np.uint8(128))
    y = rounded(g, g.op("Conv", x, stored_weights(g, [4, 4, 3, 3])), 0.002, np.uint8(0))
    assert_keeps_formats(g, g.model(g.op("Tanh", y)), tmp_path)


def test_activations_with_a_scale_for_each_channel(tmp_path):
    g = GraphBuilder()
    x = rounded(g, g.input([1, 4, 8, 8]), g.rng.uniform(0.005, 0.02, 4), np.uint8([0, 100, 128, 200]), axis=1)
    assert_keeps_formats(g, g.model(g.op("Conv", x, stored_weights(g, [4, 4, 3, 3]))), tmp_path)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_integers_at_the_boundary(dtype):
    g = GraphBuilder()
    x = g.op("DequantizeLinear", g.input([1, 4, 5, 5], 0, 127, dtype), 0.25, dtype(60))
    y = g.op("Conv", x, g.op("DequantizeLinear", g.rng.integers(-9, 9, (4, 4, 1, 1)).astype(np.int8), 0.125))
    assert_offloads(g.model(g.op("QuantizeLinear", y, 0.5, dtype(3))), g.frames())


def test_scales_for_blocks_are_refused():
    g = GraphBuilder(opset=21)
    y = g.op("QuantizeLinear", g.input([2, 4]), np.ones((2, 2)), np.zeros((2, 2), np.uint8), axis=1, block_size=2)
    assert_refused(g.model(y), "QuantizeLinear", "block")


@pytest.mark.parametrize("activations", [quantization.QuantType.QUInt8, quantization.QuantType.QInt8])
def test_a_model_from_the_quantizer_of_onnx_runtime(tmp_path, activations):
    g = GraphBuilder()
    x = g.op("Relu", g.conv(g.input([1, 3, 12, 12]), 3, 8))
    y = g.conv(x, 8, 8, group=8)
    y = g.op("Concat", g.op("Add", g.op("Mul", y, g.op("Sigmoid", y)), x), x, axis=1)
    onnx.save(g.model(g.conv(y, 16, 8)), tmp_path / "float.onnx")

    class Frames(quantization.CalibrationDataReader):
        frames = iter(g.frames())

        def get_next(self):
            return next(self.frames, None)

    target = tmp_path / "qdq.onnx"
    quantization.quantize_static(
        tmp_path / "float.onnx", target, Frames(), per_channel=True, activation_type=activations
    )
    assert_keeps_formats(g, onnx.load(target), tmp_path / "artifacts")


def clipped_network(first, second):
    g = GraphBuilder()
    x = g.op("Clip", g.input([1, 3, 10, 10], -2, 2), *first)
    x = g.op("Clip", g.conv(x, 3, 16), *second)
    y = g.op("Clip", g.op("Add", g.conv(x, 16, 16), x), *first)
    return g, g.model(g.conv(y, 16, 4))


def test_the_clips_of_a_qat_model_are_its_ranges(tmp_path):
    assert_keeps_formats(*clipped_network((-4.0, 4.0), (0.0, 2.0)), tmp_path, min_db=35)


def test_relu6_is_not_a_trained_range():
    _, model = clipped_network((0.0, 6.0), (0.0, 6.0))
    assert not any(tensor.trained_range for tensor in lower_whole(model).tensors())
