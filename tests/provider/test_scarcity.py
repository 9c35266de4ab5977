"""Too little memory, disk or permission, as the kernel itself enforces them, and input past the limits."""

import ctypes
import os
import resource
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.onnx_graphs import GraphBuilder
from support.sessions import COMPILE, Refusal, compile_model, open_session, settings

FRAMES = "advanced_options:calibration_frames"
MIB, GIB = 2**20, 2**30


@contextmanager
def limited(kind, amount):
    previous = resource.getrlimit(kind)
    resource.setrlimit(kind, (amount, previous[1]))
    try:
        yield
    finally:
        resource.setrlimit(kind, previous)


def little_memory(mapped=0):
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    return limited(resource.RLIMIT_AS, in_use + mapped + 200 * MIB)


def small_files():
    return limited(resource.RLIMIT_FSIZE, 200)


@contextmanager
def permissions(mode, *paths):
    """They bind root too, since this thread sets its capabilities aside meanwhile."""
    libc, version_3 = ctypes.CDLL(None), 0x20080522
    header, held = (ctypes.c_uint32 * 2)(version_3, 0), (ctypes.c_uint32 * 6)()
    assert libc.capget(header, held) == 0
    none_in_effect = type(held)(0, *held[1:3], 0, *held[4:])
    modes = {path: path.stat().st_mode for path in paths}
    assert libc.capset(header, none_in_effect) == 0
    try:
        for path in paths:
            path.chmod(mode)
        yield
    finally:
        assert libc.capset(header, held) == 0
        for path, previous in modes.items():
            path.chmod(previous)


def test_a_read_only_folder_runs_and_refuses_a_compilation(compiled):
    before = compiled.run()
    with permissions(0o555, compiled.folder, *compiled.folder.rglob("*")):
        with pytest.raises(Refusal, match=r"cannot write to the artifacts folder.*Permission denied; make it writable"):
            compiled.open(provider=COMPILE)
        np.testing.assert_array_equal(compiled.run(), before)


def test_a_folder_that_becomes_read_only_loses_neither_the_old_artifacts_nor_the_work(compiled):
    before, compiler = compiled.run(), compiled.open({FRAMES: 1, "tensor_bits": 16}, provider=COMPILE)
    with permissions(0o555, compiled.folder), pytest.raises(Refusal, match="Permission denied"):
        compiler.run(None, compiled.frames[0])
    np.testing.assert_array_equal(compiled.run(), before)
    compiler.run(None, compiled.frames[0])
    assert not np.array_equal(compiled.run(), before)


@pytest.mark.parametrize("name", ["", "onnxrtMetaData.txt", "subgraph_0_tidl_net.bin"])
def test_what_cannot_be_read_is_named(compiled, name):
    path = compiled.folder / name
    with permissions(0, path), pytest.raises(Refusal, match=f"{path.name}.*Permission denied"):
        compiled.open()


def test_a_write_that_stops_halfway_loses_neither_the_old_artifacts_nor_the_work(compiled):
    before, compiler = compiled.run(), compiled.open({FRAMES: 1, "tensor_bits": 16}, provider=COMPILE)
    with small_files(), pytest.raises(Refusal, match="File too large; free some space"):
        compiler.run(None, compiled.frames[0])
    np.testing.assert_array_equal(compiled.run(), before)
    compiler.run(None, compiled.frames[0])
    assert not np.array_equal(compiled.run(), before)


def test_a_trace_or_a_context_model_that_does_not_fit_leaves_no_part_behind(compiled, tmp_path):
    folder, exporting = tmp_path / "full", settings()
    exporting.add_session_config_entry("ep.context_enable", "1")
    exporting.add_session_config_entry("ep.context_file_path", str(folder / "model_ctx.onnx"))
    tracing = compiled.open({"debug_level": 3, "trace_folder": folder})
    for write in lambda: tracing.run(None, compiled.frames[0]), lambda: compiled.open(None, exporting):
        with small_files(), pytest.raises(Refusal, match=r"cannot write '.*full/.*File too large"):
            write()
        assert list(folder.iterdir()) == []


@pytest.mark.parametrize(
    ("name", "size", "verdict"),
    [
        ("subgraph_0_tidl_net.bin", 8 * GIB + 1, f"the limit is {8 * GIB}"),
        ("subgraph_0_tidl_net.bin", 8 * GIB, "out of memory"),
        ("subgraph_0_tidl_io_1.bin", 256 * MIB + 1, f"the limit is {256 * MIB}"),
        ("onnxrtMetaData.txt", 256 * MIB + 1, f"the limit is {256 * MIB}"),
    ],
)
def test_a_huge_artifact_is_refused_in_little_memory(compiled, name, size, verdict):
    os.truncate(compiled.folder / name, size)  # a hole, which takes no space
    with little_memory(), pytest.raises(Refusal, match=f"{name}.*{verdict}"):
        compiled.open()


def test_a_huge_model_is_refused_before_its_weights_are_read(tmp_path):
    g, side = GraphBuilder(), 24_000
    model = g.model(g.op("MatMul", g.input([1, side]), "huge"))
    weights = model.graph.initializer.add(name="huge", data_type=onnx.TensorProto.FLOAT, dims=[side, side])
    weights.data_location = onnx.TensorProto.EXTERNAL
    weights.external_data.add(key="location", value="weights.bin")
    (path := tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "weights.bin").touch()
    os.truncate(tmp_path / "weights.bin", 4 * side**2)
    # Mapping the file takes that much address space; copying it would take as much again.
    with little_memory(4 * side**2), pytest.raises(Refusal, match="weights exceed 2 GiB"):
        open_session(path, None, provider=COMPILE)


def test_a_huge_list_of_names_is_refused_in_little_memory(job, tmp_path):
    (names := tmp_path / "names.txt").touch()
    os.truncate(names, GIB)
    with little_memory(), pytest.raises(Refusal, match=r"deny_list:layer_name.*larger than 64 MB"):
        job.open({"deny_list:layer_name": f"@{names}"}, provider=COMPILE)


def test_a_huge_tensor_is_refused_in_little_memory_and_the_session_survives(tmp_path):
    g = GraphBuilder()
    column, row = g.input([1, 4, 5, 1], declared=[1, 4, "h", 1]), g.input([1, 4, 1, 5], declared=[1, 4, 1, "w"])
    model, frames = g.model(g.op("GlobalAveragePool", g.op("Add", column, row))), g.frames(2)
    compile_model(model, tmp_path, frames)
    session = open_session(model, tmp_path)
    (before,) = session.run(None, frames[0])
    for side, verdict in (20_000, "out of memory"), (24_000, "past the limit of 2147483647"):
        with little_memory(), pytest.raises(Refusal, match=f"tidl-ep: subgraph 0: .*{verdict}"):
            session.run(None, g.feeds(x0=[1, 4, side, 1], x1=[1, 4, 1, side]))
        np.testing.assert_array_equal(session.run(None, frames[0])[0], before)
