"""Compiling to an accuracy target."""

import re

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from support.onnx_graphs import GraphBuilder, run_on_cpu
from support.quantizing import chain, convs, stored_type
from support.sessions import Refusal, assert_offloads, compile_model, open_session, signal_to_noise

import tidl_ep
from tidl_ep._compiler.write.artifacts import read_artifacts

NO_PROMOTION = [{"advanced_options:mixed_precision_factor": 1}, {"accuracy_level": 0}]


def sturdy(g):
    return chain(g, g.input([1, 16, 12, 12]), 16, 32, 32, 32, 8)


def fragile(g, x=None, channels=4):
    """Rests on the small differences of large channels, at every layer, so the time budget cannot pay for it."""
    x = x or g.input([1, 16, 12, 12])
    for width in (16, 16, channels):
        twins = np.repeat(g.weights(16, 16, 1, 1), 2, axis=0) + 0.02 * g.weights(32, 16, 1, 1)
        hidden = g.op("Relu", g.op("Conv", x, twins, np.full(32, 4.0)))
        x = g.op("Conv", hidden, 35 * np.kron(np.eye(width, 16), [1.0, -1])[:, :, None, None])
    return x


def unseen_db(g, model, folder, part=np.s_[:]):
    session, feeds = open_session(model, folder), g.frames(4)
    pairs = [(run_on_cpu(model, feed)[0][part], session.run(None, feed)[0][part]) for feed in feeds]
    return signal_to_noise(*map(np.array, zip(*pairs, strict=True)))


def test_higher_targets_escalate_to_16_bits_and_then_to_float(tmp_path):
    g = GraphBuilder()
    model, frames, costs, types = g.model(sturdy(g)), g.frames(8), [], []
    for target in (25, 45, 90):
        compile_model(model, tmp_path, frames, {"target_db": target})
        artifacts = read_artifacts(tmp_path)
        assert unseen_db(g, model, tmp_path) > target - 1
        assert all(node.subgraph == 0 for node in artifacts.record.nodes)
        costs.append(artifacts.record.accuracy.time_factor)
        types.append({stored_type(layer.inputs[0]) for layer in convs(artifacts.subgraphs[0])})
    assert costs[0] <= 1 < costs[1] < costs[2]
    assert types[0] == {"uint8"} and "int16" in types[1] and "float32" in types[2]


def test_the_floor_overrides_the_time_budget_and_zero_turns_it_off(tmp_path, capfd):
    g = GraphBuilder()
    model, frames = g.model(fragile(g)), g.frames(8)
    compile_model(model, tmp_path, frames, {"target_db": 0})
    assert unseen_db(g, model, tmp_path) < 15 and "warning" not in capfd.readouterr().err
    assert_offloads(model, frames, more_feeds=g.frames(2), min_db=19)
    said = capfd.readouterr().err
    assert re.search(r"with 2 frames held out\n.*takes \S+ times the modelled time", said) and "warning" not in said


@pytest.mark.parametrize("options", NO_PROMOTION)
def test_options_that_forbid_promotion_win_with_a_warning(tmp_path, capfd, options):
    g = GraphBuilder()
    compile_model(g.model(output := fragile(g)), tmp_path, g.frames(4), options)
    assert {stored_type(layer.inputs[0]) for layer in convs(read_artifacts(tmp_path).subgraphs[0])} == {"uint8"}
    assert re.search(f"warning: '{output}'.*under the floor of 20 dB. Leave accuracy_level", capfd.readouterr().err)


def test_a_small_part_of_an_output_reaches_the_target(tmp_path):
    g = GraphBuilder()
    boxes = g.op("Mul", sturdy(g), 1000.0)
    model = g.model(g.op("Transpose", g.op("Concat", boxes, fragile(g, "x0"), axis=1), perm=[0, 2, 3, 1]))
    compile_model(model, tmp_path, g.frames(8), {"target_db": 30})
    assert unseen_db(g, model, tmp_path, np.s_[..., 8:]) > 29


