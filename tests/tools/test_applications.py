"""`calibrate` and `exec` on programs that know nothing of us."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.networks import residual_network
from support.onnx_graphs import GraphBuilder
from support.programs import command_line, finished, write_program
from support.sessions import signal_to_noise

import tidl_ep
from tidl_ep._launch.spool import Spool
from tidl_ep._launch.store import options_for
from tidl_ep._programs import _isolating_flag
from tidl_ep._tools.cli import main

PYTHON = sys.executable
PRELUDE = """
import json, os, sys
import numpy as np
from onnxruntime import InferenceSession
import onnxruntime as ort

def frame(seed):
    return {"x0": np.random.default_rng(seed).uniform(-1, 1, (1, 3, 10, 12)).astype("f")}

def report(name, session, result):
    line = json.dumps([name, session.get_providers()[0], np.ravel(result).tolist()])
    os.write(1, line.encode() + b"\\n")
"""


@pytest.fixture(autouse=True)
def models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for seed, name in enumerate("abc"):
        onnx.save(residual_network(seed)[0], f"{name}.onnx")
    write_program("prelude.py", PRELUDE)


def reports(output):
    """ONNX Runtime prints there too, of a provider that it does not know."""
    lines = [json.loads(line) for line in output.splitlines() if line.startswith("[")]
    return {name: (provider, values) for name, provider, values in lines}


def summaries():
    entries = (json.loads(path.read_text()) for path in Path("out").glob("*/calibration.json"))
    return {Path(entry["path"]).name: entry for entry in entries}


def calibrate_and_exec(capfd, *command, status=0, flags=""):
    """Every session that reports must be float at first, and fixed point afterwards. Returns `exec`'s messages."""
    plain = finished(command)
    assert plain.returncode == status, plain.stderr
    with pytest.raises(SystemExit) as stop:
        main(["calibrate", "-o", "out", "--min-speedup", "0", *flags.split(), "--", *command])
    output, table = capfd.readouterr()
    assert (stop.value.code, reports(output)) == (status, reports(plain.stdout)), table
    assert "tidl-ep exec out --" in table
    assert not list(Path("out").glob(".*"))
    fast = finished(command_line("exec", "out", "--", *command, light=True))
    assert fast.returncode == status, fast.stderr
    expected, actual = reports(plain.stdout), reports(fast.stdout)
    assert expected and expected.keys() == actual.keys()
    for name, (provider, values) in actual.items():
        assert provider == "TIDLExecutionProvider", name
        assert 20 < signal_to_noise(expected[name][1], values) < 100, name
    return fast.stderr


def test_every_way_to_open_and_run_a_session(capfd):
    script = """
        from prelude import *
        import pathlib, threading

        class Subclass(InferenceSession):
            def __init__(self, path):
                super().__init__(path_or_bytes=path, providers=("CPUExecutionProvider",), provider_options=[{}])

        settings, chosen = ort.SessionOptions(), ort.SessionOptions()
        settings.intra_op_num_threads, settings.optimized_model_filepath = 2, "saved.onnx"
        chosen.add_provider_for_devices([d for d in ort.get_ep_devices() if d.ep_name[:3] == "CPU"], {})
        sessions = {
            "default": InferenceSession("a.onnx"),
            "subclass": Subclass(pathlib.Path("a.onnx")),
            "bytes": InferenceSession(open("a.onnx", "rb").read(), None, [("CPUExecutionProvider", {})]),
            "absent": InferenceSession("a.onnx", providers=["CUDAExecutionProvider", "CPUExecutionProvider"]),
            "ti": InferenceSession("a.onnx", providers=["TIDLExecutionProvider", "CPUExecutionProvider"]),
            "all": InferenceSession("a.onnx", providers=ort.get_available_providers()),
            "saving": InferenceSession("a.onnx", settings),
            "devices": InferenceSession("a.onnx", chosen),
            "reset": InferenceSession("a.onnx"),
        }
        os.remove("saved.onnx")
        sessions["reset"].set_providers(["CPUExecutionProvider"])
        sessions["reset"].set_providers(sessions["reset"].get_providers())
        for seed, (name, session) in enumerate(sessions.items()):
            report(name, session, session.run(None, input_feed=frame(seed))[0])

        session, done = sessions["saving"], threading.Event()
        session.run_async(None, frame(10), lambda out, *_: (report("async", session, out[0]), done.set()), None)
        done.wait()
        value = ort.OrtValue.ortvalue_from_numpy(frame(11)["x0"])
        report("values", session, session.run_with_ort_values(None, {"x0": value})[0].numpy())
        report("list", session, session.run(None, {"x0": frame(12)["x0"].tolist()})[0])
        threads = [threading.Thread(target=session.run, args=(None, frame(seed))) for seed in range(4)]
        [thread.start() for thread in threads], [thread.join() for thread in threads]
        session.run(None, {"x0": frame(0)["x0"] * np.nan})
        try:
            session.run(None, {"x0": np.ones(3, "f")})
        except Exception:
            pass

        session, buffer = InferenceSession("b.onnx"), np.zeros((1, 3, 10, 12), "f")
        for bind in (
            lambda: binding.bind_cpu_input("x0", buffer),
            lambda: binding.bind_input("x0", "cpu", 0, np.float32, buffer.shape, buffer.ctypes.data),
            lambda: binding.bind_input("x0", "cpu", 0, 1, buffer.shape, buffer.ctypes.data),
            lambda: binding.bind_ortvalue_input("x0", ort.OrtValue.ortvalue_from_numpy(buffer)),
        ):
            binding, buffer[:] = session.io_binding(), 0
            bind()
            binding.bind_output(session.get_outputs()[0].name)
            for seed in range(2):
                buffer[:] = frame(seed)["x0"]
                session.run_with_iobinding(binding)
        report("binding", session, binding.copy_outputs_to_cpu()[0])
        raise KeyError("the program's own fault")
    """
    write_program("app.py", script)
    messages = calibrate_and_exec(capfd, PYTHON, "app.py", status=1, flags="--option b/tensor_bits=16")
    assert "no artifacts" not in messages
    found = summaries()
    assert {name: (entry["runs"], entry["frames"]) for name, entry in found.items()} == {
        "a.onnx": (18, 16),
        "b.onnx": (8, 8),
    }
    assert found["a.onnx"]["db"] < 55 < found["b.onnx"]["db"]


