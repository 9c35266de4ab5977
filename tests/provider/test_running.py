import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from support.networks import residual_network
from support.onnx_graphs import GraphBuilder, run_on_cpu
from support.sessions import (
    CPU,
    Refusal,
    assert_matches_float,
    compile_model,
    open_session,
    settings,
    signal_to_noise,
)


@pytest.fixture(scope="module")
def dynamic(tmp_path_factory):
    g = GraphBuilder()
    model = g.model(g.conv(g.input([1, 3, 12, 12], declared=["n", "c", "h", "w"]), 3, 8, pads=[0] * 4))
    compile_model(model, folder := tmp_path_factory.mktemp("dynamic"), g.frames(3))
    return g, model, open_session(model, folder)


def test_shapes_may_change_and_arrays_need_not_be_contiguous(dynamic):
    g, model, session = dynamic
    for shape in [2, 3, 5, 9], [1, 3, 3, 3], [3, 3, 20, 4]:
        feed = {"x0": g.feeds(x0=shape)["x0"].swapaxes(2, 3)[:, ::-1]}
        assert_matches_float(model, feed, session.run(None, feed))
    assert session.run(None, g.feeds(x0=[0, 3, 5, 5]))[0].shape == (0, 8, 3, 3)


@pytest.mark.parametrize("shape", [[1, 4, 8, 8], [1, 0, 8, 8], [1, 3, 1, 1], [1, 3, 0, 8]])
def test_an_impossible_input_is_an_error_that_the_session_survives(dynamic, shape):
    g, model, session = dynamic
    with pytest.raises(Refusal, match=r"tidl-ep: subgraph 0: .*(x0|Conv_0)"):
        session.run(None, g.feeds(x0=shape))
    assert_matches_float(model, feed := g.feeds(), session.run(None, feed))


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e38])
def test_a_wild_value_spoils_only_its_own_neighbourhood(dynamic, value):
    g, _, session = dynamic
    (clean,) = session.run(None, feed := g.feeds())
    feed["x0"][0, 0, 0, 0] = value
    (result,) = session.run(None, feed)
    np.testing.assert_array_equal(result[..., 4:, :], clean[..., 4:, :])


def test_concurrent_runs_on_any_pool_give_the_same_bits(tmp_path):
    model, frames = residual_network(declared=["n", 3, "h", "w"])
    compile_model(model, tmp_path, frames)
    feeds = [{"x0": np.tile(frame["x0"], (1, 1, 2 + index, 6))} for index, frame in enumerate(frames)] * 8
    serial, shared = (open_session(model, tmp_path, None, settings(threads=threads)) for threads in (1, 3))
    with ThreadPoolExecutor(4) as pool:
        for feed, results in zip(feeds, pool.map(lambda feed: shared.run(None, feed), feeds), strict=True):
            np.testing.assert_array_equal(results[0], serial.run(None, feed)[0])


def test_an_unknown_kernel_family_is_an_error(compiled, monkeypatch):
    monkeypatch.setenv("TIDL_EP_ISA", "mmx")
    with pytest.raises(Refusal, match="mmx"):
        compiled.open()


def test_each_session_has_its_own_timings(job):
    job.compile({"deny_list:layer_name": "middle"})
    first, second, before = job.open(), job.open(), time.monotonic_ns()
    first.run(None, job.frames[0])
    between = time.monotonic_ns()
    second.run(None, job.frames[0])
    data = first.get_TI_benchmark_data()
    stages = [f"subgraph_{n}_{stage}" for n in "01" for stage in ("copy_in", "proc", "copy_out")]
    keys = ["run_start", *(f"{stage}_{end}" for stage in stages for end in ("start", "end")), "run_end"]
    times = [before, *(data.pop(f"ts:{key}") for key in keys), between, second.get_TI_benchmark_data()["ts:run_start"]]
    assert times == sorted(times)
    assert data == {"ddr:read_start": 0, "ddr:read_end": 0, "ddr:write_start": 0, "ddr:write_end": 0}


def test_a_session_without_our_provider_warns_once(job, recwarn):
    session = ort.InferenceSession(job.model, settings(), [CPU])
    assert [session.get_TI_benchmark_data()["ts:run_end"] for _ in range(2)] == [0, 0]
    assert len(recwarn) == 1


@pytest.mark.parametrize(("level", "suffixes"), [(1, []), (3, [".y"]), (4, [".y", "_float.bin"])])
def test_traces_have_the_names_and_the_order_of_ti(compiled, tmp_path, capfd, level, suffixes):
    folder = tmp_path / "new" / "traces"
    (result,) = compiled.open({"debug_level": level, "trace_folder": folder}).run(None, compiled.frames[0])
    np.testing.assert_array_equal(result, compiled.run())
    said = capfd.readouterr().err
    assert "microseconds" in said and (f"traces go to {folder}" in said) == bool(suffixes)

    rows = (compiled.folder / "tempDir/subgraph_0_tidl_net.bin.layer_info.txt").read_text().splitlines()
    data_id = next(int(row.split(" ")[1]) for row in rows if row.endswith(" activation:0"))
    stem = f"tidl_trace_subgraph_0_{data_id:04}_0001_0001_00001_00008_00012x00010"
    assert sorted(path.name for path in folder.glob(f"*_0_{data_id:04}_*")) == [stem + suffix for suffix in suffixes]
    if level == 4:
        model = onnx.load(compiled.model)
        model.graph.output.add(name="activation:0")
        expected = run_on_cpu(model, compiled.frames[0])[1].reshape(8, -1)
        reals = np.fromfile(folder / f"{stem}_float.bin", np.float32).reshape(8, -1)
        data = (folder / f"{stem}.y").read_bytes()
        codes = np.frombuffer(data, np.uint8 if len(data) == reals.size else np.int16).reshape(8, -1)
        assert signal_to_noise(expected, reals) > 25
        np.testing.assert_array_equal(codes.argsort(kind="stable"), reals.argsort(kind="stable"))
