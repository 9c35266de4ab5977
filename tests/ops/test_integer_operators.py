"""ONNX Runtime's operators on codes, alone and as its quantizer writes them."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from support.lowering import assert_lowers, assert_refused, kinds, lower_whole
from support.onnx_graphs import GraphBuilder, run_on_cpu
from support.sessions import assert_offloads, signal_to_noise

from tidl_ep._compiler.graph.engine import Executable
from tidl_ep._compiler.graph.running import as_prescribed

MICROSOFT = {"domain": "com.microsoft"}
IN, OUT = (0.008, np.uint8(120)), (0.011, np.uint8(100))
IMAGE, WINDOW = [2, 4, 7, 6], {"kernel_shape": [3, 2], "strides": [2, 1], "pads": [1, 0, 1, 1]}


def codes(g, shape):
    return g.op("QuantizeLinear", g.input(shape), *IN), *IN


def weights(g, shape, count=None):
    """Of 7 bits, since the CPU provider's sums may saturate with more."""
    scales = g.rng.uniform(0.002, 0.004, count) if count else 0.003
    return g.rng.integers(-63, 64, shape).astype(np.int8), scales, np.zeros(count or (), np.int8)


def biases(g, count):
    return g.rng.integers(-9999, 9999, count).astype(np.int32)


def results_of(model, feed):
    """In float, with the roundings that the model prescribes."""
    graph = lower_whole(model)
    return Executable(as_prescribed(graph)).run([feed[tensor.name] for tensor in graph.inputs])[0]


def standard(op_type, *inputs, **attributes):
    return op_type, inputs, attributes


def own(op_type, *inputs, **attributes):
    return op_type, inputs, attributes | MICROSOFT


STATIC = {
    "conv": lambda g: standard(
        "QLinearConv", *codes(g, IMAGE), *weights(g, [6, 2, 3, 2], 6), *OUT, biases(g, 6), group=2, **WINDOW
    ),
    "conv, channels last": lambda g: own(
        "QLinearConv", *codes(g, IMAGE), *weights(g, [5, 6, 3, 2]), *OUT, channels_last=1
    ),
    "matmul": lambda g: standard("QLinearMatMul", *codes(g, IMAGE), *weights(g, [6, 5], 5), *OUT),
    "matmul of variables": lambda g: standard("QLinearMatMul", *codes(g, IMAGE), *codes(g, [4, 6, 3]), *OUT),
    "gemm": lambda g: own(
        "QGemm", *codes(g, [9, 7]), *weights(g, [5, 9], 5), biases(g, 5), *OUT, transA=1, transB=1, alpha=0.7
    ),
    "add": lambda g: own("QLinearAdd", *codes(g, IMAGE), *codes(g, [4, 1, 1]), *OUT),
    "mul": lambda g: own("QLinearMul", *codes(g, IMAGE), np.uint8([200]), *IN, *OUT),
    "leaky": lambda g: own("QLinearLeakyRelu", *codes(g, IMAGE), *OUT, alpha=0.3),
    "sigmoid": lambda g: own("QLinearSigmoid", *codes(g, IMAGE), *OUT),
    "softmax": lambda g: own("QLinearSoftmax", *codes(g, IMAGE), *OUT, axis=1, opset=17),
    "concat": lambda g: own("QLinearConcat", *OUT, *codes(g, IMAGE), *codes(g, IMAGE), axis=1),
    "where": lambda g: own("QLinearWhere", np.arange(6) > 2, *codes(g, IMAGE), *codes(g, IMAGE), *OUT),
    "average": lambda g: own("QLinearAveragePool", *codes(g, IMAGE), *OUT, count_include_pad=1, **WINDOW),
    "global average": lambda g: own("QLinearGlobalAveragePool", *codes(g, IMAGE), *OUT, channels_last=1),
    "maximum": lambda g: own("NhwcMaxPool", codes(g, IMAGE)[0], **WINDOW),
}


