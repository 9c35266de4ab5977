"""The operators of models that were saved after optimisation."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from support.lowering import assert_lowers, assert_refused, kinds
from support.onnx_graphs import GraphBuilder, session_options
from support.sessions import CPU, Level, assert_offloads, compile_model

MICROSOFT = {"domain": "com.microsoft"}
OPEN = ["batch", "length"]


@pytest.mark.parametrize("opset", [10, 17])
@pytest.mark.parametrize(
    ("activation", "numbers"), [("Relu", []), ("LeakyRelu", [0.2]), ("Clip", [-0.2, 0.4]), ("HardSigmoid", [0.9, 0.3])]
)
def test_fused_convolution(activation, numbers, opset):
    g = GraphBuilder(opset)
    given = {"activation": activation, "group": 2} | ({"activation_params": numbers} if numbers else {})
    inputs = g.input([1, 4, 6, 6]), g.weights(8, 2, 3, 3), g.rng.normal(size=8), g.input([1, 8, 4, 4])
    graph = assert_lowers(g.model(g.op("FusedConv", *inputs, **given, **MICROSOFT)), g.feeds())
    assert set(kinds(graph)) == {"transpose", "conv"}


def test_fused_general_product(g):
    given = {"activation": "Selu", "activation_alpha": 1.2, "activation_gamma": 0.7, "transB": 1, "alpha": 0.5}
    y = g.op("FusedGemm", g.input([3, 8]), g.weights(5, 8), g.rng.normal(size=5), **given, **MICROSOFT)
    assert_lowers(g.model(y), g.feeds())


def test_an_unknown_activation_is_refused(g):
    y = g.op("FusedGemm", g.input([3, 8]), g.weights(8, 5), activation="ScaledTanh", **MICROSOFT)
    assert_refused(g.model(y), "FusedGemm", "ScaledTanh")


@pytest.mark.parametrize("flags", ["", "transA", "transB transBatchA", "transA transBatchA transBatchB"])
def test_fused_matrix_product(g, flags):
    a, b = g.input([3] * 4), g.input([3] * 4)
    y = g.op("FusedMatMul", a, b, alpha=0.3, **dict.fromkeys(flags.split(), 1), **MICROSOFT)
    assert_lowers(g.model(y), g.feeds())


@pytest.mark.parametrize(("op_type", "opset"), [("BiasGelu", 11), ("FastGelu", 11), ("FastGelu", 20)])
def test_gelu_with_a_bias(op_type, opset):
    g = GraphBuilder(opset)
    assert_lowers(g.model(g.op(op_type, g.input([2, 9, 8], -4, 4), g.rng.normal(size=8), **MICROSOFT)), g.feeds())


@pytest.mark.parametrize("opset", [11, 17])
@pytest.mark.parametrize(("op_type", "count"), [("SkipLayerNormalization", 3), ("SkipSimplifiedLayerNormalization", 2)])
def test_skip_normalization(op_type, count, opset):
    g = GraphBuilder(opset)
    inputs = g.input([2, 5, 8]), g.input([1, 5, 8]), *g.rng.normal(size=(count, 8))
    y, mean, _, total = g.op(op_type, *inputs, epsilon=0.1, outputs=4, **MICROSOFT)
    assert_lowers(g.model(y, total), g.feeds())
    assert_refused(g.model(y, mean), op_type, "is used")


MASKS = {
    "none": None,
    "lengths": [3, 5],
    "ends and starts": [4, 5, 2, 0],
    "keys": [[1, 0, 1, 1, 0], [1, 1, 1, 1, 1]],
    "pairs": np.random.default_rng(0).integers(0, 2, (2, 5, 5)) | np.eye(5, dtype=int),
}


@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.parametrize("name", MASKS)
def test_attention_with_each_mask(g, name, is_open):
    x, mask = g.input([2, 5, 8], -2, 2, declared=[*OPEN, 8] if is_open else None), MASKS[name]
    shape = np.shape(mask)
    given = None if mask is None else g.input(shape, dtype=np.int32, declared=[None] * len(shape) if is_open else None)
    inputs = x, g.weights(8, 20), g.rng.normal(size=20), given, None, g.input([1, 2, 5, 5])
    causal = int(name in ("none", "lengths"))
    y = g.op("Attention", *inputs, num_heads=2, qkv_hidden_sizes=[8, 8, 4], unidirectional=causal, **MICROSOFT)
    graph = assert_lowers(g.model(y), g.feeds() | ({given: np.int32(mask)} if given else {}))
    assert "attention" in kinds(graph)


@pytest.mark.parametrize("keys", [[2, 5, 8], [2, 2, 5, 4]])
def test_attention_on_separate_inputs(g, keys):
    inputs = g.input([2, 3, 8]), g.input(keys), g.input(keys), g.rng.normal(size=24), np.int32(MASKS["keys"])
    y = g.op("MultiHeadAttention", *inputs, num_heads=2, scale=0.7, mask_filter_value=-2.0, **MICROSOFT)
    assert "attention" in kinds(assert_lowers(g.model(y), g.feeds()))


@pytest.mark.parametrize(("reason", "attributes"), [("do_rotary", {"do_rotary": 1}), ("cache", {})])
def test_attention_with_more_is_refused(g, reason, attributes):
    past = None if attributes else g.input([2, 1, 2, 3, 4])
    inputs = g.input([1, 5, 8]), g.weights(8, 24), np.ones(24), None, past
    assert_refused(g.model(g.op("Attention", *inputs, num_heads=2, **attributes, **MICROSOFT)), "Attention", reason)


def test_an_encoder_with_its_embedding():
    g = GraphBuilder(11)
    tokens, segments, mask = (g.input([2, 12], 0, high, np.int32, OPEN) for high in (30, 2, 2))
    tables = (g.rng.normal(size=(rows, 32)) for rows in (30, 20, 2))
    factors = g.rng.uniform(0.5, 1, (2, 32))
    x, lengths = g.op("EmbedLayerNormalization", tokens, segments, *tables, *factors, mask, outputs=2, **MICROSOFT)
    y = g.op("Attention", x, g.weights(96, 32).T, np.zeros(96), lengths, num_heads=4, **MICROSOFT)
    y = g.op("SkipLayerNormalization", g.op("MatMul", y, g.weights(32, 32)), x, *factors, **MICROSOFT)
    model, other = g.model(y), g.feeds(x0=[1, 17], x1=[1, 17], x2=[1, 17])
    assert_lowers(model, g.feeds(), other)
    assert_offloads(model, g.frames(), more_feeds=[other])


def saved_at(level, g, folder):
    x = g.op("Relu", g.conv(g.op("Relu", g.conv(g.input([1, 16, 8, 8]), 16, 32)), 32, 32))
    y = g.op("Tanh", g.op("Gemm", g.op("Flatten", x), g.weights(10, 2048), transB=1))
    options = session_options(level)
    options.optimized_model_filepath = str(folder / "model.onnx")
    ort.InferenceSession(g.model(y).SerializeToString(), options, [CPU])
    return onnx.load(folder / "model.onnx")


def test_a_model_that_onnx_runtime_saved(g, tmp_path):
    model = saved_at(Level.ORT_ENABLE_EXTENDED, g, tmp_path)
    assert {"FusedConv", "FusedGemm"} <= {node.op_type for node in model.graph.node}
    assert_offloads(model, g.frames())


def test_a_model_in_one_cpus_layout_is_told_so(g, tmp_path, capfd):
    model = saved_at(Level.ORT_ENABLE_ALL, g, tmp_path)
    if not any(node.domain == "com.microsoft.nchwc" for node in model.graph.node):
        pytest.skip("ONNX Runtime has no layout of its own for this CPU")
    assert_refused(model, "Conv", "one CPU's memory layout")
    compile_model(model, tmp_path / "artifacts", g.frames(1))
    assert "save it at ORT_ENABLE_EXTENDED or below" in capfd.readouterr().err
