import os
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import numpy_helper
from support.onnx_graphs import GraphBuilder, run_on_cpu, session_options
from support.random_models import RandomModel
from support.sessions import assert_offloads, signal_to_noise

import tidl_ep
from tidl_ep._compiler.export.channels import PINNED, Channels
from tidl_ep._compiler.export.document import Document
from tidl_ep._compiler.export.placement import place
from tidl_ep._compiler.export.prepare import prepared
from tidl_ep._compiler.export.study import Study

PAIR = {"QuantizeLinear", "DequantizeLinear"}


class File:
    def __init__(self, model, frames, **keywords):
        onnx.save(model, "float.onnx")
        self.result = tidl_ep.export("float.onnx", frames, "qdq.onnx", **keywords)
        self.source, self.model = model, onnx.load("qdq.onnx")
        onnx.checker.check_model(self.model, full_check=True)
        self.nodes = self.model.graph.node
        self.arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in self.model.graph.initializer}
        self.producers = {name: node for node in self.nodes for name in node.output}
        self.formats = {n.input[0]: self.steps(n) for n in self.nodes if n.op_type == "QuantizeLinear"}

    def steps(self, node):
        return self.arrays[node.input[1]], self.arrays[node.input[2]]

    def db(self, feed):
        return min(map(signal_to_noise, run_on_cpu(self.source, feed), run_on_cpu(self.model, feed)))


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def gains(g, count=8):
    return g.rng.uniform(0.5, 1.5, count)


def network(opset=17):
    g = GraphBuilder(opset)
    x = g.op("Relu", g.op("BatchNormalization", g.conv(g.input([1, 3, 16, 16]), 3, 8), *(gains(g) for _ in range(4))))
    y = g.conv(g.op("Relu", g.conv(x, 8, 8, group=8)), 8, 8, 1, name="project")
    y = g.op("Mul", y, g.op("Sigmoid", y, name="gate"))
    x = g.op("MaxPool", g.op("Concat", g.op("Add", x, y), g.conv(x, 8, 8), axis=1), kernel_shape=[2, 2], strides=[2, 2])
    x = g.op("ConvTranspose", x, g.weights(16, 8, 2, 2), gains(g), strides=[2, 2])
    return g, g.model(
        g.op("Gemm", g.op("Flatten", g.op("GlobalAveragePool", x)), g.weights(8, 5), np.arange(-2.0, 3), alpha=2.0)
    )


@pytest.mark.parametrize(("profile", "opset"), [("generic", 17), ("symmetric", 11), ("am68a", 21), ("tda4vm", 9)])
def test_the_file_keeps_the_model_and_the_limits(profile, opset):
    g, model = network(opset)
    file = File(model, g.frames(8), profile=profile)
    own = [(node.name, node.op_type) for node in model.graph.node if node.op_type != "BatchNormalization"]
    assert [(node.name, node.op_type) for node in file.nodes if node.op_type not in PAIR] == own
    assert (file.model.graph.input, file.model.graph.output) == (model.graph.input, model.graph.output)
    assert file.db(g.feeds()) > 28 and not file.result.float_nodes and file.result.outputs[0].db > 28

    for node in (node for node in file.nodes if node.op_type not in PAIR):
        makers = {file.producers[name].op_type for name in node.input}
        assert makers == {"Relu": {"Conv"}, "Mul": {"DequantizeLinear", "Sigmoid"}}.get(
            node.op_type, {"DequantizeLinear"}
        )
        if node.op_type in ("Conv", "ConvTranspose", "Gemm"):
            (step, _), (scales, zeros), (bias_scales, _) = (file.steps(file.producers[name]) for name in node.input)
            is_whole = node.op_type == "ConvTranspose" and profile in ("am68a", "tda4vm")
            assert scales.ndim == (not is_whole) and zeros.dtype == np.int8 and not zeros.any()
            np.testing.assert_array_equal(bias_scales, step * scales)
    assert all(scale.shape == zero.shape == () for scale, zero in file.formats.values())
    shifted = {name for name, (_, zero) in file.formats.items() if zero}
    assert ("x0" in shifted, "project:0" in shifted) == (profile == "generic",) * 2
    assert bool(shifted) == (profile in ("generic", "am68a"))
    scales = np.concatenate([file.steps(node)[0].ravel() for node in file.nodes if node.op_type in PAIR])
    assert (np.frexp(scales)[0] == 0.5).all() == (profile == "tda4vm")


