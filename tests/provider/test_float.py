"""tensor_bits 32, as `tidlrunner analyze` uses it."""

import numpy as np
import onnx
from support.onnx_graphs import GraphBuilder, run_on_cpu
from support.sessions import COMPILE, assert_matches_float, assert_offloads, run_with_placement, signal_to_noise


def layer_names(job):
    rows = (job.folder / "tempDir/subgraph_0_tidl_net.bin.layer_info.txt").read_text().splitlines()
    return {int(number): name for number, _, name in map(str.split, rows)}


def test_one_frame_compiles_and_the_engine_runs_in_float(job, capfd):
    job.open({"tensor_bits": 32}, provider=COMPILE).run(None, job.frames[0])
    outcome = run_with_placement(job.model, job.folder, [{"x0": 100 * job.frames[1]["x0"]}])
    assert (outcome.subgraphs, outcome.on_cpu) == (1, set())
    assert_matches_float(job.proto, {"x0": 100 * job.frames[1]["x0"]}, outcome.results[0], min_db=100)
    assert "warning" not in capfd.readouterr().err


def test_every_listed_layer_has_a_float_trace_under_its_number_at_8_bits(job, compiled_once, tmp_path):
    job.compile({"tensor_bits": 32})
    job.open({"tensor_bits": 32, "debug_level": 4, "trace_folder": tmp_path / "traces"}).run(None, job.frames[0])
    names = layer_names(job)
    assert len(names) > 1 and names == layer_names(compiled_once)
    del job.proto.graph.output[:]
    job.proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in names.values())
    for number, expected in zip(names, run_on_cpu(job.proto, job.frames[0]), strict=True):
        (path,) = (tmp_path / "traces").glob(f"tidl_trace_subgraph_0_{number:04}*_float.bin")
        assert signal_to_noise(expected.ravel(), np.fromfile(path, np.float32)) > 100


def test_a_qdq_model_keeps_its_roundings():
    g = GraphBuilder()
    step = np.float32(0.5), np.uint8(128)
    x = g.conv(g.input([1, 4, 8, 8]), 4, 4)
    model = g.model(g.conv(g.op("DequantizeLinear", g.op("QuantizeLinear", x, *step), *step), 4, 4))
    frames = [{"x0": g.rng.normal(size=(1, 4, 8, 8)).astype(np.float32)} for _ in range(2)]
    assert_offloads(model, frames, {"tensor_bits": 32}, min_db=100)
