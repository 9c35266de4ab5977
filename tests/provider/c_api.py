"""Needs ONNX Runtime's headers and library in $ONNXRUNTIME_ROOT, so only scripts/checks/c_api.sh collects it."""

import os
import re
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
PACKAGE = Path(tidl_ep.get_library_path()).parent


def strict(root):
    return "-Wall", "-Wextra", "-Werror", f"-isystem{next(root.glob('include/**/onnxruntime_c_api.h')).parent}"


def run(*command, expected_status=0):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    print(done.stderr + done.stdout)
    assert done.returncode == expected_status
    return done


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """Built as a user would, with the CMake package inside the Python one."""
    folder = tmp_path_factory.mktemp("examples")
    flags = [f"-DCMAKE_{language}_FLAGS=-Wall -Wextra -Werror" for language in ("C", "CXX")]
    run(
        "cmake",
        "-S",
        PROJECT / "examples",
        "-B",
        folder,
        "-G",
        "Ninja",
        f"-DCMAKE_PREFIX_PATH={PACKAGE};{ROOT}",
        *flags,
    )
    run("cmake", "--build", folder)
    return folder


@pytest.fixture
def run_model(examples):
    return examples / "run_model", tidl_ep.get_library_path()


@pytest.mark.parametrize("root", [ROOT, Path(os.environ.get("ONNXRUNTIME_NEWER_ROOT", ROOT))], ids=["oldest", "newer"])
def test_our_declarations_match_the_headers(root):
    source = Path(__file__).with_name("check_ort_api.cc")
    run("c++", "-std=c++20", "-fsyntax-only", "-Wno-ignored-attributes", *strict(root), f"-I{PROJECT}/csrc", source)


def test_a_program_for_ti_gives_the_bits_that_python_does(compiled, examples, tmp_path):
    compiled.frames[0]["x0"].tofile(source := tmp_path / "input.raw")
    done = run(examples / "ti_program", compiled.model, compiled.folder, source, output := tmp_path / "output.raw")
    np.testing.assert_array_equal(np.fromfile(output, np.float32), compiled.run().ravel())
    whole, part = map(int, re.fullmatch(r"run: (\d+) ns\nsubgraph 0: (\d+) ns\n", done.stdout).groups())
    assert 0 < part <= whole and done.stderr.splitlines() == ["tidl-ep: 5 of 5 nodes offloaded, in 1 subgraph"]


def test_a_program_for_ti_is_refused_without_artifacts(job, examples):
    done = run(examples / "ti_program", job.model, job.folder, "input.raw", "output.raw", expected_status=1)
    assert "artifacts folder" in done.stderr


def test_both_generations_of_options_work_without_cmake(compiled, tmp_path):
    headers = f"-I{PACKAGE}/include/onnxruntime"
    linking = [flag for folder in (PACKAGE, ROOT / "lib") for flag in (f"-L{folder}", f"-Wl,-rpath,{folder}")]
    source, program = Path(__file__).with_name("ti_options.c"), tmp_path / "ti_options"
    run("cc", *strict(ROOT), headers, source, *linking, "-lonnxruntime", "-ltidl_ep_provider", "-o", program)
    done = run(program, compiled.model, compiled.folder)
    assert "'tensor_bits' is '7'" in done.stdout and "no room for the option 'key24'" in done.stderr
    assert "not set" not in done.stderr and "version" not in done.stderr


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
    run("c++", "-std=c++20", *strict(ROOT), "-shared", "-fPIC", PROJECT / "examples/custom_op.cc", "-o", library)
    done = run(sys.executable, PROJECT / "examples/custom_layers.py", library)
    assert done.stderr.count("2 of 3 nodes offloaded, in 2 subgraphs") == 2
    assert 30 < float(done.stdout.split()[0]) < 80
