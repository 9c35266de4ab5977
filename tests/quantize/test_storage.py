"""Which tensors are fixed-point, and which channels share a format."""

import numpy as np
import pytest
from support.onnx_graphs import GraphBuilder
from support.quantizing import Job, chain, convs, stored_type

from tidl_ep._compiler.calibrate.routes import trace_routes
from tidl_ep._compiler.quantize.formats import storage


def layer_of(graph, kind):
    return next(layer for layer in graph.layers if layer.kind == kind)


def test_boundaries_keep_their_types_and_the_float_graph_is_untouched():
    g = GraphBuilder()
    middle = g.conv(g.input([1, 8, 9, 9]), 8, 8)
    job = Job(g, middle, g.conv(middle, 8, 8))
    result = job.quantize(promote=False)
    assert {stored_type(tensor) for tensor in result.inputs + result.outputs} == {"float32"}
    assert {stored_type(layer.inputs[0]) for layer in convs(result)} == {"uint8"}
    assert not any(tensor.quantization for tensor in job.graph.tensors())
    assert {layer.attributes["weights"].dtype.name for layer in convs(job.graph)} == {"float32"}
    assert job.decibels(result) > 30


def test_a_concatenation_keeps_the_formats_of_its_parts():
    g = GraphBuilder()
    x = g.input([1, 8, 9, 9])
    large, small = (g.op("Relu", g.op("Conv", x, gain * g.weights(8, 8, 1, 1))) for gain in (100, 0.01))
    joined = g.op("Concat", large, g.op("MaxPool", small, kernel_shape=[3, 3], pads=[1] * 4), axis=1)
    job = Job(g, g.op("Conv", joined, g.weights(8, 16, 1, 1) / np.repeat([100, 0.01], 8)[:, None, None]))
    result = job.quantize(promote=False)
    concat = layer_of(result, "concat")
    parts = [np.broadcast_to(tensor.quantization.scales, 8) for tensor in concat.inputs]
    np.testing.assert_array_equal(concat.outputs[0].quantization.scales, np.concatenate(parts))
    assert job.decibels(result) > 30


def test_the_routes_of_a_slice_are_found():
    g = GraphBuilder()
    x = g.op("Relu", g.conv(g.input([1, 4, 5, 5]), 4, 8))
    job = Job(g, g.conv(g.op("Slice", x, [1], [8], [1], [3]), 3, 4), x)
    layer = layer_of(job.graph, "slice")
    pairs = trace_routes(job.graph, job.frames[0])[layer.inputs[0], layer.outputs[0]]
    assert pairs.tolist() == [[1, 4, 7], [0, 1, 2]]


@pytest.mark.parametrize("sized_at_run_time", [False, True])
def test_a_nearest_resize_keeps_each_channel_in_its_place(sized_at_run_time):
    g = GraphBuilder()
    x = g.op("Relu", g.conv(g.input([1, 4, 5, 5], declared=[1, 4, "h", "w"]), 4, 3))
    target = (
        (None, g.op("Concat", [1, 3], g.op("Shape", "x0", start=2), axis=0)) if sized_at_run_time else ([1, 1, 2.0, 2],)
    )
    job = Job(g, g.conv(g.op("Resize", x, None, *target, mode="nearest"), 3, 4))
    layer = layer_of(job.graph, "resize_nearest")
    routes = {source: pairs for (source, _), pairs in trace_routes(job.graph, job.frames[0]).items()}
    assert routes[layer.inputs[0]].tolist() == [[0, 1, 2]] * 2 and layer.inputs[1] not in routes


MOVES = {
    "shuffle": lambda g, x: g.op(
        "Reshape", g.op("Transpose", g.op("Reshape", x, [1, 2, 8, 6, 6]), perm=[0, 2, 1, 3, 4]), [1, 16, 6, 6]
    ),
    "pad with zero": lambda g, x: g.op("Pad", x, [0, 0, 1, 2, 0, 0, 2, 1]),
    "pad with a large value": lambda g, x: g.op("Pad", x, [0, 0, 1, 2, 0, 0, 2, 1], 40.0),
    "pad channels": lambda g, x: g.op("Pad", g.op("Slice", x, [0], [12], [1]), [0, 3, 0, 0, 0, 1, 0, 0]),
    "gather": lambda g, x: g.op("Gather", x, np.arange(16) * 5 % 16, axis=1),
    "join a constant": lambda g, x: g.op("Concat", x, np.full((1, 16, 2, 6), -30.0), axis=2),
    "mix channels and pixels": lambda g, x: g.op("DepthToSpace", g.op("Tile", x, [1, 4, 1, 1]), blocksize=2),
    "sum up": lambda g, x: g.op("CumSum", x, np.int64(2)),
}