def test_fused_kernels_and_our_own_engine_keep_its_accuracy():
    g = GraphBuilder()
    x = g.op("Conv", g.input([1, 3, 8, 8], 0.5, 1), g.rng.uniform(0.5, 1, (8, 3, 3, 3)))
    model = g.model(g.op("Conv", x, g.rng.uniform(0.5, 1, (8, 8, 1, 1))))  # such sums saturate 16 bits
    file, feed = File(model, g.frames()), g.feeds()
    fused = ort.InferenceSession("qdq.onnx", session_options(ort.GraphOptimizationLevel.ORT_ENABLE_ALL))
    assert signal_to_noise(run_on_cpu(model, feed)[0], fused.run(None, feed)[0]) > 40
    assert_offloads(file.model, g.frames(2), min_db=45)


def excite(g, x):
    return g.op("Mul", g.op("Sigmoid", g.conv(g.op("GlobalAveragePool", x), 8, 8, 1)), x)


def as_tokens(g, x):
    tokens = g.op("MatMul", g.op("Transpose", x, perm=[0, 2, 3, 1]), g.weights(8, 8))
    tokens = g.op("LayerNormalization", g.op("Add", tokens, gains(g)), gains(g), gains(g), name="free")
    return g.op("Transpose", g.op("MatMul", tokens, g.weights(8, 8)), perm=[0, 3, 1, 2])


PASSING = {
    "Relu": lambda g, x: g.op("Relu", x),
    "PRelu": lambda g, x: g.op("PRelu", x, gains(g).reshape(8, 1, 1)),
    "residual": lambda g, x: g.op("Add", x, g.conv(g.op("LeakyRelu", x), 8, 8, group=2)),
    "pools": lambda g, x: g.op("AveragePool", g.op("MaxPool", x, kernel_shape=[2, 2]), kernel_shape=[2, 2]),
    "Resize": lambda g, x: g.op("Resize", x, None, [1.0, 1.0, 2.0, 2.0], mode="linear"),
    "Pad": lambda g, x: g.op("Pad", x, [0, 0, 1, 1] * 2),
    "swap": lambda g, x: g.op("Concat", *reversed(g.op("Split", x, [3, 5], axis=1, outputs=2)), axis=1),
    "norm": lambda g, x: g.op("BatchNormalization", g.op("Relu", x), *(gains(g) for _ in range(4))),
    "affine": lambda g, x: g.op(
        "Sub", gains(g).reshape(8, 1, 1), g.op("Div", g.op("Relu", x), gains(g).reshape(8, 1, 1))
    ),
    "mean": lambda g, x: g.op("ReduceMean", x, axes=[2, 3]),
    "excite": excite,
    "transposed": lambda g, x: g.op("ConvTranspose", x, g.weights(8, 4, 2, 2), group=2, strides=[2, 2]),
    "tokens": as_tokens,
}
PINNING = {
    "Sigmoid": lambda g, x: g.op("Sigmoid", x),
    "square": lambda g, x: g.op("Mul", x, x),
    "shift": lambda g, x: g.op("Add", g.op("Relu", x), 1.0),
    "Clip": lambda g, x: g.op("Clip", x, -1.0, 1.0),
    "filled": lambda g, x: g.op("Pad", x, [0, 0, 1, 1] * 2, 1.0),
    "across": lambda g, x: g.op("Add", x, g.op("ReduceMax", x, axes=[1])),
    "divisor": lambda g, x: g.op("Div", gains(g).reshape(8, 1, 1), g.op("Add", g.op("Abs", x), 1.0)),
}


def folded_at_random(model, frames):
    """The float model with a random unit for each class, and the classes of its tensors."""
    document = Document(prepared(model, ()))
    study = Study(document, frames, (), lambda *_: None)
    channels = Channels(study, place(study, ()))
    units = np.exp(np.random.default_rng(0).normal(size=channels.count))
    units[[PINNED, *(number for value, _ in channels.clips() for number in channels.classes_of(value))]] = 1
    channels.fold(units)
    return document.written(), {value.name: channels.classes_of(value) for value in study.holders}