@pytest.mark.parametrize("name", STATIC)
def test_static_operators_give_the_same_codes(g, name):
    op_type, inputs, attributes = STATIC[name](g)
    model, feed = g.model(g.op("DequantizeLinear", g.op(op_type, *inputs, **attributes), *OUT)), g.feeds()
    steps = np.rint((results_of(model, feed) - run_on_cpu(model, feed)[0]) / OUT[0])
    assert np.abs(steps).max() <= 1
    assert np.count_nonzero(steps) <= 0.03 * steps.size


@pytest.mark.parametrize(
    "move",
    [
        lambda g, x: g.op("MaxPool", x, **WINDOW),
        lambda g, x: g.op("Pad", x, [0, 0, 1, 1] * 2),
        lambda g, x: g.op("Resize", x, None, [1.0, 1, 2, 2]),
        lambda g, x: g.op("Concat", *g.op("Split", x, axis=1, outputs=2)[::-1], axis=1),
    ],
)
def test_codes_are_moved_as_real_values(g, move):
    x = move(g, g.op("QLinearConv", *codes(g, IMAGE), *weights(g, [4, 4, 1, 1]), *OUT))
    y = g.op("QLinearConv", x, *OUT, *weights(g, [4, 4, 1, 1]), *OUT)
    model, feed = g.model(g.op("DequantizeLinear", y, *OUT)), g.feeds()
    assert "cast" not in kinds(lower_whole(model))
    assert signal_to_noise(run_on_cpu(model, feed)[0], results_of(model, feed)) > 40


def dynamic(g, shape):
    return g.op("DynamicQuantizeLinear", g.input(shape), outputs=3)


def rescaled(g, sums, scale):
    return g.op("Mul", g.op("Cast", sums, to=TensorProto.FLOAT), scale)


def dynamic_convolution(g):
    x, scale, zero = dynamic(g, IMAGE)
    sums = g.op("ConvInteger", x, g.rng.integers(0, 256, (5, 4, 3, 2)).astype(np.uint8), zero, np.uint8(131), **WINDOW)
    return rescaled(g, sums, g.op("Mul", scale, 0.002))


def two_dynamic_factors(g):
    (a, a_scale, a_zero), (b, b_scale, b_zero) = dynamic(g, IMAGE), dynamic(g, [6, 3])
    return rescaled(g, g.op("MatMulInteger", a, b, a_zero, b_zero), g.op("Mul", a_scale, b_scale))


def static_sums(g):
    x, scale, zero = codes(g, IMAGE)
    return rescaled(g, g.op("MatMulInteger", x, weights(g, [6, 5])[0], zero, np.int8(3)), scale * 0.01)


def scaled_sums(g):
    (x, scale, zero), (matrix, scales, zeros) = dynamic(g, IMAGE), weights(g, [6, 5], 5)
    return g.op("MatMulIntegerToFloat", x, matrix, scale, scales, zero, zeros, g.rng.normal(size=5) / 9, **MICROSOFT)


def attention(g, source=dynamic, past=None):
    (x, scale, zero), (matrix, scales, zeros) = source(g, [2, 5, 8]), weights(g, [8, 24], 24)
    inputs = x, matrix, g.rng.normal(size=24) / 9, scale, scales, np.int32([3, 5]), zero, zeros, past
    return g.op("QAttention", *inputs, num_heads=2, outputs=2 if past else 1, **MICROSOFT)


def recurrence(g):
    (w, *w_form), (r, *r_form) = weights(g, [2, 6, 16], (2, 16)), weights(g, [2, 4, 16], 2)
    inputs = g.input([5, 2, 6]), w, r, *[None] * 5, *w_form, *r_form
    return g.op("DynamicQuantizeLSTM", *inputs, hidden_size=4, direction="bidirectional", **MICROSOFT)


def embedding(g):
    tables = [g.rng.integers(0, 256, shape).astype(np.uint8) for shape in ((9, 8), (6, 8), (2, 8), 8, 8)]
    tokens, segments = (g.input([2, 5], 0, high, np.int32) for high in (9, 2))
    forms = *g.rng.uniform(0.01, 0.02, 5), *np.uint8([120, 130, 100, 3, 128])
    return g.op("QEmbedLayerNormalization", tokens, segments, *tables, None, *forms, outputs=2, **MICROSOFT)[0]


