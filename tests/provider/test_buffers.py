"""The memory that a run reads, writes and allocates."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from support.onnx_graphs import GraphBuilder
from support.sessions import Level, assert_matches_float, compile_model, open_session, settings

COUNT_ALLOCATIONS = """
import ctypes, os, sys
import numpy as np, onnxruntime as ort, tidl_ep

take_count = ctypes.CDLL(os.environ["LD_PRELOAD"]).take_count
settings = ort.SessionOptions()
settings.intra_op_num_threads = 2
session = ort.InferenceSession(sys.argv[1], settings, ["TIDLExecutionProvider"])
take_count()
for _ in range(2):
    for size in 6, 40:
        session.run(None, {"x0": np.ones((1, 3, size, size), "f")})
    print(take_count())
"""


@pytest.fixture(scope="module")
def twin_outputs(tmp_path_factory):
    """Two subgraphs, with a listed weight. Without the Identity nodes, two outputs become one, and two inputs."""
    g = GraphBuilder()
    x = g.conv(g.input([1, 3, 8, 8], declared=[1, 3, "h", "w"]), 3, 8)
    twin, other = g.op("Identity", x), g.op("Sigmoid", x)
    joined = g.op("Sum", x, twin, g.op("Relu", other), other, name="denied")
    squared = g.op("Mul", joined, g.op("Identity", joined, name="copy"))
    model, frames = g.model(g.conv(squared, 8, 4)), g.frames(2)
    weight = model.graph.initializer[0]
    model.graph.input.append(helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims))
    onnx.save(model, path := tmp_path_factory.mktemp("twins") / "model.onnx")
    compile_model(path, None, frames, {"deny_list:layer_name": "denied,copy"}, settings(Level.ORT_DISABLE_ALL))
    return model, frames[0], path


def test_tensors_that_become_one_give_the_same_bits_also_in_a_context_model(twin_outputs):
    model, feed, path = twin_outputs
    exporting = settings()
    exporting.add_session_config_entry("ep.context_enable", "1")
    expected = open_session(path, None, None, settings(Level.ORT_DISABLE_ALL)).run(None, feed)
    assert_matches_float(model, feed, expected)
    np.testing.assert_array_equal(open_session(path, None, None, exporting).run(None, feed), expected)
    context = path.with_name("model_ctx.onnx")
    assert [len(node.output) for node in onnx.load(context).graph.node] == [3, 1, 1]
    np.testing.assert_array_equal(open_session(context, None).run(None, feed), expected)


@pytest.mark.parametrize("selects_rows", [False, True])
def test_the_plugin_allocates_nothing_in_a_steady_run(twin_outputs, tmp_path, selects_rows):
    path = twin_outputs[2]
    if selects_rows:
        g, path = GraphBuilder(), tmp_path / "m.onnx"
        x = g.conv(g.input([1, 3, 8, 8], declared=[1, 3, "h", "w"]), 3, 8)
        onnx.save(g.model(g.op("GatherND", x, g.op("Transpose", g.op("NonZero", g.op("Greater", x, 0.0))))), path)
        compile_model(path, None, [*g.frames(), {"x0": np.ones((1, 3, 8, 8), "f")}])
    counter = tmp_path / "count_allocations.so"
    source = Path(__file__).with_name("count_allocations.cc")
    subprocess.run([os.getenv("CXX", "c++"), "-std=c++17", "-shared", "-fPIC", source, "-o", counter], check=True)
    command = [sys.executable, "-c", COUNT_ALLOCATIONS, path]
    first, steady = map(int, subprocess.check_output(command, env=os.environ | {"LD_PRELOAD": str(counter)}).split())
    assert first > 0 and steady == 0


@pytest.mark.parametrize("shift", [0, 100, -100])
def test_an_output_may_be_bound_to_the_memory_of_an_input(tmp_path, shift):
    g = GraphBuilder()
    x = g.input(shape := [1, 8, 64, 64])
    halves = g.op("Sigmoid", g.op("Slice", x, [4], [8], [1])), g.op("Tanh", g.op("Slice", x, [0], [4], [1]))
    model, frames = g.model(y := g.op("Concat", *halves, axis=1)), g.frames(2)
    compile_model(model, tmp_path, frames)
    session, size = open_session(model, tmp_path), frames[0][x].size
    memory = np.zeros(size + 200, np.float32)
    source, target = memory[100:][:size], memory[100 + shift :][:size]
    source[:] = frames[0][x].ravel()
    binding = session.io_binding()
    binding.bind_input(x, "cpu", 0, np.float32, shape, source.ctypes.data)
    binding.bind_output(y, "cpu", 0, np.float32, shape, target.ctypes.data)
    session.run_with_iobinding(binding)
    np.testing.assert_array_equal(target, session.run(None, frames[0])[0].ravel())
