"""Needs ONNX Runtime's headers and library in $ONNXRUNTIME_ROOT, so only scripts/checks/c_api.sh collects it."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.sessions import settings

import tidl_ep

PROJECT = Path(__file__).parents[2]
ROOT = Path(os.environ["ONNXRUNTIME_ROOT"])
STRICT = "-Wall", "-Wextra", "-Werror", f"-isystem{next(ROOT.glob('include/**/onnxruntime_c_api.h')).parent}"


def run(*command, expected_status=0):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    print(done.stderr + done.stdout)
    assert done.returncode == expected_status
    return done


@pytest.fixture(scope="module")
def run_model(tmp_path_factory):
    program = tmp_path_factory.mktemp("c") / "run_model"
    linking = f"-L{ROOT}/lib", f"-Wl,-rpath,{ROOT}/lib", "-Wl,--allow-shlib-undefined", "-lonnxruntime"
    run("cc", *STRICT, PROJECT / "examples/run_model.c", *linking, "-o", program)
    return program, tidl_ep.get_library_path()


def test_our_declarations_match_the_headers():
    source = Path(__file__).with_name("check_ort_api.cc")
    run("c++", "-std=c++20", "-fsyntax-only", "-Wno-ignored-attributes", *STRICT, f"-I{PROJECT}/csrc", source)


def test_the_c_example_gives_the_bits_that_python_does(compiled, run_model, tmp_path):
    embedding = settings()
    for key, value in {"enable": "1", "embed_mode": "1"}.items():
        embedding.add_session_config_entry(f"ep.context_{key}", value)
    (expected,) = compiled.open(None, embedding).run(None, compiled.frames[0])
    context_model = onnx.load(context := tmp_path / "model_ctx.onnx")
    context_model.ir_version = compiled.proto.ir_version  # ONNX Runtime writes its newest, which older ones refuse
    onnx.save(context_model, context)
    compiled.frames[0]["x0"].tofile(source := tmp_path / "input.raw")
    for model, *folder in [(compiled.model, compiled.folder), (context,)]:
        done = run(*run_model, model, source, output := tmp_path / f"{model.stem}.raw", *folder)
        assert "in 1 subgraph" in done.stderr
        np.testing.assert_array_equal(np.fromfile(output, np.float32), expected.ravel())


def test_the_c_example_is_refused_without_artifacts(job, run_model):
    assert "artifacts folder" in run(*run_model, job.model, "input.raw", "output.raw", expected_status=1).stderr


@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_the_c_example_refuses_an_input_of_another_size(compiled, run_model, tmp_path, dtype):
    compiled.frames[0]["x0"].astype(dtype).tofile(source := tmp_path / "input.raw")
    done = run(*run_model, compiled.model, source, tmp_path / "output.raw", compiled.folder, expected_status=1)
    assert "not exactly one float32 input" in done.stderr


def test_the_network_is_offloaded_on_both_sides_of_a_custom_operator(tmp_path):
    library = tmp_path / "libcustom_op.so"
    run("c++", "-std=c++20", *STRICT, "-shared", "-fPIC", PROJECT / "examples/custom_op.cc", "-o", library)
    done = run(sys.executable, PROJECT / "examples/custom_layers.py", library)
    assert done.stderr.count("2 of 3 nodes offloaded, in 2 subgraphs") == 2
    assert 30 < float(done.stdout.split()[0]) < 80