@pytest.mark.parametrize(
    "build",
    [
        *(dynamic_convolution, two_dynamic_factors, static_sums, scaled_sums, attention, recurrence, embedding),
        lambda g: attention(g, codes),
        lambda g: g.op("DynamicQuantizeMatMul", g.input(IMAGE), *weights(g, [6, 5], 5), np.ones(5) / 9, **MICROSOFT),
    ],
)
def test_products_with_float_results(g, build):
    model, feed = g.model(build(g)), g.feeds()
    assert signal_to_noise(run_on_cpu(model, feed)[0], results_of(model, feed)) > 38


@pytest.mark.parametrize(("bits", "zeros"), [(4, None), (4, np.uint8), (4, np.float32), (8, np.uint8), (2, None)])
def test_weights_in_blocks(g, bits, zeros):
    packed = g.rng.integers(0, 256, (5, 3, 2 * bits)).astype(np.uint8)
    points = zeros and g.rng.integers(0, 256, (5, -(-3 * bits // 8) if zeros == np.uint8 else 3)).astype(zeros)
    inputs = g.input([2, 40]), packed, g.rng.uniform(0.1, 1, (5, 3)), points, None, g.rng.normal(size=5)
    assert_lowers(g.model(g.op("MatMulNBits", *inputs, K=40, N=5, bits=bits, block_size=16, **MICROSOFT)), g.feeds())


def test_integers_that_are_needed_as_such_stay_on_the_cpu(g):
    x, scale, zero = dynamic(g, [5, 8])
    sums = g.op("MatMulInteger", x, weights(g, [8, 4])[0], zero)
    y = rescaled(g, sums, scale)
    assert_refused(g.model(y, sums), "MatMulInteger", "needed as integers")
    assert_refused(g.model(y, scale), "DynamicQuantizeLinear", "used outside")
    assert_refused(g.model(g.op("Cast", sums, to=TensorProto.FLOAT)), "DynamicQuantizeLinear", "used outside")


def test_a_product_on_the_cpu_gets_its_dynamic_codes(g):
    y = attention(g, past=g.input([2, 2, 2, 0, 4]))[0]
    model = g.model(g.op("MatMul", y, g.weights(8, 8)))
    assert_offloads(model, g.frames(), on_cpu={"DynamicQuantizeLinear", "QAttention"})


@pytest.mark.parametrize("kind", [QuantType.QUInt8, QuantType.QInt8, "dynamic"])
def test_a_model_from_the_quantizer_of_onnx_runtime(tmp_path, kind):
    g = GraphBuilder()
    x = g.op("MaxPool", g.op("Relu", g.conv(g.input([1, 3, 12, 12]), 3, 8)), kernel_shape=[2, 2])
    y = g.conv(x, 8, 8, group=8)
    y = g.op("Concat", g.op("Add", g.op("Mul", y, g.op("Sigmoid", y)), x), x, axis=1)
    y = g.op("Gemm", g.op("Flatten", g.op("GlobalAveragePool", g.conv(y, 16, 8))), g.weights(8, 8), np.zeros(8))
    source, target = tmp_path / "float.onnx", tmp_path / "integer.onnx"
    onnx.save(g.model(y), source)

    class Frames(quantization.CalibrationDataReader):
        frames = iter(g.frames())

        def get_next(self):
            return next(self.frames, None)

    if kind == "dynamic":
        quantization.quantize_dynamic(source, target, weight_type=QuantType.QUInt8)
    else:
        quantization.quantize_static(
            source, target, Frames(), QuantFormat.QOperator, per_channel=True, reduce_range=True, activation_type=kind
        )
    model = onnx.load(target)
    kept = {bool(layer.prescribed_weights) for layer in lower_whole(model).layers if layer.kind == "conv"}
    assert kept == {kind != "dynamic"}
    assert_offloads(model, g.frames())
