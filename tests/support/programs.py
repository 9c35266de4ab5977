"""Runs programs in processes of their own."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

# As on a board, where nothing but NumPy and ONNX Runtime can be imported.
_LIGHT = "import sys; sys.modules |= dict.fromkeys('typer click rich onnx PIL scipy yaml tidl_ep._engine'.split());"
_COMMAND = "import _tidl_ep_command as command; command.main()"


def command_line(*words, light=False):
    return [sys.executable, "-c", _LIGHT * light + _COMMAND, *map(str, words)]


def finished(words, **variables):
    environment = {**os.environ, **variables}
    return subprocess.run(words, capture_output=True, text=True, env=environment, timeout=120, check=False)


def write_program(name, text):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(textwrap.dedent(text))
