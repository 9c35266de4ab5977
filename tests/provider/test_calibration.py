import dataclasses
import itertools
import re
import signal

import numpy as np
import onnxruntime as ort
import pytest
from support.onnx_graphs import GraphBuilder, run_on_cpu
from support.sessions import (
    COMPILE,
    CPU,
    EXECUTE,
    FRAMES,
    Refusal,
    assert_matches_float,
    assert_offloads,
    compile_model,
    open_session,
    run_with_placement,
    settings,
    signal_to_noise,
)

from tidl_ep import _bridge
from tidl_ep._compiler import session
from tidl_ep._compiler.calibrate import subgraph
from tidl_ep._compiler.write.artifacts import read_artifacts


def test_runs_return_float_results_also_past_the_last_frame(job):
    results = job.compile({FRAMES: 2, "deny_list:layer_name": "middle"})
    for frame, outputs in zip(job.frames, results, strict=True):
        assert_matches_float(job.proto, frame, outputs, min_db=100)
    assert read_artifacts(job.folder).record.frames == 2


def test_the_closing_line_is_measured_on_the_integer_engine(job, capfd):
    expected = job.compile()
    (said,) = re.findall(r"'last:0' has a signal-to-noise ratio of (\S+) dB", capfd.readouterr().err)
    actual = run_with_placement(job.model, job.folder, job.frames).results
    assert float(said) == pytest.approx(signal_to_noise(expected, np.array(actual)), abs=0.06)


@pytest.mark.parametrize("poison", [np.nan, np.inf, -np.inf])
def test_a_frame_that_is_not_finite_is_refused_and_not_counted(job, compiled_once, poison):
    compiler = job.open({FRAMES: 3}, provider=COMPILE)
    compiler.run(None, job.frames[0])
    with pytest.raises(Refusal, match="frame 2 is not finite: 'x0'"):
        compiler.run(None, {"x0": np.where(job.frames[1]["x0"] > 0.99, np.float32(poison), job.frames[1]["x0"])})
    for frame in job.frames[1:]:
        compiler.run(None, frame)
    np.testing.assert_array_equal(job.run(), compiled_once.run())


def test_a_mask_of_minus_infinity_is_a_good_frame():
    g = GraphBuilder()
    scores = g.op("Add", g.op("MatMul", g.input([6, 8]), g.weights(8, 6)), mask := g.input([6, 6]))
    frames = [frame | {mask: np.triu(np.full((6, 6), -np.inf, "f"), 1)} for frame in g.frames(3)]
    assert_offloads(g.model(g.op("Softmax", scores)), frames)


def test_a_frame_is_copied_from_a_buffer_that_the_caller_reuses(job, compiled_once):
    compiler, buffer = job.open({FRAMES: 3}, provider=COMPILE), np.empty_like(job.frames[0]["x0"])
    for frame in job.frames:
        buffer[:] = frame["x0"]
        compiler.run(None, {"x0": buffer})
    np.testing.assert_array_equal(job.run(), compiled_once.run())


def test_a_subgraph_that_calibration_never_reached_is_right(tmp_path, capfd):
    g = GraphBuilder()
    model = g.model(g.conv(g.input([2, 3, 6, 6], declared=["n", 3, 6, 6]), 3, 4))
    compile_model(model, tmp_path, [g.feeds(x0=[0, 3, 6, 6])])
    assert "runs in float" in capfd.readouterr().err
    outcome = run_with_placement(model, tmp_path, [feed := g.feeds()])
    assert outcome.subgraphs == 1
    assert_matches_float(model, feed, outcome.results[0], min_db=100)