@pytest.mark.parametrize("kind", [*PASSING, *PINNING])
def test_channel_scales_fold_exactly_and_wherever_they_can(kind):
    g = GraphBuilder()
    middle = (PASSING | PINNING)[kind](g, g.conv(g.input([1, 4, 8, 8]), 4, 8, name="first"))
    model, feed = g.model(g.conv(middle, 8, 4)), g.feeds()
    folded, classes = folded_at_random(model, g.frames(2))
    assert signal_to_noise(run_on_cpu(model, feed)[0], run_on_cpu(folded, feed)[0]) > 100
    assert len(set(classes["first:0"]) - {PINNED}) == (8 if kind in PASSING else 0)
    assert PINNED not in classes.get("free:0", ())


@pytest.mark.parametrize("profile", ["generic", "tda4vm"])
@pytest.mark.parametrize("activation", [("Relu",), ("Clip", 0.0, 6.0)])
def test_quiet_channels_keep_their_precision(profile, activation):
    g, sizes = GraphBuilder(), np.geomspace(1, 1e-3, 8)
    x = g.op("Conv", g.input([1, 4, 16, 16]), g.weights(8, 4, 3, 3) * sizes.reshape(8, 1, 1, 1))
    x = g.op(activation[0], x, *activation[1:])
    model = g.model(g.op("Conv", x, g.weights(4, 8, 1, 1) / sizes.reshape(8, 1, 1)))
    assert File(model, g.frames(8), profile=profile).db(g.feeds()) > 27


def test_a_loud_channel_is_clipped_where_no_scale_can_be_folded():
    g = GraphBuilder()
    x = g.op("Conv", g.input([1, 8, 16, 16]), np.diag([1.0] * 7 + [30.0]).reshape(8, 8, 1, 1))
    x = g.op("Softplus", x, name="loud")
    file = File(
        g.model(g.op("Conv", x, g.weights(4, 8, 1, 1) * np.float32([1] * 7 + [1e-5]).reshape(8, 1, 1))), g.frames()
    )
    assert file.formats["loud:0"][0] * 255 < 10


def test_a_loud_channel_that_matters_is_not_clipped():
    g = GraphBuilder()
    x = g.op("Conv", g.input([1, 8, 16, 16]), np.diag([1.0] * 7 + [30.0]).reshape(8, 8, 1, 1))
    file = File(g.model(g.op("Conv", g.op("Softplus", x, name="loud"), g.weights(4, 8, 1, 1))), g.frames())
    assert file.formats["loud:0"][0] * 255 > 29 and file.db(g.feeds()) > 30


def test_spelt_out_layers_have_no_pair_inside():
    g = GraphBuilder(13)
    x = g.op("MatMul", g.input([1, 6, 8]), g.weights(8, 8), name="start")
    centred = g.op("Sub", x, g.op("ReduceMean", x, axes=[-1]))
    spread = g.op("Sqrt", g.op("Add", g.op("ReduceMean", g.op("Pow", centred, 2.0), axes=[-1]), 1e-5))
    x = g.op("Add", g.op("Mul", g.op("Div", centred, spread), gains(g)), gains(g), name="norm")
    x = g.op("Mul", g.op("Mul", x, g.op("Add", g.op("Erf", g.op("Div", x, 2**0.5)), 1.0)), 0.5, name="gelu")
    file = File(g.model(g.op("MatMul", x, g.weights(8, 8), name="end")), g.frames(8))
    assert set(file.formats) == {"x0", "start:0", "norm:0", "gelu:0", "end:0_float"} and file.db(g.feeds()) > 28


def test_decoding_and_named_nodes_stay_in_float():
    g = GraphBuilder()
    x = g.conv(g.op("Tanh", g.conv(g.input([1, 3, 8, 8]), 3, 8), name="delicate"), 8, 8)
    boxes = g.op("Mul", g.op("Exp", g.conv(x, 8, 4), name="exp"), g.rng.uniform(1, 600, (8, 8)), name="anchors")
    model = g.model(g.op("Concat", boxes, g.op("Sigmoid", g.conv(x, 8, 2)), axis=1, name="join"))
    file, feed = File(model, g.frames(), keep_float=["delicate"]), g.feeds()
    assert [node.name for node in file.result.float_nodes] == ["delicate", "exp", "anchors", "join"]
    assert signal_to_noise(*(run_on_cpu(each, feed)[0][:, 4:] for each in (model, file.model))) > 35