@pytest.mark.parametrize("move", MOVES)
@pytest.mark.parametrize(("bits", "least_db"), [(8, 28), (16, 60)])
def test_values_survive_layers_with_demands_on_formats(move, bits, least_db):
    g = GraphBuilder()
    x = g.op("Conv", g.input([1, 8, 6, 6]), g.weights(16, 8, 1, 1) * np.logspace(-1, 1, 16)[:, None, None, None])
    job = Job(g, g.conv(MOVES[move](g, g.op("Relu", x)), 16, 8))
    assert job.decibels(job.quantize(bits=bits)) > least_db


def test_indices_that_change_at_run_time_may_pick_any_channel():
    g = GraphBuilder()
    x = g.op("Conv", g.input([1, 8, 6, 6]), g.weights(8, 8, 1, 1) * np.logspace(-1, 0, 8)[:, None, None, None])
    job = Job(g, g.conv(g.op("Gather", x, g.input([4], 0, 2, np.int64), axis=1), 4, 4))
    others = [[np.array([7, 6, 5, 7]) if array.ndim == 1 else array for array in frame] for frame in job.unseen]
    assert job.decibels(job.quantize(), others) > 30


def test_gates_and_tails_stay_wide():
    g = GraphBuilder()
    x = g.op("Relu", g.conv(g.input([1, 8, 12, 12]), 8, 16))
    gate = g.op("Sigmoid", chain(g, g.op("GlobalAveragePool", x), 16, 4, 16, kernel=1))
    job = Job(g, g.op("Softmax", g.conv(g.op("Mul", x, gate), 16, 8), axis=1))
    result = job.quantize()
    _, squeeze, excite, head = convs(result)
    assert [stored_type(layer.inputs[0]) for layer in (squeeze, excite)] == ["int16", "int16"]
    assert [stored_type(layer.outputs[0]) for layer in (excite, head)] == ["float32", "float32"]


def test_a_huge_tail_takes_sixteen_bits(monkeypatch):
    monkeypatch.setattr(storage, "HUGE_ELEMENTS", 4000)
    g = GraphBuilder()
    job = Job(g, g.conv(g.input([1, 8, 32, 32]), 8, 8))
    result = job.quantize(bits=16)
    assert stored_type(convs(result)[0].outputs[0]) == "int16"
    assert job.decibels(result) > 60


@pytest.mark.parametrize("masked", [-np.inf, -1e9, -1e4])
def test_a_mask_is_never_quantized(masked):
    g = GraphBuilder()
    scores = g.op("Add", g.op("MatMul", g.input([1, 16, 16]), g.weights(16, 16)), np.triu(np.full((16, 16), masked), 1))
    job = Job(g, g.op("MatMul", g.op("Softmax", scores, axis=-1), g.weights(16, 8)))
    assert job.decibels(job.quantize(promote=False)) > 25


def test_a_convolution_of_infinities_stays_in_float():
    g = GraphBuilder()
    logarithm = g.op("Log", g.op("Relu", g.conv(g.input([1, 4, 6, 6]), 4, 4)))
    job = Job(g, g.op("Exp", g.op("Conv", logarithm, np.ones((4, 1, 1, 1)), group=4)))
    result = job.quantize()
    assert stored_type(convs(result)[1].inputs[0]) == "float32"
    assert job.decibels(result) > 30


def test_frames_may_differ_in_shape_and_be_empty():
    g = GraphBuilder()
    y = chain(g, g.input([1, 4, 8, 8], declared=["n", 4, "h", "w"]), 4, 8, 4)
    shapes = iter([[0, 4, 8, 8], [2, 4, 5, 9], [1, 4, 12, 3], [3, 4, 7, 7]] * 4)
    job = Job(g, y, draw=lambda: g.feeds(x0=next(shapes)))
    assert job.decibels(job.quantize()) > 28


def test_prescribed_formats_pass_through_moves_whatever_the_frames_hold():
    g = GraphBuilder()

    def rounded(x, scale):
        return g.op("DequantizeLinear", g.op("QuantizeLinear", x, scale, np.uint8(128)), scale, np.uint8(128))

    codes = g.rng.integers(-127, 128, (8, 8, 1, 1)).astype(np.int8)
    pooled = g.op("MaxPool", rounded(g.input([1, 8, 8, 8]), 1 / 100), kernel_shape=[2, 2])
    job = Job(g, rounded(g.op("Conv", pooled, g.op("DequantizeLinear", codes, 0.002)), 1 / 64))
    job.frames = [[np.zeros((1, 8, 8, 8), np.float32)]]
    result = job.quantize()
    (layer,) = convs(result)
    np.testing.assert_array_equal(layer.attributes["weights"], codes.transpose(0, 2, 3, 1))
    assert layer.inputs[0].quantization.scales.tolist() == [np.float32(1 / 100)]
    assert job.decibels(result) > 30
