import numpy as np
import pytest
from onnx import TensorProto, helper
from support.lowering import assert_refused, kinds, lower_whole
from support.onnx_graphs import GraphBuilder, run_on_cpu
from support.sessions import Level, assert_offloads, compile_model, run_with_placement, settings, signal_to_noise

BFLOAT16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)


def network(dtype, casts=False, middle=lambda g, x: x):
    g = GraphBuilder(22 if dtype == BFLOAT16 else 17)
    x = g.input([1, 3, 9, 9], dtype=np.float32 if casts else dtype, declared=[1, 3, None, None])
    x = g.op("Cast", x, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype))) if casts else x
    x = g.op("Conv", x, g.weights(8, 3, 3, 3).astype(dtype), g.rng.normal(size=8).astype(dtype))
    x = middle(g, g.op("Clip", x, *np.array([0, 6], dtype)))
    y = g.op("Conv", x, g.weights(5, 8, 3, 3).astype(dtype))
    return g, g.model(g.op("Cast", y, to=TensorProto.FLOAT) if casts else y)


@pytest.mark.parametrize("casts", [False, True])
def test_a_float16_network_has_the_layers_of_its_twin(casts):
    g, model = network(np.float16, casts)
    assert kinds(lower_whole(model)) == kinds(lower_whole(network(np.float32)[1]))
    assert_offloads(model, g.frames(), more_feeds=[g.feeds(x0=[1, 3, 12, 7])])


def test_every_float16_passes_the_boundary_unchanged(g, tmp_path):
    model = g.model(g.op("Transpose", g.input([3, 5], dtype=np.float16, declared=[None, None])))
    compile_model(model, tmp_path, g.frames(1))
    numbers = np.arange(2**16 + 2).astype(np.uint16).view(np.float16).reshape(2, -1)
    outcome = run_with_placement(model, tmp_path, [{"x0": numbers}], {"on_out_of_range": "ignore"})
    assert (outcome.subgraphs, outcome.on_cpu, outcome.results[0][0].dtype) == (1, set(), np.float16)
    np.testing.assert_array_equal(outcome.results[0][0], numbers.T)


def test_results_are_rounded_as_a_cast_rounds_them(g, tmp_path):
    model = g.model(g.op("Cast", g.input([1003], -7e4, 7e4), to=TensorProto.FLOAT16))
    compile_model(model, tmp_path, frames := g.frames(1))
    outcome = run_with_placement(model, tmp_path, frames)
    assert (outcome.subgraphs, outcome.on_cpu) == (1, set())
    np.testing.assert_array_equal(outcome.results[0][0], run_on_cpu(model, frames[0])[0])


def in_a_sequence(g, x):
    return g.op("SequenceAt", g.op("SequenceConstruct", x, x), np.int64(1))


@pytest.mark.parametrize(
    ("middle", "on_cpu"),
    [(lambda g, x: g.op("Sin", x), {"Sin", "Cast"}), (in_a_sequence, {"SequenceConstruct", "SequenceAt"})],
)
def test_cpu_nodes_between_float16_subgraphs(middle, on_cpu):
    g, model = network(np.float16, middle=middle)
    assert_offloads(model, g.frames(), {"deny_list:layer_type": "Sin"}, subgraphs=2, on_cpu=on_cpu)


def test_a_jump_behind_a_rounding_cast_is_refused(g):
    assert_refused(
        g.model(g.op("Floor", g.op("Cast", g.input([4], 0, 5000), to=TensorProto.FLOAT16))), "Floor", "jumps"
    )


@pytest.mark.parametrize("level", [Level.ORT_DISABLE_ALL, Level.ORT_ENABLE_ALL])
def test_bfloat16_weights(g, tmp_path, level):
    weights = g.op("Cast", g.weights(8, 3, 3, 3).astype(BFLOAT16), to=TensorProto.FLOAT)
    model, frames = g.model(g.op("Conv", g.input([1, 3, 9, 9]), weights)), g.frames()
    compile_model(model, tmp_path, frames, session_settings=settings(level))
    outcome = run_with_placement(model, tmp_path, frames[:1], session_settings=settings(level))
    assert (outcome.subgraphs, outcome.on_cpu) == (1, set())
    assert signal_to_noise(run_on_cpu(model, frames[0])[0], outcome.results[0][0]) > 30


def test_a_bfloat16_network_between_casts(tmp_path):
    (g, model), twin = network(BFLOAT16, casts=True), network(np.float32)[1]
    compile_model(model, tmp_path, frames := g.frames())
    outcome = run_with_placement(model, tmp_path, frames[:1])
    assert (outcome.subgraphs, outcome.on_cpu) == (1, set())
    assert signal_to_noise(run_on_cpu(twin, frames[0])[0], outcome.results[0][0]) > 30
