"""What ONNX Runtime's own tools expect of a provider."""

import json
import threading
from pathlib import Path

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import OrtCompiledModelCompatibility as Verdict
from onnxruntime.capi.onnxruntime_pybind11_state import get_model_compatibility_for_ep_devices
from support.onnx_graphs import GraphBuilder
from support.sessions import EXECUTE, Refusal, compile_model, open_session, settings

import tidl_ep

KEY = f"ep_compatibility_info.{EXECUTE}"


def profiled(job, prefix, threads=1, options=None):
    session_settings = settings(threads=threads)
    session_settings.enable_profiling, session_settings.profile_file_prefix = True, str(prefix)
    return job.open(options, session_settings)


def layer_events(path):
    return [event for event in json.loads(Path(path).read_text()) if event["cat"] == "Kernel"]


@pytest.mark.parametrize(("threads", "debug_level"), [(1, 0), (2, 0), (1, 1)])
def test_each_layer_is_an_event_within_its_subgraph(compiled, tmp_path, threads, debug_level):
    session = profiled(compiled, tmp_path / "profile", threads, {"debug_level": debug_level})
    np.testing.assert_array_equal(session.run(None, compiled.frames[0])[0], compiled.run())  # which is not profiled
    path = session.end_profiling()
    (node,) = [event for event in json.loads(Path(path).read_text()) if "provider" in event["args"]]
    layers = layer_events(path)
    kinds = [layer.kind for layer in tidl_ep.inspect(compiled.folder).layers]
    assert [event["args"]["kind"] for event in layers] == kinds and "middle" in {event["name"] for event in layers}
    assert {(event["pid"], event["tid"]) for event in layers} == {(node["pid"], node["tid"])}
    starts = [event["ts"] for event in layers]
    assert starts == sorted(starts) and starts[-1] <= node["ts"] + node["dur"] + 2


def test_a_name_cannot_break_the_profile(job, tmp_path):
    next(node for node in job.proto.graph.node if node.name == "middle").name = 'a"b\\c\nd'
    onnx.save(job.proto, job.model)
    job.compile({"tensor_bits": 32})
    session = profiled(job, tmp_path / "profile")
    session.run(None, job.frames[0])
    assert "a?b?c?d" in {event["name"] for event in layer_events(session.end_profiling())}


def test_terminate_ends_a_run_inside_a_subgraph(tmp_path):
    g = GraphBuilder()
    x = g.input([1, 16, 64, 64])
    for _ in range(30):
        x = g.op("Tanh", g.conv(x, 16, 16))
    model, frame = g.model(x), {"x0": g.rng.normal(size=(1, 16, 64, 64)).astype(np.float32)}
    compile_model(model, tmp_path, [frame], {"tensor_bits": 32})
    session, options = open_session(model, tmp_path), ort.RunOptions()
    expected = session.run(None, frame, options)

    def run_until_terminated():
        options.terminate = False
        (timer := threading.Timer(0.02, setattr, (options, "terminate", True))).start()
        with pytest.raises(Refusal, match="terminate") as caught:
            while True:
                session.run(None, frame, options)
        timer.join()
        return str(caught.value)

    # The flag may also come between two runs, where ONNX Runtime sees it first.
    assert any("subgraph 0: the run was terminated" in run_until_terminated() for _ in range(50))
    np.testing.assert_array_equal(session.run(None, frame), expected)


def context_model(job, **entries):
    options = settings()
    for key, value in {"enable": "1", "embed_mode": "1", **entries}.items():
        options.add_session_config_entry(f"ep.context_{key}", value)
    job.open(None, options)
    return onnx.load(job.model.with_name("model_ctx.onnx"))


def verdict(text):
    return get_model_compatibility_for_ep_devices([d for d in ort.get_ep_devices() if d.ep_name == EXECUTE], text)


def test_a_compiled_model_says_what_it_needs(compiled):
    model = context_model(compiled)
    (entry,) = [entry for entry in model.metadata_props if entry.key == KEY]
    assert (
        entry.value.startswith("tidl-ep;format=1;layers=conv,") and verdict(entry.value) == Verdict.EP_SUPPORTED_OPTIMAL
    )
    np.testing.assert_array_equal(open_session(model, None).run(None, compiled.frames[0])[0], compiled.run())


@pytest.mark.parametrize("text", ["format=99", "format=", "format=1;layers=conv,new", "format=1;cpu=new"])
def test_later_demands_are_unsupported(text):
    assert verdict(f"tidl-ep;{text}") == Verdict.EP_UNSUPPORTED
    assert verdict(f"another;{text}") == Verdict.EP_NOT_APPLICABLE


def test_the_prefix_names_the_partitions(compiled):
    model = context_model(compiled, node_name_prefix="left_")
    assert [a.s for a in model.graph.node[0].attribute if a.name == "partition_name"] == [b"left_subgraph_0"]
    np.testing.assert_array_equal(open_session(model, None).run(None, compiled.frames[0])[0], compiled.run())