def test_a_mask_stays_in_float():
    g = GraphBuilder()
    x = g.op("Pad", g.conv(g.input([1, 3, 8, 8]), 3, 8), [0, 0, 1, 1] * 2, -1e4, name="pad")
    file = File(g.model(g.conv(g.op("MaxPool", x, kernel_shape=[3, 3], name="pool"), 8, 8)), g.frames())
    assert [node.name for node in file.result.float_nodes] == ["pad", "pool"] and file.db(g.feeds()) > 30


def test_half_precision_and_fused_operators_are_left_alone():
    g = GraphBuilder()
    x = g.op("Relu", g.conv(g.input([1, 3, 8, 8]), 3, 8))
    x = g.op(
        "FusedConv", g.conv(x, 8, 8), g.weights(8, 8, 1, 1), domain="com.microsoft", activation="Relu", name="fused"
    )
    model = g.model(x)
    model.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, [1, 8, 8, 8]))
    file = File(model, g.frames())
    assert [node.name for node in file.result.float_nodes] == ["fused"] and file.db(g.feeds()) > 30

    g = GraphBuilder()
    model = g.model(g.op("Conv", g.input([1, 3, 8, 8], dtype=np.float16), g.weights(4, 3, 1, 1).astype(np.float16)))
    with pytest.raises(tidl_ep.Error, match="float32 form"):
        File(model, g.frames())


def test_shared_weights_dead_filters_and_other_dimensions():
    g = GraphBuilder()
    weights = g.weights(4, 4, 3)
    weights[0] = 0
    shared = g.constant(weights), g.constant(gains(g, 4))
    line = g.op("Conv", g.op("Relu", first := g.op("Conv", g.input([2, 4, 12]), *shared)), *shared)
    volume = g.op("Conv", g.input([1, 2, 4, 4, 4]), g.weights(4, 2, 3, 3, 3))
    file = File(g.model(first, line, volume), g.frames(8))
    assert file.db(g.feeds()) > 28 and Counter(node.op_type for node in file.nodes)["Conv"] == 3


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("TIDL_EP_SEEDS", "0:30").split(":"))))
def test_random_models_fold_exactly_and_export_or_are_refused(seed):
    case = RandomModel(seed)
    frames = case.g.frames()
    try:
        file = File(case.model, frames, profile=("generic", "am68a", "tda4vm")[seed % 3])
    except tidl_ep.Error as error:
        assert "quantized already" in str(error)
        return
    folded, _ = folded_at_random(case.model, frames)
    for expected, exact, rounded in zip(
        *(run_on_cpu(m, frames[0]) for m in (case.model, folded, file.model)), strict=True
    ):
        assert (rounded.shape, rounded.dtype) == (expected.shape, expected.dtype)
        if expected.dtype.kind == "f" and not case.rounding:
            np.testing.assert_allclose(
                exact, expected, rtol=1e-3, atol=1e-4 * np.abs(expected[np.isfinite(expected)]).max(initial=1)
            )


def test_the_command_and_its_mistakes(tidl):
    g, model = network()
    onnx.save(model, "model.onnx")
    np.save("frames.npy", np.concatenate([frame["x0"] for frame in g.frames()]))
    command = "export model.onnx --data frames.npy -o"
    assert "quantization_scale_type=1" in tidl(f"{command} first.onnx --profile TDA4VM")
    assert tidl(f"{command} second.onnx --profile tda4vm --json")["quantized_nodes"] == 15
    assert Path("first.onnx").read_bytes() == Path("second.onnx").read_bytes()
    assert "is an input" in tidl(f"{command} model.onnx", status=1)
    assert "there are generic" in tidl(f"{command} x.onnx --profile dsp", status=1)
    assert "did you mean 'project'" in tidl(f"{command} x.onnx --keep-float projekt", status=1)
    assert "quantized already" in tidl("export first.onnx --data frames.npy -o x.onnx", status=1)
    assert not Path("x.onnx").exists()