def test_children_and_a_sitecustomize_of_its_own(capfd, monkeypatch):
    script = """
        from prelude import *
        import multiprocessing, subprocess, sitecustomize

        def work(name, session=None):
            session = session or InferenceSession("a.onnx")
            for seed in range(30):
                result = session.run(None, frame(seed))[0]
            report(name, session, result)
            os._exit(0)

        if __name__ == "__main__" and sys.argv[1:]:
            work(sys.argv[1])
        elif __name__ == "__main__":
            assert sitecustomize.OWN and not any("_launch" in entry for entry in sys.path)
            InferenceSession("c.onnx")
            settings = ort.SessionOptions()
            settings.intra_op_num_threads = 1
            for method, arguments in {"fork": [InferenceSession("a.onnx", settings)], "spawn": []}.items():
                worker = multiprocessing.get_context(method).Process(target=work, args=(method, *arguments))
                worker.start(), worker.join()
            code = "import sys; assert not {'numpy', 'onnxruntime'} & set(sys.modules)"
            subprocess.run([sys.executable, "-c", code], check=True)
            own = {"PYTHONPATH": "own", "ORT_DISABLE_TELEMETRY": "1"}
            code = "from prelude import *; InferenceSession('c.onnx'); import app; app.work('subprocess')"
            subprocess.run([sys.executable, "-c", code], env=own, check=True)
            sys.exit(7)
    """
    write_program("app.py", script)
    write_program("own/sitecustomize.py", "OWN = True")
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(["own", str(Path(tidl_ep.__file__).parents[1])]))
    messages = calibrate_and_exec(capfd, PYTHON, "-m", "app", status=7, flags="--frames 5")
    assert messages.count("c.onnx has no artifacts in") == messages.count("never ran it") == 1
    assert (summaries()["a.onnx"]["runs"], summaries()["a.onnx"]["frames"]) == (90, 5)


def test_set_ups_that_change_the_model(capfd):
    script = """
        from prelude import *
        import shutil, tempfile

        for name in "ab":
            with tempfile.TemporaryDirectory() as folder:
                session = InferenceSession(shutil.copytree(name, f"{folder}/copy") + "/model.onnx")
            report(name, session, session.run(None, frame(0))[0])
        for name in ("plain", "fixed", "unoptimised", "unfused"):
            settings = ort.SessionOptions()
            if name == "fixed":
                settings.add_free_dimension_override_by_name("height", 10)
            if name == "unoptimised":
                settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
            disabled = ["ConvBNFusion"] * (name == "unfused")
            session = InferenceSession(open("open.onnx", "rb").read(), settings, disabled_optimizers=disabled)
            report(name, session, session.run(None, frame(0))[0])
    """
    for name in "ab":  # the same file, with other weights beside it
        Path(name).mkdir()
        model = onnx.load(f"{name}.onnx")
        onnx.save(model, f"{name}/model.onnx", save_as_external_data=True, location="w" * 130, size_threshold=0)
    assert Path("a/model.onnx").read_bytes() == Path("b/model.onnx").read_bytes()
    onnx.save(residual_network(declared=[1, 3, "height", 12])[0], "open.onnx")
    write_program("app", f"#!{PYTHON}\nimport main")
    write_program("main.py", script)
    Path("app").chmod(0o755)
    calibrate_and_exec(capfd, "./app")
    assert len(list(Path("out").iterdir())) == 6


