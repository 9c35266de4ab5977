"""What the engine refuses in a graph and in its inputs."""

import numpy as np
import pytest

from tidl_ep import _engine
from tidl_ep._compiler.graph.engine import Executable
from tidl_ep._compiler.graph.ir import FLOAT, Graph, Layer, Quantization, Tensor, constant, step
from tidl_ep._compiler.graph.schema import KINDS, Trait


def tensor(name, dtype=FLOAT, scales=(), zero_points=(), shape=(2,), value=None):
    return name, np.dtype(dtype), list(scales), list(zero_points), list(shape), value


def convert(source, target):
    return "elementwise", "step", [source], [target], {}


X, Y, Z = map(tensor, "xyz")


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (([X, Y], [convert(2, 1)], [0], [1]), r"layer 'step' \(elementwise\): there is no tensor 2"),
        (([X, Y], [convert(0, -1)], [0], [1]), "there is no tensor -1"),
        (([X], [], [0], [1]), "there is no tensor 1"),
        (([X], [], [0, 0], [0]), "'x' is written twice"),
        (([X, Y], [convert(0, 1), convert(0, 1)], [0], [1]), "'y' is written twice"),
        (([X, Y, Z], [convert(1, 2), convert(0, 1)], [0], [2]), "'y' is read before it is written"),
        (([X, Y], [convert(1, 1)], [0], [1]), "'y' is read before it is written"),
        (([X, Y], [], [0], [0]), "'y' is never written"),
        (([X, Y], [("teleport", "step", [0], [1], {})], [0], [1]), "kind of layer is unknown; upgrade"),
        (([X], [("elementwise", "step", [0], [], {})], [0], [0]), "has no output"),
    ],
)
def test_bad_structure(graph, message):
    with pytest.raises(_engine.Error, match=message):
        _engine.Network(graph, "")


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        *((tensor("t", "u1", [scale], [0]), "has the scale") for scale in (0, -1, np.inf, np.nan, 1e-40)),
        (tensor("t", "u1", [1], [256]), "zero point 256, outside the range of uint8"),
        (tensor("t", "i2", [1], [-32769]), "zero point -32769"),
        (tensor("t", "u1", [1, 1], [0]), "2 scales but 1 zero points"),
        (tensor("t", "i4", [1], [0]), "int32, which cannot have scales"),
        (tensor("t", shape=[1] * 9), "rank 9; the limit is 8"),
        (tensor("t", shape=[-2]), "has the size -2"),
        (tensor("t", value=np.zeros(3, FLOAT)), "declared type and shape"),
        (tensor("t", value=np.zeros(2, np.uint8)), "declared type and shape"),
        (tensor("t", "u1", [1] * 3, [0] * 3, value=np.zeros(2, np.uint8)), "2 channels but 3 scales"),
        (tensor("t", "f8"), "no element type float64"),
    ],
)
def test_bad_tensor(bad, message):
    with pytest.raises(_engine.Error, match=message):
        _engine.Network(([bad], [], [0], [0]), "")


def test_float_only_layers_refuse_quantized_tensors():
    kinds = [name for name, kind in KINDS.items() if kind.formats == "float_only"]
    assert kinds
    for kind in kinds:
        with pytest.raises(_engine.Error, match="only floats, but 'q' is quantized"):
            _engine.Network(([X, tensor("q", "u1", [1], [0])], [(kind, "step", [0], [1], {})], [0], [1]), "")


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ([np.zeros((3, 4), FLOAT)], r"input 'x' has the shape \[3, 4\], but was compiled for \[2, -1\]"),
        ([np.zeros(2, FLOAT)], r"input 'x' has the shape \[2\]"),
        ([np.zeros((2, 5), FLOAT)], "layer 'store'.*'y' has 5 channels, but was compiled for 4"),
        ([np.zeros((2, 4), np.uint8)], "input 'x' must be a dense array of float32"),
        ([], "takes 1 inputs, not 0"),
    ],
)
def test_bad_inputs(inputs, message):
    x = Tensor("x", (2, None))
    y = Tensor("y", (2, 4), quantization=Quantization(np.dtype("u1"), np.ones(4, FLOAT), np.zeros(4, np.int32)))
    executable = Executable(Graph([x], [y], [Layer("elementwise", "store", [x], [y])]))
    with pytest.raises(_engine.Error, match=message):
        executable.run(inputs)
    assert executable.run([np.full((2, 4), 3, FLOAT)])[0].tolist() == [[3] * 4] * 2


def test_a_tensor_past_the_limit_is_refused_before_it_is_allocated():
    x, y = Tensor("x", (None, 1)), Tensor("y", (None, 70000))
    outer = Layer("elementwise", "outer", [], [y], function=step("mul", x, constant(np.ones(70000, FLOAT))))
    with pytest.raises(_engine.Error, match=r"layer 'outer'.*\[70000, 70000\] is past the limit"):
        Executable(Graph([x], [y], [outer])).run([np.ones((70000, 1), FLOAT)])


def test_a_tensor_that_decides_a_shape_has_a_lower_limit():
    sizes = tensor("sizes", "i8", shape=[-1])
    network = _engine.Network(([X, sizes, Y], [("reshape", "step", [0, 1], [2], {})], [0, 1], [2]), "")
    with pytest.raises(_engine.Error, match="'sizes' decides a shape and has 1048577 elements; the limit is 1048576"):
        network.plan([np.zeros(2, FLOAT), np.ones(2**20 + 1, np.int64)])


def test_a_list_that_could_not_be_loaded_is_not_stored():
    with pytest.raises(_engine.Error, match="1048577 entries; the limit is 1048576"):
        _engine.serialize(([X], [], [0], [0] * (2**20 + 1)), "")


SAMPLES = {
    "integer": np.array(1),
    "integers": np.array([1, 1]),
    "real": np.array(1, FLOAT),
    "reals": np.ones(2, FLOAT),
    "numbers": np.ones(2, np.int8),
    "text": "text",
}


@pytest.mark.parametrize(("kind", "schema"), KINDS.items())
def test_attributes_are_held_to_their_declaration(kind, schema):
    def assert_refuses(attributes, message):
        with pytest.raises(_engine.Error, match=rf"layer 'step' \({kind}\): the attribute {message}"):
            _engine.Network(([X, Y], [(kind, "step", [0], [1], attributes)], [0], [1]), "")

    declared = {name: SAMPLES[holds] for name, holds, *_ in schema.attributes}
    assert_refuses(declared | {"novelty": np.array(0)}, "'novelty' is unknown; upgrade")
    if Trait.TAKES_FUNCTION not in schema.traits:
        assert_refuses(declared | {"steps": "exp"}, "'steps' is unknown")
    for name, holds, optional, _ in schema.attributes:
        fitting = {holds, holds.removesuffix("s")} if holds != "numbers" else SAMPLES.keys() - {"text"}
        for other in SAMPLES.keys() - fitting:
            assert_refuses(declared | {name: SAMPLES[other]}, f"'{name}' has the wrong type")
        if not optional:
            assert_refuses({key: value for key, value in declared.items() if key != name}, f"'{name}' is missing")
