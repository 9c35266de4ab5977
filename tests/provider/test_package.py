"""What needs a process of its own."""

import re
import subprocess
import sys
import textwrap

import onnxruntime as ort
import pytest

import tidl_ep


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False)


def test_running_is_light_and_exits_cleanly_with_a_session_alive(compiled):
    script = """
        import sys, tidl_ep, onnxruntime as ort, numpy as np
        ort.register_execution_provider_library(tidl_ep.get_ep_name(), tidl_ep.get_library_path())
        settings = ort.SessionOptions()
        devices = [device for device in ort.get_ep_devices() if device.ep_name == tidl_ep.get_ep_name()]
        settings.add_provider_for_devices(devices, {"artifacts_folder": sys.argv[2]})
        session = ort.InferenceSession(sys.argv[1], settings)
        session.run(None, {"x0": np.zeros((1, 3, 10, 12), "f")})
        assert session.get_TI_benchmark_data()["ts:subgraph_0_proc_end"]
        assert ort.InferenceSession(sys.argv[1]).get_providers() == ["CPUExecutionProvider"]
        print(sorted({"onnx", "rich", "scipy", "tidl_ep._engine", "tidl_ep._compiler"} & set(sys.modules)))
    """
    done = python("-c", textwrap.dedent(script), compiled.model, compiled.folder)
    assert (done.returncode, done.stdout) == (0, "[]\n"), done.stderr


def test_a_script_for_ti_runs_unchanged(job, tmp_path):
    script = """
        import multiprocessing, os, sys
        import numpy as np, onnxruntime as ort
        import neighbour

        def run(provider, options):
            session = ort.InferenceSession(sys.argv[1], providers=[provider], provider_options=[options])
            session.run(None, {"x0": np.ones((1, 3, 10, 12), "f")})
            times = session.get_TI_benchmark_data()
            print(times["ts:run_end"] > times["ts:run_start"], "ts:subgraph_0_proc_end" in times, flush=True)
            return session

        if __name__ == "__main__" and os.environ["SOC"]:
            options = {"tidl_tools_path": os.environ["TIDL_TOOLS_PATH"], "advanced_options:calibration_frames": 1}
            unfinished = run("TIDLCompilationProvider", {})
            worker = multiprocessing.get_context("fork").Process(target=run, args=("TIDLCompilationProvider", options))
            worker.start()
            worker.join()
            run("TIDLExecutionProvider", options)
            run("CPUExecutionProvider", {})
            sys.exit(7)
    """
    (tmp_path / "neighbour.py").touch()
    (tmp_path / "script.py").write_text(textwrap.dedent(script))
    done = python("-m", "tidl_ep", tmp_path / "script.py", job.model)
    assert (done.returncode, done.stdout) == (7, "True True\n" * 3 + "True False\n"), done.stderr
    assert "Traceback" not in done.stderr


def test_an_old_onnx_runtime_is_refused(monkeypatch):
    monkeypatch.setattr(ort, "__version__", "1.24.4")
    with pytest.raises(ImportError, match=r"1\.25 or later, but 1\.24\.4"):
        tidl_ep._plugin.register()


def test_the_library_exports_only_its_entry_points():
    listing = subprocess.run(["nm", "-D", tidl_ep.get_library_path()], capture_output=True, text=True, check=True)
    symbols = [line.split()[-2:] for line in listing.stdout.splitlines()]
    exported = {name for kind, name in symbols if kind not in "Uw" and not re.fullmatch(r"Ort\w+_Tidl", name)}
    assert exported == {"CreateEpFactories", "ReleaseEpFactory", "TidlEpBridge"}
    imported = [(kind, name) for kind, name in symbols if kind in "Uw" and name.startswith(("Py", "_Py", "Ort"))]
    assert imported == [("w", "OrtGetApiBase")]  # TI's C functions use it where a program links ONNX Runtime