@pytest.mark.parametrize("form", ["float", "uint8 input", "QDQ pair"])
def test_a_wrong_lowering_is_loud(tmp_path, monkeypatch, form):
    g = GraphBuilder()
    if form == "uint8 input":
        x = g.op("DequantizeLinear", g.input([1, 3, 8, 8], 0, 255, np.uint8), 0.01, np.uint8(128))
    else:
        x = g.input([1, 3, 8, 8])
    x = g.op("Relu", g.conv(x, 3, 8))
    if form == "QDQ pair":
        x = g.op("DequantizeLinear", g.op("QuantizeLinear", x, 0.002, np.uint8(0)), 0.002, np.uint8(0))
    model = g.model(g.conv(x, 8, 4, name="last"))

    def wrong(group, lower=subgraph.lower):
        graph = lower(group)
        conv = [layer for layer in graph.layers if layer.kind == "conv"][-1]
        conv.attributes["weights"] = conv.attributes["weights"][:, ::-1].copy()
        return graph

    monkeypatch.setattr(subgraph, "lower", wrong)
    with pytest.raises(Refusal, match="disagree on 'last:0'"):
        compile_model(model, tmp_path, g.frames())
    with pytest.raises(Refusal, match="unfinished"):
        open_session(model, tmp_path)


@pytest.fixture
def interruptible():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous)


@pytest.mark.parametrize(("owner", "step"), [(session, "compile_recording"), (subgraph.Subgraph, "check_frame")])
def test_ctrl_c_arrives_as_such_and_the_next_run_resumes(job, compiled_once, monkeypatch, interruptible, owner, step):
    def press_ctrl_c_once(*_):
        monkeypatch.undo()
        signal.raise_signal(signal.SIGINT)

    compiler = job.open({FRAMES: 3}, provider=COMPILE)
    for frame in job.frames[:2]:
        compiler.run(None, frame)
    monkeypatch.setattr(owner, step, press_ctrl_c_once)
    with pytest.raises(KeyboardInterrupt) as raised:
        compiler.run(None, job.frames[2])
    assert raised.value.__context__ is None
    compiler.run(None, job.frames[2])
    np.testing.assert_array_equal(job.run(), compiled_once.run())


@pytest.mark.parametrize("earlier_results", [0, 1])
def test_ctrl_c_just_after_an_answer_is_not_lost(job, monkeypatch, interruptible, earlier_results):
    answer, results = _bridge._answer, itertools.count()

    def answer_and_press_ctrl_c(call, kind, values):
        answer(call, kind, values)
        if kind == _bridge._Answer.RESULT and next(results) == earlier_results:
            signal.raise_signal(signal.SIGINT)

    compiler = job.open({FRAMES: 3}, provider=COMPILE)
    monkeypatch.setattr(_bridge, "_answer", answer_and_press_ctrl_c)
    with pytest.raises(KeyboardInterrupt):
        compiler.run(None, job.frames[0])


@pytest.mark.parametrize("provider", [COMPILE, EXECUTE])
def test_listing_the_cpu_first_warns_and_harms_nothing(compiled, capfd, provider):
    before, options = compiled.run(), {"artifacts_folder": compiled.folder, FRAMES: 1}
    misordered = ort.InferenceSession(compiled.model, settings(), [CPU, (provider, options)])
    assert_matches_float(compiled.proto, compiled.frames[0], misordered.run(None, compiled.frames[0]), min_db=100)
    assert capfd.readouterr().err.count(f"list {provider} first") == 1
    np.testing.assert_array_equal(compiled.run(), before)


def test_two_sessions_keep_their_own_options(job):
    jobs = {bits: dataclasses.replace(job, folder=job.folder / str(bits)) for bits in (8, 16)}
    shared = settings()
    compilers = [each.open({"tensor_bits": bits, FRAMES: 3}, shared, COMPILE) for bits, each in jobs.items()]
    for frame in job.frames:
        for compiler in compilers:
            compiler.run(None, frame)
    expected = run_on_cpu(job.proto, job.frames[0])[0]
    assert 25 < signal_to_noise(expected, jobs[8].run()) < 50 < signal_to_noise(expected, jobs[16].run())


def test_a_model_without_nodes_runs(tmp_path):
    g = GraphBuilder()
    model = g.model(g.input([2]))
    model.graph.output[0].CopyFrom(model.graph.input[0])
    (feed,) = frames = g.frames(1)
    compile_model(model, tmp_path, frames)
    np.testing.assert_array_equal(open_session(model, tmp_path).run(None, feed)[0], feed["x0"])
