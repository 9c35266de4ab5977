import numpy as np
import pytest
from onnx import TensorProto
from support.lowering import assert_lowers, assert_refused, kinds
from support.onnx_graphs import GraphBuilder

EVERYWHERE = ["Abs", "Neg", "Exp", "Sigmoid", "Tanh", "Erf", "Sin", "Cos", "Atan", "Sinh", "Cosh", "Asinh", "Relu"]
EVERYWHERE += ["LeakyRelu", "Elu", "Celu", "Selu", "HardSigmoid", "HardSwish", "Softplus", "Softsign", "Mish", "Gelu"]
JUMPING = ["Floor", "Ceil", "Round", "Sign", "ThresholdedRelu", "Shrink"]


@pytest.mark.parametrize(
    ("op_type", "low", "high", "attributes"),
    [
        *((name, -limit, limit, {}) for name in EVERYWHERE + JUMPING for limit in (4, 60)),
        *((name, -1e-3, 1e-3, {}) for name in ("Sinh", "Asinh", "Atanh", "Asin", "Tan")),
        *((name, -0.999, 0.999, {}) for name in ("Asin", "Acos", "Atanh", "Tan")),
        *((name, 1, 50, {}) for name in ("Log", "Sqrt", "Reciprocal", "Acosh")),
        *((name, -4, 4, {"alpha": 1.7}) for name in ("LeakyRelu", "Elu", "Celu", "Selu", "ThresholdedRelu")),
        ("HardSigmoid", -4, 4, {"alpha": -0.3, "beta": 0.2}),
        ("Gelu", -4, 4, {"approximate": "tanh"}),
        ("Shrink", -4, 4, {"bias": 1.0, "lambd": 2.0}),
        ("QuickGelu", -4, 4, {"domain": "com.microsoft"}),
        ("Asinh", -1e30, 1e30, {}),
    ],
)
def test_function_of_one_tensor(op_type, low, high, attributes):
    g = GraphBuilder(opset=20)
    y = g.op("Identity", g.op(op_type, g.input([3, 50], low, high), **attributes))
    model = g.model(y)
    model.graph.output[0].type.CopyFrom(model.graph.input[0].type)
    assert kinds(assert_lowers(model, g.feeds())) == ["elementwise"]


@pytest.mark.parametrize("op_type", JUMPING)
def test_a_jump_after_inexact_arithmetic_is_refused(op_type):
    g = GraphBuilder()
    assert_refused(g.model(g.op(op_type, g.conv(g.input([1, 2, 4, 4]), 2, 2))), op_type, "jumps")


def test_all_that_leads_to_a_jump_stays_exact():
    g = GraphBuilder()
    x = g.op("Slice", g.op("Abs", g.input([4, 6], -9, 9)), [1], [4], [1])
    graph = assert_lowers(g.model(g.op("Floor", x)), g.feeds())
    assert all(tensor.exact for layer in graph.layers[:-1] for tensor in layer.outputs)


@pytest.mark.parametrize("op_type", ["Add", "Sub", "Mul", "Div", "Min", "Max", "Pow", "Sum", "Mean"])
def test_broadcasting_against_an_image(op_type):
    for shape in ([], [6], [4, 1, 1], [5, 6], [2, 1, 5, 1], [3, 1, 1, 1, 1]):
        g = GraphBuilder()
        image = g.op("Sigmoid", g.conv(g.input([2, 3, 5, 6], declared=[None, 3, None, None]), 3, 4))
        variable, constant = g.input(shape, 0.5, 2), g.rng.uniform(0.5, 2, shape)
        pairs = [(image, variable), (variable, image), (image, constant), (constant, image)]
        assert_lowers(g.model(*(g.op(op_type, *pair) for pair in pairs)), g.feeds())


@pytest.mark.parametrize("count", [1, 3, 150])
def test_mean_of_many(count):
    g = GraphBuilder()
    assert_lowers(g.model(g.op("Mean", *(g.input([2, 3]) for _ in range(count)))), g.feeds())


