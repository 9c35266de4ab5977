"""Finding the stored subgraphs in the graph that ONNX Runtime shows, however it has rewritten it."""

import itertools
import runpy
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from support.networks import residual_network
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

LEVELS = Level.ORT_DISABLE_ALL, Level.ORT_ENABLE_ALL


def across_levels(model, frames, directory, options=None):
    """The outcome for each pair of levels, with its values checked."""
    onnx.save(model, path := directory / "model.onnx")
    for first in LEVELS:
        compile_model(path, None, frames, options, settings(first))
        for second in LEVELS:
            outcome = run_with_placement(path, None, frames[:1], None, settings(second))
            assert_matches_float(model, frames[0], outcome.results[0])
            yield outcome


@pytest.mark.parametrize(("denied", "subgraphs"), [("", 1), ("middle", 2)])
def test_the_levels_may_differ(tmp_path, denied, subgraphs):
    for outcome in across_levels(*residual_network(), tmp_path, {"deny_list:layer_name": denied}):
        assert outcome.subgraphs == subgraphs
        assert ("Conv" in outcome.on_cpu) == bool(denied) and "HardSigmoid" not in outcome.on_cpu


def test_constants_that_are_folded_at_only_one_level(tmp_path):
    g = GraphBuilder()
    shared = g.op("Transpose", g.weights(4, 4, 1, 1), perm=[1, 0, 2, 3])
    x = g.op("Conv", g.input([1, 4, 6, 6]), shared)
    denied = g.op("Conv", x, shared, name="denied")
    y = g.op("Reshape", g.conv(denied, 4, 4), g.op("Shape", x))
    for outcome in across_levels(g.model(y), g.frames(2), tmp_path, {"deny_list:layer_name": "denied"}):
        assert outcome.subgraphs == 2


def test_a_qdq_model_at_both_levels(tmp_path):
    g = GraphBuilder()

    def rounded(x):
        scale, zero_point = np.float32(0.02), np.uint8(128)
        return g.op("DequantizeLinear", g.op("QuantizeLinear", x, scale, zero_point), scale, zero_point)

    def conv(x):
        codes = g.rng.integers(-60, 60, (4, 4, 1, 1)).astype(np.int8)
        return rounded(g.op("Conv", x, g.op("DequantizeLinear", codes, np.float32(0.01), np.int8(0))))

    x = rounded(g.input([1, 4, 6, 6]))
    y = rounded(g.op("Add", g.op("Transpose", conv(x), perm=[0, 1, 3, 2]), conv(x)))
    for outcome in across_levels(g.model(y), g.frames(2), tmp_path):
        assert (outcome.subgraphs, outcome.on_cpu) == (1, set())


def test_a_boundary_that_is_merged_away_is_an_error(job):
    job.compile({"deny_list:layer_name": "norm"}, settings(Level.ORT_DISABLE_ALL))
    with pytest.raises(Refusal, match="same graph optimisation level"):
        job.open()


def test_bytes_match_by_nodes_and_weights(compiled):
    session = open_session(compiled.proto, compiled.folder)
    np.testing.assert_array_equal(session.run(None, compiled.frames[0])[0], compiled.run())
    with pytest.raises(Refusal, match="load it by its path"):
        open_session(compiled.proto, compiled.folder, None, settings(Level.ORT_DISABLE_ALL))
    with pytest.raises(Refusal, match="bytes needs the option 'artifacts_folder'"):
        open_session(compiled.proto, None)


def test_a_file_that_changed_only_outside_the_subgraph_still_fits(compiled):
    before, model = compiled.run(), onnx.load(compiled.model)
    model.doc_string = model.graph.node[0].name = "edited"
    onnx.save(onnx.shape_inference.infer_shapes(model), compiled.model)
    np.testing.assert_array_equal(compiled.run(), before)


@pytest.mark.parametrize("change", ["weights", "attribute", "operator", "size", "output"])
def test_a_changed_model_is_refused(compiled, change):
    model, _ = residual_network(seed=change == "weights", declared=[1, 3, 12, 12] if change == "size" else None)
    if change == "attribute":
        model.graph.node[-1].attribute[0].ints[:] = [2, 2, 0, 0]
    if change == "operator":
        model.graph.node[-2].op_type = "Sub"
    if change == "output":
        model.graph.output.append(onnx.ValueInfoProto(name="middle:0"))
    onnx.save(model, compiled.model)
    with pytest.raises(Refusal, match="has changed since; compile it again"):
        compiled.open()


def test_a_split_into_more_parts_is_refused(tmp_path):
    def network(parts):
        g = GraphBuilder(opset=13)
        first = g.op("Split", g.conv(g.input([1, 4, 6, 6]), 4, 12), outputs=parts, axis=1)[0]
        return g.model(g.op("ReduceMean", first, axes=[1])), g.frames(2)

    model, frames = network(2)
    compile_model(model, tmp_path, frames)
    assert not run_with_placement(model, tmp_path, frames).on_cpu
    with pytest.raises(Refusal, match="differ"):
        open_session(network(3)[0], tmp_path)


