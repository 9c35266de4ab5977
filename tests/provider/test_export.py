"""The model that the compilation provider passes to the compiler means what the user's does."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from support.onnx_graphs import GraphBuilder, run_on_cpu
from support.sessions import (
    Level,
    assert_matches_float,
    compile_model,
    exported_model,
    run_with_placement,
    settings,
)


def skip_unless_it_runs(model, feed):
    try:
        run_on_cpu(model, feed)
    except Exception as error:
        pytest.skip(f"this ONNX Runtime lacks the type: {error}")


@pytest.mark.parametrize("level", [Level.ORT_DISABLE_ALL, Level.ORT_ENABLE_ALL])
@pytest.mark.parametrize(
    ("kind", "codes"),
    [
        ("int2", [-2, -1, 0, 1]),
        ("uint2", [0, 1, 2, 3]),
        ("int4", [-8, -1, 0, 7]),
        ("uint4", [0, 1, 9, 15]),
        *((f"float8_{kind}", [-0.25, -0.0625, 0.125, 0.375]) for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz")),
        ("float8_e4m3fn", [-2.5, -1.5, 0.5, 3]),
        ("float4_e2m1fn", [-1.5, -0.5, 0.5, 3]),
        ("float8_e8m0fnu", [0.125, 0.5, 1, 2]),
        ("bfloat16", [-0.25, 0.375]),
    ],
)
def test_weights_of_a_small_type(tmp_path, kind, codes, level):
    g = GraphBuilder(opset=25)
    stored = g.rng.choice(codes, (7, 5, 3, 3)).astype(getattr(ml_dtypes, kind))
    is_code = kind not in ("float8_e8m0fnu", "bfloat16")
    weights = g.op("DequantizeLinear", stored, 0.5) if is_code else g.op("Cast", stored, to=TensorProto.FLOAT)
    model, frames = g.model(g.op("Conv", g.input([1, 5, 6, 6]), weights)), g.frames(2)
    skip_unless_it_runs(model, frames[0])
    assert exported_model(model).graph.initializer[0].data_type in {t.data_type for t in model.graph.initializer}
    calibration = compile_model(model, tmp_path, frames, None, settings(level))
    assert_matches_float(model, frames[0], calibration[0], min_db=100)
    outcome = run_with_placement(model, tmp_path, frames[:1], None, settings(level))
    assert (outcome.subgraphs, outcome.on_cpu) == (1, set())
    assert_matches_float(model, frames[0], outcome.results[0], min_db=30)


@pytest.mark.parametrize("kind", ["INT2", "UINT2", "FLOAT8E8M0", "INT4", "FLOAT8E5M2"])
def test_inner_tensors_keep_their_types(kind):
    g = GraphBuilder(opset=25)
    small = g.op("Cast", g.input([4], 1, 2), to=getattr(TensorProto, kind))
    model = g.model(g.op("Cast", small, to=TensorProto.FLOAT))
    skip_unless_it_runs(model, g.feeds())
    (inner,) = exported_model(model).graph.value_info
    assert inner.type.tensor_type.elem_type == getattr(TensorProto, kind)


NAMES = [b"car", b"", "trolejbusová linka".encode()]


@pytest.mark.parametrize("where", ["attribute", "initializer", "beside text that is not UTF-8"])
def test_strings_beside_the_network(tmp_path, where):
    g = GraphBuilder()
    winner = g.op("ArgMax", g.op("Gemm", g.input([1, 8]), 20 * np.eye(3, 8), transB=1), axis=1)
    names = NAMES + [b"\xff\xfe"] * where.startswith("beside")
    table = onnx.TensorProto(name="names", data_type=TensorProto.STRING, dims=[len(names)], string_data=names)
    if where == "attribute":
        keys = helper.make_tensor("", TensorProto.INT64, [3], [0, 1, 2])
        name = g.op("LabelEncoder", winner, domain="ai.onnx.ml", keys_tensor=keys, values_tensor=table)
    else:
        g.initializers.append(table)
        name = g.op("Gather", "names", winner)
    model = g.model(name)
    for entry in model.opset_import[1:]:
        entry.version = 4
    model.graph.output[0].ClearField("type")
    frames = [{"x0": np.eye(8, dtype="f")[index : index + 1]} for index in range(3)]
    compile_model(model, tmp_path, frames)
    outcome = run_with_placement(model, tmp_path, frames)
    assert (outcome.subgraphs, outcome.on_cpu) == (1, {model.graph.node[-1].op_type})
    for results in (outcome.results, [run_on_cpu(exported_model(model), frame) for frame in frames]):
        assert [result[0].item().encode() for result in results] == NAMES


def test_sequences_maps_and_optionals_keep_their_types():
    floats = helper.make_tensor_type_proto(TensorProto.FLOAT, ["batch", 2])
    sequence = helper.make_sequence_type_proto(floats)
    scores = helper.make_map_type_proto(TensorProto.STRING, helper.make_tensor_type_proto(TensorProto.FLOAT, None))
    nodes = [
        helper.make_node("SequenceAt", ["list", "zero"], ["first"]),
        helper.make_node("ZipMap", ["first"], ["scores"], domain="ai.onnx.ml", classlabels_strings=["a", "b"]),
        helper.make_node("OptionalHasElement", ["maybe"], ["given"]),
        helper.make_node("Optional", [], ["nothing"], type=sequence),
        helper.make_node("OptionalHasElement", ["nothing"], ["never"]),
    ]
    inputs = [helper.make_value_info("list", sequence)]
    inputs.append(helper.make_value_info("maybe", helper.make_optional_type_proto(floats)))
    outputs = [helper.make_value_info("scores", helper.make_sequence_type_proto(scores))]
    outputs += [helper.make_tensor_value_info(name, TensorProto.BOOL, []) for name in ("given", "never")]
    graph = helper.make_graph(nodes, "g", inputs, outputs, [helper.make_tensor("zero", TensorProto.INT64, [], [0])])
    opsets = [helper.make_opsetid("", 18), helper.make_opsetid("ai.onnx.ml", 3)]
    exported = exported_model(helper.make_model(graph, opset_imports=opsets, ir_version=8))
    assert list(exported.graph.input) == inputs
    assert run_on_cpu(exported, {"list": [np.float32([[1, 2]])]}) == [[{"a": 1, "b": 2}], False, False]