@pytest.mark.parametrize("exponent", [2.0, 3.0, 4.0, 0.5, -0.5, -1.0, 1.0, 2.5, np.int64(5), [1.0, 2.0, 3.0]])
def test_constant_exponent(exponent):
    g = GraphBuilder()
    assert_lowers(g.model(g.op("Pow", g.input([4, 3], 0.1, 3), exponent)), g.feeds())


@pytest.mark.parametrize("bounds", [(-0.5, 0.2), (None, 0.2), (0.1, None), (0.5, -0.5), (None, None)])
def test_clip(bounds):
    g = GraphBuilder()
    assert_lowers(g.model(g.op("Clip", g.conv(g.input([1, 2, 4, 4]), 2, 2), *bounds)), g.feeds())


def test_clip_with_attributes_and_with_variable_bounds():
    old, new = GraphBuilder(opset=9), GraphBuilder()
    assert_lowers(old.model(old.op("Clip", old.input([9]), min=-0.1)), old.feeds())
    assert_lowers(new.model(new.op("Clip", new.input([9]), new.input([], -0.5, 0), new.input([], 0, 0.5))), new.feeds())


@pytest.mark.parametrize("shape", [[2, 3], [2, 3, 4], [2, 3, 4, 5]])
@pytest.mark.parametrize("variable", [False, True])
def test_batch_normalization(shape, variable):
    g = GraphBuilder()
    statistics = [g.input([3], 0.5, 2) if variable else g.rng.uniform(0.5, 2, 3) for _ in range(4)]
    assert_lowers(g.model(g.op("BatchNormalization", g.input(shape), *statistics, epsilon=0.1)), g.feeds())


def test_where_needs_an_exact_mask():
    g = GraphBuilder()
    x = g.conv(g.input([1, 2, 4, 4]), 2, 3)
    assert_lowers(g.model(g.op("Where", np.tri(4, dtype=bool), x, -np.inf)), g.feeds())
    assert_refused(g.model(g.op("Where", g.op("Greater", x, 0.0), x, 1.0)), "Where", "bool")


def test_a_mask_from_the_inputs_stays_in_the_engine():
    g = GraphBuilder(opset=14)
    tokens, depth = g.input([2, 5], 0, 3, np.int64), g.input([2, 5])
    mask = g.op("And", g.op("Cast", tokens, to=TensorProto.BOOL), g.op("GreaterOrEqual", depth, 0.0))
    y = g.op("Where", mask, g.op("MatMul", depth, g.weights(5, 5)), g.op("Cast", g.op("Not", mask), to=1))
    model = g.model(y)
    model.graph.output[0].type.CopyFrom(model.graph.input[1].type)
    assert_lowers(model, g.feeds())


def test_integer_data_is_left_to_the_cpu():
    g = GraphBuilder()
    x = g.input([4], dtype=np.int64)
    model = g.model(g.op("Add", x, 2**40), g.op("Cast", x, to=TensorProto.FLOAT))
    assert_refused(model, "Add", "never quantized")
    assert_refused(model, "Cast", "would be quantized")


@pytest.mark.parametrize("source", [np.uint8, np.int8, np.int16, np.float32])
@pytest.mark.parametrize("target", [TensorProto.FLOAT, TensorProto.INT64, TensorProto.UINT8])
def test_cast(source, target):
    g = GraphBuilder()
    assert_lowers(g.model(g.op("Cast", g.input([3, 9], 0, 120, source), to=target)), g.feeds())


def test_an_input_may_be_an_output_twice():
    g = GraphBuilder()
    x, count = g.input([]), g.input([2], 0, 9, np.int64)
    assert_lowers(g.model(g.op("Identity", x), g.op("Dropout", x), g.op("Identity", count)), g.feeds())


def test_dropout_whose_mask_is_used_is_refused():
    g = GraphBuilder()
    assert_refused(g.model(*g.op("Dropout", g.input([4]), outputs=2)), "Dropout", "is not supported")
