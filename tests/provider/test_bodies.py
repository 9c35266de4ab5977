"""Networks inside If, Loop and Scan."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support.onnx_graphs import GraphBuilder
from support.sessions import (
    Level,
    Refusal,
    assert_matches_float,
    assert_offloads,
    compile_model,
    open_session,
    run_with_placement,
    settings,
)

import tidl_ep
from tidl_ep._compiler.calibrate.iterations import MOST_KEPT, Iterations
from tidl_ep._compiler.write.artifacts import read_artifacts

IMAGE = [1, 4, 6, 6]


def info(name, shape=IMAGE, dtype=np.float32):
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)


def branch(g, x, name, dtype=np.float32, middle="Relu"):
    """Two convolutions: one with weights of its own, and one with those of the graph around it."""
    own, outer = (g.weights(4, 4, 1, 1).astype(dtype) for _ in range(2))
    nodes = [
        helper.make_node("Conv", [x, "kernel"], [f"{name}1"]),
        helper.make_node(middle, [f"{name}1"], [f"{name}2"]),
        helper.make_node("Conv", [f"{name}2", g.constant(outer)], [name]),
    ]
    return helper.make_graph(nodes, "branch", [], [info(name, dtype=dtype)], [numpy_helper.from_array(own, "kernel")])


def choice(names="ab", dtype=np.float32, middle="Relu", tail=False):
    g = GraphBuilder()
    x, flag = g.input(IMAGE, dtype=dtype), g.input([], 1, 2, bool)
    first, second = (branch(g, x, name, dtype, middle) for name in names)
    y = g.op("If", flag, then_branch=first, else_branch=second)
    y = g.op("Conv", y, g.weights(4, 4, 1, 1).astype(dtype)) if tail else y
    return g.model(y), [frame | {flag: np.array(number % 2 == 0)} for number, frame in enumerate(g.frames(8))]


@pytest.mark.parametrize(
    ("form", "subgraphs"), [({}, 2), ({"names": "aa"}, 2), ({"dtype": np.float16, "tail": True}, 3)], ids=str
)
def test_both_branches(form, subgraphs):
    assert_offloads(*choice(**form), subgraphs=subgraphs, on_cpu={"If"})


def test_a_cpu_node_inside_a_body():
    assert_offloads(*choice(middle="Sin"), {"deny_list:layer_type": "Sin"}, subgraphs=4, on_cpu={"If", "Sin"})


@pytest.mark.parametrize("names", ["ab", "aa"])
@pytest.mark.parametrize("taken", [0, 1])
def test_a_branch_that_was_never_taken_stays_in_float_and_is_told(tmp_path, capfd, names, taken):
    model, frames = choice(names)
    onnx.save(model, path := tmp_path / "model.onnx")
    compile_model(path, tmp_path, frames[taken::2])
    assert capfd.readouterr().err.count("calibration never ran the body") == 1
    outcome = run_with_placement(path, tmp_path, frames[:2])
    assert outcome.subgraphs == 1
    assert_matches_float(model, frames[taken], outcome.results[taken])
    assert_matches_float(model, frames[1 - taken], outcome.results[1 - taken], min_db=100)
    reasons = [node.reason for node in read_artifacts(tmp_path).record.nodes if node.op_type == "Conv"]
    assert sorted("never ran" in reason for reason in reasons) == [False, False, True, True]


def test_another_optimisation_level(tmp_path):
    model, frames = choice()
    onnx.save(model, path := tmp_path / "model.onnx")
    compile_model(path, tmp_path, frames, session_settings=settings(Level.ORT_DISABLE_ALL))
    outcome = run_with_placement(path, tmp_path, frames[:2], session_settings=settings(Level.ORT_ENABLE_ALL))
    assert (outcome.subgraphs, outcome.on_cpu) == (2, {"If"})
    assert_matches_float(model, frames[1], outcome.results[1])


def test_a_changed_weight_of_a_body_is_refused(tmp_path):
    model, frames = choice()
    compile_model(model, tmp_path, frames)
    weights = model.graph.initializer[0]
    weights.CopyFrom(numpy_helper.from_array(-numpy_helper.to_array(weights), weights.name))
    with pytest.raises(Refusal, match="no body of an If, Loop or Scan has the nodes and weights that compute 'a'"):
        open_session(model, tmp_path)


def test_a_function_inside_a_body():
    model, frames = choice(middle="Gate")
    inner = [helper.make_node("Tanh", ["x"], ["y"])]
    model.functions.append(helper.make_function("local", "Gate", ["x"], ["y"], inner, model.opset_import))
    model.opset_import.append(helper.make_opsetid("local", 1))
    for attribute in model.graph.node[0].attribute:
        attribute.g.node[1].domain = "local"
    model.graph.output[0].CopyFrom(info(model.graph.output[0].name))
    assert_offloads(model, frames, subgraphs=2, on_cpu={"If"})


def test_a_branch_inside_a_loop():
    g = GraphBuilder()
    nodes = [
        helper.make_node("Less", ["turn", g.constant(np.int64(2))], ["early"]),
        helper.make_node(
            "If", ["early"], ["chosen"], then_branch=branch(g, "state", "a"), else_branch=branch(g, "state", "b")
        ),
        helper.make_node("Conv", ["chosen", g.constant(g.weights(4, 4, 1, 1) / 2)], ["change"]),
        helper.make_node("Add", ["state", "change"], ["next"]),
    ]
    going = info("going", [], bool)
    body = helper.make_graph(nodes, "step", [info("turn", [], np.int64), going, info("state")], [going, info("next")])
    model = g.model(g.op("Loop", np.int64(4), np.array(True), g.input(IMAGE), body=body))
    assert_offloads(model, g.frames(), subgraphs=3, on_cpu={"Loop", "Less", "If"})


def test_a_long_recurrence_in_a_scan():
    g = GraphBuilder()
    nodes = [
        helper.make_node("Concat", ["state", "item"], ["both"], axis=1),
        helper.make_node("MatMul", ["both", g.constant(g.weights(16, 32).T)], ["mixed"]),
        helper.make_node("Tanh", ["mixed"], ["next"]),
        helper.make_node("MatMul", ["next", g.constant(g.weights(16, 16))], ["result"]),
    ]
    inputs, outputs = ([info(name, [2, 16]) for name in side] for side in (("state", "item"), ("next", "result")))
    body = helper.make_graph(nodes, "step", inputs, outputs)
    results = g.op("Scan", np.zeros((2, 16)), g.input([50, 2, 16]), body=body, num_scan_inputs=1, outputs=2)
    assert_offloads(g.model(*results), g.frames(2), more_feeds=[g.feeds()], on_cpu={"Scan"}, min_db=30)


def test_few_iterations_are_kept_with_the_last_and_the_loudest():
    iterations = Iterations()
    for number in range(1000):
        iterations.add({"turn": np.array(number), "x": np.float32([1, 9 * (number == 333)])})
    turns = [int(feed["turn"]) for feed in iterations.kept()]
    assert len(turns) <= MOST_KEPT + 2
    assert {0, 333, 999} <= set(turns)


def test_an_epcontext_model_leaves_bodies_to_the_cpu(tmp_path, capfd):
    model, frames = choice(tail=True)
    for attribute in model.graph.node[0].attribute:  # ONNX Runtime would lose the weights outside that a body reads
        attribute.g.node[2].input[1] = "kernel"
    compile_model(model, tmp_path, frames)
    writing = settings()
    for key, value in {"enable": "1", "embed_mode": "1", "file_path": str(tmp_path / "context.onnx")}.items():
        writing.add_session_config_entry(f"ep.context_{key}", value)
    open_session(model, tmp_path, None, writing)
    assert "ship the artifacts folder" in capfd.readouterr().err
    assert_matches_float(model, frames[0], open_session(tmp_path / "context.onnx", "").run(None, frames[0]))


def test_the_tools_take_such_a_model(tmp_path):
    model, frames = choice(tail=True)
    onnx.save(model, path := tmp_path / "model.onnx")
    placement = tidl_ep.check(path)
    assert (placement.subgraphs, placement.cpu_nodes, placement.offloaded_share) == (3, 1, 1)
    compile_model(path, folder := tmp_path / "artifacts", frames)
    assert {layer.subgraph for layer in tidl_ep.compare(path, folder, frames, advise=False).layers} == {2}
    assert {layer.subgraph for layer in tidl_ep.bench(path, folder, data=frames, runs=1).layers} == {2}
    tidl_ep.package(path, folder, frames, tmp_path / "package.zip")
    assert tidl_ep.verify(tmp_path / "package.zip", runs=1).subgraphs == 3
