"""What real exports hold beside the layers that the engine runs."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support.onnx_graphs import GraphBuilder
from support.random_graphs import RandomGraph
from support.sessions import assert_matches_float, assert_offloads, compile_model, run_with_placement


@pytest.mark.parametrize(("bits", "min_db"), [(8, 20), (16, 45)])
def test_random_graphs(bits, min_db):
    for seed in range(bits * 100, bits * 100 + 6):
        network = RandomGraph(seed, dynamic=seed % 2)
        assert_offloads(network.model, network.g.frames(), {"tensor_bits": bits}, min_db=min_db)


@pytest.mark.parametrize("calibration_sees_objects", [True, False])
def test_a_detector_with_its_own_suppression(tmp_path, calibration_sees_objects):
    g = GraphBuilder()
    image = g.input([1, 1, 8, 8])
    cells = np.stack(np.meshgrid(np.arange(8.0), np.arange(8.0)), -1).reshape(1, 64, 2) * 40
    offsets = g.op("Transpose", g.op("Reshape", g.conv(image, 1, 2), [1, 2, 64]), perm=[0, 2, 1])
    corners = g.op("Add", offsets, cells)
    boxes = g.op("Concat", corners, g.op("Add", corners, 100.0), axis=2)
    scores = g.op("Reshape", g.op("Sigmoid", g.op("Conv", image, np.full((1, 1, 1, 1), 8.0), [-4.0])), [1, 1, 64])
    kept = g.op("Gather", g.op("NonMaxSuppression", boxes, scores, [10], [0.3], [0.5]), 2, axis=1)
    found = g.op("Gather", boxes, kept, axis=1)
    model = g.model(kept, found, g.op("MatMul", found, g.weights(4, 3)))

    empty, busy, dim = (np.zeros((1, 1, 8, 8), np.float32) for _ in range(3))
    busy[0, 0, [1, 1, 6], [1, 2, 5]], dim[0, 0, 3, 3] = [1.0, 0.8, 0.7], 0.4
    compile_model(model, tmp_path, [{image: empty}, {image: busy if calibration_sees_objects else dim}])
    feeds = [{image: empty}, {image: busy if calibration_sees_objects else dim}]
    outcome = run_with_placement(model, tmp_path, feeds)
    assert (outcome.subgraphs, outcome.on_cpu) == (1, set())
    assert [len(results[0]) for results in outcome.results] == [0, 2 * calibration_sees_objects]
    for feed, results in zip(feeds, outcome.results, strict=True):
        assert_matches_float(model, feed, results, min_db=35)


def body(nodes, inputs, outputs, weights):
    infos = [[helper.make_tensor_value_info(*description) for description in side] for side in (inputs, outputs)]
    return helper.make_graph(nodes, "body", *infos, [numpy_helper.from_array(weights.astype("f"), "kernel")])


def test_a_branch_that_calibration_never_took():
    g = GraphBuilder()
    x, flag = g.conv(g.input([1, 3, 6, 6]), 3, 4), g.input([], 1, 2, bool)

    def branch(name, gain):
        conv = helper.make_node("Conv", [x, "kernel"], [name])
        return body([conv], [], [(name, TensorProto.FLOAT, [1, 4, 6, 6])], gain * g.weights(4, 4, 1, 1))

    model = g.model(g.conv(g.op("If", flag, then_branch=branch("a", 1), else_branch=branch("b", 2)), 4, 4))
    frames = g.frames()
    other = frames[0] | {flag: np.array(False)}
    assert_offloads(model, frames, more_feeds=[other], subgraphs=3, on_cpu={"If", "Conv"})


def test_a_loop_reads_an_offloaded_tensor():
    g = GraphBuilder()
    x = g.op("MatMul", g.input([5, 4]), g.weights(4, 4))
    nodes = [
        helper.make_node("MatMul", ["state", "kernel"], ["product"]),
        helper.make_node("Add", ["product", x], ["next"]),
        helper.make_node("Identity", ["going"], ["still_going"]),
    ]
    inputs = [("turn", TensorProto.INT64, []), ("going", TensorProto.BOOL, []), ("state", TensorProto.FLOAT, [5, 4])]
    outputs = [("still_going", TensorProto.BOOL, []), ("next", TensorProto.FLOAT, [5, 4])]
    y = g.op("Loop", 3, None, x, body=body(nodes, inputs, outputs, g.weights(4, 4)))
    model = g.model(g.op("MatMul", y, g.weights(4, 2)))
    assert_offloads(model, g.frames(), subgraphs=3, on_cpu={"Loop", "Identity"})


def test_weights_in_a_file_of_their_own(tmp_path):
    g = GraphBuilder()
    output = g.conv(g.op("Relu", g.conv(g.input([1, 8, 6, 6]), 8, 16)), 16, 4)
    path, frames = tmp_path / "model.onnx", g.frames()
    onnx.save(g.model(output), path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    compile_model(path, tmp_path / "artifacts", frames)
    outcome = run_with_placement(path, tmp_path / "artifacts", frames[:1])
    assert (outcome.subgraphs, outcome.on_cpu) == (1, set())
    assert_matches_float(g.model(output), frames[0], outcome.results[0])
