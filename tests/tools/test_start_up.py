"""Ctrl-C reaches the installed command at a chosen import."""

import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
MODULE, FUNCTION = PROJECT["project"]["scripts"]["tidl-ep"].split(":")


def start(preparation, handler="default_int_handler"):
    script = f"""
import atexit, signal, sys
signal.signal(signal.SIGINT, signal.{handler})
interrupt = lambda *_: signal.raise_signal(signal.SIGINT)
{preparation}
from {MODULE} import {FUNCTION}
{FUNCTION}()
"""
    done = subprocess.run([sys.executable, "-c", script, "--version"], capture_output=True, text=True, cwd=ROOT)
    return done.returncode, done.stderr


def at_import_of(module):
    return f"sys.addaudithook(lambda event, details: event == 'import' and details[0] == '{module}' and interrupt())"


@pytest.mark.parametrize(
    "preparation",
    [
        *map(at_import_of, ["tidl_ep", "numpy", "datetime", "onnxruntime", "onnx", "typer"]),
        "import typer.main; typer.main.get_command = interrupt",
        "atexit.register(interrupt)",
    ],
)
def test_ctrl_c_outside_a_command_is_quiet(preparation):
    assert start(preparation) == (130, "")


def test_a_background_job_still_ignores_ctrl_c():
    assert start(at_import_of("numpy"), "SIG_IGN") == (0, "")


def test_the_entry_point_is_packaged():
    assert MODULE in PROJECT["tool"]["setuptools"]["py-modules"]
