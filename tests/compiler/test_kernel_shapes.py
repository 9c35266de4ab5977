"""Where ONNX's shape inference and ONNX Runtime's kernel disagree, the compiler must go by the kernel."""

import numpy as np
import pytest
from onnx import TensorProto, helper
from support.onnx_graphs import GraphBuilder, run_on_cpu
from support.sessions import assert_offloads

from tidl_ep._compiler.read.reader import read_graph


def unshaped(model):
    for output in model.graph.output:
        output.CopyFrom(helper.make_tensor_value_info(output.name, TensorProto.FLOAT, None))
    return model


def random_window(rng):
    kernel, strides, dilations = (rng.integers(1, high, 2).tolist() for high in (5, 5, 3))
    window = {"kernel_shape": kernel, "strides": strides, "dilations": dilations}
    if padding := str(rng.choice(["", "", "VALID", "SAME_UPPER", "SAME_LOWER"])):
        return window | {"auto_pad": padding}
    return window | {"pads": rng.integers(0, kernel * 2).tolist()}


def random_node(g, op_type):
    rng = g.rng
    x = g.input([1, 2, *(sizes := rng.integers(1, 13, 2).tolist())])
    match op_type:
        case "MaxPool" | "AveragePool" | "LpPool":
            return g.op(op_type, x, ceil_mode=int(rng.integers(2)), **random_window(rng))
        case "ConvTranspose":
            window = random_window(rng)
            window["output_padding"] = rng.integers(0, window["strides"]).tolist()
            if rng.integers(3) == 0:
                window["output_shape"] = (np.multiply(sizes, window["strides"]) + rng.integers(-1, 2, 2)).tolist()
            return g.op(op_type, x, np.ones((2, 2, *window["kernel_shape"])), **window)
        case "Resize":
            return g.op(op_type, x, None, [1, 1, *rng.integers(1, 30, 2) / rng.choice([3, 6, 7, 10])])
        case "Upsample":
            g.opset = 9
            return g.op(op_type, x, [1, 1, *rng.integers(10, 30, 2) / rng.choice([3, 6, 7, 10])])
        case "Slice":
            return g.op(
                op_type, x, *rng.choice([2**63 - 1, 2**31 - 1, -3, 0, 2], (2, 1)), [3], rng.choice([-2, -1, 1], 1)
            )
        case "Squeeze":
            return g.op(op_type, x, np.zeros(0, np.int64))
        case "Einsum":
            return g.op(op_type, x, g.input([3, 1, sizes[1], 2]), equation="abij,abjk->abik")
    return g.op(op_type, x, np.ones([3, 1, 1, 1, 1][rng.integers(2) :]))


@pytest.mark.parametrize(
    "op_type",
    ["MaxPool", "AveragePool", "LpPool", "ConvTranspose", "Resize", "Upsample", "Slice", "Squeeze", "Einsum", "PRelu"],
)
def test_every_size_that_the_compiler_knows_is_the_kernels(op_type):
    compared = 0
    for seed in range(100):
        g = GraphBuilder(opset=19, seed=seed)
        model = unshaped(g.model(random_node(g, op_type)))
        try:
            (result,) = run_on_cpu(model, g.feeds())
        except Exception:  # not every random window is valid
            continue
        known = read_graph(model).outputs[0].known_shape
        if known is not None:
            assert all(size in (None, real) for size, real in zip(known, result.shape, strict=True)), seed
            compared += 1
    assert compared >= 50


POOL = {"kernel_shape": [2, 2], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}
DISPUTED = {
    "MaxPool": lambda g, x: g.op("MaxPool", x, **POOL),
    "AveragePool": lambda g, x: g.op("AveragePool", x, **POOL),
    "Resize": lambda g, x: g.op("Resize", x, None, [1, 1, 1.8, 1.4], mode="linear"),
    "ConvTranspose": lambda g, x: g.op(
        "ConvTranspose", x, g.weights(4, 4, 3, 3), strides=[2, 2], output_padding=[1, 1], auto_pad="SAME_UPPER"
    ),
}


def around(g, middle):
    x = g.conv(g.input([1, 3, 5, 5]), 3, 4)
    return unshaped(g.model(g.op("Flatten", g.conv(middle(g, x), 4, 4, kernel=1)))), g.frames()


@pytest.mark.parametrize("op_type", DISPUTED)
@pytest.mark.parametrize("denied", [False, True])
def test_a_disputed_size_between_convolutions(g, op_type, denied):
    options = {"deny_list:layer_type": op_type} if denied else {}
    assert_offloads(*around(g, DISPUTED[op_type]), options, subgraphs=1 + denied, on_cpu=[op_type] * denied)


def assert_right_in_both_places(model, frames, op_type, **limits):
    assert_offloads(model, frames, **limits)
    assert_offloads(model, frames, {"deny_list:layer_type": op_type}, subgraphs=2, on_cpu=[op_type], **limits)


def test_a_disputed_size_behind_an_operator_that_onnx_does_not_know(g):
    def middle(g, x):
        return g.op(
            "FusedConv", DISPUTED["MaxPool"](g, x), g.weights(4, 4, 1, 1), domain="com.microsoft", activation="Tanh"
        )

    assert_right_in_both_places(*around(g, middle), "FusedConv")


def test_a_disputed_size_of_onnx_runtimes_own_pooling(g):
    def middle(g, x):
        form = 0.02, np.uint8(128)
        pooled = g.op("QLinearAveragePool", g.op("QuantizeLinear", x, *form), *form * 2, domain="com.microsoft", **POOL)
        return g.op("DequantizeLinear", pooled, *form)

    assert_right_in_both_places(*around(g, middle), "QLinearAveragePool", min_db=20)


def test_a_disputed_size_inside_a_body(g):
    def middle(g, x):
        kinds = {"i": TensorProto.INT64, "go": TensorProto.BOOL, "on": TensorProto.BOOL}
        index, go, on = (helper.make_tensor_value_info(name, kind, []) for name, kind in kinds.items())
        nodes = [helper.make_node("MaxPool", [x], ["pooled"], **POOL), helper.make_node("Identity", ["go"], ["on"])]
        pooled = helper.make_tensor_value_info("pooled", TensorProto.FLOAT, None)
        body = helper.make_graph(nodes, "body", [index, go], [on, pooled])
        return g.op("Squeeze", g.op("Loop", np.int64(1), np.array(True), body=body), [0])

    assert_offloads(*around(g, middle), subgraphs=2, on_cpu=["Loop", "MaxPool", "Identity"])