def test_models_that_stay_in_float():
    script = """
        from prelude import *

        settings = ort.SessionOptions()
        settings.add_initializer("unused", weight := ort.OrtValue.ortvalue_from_numpy(np.ones(1, "f")))
        for name in sys.argv[1:]:
            session = InferenceSession(f"{name}.onnx", settings if name == "c" else None)
            report(name, session, session.run(None, frame(0))[0])
    """
    g = GraphBuilder()
    onnx.save(g.model(g.op("RandomUniformLike", g.input([1, 3, 10, 12]))), "odd.onnx")
    write_program("app.py", script)
    command = [PYTHON, "app.py", "a", "c", "odd"]
    (first,) = tidl_ep.calibrate(command[:3], "out", min_speedup=0).models
    assert first.artifacts.is_dir() and first.offloaded_share == 1
    reasons = [model.reason for model in tidl_ep.calibrate(command, "out", min_speedup=1e6).models]
    assert all(
        part in reason for part, reason in zip(["not gain", "replaces its", "nothing can"], reasons, strict=True)
    )
    assert not list(Path("out").rglob("*.bin"))
    done = finished(command_line("exec", "out", *command, "b", "b", light=True))
    assert {provider for provider, _ in reports(done.stdout).values()} == {"CPUExecutionProvider"}
    assert done.stderr.count("has no artifacts") == 4 and all(reason in done.stderr for reason in reasons)


@pytest.mark.parametrize(("send", "number"), [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_a_signal_ends_the_program_but_not_the_calibration(send, number):
    script = """
        from prelude import *
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        InferenceSession("a.onnx").run(None, frame(0))
        print("ready", flush=True)
        sys.stdin.read()
    """
    write_program("app.py", script)
    words = command_line("calibrate", "-o", "out", "--min-speedup", "0", "--", PYTHON, "app.py")
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True) as process:
        assert process.stdout.readline() == b"ready\n"
        send(process.pid, number)
        assert process.wait(60) == 128 + number
    assert (summaries()["a.onnx"]["frames"], summaries()["a.onnx"]["reason"]) == (1, "")


def test_the_sample_is_spread_bounded_and_not_periodic():
    spool = Spool(Path("spool"), 10)
    Path("spool/frames").mkdir(parents=True)
    for number in range(3000):
        spool.offer(lambda number=number: {"file": np.array(number)})
        assert number % 50 or len(list(Path("spool/frames").iterdir())) <= 20
    numbers = [int(feed["file"]) for feed in spool.frames(10)]
    assert len(numbers) == 10 and np.diff([0, *numbers, 3000]).max() < 900
    assert {number % 2 for number in numbers} == {0, 1}


def test_options_select_models_by_the_end_of_their_paths():
    options = {"*rec*/a": "1", "a": "0", "det/model/b": "2", "model.onnx/c": "3", "[x]/d": "4"}
    assert options_for("/rec/det/model.onnx", options) == {"a": "0", "b": "2", "c": "3"}
    assert options_for("/det/v4_rec.onnx", options) == {"a": "1"}
    assert options_for("/[x].onnx", options) == {"a": "0", "d": "4"}


def test_mistakes_are_reported_before_the_program_runs(tidl):
    touch = f"{shutil.which('touch')} ran"
    assert "tensor_bits" in tidl(f"calibrate -o out --option a/tensor_bits=7 -- {touch}", status=1)
    assert "cannot write to the folder a.onnx" in tidl(f"calibrate -o a.onnx -- {touch}", status=1)
    assert "write: -- python prelude.py" in tidl("calibrate -o out -- prelude.py", status=1)
    assert "Python with -I" in tidl(f"calibrate -o out -- {PYTHON} -uI prelude.py", status=1)
    assert "there is no folder absent" in tidl(f"exec absent -- {touch}", status=1)
    assert "name the program" in tidl("exec out --", status=2)
    assert not Path("ran").exists()
    tidl(f"calibrate -o out --option a/tensor_bits=16 {touch} -c")
    assert "opened no model with" in tidl.errors and "options for 'a' have no effect" in tidl.errors


@pytest.mark.parametrize(
    ("line", "flag"),
    [
        ("python3.12 -X dev -E a", "-E"),
        ("python a -I", ""),
        ("python -m a -S", ""),
        ("python -WI a", ""),
        ("ls -S", ""),
    ],
)
def test_only_pythons_own_flags_isolate_it(line, flag):
    assert _isolating_flag(line.split()) == flag


def test_the_launcher_reaches_modules_and_children():
    script = """
        from prelude import *
        import subprocess

        options = {"artifacts_folder": "artifacts", "advanced_options:calibration_frames": 1}
        if sys.argv[1:] == ["child"]:
            InferenceSession("a.onnx", None, [("TIDLCompilationProvider", options)]).run(None, frame(0))
            session = InferenceSession("a.onnx", None, ["CPUExecutionProvider"])
            session.run(None, frame(0))
            assert session.get_TI_benchmark_data()["ts:run_end"] and os.environ["TIDL_TOOLS_PATH"]
        else:
            subprocess.run([sys.executable, __file__, "child"], check=True)
            session = InferenceSession("a.onnx", None, [("TIDLExecutionProvider", options)])
            report(sys.argv[1], session, session.run(None, frame(0))[0])
    """
    write_program("runner.py", script)
    done = finished([PYTHON, "-m", "tidl_ep", "-m", "runner", "--word"])
    assert reports(done.stdout)["--word"][0] == "TIDLExecutionProvider", done.stderr