def test_labels_are_judged_by_agreement(tmp_path, capfd):
    g = GraphBuilder()
    model = g.model(g.op("ArgMax", fragile(g), axis=1))
    compile_model(model, tmp_path, g.frames(8))
    assert re.search(r"has \S+% agreement with float", capfd.readouterr().err)
    session = open_session(model, tmp_path)
    assert np.mean([session.run(None, f)[0] == run_on_cpu(model, f)[0] for f in g.frames(8)]) > 0.93


def test_an_output_is_judged_behind_cpu_nodes_that_read_another_input():
    g = GraphBuilder()
    features = g.op("Cast", g.op("Add", sturdy(g), 0.0), to=TensorProto.DOUBLE)
    gain = g.op("Cast", g.input([1], 40, 41), to=TensorProto.DOUBLE)
    model = g.model(g.op("Sin", g.op("Mul", features, gain)))
    assert_offloads(model, g.frames(8), more_feeds=g.frames(2), on_cpu={"Cast", "Mul", "Sin"}, min_db=18)


def test_a_loud_frame_is_not_held_out_and_does_not_hide_the_others():
    g = GraphBuilder()
    model, frames = g.model(sturdy(g)), g.frames(8)
    frames[3]["x0"] *= 10
    assert_offloads(model, frames, more_feeds=[frames[3]], min_db=19)


def test_an_output_that_never_stirred_is_not_called_exact(tmp_path, capfd):
    g = GraphBuilder()
    compile_model(g.model(output := g.op("Relu", g.op("Sub", sturdy(g), 50.0))), tmp_path, g.frames())
    assert f"'{output}' was 0 in every calibration frame" in capfd.readouterr().err


@pytest.mark.parametrize(("offset", "warns"), [(30.0, True), (0.0, False)])
def test_symmetric_scales_draw_a_warning_where_they_cost(tmp_path, capfd, offset, warns):
    g = GraphBuilder()
    gains = np.r_[1 + offset, np.ones(15)].reshape(-1, 1, 1)
    hidden = g.op("Relu", g.op("Conv", g.input([1, 16, 12, 12]), g.weights(16, 16, 1, 1) * gains[..., None]))
    model = g.model(g.op("Conv", hidden, g.weights(16, 16, 1, 1) / gains))
    compile_model(model, tmp_path, g.frames(), {"advanced_options:quantization_scale_type": 0})
    assert ("quantization_scale_type 0 or 1 costs" in capfd.readouterr().err) == warns


@pytest.mark.parametrize("target", [-1, "loud", "nan"])
def test_a_meaningless_target_is_refused(job, target):
    with pytest.raises(Refusal, match="target_db"):
        job.compile({"target_db": target})


@pytest.fixture
def scored(tmp_path):
    g = GraphBuilder()
    onnx.save(model := g.model(output := sturdy(g)), path := tmp_path / "model.onnx")
    frames = g.frames(6)
    truth = np.array([run_on_cpu(model, frame)[0] for frame in frames])
    return path, frames, lambda outputs: -np.abs(np.array([each[output] for each in outputs]) - truth).mean()


def test_the_search_stops_on_the_users_score(scored):
    path, frames, score = scored
    costs = []
    for max_loss in (0.1, 1e-4):
        result = tidl_ep.compile(path, frames, score=score, max_loss=max_loss)
        assert score(tidl_ep.run(path, result.artifacts, frames)) == result.accuracy.score >= -max_loss
        costs.append(result.accuracy.time_factor)
    assert costs[0] <= 1 < costs[1]


def test_a_failing_score_is_raised_as_it_is(scored):
    path, frames, _ = scored
    with pytest.raises(KeyError, match="boxes"):
        tidl_ep.compile(path, frames, score=lambda outputs: outputs[0]["boxes"], max_loss=1)
    with pytest.raises(tidl_ep.Error, match="go together"):
        tidl_ep.compile(path, frames, score=len)
