"""The work of nodes that stay on the CPU, and which of them is blamed when nothing is offloaded."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnx import TensorProto, helper
from support.onnx_graphs import GraphBuilder, session_options
from support.sessions import CPU, Level, compile_model

import tidl_ep
from tidl_ep._compiler.partition import main_reason, partition
from tidl_ep._compiler.read.reader import read_graph

MICROSOFT = {"domain": "com.microsoft"}
FORM = 0.02, np.uint8(128)
CONV, PRODUCT = 6 * 6 * 16 * 8 * 9, 5 * 32 * 16


def image(g):
    return g.input([1, 8, 8, 8])


def codes(g, *shape):
    return g.op("QuantizeLinear", g.input(list(shape)), *FORM)


def bytes_(*shape):
    return np.ones(shape, np.uint8)


def convolving(g, x, inputs=(), outputs=(), nodes=()):
    """A body that does the work CONV."""
    name = f"body{len(g.initializers)}"
    conv = helper.make_node("Conv", [x, g.constant(g.weights(16, 8, 3, 3))], [name])
    result = helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, 16, 6, 6])
    return helper.make_graph([*nodes, conv], name, inputs, [*outputs, result])


def loop(g, trips):
    kinds = {"i": TensorProto.INT64, "go": TensorProto.BOOL, "on": TensorProto.BOOL}
    index, go, on = (helper.make_tensor_value_info(name, kind, []) for name, kind in kinds.items())
    state, kept = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("state", "kept"))
    copies = [helper.make_node("Identity", [a], [b]) for a, b in (("go", "on"), ("state", "kept"))]
    body = convolving(g, "state", [index, go, state], [on, kept], copies)
    return g.op("Loop", np.int64(trips), np.array(True), image(g), body=body, outputs=2)[1]


def scan(g):
    body = convolving(g, "item", [helper.make_tensor_value_info("item", TensorProto.FLOAT, [1, 8, 8, 8])])
    return g.op("Scan", g.input([3, 1, 8, 8, 8]), body=body, num_scan_inputs=1)


def branch(g):
    x = image(g)
    return g.op("If", g.input([], dtype=bool), then_branch=convolving(g, x), else_branch=convolving(g, x))


WORK = {
    "FusedConv": (CONV, lambda g: g.op("FusedConv", image(g), g.weights(16, 8, 3, 3), activation="Relu", **MICROSOFT)),
    "QLinearConv": (CONV, lambda g: g.op("QLinearConv", codes(g, 1, 8, 8, 8), *FORM, bytes_(16, 8, 3, 3), *FORM * 2)),
    "ConvInteger": (CONV, lambda g: g.op("ConvInteger", codes(g, 1, 8, 8, 8), bytes_(16, 8, 3, 3))),
    "QLinearMatMul": (PRODUCT, lambda g: g.op("QLinearMatMul", codes(g, 5, 32), *FORM, bytes_(32, 16), *FORM * 2)),
    "MatMulInteger": (PRODUCT, lambda g: g.op("MatMulInteger", codes(g, 5, 32), bytes_(32, 16))),
    "QGemm": (PRODUCT, lambda g: g.op("QGemm", codes(g, 5, 32), *FORM, bytes_(16, 32), *FORM, transB=1, **MICROSOFT)),
    "FusedMatMul": (PRODUCT, lambda g: g.op("FusedMatMul", g.input([32, 5]), g.input([32, 16]), transA=1, **MICROSOFT)),
    "FusedGemm": (
        PRODUCT,
        lambda g: g.op("FusedGemm", g.input([5, 32]), g.weights(32, 16), activation="Relu", **MICROSOFT),
    ),
    "DynamicQuantizeMatMul": (
        PRODUCT,
        lambda g: g.op("DynamicQuantizeMatMul", g.input([5, 32]), bytes_(32, 16), *FORM, **MICROSOFT),
    ),
    "MatMulNBits": (
        PRODUCT,
        lambda g: g.op(
            "MatMulNBits",
            g.input([5, 32]),
            bytes_(16, 1, 16),
            np.ones(16),
            K=32,
            N=16,
            bits=4,
            block_size=32,
            **MICROSOFT,
        ),
    ),
    "Attention": (
        5 * 8 * 24 + 2 * 5 * 5 * 8,
        lambda g: g.op("Attention", g.input([1, 5, 8]), g.weights(8, 24), np.ones(24), num_heads=2, **MICROSOFT),
    ),
    "MultiHeadAttention": (
        2 * 5 * 7 * 8,
        lambda g: g.op("MultiHeadAttention", *(g.input([1, n, 8]) for n in (5, 7, 7)), num_heads=2, **MICROSOFT),
    ),
    "LinearRegressor": (
        PRODUCT,
        lambda g: g.op("LinearRegressor", g.input([5, 32]), coefficients=[0.5] * 512, targets=16, domain="ai.onnx.ml"),
    ),
    "If": (2 * CONV, branch),
    "Loop": (4 * CONV, lambda g: loop(g, 4)),
    "Loop without a bound": (CONV, lambda g: loop(g, 2**63 - 1)),
    "Scan": (3 * CONV, scan),
}


def worker(name):
    return "Conv" if name.startswith(("If", "Loop", "Scan")) else name


@pytest.mark.parametrize("name", WORK)
def test_the_share_counts_the_work_on_the_cpu(g, tmp_path, name):
    work, build = WORK[name]
    onnx.save(g.model(build(g), g.op("MatMul", g.input([10, 10]), g.weights(10, 10))), tmp_path / "model.onnx")
    placement = tidl_ep.check(tmp_path / "model.onnx", options={"deny_list:layer_type": worker(name)})
    nodes = [node for node in placement.nodes if node.op_type == worker(name)]
    assert ({node.subgraph for node in nodes}, sum(node.multiply_accumulates for node in nodes)) == ({None}, work)
    assert placement.offloaded_share == pytest.approx(1000 / (1000 + work))


@pytest.mark.parametrize("level", [Level.ORT_ENABLE_EXTENDED, Level.ORT_ENABLE_ALL])
def test_a_model_that_onnx_runtime_has_optimised_is_as_much_work(g, tmp_path, level):
    x = g.op("Relu", g.conv(g.op("Relu", g.conv(g.input([1, 16, 8, 8]), 16, 32)), 32, 32))
    options = session_options(level)
    options.optimized_model_filepath = str(tmp_path / "model.onnx")
    ort.InferenceSession(g.model(g.conv(x, 32, 16, kernel=1)).SerializeToString(), options, [CPU])
    placement = tidl_ep.check(tmp_path / "model.onnx")
    assert sum(node.multiply_accumulates for node in placement.nodes) == 64 * 32 * (16 * 9 + 32 * 9 + 16)
    left = sum(node.multiply_accumulates for node in placement.nodes if "one CPU" in node.reason)
    assert placement.offloaded_share == pytest.approx(1 - left / (64 * 32 * (16 * 9 + 32 * 9 + 16)))


@pytest.mark.parametrize(
    ("constant", "work"), [((16, 8, 3, 3), CONV), ((16 * 8 * 9,), CONV), ((16,), 0), ((2, 2), 0)], ids=str
)
def test_an_unknown_operator_is_judged_by_its_weights(g, constant, work):
    model = g.model(y := g.op("Mystery", image(g), np.ones(constant), domain="example"))
    model.graph.output[0].CopyFrom(helper.make_tensor_value_info(y, TensorProto.FLOAT, [1, 16, 6, 6]))
    assert list(partition(read_graph(model)).multiply_accumulates.values()) == [work]


@pytest.mark.parametrize("name", ["QLinearConv", "ConvInteger", "FusedConv", "MatMulInteger", "If", "Loop"])
def test_the_heavy_node_is_blamed_when_nothing_is_offloaded(tmp_path, capfd, name):
    g = GraphBuilder()
    y = g.op("Cast", WORK[name][1](g), to=TensorProto.FLOAT)
    for op_type in ("Relu", "Sin", "Exp", "Neg"):
        y = g.op(op_type, y)
    compile_model(g.model(y), tmp_path, g.frames(1), {"deny_list:layer_type": worker(name)})
    (said,) = (line for line in capfd.readouterr().err.splitlines() if "nothing is offloaded" in line)
    assert f"({worker(name)}), for one: its type is on the deny list" in said


def test_without_heavy_nodes_the_cause_is_blamed_and_not_its_neighbours(g):
    x = g.op("Hardmax", g.op("Relu", g.op("Exp", g.input([4, 4]))))
    assert "(Hardmax)" in main_reason(partition(read_graph(g.model(g.op("Neg", g.op("Sin", x))))))
