import shutil

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from support.sessions import COMPILE, EXECUTE, Refusal, open_session, run_with_placement, settings


def context_settings(**entries):
    options = settings()
    for key, value in entries.items():
        options.add_session_config_entry(f"ep.context_{key}", str(value))
    return options


def write_context(job, **entries):
    job.open(None, context_settings(enable=1, **entries))
    return job.model.with_name("model_ctx.onnx")


@pytest.mark.parametrize("embed", [0, 1])
def test_several_subgraphs_run_moved_and_from_bytes(job, tmp_path, embed):
    job.compile({"deny_list:layer_name": "middle"})
    expected = job.run()
    write_context(job, embed_mode=embed, file_path=tmp_path / "shipped.onnx")
    shutil.rmtree(job.folder)
    job.model.unlink()
    (moved := tmp_path / "moved").mkdir()
    assert len([path.rename(moved / path.name) for path in tmp_path.glob("shipped*")]) == (1 if embed else 3)
    path = (moved / "shipped.onnx").rename(moved / "renamed.onnx")
    assert len(onnx.load(path).graph.initializer) == 2  # those of the node on the CPU
    for source, entries in [(path, {}), (path.read_bytes(), {} if embed else {"file_path": path})]:
        outcome = run_with_placement(source, None, job.frames[:1], None, context_settings(**entries))
        assert (outcome.subgraphs, outcome.on_cpu) == (2, {"Conv"})
        np.testing.assert_array_equal(outcome.results[0][0], expected)


def test_weights_listed_as_inputs_need_no_feeding(job):
    graph = job.proto.graph
    graph.input.extend(onnx.helper.make_tensor_value_info(w.name, w.data_type, w.dims) for w in graph.initializer)
    onnx.save(job.proto, job.model)
    job.compile()
    session = open_session(write_context(job, embed_mode=1), None)
    np.testing.assert_array_equal(session.run(None, job.frames[0])[0], job.run())


def test_the_model_compiler_of_onnx_runtime_works(compiled):
    options = settings()
    devices = [device for device in ort.get_ep_devices() if device.ep_name == EXECUTE]
    options.add_provider_for_devices(devices, {"artifacts_folder": str(compiled.folder)})
    model = ort.ModelCompiler(options, str(compiled.model), embed_compiled_data_into_model=True).compile_to_bytes()
    np.testing.assert_array_equal(open_session(model, None).run(None, compiled.frames[0])[0], compiled.run())


def test_the_file_beside_it_is_checked(compiled):
    path = write_context(compiled)
    with pytest.raises(Refusal, match=r"ep\.context_file_path"):
        open_session(path.read_bytes(), None)
    network = path.with_name("model_ctx_subgraph_0_tidl_net.bin")
    network.write_bytes(network.read_bytes()[:-1])
    with pytest.raises(Refusal, match=f"{network.name}' is damaged"):
        open_session(path, None)
    network.unlink()
    with pytest.raises(Refusal, match=network.name):
        open_session(path, None)


@pytest.mark.parametrize(("embed", "verdict"), [(0, "outside the model's folder"), (1, "cannot load 'TIDL")])
def test_a_bad_node_is_refused(compiled, embed, verdict):
    model = onnx.load(path := write_context(compiled, embed_mode=embed))
    next(a for a in model.graph.node[0].attribute if a.name == "ep_cache_context").s = b"../model.onnx"
    onnx.save(model, path)
    with pytest.raises(Refusal, match=verdict):
        open_session(path, None)


def test_the_compilation_provider_neither_writes_nor_reads_one(compiled):
    with pytest.raises(Refusal, match="compile first"):
        compiled.open(None, context_settings(enable=1), COMPILE)
    with pytest.raises(Refusal, match="compiled already"):
        open_session(write_context(compiled), compiled.folder, provider=COMPILE)