def test_external_data_counts(job):
    onnx.save(job.proto, job.model, save_as_external_data=True, location="weights.bin", size_threshold=0)
    job.compile()
    assert run_with_placement(job.model, job.folder, job.frames, None, settings(Level.ORT_DISABLE_ALL)).on_cpu == set()
    weights = np.fromfile(path := job.model.with_name("weights.bin"), np.float32)
    (weights * 2).tofile(path)
    with pytest.raises(Refusal, match="compile it again"):
        job.open()


@pytest.mark.parametrize("ir_version", [3, 8])
def test_weights_listed_as_inputs_are_constants(tmp_path, ir_version):
    g = GraphBuilder(opset=9)
    model, frames = g.model(g.conv(g.input([1, 8, 6, 6]), 8, 8)), g.frames(2)
    model.ir_version, weights = ir_version, model.graph.initializer
    model.graph.input.extend(helper.make_tensor_value_info(w.name, w.data_type, w.dims) for w in weights)
    assert_offloads(model, frames)
    compile_model(model, tmp_path, frames)
    session = open_session(model, tmp_path)
    for weight in weights if ir_version > 3 else ():
        fed = frames[0] | {weight.name: onnx.numpy_helper.to_array(weight).copy()}
        assert_matches_float(model, frames[0], session.run(None, fed))
        fed[weight.name].flat[-1] += 1
        with pytest.raises(Refusal, match=f"'{weight.name}'.*cannot be fed another value"):
            session.run(None, fed)


def test_bodies_give_right_results_in_a_branch_that_calibration_never_took():
    g = GraphBuilder()
    x, condition = g.conv(g.input([1, 3, 6, 6]), 3, 4), g.input([], 0, 0, bool)

    def body(op_type):
        result = helper.make_tensor_value_info(op_type, onnx.TensorProto.FLOAT, [1, 4, 6, 6])
        return helper.make_graph([helper.make_node(op_type, [x], [op_type])], op_type, [], [result])

    y = g.conv(g.op("If", condition, then_branch=body("Neg"), else_branch=body("Identity")), 4, 4)
    frames = g.frames(3)
    other_branch = frames[0] | {condition: np.array(True)}
    assert_offloads(g.model(y), frames, more_feeds=[other_branch], subgraphs=2, on_cpu={"If", "Neg", "Identity"})


def test_an_inlined_function_on_the_cpu_leaves_the_subgraphs_alone():
    assert_offloads(*residual_network(), {"deny_list": "HardSwish"}, subgraphs=2, on_cpu={"HardSigmoid", "Mul"})


def test_a_function_of_the_model_runs_inside_the_subgraph(capfd):
    runpy.run_path(str(Path(__file__).parents[2] / "examples/custom_layers.py"))["main"]()
    said = capfd.readouterr()
    assert said.err.count("4 of 4 nodes offloaded, in 1 subgraph") == 2
    assert 30 < float(said.out.split()[0]) < 80


def test_nested_functions_beside_an_operator_that_is_one_too():
    model, frames = residual_network()
    header = '<domain: "local", opset_import: ["": 17, "local": 1]>'
    texts = "Outer (a, b) => (y) { s = local.Inner(a) y = Add(s, b) }", "Inner (a) => (y) { y = HardSwish(a) }"
    model.functions.extend(onnx.parser.parse_function(header + text) for text in texts)
    model.opset_import.append(helper.make_opsetid("local", 1))
    model.graph.node[-2].domain, model.graph.node[-2].op_type = "local", "Outer"
    assert_offloads(model, frames)


def test_odd_names_and_values_that_are_no_tensors():
    g = GraphBuilder()
    names = (f"{text} {number}" for number, text in enumerate(itertools.repeat("a,b=%2C\n板/..")))
    x = g.conv(g.input([1, 3, 6, 6]), 3, 4, name=next(names))
    x = g.op("SequenceAt", g.op("SequenceConstruct", x, x), np.int64(1))
    y = g.conv(x, 4, 4, name=next(names))
    assert_offloads(g.model(y), g.frames(2), subgraphs=2, on_cpu={"SequenceConstruct", "SequenceAt"})


@pytest.mark.parametrize("reader", ["Conv", "Relu", "MaxPool"])
def test_a_lost_rank_is_recovered_from_what_follows(reader):
    g = GraphBuilder()
    x = g.conv(g.input([1, 3, 6, 6]), 3, 4)
    x = g.op("Reshape", x, g.op("Compress", np.array([1, 4, 6, 6]), g.input([4], 1, 1, bool), axis=0))
    if reader != "Conv":
        x = g.op(reader, x, **({"kernel_shape": [2, 2]} if reader == "MaxPool" else {}))
    assert_offloads(g.model(g.conv(x, 4, 4)), g.frames(2), subgraphs=2, on_cpu={"Reshape", "Compress"})
